//! Why a request to another server has no reply, and whether it may have run.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use http::StatusCode;

/// `detail` completes the sentence "The server …". Callers read it, so it holds no URL or credential.
#[derive(Debug, Clone)]
pub struct Error {
    pub kind: ErrorKind,
    pub detail: String,
    /// Whether it may mean that the server is down, as a refusal does not.
    pub is_fault: bool,
    /// Whether it will happen again until a person changes something, so that a retry cannot help.
    pub is_lasting: bool,
    /// Whether the caller can mend it, by connecting an account of their own.
    pub wants_account: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// Nothing was sent.
    Unavailable,
    /// Nothing was sent, since the breaker is open. With the seconds between probes.
    Tripped(u64),
    /// It did not run, since the server has asked for a pause. With the seconds that are left of it.
    Paused(u64),
    /// The server turned it away unread, so it may be sent again at once.
    Unread,
    /// Nothing was sent, since this caller has no credential that the upstream may be sent.
    Denied,
    /// The session had ended, so the request did not run. A new session may take it.
    SessionLost,
    /// An HTTP error with no JSON-RPC reply.
    Status(StatusCode),
    Interrupted,
    TimedOut,
    /// What came back is not what the protocol allows.
    Invalid,
    TooLarge,
    /// It ran, and its result found no room in the budget for buffered bytes.
    NoRoom,
}

impl Error {
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        let is_fault = match kind {
            ErrorKind::Status(status) => status.is_server_error(),
            kind => matches!(kind, ErrorKind::Interrupted | ErrorKind::TimedOut),
        };
        let is_lasting = match kind {
            // A proxy answers 404 while a server is being replaced, and the other exceptions ask for another try.
            ErrorKind::Status(status) => {
                matches!(status.as_u16(), 300..=499)
                    && !matches!(status.as_u16(), 404 | 408 | 421 | 425 | 429)
            }
            kind => kind == ErrorKind::Denied,
        };
        Self { kind, detail: detail.into(), is_fault, is_lasting, wants_account: false }
    }

    /// Marks a failure that only a person can mend. Its `detail` should say how.
    pub fn lasting(self) -> Self {
        Self { is_lasting: true, ..self }
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, detail)
    }

    pub fn denied(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Denied, detail)
    }

    pub fn invalid(why: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Invalid,
            format!("sent an invalid reply: {}", why.to_string().trim_end_matches('.')),
        )
    }

    pub fn unreachable(cause: &(dyn std::error::Error + 'static)) -> Self {
        let remedy = tls_remedy(cause);
        let detail = format!("cannot be reached: {}{}", root_cause(cause), remedy.unwrap_or_default());
        Self { is_fault: true, is_lasting: remedy.is_some(), ..Self::unavailable(detail) }
    }

    pub fn interrupted(cause: &(dyn std::error::Error + 'static)) -> Self {
        Self::new(ErrorKind::Interrupted, format!("dropped the connection: {}", root_cause(cause)))
    }

    pub fn unread(why: &str) -> Self {
        Self {
            is_fault: true,
            ..Self::new(ErrorKind::Unread, format!("turned the request away unread ({why})"))
        }
    }

    pub fn status(status: StatusCode) -> Self {
        let detail = match status.as_u16() {
            401 | 403 => format!("refused the gateway's credentials (HTTP {status})"),
            300..=399 => format!("redirects to another address (HTTP {status}), which the config must name"),
            413 => format!("answered HTTP {status}, so it or a proxy before it takes only smaller requests"),
            _ => format!("answered HTTP {status}"),
        };
        Self::new(ErrorKind::Status(status), detail)
    }

    pub fn timed_out(waited: Duration) -> Self {
        Self::new(
            ErrorKind::TimedOut,
            format!("timed out: no answer within {}", humantime::format_duration(waited)),
        )
    }

    pub fn too_large(limit: usize) -> Self {
        let limit = ByteSize(limit as u64);
        Self::new(
            ErrorKind::TooLarge,
            format!("sent a message larger than the limit of {limit} (server.max_message_size)"),
        )
    }

    pub fn no_room() -> Self {
        Self::new(
            ErrorKind::NoRoom,
            "sent a result that the gateway had no room for, since earlier results have not been read \
             (server.max_buffered)",
        )
    }

    pub fn may_have_run(&self) -> bool {
        match self.kind {
            ErrorKind::Unavailable | ErrorKind::Tripped(_) | ErrorKind::Denied | ErrorKind::SessionLost => {
                false
            }
            ErrorKind::Paused(_) | ErrorKind::Unread => false,
            // Some servers answer 408 when a handler has taken too long.
            ErrorKind::Status(status) => status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT,
            _ => true,
        }
    }

    /// The same failure, met before the request itself was sent.
    pub fn before_sending(self) -> Self {
        // A server that does not speak the protocol will not learn it by being asked again.
        let is_lasting = self.is_lasting
            || matches!(
                self.kind,
                ErrorKind::Invalid | ErrorKind::TooLarge | ErrorKind::Status(StatusCode::NOT_FOUND)
            );
        if self.is_about_credentials() || matches!(self.kind, ErrorKind::Paused(_)) {
            self
        } else {
            Self { kind: ErrorKind::Unavailable, is_lasting, ..self }
        }
    }

    pub fn is_about_credentials(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Denied | ErrorKind::Status(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        )
    }
}

/// A clause that says what to do, if the TLS handshake failed in a way that it will again.
fn tls_remedy(error: &(dyn std::error::Error + 'static)) -> Option<&'static str> {
    Some(match error.downcast_ref::<std::io::Error>()?.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            "; if it has a certificate authority of its own, name that in `ca_file`"
        }
        rustls::Error::InvalidCertificate(_) => "; it needs a valid certificate for the host in its URL",
        rustls::Error::InvalidMessage(_) => "; if it does not speak TLS, its URL must begin with http://",
        rustls::Error::PeerIncompatible(_) => "; it must offer TLS 1.2 or 1.3",
        _ => return None,
    })
}

fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}

//! An OAuth error, with a sentence that says why.

use std::fmt::Display;
use std::sync::Arc;

use http::StatusCode;

use crate::access::Caller;

const UNAVAILABLE: &str = "temporarily_unavailable";

#[derive(Debug, Clone)]
pub struct Error {
    pub code: &'static str,
    pub why: String,
    /// Waiting does not help.
    pub needs_operator: bool,
    /// Whom it refuses, if the provider has vouched for them.
    pub caller: Option<Arc<Caller>>,
}

impl Error {
    pub fn new(code: &'static str, why: impl Into<String>) -> Self {
        Self { code, why: why.into(), needs_operator: false, caller: None }
    }

    pub fn request(why: impl Into<String>) -> Self {
        Self::new("invalid_request", why)
    }

    pub fn client(why: impl Into<String>) -> Self {
        Self::new("invalid_client", why)
    }

    /// A client drops its tokens when it gets this.
    pub fn grant(why: impl Into<String>) -> Self {
        Self::new("invalid_grant", why)
    }

    /// The cause goes to the log alone, since anyone may see the error.
    pub fn unavailable(why: &str, cause: impl Display) -> Self {
        tracing::warn!(%cause, "sign-in is held up: {why}");
        Self::new(UNAVAILABLE, why)
    }

    pub fn status(&self) -> StatusCode {
        match self.code {
            UNAVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            "invalid_client" => StatusCode::UNAUTHORIZED,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub fn is_passing(&self) -> bool {
        self.code == UNAVAILABLE
    }

    /// `why` in the characters that RFC 6749 allows.
    pub fn description(&self) -> String {
        self.why.replace(['"', '\\'], "'").replace(|c| !matches!(c, ' '..='~'), "?")
    }
}

impl From<std::io::Error> for Error {
    fn from(cause: std::io::Error) -> Self {
        Self::unavailable("The gateway cannot read or save sign-ins just now.", cause)
    }
}

impl From<aws_lc_rs::error::Unspecified> for Error {
    fn from(_: aws_lc_rs::error::Unspecified) -> Self {
        std::io::Error::other("the system gave no random numbers").into()
    }
}

//! Where a token comes from, how long it is good for, and what to say when there is none or it is refused.

use std::io;
use std::time::{Duration, SystemTime};

use http::{HeaderValue, StatusCode};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::Instant;

use super::context::Context;
use super::stored::{self, Stored};
use super::{discovery, grant};
use crate::net::{self, Error, ErrorKind};
use crate::oauth::token::{self, Failure};
use crate::store::{Logins, Tokens};

/// How long a failure, or the operator's stored login, is believed.
const RECHECK: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

pub enum Source {
    /// The operator's.
    Login,
    /// The login or the key that one caller has stored. The store's feed says when it changes, so it is not polled.
    Account(Logins),
    ClientCredentials,
    /// With the caller's token that lasts longest.
    Exchange(Mutex<(Option<SystemTime>, SecretString)>),
}

pub struct Held {
    pub token: Token,
    pub until: Instant,
}

pub enum Token {
    Present(HeaderValue),
    /// There is no login, which matters only if the upstream asks for one.
    Absent(String),
    Failed(Error),
}

impl Source {
    pub fn logins<'a>(&'a self, context: &'a Context) -> Option<&'a Logins> {
        match self {
            Self::Login => Some(&context.logins),
            Self::Account(logins) => Some(logins),
            _ => None,
        }
    }

    pub async fn obtain(&self, context: &Context, rejected: Option<HeaderValue>) -> Held {
        // A key cannot be renewed, so it stays in use until its owner replaces it.
        let rejected = rejected.as_ref().filter(|_| context.user_key().is_none());
        let rejected = rejected.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let (outcome, limit) = match self {
            Self::Login => (stored::tokens(context, &context.logins, rejected).await, RECHECK),
            Self::Account(logins) => (stored::tokens(context, logins, rejected).await, LONGEST_HOLD),
            Self::ClientCredentials => {
                (grant::as_client(context, None).await.map(Stored::Usable), LONGEST_HOLD)
            }
            Self::Exchange(subject) => {
                let subject = subject.lock().1.clone();
                (grant::as_client(context, Some(&subject)).await.map(Stored::Usable), LONGEST_HOLD)
            }
        };
        let (token, hold) = match outcome {
            Ok(Stored::Usable(tokens)) => match token::fresh_for(&tokens) {
                Duration::ZERO => (self.present(context, &tokens), RECHECK),
                fresh_for => (self.present(context, &tokens), fresh_for.min(limit)),
            },
            Ok(Stored::Unreadable(error))
                if matches!(self, Self::Account(_)) && error.kind() != io::ErrorKind::InvalidData =>
            {
                (self.failed(context, &format!("the stored login cannot be read ({error})").into()), RECHECK)
            }
            // Nothing is sent without a key, so no 401 would make the next request look for one.
            Ok(_) if context.user_key().is_some() => (
                Token::Failed(self.login_error(context, unauthorized("needs your own API key"))),
                Duration::ZERO,
            ),
            Ok(Stored::Absent(why)) => (Token::Absent(why.into()), limit),
            Ok(Stored::Unreadable(error)) => (
                Token::Absent(format!("{}, and the stored one cannot be read ({error})", stored::NO_LOGIN)),
                limit,
            ),
            Err(failure) => (self.failed(context, &failure), RECHECK),
        };
        Held { token, until: Instant::now() + hold }
    }

    fn present(&self, context: &Context, tokens: &Tokens) -> Token {
        let unfit = || self.failed(context, &"the token does not fit in a header".to_owned().into());
        let key = context.user_key().map(|key| key.value(&tokens.access));
        net::sensitive(key.unwrap_or_else(|| format!("Bearer {}", tokens.access)))
            .map_or_else(unfit, Token::Present)
    }

    fn failed(&self, context: &Context, failure: &Failure) -> Token {
        let whose =
            if matches!(self, Self::Exchange(_) | Self::Account(_)) { " for this caller" } else { "" };
        let detail = format!("has no token{whose}, because {failure}");
        Token::Failed(match failure {
            Failure::Refused(_) => self.login_error(context, unauthorized(detail)),
            Failure::Unfit(_) => Error::unavailable(detail).lasting(),
            Failure::Unavailable(_) => Error::unavailable(detail),
        })
    }

    /// Marks an error that a new login would mend, for whoever would have to make that login.
    fn login_error(&self, context: &Context, error: Error) -> Error {
        match self {
            Self::Login => Error { detail: context.login_advice(&error.detail), ..error },
            Self::Account(_) => Error { wants_account: true, ..error },
            _ => error,
        }
    }

    /// Why the upstream has refused `held`. `missing` are the scopes that it asked for.
    pub async fn refusal(&self, context: &Context, held: &Held, missing: Option<Vec<String>>) -> Error {
        let Some(scopes) = missing else {
            if matches!(self, Self::Login) && context.demand.is_open_question() {
                context.demand.note_if(Box::pin(discovery::is_offered(context))).await;
            }
            let advise =
                |why: &str| self.login_error(context, unauthorized(format!("{why} (HTTP 401 Unauthorized)")));
            return match &held.token {
                Token::Failed(error) => error.clone(),
                Token::Absent(why) => advise(why),
                Token::Present(_) if context.user_key().is_some() => advise("refused your API key"),
                Token::Present(_) if self.logins(context).is_some() => advise("refused the stored login"),
                Token::Present(_) => Error::status(StatusCode::UNAUTHORIZED),
            };
        };
        let problem = format!("needs more scope ({:.200})", scopes.join(" "));
        if let Some(logins) = self.logins(context)
            && let Err(error) = stored::want_scopes(context, logins, &scopes).await
        {
            tracing::warn!(upstream = &*context.upstream, %error, "cannot note the missing scopes");
        }
        let advice = if self.logins(context).is_some() { "" } else { ": add it to oauth.scopes" };
        self.login_error(
            context,
            Error::new(ErrorKind::Status(StatusCode::FORBIDDEN), problem + advice).lasting(),
        )
    }
}

impl Held {
    pub fn value(&self) -> Option<&HeaderValue> {
        if let Token::Present(value) = &self.token { Some(value) } else { None }
    }
}

fn unauthorized(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::Status(StatusCode::UNAUTHORIZED), detail).lasting()
}

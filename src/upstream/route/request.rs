//! A request as a route sees it: where it goes, what it is for, and whose it is.

use std::sync::{Arc, OnceLock};

use http::Method;

use crate::net::{Error, Target};
use crate::upstream::credentials::{Client, Write};

pub struct HttpRequest<'a> {
    pub method: Method,
    pub purpose: Purpose<'a>,
    pub cookies: Cookies<'a>,
    /// Writes the request for the route's own client, once for each attempt.
    pub write: Write<'a>,
}

/// A target, with the client for its origin.
#[derive(Clone)]
pub struct Location {
    pub client: Arc<Client>,
    pub target: Target,
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A handshake. If it is redirected for good, the new location goes here.
    Opening(&'a OnceLock<Location>),
    /// A request that does no harm if it runs twice.
    Repeatable,
    /// A stream of notices, which is repeatable too.
    Listening,
    Call,
    /// An answer, a cancellation or the like. Work that is under way depends on it, so no pause holds it back.
    FollowUp,
}

/// Whose cookies a request carries and sets.
#[derive(Clone, Copy)]
pub enum Cookies<'a> {
    /// Those of the route, which serves one session.
    Session,
    /// Those of one caller, on a route that serves many.
    Caller(&'a Arc<str>),
    /// The same, and a caller starts with those that the session's handshake set.
    SessionAndCaller(&'a Arc<str>),
    Nobody,
}

impl<'a> HttpRequest<'a> {
    /// A request that carries the cookies of its route's session.
    pub fn of_session(method: Method, purpose: Purpose<'a>, write: Write<'a>) -> Self {
        Self { method, purpose, cookies: Cookies::Session, write }
    }
}

impl Location {
    /// The URL of `client`.
    pub fn of(client: Arc<Client>) -> Result<Self, Error> {
        let unfit = || Error::unavailable("has a URL that HTTP cannot carry").lasting();
        Ok(Self { target: client.http.home().ok_or_else(unfit)?, client })
    }
}

impl Purpose<'_> {
    pub(super) fn is_repeatable(self) -> bool {
        !matches!(self, Self::Call | Self::FollowUp)
    }
}

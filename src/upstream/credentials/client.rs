//! An HTTP client that puts one party's credentials on every request.

use std::sync::Arc;

use http::{Method, StatusCode};

use super::bearer::{Bearer, Write};
use crate::generator::boxed;
use crate::net::{self, Error, Response, Target};

pub struct Client {
    /// It has the credentials that are plain headers, but no token.
    pub http: net::Client,
    pub bearer: Option<Arc<Bearer>>,
}

impl Client {
    /// The same credentials, on the connections of `other`.
    pub fn via(&self, other: &net::Client) -> Self {
        Self { http: other.with_headers_of(&self.http), bearer: self.bearer.clone() }
    }

    /// Whether requests go out with a stored login.
    pub fn has_login(&self) -> bool {
        self.bearer.as_ref().is_some_and(|bearer| bearer.has_login())
    }

    /// Whether work that began with no login would now go on with one that its caller may not use.
    pub fn has_gained_login(&self, had_login: bool) -> bool {
        self.bearer.as_ref().is_some_and(|bearer| bearer.has_gained_login(had_login))
    }

    /// Has the next request try the stored login again, since a 401 may have been about a session and not the token.
    pub fn forget_rejection(&self) {
        self.bearer.iter().for_each(|bearer| bearer.forget_absence());
    }

    /// Adds the client's token, if it has one.
    pub async fn send(&self, method: Method, target: &Target, write: Write<'_>) -> Result<Response, Error> {
        if let Some(bearer) = self.bearer.as_ref().filter(|bearer| bearer.is_needed()) {
            return boxed(|| bearer.send(&self.http, method, target, write)).await;
        }
        let (headers, body) = write();
        let bearer = match (self.http.send(method, target, headers, body).await?, &self.bearer) {
            (response, Some(bearer)) if response.status == StatusCode::UNAUTHORIZED => bearer,
            (response, _) => return Ok(response),
        };
        Err(Box::pin(bearer.surprised()).await)
    }
}

//! A service at one URL, to which JSON is posted.

use std::path::Path;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use url::Url;

use super::client::{Client, Target};
use super::error::{Error, ErrorKind};
use super::response::Response;
use crate::wire::Rope;
use crate::wire::headers::JSON;

pub struct JsonService {
    client: Client,
    target: Target,
}

impl JsonService {
    /// Connects to nothing.
    pub fn new(url: &Url, headers: &HeaderMap, ca_file: Option<&Path>) -> Result<Self, String> {
        let mut headers = headers.clone();
        headers.extend([CONTENT_TYPE, ACCEPT].map(|name| (name, HeaderValue::from_static(JSON))));
        let client = Client::new(url, &headers, ca_file)?;
        Ok(Self { target: client.home().ok_or("its path is not valid in HTTP")?, client })
    }

    /// Fails unless the status is a success. The body of an error is not read, since it may quote the request.
    pub async fn post(&self, body: Rope) -> Result<Response, Error> {
        let send = |body| self.client.send(Method::POST, &self.target, self.client.headers(), body);
        let response = match send(body.clone()).await {
            Err(error) if error.kind == ErrorKind::Unread => Box::pin(send(body)).await,
            sent => sent,
        }?;
        if response.status.is_success() { Ok(response) } else { Err(Error::status(response.status)) }
    }

    /// Closes connections that have been idle for too long.
    pub fn sweep(&self) {
        self.client.sweep();
    }
}

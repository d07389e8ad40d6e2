//! An HTTP client for one origin. Its headers and credentials can reach no other.

use std::path::Path;
use std::sync::Arc;

use http::header::{AUTHORIZATION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, Uri};
use url::{Position, Url};

use super::connect::Connector;
use super::error::Error;
use super::pool::{Connection, Pool};
use super::response::Response;
use crate::store::Zone;
use crate::turns::Outgoing;
use crate::wire::Rope;

pub struct Client {
    pub url: Url,
    headers: HeaderMap,
    host: HeaderValue,
    pool: Arc<Pool>,
}

/// A place on a client's origin.
#[derive(Debug, Clone)]
pub struct Target {
    path: Uri,
    absolute: Uri,
}

impl Client {
    pub fn new(url: &Url, headers: &HeaderMap, ca_file: Option<&Path>) -> Result<Self, String> {
        Self::within(Zone::Local, url, headers, ca_file)
    }

    /// A client that connects to no address further in than `floor`.
    pub fn within(
        floor: Zone,
        url: &Url,
        headers: &HeaderMap,
        ca_file: Option<&Path>,
    ) -> Result<Self, String> {
        let connector = Connector::new(floor, url, ca_file).map_err(|error| error.to_string())?;
        let mut headers = headers.clone();
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("toolcrib/", env!("CARGO_PKG_VERSION"))));
        if let Some(credential) = connector.proxy_authorization().filter(|_| connector.is_forwarded()) {
            headers.insert(PROXY_AUTHORIZATION, credential.clone());
        }
        if let Some(credential) = crate::config::basic_credential(url).and_then(sensitive) {
            headers.entry(AUTHORIZATION).or_insert(credential);
        }
        let authority = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        let host = headers.remove(HOST).map_or(authority, Ok).map_err(|error| error.to_string())?;
        Ok(Self { url: url.clone(), headers, host, pool: Arc::new(Pool::new(connector)) })
    }

    /// A client with other headers, on the same connections.
    pub fn with_headers(&self, headers: HeaderMap) -> Self {
        Self { url: self.url.clone(), headers, host: self.host.clone(), pool: self.pool.clone() }
    }

    /// A client on these connections with the headers of `other`, apart from those for its proxy.
    pub fn with_headers_of(&self, other: &Self) -> Self {
        let mut headers = other.headers();
        headers.remove(PROXY_AUTHORIZATION);
        headers.extend(self.headers.get(PROXY_AUTHORIZATION).map(|own| (PROXY_AUTHORIZATION, own.clone())));
        self.with_headers(headers)
    }

    /// The outermost network that its origin has been found in.
    pub fn zone(&self) -> Zone {
        *self.pool.connector.reached.lock()
    }

    /// Resolves `reference` against the client's URL. `None` if it leads to another origin.
    pub fn target(&self, reference: &str) -> Option<Target> {
        let url = self.url.join(reference).ok().filter(|url| url.origin() == self.url.origin())?;
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let absolute = format!("{}{path}", url.origin().ascii_serialization());
        Some(Target { path: path.parse().ok()?, absolute: absolute.parse().ok()? })
    }

    /// The configured headers, with room for more.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 8);
        for (name, value) in &self.headers {
            headers.append(name, value.clone());
        }
        headers
    }

    pub async fn send(
        &self,
        method: http::Method,
        target: &Target,
        headers: HeaderMap,
        body: Rope,
    ) -> Result<Response, Error> {
        let mut request = Request::new(Outgoing::from(body));
        (*request.method_mut(), *request.headers_mut()) = (method, headers);
        let mut attempts = 0;
        loop {
            let (mut connection, is_new) = self.pool.take().await?;
            let http2 = matches!(connection, Connection::Http2(_));
            let absolute = http2 || self.pool.connector.is_forwarded();
            *request.uri_mut() = if absolute { &target.absolute } else { &target.path }.clone();
            if !http2 {
                request.headers_mut().insert(HOST, self.host.clone());
            }
            let mut failure = match connection.send(request).await {
                Err(failure) => failure,
                Ok(response) => return Ok(Response::new(response, connection, self.pool.clone())),
            };
            // A request comes back only if none of it was written.
            request = failure.take_message().ok_or_else(|| Error::interrupted(failure.error()))?;
            // Each idle connection that has closed is tried once, and leaves the pool.
            attempts += usize::from(is_new || http2);
            if attempts == 3 {
                return Err(Error::unreachable(failure.error()));
            }
        }
    }

    /// Closes connections that have been idle for too long.
    pub fn sweep(&self) {
        self.pool.sweep();
    }
}

/// A header's value that is kept out of logs and of HTTP/2's compression tables.
pub fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

//! An HTTP client for one origin. Its headers and credentials can reach no other.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderMap, HeaderValue, Request, StatusCode, Uri};
use hyper::body::Incoming;
use url::{Position, Url};

use super::connect::Connector;
use super::error::Error;
use super::http2;
use super::pool::{Connection, Pool};
use super::response::Response;
use crate::store::Zone;
use crate::turns::Outgoing;
use crate::wire::Rope;

const AGENT: &str = concat!("toolcrib/", env!("CARGO_PKG_VERSION"));

pub struct Client {
    pub url: Url,
    headers: HeaderMap,
    host: HeaderValue,
    pool: Arc<Pool>,
    /// The URL as a target, which all clients that were derived from one share.
    home: Arc<OnceLock<Option<Target>>>,
    credentials_id: u64,
}

/// A place on a client's origin.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    path: Uri,
    absolute: Uri,
}

impl Target {
    pub fn uri(&self) -> &Uri {
        &self.absolute
    }

    pub fn url(&self) -> Option<Url> {
        self.absolute.to_string().parse().ok()
    }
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
        Self::on(Arc::new(Pool::new(connector)), url, headers.clone())
    }

    /// A client for the origin of a URL that a redirect names, with none of this client's headers or query. It
    /// connects to no address further in than `floor`.
    pub fn elsewhere(&self, floor: Zone, url: &Url) -> Result<Self, String> {
        let is_upgrade = self.is_upgrade(url);
        let mut origin =
            Url::parse(&url.origin().ascii_serialization()).map_err(|error| error.to_string())?;
        // The same server over TLS is still the configured one.
        origin.set_query(self.url.query().filter(|_| is_upgrade));
        let headers = HeaderMap::from_iter(is_upgrade.then(|| (HOST, self.host.clone())));
        Self::on(self.pool.other(floor, &origin)?, &origin, headers)
    }

    /// Whether `url` is on this client's host with TLS added, and both are on the usual ports.
    pub fn is_upgrade(&self, url: &Url) -> bool {
        let own = &self.url;
        (own.scheme(), own.port(), url.scheme(), url.port()) == ("http", None, "https", None)
            && own.host() == url.host()
    }

    fn on(pool: Arc<Pool>, url: &Url, mut headers: HeaderMap) -> Result<Self, String> {
        let connector = &pool.connector;
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        if let Some(credential) = connector.proxy_authorization().filter(|_| connector.is_forwarded()) {
            headers.insert(PROXY_AUTHORIZATION, credential.clone());
        }
        if let Some(credential) = crate::config::basic_credential(url).and_then(sensitive) {
            headers.entry(AUTHORIZATION).or_insert(credential);
        }
        let authority = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        let host = headers.remove(HOST).map_or(authority, Ok).map_err(|error| error.to_string())?;
        Ok(Self { url: url.clone(), headers, host, pool, home: Arc::default(), credentials_id: 0 })
    }

    /// A client with other headers, on the same connections.
    pub fn with_headers(&self, headers: HeaderMap) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        self.acting_as(NEXT_ID.fetch_add(1, Ordering::Relaxed), headers)
    }

    fn acting_as(&self, credentials_id: u64, mut headers: HeaderMap) -> Self {
        headers.remove(HOST);
        Self {
            url: self.url.clone(),
            // A clone has no spare room, and there may be a client for each of many callers.
            headers: headers.clone(),
            host: self.host.clone(),
            home: self.home.clone(),
            pool: self.pool.clone(),
            credentials_id,
        }
    }

    /// A client on these connections with the headers of `other`, apart from those for its proxy.
    pub fn with_headers_of(&self, other: &Self) -> Self {
        let mut headers = other.headers();
        headers.remove(PROXY_AUTHORIZATION);
        headers.extend(self.headers.get(PROXY_AUTHORIZATION).map(|own| (PROXY_AUTHORIZATION, own.clone())));
        self.acting_as(other.credentials_id, headers)
    }

    /// Tells apart the parties whose clients share these connections.
    pub fn credentials_id(&self) -> u64 {
        self.credentials_id
    }

    /// Whether the config or a caller gave it a header that may be a credential.
    pub fn has_own_headers(&self) -> bool {
        let is_proxys = |name| name == PROXY_AUTHORIZATION && self.pool.connector.is_forwarded();
        self.headers.keys().any(|name| name != USER_AGENT && name != ACCEPT_ENCODING && !is_proxys(name))
    }

    /// Adds the parameters of the client's own URL that `url` lacks, exactly as they are written.
    pub fn add_own_query(&self, url: &mut Url) {
        let has = |pair: &str| {
            form_urlencoded::parse(pair.as_bytes())
                .all(|(own, _)| url.query_pairs().any(|(name, _)| name == own))
        };
        let lacking = self.url.query().unwrap_or_default().split('&').filter(|pair| !has(pair));
        let query: Vec<_> =
            url.query().filter(|query| !query.is_empty()).into_iter().chain(lacking).collect();
        let query = query.join("&");
        url.set_query(Some(&*query).filter(|query| !query.is_empty()));
    }

    /// The outermost network that its origin has been found in.
    pub fn zone(&self) -> Zone {
        *self.pool.connector.reached.lock()
    }

    /// The client's own URL. `None` if HTTP cannot carry it.
    pub fn home(&self) -> Option<Target> {
        self.home.get_or_init(|| self.target("")).clone()
    }

    /// Resolves `reference` against the client's URL. `None` if it leads to another origin.
    pub fn target(&self, reference: &str) -> Option<Target> {
        let url = self.url.join(reference).ok().filter(|url| url.origin() == self.url.origin())?;
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let absolute = format!("{}{path}", url.origin().ascii_serialization());
        Some(Target { path: path.parse().ok()?, absolute: absolute.parse().ok()? })
    }

    /// `Host` and the configured headers, with room for more.
    pub fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 9);
        headers.insert(HOST, self.host.clone());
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
            // A map that began as `headers()` has it first, which spares the usual request a look-up.
            match (http2, request.headers().keys().next() == Some(&HOST)) {
                (true, _) => drop(request.headers_mut().remove(HOST)),
                (false, false) => drop(request.headers_mut().insert(HOST, self.host.clone())),
                (false, true) => {}
            }
            let mut failure = match connection.send(request).await {
                Err(failure) => failure,
                Ok(response) => {
                    if is_new || !response.status().is_success() {
                        self.examine(&response, &mut connection, is_new)?;
                    }
                    return Ok(Response::new(response, connection, self.pool.clone()));
                }
            };
            self.pool.note_failure(&connection, failure.error());
            // A request comes back only if none of it was written.
            request = failure.take_message().ok_or_else(|| self.broken(&mut connection, failure.error()))?;
            // Each idle connection that has closed is tried once, and leaves the pool.
            attempts += usize::from(is_new || http2);
            if attempts == 3 {
                return Err(Error::unreachable(failure.error()));
            }
        }
    }

    /// Acts on what a response says of its connection.
    #[cold]
    fn examine(
        &self,
        response: &http::Response<Incoming>,
        connection: &mut Connection,
        is_new: bool,
    ) -> Result<(), Error> {
        let closes = || {
            response
                .headers()
                .get(CONNECTION)
                .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"close"))
        };
        match (response.status(), &mut *connection) {
            (StatusCode::MISDIRECTED_REQUEST, _) => self.pool.retire(connection),
            (_, Connection::Http1(connection)) if is_new => connection.heed(response.headers()),
            // The server's farewell to an idle connection has crossed the request. A 408 that comes later, or
            // leaves the connection open, may come from a handler that took too long.
            (StatusCode::REQUEST_TIMEOUT, Connection::Http1(used)) if closes() && used.may_have_crossed() => {
                self.pool.note_closed(connection);
                self.pool.retire(connection);
                return Err(Error::unread("HTTP 408 Request Timeout"));
            }
            _ => {}
        }
        Ok(())
    }

    #[cold]
    fn broken(&self, connection: &mut Connection, error: &hyper::Error) -> Error {
        let Some(why) = http2::refusal(error) else { return Error::interrupted(error) };
        self.pool.retire(connection);
        Error::unread(why)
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

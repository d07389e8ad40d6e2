//! Sends one request until it has a final response.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{ACCEPT, CONTENT_TYPE, HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;

use super::redirect::Redirected;
use super::request::{Cookies, HttpRequest, Location, Purpose};
use super::throttling::Throttle;
use crate::net::{Error, ErrorKind, Jar, Response};
use crate::upstream::context::Context;
use crate::upstream::credentials::Client;
use crate::upstream::health::{Node, Scope};
use crate::wire::{Rope, headers};

const MAX_REDIRECTS: usize = 20;
/// How often a request that was turned away unread is sent again, and the pause that each time adds.
const MAX_RESENDS: u32 = 4;
const RESEND_PAUSE: Duration = Duration::from_millis(25);

/// The way to one node, for one session or one call.
pub struct Route {
    context: Arc<Context>,
    node: usize,
    /// The client for the node's configured URL.
    pub client: Arc<Client>,
    jar: Mutex<Jar>,
}

/// A request that needs more than one plain attempt.
struct Attempts<'a> {
    route: &'a Route,
    request: &'a HttpRequest<'a>,
    start: &'a Location,
    location: Location,
    redirects: usize,
    resends: u32,
    /// Whether the server has sent the request on to its result, which a GET then fetches.
    may_have_run: bool,
    /// Whether a session that this request opens belongs at `location`.
    has_moved: bool,
}

impl Route {
    pub fn new(context: Arc<Context>, node: usize, client: Arc<Client>) -> Self {
        Self { context, node, client, jar: Mutex::default() }
    }

    pub async fn send(&self, location: &Location, request: &HttpRequest<'_>) -> Result<Response, Error> {
        let mut first = None;
        // Most nodes never set a cookie or ask for a pause, so there is nothing to look up for them.
        if self.node().given_directives().is_none() && Arc::ptr_eq(&location.client, &self.client) {
            match self.client.send(request.method.clone(), &location.target, request.write).await {
                Ok(response) if response.status.is_success() && !response.sets_cookies => {
                    return Ok(response);
                }
                outcome => first = Some(Box::new(outcome)),
            }
        }
        Box::pin(Attempts::new(self, location, request).run(first)).await
    }

    fn node(&self) -> &Node {
        &self.context.nodes[self.node]
    }

    /// Runs `work` on the jar of `whose`. A caller gets a jar only once it `is_filling` one.
    fn with_jar(&self, whose: Cookies<'_>, is_filling: bool, work: impl FnOnce(&mut Jar)) {
        let directives =
            if is_filling { Some(self.node().directives()) } else { self.node().given_directives() };
        let (caller, mut first) = match whose {
            Cookies::Session => return work(&mut self.jar.lock()),
            Cookies::Caller(caller) => (caller, Jar::default()),
            Cookies::SessionAndCaller(caller) => (caller, self.jar.lock().clone()),
            Cookies::Nobody => return,
        };
        let Some(jars) = directives.map(|directives| &directives.jars) else { return };
        let key = (self.client.http.credentials_id(), caller.clone());
        let made = || Ok::<_, ()>(Arc::new(Mutex::new(std::mem::take(&mut first))));
        match if is_filling { jars.get_or_insert_with(&key, made).ok() } else { jars.get(&key) } {
            Some(jar) => work(&mut jar.lock()),
            None => work(&mut first),
        }
    }
}

impl<'a> Attempts<'a> {
    fn new(route: &'a Route, start: &'a Location, request: &'a HttpRequest<'a>) -> Self {
        let location = start.clone();
        Self {
            route,
            request,
            start,
            location,
            redirects: 0,
            resends: 0,
            may_have_run: false,
            has_moved: true,
        }
    }

    /// `first` is the outcome of an attempt that has been made already.
    async fn run(mut self, mut first: Option<Box<Result<Response, Error>>>) -> Result<Response, Error> {
        loop {
            let outcome = match first.take() {
                Some(outcome) => *outcome,
                None => self.attempt().await,
            };
            match self.judge(outcome).await {
                Ok(Some(response)) => return Ok(response),
                Ok(None) => {}
                Err(error) if self.may_have_run && !error.may_have_run() => {
                    let detail = format!("redirected the call as if to its result, and then {error}");
                    return Err(Error::new(ErrorKind::Invalid, detail));
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn attempt(&self) -> Result<Response, Error> {
        if self.redirects == 0 && !matches!(self.request.purpose, Purpose::FollowUp) {
            self.throttle().admit().await?;
        }
        self.location.client.send(self.method().clone(), &self.location.target, &|| self.write()).await
    }

    fn write(&self) -> (HeaderMap, Rope) {
        let target = &self.location.target;
        let (mut headers, mut body) = (self.request.write)();
        self.readdress(&mut headers);
        if self.may_have_run {
            headers.remove(CONTENT_TYPE);
            // An MCP endpoint would answer a GET for events with a stream that never brings the result.
            headers.insert(ACCEPT, HeaderValue::from_static(headers::JSON));
            body = Rope::default();
        }
        let add = |jar: &mut Jar| jar.add_to(&mut headers, target.uri(), SystemTime::now());
        self.route.with_jar(self.request.cookies, false, add);
        (headers, body)
    }

    /// Fits the headers to an origin that a redirect led to.
    fn readdress(&self, headers: &mut HeaderMap) {
        let Location { client, target } = &self.location;
        if !Arc::ptr_eq(client, &self.route.client) {
            headers.remove(HOST);
            headers.remove(PROXY_AUTHORIZATION);
            headers.extend(client.http.headers());
        }
        if target.uri().authority() != self.start.target.uri().authority() {
            headers.remove(&headers::SESSION);
            headers.remove(&headers::LAST_EVENT_ID);
        }
    }

    /// Gives the final response, or nothing if another attempt is due.
    async fn judge(&mut self, outcome: Result<Response, Error>) -> Result<Option<Response>, Error> {
        let is_repeatable = self.request.purpose.is_repeatable() || self.may_have_run;
        let mut response = match outcome {
            Ok(response) => response,
            Err(Error { kind: ErrorKind::Unread, .. }) if self.resends < MAX_RESENDS => {
                return self.resend().await;
            }
            Err(Error { kind: ErrorKind::Interrupted, .. }) if is_repeatable && self.resends == 0 => {
                return self.resend().await;
            }
            Err(error) => return Err(error),
        };
        if response.sets_cookies {
            let store =
                |jar: &mut Jar| jar.store(self.location.target.uri(), &response.headers, SystemTime::now());
            self.route.with_jar(self.request.cookies, true, store);
        }
        if response.status == StatusCode::MISDIRECTED_REQUEST && self.resends == 0 {
            return self.resend().await;
        }
        self.throttle().observe(&mut response).await?;
        let redirected = Redirected {
            home: &self.route.client,
            location: &self.location,
            method: self.method(),
            is_repeatable,
        };
        let Some(hop) = redirected.next(&response).transpose()? else {
            return self.arrive(response).map(Some);
        };
        if self.redirects == MAX_REDIRECTS {
            let detail =
                format!("redirects in a loop, or more than {MAX_REDIRECTS} times (HTTP {})", response.status);
            return Err(Error::new(ErrorKind::Status(response.status), detail).lasting());
        }
        response.finish();
        (self.location, self.redirects) = (hop.location, self.redirects + 1);
        self.may_have_run |= hop.fetches_result;
        self.has_moved &= hop.is_lasting;
        Ok(None)
    }

    async fn resend(&mut self) -> Result<Option<Response>, Error> {
        tokio::time::sleep(RESEND_PAUSE * self.resends).await;
        self.resends += 1;
        Ok(None)
    }

    fn arrive(&self, response: Response) -> Result<Response, Error> {
        let has_left = self.location.target.uri().authority() != self.start.target.uri().authority();
        if self.may_have_run && !response.status.is_success() {
            return Err(response.error());
        }
        if has_left && response.status == StatusCode::UNAUTHORIZED {
            let origin = self.location.client.http.url.origin().ascii_serialization();
            let detail = format!(
                "redirects to another origin, {origin}, which wants credentials. The config must name it"
            );
            return Err(Error::unavailable(detail).lasting());
        }
        // A session's id may go only to the origin that gave it.
        if let Purpose::Opening(moved) = self.request.purpose
            && self.redirects > 0
            && response.status.is_success()
            && (self.has_moved || has_left)
        {
            moved.get_or_init(|| self.location.clone());
        }
        Ok(response)
    }

    fn method(&self) -> &Method {
        if self.may_have_run { &Method::GET } else { &self.request.method }
    }

    fn throttle(&self) -> Throttle<'a> {
        let Route { context, node, client, .. } = self.route;
        let scope = match self.request.purpose {
            Purpose::Listening => Scope::Streams,
            Purpose::Repeatable => Scope::Reads,
            Purpose::Opening(_) | Purpose::Call | Purpose::FollowUp => Scope::All,
        };
        Throttle { context, node: *node, client, scope }
    }
}

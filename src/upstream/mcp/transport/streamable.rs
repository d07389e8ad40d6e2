//! The Streamable HTTP transport, in both eras: its endpoint, its session and its headers.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};

use super::events::open_events;
use crate::net::Response;
use crate::upstream::mcp::common::Common;
use crate::upstream::mcp::link::{Link, SEND_TIMEOUT, Transport};
use crate::upstream::route::{HttpRequest, Location, Purpose, Route};
use crate::upstream::{Backoff, Client, Error, Loss, Pending};
use crate::wire::sse::Decoder;
use crate::wire::{Revision, Rope, headers};

pub struct Channel {
    pub(super) route: Route,
    location: Location,
    /// Where the server redirected the handshake, as from `/mcp` to `/mcp/`.
    pub(super) moved: OnceLock<Location>,
    session: OnceLock<HeaderValue>,
    /// The headers that all posts after the handshake share.
    prepared: OnceLock<Arc<HeaderMap>>,
    /// Those of the upstream's other channels, which are the same unless they name a session or a caller.
    common: Arc<Common<HeaderMap>>,
    /// Whether the session has been deleted, or the server has said that it is gone.
    has_ended: AtomicBool,
    is_listening: AtomicBool,
}

impl Channel {
    pub fn new(route: Route, common: Arc<Common<HeaderMap>>) -> Result<Self, Error> {
        Ok(Self {
            location: Location::of(route.client.clone())?,
            route,
            moved: OnceLock::new(),
            session: OnceLock::new(),
            prepared: OnceLock::new(),
            common,
            has_ended: AtomicBool::new(false),
            is_listening: AtomicBool::new(false),
        })
    }

    /// Whether messages may come on a stream that belongs to no request.
    pub fn is_listening(&self) -> bool {
        self.is_listening.load(Relaxed)
    }

    pub(super) fn set_listening(&self, is_listening: bool) {
        self.is_listening.store(is_listening, Relaxed);
    }

    pub fn end_session(self: &Arc<Self>, link: &Link) {
        if !self.is_stateless() && !self.has_ended.swap(true, Relaxed) {
            let (channel, headers) = (self.clone(), self.headers(link.revision_header()));
            link.context.spawn(async move {
                let write = || (headers.clone(), Rope::default());
                let http_request = HttpRequest::of_session(http::Method::DELETE, Purpose::Repeatable, &write);
                drop(
                    tokio::time::timeout(SEND_TIMEOUT, channel.route.send(channel.location(), &http_request))
                        .await,
                );
            });
        }
    }

    /// The server seems to have forgotten the session. Unless that `is_certain`, the session is still deleted.
    pub(super) fn lose_session(&self, link: &Link, is_certain: bool) {
        self.has_ended.fetch_or(is_certain, Relaxed);
        link.record.ends(Loss::Forgotten);
        link.retire();
    }

    /// Keeps the session that a response to `initialize` starts.
    pub(super) fn note_session(&self, response: &Response) {
        if let Some(session) = response.headers.get(&headers::SESSION)
            && response.status.is_success()
            // A copy, so as not to hold the connection's whole buffer.
            && let Ok(session) = HeaderValue::from_bytes(session.as_bytes())
        {
            self.session.get_or_init(|| session);
        }
    }

    pub(super) async fn open_stream(
        &self,
        link: &Link,
        events: &Decoder,
        purpose: Purpose<'_>,
    ) -> Result<Response, Error> {
        let mut headers = self.headers(link.revision_header());
        if let Some(id) = events.last_id.as_ref().and_then(|id| HeaderValue::from_bytes(id).ok()) {
            headers.insert(&headers::LAST_EVENT_ID, id);
        }
        open_events(&self.route, self.location(), purpose, headers).await
    }

    pub(super) fn location(&self) -> &Location {
        self.moved.get().unwrap_or(&self.location)
    }

    pub(super) fn post_headers(&self, link: &Link, modern: bool) -> HeaderMap {
        let build = |revision| {
            let mut headers = self.headers(revision);
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
            headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
            headers
        };
        match link.revision.get() {
            // The first clone drops the map's spare room.
            Some(_) => HeaderMap::clone(
                self.prepared.get_or_init(|| self.common.share(build(link.revision_header()).clone())),
            ),
            None => build(modern.then_some(Revision::MODERN)),
        }
    }

    fn headers(&self, revision: Option<Revision>) -> HeaderMap {
        let mut headers = self.route.client.http.headers();
        if let Some(revision) = revision {
            headers.insert(&headers::VERSION, HeaderValue::from_static(revision.as_str()));
        }
        if let Some(session) = self.session.get() {
            headers.insert(&headers::SESSION, session.clone());
        }
        headers
    }
}

impl Transport for Channel {
    fn send<'a>(&'a self, link: &'a Link, message: Rope) -> Pending<'a, ()> {
        Box::pin(async move {
            let write = || (self.post_headers(link, false), message.clone());
            let http_request = HttpRequest::of_session(http::Method::POST, Purpose::FollowUp, &write);
            self.route.send(self.location(), &http_request).await?.acknowledge()
        })
    }

    fn client(&self) -> Option<&Client> {
        Some(&self.route.client)
    }

    fn is_stateless(&self) -> bool {
        self.session.get().is_none()
    }
}

pub(super) fn reconnect_wait(events: &Decoder, backoff: &mut Backoff) -> Duration {
    let own = backoff.fail();
    events.retry.map_or(own, |asked| asked.min(Duration::from_secs(60)).max(own))
}

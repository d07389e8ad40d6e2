//! The Streamable HTTP transport, in both eras.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderValue, StatusCode};
use tokio::sync::oneshot;

use super::events::{open_events, pump};
use super::http::{Client, Response, Target};
use super::intake::Intake;
use super::link::{SEND_TIMEOUT, Transport, own_number};
use super::{Backoff, Error, ErrorKind, Link, Loss, Request};
use crate::budget::Hold;
use crate::turns;
use crate::wire::json::Json;
use crate::wire::sse::{Decoder, Event};
use crate::wire::{Kind, Message, Method, Remains, Revision, Rope, RpcError, code, headers};

/// Some servers send a stream's headers only with its first event, so they get no longer than this.
const LISTENER_WAIT: Duration = Duration::from_millis(250);
const RESUME_ATTEMPTS: usize = 3;

#[derive(Clone)]
pub struct Channel {
    pub(super) client: Arc<Client>,
    target: Target,
    /// Where the server redirected the handshake, as from `/mcp` to `/mcp/`.
    moved: OnceLock<Target>,
    session: OnceLock<HeaderValue>,
    /// Whether the session has been deleted, or the server has said that it is gone.
    has_ended: Arc<AtomicBool>,
}

impl Channel {
    pub fn new(client: Arc<Client>) -> Result<Self, Error> {
        let target =
            client.target("").ok_or_else(|| Error::unavailable("has a URL that HTTP cannot carry"))?;
        Ok(Self {
            client,
            target,
            moved: OnceLock::new(),
            session: OnceLock::new(),
            has_ended: Arc::default(),
        })
    }

    /// Posts a request and reads its answer. `None` if the reply will come on the listening stream.
    pub async fn exchange(
        &self,
        link: &Arc<Link>,
        id: u64,
        request: &Request<'_>,
        modern: bool,
        body: Rope,
    ) -> Result<Option<Message>, Error> {
        let mut headers =
            self.post_headers(if modern { Some(Revision::MODERN) } else { link.revision.get().copied() });
        if modern {
            headers.insert(&headers::METHOD, HeaderValue::from_static(request.method.as_str()));
            if let Some(subject) = request.subject {
                headers.insert(&headers::NAME, headers::encode(subject));
            }
        }
        request.add_headers(&mut headers);
        let mut response = match link.revision.get() {
            Some(_) => self.client.send(http::Method::POST, self.target(), headers, body).await?,
            None => Box::pin(self.greet(request.method, headers, body)).await?,
        };

        let limit = link.shared.environment.max_message_size;
        if response.status.is_success() && headers::has_content_type(&response.headers, headers::EVENT_STREAM)
        {
            return Box::pin(self.follow(link, id, modern, response, request.held)).await.map(Some);
        }
        let text = response.collect_within(limit, request.held).await?;
        match response.status {
            StatusCode::ACCEPTED if !modern && text.is_empty() => Ok(None),
            status if status.is_success() => {
                match read(link, id, turns::scan(text).await.map_err(Error::invalid)?, request.held)? {
                    Some(reply) => Ok(Some(reply)),
                    None => Err(Error::invalid("it does not answer the request")),
                }
            }
            status => self.refusal(link, id, status, text).map(Some),
        }
    }

    /// Posts a notification or a response.
    pub async fn send(&self, link: &Link, message: Rope) -> Result<(), Error> {
        let headers = self.post_headers(link.revision.get().copied());
        let response = self.client.send(http::Method::POST, self.target(), headers, message).await?;
        let status = response.status;
        response.finish();
        if status.is_success() { Ok(()) } else { Err(Error::status(status)) }
    }

    /// Opens a legacy server's stream of messages that belong to no request, and keeps it open.
    pub async fn listen(&self, link: &Arc<Link>) {
        let (opened, open) = oneshot::channel();
        let task = self.clone().keep_listening(Arc::downgrade(link), opened);
        tokio::spawn(link.closed.clone().run_until_cancelled_owned(task));
        drop(tokio::time::timeout(LISTENER_WAIT, open).await);
    }

    pub fn has_session(&self) -> bool {
        self.session.get().is_some()
    }

    pub fn end_session(&self, link: &Link) {
        if self.has_session() && !self.has_ended.swap(true, Ordering::Relaxed) {
            let (channel, headers) = (self.clone(), self.headers(link.revision.get().copied()));
            link.shared.spawn(async move {
                let request =
                    channel.client.send(http::Method::DELETE, channel.target(), headers, Rope::default());
                drop(tokio::time::timeout(SEND_TIMEOUT, request).await);
            });
        }
    }

    /// Posts a handshake, which may move the endpoint and may start a session.
    async fn greet(&self, method: Method, headers: HeaderMap, body: Rope) -> Result<Response, Error> {
        let mut response =
            self.client.send(http::Method::POST, self.target(), headers.clone(), body.clone()).await?;
        let location = response.headers.get(LOCATION).filter(|_| response.status.is_redirection());
        if let Some(target) = location.and_then(|location| self.client.target(location.to_str().ok()?)) {
            response = self
                .client
                .send(http::Method::POST, self.moved.get_or_init(|| target), headers, body)
                .await?;
        }
        if let Some(session) = response.headers.get(&headers::SESSION)
            && method == Method::Initialize
            && response.status.is_success()
            // A copy, so as not to hold the connection's whole buffer.
            && let Ok(session) = HeaderValue::from_bytes(session.as_bytes())
        {
            self.session.get_or_init(|| session);
        }
        Ok(response)
    }

    /// Reads a request's event stream up to its reply. A legacy stream that breaks off is resumed.
    async fn follow(
        &self,
        link: &Arc<Link>,
        id: u64,
        modern: bool,
        mut response: Response,
        held: Option<&Hold>,
    ) -> Result<Message, Error> {
        let limit = link.shared.environment.max_message_size;
        let (mut events, mut unreadable) = (Decoder::new(limit), None);
        loop {
            while let Some(event) = events.pop() {
                match event {
                    Event::Message(text) => {
                        match turns::scan(text.clone())
                            .await
                            .map_err(Error::invalid)
                            .and_then(|json| read(link, id, json, held))
                        {
                            Ok(Some(reply)) => {
                                response.finish();
                                return Ok(reply);
                            }
                            // Lets the request pass the message on before more is read.
                            Ok(None) => tokio::task::yield_now().await,
                            Err(error) if Remains::of(&text).id().is_some() => return Err(error),
                            // It may be a stray log line, with the reply still to come.
                            Err(error) => unreadable = Some(error),
                        }
                    }
                    Event::TooLong(_) => return Err(Error::too_large(limit)),
                    Event::Endpoint(_) => {}
                }
            }
            if events.is_overflowing() {
                return Err(Error::too_large(limit));
            }
            let broken = match response.chunk_within(events.buffered(), held).await {
                Ok(Some(chunk)) => {
                    events.push(chunk);
                    continue;
                }
                Ok(None) => Error::new(ErrorKind::Interrupted, "closed the stream before its reply"),
                Err(error) => error,
            };
            if modern || events.last_id.is_none() || unreadable.is_some() {
                return Err(unreadable.unwrap_or(broken));
            }
            events.restart();
            response = Box::pin(self.resume(link.revision.get().copied(), &events)).await.ok_or(broken)?;
        }
    }

    async fn resume(&self, revision: Option<Revision>, events: &Decoder) -> Option<Response> {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        for _ in 0..RESUME_ATTEMPTS {
            tokio::time::sleep(reconnect_wait(events, &mut backoff)).await;
            match self.open_stream(revision, events).await {
                Ok(response) => return Some(response),
                Err(Error { kind: ErrorKind::Status(_), .. }) => break,
                Err(_) => {}
            }
        }
        None
    }

    async fn keep_listening(self, link: Weak<Link>, opened: oneshot::Sender<()>) -> Option<()> {
        let (revision, shared) =
            link.upgrade().map(|link| (link.revision.get().copied(), link.shared.clone()))?;
        let mut events = Decoder::new(shared.environment.max_message_size);
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        let mut opened = Some(opened);
        let had_login = self.client.has_login();
        loop {
            let stream = self.open_stream(revision, &events).await;
            let first = opened.take().is_some();
            // A caller's session must not hear what is meant for an account that was signed in after it began.
            if self.client.has_gained_login(had_login) {
                link.upgrade()?.retire();
                shared.stale.notify_one();
                return None;
            }
            match stream {
                Ok(mut response) => {
                    let since = tokio::time::Instant::now();
                    if !first {
                        // A notice may have fallen between the two streams.
                        shared.stale.notify_one();
                    }
                    let intake = Intake::new(&link.upgrade()?);
                    drop(pump(intake, &mut events, &mut response).await);
                    events.restart();
                    if since.elapsed() > Duration::from_secs(5) {
                        backoff.reset();
                    }
                }
                // Offering no such stream is allowed.
                Err(Error { kind: ErrorKind::Status(_), .. }) if first => return None,
                Err(Error { kind: ErrorKind::Status(StatusCode::NOT_FOUND), .. }) => {
                    self.has_ended.store(true, Ordering::Relaxed);
                    link.upgrade().inspect(|link| link.life.ends(Loss::Forgotten))?.retire();
                    shared.stale.notify_one();
                    return None;
                }
                Err(error) => {
                    link.upgrade()?.breaker().note(&error);
                    events.last_id = None;
                }
            }
            tokio::time::sleep(reconnect_wait(&events, &mut backoff)).await;
        }
    }

    async fn open_stream(&self, revision: Option<Revision>, events: &Decoder) -> Result<Response, Error> {
        let mut headers = self.headers(revision);
        if let Some(id) = events.last_id.as_ref().and_then(|id| HeaderValue::from_bytes(id).ok()) {
            headers.insert(&headers::LAST_EVENT_ID, id);
        }
        open_events(&self.client, self.target(), headers).await
    }

    /// An HTTP error: a lost session, a JSON-RPC error, or neither.
    fn refusal(&self, link: &Link, id: u64, status: StatusCode, text: Bytes) -> Result<Message, Error> {
        let about_session = names_session(&text);
        let reply = Message::parse(text).ok().filter(|reply| reply.error().is_some());
        // An error of the request's own means that it ran. These codes come from the SDKs' transports.
        let from_transport =
            |error: RpcError| about_session && matches!(error.code, -32000 | -32001 | code::INVALID_REQUEST);
        let ran = reply.as_ref().is_some_and(|reply| {
            own_number(reply.id()) == Some(id) && !reply.error().is_some_and(from_transport)
        });
        // The specification says 404, but servers built from the SDKs' examples say 400.
        let lost = status == StatusCode::NOT_FOUND || (status == StatusCode::BAD_REQUEST && about_session);
        if lost && !ran && self.has_session() {
            // A 400 may have meant something else, so that session is still deleted.
            self.has_ended.fetch_or(status == StatusCode::NOT_FOUND, Ordering::Relaxed);
            link.life.ends(Loss::Forgotten);
            link.retire();
            return Err(Error::new(ErrorKind::SessionLost, "has forgotten its session"));
        }
        reply.filter(|_| !matches!(status.as_u16(), 401 | 403)).ok_or_else(|| Error::status(status))
    }

    fn target(&self) -> &Target {
        self.moved.get().unwrap_or(&self.target)
    }

    fn headers(&self, revision: Option<Revision>) -> HeaderMap {
        let mut headers = self.client.headers();
        if let Some(revision) = revision {
            headers.insert(&headers::VERSION, HeaderValue::from_static(revision.as_str()));
        }
        if let Some(session) = self.session.get() {
            headers.insert(&headers::SESSION, session.clone());
        }
        headers
    }

    fn post_headers(&self, revision: Option<Revision>) -> HeaderMap {
        let mut headers = self.headers(revision);
        headers.insert(CONTENT_TYPE, const { HeaderValue::from_static(headers::JSON) });
        headers.insert(ACCEPT, const { HeaderValue::from_static("application/json, text/event-stream") });
        headers
    }
}

impl Link {
    pub(super) fn streamable(&self) -> Option<&Channel> {
        if let Transport::Streamable(channel) = &self.transport { Some(channel) } else { None }
    }
}

/// Sorts what came in answer to request `id`, and returns its reply if that is among it.
fn read(link: &Arc<Link>, id: u64, json: Json, held: Option<&Hold>) -> Result<Option<Message>, Error> {
    if json.root().is_array() {
        let mut objects = json.root().items().filter(|item| item.is_object());
        return objects.try_fold(None, |reply, item| {
            Ok(reply.or(read(link, id, Json::parse(item.bytes()).map_err(Error::invalid)?, held)?))
        });
    }
    let message = Message::new(json).map_err(|error| Error::invalid(error.message))?;
    if message.kind() == Kind::Response && (own_number(message.id()) == Some(id) || message.error().is_some())
    {
        return Ok(Some(message));
    }
    // The mailbox that it goes to counts it from here on.
    held.inspect(|held| held.release());
    link.receive(message, Some(id));
    Ok(None)
}

fn names_session(body: &[u8]) -> bool {
    let words = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_lowercase();
    [
        "session id",
        "session-id",
        "session not found",
        "invalid session",
        "unknown session",
        "session expired",
        "not initialized",
    ]
    .iter()
    .any(|phrase| words.contains(phrase))
}

fn reconnect_wait(events: &Decoder, backoff: &mut Backoff) -> Duration {
    let own = backoff.fail();
    events.retry.map_or(own, |asked| asked.min(Duration::from_secs(60)).max(own))
}

//! What a listener hands to the gateway, and what it gets back.

use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderMap, StatusCode};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::audit::Sender;
use super::peers::Peer;
use super::replicas::{self, Entrance, Errand, Via};
use super::request::Request;
use super::{Gateway, dispatch, listen};
use crate::access::Caller;
use crate::budget::SMALL_RESULT;
use crate::generator::{Emitter, Generator, Step};
use crate::store::Fact;
use crate::telemetry::{Metrics, Outcome};
use crate::turns;
use crate::view::Declaration;
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Revision, Rope, RpcError, code, headers};

const MAX_BATCH: usize = 100;
const UNSENT_GRACE: Duration = Duration::from_millis(250);

/// A message's circumstances.
#[derive(Clone)]
pub struct Incoming {
    pub caller: Arc<Caller>,
    /// The client's, where it is audited or traced.
    pub address: Option<std::net::IpAddr>,
    pub declared: Declaration,
    /// Absent on a pipe.
    pub headers: Option<HeaderMap>,
    /// On a pipe, the token that `initialize` gave.
    pub session: Option<Bytes>,
    /// Whether messages can go ahead of the reply.
    pub streams: bool,
    pub via: Via,
}

pub struct Reply {
    pub status: StatusCode,
    /// Absent for a notification, and for a request that was cancelled.
    pub body: Option<Rope>,
    /// A new session's token.
    pub session: Option<Box<str>>,
    pub retry_after: Option<u64>,
    pub outcome: Outcome,
    /// Why it is a refusal, for the audit log. It quotes nothing that the caller sent.
    pub reason: Option<Box<str>>,
    /// That of the JSON-RPC error in its body.
    pub code: Option<i32>,
}

/// Messages for the client and then a [`Reply`]. An empty message only says that a stream has begun.
pub struct Answer {
    steps: Option<Generator<Rope, Reply>>,
    /// A legacy client that hangs up has not thereby cancelled its call.
    outlives_reader: bool,
    /// Set where it does, to learn whether the call has been sent.
    request: Weak<Request>,
    opens_session: bool,
    metrics: &'static Metrics,
}

/// An [`Answer`] that runs whether or not it is read. Dropping it drops that answer.
pub struct Detached {
    steps: mpsc::Receiver<Step<Rope, Reply>>,
    _running: AbortOnDropHandle<()>,
}

/// Where a request puts messages that go ahead of its reply.
pub(super) type Out = Emitter<Rope>;

impl Gateway {
    /// Takes one message, or a batch of them.
    pub async fn handle(&'static self, incoming: Incoming, body: Bytes) -> Answer {
        let _working = self.metrics.time_work();
        match turns::scan(body).await {
            Ok(json) if json.root().is_array() => self.batch(incoming, &json),
            Ok(json) => self.single(incoming, json),
            Err(error) => {
                self.refuse_unread(&incoming, Reply::error(StatusCode::BAD_REQUEST, b"", &error.into()))
            }
        }
    }

    /// A legacy session's stream of messages that belong to no request.
    pub fn listen(&'static self, incoming: Incoming) -> Answer {
        match self.named_session(&incoming) {
            Ok(peer) => self.answer(false, |out| listen::legacy(self, incoming, peer, out)),
            Err(refusal) => self.refuse_unread(&incoming, *refusal),
        }
    }

    pub fn end_session(&'static self, incoming: Incoming) -> Answer {
        let peer = match self.named_session(&incoming) {
            Ok(peer) => peer,
            Err(refusal) => return self.refuse_unread(&incoming, *refusal),
        };
        self.peers.end(self, &peer, incoming.headers.as_ref());
        self.answer(true, |_| async move {
            if let Some(errand) = Errand::bare(self, &incoming, Entrance::EndSession) {
                tokio::join!(replicas::note(self, &peer, incoming.via, Fact::Ended), errand.copy_to_all());
            }
            Reply::empty(StatusCode::OK, Outcome::Ok)
        })
    }

    /// For a request that has no meaning without one.
    fn named_session(&self, incoming: &Incoming) -> Result<Arc<Peer>, Box<Reply>> {
        let found = self.peers.session(self, incoming);
        let found = found.map_err(|error| Reply::error(StatusCode::NOT_FOUND, b"", &error))?;
        found.ok_or_else(|| Reply::no_session().into())
    }

    fn single(&'static self, incoming: Incoming, json: Json) -> Answer {
        let id = Some(json.root().get("id"))
            .filter(|id| id.is_string() || id.is_number())
            .map(|id| id.bytes())
            .unwrap_or_default();
        let message = match Message::new(json) {
            Ok(message) => message,
            Err(error) => {
                return self.refuse_unread(&incoming, Reply::error(StatusCode::BAD_REQUEST, &id, &error));
            }
        };
        let method = message.method();
        let sender = Sender::of(self, &incoming, message.meta());
        match Request::admit(self, incoming, message) {
            Ok(request) => {
                // A replica that hands a call over waits for it, and hangs up only to cancel it.
                let outlives_reader =
                    !request.modern && request.headers.is_some() && request.via == Via::Client;
                let watched = if outlives_reader { Arc::downgrade(&request) } else { Weak::new() };
                let mut answer = self.answer(outlives_reader, |out| dispatch::answer(request, out));
                answer.request = watched;
                answer.opens_session = method == Method::Initialize;
                answer
            }
            Err(error) => {
                let status = Reply::status_of(&error).unwrap_or(StatusCode::BAD_REQUEST);
                self.refuse(sender, method, Reply::error(status, &id, &error))
            }
        }
    }

    fn batch(&'static self, incoming: Incoming, json: &Json) -> Answer {
        let items: Vec<Bytes> = json.root().items().take(MAX_BATCH + 1).map(|item| item.bytes()).collect();
        let named = incoming
            .headers
            .as_ref()
            .and_then(|headers| Revision::parse(headers.get(&headers::VERSION)?.as_bytes()));
        let revision = named.or_else(|| Some(self.peers.session(self, &incoming).ok()??.revision));
        let fault = match items.len() {
            _ if revision > Some(Revision::V2025_03_26) => {
                Some("batches exist only up to revision 2025-03-26".to_owned())
            }
            1..=MAX_BATCH => None,
            _ => Some(format!("a batch holds from 1 to {MAX_BATCH} messages")),
        };
        if let Some(fault) = fault {
            let error = RpcError::new(code::INVALID_REQUEST, format!("Invalid message: {fault}."));
            return self.refuse_unread(&incoming, Reply::error(StatusCode::BAD_REQUEST, b"", &error));
        }
        let answers: Vec<Answer> = items
            .into_iter()
            .map(|item| self.single(incoming.clone(), Json::parse(item).unwrap_or_default()))
            .collect();
        self.answer(true, |out| async move {
            let replies = join_all(answers.into_iter().map(async |mut answer| {
                loop {
                    match answer.next().await {
                        Step::Item(message) => out.emit(message).await,
                        // It must not wait for the others, which may be waiting for the room that it takes.
                        Step::Done(mut reply) if incoming.streams => {
                            if let Some(large) = reply.body.take_if(|body| body.len() > SMALL_RESULT) {
                                out.emit(large).await;
                            }
                            return reply;
                        }
                        Step::Done(reply) => return reply,
                    }
                }
            }));
            let mut replies = replies.await;
            let lost = replies.iter().all(|reply| reply.status == StatusCode::NOT_FOUND);
            let session = replies.iter_mut().find_map(|reply| reply.session.take());
            let bodies: Vec<Rope> = replies.into_iter().filter_map(|reply| reply.body).collect();
            if bodies.is_empty() {
                return Reply::empty(StatusCode::ACCEPTED, Outcome::Ok);
            }
            let mut body = Rope::new();
            body.array(bodies, |body, reply| _ = body.append(reply));
            Reply {
                status: if lost { StatusCode::NOT_FOUND } else { StatusCode::OK },
                session,
                ..Reply::ok(body)
            }
        })
    }

    pub(super) fn refuse_unread(&'static self, incoming: &Incoming, reply: Reply) -> Answer {
        self.refuse(Sender::of(self, incoming, Val::missing()), Method::Other, reply)
    }

    pub(super) fn refuse(&'static self, sender: Option<Sender>, method: Method, reply: Reply) -> Answer {
        // Clients ask for a stream as a matter of course, and being told that there is none is no refusal of theirs.
        let sender = sender.filter(|_| reply.status != StatusCode::METHOD_NOT_ALLOWED);
        let reply = self.record_refusal_of(sender, method, reply);
        self.answer(false, |_| std::future::ready(reply))
    }

    pub(super) fn answer<F: Future<Output = Reply> + Send + 'static>(
        &'static self,
        outlives_reader: bool,
        start: impl FnOnce(Out) -> F,
    ) -> Answer {
        Answer {
            steps: Some(Generator::new(start)),
            outlives_reader,
            request: Weak::new(),
            opens_session: false,
            metrics: &self.metrics,
        }
    }
}

impl Answer {
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Step<Rope, Reply>> {
        let _working = self.steps.as_ref().is_some_and(Generator::is_due).then(|| self.metrics.time_work());
        let step = self.steps.as_mut().map_or(Poll::Pending, |steps| steps.poll_next(cx));
        if let Poll::Ready(Step::Done(_)) = step {
            self.steps = None;
        }
        step
    }

    /// Whether the reply may bring a session, which must be known before anything more is sent.
    pub fn opens_session(&self) -> bool {
        self.opens_session
    }

    pub async fn next(&mut self) -> Step<Rope, Reply> {
        poll_fn(|cx| self.poll_next(cx)).await
    }

    /// Keeps the request's timeouts and cancellation working while `sending` waits for a slow reader.
    pub async fn meanwhile<T>(&mut self, sending: impl Future<Output = T>) -> T {
        let idle = poll_fn(|cx| self.steps.as_mut().map_or(Poll::Pending, |steps| steps.poll_idle(cx)));
        tokio::select! { biased; sent = sending => sent, never = idle => match never {} }
    }

    /// Runs the request on a task of its own. hyper stops polling a body whose reader has stopped.
    pub fn detach(mut self) -> Detached {
        let (sender, steps) = mpsc::channel(1);
        let running = tokio::spawn(async move {
            let mut is_done = false;
            while !is_done {
                let step = self.next().await;
                is_done = matches!(step, Step::Done(_));
                is_done |= self.meanwhile(sender.send(step)).await.is_err();
            }
        });
        Detached { steps, _running: AbortOnDropHandle::new(running) }
    }
}

impl Detached {
    /// `None` after the reply.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Step<Rope, Reply>>> {
        self.steps.poll_recv(cx)
    }

    pub async fn next(&mut self) -> Option<Step<Rope, Reply>> {
        self.steps.recv().await
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let Some(mut steps) = self.steps.take().filter(|_| self.outlives_reader)
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let is_stuck = stuck_unsent(std::mem::take(&mut self.request));
            runtime.spawn(async move {
                let finishing = async { while let Step::Item(_) = steps.next().await {} };
                tokio::select! { () = finishing => {}, () = is_stuck => {} }
            });
        }
    }
}

/// Returns once a call is seen to wait for a child that does not read. Nobody could receive its answer, and it has not
/// begun, so it is better dropped than run at some later time.
async fn stuck_unsent(request: Weak<Request>) {
    loop {
        tokio::time::sleep(UNSENT_GRACE).await;
        if request.upgrade().is_some_and(|request| request.queued.is_unsent()) {
            return;
        }
    }
}

impl Reply {
    pub(super) fn ok(body: Rope) -> Self {
        Self { body: Some(body), ..Self::empty(StatusCode::OK, Outcome::Ok) }
    }

    pub fn empty(status: StatusCode, outcome: Outcome) -> Self {
        Self { status, body: None, session: None, retry_after: None, outcome, reason: None, code: None }
    }

    pub fn because(self, reason: impl Into<Box<str>>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    pub fn error(status: StatusCode, id: &[u8], error: &RpcError) -> Self {
        let retry_after = (status == StatusCode::SERVICE_UNAVAILABLE).then_some(1);
        let (body, code) = (Some(error.response(id)), i32::try_from(error.code).ok());
        Self { body, retry_after, code, ..Self::empty(status, Outcome::Refused) }
            .because(code::name(error.code))
    }

    /// The status that an error has whatever the era and the stage.
    pub(super) fn status_of(error: &RpcError) -> Option<StatusCode> {
        match error.code {
            code::SESSION_NOT_FOUND => Some(StatusCode::NOT_FOUND),
            code::BUSY => Some(StatusCode::SERVICE_UNAVAILABLE),
            _ => None,
        }
    }

    fn no_session() -> Self {
        let error =
            RpcError::new(code::INVALID_REQUEST, "Without a session, this MCP endpoint takes only POST.");
        Self::error(StatusCode::METHOD_NOT_ALLOWED, b"", &error)
    }
}

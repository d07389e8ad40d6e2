//! Runs a request, and hands its messages and its reply to the listener.

use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::record::Record;
use super::request::{CallError, ErrorKind, Out, Pending, Reply, Request, Side};
use super::state::Core;
use crate::access::AuthFailure;
use crate::budget::TINY_REPLY;
use crate::generator::{Generator, Step};
use crate::telemetry::{Metrics, Outcome};
use crate::upstream::MAY_HAVE_RUN;
use crate::wire::{Method, Rope, RpcError, code};

const UNSENT_GRACE: Duration = Duration::from_millis(250);

/// Messages for the client and then a [`Reply`]. An empty message only says that a stream has begun.
pub struct Answer {
    steps: Option<Generator<Rope, Reply>>,
    /// Whether the work goes on after its client has hung up.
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

/// Runs `work` until it ends, is cancelled, or is cut off by a drain or a ban. Then has the outcome encoded, and records it.
pub(super) async fn serve(
    request: Arc<Request>,
    out: Out,
    work: impl for<'a> FnOnce(&'a Arc<Request>, &'a Out) -> Pending<'a>,
) -> Reply {
    let mut record = Record::start(&request);
    let cancelled =
        OptionFuture::from(request.session.as_ref().map(|session| session.cancelled(request.id())));
    let outcome = tokio::select! {
        biased;
        outcome = work(&request, &out) => outcome,
        error = request.core.load.until(|| interruption(&request)) => Err(error),
        Some(()) = cancelled => Err(CallError::new(ErrorKind::Cancelled, RpcError::new(code::CANCELLED, "Cancelled."))),
    };
    let mut reply = match outcome {
        Ok(output) => {
            let mut reply = request.adapter.encode(&request, output);
            // The adapter has refused the request itself.
            if reply.code.is_some() {
                reply.show_trace(request.trace().own.trace);
            }
            reply
        }
        Err(error) => fail(&request, &mut record, error),
    };
    if let Err(error) = count_reply(&request, &mut reply) {
        reply = fail(&request, &mut record, error);
    }
    record.note_reply(&mut reply);
    reply
}

/// Encodes an error, with the request's trace id unless its words are an upstream's, or a hook's in their place.
#[cold]
fn fail(request: &Request, record: &mut Record<'_>, mut error: CallError) -> Reply {
    error.reason = error.reason.take().or_else(|| reason_for(&error));
    record.note_error(&error);
    let is_anothers = error.kind == ErrorKind::Relayed && error.rpc.is_quoted();
    if !is_anothers {
        error.rpc.message = request.trace().own.trace.after(&error.rpc.message);
    }
    request.adapter.encode_error(request, error)
}

/// For the record of an error that gives no reason. A refusal's message, or an upstream's, may quote the arguments.
fn reason_for(error: &CallError) -> Option<Box<str>> {
    Some(match error.outcome() {
        _ if error.kind == ErrorKind::Relayed => {
            format!("The call upstream ended in the JSON-RPC error {}", error.rpc.code).into()
        }
        Outcome::Failed => error.rpc.message.as_str().into(),
        Outcome::Cancelled => "The client cancelled the request".into(),
        _ if error.is_for_model() => code::name(error.rpc.code).into(),
        _ => return None,
    })
}

/// Why the request must end now, if it must.
fn interruption(request: &Request) -> Option<CallError> {
    if request.core.load.is_overdue() {
        Some(overdue())
    } else {
        request.core.ban_of(&request.caller).map(banned)
    }
}

#[cold]
fn banned(why: AuthFailure) -> CallError {
    let rpc =
        RpcError::new(code::FORBIDDEN, format!("This request was ended. {} {MAY_HAVE_RUN}", why.advice()));
    CallError::new(ErrorKind::Banned, rpc).caused_by(Side::Client, true).because(why.reason())
}

#[cold]
fn overdue() -> CallError {
    let why = format!("The gateway stopped before this request ended (server.drain_timeout). {MAY_HAVE_RUN}");
    CallError::new(ErrorKind::Aborted, RpcError::internal(why)).caused_by(Side::Gateway, true)
}

/// Counts a reply as buffered until its client has read it. An upstream's large result has waited for its room
/// already, but a small or a stored one has not.
fn count_reply(request: &Request, reply: &mut Reply) -> Result<(), CallError> {
    use Method::*;
    let length = reply.body.as_ref().map_or(0, Rope::len);
    // These are the same bytes for every client that reads them.
    let is_shared = matches!(
        request.method,
        ListTools | ListPrompts | ListResources | ListTemplates | ListSkills | Initialize | Discover
    );
    if length <= TINY_REPLY || is_shared {
        return Ok(());
    }
    if request.held.take_reply(length) {
        reply.body = reply.body.take().map(|body| request.held.attach_to(body));
        return Ok(());
    }
    request.core.metrics.too_many_bytes.inc();
    let why = "The request ran, but the gateway had no room for its result, since earlier results have not been \
               read (server.max_buffered).";
    Err(CallError::new(ErrorKind::Failed, RpcError::internal(why)).caused_by(Side::Gateway, true))
}

impl Answer {
    pub(super) fn new<F: Future<Output = Reply> + Send + 'static>(
        core: &'static Core,
        start: impl FnOnce(Out) -> F,
    ) -> Self {
        Self {
            steps: Some(Generator::new(start)),
            outlives_reader: false,
            request: Weak::new(),
            opens_session: false,
            metrics: &core.metrics,
        }
    }

    pub(super) fn ready(core: &'static Core, reply: Reply) -> Self {
        Self::new(core, |_| std::future::ready(reply))
    }

    /// Lets the work go on if its client hangs up, unless `request` then turns out not to have been sent.
    pub(super) fn outliving_reader(mut self, request: Weak<Request>) -> Self {
        (self.outlives_reader, self.request) = (true, request);
        self
    }

    pub(super) fn opening_session(mut self, opens: bool) -> Self {
        self.opens_session = opens;
        self
    }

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
        if request.upgrade().is_some_and(|request| request.sent.is_unsent()) {
            return;
        }
    }
}

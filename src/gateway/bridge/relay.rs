//! The client half of a call: runs its job, and passes on the notices and questions that come before the result.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use super::job::Job;
use super::notices::{Recipient, new_id, withdrawal};
use super::questions::{check_question, is_modern, method_of, takes_questions};
use super::roots;
use super::rounds::{Parked, Rounds};
use super::work::Failure;
use crate::gateway::hooks;
use crate::gateway::request::{CallError, Out, Output, Request, Target};
use crate::gateway::sessions::Session;
use crate::gateway::state::Handle;
use crate::generator::{Generator, Step};
use crate::upstream::{self, ErrorKind, Question, Signal};
use crate::wire::{Message, Method, Rope, RpcError};

/// A legacy server sends questions that belong together one by one. A modern client should get them as one.
const GATHER_FOR: Duration = Duration::from_millis(40);

struct Relay<'a> {
    request: &'a Request,
    target: &'a Target,
    handle: &'a Handle,
    out: &'a Out,
    /// Questions for a modern client, which go in its next result.
    waiting: Vec<(String, Question)>,
    /// Questions that a legacy client has been sent: the upstream's key, and the gateway's id.
    asked: Vec<(String, String)>,
    /// Why a question was declined. If the call then fails, this is the cause.
    unmet: Option<RpcError>,
    /// Whether a message has waited for the client for as long as the call may be silent.
    is_unread: bool,
}

/// How a relay ends, unless it fails.
enum End {
    Reply(Message),
    /// The job waits for the answers to these questions.
    Parked(Parked),
}

/// `waiting` are the questions that a parked job still has.
pub(super) async fn run(
    rounds: &Rounds,
    request: &Arc<Request>,
    target: Target,
    job: Job,
    waiting: Vec<(String, Question)>,
    out: &Out,
) -> Result<Output, CallError> {
    let handle = &target.handle;
    let mut relay = Relay {
        request,
        target: &target,
        handle,
        out,
        waiting,
        asked: Vec::new(),
        unmet: None,
        is_unread: false,
    };
    let end = relay.run(job).await;
    drop(relay);
    match end {
        Ok(End::Reply(reply)) => Ok(Output::Upstream(target, reply)),
        Ok(End::Parked(parked)) => Ok(rounds.park(request, &target, parked)?),
        Err(Failure::Rpc(error)) => Err(CallError::relayed(handle, error)),
        Err(Failure::Withheld(error)) => Err(*error),
        Err(Failure::Upstream(error)) => {
            report(request, handle, &error);
            Err(request.upstream_error(handle, &error))
        }
    }
}

fn report(request: &Request, handle: &Handle, error: &upstream::Error) {
    if error.wants_account {
        return;
    }
    if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Status(_)) {
        handle.upstream().stale().notify_one();
    }
    // An open breaker is logged once, and not for each request.
    if !matches!(error.kind, ErrorKind::Tripped(_) | ErrorKind::Denied) {
        let (upstream, caller) = (&**handle.upstream_name(), &*request.caller.id);
        let (method, trace_id) = (handle.method.as_str(), request.trace().own.trace);
        tracing::warn!(upstream, caller, method, reason = error.detail, %trace_id, "request failed");
    }
}

impl Relay<'_> {
    async fn run(&mut self, mut job: Job) -> Result<End, Failure> {
        let mut gathered_by = (!self.waiting.is_empty()).then(Instant::now);
        let outcome = loop {
            let step = match gathered_by {
                None => job.next().await,
                Some(deadline) => match Box::pin(timeout_at(deadline, job.next())).await {
                    Ok(step) => step,
                    Err(_) if self.waiting.iter().any(|(_, question)| self.check(question).is_ok()) => {
                        return Ok(self.park(job));
                    }
                    Err(_) => {
                        std::mem::take(&mut self.waiting)
                            .into_iter()
                            .for_each(|(_, question)| drop(self.admit(question)));
                        gathered_by = None;
                        continue;
                    }
                },
            };
            match step {
                Step::Item(Signal::Notice(notice)) => Box::pin(self.notice(notice)).await?,
                Step::Item(Signal::Questions(questions)) => Box::pin(self.questions(questions)).await,
                // A server that asks for roots does not wait for them, but needs them for later calls.
                Step::Done(outcome)
                    if self.waiting.iter().any(|(_, question)| {
                        question.method == Method::ListRoots && self.check(question).is_ok()
                    }) =>
                {
                    return Ok(self.park(Generator::new(|_| std::future::ready(outcome))));
                }
                Step::Done(outcome) => break outcome,
            }
            if self.is_unread {
                let why = "timed out, since the client stopped reading this call's messages";
                let error =
                    upstream::Error { is_fault: false, ..upstream::Error::new(ErrorKind::TimedOut, why) };
                return Err(error.into());
            }
            if self.waiting.iter().any(|(_, question)| question.key == roots::QUESTION) {
                return Ok(self.park(job));
            }
            gathered_by =
                gathered_by.or_else(|| (!self.waiting.is_empty()).then(|| Instant::now() + GATHER_FOR));
        };
        while let Some((_, id)) = self.asked.pop() {
            Box::pin(self.withdraw(&id)).await;
        }
        let has_failed = || match &outcome {
            Ok(reply) => reply.is_error().is_true(),
            Err(failure) => matches!(failure, Failure::Rpc(_)),
        };
        if let Some(unmet) = self.unmet.take().filter(|_| is_modern(self.request) && has_failed()) {
            return Err(unmet.into());
        }
        let reply = outcome?;
        self.check_result(&reply)?;
        Ok(End::Reply(reply))
    }

    fn check_result(&self, reply: &Message) -> Result<(), Failure> {
        let result = reply.result();
        if !result.is_object() {
            return Err(upstream::Error::invalid("its result is not an object").into());
        }
        if is_modern(self.request) && reply.result_type().is("input_required") {
            for asked in result.get("inputRequests").members() {
                check_question(self.request, self.handle, method_of(asked.value), asked.value.get("params"))?;
            }
        }
        Ok(())
    }

    fn park(&mut self, job: Job) -> End {
        End::Parked(Parked { job, questions: std::mem::take(&mut self.waiting) })
    }

    async fn notice(&mut self, notice: Message) -> Result<(), Failure> {
        let request = self.request;
        if notice.method() == Method::Cancelled {
            let key = String::from_utf8_lossy(notice.params().get("requestId").raw());
            self.waiting.retain(|(_, question)| question.key != key);
            if let Some(at) = self.asked.iter().position(|(asked, _)| *asked == key) {
                let (_, id) = self.asked.swap_remove(at);
                self.withdraw(&id).await;
            }
        } else if request.streams
            && let Some(notice) = hooks::check_notice(request, self.target, notice)
                .await
                .map_err(|error| Failure::Withheld(error.into()))?
            && let Some(message) = request.adapter.encode_notice(request, self.handle, &notice)
        {
            self.emit(message).await;
        }
        Ok(())
    }

    async fn emit(&mut self, message: Rope) {
        self.request.held.settle(message.len());
        let emitting = self.out.emit(self.request.held.attach_to(message));
        self.is_unread =
            self.is_unread || timeout(self.handle.upstream().config().timeout, emitting).await.is_err();
    }

    async fn questions(&mut self, questions: Vec<Question>) {
        let request = self.request;
        for question in questions {
            if is_modern(request) {
                // One that the client cannot answer waits too, since declining it at once might end the call before the
                // others are asked.
                if takes_questions(request) {
                    self.waiting.push((new_id(), question));
                }
            } else if let Some(question) = self.admit(question)
                && let Some(session) =
                    request.session.as_ref().filter(|session| request.streams || session.inbox.has_reader())
            {
                let (key, lasts) = (question.key.clone(), question.method == Method::ListRoots);
                let (id, message) = Recipient::of_call(request, self.handle).ask(session, question);
                self.asked.extend((!lasts).then(|| (key, id.clone())));
                self.send_legacy(session, &id, message).await;
            }
        }
    }

    fn check(&self, question: &Question) -> Result<(), RpcError> {
        check_question(self.request, self.handle, question.method, question.params.root())
    }

    /// Declines a question that the client cannot answer. The tool may well go on without it.
    fn admit(&mut self, question: Question) -> Option<Question> {
        let Err(unmet) = self.check(&question) else { return Some(question) };
        if question.method != Method::ListRoots {
            self.unmet = Some(unmet.clone());
        }
        drop(question.answer.send(Err(unmet)));
        None
    }

    /// Tells a legacy client that a question no longer needs its answer.
    async fn withdraw(&mut self, id: &str) {
        let Some(session) = &self.request.session else { return };
        if session.state.lock().questions.remove(id).is_some() {
            self.send_legacy(session, id, withdrawal(id)).await;
        }
    }

    async fn send_legacy(&mut self, session: &Session, id: &str, message: Rope) {
        if self.request.streams { self.emit(message).await } else { session.inbox.push(id, message) }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.request.session.as_ref().filter(|_| !self.asked.is_empty()) {
            let mut state = session.state.lock();
            self.asked.iter().for_each(|(_, id)| drop(state.questions.remove(id)));
        }
    }
}

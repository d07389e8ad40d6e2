//! Takes an MCP message or a batch, settles its era and session, and hands it to that era's adapter.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use futures_util::future::join_all;
use http::StatusCode;

use super::era;
use super::legacy::{self, Legacy};
use super::modern::{self, Modern};
use crate::budget::SMALL_RESULT;
use crate::gateway::answer::{Answer, serve};
use crate::gateway::bridge::unsealed_answer;
use crate::gateway::forwarding::Forwarding;
use crate::gateway::incoming::{Incoming, Via};
use crate::gateway::parts::Gateway;
use crate::gateway::record::Sender;
use crate::gateway::request::{Adapter, Body, Reply, Request};
use crate::gateway::sessions::Session;
use crate::gateway::state::Admission;
use crate::generator::Step;
use crate::telemetry::Outcome;
use crate::turns;
use crate::view::Declaration;
use crate::wire::json::Json;
use crate::wire::{Kind, Message, Method, Revision, Rope, RpcError, code, headers};

const MAX_BATCH: usize = 100;

/// What is settled of a message before it becomes a request.
struct Admitted {
    is_modern: bool,
    session: Option<Arc<Session>>,
    admission: Option<Admission>,
}

impl Gateway {
    /// Takes one message, or a batch of them.
    pub async fn handle(&'static self, incoming: Incoming, body: Bytes) -> Answer {
        let _working = self.metrics.time_work();
        match turns::scan(body).await {
            Ok(json) if json.root().is_array() => self.batch(incoming, &json),
            Ok(json) => self.single(incoming, json),
            Err(error) => self.refuse(Sender::of(&incoming), b"", &error.into()),
        }
    }

    fn single(&'static self, mut incoming: Incoming, json: Json) -> Answer {
        let id = json.root().get("id");
        let id = if id.is_string() || id.is_number() { id.bytes() } else { Bytes::new() };
        let message = match Message::new(json) {
            Ok(message) => message,
            Err(error) => return self.refuse(Sender::of(&incoming), &id, &error),
        };
        let (kind, method) = (message.kind(), message.method());
        let Admitted { is_modern, session, admission } = match self.admit_message(&mut incoming, &message) {
            Ok(admitted) => admitted,
            Err(error) => {
                return self.refuse(
                    Sender { meta: message.meta(), method, ..Sender::of(&incoming) },
                    &id,
                    &error,
                );
            }
        };
        // A legacy client that hangs up has not thereby cancelled its call. A replica hangs up only to cancel.
        let outlives_reader = !is_modern && incoming.headers.is_some() && incoming.via == Via::Client;
        let adapter: &dyn Adapter = if is_modern { &Modern } else { &Legacy };
        let request = Request::new(self.core, adapter, incoming, Body::Mcp(message), session, admission);
        let watched = outlives_reader.then(|| Arc::downgrade(&request));
        let run = if is_modern { modern::run } else { legacy::run };
        let answer = match kind {
            Kind::Request(_) => {
                Answer::new(self.core, |out| serve(request, out, move |request, out| run(self, request, out)))
            }
            _ => Answer::new(self.core, |_| async move {
                if !accept(&request) {
                    Box::pin(Forwarding::copy(Forwarding::of(&request))).await;
                }
                Reply::empty(StatusCode::ACCEPTED, Outcome::Ok)
            }),
        };
        let answer = answer.opening_session(method == Method::Initialize);
        if let Some(request) = watched { answer.outliving_reader(request) } else { answer }
    }

    fn admit_message(
        &'static self,
        incoming: &mut Incoming,
        message: &Message,
    ) -> Result<Admitted, RpcError> {
        message.check_unambiguous()?;
        let is_modern = era::is_modern(message, incoming.headers.as_ref())?;
        let admission = match message.kind() {
            Kind::Request(Method::Listen) if !self.is_draining() => None,
            Kind::Request(_) => Some(self.core.admit(is_modern && message.request_state().is_set())?),
            _ => None,
        };
        // On a pipe even a modern client cancels by a notification, which must find its call.
        let sessionless = || self.sessions.sessionless(&incoming.caller);
        let session = match is_modern || message.method() == Method::Initialize {
            true => incoming.headers.is_none().then(sessionless),
            false => Some(self.sessions.find(incoming)?.unwrap_or_else(sessionless)),
        };
        incoming.declared.extend(&Declaration::from_meta(message.meta())?);
        session.iter().for_each(|session| incoming.declared.extend(&session.declared));
        Ok(Admitted { is_modern, session, admission })
    }

    fn batch(&'static self, incoming: Incoming, json: &Json) -> Answer {
        let items: Vec<Bytes> = json.root().items().take(MAX_BATCH + 1).map(|item| item.bytes()).collect();
        let named = incoming
            .headers
            .as_ref()
            .and_then(|headers| Revision::parse(headers.get(&headers::VERSION)?.as_bytes()));
        let revision = named
            .or_else(|| Revision::parse(self.sessions.find(&incoming).ok()??.protocol_version.as_bytes()));
        let fault = match items.len() {
            _ if revision > Some(Revision::V2025_03_26) => {
                Some("batches exist only up to revision 2025-03-26".to_owned())
            }
            1..=MAX_BATCH => None,
            _ => Some(format!("a batch holds from 1 to {MAX_BATCH} messages")),
        };
        if let Some(fault) = fault {
            let error = RpcError::new(code::INVALID_REQUEST, format!("Invalid message: {fault}."));
            return self.refuse(Sender::of(&incoming), b"", &error);
        }
        let answers: Vec<Answer> = items
            .into_iter()
            .map(|item| self.single(incoming.clone(), Json::parse(item).unwrap_or_default()))
            .collect();
        let answer = Answer::new(self.core, |out| async move {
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
        });
        answer.outliving_reader(Weak::new())
    }
}

/// Takes a notification, or the answer to a question. Returns false if it may concern another replica.
fn accept(request: &Request) -> bool {
    let Some((session, message)) = request.session.as_ref().zip(request.message()) else { return true };
    match message.kind() {
        Kind::Response => session.answer(message.id(), || {
            message.error().map_or_else(|| Ok(unsealed_answer(request, message.result())), Err)
        }),
        // Without a session id, a call with that id on another replica may well be another client's.
        Kind::Notification(Method::Cancelled) => {
            session.cancel(message.params().get("requestId")) || session.id.is_none()
        }
        Kind::Notification(Method::RootsChanged) => {
            request.core.workspaces.note_change(&request.client_id());
            false
        }
        _ => true,
    }
}

//! The upstream half of a call. It runs to a result that the client can take, through as many rounds as that needs.
//!
//! A job knows nothing of the client's connection, so it can be parked and go on under a later request.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::request::Request;
use super::route::Call;
use super::{lost_state, tasks, traces, workspaces};
use crate::access::Permits;
use crate::generator::{Emitter, Generator};
use crate::upstream::{self, Accepts, Backoff, ErrorKind, Question, Reply, Round, Signal};
use crate::wire::json::{Json, Val};
use crate::wire::meta;
use crate::wire::{Message, Method, Rope, RpcError, code};

const MAX_ROUNDS: usize = 100;
const MAX_QUESTIONS_AT_ONCE: usize = 256;

pub(super) type Job = Generator<Signal, Result<Message, Failure>>;

pub(super) enum Failure {
    Upstream(upstream::Error),
    Rpc(RpcError),
}

pub(super) struct Work {
    pub request: Arc<Request>,
    pub call: Call,
    signals: Emitter<Signal>,
    progress_token: Option<u64>,
}

pub(super) fn start(request: Arc<Request>, call: Call, round: Round, permits: Permits) -> Job {
    let wants_progress = request.message.meta().get(meta::PROGRESS_TOKEN).is_set();
    let progress_token = wants_progress.then(|| call.server.upstream.next_id());
    Generator::new(|signals| async move {
        let _held_to_the_end = permits;
        Work { request, call, signals, progress_token }.run(round).await
    })
}

impl Work {
    async fn run(&self, mut round: Round) -> Result<Message, Failure> {
        let (request, upstream) = (&self.request, &self.call.server.upstream);
        let requester = workspaces::of_call(request, upstream, &self.signals).await?;
        let _in_flight = request.gateway.metrics.start_call();
        let mut pause = Backoff::up_to(Duration::from_secs(5));
        let mut stalled_since = None;
        let arguments = self.call.arguments(request);
        let mirrored = self.call.tool.iter().flat_map(|tool| &tool.offer.header_params);
        let param_headers: Vec<_> =
            mirrored.filter_map(|param| Some((param.header.clone(), param.value(arguments)?))).collect();
        let is_clients_own = self.call.method == request.message.method();
        let own = |value| if is_clients_own { value } else { Val::missing() };
        for _ in 0..MAX_ROUNDS {
            let call = upstream::Call {
                method: self.call.method,
                subject: &self.call.subject,
                arguments: own(arguments),
                params: own(request.params()),
                meta: request.message.meta(),
                principal: request.principal(),
                requester: &requester,
                accepts: Accepts {
                    capabilities: request.capabilities().0,
                    log_level: request.log_level(),
                    default_logs: !request.modern,
                    task: tasks::legacy_request(self),
                    tasks_extension: request.modern && request.capabilities().has_tasks(),
                    progress_token: self.progress_token,
                },
                round: &round,
                needs: self.call.needs,
                param_headers: &param_headers,
                needs_task: self.call.tool.as_ref().is_some_and(|tool| tool.offer.needs_task),
                timeout: upstream.config().timeout,
                signals: &self.signals,
                held: &request.held,
                state: &request.call_state,
                observer: traces::is_traced(request).then_some(self),
                native: request.forward().map(|forward| forward as _),
            };
            let Reply { message: reply, node, session } = upstream.call(&call).await?;
            let (result, kind) = (reply.result(), reply.result().get("resultType"));
            if let Some(error) = reply.error() {
                if error.code != code::URL_ELICITATION_REQUIRED || !request.modern {
                    return Err(error.into());
                }
                Box::pin(self.visit_pages(error)).await?;
                round.node = node;
            } else if kind.is("input_required") && !request.modern {
                let responses = Box::pin(self.ask_all(result.get("inputRequests"))).await?;
                // A round with no question is a busy server's way to say "later".
                stalled_since = responses.is_none().then(|| stalled_since.unwrap_or_else(Instant::now));
                match stalled_since {
                    Some(since) if since.elapsed() > upstream.config().timeout => {
                        return Err(upstream::Error::new(
                            ErrorKind::TimedOut,
                            "timed out: it asks for one retry after another",
                        )
                        .into());
                    }
                    Some(_) => tokio::time::sleep(pause.fail()).await,
                    None => {}
                }
                round = Round {
                    node,
                    responses,
                    state: Some(result.get("requestState")).filter(|state| state.is_set()).map(Val::bytes),
                };
            } else {
                let Some(session) = session else { return Ok(reply) };
                let reply = match tasks::must_drive(self, &call, &*session, result) {
                    true => Box::pin(tasks::drive(self, &call, &session, result)).await?,
                    false => reply,
                };
                return Ok(lost_state::mention(request, &self.call, &*session, reply));
            }
        }
        Err(upstream::Error::invalid(format!("it asked for more than {MAX_ROUNDS} rounds of input")).into())
    }

    /// Puts a modern upstream's `inputRequests` to the client, and returns the `inputResponses` if there are any.
    pub async fn ask_all(&self, requests: Val<'_>) -> Result<Option<Bytes>, Failure> {
        let each =
            requests.members().map(|member| (member.key().as_string().unwrap_or_default(), member.value));
        let asked =
            each.map(|(key, request)| (key, method_of(request), request.get("params").bytes())).collect();
        let answers = self.ask(asked).await?;
        let responses =
            Rope::object(|out| answers.iter().for_each(|(key, answer)| _ = out.any_key(key).shared(answer)));
        Ok((!answers.is_empty()).then(|| responses.into_bytes()))
    }

    /// A legacy upstream refuses a call until the user has been to some pages. A modern client knows that only as a question.
    async fn visit_pages(&self, refusal: RpcError) -> Result<(), Failure> {
        let pages = refusal.data().get("elicitations").items().enumerate();
        let answers = self
            .ask(pages.map(|(index, page)| (index.to_string(), Method::Elicit, page.bytes())).collect())
            .await?;
        let accepted = |(_, answer): &(String, Bytes)| {
            Json::parse(answer.clone()).is_ok_and(|answer| answer.root().get("action").is("accept"))
        };
        if answers.is_empty() || !answers.iter().all(accepted) {
            return Err(refusal.into());
        }
        Ok(())
    }

    async fn ask(&self, asked: Vec<(String, Method, Bytes)>) -> Result<Vec<(String, Bytes)>, Failure> {
        if asked.len() > MAX_QUESTIONS_AT_ONCE {
            return Err(upstream::Error::invalid(format!(
                "it asked more than {MAX_QUESTIONS_AT_ONCE} questions at once"
            ))
            .into());
        }
        let (mut questions, mut waiting) = (Vec::new(), Vec::new());
        for (key, method, params) in asked {
            let params = Json::parse(params).unwrap_or_default();
            check_question(&self.request, &self.call, method, params.root())?;
            let (answer, answered) = oneshot::channel();
            waiting.push((key.clone(), answered));
            questions.push(Question { key, method, params, answer });
        }
        if !questions.is_empty() {
            self.signals.emit(Signal::Questions(questions)).await;
        }
        let unanswered = || {
            RpcError::internal(format!(
                "Upstream \"{}\" asked a question that the client did not answer.",
                self.call.upstream_name()
            ))
        };
        let answers =
            futures_util::future::try_join_all(waiting.into_iter().map(|(key, answered)| async move {
                Ok::<_, RpcError>((key, answered.await.map_err(|_| unanswered())??))
            }));
        Ok(tokio::time::timeout(self.call.server.upstream.config().timeout, answers)
            .await
            .map_err(|_| unanswered())??)
    }
}

pub(super) fn method_of(request: Val<'_>) -> Method {
    Method::parse(&request.get("method").as_str().unwrap_or_default())
}

/// Refuses a question that this client cannot answer, or that this upstream may not ask.
pub(super) fn check_question(
    request: &Request,
    call: &Call,
    method: Method,
    params: Val<'_>,
) -> Result<(), RpcError> {
    if method == Method::ListRoots && !call.server.upstream.config().roots {
        let why = format!(
            "Upstream \"{}\" asked for the client's roots, which needs `roots = true` in its config.",
            call.upstream_name()
        );
        return Err(RpcError::internal(why));
    }
    request.capabilities().check(method, params)
}

impl From<upstream::Error> for Failure {
    fn from(error: upstream::Error) -> Self {
        Self::Upstream(error)
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

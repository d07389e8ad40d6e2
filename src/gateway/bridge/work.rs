//! What a job works with: the call as an upstream gets it, and the way to ask its client.

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use tokio::sync::oneshot;

use super::questions::{check_question, is_modern, method_of};
use crate::catalog::Tool;
use crate::gateway::hooks;
use crate::gateway::record::Propagation;
use crate::gateway::request::{CallError, Request, Target};
use crate::gateway::state::Handle;
use crate::generator::Emitter;
use crate::upstream::{self, Accepts, Call, Question, Requester, Round, Signal};
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Rope, RpcError};

const MAX_QUESTIONS_AT_ONCE: usize = 256;

pub enum Failure {
    Upstream(upstream::Error),
    Rpc(RpcError),
    /// A hook has withheld a part of the result.
    Withheld(Box<CallError>),
}

pub(super) struct Work<'a> {
    pub request: &'a Request,
    pub handle: &'a Handle,
    target: &'a Target,
    signals: &'a Emitter<Signal>,
    requester: Requester,
    /// The arguments that the tool wants repeated as headers.
    param_headers: Vec<(HeaderName, HeaderValue)>,
    /// Whether those headers come from a newer definition than the handle's.
    pub has_relisted: bool,
    progress_token: Option<u64>,
    propagation: Option<Propagation<'a>>,
}

impl<'a> Work<'a> {
    pub fn new(
        request: &'a Request,
        target: &'a Target,
        signals: &'a Emitter<Signal>,
        requester: Requester,
    ) -> Self {
        let handle = &*target.handle;
        let param_headers = param_headers(handle.tool.as_deref(), request, target);
        let progress_token =
            request.part(Message::progress_token).is_set().then(|| handle.upstream().next_id());
        let propagation = Propagation::of(request, handle);
        Self {
            request,
            handle,
            target,
            signals,
            requester,
            param_headers,
            has_relisted: false,
            progress_token,
            propagation,
        }
    }

    pub fn repeat_headers_of(&mut self, tool: &Tool) {
        (self.param_headers, self.has_relisted) =
            (param_headers(Some(tool), self.request, self.target), true);
    }

    pub fn call<'b>(&'b self, round: &'b Round) -> Call<'b> {
        let (request, handle) = (self.request, self.handle);
        Call {
            method: handle.method,
            subject: &handle.subject,
            arguments: self.target.arguments(request),
            // No hook and no approver has seen the other parameters.
            params: if handle.method == request.method && self.target.guards.is_none() {
                request.params()
            } else {
                Val::missing()
            },
            meta: request.meta(),
            principal: request.principal(),
            requester: &self.requester,
            accepts: Accepts {
                capabilities: request.capabilities().0,
                log_level: request.adapter.log_level(request),
                default_logs: !is_modern(request),
                task: self.legacy_task(),
                tasks_extension: self.has_tasks_extension(),
                progress_token: self.progress_token,
            },
            round,
            needs: handle.needs,
            param_headers: &self.param_headers,
            needs_task: handle.tool.as_ref().is_some_and(|tool| tool.offer.needs_task),
            timeout: handle.upstream().config().timeout,
            signals: self.signals,
            held: &request.held,
            state: &request.sent,
            observer: self.propagation.as_ref().map(|propagation| propagation as _),
            native: request.native(),
        }
    }

    /// The `task` parameter of a legacy client that asks for one.
    pub fn legacy_task(&self) -> Val<'a> {
        if self.target.asks_for_task(self.request) {
            self.request.part(Message::task)
        } else {
            Val::missing()
        }
    }

    #[inline]
    pub fn has_tasks_extension(&self) -> bool {
        is_modern(self.request)
            && self.request.capabilities().has_tasks()
            && !hooks::withholds_results(self.request, self.target)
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
    pub async fn visit_pages(&self, refusal: RpcError) -> Result<(), Failure> {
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
            check_question(self.request, self.handle, method, params.root())?;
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
                self.handle.upstream_name()
            ))
        };
        let answers =
            futures_util::future::try_join_all(waiting.into_iter().map(|(key, answered)| async move {
                Ok::<_, RpcError>((key, answered.await.map_err(|_| unanswered())??))
            }));
        Ok(tokio::time::timeout(self.handle.upstream().config().timeout, answers)
            .await
            .map_err(|_| unanswered())??)
    }
}

#[inline]
fn param_headers(tool: Option<&Tool>, request: &Request, target: &Target) -> Vec<(HeaderName, HeaderValue)> {
    let repeated = tool.into_iter().flat_map(|tool| &tool.offer.header_params);
    repeated
        .filter_map(|param| Some((param.header.clone(), param.value(target.arguments(request))?)))
        .collect()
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

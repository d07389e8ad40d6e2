//! Shapes an upstream's notifications and questions for a client of either era.

use super::older::fit_question;
use super::questions::is_modern;
use super::tasks::{TaskIds, client_knows_task};
use crate::gateway::request::Request;
use crate::gateway::sessions::Session;
use crate::gateway::state::Handle;
use crate::upstream::Question;
use crate::wire::json::{Val, quote};
use crate::wire::meta::{self, LogLevel};
use crate::wire::{self, Fields, Message, Method, Rope};

/// A client, as far as messages from an upstream are shaped for it.
pub struct Recipient<'a> {
    ids: TaskIds<'a>,
    is_modern: bool,
    log_level: Option<LogLevel>,
    /// Whether it knows of the task that a message may be about. It does not where the gateway follows the task.
    pub(super) knows_tasks: bool,
}

/// A notification of a running call, if its MCP client should get it.
pub fn encode_notice(request: &Request, handle: &Handle, notice: &Message) -> Option<Rope> {
    if notice.method() != Method::Progress {
        return Recipient::of_call(request, handle).notice(notice);
    }
    let token = request.part(Message::progress_token);
    token.is_set().then(|| {
        wire::notification(Method::Progress.as_str(), |out| {
            out.key(meta::PROGRESS_TOKEN).value(token);
            out.copy(notice.params(), &[meta::PROGRESS_TOKEN]);
        })
    })
}

impl<'a> Recipient<'a> {
    pub(super) fn of_call(request: &'a Request, handle: &'a Handle) -> Self {
        Self {
            ids: TaskIds::of(request, handle),
            is_modern: is_modern(request),
            log_level: request.adapter.log_level(request),
            knows_tasks: client_knows_task(request, handle),
        }
    }

    /// For messages outside any call.
    pub fn of_session(session: &Session, ids: TaskIds<'a>) -> Self {
        Self { ids, is_modern: false, log_level: session.log_level(), knows_tasks: true }
    }

    /// A notice as this client should get it, if it should.
    pub fn notice(&self, notice: &Message) -> Option<Rope> {
        let (method, params) = (notice.method_name().as_str()?, notice.params());
        let wanted = match (notice.method(), self.log_level) {
            (Method::Log, Some(least)) => {
                LogLevel::read(params.get("level")).is_none_or(|level| level >= least)
            }
            (Method::Log, None) => !self.is_modern,
            (Method::TaskStatus, _) => !self.is_modern && self.knows_tasks,
            (Method::Other, _) => !self.is_modern || method != "notifications/elicitation/complete",
            _ => false,
        };
        wanted.then(|| {
            wire::notification(&method, |out| match notice.method() {
                Method::TaskStatus => self.ids.write_task(out, params),
                _ => self.write_params(out, params, &[]),
            })
        })
    }

    /// Registers a question with a legacy client's session. Returns its id, and the request to send.
    pub fn ask(&self, session: &Session, question: Question) -> (String, Rope) {
        let question = fit_question(session, question);
        let (id, params) = (new_id(), question.params.root());
        let message = wire::request(quote(&id), question.method.as_str(), |out| {
            self.write_params(out, params, &[]);
            if question.method == Method::Elicit
                && params.get("mode").is("url")
                && !params.get("elicitationId").exists()
            {
                out.key("elicitationId").string(&id);
            }
        });
        session.state.lock().questions.insert(id.clone(), question.answer);
        (id, message)
    }

    pub(super) fn write_params(&self, out: &mut Fields<'_>, params: Val<'_>, except: &[&str]) {
        out.copy(params, &[except, &["_meta"]].concat());
        if params.get("_meta").is_object() {
            out.key("_meta").fields(|out| self.ids.write_meta(out, params.get("_meta"), self.knows_tasks));
        }
    }
}

pub(super) fn new_id() -> String {
    format!("toolcrib-{:016x}", fastrand::u64(..))
}

/// Tells a legacy client that the question with this id no longer needs its answer.
pub(super) fn withdrawal(id: &str) -> Rope {
    wire::notification(Method::Cancelled.as_str(), |params| _ = params.key("requestId").string(id))
}

//! What a held call's client is asked and told while its request is open.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::advice;
use super::desk::{APPROVALS, Desk};
use crate::access::Proof;
use crate::gateway::bridge::{Elicited, elicit};
use crate::gateway::request::{Out, Output, Request};
use crate::gateway::state::Handle;
use crate::store::approvals::Approval;
use crate::wire::json::Json;
use crate::wire::{self, Message, Method, meta};

/// A client's dialog cannot show more, so longer arguments are confirmed on the page.
const MAX_IN_FORM: usize = 16 << 10;
const ANSWER_WAIT: Duration = Duration::from_mins(10);
const POLL: Duration = Duration::from_millis(250);
const POLLS_PER_PROGRESS: u32 = 20;

/// The client of a held call.
pub(super) struct Client<'a> {
    pub request: &'a Request,
    pub handle: &'a Handle,
    pub out: &'a Out,
}

pub(super) enum Answer {
    Confirmed,
    Declined,
    /// The user has agreed only to open the page.
    OpenedLink,
    /// The client must get this result first.
    Later(Box<Output>),
    Nothing,
}

impl Client<'_> {
    /// Asks the caller's own person: in a form if the client has those, and else with a link.
    pub async fn ask(&self, approval: &Approval, shown: &str) -> Answer {
        let (form, tool) = (form(approval, shown), &approval.tool);
        let takes_form = self.request.capabilities().check(Method::Elicit, form.root()).is_ok();
        let uses_form = takes_form && (shown.len() <= MAX_IN_FORM || !self.can_sign_in());
        let (mode, params) = match uses_form {
            true => ("form", form),
            false if !self.can_sign_in() => return Answer::Nothing,
            false => {
                let message = format!("Review the call of {tool}, and confirm it to continue.");
                ("link", params(json!({ "mode": "url", "url": self.link(approval), "message": message })))
            }
        };
        let key = format!("confirm.{mode}.{}", approval.confirmation.as_deref().unwrap_or_default());
        let patience = ANSWER_WAIT.min(approval.time_left());
        let answer = match elicit(self.request, self.handle, self.out, &key, params, patience).await {
            Elicited::Answer(answer) => answer,
            Elicited::Later(question) => return Answer::Later(question.into()),
            Elicited::Nothing => return Answer::Nothing,
        };
        let ticked = answer.root().get("content").get("confirm");
        match answer.root().get("action").as_str().as_deref() {
            Some("accept") if !uses_form => Answer::OpenedLink,
            // `accept` is the user's yes. The field can only take that back.
            Some("accept") if ticked.is_true() || !ticked.exists() => Answer::Confirmed,
            Some("accept" | "decline") if uses_form => Answer::Declined,
            _ => Answer::Nothing,
        }
    }

    /// Returns once the approval stands otherwise, the client has waited long enough, or the gateway stops.
    pub async fn wait(&self, approval: &Approval) {
        let (core, store) = (self.request.core, Desk(self.request.core).store());
        let patience = core.current().policy.config.approvals.wait.unwrap_or_default();
        let is_unchanged = |now: Approval| now.id == approval.id && now.standing() == approval.standing();
        let watching = async {
            for turn in 0.. {
                self.report_progress(approval, turn).await;
                sleep(POLL).await;
                if store.of_call(&approval.digest).await.is_ok_and(|now| !now.is_some_and(is_unchanged)) {
                    return;
                }
            }
        };
        // A call whose client has hung up must not use the approval that its retry needs.
        self.request.sent.set_held(true);
        drop(timeout(patience, core.closing.run_until_cancelled(watching)).await);
        self.request.sent.set_held(false);
    }

    pub fn link(&self, approval: &Approval) -> String {
        self.request.link(&format!("{APPROVALS}/{}", approval.id))
    }

    /// A gateway on a pipe has no pages, and a caller with no credential cannot prove who they are.
    pub fn can_sign_in(&self) -> bool {
        let is_known = !matches!(self.request.caller.proof, Proof::Local | Proof::Loopback | Proof::Nothing);
        is_known && self.request.headers.is_some()
    }

    /// Only such a client can be told why its call takes long.
    pub fn takes_progress(&self) -> bool {
        self.request.streams && self.request.part(Message::progress_token).is_set()
    }

    /// `turn` counts the polls of one wait.
    async fn report_progress(&self, approval: &Approval, turn: u32) {
        if !self.takes_progress() || !turn.is_multiple_of(POLLS_PER_PROGRESS) {
            return;
        }
        let notice = wire::notification(Method::Progress.as_str(), |out| {
            out.key(meta::PROGRESS_TOKEN).value(self.request.part(Message::progress_token));
            // Progress must rise, and the tool's own will follow.
            out.key("progress").json(&(f64::from(turn) / 1e9));
            out.key("message").string(&format!("{}: {}", advice::waits_for(approval), self.link(approval)));
        });
        self.out.emit(notice).await;
    }
}

/// It has a required field, because some clients accept a form without one and ask nobody.
fn form(approval: &Approval, shown: &str) -> Json {
    let (tool, arguments) = (&approval.tool, shown.trim_end());
    params(json!({
        "message": format!("Allow this call of {tool}? Its arguments are:\n{arguments}"),
        "requestedSchema": {
            "type": "object",
            "properties": { "confirm": { "type": "boolean", "title": "Run this call", "default": true } },
            "required": ["confirm"],
        },
    }))
}

fn params(value: Value) -> Json {
    Json::parse(value.to_string().into()).unwrap_or_default()
}

//! What a held call's client is asked and told while its request is open.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Held, POLL, advice};
use crate::gateway::bridge::{Elicited, elicit};
use crate::gateway::request::Output;
use crate::store::approvals::Approval;
use crate::wire::json::Json;
use crate::wire::{self, Message, Method, meta};

/// A client's dialog cannot show more, so longer arguments are confirmed on the page.
const MAX_IN_FORM: usize = 16 << 10;
const ANSWER_WAIT: Duration = Duration::from_mins(10);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

pub(super) enum Answer {
    Confirmed,
    Declined,
    /// The user has agreed only to open the page.
    OpenedLink,
    /// The client must get this result first.
    Later(Output),
    Nothing,
}

impl Held<'_> {
    /// Asks the caller's own person: in a form if the client has those, and else with a link.
    pub(super) async fn ask(&self, approval: &Approval) -> Answer {
        let (form, tool) = (self.form(approval), &approval.tool);
        let takes_form = self.request.capabilities().check(Method::Elicit, form.root()).is_ok();
        let uses_form = takes_form && (self.shown.len() <= MAX_IN_FORM || !self.can_sign_in());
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
        let answer = match elicit(self.request, &self.target.handle, self.out, &key, params, patience).await {
            Elicited::Answer(answer) => answer,
            Elicited::Later(question) => return Answer::Later(question),
            Elicited::Nothing => return Answer::Nothing,
        };
        let ticked = answer.root().get("content").get("confirm");
        match answer.root().get("action").as_str().as_deref() {
            Some("accept") if !uses_form => Answer::OpenedLink,
            Some("accept") if ticked.is_true() || !ticked.exists() => Answer::Confirmed,
            Some("accept" | "decline") if uses_form => Answer::Declined,
            _ => Answer::Nothing,
        }
    }

    /// It has a required field, because some clients accept a form without one and ask nobody.
    fn form(&self, approval: &Approval) -> Json {
        let (tool, arguments) = (&approval.tool, self.shown.trim_end());
        params(json!({
            "message": format!("Allow this call of {tool}? Its arguments are:\n{arguments}"),
            "requestedSchema": {
                "type": "object",
                "properties": { "confirm": { "type": "boolean", "title": "Run this call", "default": true } },
                "required": ["confirm"],
            },
        }))
    }

    /// Only such a client can be told why its call takes long.
    pub(super) fn takes_progress(&self) -> bool {
        self.request.streams && self.request.part(Message::progress_token).is_set()
    }

    /// `turn` counts the polls of one wait.
    pub(super) async fn report_progress(&self, approval: &Approval, turn: u32) {
        if !self.takes_progress() || (POLL * turn).as_millis() % PROGRESS_EVERY.as_millis() != 0 {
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

fn params(value: Value) -> Json {
    Json::parse(value.to_string().into()).unwrap_or_default()
}

//! Holds a call back until the people whom its caller's roles name have agreed to it.
//!
//! A request for approval is a record in the store, under a digest of the caller, the tool and the arguments. So a retry
//! finds the decision on any replica, and needs to carry nothing that a model could make up.

mod advice;
mod asking;
mod desk;
mod ticket;
mod webhook;

use std::ops::ControlFlow::{self, Break, Continue};

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;

use self::advice::unavailable;
use self::asking::{Answer, Client};
pub use self::desk::{APPROVALS, Choice, Desk};
pub use self::ticket::Ticket;
use super::bridge::{Continuation, agreed_call};
use super::record;
use super::request::{CallError, Out, Output, Request, Target};
use super::resolve::is_still_granted;
use crate::access::check_repeats;
use crate::oauth::random_text;
use crate::store::approvals::{Approval, Denial, Standing};
use crate::store::unix_time;
use crate::wire::Message;
use crate::wire::json::{Json, canonical};

const PREVIEW: usize = 120;
const MAX_ARGUMENTS: usize = 1 << 20;
/// A retry may find its request used or expired each time that it looks, but not for ever.
const MAX_STEPS: usize = 8;

/// A call that needs somebody's agreement.
struct Held<'a> {
    request: &'a Request,
    target: &'a Target,
    client: Client<'a>,
    desk: Desk,
    arguments: Json,
    /// The arguments as a person reads them.
    shown: String,
    digest: String,
    needs_confirmation: bool,
    approving_roles: Vec<Vec<String>>,
}

/// Continues with what the call must spend, if it needs any agreement. Breaks with a question for the client.
pub async fn obtain(
    request: &Request,
    target: &Target,
    continuation: Continuation,
    out: &Out,
) -> Result<ControlFlow<Output, Option<Ticket>>, CallError> {
    let Some(guards) = &target.guards else { return Ok(Continue(None)) };
    let roles = &request.caller.grant.roles;
    let (needs_confirmation, approving_roles) =
        (guards.needs_confirmation(roles), guards.approving_roles(roles));
    if !needs_confirmation && approving_roles.is_empty() {
        return Ok(Continue(None));
    }
    let arguments = target.full_arguments(request);
    if arguments.text().len() > MAX_ARGUMENTS {
        return Err(advice::too_large(MAX_ARGUMENTS));
    }
    check_repeats(arguments.root()).map_err(CallError::ambiguous)?;
    let (shown, handle) = (canonical::text(arguments.root()), &target.handle);
    // A change of the rules gives another digest, so no decision outlasts the rule that it was made under.
    let needs = (needs_confirmation, &approving_roles);
    let call = json!([request.caller.id, handle.upstream_name(), handle.subject, needs, shown]);
    let digest = hex::encode(digest(&SHA256, call.to_string().as_bytes()));
    request.notes.lock().checks().agreed = Some(digest.clone());

    if request.part(Message::request_state).is_set() {
        return match continuation {
            _ if agreed_call(request, handle) != Some(digest) => Err(advice::stale_round()),
            Continuation::Parked => Ok(Continue(None)),
            Continuation::NextRound => Ok(Continue(Some(Ticket::LaterRound))),
            Continuation::None => Err(advice::stale_round()),
        };
    }
    let (client, desk) = (Client { request, handle, out }, Desk(request.core));
    let held =
        Held { request, target, client, desk, arguments, shown, digest, needs_confirmation, approving_roles };
    let settled = Box::pin(held.settle()).await?;
    Ok(settled.map_continue(|granted| Some(Ticket::new(request, granted, needs_confirmation))))
}

impl Held<'_> {
    async fn settle(&self) -> Result<ControlFlow<Output, Approval>, CallError> {
        let (mut has_asked, mut has_waited, mut earlier_denial) = (false, false, None);
        for _ in 0..MAX_STEPS {
            let approval = match self.desk.store().of_call(&self.digest).await.map_err(unavailable)? {
                Some(approval) => approval,
                None if has_asked || has_waited => return Err(advice::gone()),
                None => match self.open(earlier_denial.clone()).await? {
                    Some(approval) => approval,
                    None => continue,
                },
            };
            match approval.standing() {
                Standing::Granted if self.desk.is_backed(&approval) => {
                    return self.reauthorize().await.map(|()| Continue(approval));
                }
                Standing::Granted => drop(self.desk.store().take(&approval).await.map_err(unavailable)?),
                Standing::Denied if approval.is_denial_told && !(has_asked || has_waited) => {
                    self.desk.store().take(&approval).await.map_err(unavailable)?;
                    earlier_denial = approval.denial;
                }
                Standing::Denied => return Err(ticket::deliver_denial(self.request, approval).await),
                Standing::Unconfirmed if !has_asked => {
                    has_asked = true;
                    match self.client.ask(&approval, &self.shown).await {
                        Answer::Later(question) => return Ok(Break(*question)),
                        Answer::Confirmed => {
                            let link = self.client.link(&approval);
                            let caller = &self.request.caller;
                            self.desk
                                .decide(&approval, caller, Choice::Agree, link)
                                .await
                                .map_err(unavailable)?;
                        }
                        Answer::OpenedLink => {
                            self.client.wait(&approval).await;
                            has_waited = true;
                        }
                        unconfirmed => return Err(self.unconfirmed(approval, unconfirmed).await),
                    }
                }
                Standing::Unapproved if !has_waited && self.client.takes_progress() => {
                    self.client.wait(&approval).await;
                    has_waited = true;
                }
                Standing::Unconfirmed | Standing::Unapproved => {
                    return Err(advice::pending(&approval, &self.client.link(&approval)));
                }
            }
        }
        Err(advice::gone())
    }

    /// Absent if another request has just opened one for the same call.
    async fn open(&self, earlier_denial: Option<Denial>) -> Result<Option<Approval>, CallError> {
        let (request, now) = (self.request, unix_time());
        if let Some(roles) = self.approving_roles.iter().find(|roles| !self.may_reach_holder_of(roles)) {
            return Err(advice::no_approver(roles, request.headers.is_some()));
        }
        let approval = Approval {
            id: random_text().map_err(unavailable)?,
            digest: self.digest.clone(),
            caller: desk::person(&request.caller),
            tool: self.target.tool_name().to_owned(),
            upstream: self.target.handle.upstream_name().to_string(),
            preview: format!(
                "{:.PREVIEW$}",
                self.shown.split_whitespace().take(PREVIEW).collect::<Vec<_>>().join(" ")
            ),
            asked: now,
            expires: now + request.core.current().policy.config.approvals.expires_after,
            confirmation: self.needs_confirmation.then(random_text).transpose().map_err(unavailable)?,
            missing: self.approving_roles.clone(),
            approvers: Vec::new(),
            denial: None,
            is_denial_told: false,
            earlier_denial,
        };
        let (arguments, link) =
            (String::from_utf8_lossy(self.arguments.text()).into(), self.client.link(&approval));
        if !self
            .desk
            .submit(approval.clone(), arguments, link)
            .await
            .map_err(unavailable)?
            .map_err(advice::full)?
        {
            return Ok(None);
        }
        let details =
            json!({ "id": approval.id, "confirm": self.needs_confirmation, "by": approval.missing });
        record::event("approval_asked", request)
            .named(&approval.tool)
            .with(details)
            .record(&request.core.audit);
        Ok(Some(approval))
    }

    async fn unconfirmed(&self, approval: Approval, answer: Answer) -> CallError {
        let link = self.client.can_sign_in().then(|| self.client.link(&approval));
        if link.is_none() {
            drop(self.desk.store().take(&approval).await);
        }
        match (answer, link) {
            (Answer::Declined, link) => advice::declined(link.as_deref()),
            (_, Some(link)) => advice::pending(&approval, &link),
            (_, None) => advice::nobody_to_confirm(),
        }
    }

    /// Rights may have gone, and hooks or rules may have come, while a person thought it over.
    async fn reauthorize(&self) -> Result<(), CallError> {
        let (request, target) = (self.request, self.target);
        let (caller, snapshot) = request.core.reauthorize_own(&request.caller).await?;
        is_still_granted(request, target, &snapshot, &caller).then_some(()).ok_or_else(advice::rules_changed)
    }

    /// Only an issuer knows who has its roles, so with one there may always be somebody.
    fn may_reach_holder_of(&self, roles: &[String]) -> bool {
        let snapshot = self.request.core.current();
        let Some(auth) = &snapshot.policy.config.auth else { return false };
        let is_among = |held: &[String]| held.iter().any(|role| roles.contains(role));
        let own_key = self.request.caller.id.strip_prefix("key:");
        let mut others = auth.keys.iter().filter(|(name, _)| Some(name.as_str()) != own_key);
        self.request.headers.is_some()
            && (auth.login.is_some()
                || !auth.jwt.is_empty()
                || auth.certificates.values().any(|certificate| is_among(&certificate.roles))
                || others.any(|(_, key)| is_among(&key.roles)))
    }
}

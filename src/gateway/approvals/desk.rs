//! Who may see and decide a request for approval.

use std::io;
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::webhook;
use crate::access::Caller;
use crate::gateway::state::Core;
use crate::store::approvals::{Approval, Approvals, Denial, Person, Standing};
use crate::telemetry::audit::Event;

pub const APPROVALS: &str = "/approvals";
const MAX_REASON: usize = 500;

#[derive(Clone, Copy)]
pub struct Desk(pub(in crate::gateway) &'static Core);

#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// The caller's own person confirms the call, and another approves it.
    Agree,
    /// With a reason, which may be empty.
    Deny(&'a str),
}

impl Desk {
    pub fn store(self) -> Approvals<'static> {
        Approvals { kv: &self.0.kv, sealer: &self.0.sealer }
    }

    /// Arguments may be private, so only the caller and those who could approve them see a request.
    pub fn may_see(approval: &Approval, person: &Caller) -> bool {
        is_own(approval, person)
            || approval.approvers.iter().any(|approver| approver.id == *person.id)
            || Self::may_agree(approval, person)
    }

    pub fn may_agree(approval: &Approval, person: &Caller) -> bool {
        match approval.standing() {
            Standing::Unconfirmed => is_own(approval, person),
            Standing::Unapproved => {
                !is_own(approval, person) && approval.missing.iter().any(|roles| has_one_of(person, roles))
            }
            Standing::Granted | Standing::Denied => false,
        }
    }

    /// Until the call has run, the caller can withdraw it, and an approver can change their mind.
    pub fn may_deny(approval: &Approval, person: &Caller) -> bool {
        approval.standing() != Standing::Denied && Self::may_see(approval, person)
    }

    /// Gives the request as it then stands. Absent if it has gone, or is not this person's to decide.
    pub async fn decide(
        self,
        known: &Approval,
        by: &Caller,
        choice: Choice<'_>,
        link: String,
    ) -> io::Result<Option<Approval>> {
        let apply = |approval: &mut Approval| {
            match choice {
                Choice::Deny(reason) if Self::may_deny(approval, by) => {
                    approval.denial =
                        Some(Denial { by: person(by), reason: format!("{:.MAX_REASON$}", reason.trim()) });
                }
                Choice::Agree if Self::may_agree(approval, by) => {
                    if approval.confirmation.take().is_none() {
                        approval.missing.retain(|roles| !has_one_of(by, roles));
                        approval.approvers.push(person(by));
                    }
                }
                _ => return false,
            }
            true
        };
        let Some(decided) = self.store().change(known, apply).await? else { return Ok(None) };
        let kind = match choice {
            Choice::Deny(_) => "approval_denied",
            Choice::Agree if is_own(&decided, by) => "approval_confirmed",
            Choice::Agree => "approval_granted",
        };
        let reason = decided.denial.as_ref().map(|denial| &denial.reason);
        let details = json!({ "id": decided.id, "for": decided.caller.id, "reason": reason });
        Event::new(kind, by.actor()).named(&decided.tool).with(details).record(&self.0.audit);
        self.announce(&decided, link);
        Ok(Some(decided))
    }

    /// Tells the approvers, when it has just become their turn.
    pub(super) fn announce(self, approval: &Approval, link: String) {
        if approval.standing() == Standing::Unapproved
            && approval.approvers.is_empty()
            && let Some(service) = self.0.current().policy.guards.webhook.clone()
        {
            self.0.spawn(webhook::send(service, approval.clone(), link));
        }
    }

    /// Whether none of its approvers has been blocked, revoked or removed since it was asked for.
    pub(super) fn is_backed(self, approval: &Approval) -> bool {
        let (snapshot, asked) = (self.0.current(), UNIX_EPOCH.checked_add(approval.asked));
        let identities = &snapshot.policy.identities;
        approval.approvers.iter().all(|approver| match approver.id.strip_prefix("key:") {
            Some(name) => {
                identities.by_key_name(name).is_some_and(|key| identities.admits_caller(&key).is_ok())
            }
            None => identities.admits(&approver.id, asked).is_ok(),
        })
    }
}

pub(super) fn person(caller: &Caller) -> Person {
    Person { id: caller.id.to_string(), name: caller.name().to_owned() }
}

fn is_own(approval: &Approval, person: &Caller) -> bool {
    approval.caller.id == *person.id
}

fn has_one_of(person: &Caller, roles: &[String]) -> bool {
    roles.iter().any(|role| person.grant.roles.contains(role))
}

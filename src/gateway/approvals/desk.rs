//! Who may see and decide a request for approval.

use std::io;
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::webhook;
use crate::access::{Caller, Proof};
use crate::gateway::state::Core;
use crate::store::approvals::{Approval, Approvals, Consent, Denial, Full, Person, Standing};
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
    pub fn store(self) -> Approvals {
        Approvals { kv: &self.0.kv, sealer: &self.0.sealer }
    }

    /// Arguments may be private, so only the caller and those who could approve them see a request.
    pub fn may_see(approval: &Approval, person: &Caller) -> bool {
        is_own(approval, person)
            || approval.approvers.iter().any(|approver| approver.person.id == *person.id)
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

    /// Stores a request and tells its approvers, even if its client hangs up. False if the same call has one already.
    pub(super) async fn submit(
        self,
        approval: Approval,
        arguments: String,
        link: String,
    ) -> io::Result<Result<bool, Full>> {
        let work = tokio::spawn(async move {
            let added = self.store().add(&approval, &arguments).await?;
            if matches!(added, Ok(true)) {
                self.announce(&approval, link);
            }
            Ok(added)
        });
        work.await?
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
                        let met = approval.missing.extract_if(.., |roles| has_one_of(by, roles)).collect();
                        let key = if let Proof::Key(digest) = by.proof { Some(digest) } else { None };
                        approval.approvers.push(Consent { person: person(by), key, met });
                    }
                }
                _ => return false,
            }
            true
        };
        let Some(decided) = self.store().change(known, apply).await? else { return Ok(None) };
        if decided.denial.is_some() {
            drop(self.store().release(&decided).await);
        }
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
    fn announce(self, approval: &Approval, link: String) {
        if approval.standing() == Standing::Unapproved
            && approval.approvers.is_empty()
            && let Some(service) = self.0.current().policy.guards.webhook.clone()
        {
            self.0.spawn(webhook::send(service, approval.clone(), link));
        }
    }

    /// Whether each approver could still approve it. Only for a key are the present roles known.
    pub(super) fn is_backed(self, approval: &Approval) -> bool {
        let (snapshot, asked) = (self.0.current(), UNIX_EPOCH.checked_add(approval.asked));
        let identities = &snapshot.policy.identities;
        approval.approvers.iter().all(|Consent { person, key, met }| match key {
            Some(key) => {
                identities.by_key_digest(key).is_ok_and(|now| met.iter().all(|roles| has_one_of(&now, roles)))
            }
            None => identities.admits(&person.id, asked).is_ok(),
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

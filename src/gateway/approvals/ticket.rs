//! Using a decision up, so that it serves one call.

use super::advice::{self, unavailable};
use super::desk::Desk;
use crate::gateway::bridge::STATE_LIFETIME;
use crate::gateway::request::{Approver, CallError, ErrorKind, Request, Side};
use crate::store::approvals::{Approval, Person};
use crate::wire::Message;

/// What lets one request through. It is spent last, so a call that a limit refuses keeps its approval.
pub enum Ticket {
    Granted(Box<Approval>),
    /// The request goes on from a round that was approved.
    LaterRound,
}

impl Ticket {
    /// Also tells the request's record who agreed to it.
    pub(super) fn new(request: &Request, granted: Approval, is_confirmed: bool) -> Self {
        let mut notes = request.notes.lock();
        notes.checks().is_confirmed = is_confirmed;
        notes.checks().approvers = granted.approvers.iter().map(|it| approver(&it.person)).collect();
        Self::Granted(granted.into())
    }

    pub async fn spend(&self, request: &Request) -> Result<(), CallError> {
        let store = Desk(request.core).store();
        match self {
            Self::Granted(known) => match store.take(known).await.map_err(unavailable)? {
                Some(Approval { denial: Some(denial), .. }) => Err(advice::denied(&denial)),
                Some(_) => Ok(()),
                None => Err(advice::gone()),
            },
            // The bridge remembers used states only until it restarts, which is enough for limits but not here.
            Self::LaterRound => {
                let state = request.part(Message::request_state).as_str().unwrap_or_default();
                let is_first = store.claim(state.as_bytes(), STATE_LIFETIME).await.map_err(unavailable)?;
                if is_first { Ok(()) } else { Err(advice::stale_round()) }
            }
        }
    }

    /// A call that failed before it reached its tool has not used its approval.
    pub async fn give_back(&self, request: &Request, error: &CallError) {
        if let Self::Granted(approval) = self
            && !error.may_have_run
            && (matches!(error.side, Side::Upstream(_)) || error.kind == ErrorKind::NeedsAccount)
        {
            drop(Desk(request.core).submit(Approval::clone(approval), String::new(), String::new()).await);
        }
    }
}

/// A denial is told once. The same call after that is a new request.
pub(super) async fn deliver_denial(request: &Request, approval: Approval) -> CallError {
    drop(
        Desk(request.core)
            .store()
            .change(&approval, |it| !std::mem::replace(&mut it.is_denial_told, true))
            .await,
    );
    let Some(denial) = &approval.denial else { return advice::gone() };
    request.notes.lock().checks().approvers = vec![approver(&denial.by)];
    advice::denied(denial)
}

fn approver(person: &Person) -> Approver {
    Approver { caller: person.id.clone(), name: person.name.clone() }
}

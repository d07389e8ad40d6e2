//! What a model is told of a call that is held back.

use std::fmt::Display;

use bytesize::ByteSize;
use serde_json::json;

use crate::gateway::request::{CallError, ErrorKind, Side};
use crate::store::approvals::{Approval, Denial, Full, Standing};
use crate::wire::{RpcError, code};

/// In seconds. A person takes about so long at best.
const RETRY_AFTER: u64 = 15;

pub(super) fn waits_for(approval: &Approval) -> String {
    if approval.standing() == Standing::Unconfirmed {
        return "This call waits for the user to confirm it".to_owned();
    }
    let each =
        approval.missing.iter().map(|roles| format!("another person with the role {}", roles.join(" or ")));
    format!("This call waits for the approval of {}", each.collect::<Vec<_>>().join(", and of "))
}

pub(super) fn pending(approval: &Approval, link: &str) -> CallError {
    let (waiting, until) =
        (waits_for(approval), humantime::format_rfc3339_seconds(std::time::UNIX_EPOCH + approval.expires));
    let advice = format!(
        "{waiting}. It did not run. Show the user this link, which only a person may use: {link} Once the call is \
         approved there, retry it with exactly the same arguments. The request expires at {until}."
    );
    let data = json!({ "approval": "pending", "url": link, "expires": until.to_string() });
    let error =
        CallError::new(ErrorKind::NeedsApproval, RpcError::new(code::FORBIDDEN, advice).with_data(data));
    CallError { retry_after: Some(RETRY_AFTER), ..error }.because(waiting)
}

/// A client with no person at hand may decline by itself, so the link is still given.
pub(super) fn declined(link: Option<&str>) -> CallError {
    let other_way =
        link.map(|link| format!(" If their client declined without asking them, they can confirm at {link}"));
    CallError::forbidden(format!(
        "The user declined this call, so it did not run. Do not retry it unless they ask you to.{}",
        other_way.unwrap_or_default()
    ))
    .because("The user declined it")
}

pub(super) fn denied(Denial { by, reason }: &Denial) -> CallError {
    let reason = if reason.is_empty() { String::new() } else { format!(" The reason given: {reason:?}.") };
    CallError::forbidden(format!(
        "{:?} denied this call, so it did not run.{reason} Tell the user, and do not retry it unless they ask you to.",
        by.name
    ))
    .because("A person denied it")
}

pub(super) fn nobody_to_confirm() -> CallError {
    CallError::forbidden(
        "This call needs the user's confirmation, but their client did not ask them, and they cannot sign in to a page of \
         this gateway. It did not run. Tell the user to make the call from a client that supports elicitation.",
    )
    .because("Nobody can be asked to confirm it")
}

pub(super) fn no_approver(roles: &[String], has_pages: bool) -> CallError {
    let cause = if has_pages {
        "nobody else has that role"
    } else {
        "this gateway serves no pages at which to approve it"
    };
    CallError::forbidden(format!(
        "This call needs the approval of another person with the role {}, but {cause}. It did not run. Tell the user to \
         ask the gateway's operator.",
        roles.join(" or ")
    ))
    .because(format!("Nobody can be asked to approve it: {cause}"))
}

pub(super) fn too_large(limit: usize) -> CallError {
    CallError::forbidden(format!(
        "A person must agree to this call, and its arguments are larger than the {} that can be shown to one. It did not \
         run. Split it into smaller calls.",
        ByteSize(limit as u64)
    ))
    .because("The arguments are too large to approve")
}

pub(super) fn full(full: Full) -> CallError {
    let cause = match full {
        Full::ForCaller(count) => format!("{count} of your calls wait for approval already"),
        Full::ForAll => "too many calls wait for approval already".to_owned(),
    };
    CallError::forbidden(format!(
        "This call needs approval, but {cause}. It did not run. Retry it once some have run, or have been denied."
    ))
    .because("Too many calls wait for approval")
}

pub(super) fn gone() -> CallError {
    CallError::forbidden(
        "The approval of this call has expired, or another call has used it. This one did not run. Retry it to ask again.",
    )
    .because("Its approval has expired or was used")
}

pub(super) fn stale_round() -> CallError {
    CallError::forbidden(
        "This call needs approval, and its `requestState` was used already, or is not that of an approved call with these arguments. It did not run. \
         Start the call again without it.",
    )
    .because("Its approval was for an earlier request")
}

pub(super) fn rules_changed() -> CallError {
    CallError::forbidden(
        "The gateway's rules changed while this call waited, so it did not run. Retry it with the same arguments.",
    )
    .because("The rules changed while it waited")
}

pub(super) fn unavailable(cause: impl Display) -> CallError {
    tracing::warn!(%cause, "cannot keep a request for approval");
    let advice = "This call needs approval, and the gateway cannot reach its store just now. It did not run. Try again shortly.";
    CallError::new(ErrorKind::Unavailable, RpcError::new(code::BUSY, advice))
        .caused_by(Side::Gateway, false)
        .because("The store of approvals is out of reach")
}

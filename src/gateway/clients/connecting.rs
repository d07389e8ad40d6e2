//! How each era of MCP is asked to connect an account, and learns that this is done.
//!
//! A modern client gets a URL elicitation in its result, and repeats its request once the user has agreed to open the
//! link. A legacy client gets error -32042, and later a notice. Other clients get the link in a tool's error, and so
//! does a modern one that declines: with no person at hand, a client may do that by itself.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::gateway::bridge::{ask_in_result, own_answers};
use crate::gateway::request::{CallError, ErrorKind, Output, Request};
use crate::gateway::state::Core;
use crate::store::unix_time;
use crate::upstream::credentials::Standing;
use crate::wire::json::Val;
use crate::wire::{self, Method};

/// Under the minute after which many clients give a request up.
const RETRY_WAIT: Duration = Duration::from_secs(50);
const NOTICE_WAIT: Duration = Duration::from_mins(15);
const MAX_AWAITED: usize = 64;

/// The error's elicitation, if it has one that this client can take.
pub fn elicitation<'a>(request: &Request, error: &'a CallError) -> Option<Val<'a>> {
    let asked = error.rpc.data().get("elicitations").items().next();
    let may_ask = matches!(request.method, Method::CallTool | Method::GetPrompt | Method::ReadResource);
    asked.filter(|asked| {
        error.kind == ErrorKind::NeedsAccount
            && may_ask
            && answer(request).is_none_or(|answer| answer.is_accepted)
            && request.capabilities().check(Method::Elicit, *asked).is_ok()
    })
}

/// The result that asks a modern client. The question's key says all that the retry needs, so any replica can take it.
pub fn ask(request: &Request, error: &CallError) -> Option<Output> {
    let (asked, upstream) = (elicitation(request, error)?, error.rpc.data().get("upstream").as_str()?);
    Some(ask_in_result(&format!("connect.{}.{upstream}", unix_time().as_millis()), asked))
}

/// What a retry says to the question of [`ask`]. The client may have made all of it up.
struct Answer {
    asked: u64,
    upstream: String,
    is_accepted: bool,
}

fn answer(request: &Request) -> Option<Answer> {
    own_answers(request).find_map(|(key, answer)| {
        let (asked, upstream) = key.strip_prefix("connect.")?.split_once('.')?;
        let is_accepted = answer.get("action").is("accept");
        Some(Answer { asked: asked.parse().ok()?, upstream: upstream.to_owned(), is_accepted })
    })
}

/// Holds the retry of a modern client until the account is connected. An `accept` means only that the link was opened.
/// Any other retry runs at once, and is not asked again.
pub async fn await_answered(request: &Request) -> Result<(), CallError> {
    let Some(Answer { asked, upstream, is_accepted: true }) = answer(request) else { return Ok(()) };
    drop(timeout(RETRY_WAIT, connected(request.core, &request.caller.id, &upstream, asked)).await);
    Ok(request.core.reauthorize(&request.caller).await.map(drop)?)
}

/// Tells a legacy client's listening stream when the account that it was asked for is connected.
pub fn announce_completion(request: &Request, error: &CallError) -> Option<()> {
    let session = request.session.as_ref().filter(|session| session.id.is_some())?;
    let id = elicitation(request, error)?.get("elicitationId").as_string()?;
    let upstream = error.rpc.data().get("upstream").as_string()?;
    let (core, caller, inbox) = (request.core, request.caller.id.clone(), session.inbox.clone());
    let asked = unix_time().as_millis() as u64;
    let waiting = tokio::spawn(async move {
        if timeout(NOTICE_WAIT, connected(core, &caller, &upstream, asked)).await.is_ok() {
            let params = |params: &mut wire::Fields<'_>| _ = params.key("elicitationId").string(&id);
            inbox.push(&id, wire::notification("notifications/elicitation/complete", params));
        }
    });
    let awaited = &mut session.state.lock().awaited_accounts;
    awaited.retain(|waiting| !waiting.is_finished());
    awaited.truncate(MAX_AWAITED - 1);
    awaited.push_front(AbortOnDropHandle::new(waiting));
    Some(())
}

/// Returns once the caller's account has tokens from after `asked`, in milliseconds since 1970.
async fn connected(core: &Core, caller: &Arc<str>, upstream: &str, asked: u64) {
    let person = core.people.person(caller);
    let mut changed = person.changed.subscribe();
    loop {
        let upstream = core.current().policy.source(upstream).map(|source| source.upstream.clone());
        if let Some(account) = upstream.as_ref().and_then(|upstream| upstream.account(caller))
            && matches!(account.standing().await, Ok(Standing::Connected(since)) if since >= asked)
        {
            return;
        }
        drop(upstream);
        drop(changed.changed().await);
    }
}

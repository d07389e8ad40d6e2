//! Asks a client for its roots before a call, where the upstream needs them as its session starts.
//!
//! A legacy client is asked once, and again when it says that they changed. A modern client has no session to remember
//! them by, so it is asked in each call.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::sync::oneshot;

use super::questions::{is_modern, takes_questions};
use crate::gateway::request::Request;
use crate::generator::Emitter;
use crate::upstream::{Question, Requester, Roots, Signal, Upstream, Workspace};
use crate::wire::json::Json;
use crate::wire::{Method, RpcError};

/// The key of the gateway's own question.
pub(super) const QUESTION: &str = "toolcrib/roots";

/// Whose session on the upstream a call belongs in.
pub(super) async fn requester(
    request: &Request,
    upstream: &Upstream,
    signals: &Emitter<Signal>,
) -> Result<Requester, RpcError> {
    if !upstream.separates_workspaces() {
        return Ok(Requester { session: request.session_id(), workspace: Workspace::default() });
    }
    let mut requester = request.requester(upstream);
    if upstream.remembers_roots() && takes_questions(request) {
        requester.workspace.roots = match request.capabilities().0.get("roots").is_set() {
            true => {
                let asking = tokio::time::timeout(upstream.config().timeout, current_roots(request, signals));
                Box::pin(asking).await.map_err(|_| unanswered())??
            }
            false => None,
        };
    }
    Ok(requester)
}

async fn current_roots(request: &Request, signals: &Emitter<Signal>) -> Result<Option<Arc<Roots>>, RpcError> {
    let known = request.core.workspaces.known(&request.client_id());
    let mut asked_at = if is_modern(request) { None } else { Some(known.asked_at.lock().await) };
    let (changes, last) = (Some(known.changes.load(Ordering::Relaxed)), known.roots.borrow().clone());
    if asked_at.as_deref() == Some(&changes) {
        return Ok(last);
    }
    let ((answer, answered), params) = (oneshot::channel(), Json::parse("{}".into())?);
    let question = Question { key: QUESTION.to_owned(), method: Method::ListRoots, params, answer };
    signals.emit(Signal::Questions(vec![question])).await;
    let roots = match answered.await {
        Ok(Ok(answer)) => Some(Arc::new(Roots::read(&answer)?)),
        // A client that has had roots is in some project, and the server's default folder would be the wrong one.
        _ if last.is_some() && !is_modern(request) => return Err(unanswered()),
        _ => return Ok(None),
    };
    if !is_modern(request) && last.is_some() && last != roots {
        for upstream in
            request.core.current().policy.upstreams().filter(|upstream| upstream.remembers_roots())
        {
            upstream.note_left(&request.caller.id, &request.requester(upstream));
        }
    }
    known.roots.send_if_modified(|last| std::mem::replace(last, roots.clone()) != roots);
    asked_at.iter_mut().for_each(|asked_at| **asked_at = changes);
    Ok(roots)
}

fn unanswered() -> RpcError {
    RpcError::internal("The client did not say what its roots are, so the request did not run.")
}

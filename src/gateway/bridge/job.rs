//! The upstream half of a call. It runs to a result that the client can take, through as many rounds as that needs.
//!
//! A job knows nothing of the client's connection, so it can be parked and go on under a later request.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::questions::is_modern;
use super::work::{Failure, Work};
use super::{changed_tool, lost_state, polling, roots};
use crate::access::Permits;
use crate::gateway::request::{Request, Target};
use crate::generator::Generator;
use crate::upstream::{self, Backoff, Continuity, ErrorKind, Round, Signal, Upstream};
use crate::wire::json::Val;
use crate::wire::{Message, code};

const MAX_ROUNDS: usize = 100;

pub type Job = Generator<Signal, Result<Message, Failure>>;

pub(super) fn start(
    continuity: &'static Continuity,
    request: Arc<Request>,
    target: Target,
    mut round: Round,
    permits: Permits,
) -> Job {
    Generator::new(|signals| async move {
        let _held_to_the_end = &permits;
        let (request, upstream) = (&*request, target.handle.upstream());
        let mut work =
            Work::new(request, &target, &signals, roots::requester(request, upstream, &signals).await?);
        let _in_flight = request.core.metrics.start_call();
        let (mut stall, mut has_begun) = (None, false);
        for attempt in 0..MAX_ROUNDS {
            let upstream::Reply { message, node, session } = match upstream.call(&work.call(&round)).await {
                Ok(reply) => reply,
                Err(error) if attempt == 0 && has_asked_for_account(request, upstream, &error) => continue,
                // Whatever became of this round, the tool has run an earlier one.
                Err(error) if has_begun && !error.may_have_run() => {
                    return Err(upstream::Error::new(ErrorKind::Interrupted, error.detail).into());
                }
                Err(error) => return Err(error.into()),
            };
            // Only MCP has rounds and tasks.
            let Some(session) = session else { return Ok(message.into_result()?) };
            round.node = node;
            if let Some(error) = message.error() {
                if !work.has_relisted && changed_tool::has_wrong_headers(&error, work.handle, &*session) {
                    let tool = Box::pin(changed_tool::relist(request, &target, error)).await?;
                    work.repeat_headers_of(&tool);
                    continue;
                }
                if error.code != code::URL_ELICITATION_REQUIRED || !is_modern(request) {
                    return Err(error.into());
                }
                Box::pin(work.visit_pages(error)).await?;
            } else if !is_modern(request) && message.result_type().is("input_required") {
                has_begun = true;
                Box::pin(next_round(&work, message.result(), &mut round, &mut stall)).await?;
            } else {
                let reply = match polling::is_needed(&work, &*session, &message) {
                    true => Box::pin(polling::follow(&work, &session, &message)).await?,
                    false => message,
                };
                return Ok(lost_state::add_note(continuity, request, work.handle, &*session, reply));
            }
        }
        Err(upstream::Error::invalid(format!("it asked for more than {MAX_ROUNDS} rounds of input")).into())
    })
}

/// Whether a call went out with the gateway's own client, and has shown that the upstream wants the caller's account.
fn has_asked_for_account(request: &Request, upstream: &Upstream, error: &upstream::Error) -> bool {
    matches!(error.kind, ErrorKind::Denied | ErrorKind::Status(StatusCode::UNAUTHORIZED))
        && !error.wants_account
        && upstream.takes_account_of(request.principal())
}

/// Gets the client's answers for the next round. `stall` is since when the rounds have had no question.
async fn next_round(
    work: &Work<'_>,
    result: Val<'_>,
    round: &mut Round,
    stall: &mut Option<(Instant, Backoff)>,
) -> Result<(), Failure> {
    round.responses = work.ask_all(result.get("inputRequests")).await?;
    round.state = Some(result.get("requestState")).filter(|state| state.is_set()).map(Val::bytes);
    if round.responses.is_some() {
        *stall = None;
        return Ok(());
    }
    // A round with no question is a busy server's way to say "later".
    let (since, pause) =
        stall.get_or_insert_with(|| (Instant::now(), Backoff::up_to(Duration::from_secs(5))));
    if since.elapsed() > work.handle.upstream().config().timeout {
        return Err(upstream::Error::new(
            ErrorKind::TimedOut,
            "timed out: it asks for one retry after another",
        )
        .into());
    }
    tokio::time::sleep(pause.fail()).await;
    Ok(())
}

//! What is written down about a request: its metrics, its log line, its audit line and its spans.

mod activity;
mod audit;
mod ending;
mod masking;
mod sender;
mod spans;

use tokio::time::Instant;

pub use audit::{before_charging, before_sending, event, outside_text};
pub use sender::Sender;
pub use spans::Propagation;

use super::incoming::Via;
use super::request::{CallError, Reply, Request};
use crate::telemetry::Outcome;
use crate::wire::Method;
use ending::Ending;

/// Records a request when it is dropped, so a request whose client hangs up is recorded too.
pub struct Record<'a> {
    request: &'a Request,
    ending: Ending,
    /// Who was at fault for its error.
    fault: Option<&'static str>,
}

impl<'a> Record<'a> {
    pub fn start(request: &'a Request) -> Self {
        let ending = Ending {
            started: Instant::now().into_std(),
            outcome: Outcome::Cancelled,
            reason: None,
            code: None,
            error: None,
            may_have_run: None,
        };
        Self { request, ending, fault: None }
    }

    pub fn note_error(&mut self, error: &CallError) {
        self.fault = Some(error.side.as_str());
        (self.ending.error, self.ending.may_have_run) = (Some(error.kind), Some(error.may_have_run));
    }

    pub fn note_reply(&mut self, reply: &mut Reply) {
        let ending = &mut self.ending;
        (ending.outcome, ending.reason, ending.code) = (reply.outcome, reply.reason.take(), reply.code);
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (request, ending) = (self.request, &self.ending);
        // They are read in place, so nothing below may lock them.
        let notes = &mut *request.notes.lock();
        if notes.is_forwarded || request.via == Via::Copy {
            return;
        }
        let (method, outcome, metrics) = (request.method, ending.outcome, &request.core.metrics);
        let took = Instant::now().into_std() - ending.started;
        let seconds = took.as_secs_f64();
        metrics.count_request(method, outcome);
        if method == Method::CallTool {
            let caller = &request.caller;
            let counters = caller.role_calls.get_or_init(|| metrics.role_calls(&caller.grant.roles));
            counters.iter().for_each(|calls| calls.add(outcome as usize));
        }
        if let Some(log) = &request.core.audit {
            audit::ended(log, request, notes, ending, took);
        }
        spans::served(request, notes, ending);
        if let Some(counters) = &notes.tool {
            metrics.count_call(counters, outcome, seconds);
        }
        tracing::debug!(
            caller = &*request.caller.id,
            method = method.as_str(),
            tool = notes.tool.as_ref().map(|counters| counters.name()),
            outcome = outcome.as_str(),
            reason = ending.reason.as_deref().filter(|_| outcome == Outcome::Refused),
            fault = self.fault,
            may_have_run = ending.may_have_run,
            seconds,
            trace_id = %request.trace().own.trace,
            "request"
        );
        activity::ended(request, notes, ending, took);
    }
}

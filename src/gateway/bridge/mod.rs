//! Carries a call between a client and an upstream whose eras may differ: its questions, rounds, notices and tasks.
//!
//! A modern server asks a question by ending the request with `input_required`, and its client repeats the request with
//! the answer. A legacy server sends a request of its own and waits. So for a legacy client the gateway repeats the
//! request itself, and for a modern client it parks the legacy server's call until the answer comes.

mod changed_tool;
mod job;
mod lost_state;
mod notices;
mod older;
mod own_questions;
mod parking;
mod polling;
mod questions;
mod relay;
mod results;
mod roots;
mod rounds;
mod tasks;
mod work;

use std::sync::Arc;

pub use notices::{Recipient, encode_notice};
pub use older::fit_output;
pub use own_questions::{Elicited, ask_in_result, elicit, own_answers};
pub use results::{translate_error, write_result};
pub use rounds::{Continuation, Resumed, Rounds, STATE_LIFETIME, agreed_call, holder};
pub use tasks::{TaskIds, find_task, find_watchable_task, unsealed_answer};

use super::request::{CallError, Out, Output, Request, Target};
use crate::access::Permits;
use crate::upstream::Continuity;

#[derive(Default)]
pub struct Bridge {
    pub rounds: Rounds,
    continuity: Continuity,
}

impl Bridge {
    /// Starts the call upstream, or goes on with a parked one, and passes on what comes until it has a result.
    pub fn send<'a>(
        &'static self,
        request: &'a Arc<Request>,
        target: Target,
        resumed: Resumed,
        permits: Permits,
        out: &'a Out,
    ) -> impl Future<Output = Result<Output, CallError>> + 'a {
        let (job, waiting) = match resumed {
            Resumed::Parked(mut parked) => {
                parked.answer(request);
                (parked.job, parked.questions)
            }
            Resumed::Round { round, .. } => {
                (job::start(&self.continuity, request.clone(), target.clone(), round, permits), Vec::new())
            }
        };
        relay::run(&self.rounds, request, target, job, waiting, out)
    }
}

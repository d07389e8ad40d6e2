//! The last few calls, for the dashboard. Each thread writes to a ring of its own, and a reader merges them.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Outcome, ToolCounters};
use crate::threads::PerThread;
use crate::wire::Method;

const KEPT: usize = 50;

#[derive(Default)]
pub struct Recent(PerThread<Mutex<VecDeque<Call>>>);

/// It has no room for arguments or results, nor for any text that a request held.
#[derive(Clone)]
pub struct Call {
    pub started: Instant,
    pub took: Duration,
    pub method: Method,
    pub outcome: Outcome,
    pub caller: Arc<str>,
    pub tool: Option<Arc<ToolCounters>>,
}

impl Recent {
    pub fn add(&self, call: Call) {
        let mut ring = self.0.own().lock();
        if ring.len() == KEPT {
            ring.pop_front();
        }
        ring.push_back(call);
    }

    /// The one that ended last comes first.
    pub fn latest(&self) -> Vec<Call> {
        let mut calls: Vec<Call> = self.0.all().flat_map(|ring| ring.lock().clone()).collect();
        calls.sort_by_key(|call| Reverse(call.started + call.took));
        calls.truncate(KEPT);
        calls
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_calls_of_all_threads_are_kept_in_order() {
        let (recent, started) = (Recent::default(), Instant::now());
        let call = |second| Call {
            started,
            took: Duration::from_secs(second),
            method: Method::CallTool,
            outcome: Outcome::Ok,
            caller: "key:ci".into(),
            tool: None,
        };
        // A thread that has ended hands its ring on.
        let all_done = std::sync::Barrier::new(3);
        std::thread::scope(|threads| {
            for first in 0..3 {
                let (recent, call, all_done) = (&recent, &call, &all_done);
                threads.spawn(move || {
                    (first..600).step_by(3).for_each(|second| recent.add(call(second)));
                    all_done.wait();
                });
            }
        });
        let seconds: Vec<u64> = recent.latest().iter().map(|call| call.took.as_secs()).collect();
        assert_eq!(seconds, (550..600).rev().collect::<Vec<_>>());
    }
}

//! What the dashboard knows of calls: the last few, their latencies, and counts by tool, by caller and by limit.
//!
//! A call writes only to its own thread's counters. Those reach the shared [`Tables`] when they are read, or in
//! batches if a thread serves many tools or callers.

mod latencies;
mod pending;
mod recent;
mod table;
mod tally;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};

pub use latencies::Latencies;
pub use recent::Call;
pub use table::{Row, Table};
pub use tally::{Tally, Trouble};

use super::{Outcome, ToolCounters};
use crate::threads::PerThread;
use crate::wire::Method;
use pending::Pending;
use recent::Recent;

#[derive(Default)]
pub struct Activity {
    threads: PerThread<Mutex<Local>>,
    /// Taken after a thread's lock, and never before one.
    tables: Mutex<Tables>,
}

#[derive(Default)]
struct Local {
    recent: Recent,
    latencies: Latencies,
    tools: Pending<Arc<ToolCounters>>,
    callers: Pending<Arc<dyn Profiled>>,
}

/// Tool calls since the start.
#[derive(Default, Clone)]
pub struct Tables {
    /// With the calls that no row holds.
    pub totals: Tally,
    pub tools: Table<()>,
    /// By id. A caller who has only listed tools has a row too.
    pub callers: Table<Arc<Profile>>,
    /// Each with the id of the caller that it last refused. Limits also refuse prompts and reads.
    pub limits: Table<Arc<str>>,
}

/// A caller, as its newest credential describes it. It holds no secret.
#[derive(Default, Clone)]
pub struct Profile {
    pub name: String,
    pub roles: Vec<String>,
    pub claims: Option<Arc<serde_json::Value>>,
    pub signed_in: Option<SystemTime>,
    pub expires: Option<SystemTime>,
}

/// A caller. It is asked for its profile only when its counts move to the table.
pub trait Profiled: Send + Sync {
    fn id(&self) -> &str;
    fn update(&self, profile: &mut Profile);
}

impl Activity {
    /// `trouble` is for a call that failed or was refused.
    #[inline]
    pub fn add(&self, call: Call, caller: &Arc<impl Profiled + 'static>, trouble: Option<Arc<Trouble>>) {
        let local = &mut *self.threads.own().lock();
        let of_caller = local.callers.tally(Arc::as_ptr(caller), || caller.clone());
        if call.method == Method::CallTool {
            of_caller.count(&trouble);
            if let Some(tool) = &call.tool {
                local.tools.tally(Arc::as_ptr(tool), || tool.clone()).count(&trouble);
                if !matches!(call.outcome, Outcome::Refused | Outcome::RateLimited | Outcome::InputRequired) {
                    local.latencies.add(call.took);
                }
            }
        }
        local.recent.add(call);
        self.move_batches(local);
    }

    /// Notes a caller who made a request that is no call.
    pub fn meet(&self, caller: &Arc<impl Profiled + 'static>) {
        let local = &mut *self.threads.own().lock();
        local.callers.tally(Arc::as_ptr(caller), || caller.clone());
        self.move_batches(local);
    }

    /// Counts a request that was refused for who its caller is. It was never read, so it is in no other row or total.
    pub fn turn_away(&self, caller: &impl Profiled, reason: &str) {
        let mut tally = Tally::default();
        tally.count(&Trouble::of(Outcome::Refused, Instant::now, || Some(reason.into())));
        caller.update(Arc::make_mut(self.tables.lock().callers.add(caller.id(), tally)));
    }

    pub fn add_refusal(&self, limit: &str, caller: &Arc<str>, trouble: &Option<Arc<Trouble>>) {
        let mut tally = Tally::default();
        tally.count(trouble);
        self.tables.lock().limits.add(limit, tally).clone_from(caller);
    }

    /// The call that ended last comes first.
    pub fn latest(&self) -> Vec<Call> {
        let mut calls = Vec::new();
        self.threads.all().for_each(|local| calls.extend(local.lock().recent.calls().cloned()));
        calls.sort_by_key(|call| Reverse(call.started + call.took));
        calls.truncate(recent::KEPT);
        calls
    }

    /// A copy, so that no call waits while it is read.
    pub fn tables(&self) -> Tables {
        self.up_to_date().clone()
    }

    /// For a glance that takes less time than a copy. Calls may wait for it.
    pub fn glance<T>(&self, read: impl FnOnce(&Tables) -> T) -> T {
        read(&self.up_to_date())
    }

    pub fn totals(&self) -> Tally {
        self.up_to_date().totals.clone()
    }

    /// Those of the calls that have ended since it was last asked.
    pub fn take_latencies(&self) -> Latencies {
        let mut all = Latencies::default();
        self.threads.all().for_each(|local| all.take_from(&mut local.lock().latencies));
        all
    }

    fn up_to_date(&self) -> MutexGuard<'_, Tables> {
        for local in self.threads.all() {
            let local = &mut *local.lock();
            local.tools.displace_all();
            local.callers.displace_all();
            self.move_displaced(local);
        }
        self.tables.lock()
    }

    #[inline]
    fn move_batches(&self, local: &mut Local) {
        if local.tools.has_batch() || local.callers.has_batch() {
            self.move_displaced(local);
        }
    }

    #[cold]
    fn move_displaced(&self, local: &mut Local) {
        let tables = &mut *self.tables.lock();
        for (tool, tally) in local.tools.take_displaced() {
            tables.tools.add(tool.name(), tally);
        }
        for (caller, tally) in local.callers.take_displaced() {
            tables.totals.add(tally.clone());
            caller.update(Arc::make_mut(tables.callers.add(caller.id(), tally)));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;

    impl Profiled for String {
        fn id(&self) -> &str {
            self
        }

        fn update(&self, profile: &mut Profile) {
            profile.name.clone_from(self);
        }
    }

    #[test]
    fn the_calls_of_all_threads_are_counted_and_the_newest_are_kept_in_order() {
        let (activity, started) = (Activity::default(), Instant::now());
        let add = |second: u64| {
            let caller = Arc::new(format!("key:{}", second % 300));
            let (took, method, outcome) = (Duration::from_secs(second), Method::CallTool, Outcome::Ok);
            let call = Call { started, took, method, outcome, caller: caller.id().into(), tool: None };
            activity.add(call, &caller, None);
        };
        // A thread that has ended hands its counters on.
        let all_done = std::sync::Barrier::new(3);
        std::thread::scope(|threads| {
            for first in 0..3 {
                let (add, all_done) = (&add, &all_done);
                threads.spawn(move || {
                    (first..6000).step_by(3).for_each(add);
                    all_done.wait();
                });
            }
        });
        let seconds: Vec<u64> = activity.latest().iter().map(|call| call.took.as_secs()).collect();
        assert_eq!(seconds, (5950..6000).rev().collect::<Vec<_>>());
        let tables = activity.tables();
        assert_eq!((tables.totals.calls, tables.callers.rows().count()), (6000, 300));
        assert!(tables.callers.rows().all(|(id, row)| row.tally.calls == 20 && row.about.name == id));
    }
}

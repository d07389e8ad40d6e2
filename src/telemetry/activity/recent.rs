//! The last few calls of one thread.

use std::sync::Arc;
use std::time::{Duration, Instant};

use smart_default::SmartDefault;

use crate::telemetry::{Outcome, ToolCounters};
use crate::wire::Method;

pub(super) const KEPT: usize = 50;
const SLOTS: usize = KEPT.next_power_of_two();

#[derive(SmartDefault)]
pub(super) struct Recent {
    #[default([const { None }; SLOTS])]
    ring: [Option<Call>; SLOTS],
    added: usize,
}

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
    #[inline]
    pub fn add(&mut self, call: Call) {
        self.ring[self.added % SLOTS] = Some(call);
        self.added = self.added.wrapping_add(1);
    }

    /// In no order.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.ring.iter().flatten()
    }
}

//! Growing waits between attempts.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);

#[derive(Debug, Clone)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest }
    }

    /// The wait after one more failure.
    pub fn fail(&mut self) -> Duration {
        let wait = Self::jitter(self.next);
        self.next = (self.next * 2).min(self.longest);
        wait
    }

    pub fn reset(&mut self) {
        self.next = FIRST;
    }

    /// Up to a fifth longer, so that gateways and upstreams drift apart.
    pub fn jitter(wait: Duration) -> Duration {
        wait.saturating_add(wait.mul_f64(fastrand::f64() / 5.0))
    }
}

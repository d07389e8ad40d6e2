//! Spaces out the sweeps of a large table, so that they take a small share of a core however large it is.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A table of up to this many entries is swept at each tick, and one of twice as many at every other.
const ENTRIES_PER_TICK: usize = 200;

#[derive(Default)]
pub struct Pace(AtomicUsize);

impl Pace {
    /// Counts a tick.
    pub fn is_due(&self, entries: usize) -> bool {
        let is_due = (self.0.fetch_add(1, Relaxed) + 1) * ENTRIES_PER_TICK >= entries;
        if is_due {
            self.0.store(0, Relaxed);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_table_is_swept_less_often() {
        let sweeps = |entries| {
            let pace = Pace::default();
            (0..100).filter(|_| pace.is_due(entries)).count()
        };
        assert_eq!([0, 200, 400, 10_000].map(sweeps), [100, 100, 50, 2]);
    }
}

//! Holds the calls that wait for a client's answer. Dropping one cancels it upstream.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::wire::{RpcError, code};

const MAX_IN_ALL: usize = 10_000;
const MAX_OF_ONE_CALLER: usize = 1000;

pub struct Parking<T>(DashMap<u64, Entry<T>>);

struct Entry<T> {
    /// Locked only because a job is not `Sync`.
    call: Mutex<T>,
    caller: Arc<str>,
    expires: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum NotFound {
    /// It has expired, or was taken already.
    Gone,
    /// It is still parked, since it is not the call that was described.
    Differs,
}

impl<T> Default for Parking<T> {
    fn default() -> Self {
        Self(DashMap::new())
    }
}

impl<T> Parking<T> {
    pub(super) fn insert(
        &self,
        id: u64,
        caller: &Arc<str>,
        lifetime: Duration,
        call: T,
    ) -> Result<(), RpcError> {
        let own = || self.0.iter().filter(|entry| entry.caller == *caller).count();
        if self.count() >= MAX_IN_ALL || (self.count() >= MAX_OF_ONE_CALLER && own() >= MAX_OF_ONE_CALLER) {
            let why = format!(
                "Too many calls wait for answers ({MAX_OF_ONE_CALLER} for one caller, {MAX_IN_ALL} in all), so this \
                 one was cancelled."
            );
            return Err(RpcError::new(code::BUSY, why));
        }
        self.0.insert(
            id,
            Entry { call: call.into(), caller: caller.clone(), expires: Instant::now() + lifetime },
        );
        Ok(())
    }

    pub(super) fn take_if(&self, id: u64, is_it: impl FnOnce(&T) -> bool) -> Result<T, NotFound> {
        match self.0.remove_if(&id, |_, entry| is_it(&entry.call.lock())) {
            Some((_, entry)) => Ok(entry.call.into_inner()),
            None if self.0.contains_key(&id) => Err(NotFound::Differs),
            None => Err(NotFound::Gone),
        }
    }

    pub fn sweep(&self) {
        self.0.retain(|_, entry| entry.expires > Instant::now());
    }

    pub fn drop_calls_of(&self, is_ended: impl Fn(&str) -> bool) {
        self.0.retain(|_, entry| !is_ended(&entry.caller));
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[tokio::test(start_paused = true)]
    async fn a_call_is_dropped_when_its_time_is_up_and_no_sooner() {
        let (parking, call) = (Parking::default(), Arc::new(()));
        parking.insert(1, &"ann".into(), MINUTE, call.clone()).unwrap();
        advance(MINUTE - Duration::from_millis(1)).await;
        parking.sweep();
        assert_eq!(Arc::strong_count(&call), 2);
        advance(Duration::from_millis(1)).await;
        parking.sweep();
        assert_eq!(Arc::strong_count(&call), 1);
        assert_eq!(parking.take_if(1, |_| true), Err(NotFound::Gone));
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_is_taken_once_and_only_by_a_request_that_fits_it() {
        let parking = Parking::default();
        parking.insert(1, &"ann".into(), MINUTE, "delete a").unwrap();
        assert_eq!(parking.take_if(1, |call| *call == "delete b"), Err(NotFound::Differs));
        assert_eq!(parking.take_if(1, |call| *call == "delete a"), Ok("delete a"));
        assert_eq!(parking.take_if(1, |_| true), Err(NotFound::Gone));
    }

    #[tokio::test(start_paused = true)]
    async fn a_caller_at_its_limit_holds_up_nobody_else_and_has_room_again_after_expiry() {
        let (parking, ann) = (Parking::default(), "ann".into());
        (0..MAX_OF_ONE_CALLER as u64).for_each(|id| parking.insert(id, &ann, MINUTE, ()).unwrap());
        assert_eq!(parking.insert(5000, &ann, MINUTE, ()).unwrap_err().code, code::BUSY);
        parking.insert(5001, &"bob".into(), 2 * MINUTE, ()).unwrap();
        advance(MINUTE).await;
        parking.sweep();
        parking.insert(5000, &ann, MINUTE, ()).unwrap();
        assert_eq!(parking.count(), 2);
    }
}

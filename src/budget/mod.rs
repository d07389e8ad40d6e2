//! One budget for the bytes of requests and results that the gateway holds, with a share for each caller.
//!
//! Whatever holds a message has a [`Hold`]. A request that gets no room is refused. A result waits for room, which
//! slows its upstream. `shares.rs` decides who gets room.

mod shares;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::wire::Rope;
use shares::{Others, Usage};

/// A result this small never waits, so small calls go on while the budget is full.
pub const SMALL_RESULT: usize = 64 << 10;
/// A reply this small is never counted. Its connection or stream takes about as much.
pub const TINY_REPLY: usize = 4 << 10;
/// How long a result waits for room, on a connection where other calls wait behind it, while nothing is being read.
pub const SHARED_WAIT: Duration = Duration::from_secs(3);
/// A client shows that it is reading each time it has taken this much.
const PIECE: usize = 256 << 10;

pub struct Budget {
    max_message: usize,
    state: Mutex<State>,
    freed: Notify,
}

struct State {
    limit: usize,
    total: Account,
    callers: HashMap<Arc<str>, Account>,
}

#[derive(Clone, Copy, Default)]
struct Account {
    usage: Usage,
    pieces_read: u64,
}

/// Bytes that count for one caller until this is dropped.
pub struct Hold {
    budget: &'static Budget,
    caller: Arc<str>,
    usage: Mutex<Usage>,
    is_waiting: AtomicBool,
}

#[derive(derive_more::AsRef)]
struct Counted<T, H> {
    #[as_ref([u8])]
    bytes: T,
    _hold: H,
}

/// Keeps a whole message counted until this piece of it is written.
struct Unwritten(Arc<Hold>);

impl Budget {
    /// It lasts as long as the process, so that holds need not count their references to it.
    pub fn start(limit: usize, max_message: usize) -> &'static Self {
        let state = State { limit, total: Account::default(), callers: HashMap::default() };
        let budget = Box::leak(Box::new(Self { max_message, state: state.into(), freed: Notify::new() }));
        budget.set_limit(limit);
        budget
    }

    /// One message must always fit.
    pub fn set_limit(&self, limit: usize) {
        self.state.lock().limit = limit.max(self.max_message);
        self.freed.notify_waiters();
    }

    pub fn limit(&self) -> usize {
        self.state.lock().limit
    }

    pub fn used(&self) -> usize {
        self.state.lock().total.usage.bytes
    }

    pub fn hold(&'static self, caller: &Arc<str>) -> Hold {
        Hold {
            budget: self,
            caller: caller.clone(),
            usage: Mutex::default(),
            is_waiting: AtomicBool::new(false),
        }
    }
}

impl Hold {
    /// Counts a request that has grown to `size`. Only what has come is counted, but all that is `expected` must fit.
    pub fn take_request(&self, size: usize, expected: usize, has_share: bool) -> bool {
        self.change(|others| {
            others.admits_request(size.max(expected), has_share).then_some(Usage::open(size))
        })
    }

    /// Waits for room for a result that has grown to `size`, and will reach `length` if that is known.
    pub async fn grow(&self, size: usize, length: Option<usize>) {
        if size > SMALL_RESULT {
            let attempt = || length.map_or_else(|| self.try_grow(size), |length| self.try_reserve(length));
            Box::pin(self.wait(attempt)).await;
        }
    }

    pub fn try_reserve(&self, length: usize) -> bool {
        if length <= self.usage.lock().whole.max(SMALL_RESULT) {
            self.settle(length);
            return true;
        }
        self.change(|others| others.admits_whole(length).then_some(Usage::whole(length)))
    }

    /// Gives back what was reserved beyond `size`, for a result whose upstream has paused.
    pub fn pause(&self, size: usize) {
        self.change(|others| others.admits_part(size).then_some(Usage::open(size)));
    }

    /// Counts a result that is here already, whether or not there is room.
    pub fn settle(&self, length: usize) {
        let usage = if length > SMALL_RESULT { Usage::whole(length) } else { Usage::default() };
        if *self.usage.lock() != usage {
            self.change(|_| Some(usage));
        }
    }

    pub fn release(&self) {
        self.settle(0);
    }

    pub fn bytes(&self) -> usize {
        self.usage.lock().bytes
    }

    pub fn is_waiting(&self) -> bool {
        self.is_waiting.load(Ordering::Relaxed)
    }

    /// A number that changes while the results that this hold waits behind are being read.
    pub fn progress(&self) -> u64 {
        let state = self.budget.state.lock();
        state.callers.get(&self.caller).filter(|own| own.usage.whole > 0).unwrap_or(&state.total).pieces_read
    }

    /// Moves a result that is here already to the caller that it has turned out to be for, once that caller has room.
    pub async fn hand_to(&self, heir: &Self, length: usize) {
        let attempt = || {
            let own = *self.usage.lock();
            let is_own = own.bytes > 0 && self.caller == heir.caller;
            heir.change(|others| {
                (is_own || others.admits_handed(own, length)).then_some(Usage::whole(length))
            })
        };
        heir.wait(attempt).await;
        self.release();
    }

    /// Bytes that stay counted for as long as any slice of them is held.
    pub fn attach(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        Bytes::from_owner(Counted { bytes, _hold: self })
    }

    /// Takes room for a reply, which may be a little longer than the result that this holds.
    pub fn take_reply(&self, length: usize) -> bool {
        match self.bytes() {
            held if held > 0 && length <= held + SMALL_RESULT => self.change(|_| Some(Usage::whole(length))),
            _ if length > 2 * SMALL_RESULT => self.try_reserve(length),
            _ => self.change(|others| others.admits_small(length).then_some(Usage::small(length))),
        }
    }

    /// Moves what this holds to a message for a client, where it counts until the last of that is written.
    pub fn attach_to(&self, mut message: Rope) -> Rope {
        if self.bytes() == 0 {
            return message;
        }
        let (hold, mut counted) = (Arc::new(self.budget.hold(&self.caller)), Rope::default());
        *hold.usage.lock() = std::mem::take(&mut *self.usage.lock());
        while let Some(mut rest) = message.pop() {
            while !rest.is_empty() {
                let bytes = rest.split_to(rest.len().min(PIECE));
                counted.piece(Bytes::from_owner(Counted { bytes, _hold: Unwritten(hold.clone()) }));
            }
        }
        counted
    }

    fn try_grow(&self, size: usize) -> bool {
        let whole = size.max(self.budget.max_message);
        self.usage.lock().whole >= size
            || self.change(|others| match others.admits_part(size) {
                true => Some(Usage::open(size)),
                false => others.admits_whole(whole).then_some(Usage::whole(whole)),
            })
    }

    async fn wait(&self, attempt: impl Fn() -> bool) {
        loop {
            let freed = pin!(self.budget.freed.notified());
            self.is_waiting.store(!attempt(), Ordering::Relaxed);
            if !self.is_waiting() {
                return;
            }
            freed.await;
        }
    }

    /// Takes on the usage that `decide` returns, if it returns one.
    fn change(&self, decide: impl FnOnce(Others) -> Option<Usage>) -> bool {
        let mut state = self.budget.state.lock();
        let (before, own) =
            (*self.usage.lock(), state.callers.get(&self.caller).copied().unwrap_or_default());
        let (total, of_caller) = (state.total.usage - before, own.usage - before);
        let Some(after) = decide(Others { limit: state.limit, total, of_caller }) else { return false };
        (*self.usage.lock(), state.total.usage) = (after, total + after);
        match of_caller + after {
            usage if usage.bytes == 0 => state.callers.remove(&self.caller),
            usage => state.callers.insert(self.caller.clone(), Account { usage, ..own }),
        };
        drop(state);
        if after.bytes < before.bytes || after.whole < before.whole {
            self.budget.freed.notify_waiters();
        }
        true
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.usage.get_mut().bytes > 0 {
            self.release();
        }
    }
}

impl Drop for Unwritten {
    fn drop(&mut self) {
        if self.0.bytes() > PIECE {
            let mut state = self.0.budget.state.lock();
            state.total.pieces_read += 1;
            state.callers.get_mut(&self.0.caller).into_iter().for_each(|own| own.pieces_read += 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_caller_that_has_had_its_share_leaves_room_for_another() {
        let (budget, alice, bob) = (Budget::start(64 * MIB, 32 * MIB), "alice".into(), "bob".into());
        let holds = [budget.hold(&alice), budget.hold(&alice), budget.hold(&bob)];
        assert_eq!(holds.each_ref().map(|hold| hold.try_reserve(30 * MIB)), [true, false, true]);
        drop(holds);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn results_of_any_sizes_all_end_within_the_limit_and_one_message() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (limit, max) = (random.usize(4..32) * MIB, 4 * MIB);
            let budget = Budget::start(limit, max);
            let mut caller = || Arc::from(random.u8(..4).to_string());
            let requests = [(); 8].map(|()| budget.hold(&caller()));
            let results = [(); 40].map(|()| budget.hold(&caller()));
            requests.iter().for_each(|hold| _ = hold.take_request(random.usize(..max), 0, true));
            let mut reading = Vec::from(results.map(|hold| (hold, SMALL_RESULT, random.usize(MIB..=max))));
            while !reading.is_empty() {
                let mut has_moved = false;
                random.shuffle(&mut reading);
                reading.retain_mut(|(hold, size, length)| {
                    let next = (*size + random.usize(1..MIB)).min(*length);
                    let is_done = *size == *length;
                    if is_done || hold.try_grow(next) {
                        (*size, has_moved) = (next, true);
                    }
                    assert!(budget.used() <= limit + max, "seed {seed}");
                    !is_done
                });
                assert!(has_moved, "seed {seed}: every result waits");
            }
        }
    }
}

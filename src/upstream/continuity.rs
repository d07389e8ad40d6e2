//! Remembers which session last served each caller, so that a caller is told when the state in it is lost.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use super::workspace::Owner;

/// The pairs of a caller and an upstream that were used least are forgotten first.
const REMEMBERED: usize = 200_000;
/// For how long after a caller's home was lost, its first result from each upstream says so.
const MOVED_FOR: Duration = Duration::from_secs(3600);

/// It outlasts reloads, which replace upstreams.
pub struct Continuity {
    served_by: Cache<u64, Arc<SessionRecord>, quick_cache::UnitWeighter, foldhash::fast::RandomState>,
    moved: Cache<Arc<str>, Instant>,
    hasher: foldhash::fast::RandomState,
}

/// What is remembered of one session or process, also after its end.
pub struct SessionRecord {
    serial: u64,
    /// A hash of its upstream's name, and one of that name and its owner.
    upstream: u64,
    owner: u64,
    end: OnceLock<Loss>,
}

#[derive(Debug, Clone, Copy)]
pub enum Loss {
    Evicted,
    Idle,
    Exited,
    Hung,
    Forgotten,
    Replaced,
    Moved,
    HomeLost,
}

impl Default for Continuity {
    fn default() -> Self {
        let weights = quick_cache::UnitWeighter;
        Self {
            served_by: Cache::with(
                REMEMBERED,
                REMEMBERED as u64,
                weights,
                Default::default(),
                Default::default(),
            ),
            moved: Cache::new(REMEMBERED),
            hasher: Default::default(),
        }
    }
}

impl Continuity {
    /// Notes that the gateway's replica which held this caller's sessions has gone.
    pub fn lose_home(&self, caller: &Arc<str>) {
        self.moved.insert(caller.clone(), Instant::now());
    }

    /// Notes that a client of `caller` gets a result from `session`. Says why, if the last one that the client or its
    /// caller got came from a session that it has lost.
    pub fn serve(&self, caller: &str, client: Option<u128>, session: &Arc<SessionRecord>) -> Option<Loss> {
        let swap = |client: Option<u128>, scope: u64| {
            let key = self.hasher.hash_one((scope, caller, client));
            let before = self.served_by.get(&key);
            if before.as_ref().is_none_or(|before| before.serial < session.serial) {
                self.served_by.insert(key, session.clone());
            }
            before
        };
        let cause = |before: Arc<SessionRecord>| {
            (before.serial < session.serial).then(|| before.end.get().copied().unwrap_or(Loss::Replaced))
        };
        let of_client = swap(client, session.owner);
        if of_client.as_ref().is_some_and(|before| before.serial >= session.serial) {
            return None;
        }
        let (of_caller, in_other_workspace) =
            client.map(|_| (swap(None, session.owner), swap(client, session.upstream))).unwrap_or_default();
        match of_client.or(of_caller) {
            Some(before) => cause(before),
            None if in_other_workspace.is_some() => Some(Loss::Moved),
            None => self.moved.get(caller).filter(|at| at.elapsed() < MOVED_FOR).map(|_| Loss::HomeLost),
        }
    }
}

impl SessionRecord {
    pub(super) fn begin(upstream: &str, owner: &Owner) -> Arc<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let (upstream, owner) = (HASHER.hash_one(upstream), HASHER.hash_one((upstream, owner)));
        Arc::new(Self {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            upstream,
            owner,
            end: OnceLock::new(),
        })
    }

    /// The first cause stands.
    pub(super) fn ends(&self, cause: Loss) {
        self.end.get_or_init(|| cause);
    }
}

impl Loss {
    /// Completes the sentence "The session ended because …".
    pub fn cause(self) -> &'static str {
        match self {
            Self::Evicted => "its place was needed for another (max_sessions)",
            Self::Idle => "it was idle for too long (idle_timeout)",
            Self::Exited => "the server exited",
            Self::Hung => "the server hung",
            Self::Forgotten => "the server forgot it",
            Self::Replaced => "the server failed, or its settings or your credentials changed",
            Self::Moved => "your roots or your project changed",
            Self::HomeLost => "the replica of the gateway that held your sessions stopped",
        }
    }
}

//! Each caller has one home: the replica that holds its upstream sessions, processes and listening streams.
//!
//! The first replica to need a caller's home claims it, by asking all the others. Of two claims the one of lower
//! [`Rank`] stands, and whichever side learns of both gives way or says so. A home is kept until its replica goes or
//! its caller has long been idle.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dashmap::DashMap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{CLAIM, Cluster, Lost, NOTICE_WAIT, Replica, ReplicaId};
use crate::store::unix_time;

#[derive(Default)]
pub(super) struct Homes(DashMap<Arc<str>, Arc<Entry>, foldhash::fast::RandomState>);

pub enum Home {
    Here,
    At(Arc<Replica>),
}

#[derive(SmartDefault)]
struct Entry {
    #[default(Mutex::new((State::Unknown, Instant::now())))]
    state: Mutex<(State, Instant)>,
    claiming: tokio::sync::Mutex<()>,
    /// Whether another replica is or was the home. It shows a loss while Redis cannot.
    was_elsewhere: AtomicBool,
    /// Whether this replica took over from a home that died or left, and the caller has yet to hear of it.
    has_lost_home: AtomicBool,
}

enum State {
    Unknown,
    /// With the epoch in which all the others were last asked.
    Claimed {
        rank: Rank,
        confirmed: Option<u64>,
    },
    At(Arc<Replica>),
}

/// An established home goes before a new claim. Of two, the one used last has the state that the caller knows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Rank {
    is_new: bool,
    used_ms: Reverse<u64>,
    replica: ReplicaId,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Claim {
    caller: Arc<str>,
    rank: Rank,
}

impl Cluster {
    /// It fails while a replica that may be the home is alive but does not answer.
    pub async fn home(&self, caller: &Arc<str>) -> Result<Home, Lost> {
        let entry = self.entry(caller);
        let home = self.find(caller, &entry).await;
        if let State::Claimed { rank, confirmed: Some(_) } = &mut entry.state.lock().0 {
            rank.used_ms = now_ms();
        }
        home
    }

    /// Whether the caller's home is another replica. Asking is no use of this one.
    pub async fn has_moved(&self, caller: &Arc<str>) -> bool {
        matches!(self.find(caller, &self.entry(caller)).await, Ok(Home::At(_)))
    }

    /// Whether this replica became the caller's home after an earlier one died or left. It is true once for each loss.
    pub fn take_lost_home(&self, caller: &str) -> bool {
        self.homes.0.get(caller).is_some_and(|entry| entry.has_lost_home.swap(false, Ordering::Relaxed))
    }

    /// Notes that `replica` is not the caller's home after all.
    pub fn forget_home(&self, caller: &str, replica: &Replica) {
        if let Some(entry) = self.homes.0.get(caller) {
            let (state, _) = &mut *entry.state.lock();
            if matches!(state, State::At(home) if home.id == replica.id) {
                *state = State::Unknown;
            }
        }
    }

    /// Forgets the homes of callers who have been idle for `limit`.
    pub fn sweep(&self, limit: Duration) {
        self.homes
            .0
            .retain(|_, entry| Arc::strong_count(entry) > 1 || entry.state.lock().1.elapsed() < limit);
    }

    /// Answers another's claim with a better one, or gives way.
    pub(super) fn contest(&self, claim: Claim) -> Option<Rank> {
        let entry = self.homes.0.get(&claim.caller).filter(|_| !self.is_leaving())?;
        let (state, _) = &mut *entry.state.lock();
        match state {
            State::Claimed { rank, .. } if *rank < claim.rank => return Some(*rank),
            State::Claimed { .. } => self.give_way(&claim.caller, state, State::Unknown),
            _ => {}
        }
        None
    }

    fn entry(&self, caller: &Arc<str>) -> Arc<Entry> {
        let known = self.homes.0.get(caller).map(|entry| entry.clone());
        known.unwrap_or_else(|| self.homes.0.entry(caller.clone()).or_default().clone())
    }

    async fn find(&self, caller: &Arc<str>, entry: &Entry) -> Result<Home, Lost> {
        match self.known(entry) {
            Some(home) => Ok(home),
            None => Box::pin(self.claim(caller, entry)).await,
        }
    }

    /// What a former home holds is out of date, and must not come back if the caller does.
    fn give_way(&self, caller: &Arc<str>, state: &mut State, next: State) {
        if let State::Claimed { confirmed: Some(_), .. } = std::mem::replace(state, next) {
            (self.moved)(caller);
        }
    }

    fn known(&self, entry: &Entry) -> Option<Home> {
        let (state, used) = &mut *entry.state.lock();
        *used = Instant::now();
        match state {
            State::Claimed { confirmed, .. } if *confirmed == Some(self.epoch()) => Some(Home::Here),
            State::At(home) if !home.is_leaving() => Some(Home::At(home.clone())),
            _ => None,
        }
    }

    async fn claim(&self, caller: &Arc<str>, entry: &Entry) -> Result<Home, Lost> {
        let _turn = entry.claiming.lock().await;
        self.joined.cancelled().await;
        loop {
            if let Some(home) = self.known(entry) {
                return Ok(home);
            }
            let (epoch, mut others) = (self.epoch(), self.others().await);
            others.retain(|other| !other.is_leaving());
            let claim = Claim { caller: caller.clone(), rank: entry.state.lock().0.claim(self.id) };
            let (better, is_in_doubt) = self.ask_others(&claim, others).await;
            let is_arriving = claim.rank.is_new && better.is_none() && !is_in_doubt;
            let follows_a_loss = is_arriving
                && (entry.was_elsewhere.load(Ordering::Relaxed) || self.last_home_is_gone(caller).await);

            match (better, &mut entry.state.lock().0) {
                (Some(home), state) => {
                    entry.was_elsewhere.store(true, Ordering::Relaxed);
                    self.give_way(caller, state, State::At(home));
                    continue;
                }
                (None, state) if is_in_doubt && claim.rank.is_new => {
                    *state = State::Unknown;
                    return Err(Lost::Unreachable);
                }
                (None, State::Claimed { rank, confirmed, .. }) => {
                    entry.was_elsewhere.store(false, Ordering::Relaxed);
                    entry.has_lost_home.fetch_or(follows_a_loss, Ordering::Relaxed);
                    (rank.is_new, *confirmed) = (false, Some(epoch))
                }
                // It gave way meanwhile, and the next round finds out to whom.
                (None, _) => continue,
            }
            if is_arriving {
                self.mark_homes(std::slice::from_ref(caller)).await;
            }
        }
    }

    /// The replica with the best of the better claims, and whether one that may have such a claim gave no answer.
    async fn ask_others(&self, claim: &Claim, others: Vec<Arc<Replica>>) -> (Option<Arc<Replica>>, bool) {
        let ask =
            async |other: Arc<Replica>| (self.ask_at::<Option<Rank>>(&other, CLAIM, claim).await, other);
        let mut answers: FuturesUnordered<_> = others.into_iter().map(ask).collect();
        let (mut better, mut is_in_doubt) = (Vec::new(), false);
        // A replica that hangs must hold up no caller who has a home elsewhere.
        let gathering = async {
            while let Some((answer, other)) = answers.next().await {
                is_in_doubt |= answer.is_err_and(|lost| lost != Lost::Gone);
                better.extend(answer.ok().flatten().map(|rank| (rank, other)));
                if better.last().is_some_and(|(rank, _)| !rank.is_new) {
                    break;
                }
            }
        };
        match claim.rank.is_new {
            true => gathering.await,
            false => drop(tokio::time::timeout(NOTICE_WAIT, gathering).await),
        }
        (better.into_iter().min_by_key(|(rank, _)| *rank).map(|(_, home)| home), is_in_doubt)
    }
}

impl Homes {
    /// The callers whose home this replica is.
    pub fn local_callers(&self) -> Vec<Arc<str>> {
        let is_here =
            |entry: &Entry| matches!(entry.state.lock().0, State::Claimed { confirmed: Some(_), .. });
        self.0.iter().filter(|entry| is_here(entry)).map(|entry| entry.key().clone()).collect()
    }
}

impl State {
    fn claim(&mut self, replica: ReplicaId) -> Rank {
        if let Self::Claimed { rank, .. } = self {
            return *rank;
        }
        let rank = Rank { is_new: true, used_ms: now_ms(), replica };
        *self = Self::Claimed { rank, confirmed: None };
        rank
    }
}

fn now_ms() -> Reverse<u64> {
    Reverse(unix_time().as_millis() as u64)
}

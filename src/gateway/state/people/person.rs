//! What this replica knows of one caller's accounts: which are connected, and what each lists.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::listings::{Listed, Listings, OwnListing};
use crate::access::Caller;
use crate::catalog::Listing;
use crate::gateway::incoming::{Reader, principal};
use crate::gateway::state::overlay::OverlayKey;
use crate::upstream::credentials::Standing;
use crate::upstream::{Backoff, Error, Upstream};

/// After this long, requests go on with the shared listing, and the caller's streams announce the account's own.
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const RETRY_PART_AFTER: Duration = Duration::from_secs(60);
/// The store's feed says when an account is connected, so this only bounds what a lost notice can do.
const UNCONNECTED_FOR: Duration = Duration::from_hours(1);
/// However often a server says that its lists have changed, they are read no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Person {
    pub(super) state: Mutex<State>,
    /// Raised when an account has changed, or a reading has ended.
    pub changed: watch::Sender<()>,
}

pub(super) struct State {
    slots: Vec<Slot>,
    pub used: Instant,
    /// Cleared by any change of a slot.
    pub choice: Option<Choice>,
}

/// Which catalog the person has under one shared snapshot.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub serial: u64,
    /// Absent for the shared catalog.
    pub overlay: Option<OverlayKey>,
    /// From then on, a request must look at the slots again.
    pub until: Instant,
}

/// One account.
struct Slot {
    upstream: Arc<str>,
    fingerprint: u64,
    /// The last good one. It outlasts a failure, since clients keep their lists too.
    listing: Option<Listed>,
    /// How the last reading ended. Absent if none has since the account changed.
    outcome: Option<Outcome>,
    /// When the reading that is under way began.
    reading: Option<Instant>,
    read: Instant,
    due: Instant,
    /// Whether the last reading has failed, or the lists have changed since it began.
    is_urgent: bool,
}

enum Found {
    Unconnected,
    /// With no listing, if the upstream's kind lists the same for everyone.
    Connected(Option<Listed>),
}

/// Whether the account is connected and works.
pub type Outcome = Result<bool, Error>;

impl Default for Person {
    fn default() -> Self {
        let state = State { slots: Vec::new(), used: Instant::now(), choice: None };
        Self { state: state.into(), changed: watch::Sender::new(()) }
    }
}

impl Person {
    /// Starts the readings that are due.
    pub(super) fn read_due<'a>(
        self: &Arc<Self>,
        upstreams: impl Iterator<Item = &'a Arc<Upstream>>,
        Reader { caller, headers }: Reader<'_>,
        listings: &'static Listings,
    ) {
        let (mut state, now) = (self.state.lock(), Instant::now());
        let mut before = std::mem::take(&mut state.slots);
        for upstream in upstreams {
            let known = before.iter().position(|slot| slot.is_of(upstream));
            let mut slot = known.map_or_else(|| Slot::new(upstream, now), |at| before.swap_remove(at));
            if slot.reading.is_none() && slot.due <= now {
                (slot.reading, slot.due, slot.is_urgent) = (Some(now), now + UNCONNECTED_FOR, false);
                let (person, upstream) = (self.clone(), upstream.clone());
                let (caller, headers) = (caller.clone(), headers.cloned());
                let before = slot.listing.clone();
                tokio::spawn(async move {
                    let found = read(&upstream, &caller, headers.as_ref(), listings, before).await;
                    if let Some(error) = found.as_ref().err().filter(|error| !error.wants_account) {
                        let (upstream, caller, reason) = (&**upstream.name(), &*caller.id, &error.detail);
                        tracing::warn!(upstream, caller, reason, "an account's tools cannot be listed");
                    }
                    person.take(&upstream, now, found);
                });
            }
            state.slots.push(slot);
        }
        state.used = now;
    }

    /// Waits a little for the readings of the upstreams that matter. Unless it `wants_news`, an earlier one will do.
    pub(super) async fn until_read(&self, matters: impl Fn(&str) -> bool, wants_news: bool) {
        let mut changed = self.changed.subscribe();
        loop {
            let is_awaited = |slot: &&Slot| (wants_news || slot.outcome.is_none()) && matters(&slot.upstream);
            let latest =
                self.state.lock().slots.iter().filter(is_awaited).filter_map(|slot| slot.reading).max();
            let Some(began) = latest else { return };
            if timeout_at(began + PATIENCE, changed.changed()).await.is_err() {
                return;
            }
        }
    }

    /// How the reading of this account ended, if none is under way or due because the account has changed.
    pub(super) fn outcome(&self, upstream: &str) -> Option<Outcome> {
        let state = self.state.lock();
        state.slots.iter().find(|slot| *slot.upstream == *upstream && slot.reading.is_none())?.outcome.clone()
    }

    /// Drops what is known of one account, or of all.
    pub(super) fn forget(&self, upstream: Option<&str>) {
        self.change(upstream, |slot| (slot.outcome, slot.reading, slot.due) = (None, None, Instant::now()));
    }

    /// Has an account read again, since its lists may have changed.
    pub(super) fn doubt(&self, upstream: &str) {
        self.change(Some(upstream), |slot| {
            (slot.due, slot.is_urgent) = (slot.due.min(slot.read + SHORTEST_PAUSE), true)
        });
    }

    /// Has an account read as soon as may be. Only the store is asked about one that is not connected, so that needs no pause.
    pub(super) fn hurry(&self, upstream: &str) {
        self.change(Some(upstream), |slot| {
            let pause = if matches!(slot.outcome, Some(Ok(false))) { Duration::ZERO } else { SHORTEST_PAUSE };
            if slot.reading.is_none() {
                (slot.outcome, slot.due) = (None, slot.due.min(slot.read + pause));
            }
        });
    }

    /// Returns when a reading is due that must not wait for the next request: it has failed, or there is news.
    pub async fn until_due(&self) {
        let is_urgent = |slot: &&Slot| slot.reading.is_none() && (slot.outcome.is_none() || slot.is_urgent);
        let due = self.state.lock().slots.iter().filter(is_urgent).map(|slot| slot.due).min();
        match due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
    }

    fn take(&self, upstream: &Upstream, began: Instant, found: Result<Found, Error>) {
        self.change(Some(upstream.name()), |slot| {
            // The account has changed since this reading began.
            if slot.reading != Some(began) {
                return;
            }
            let pause = match &found {
                Ok(Found::Unconnected) => UNCONNECTED_FOR,
                Ok(Found::Connected(Some(listed))) if !listed.is_whole => {
                    RETRY_PART_AFTER.min(upstream.config().refresh)
                }
                Err(error) if !error.wants_account => RETRY_AFTER,
                _ => upstream.config().refresh,
            };
            (slot.reading, slot.read) = (None, Instant::now());
            slot.due = slot.read
                + if slot.is_urgent { SHORTEST_PAUSE } else { Backoff::jitter(pause.min(UNCONNECTED_FOR)) };
            slot.is_urgent |= found.as_ref().is_err_and(|error| !error.is_lasting);
            (slot.outcome, slot.listing) = match &found {
                Ok(Found::Unconnected) => (Some(Ok(false)), None),
                Ok(Found::Connected(listing)) => (Some(Ok(true)), listing.clone()),
                Err(error) => (Some(Err(error.clone())), slot.listing.take()),
            };
        });
    }

    fn change(&self, upstream: Option<&str>, change: impl FnMut(&mut Slot)) {
        let mut state = self.state.lock();
        state
            .slots
            .iter_mut()
            .filter(|slot| upstream.is_none_or(|name| *slot.upstream == *name))
            .for_each(change);
        state.choice = None;
        drop(state);
        self.changed.send_replace(());
    }
}

impl State {
    pub fn listing(&self, upstream: &Upstream) -> Option<&Arc<OwnListing>> {
        self.slots.iter().find(|slot| slot.is_of(upstream))?.listing.as_ref().map(|listed| &listed.catalog)
    }

    /// By upstream.
    pub fn resources(&self) -> Vec<(Arc<str>, Arc<Listing>)> {
        let of = |slot: &Slot| {
            Some((slot.upstream.clone(), slot.listing.as_ref()?.resources.as_ref()?.listing.clone()))
        };
        self.slots.iter().filter_map(of).collect()
    }

    /// Until when requests need neither start a reading nor wait for one. There are to be `count` slots.
    pub fn quiet_until(&self, count: usize) -> Instant {
        let now = Instant::now();
        let quiet = |slot: &Slot| match slot.reading {
            Some(began) if slot.outcome.is_none() && now < began + PATIENCE => now,
            Some(_) => now + UNCONNECTED_FOR,
            None => slot.due,
        };
        self.slots.iter().map(quiet).min().filter(|_| self.slots.len() == count).unwrap_or(now)
    }
}

impl Slot {
    fn new(upstream: &Upstream, now: Instant) -> Self {
        let (upstream, fingerprint) = (upstream.name().clone(), upstream.config().fingerprint);
        Self {
            upstream,
            fingerprint,
            listing: None,
            outcome: None,
            reading: None,
            read: now,
            due: now,
            is_urgent: false,
        }
    }

    fn is_of(&self, upstream: &Upstream) -> bool {
        self.upstream == *upstream.name() && self.fingerprint == upstream.config().fingerprint
    }
}

async fn read(
    upstream: &Upstream,
    caller: &Caller,
    headers: Option<&HeaderMap>,
    listings: &Listings,
    before: Option<Listed>,
) -> Result<Found, Error> {
    let Some(account) = upstream.account(&caller.id) else { return Ok(Found::Unconnected) };
    let unread = |error| {
        Error::unavailable(format!(
            "has no token for this caller, because the store cannot be read ({error})"
        ))
    };
    if account.standing().await.map_err(unread)? == Standing::Unconnected {
        return Ok(Found::Unconnected);
    }
    let lists = upstream.list_for(&principal(caller, headers)).await.map_err(Error::before_sending)?;
    let Some(lists) = lists else { return Ok(Found::Connected(None)) };
    Ok(Found::Connected(Some(listings.admit(upstream, lists, before).await?)))
}

//! Gives each caller the catalog that fits their own accounts.
//!
//! A caller's accounts are read at their first request, and again when they change or are due. What one account lists
//! never enters the shared catalog, so nobody sees a name that only another's account has.

mod building;
mod listings;
mod person;

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use dashmap::DashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use self::building::Builder;
use self::listings::{Listings, OwnListing};
pub use self::person::Person;
use self::person::{Choice, Outcome};
use super::overlay::Overlays;
use super::snapshot::Snapshot;
use crate::catalog::{Listing, Server};
use crate::gateway::incoming::Reader;
use crate::pace::Pace;
use crate::telemetry::Metrics;

const IDLE_TIME: Duration = Duration::from_mins(30);
/// Beyond either of these, the callers who have been idle longest are forgotten, and read again when they return.
const MAX_PEOPLE: usize = 50_000;
const MAX_LISTED_BYTES: usize = 256 << 20;

#[derive(Default)]
pub struct People {
    known: DashMap<Arc<str>, Arc<Person>, foldhash::fast::RandomState>,
    listings: Listings,
    pace: Pace,
    /// Held during a build, so that overlays take one thread at most.
    turn: tokio::sync::Mutex<()>,
    builder: Mutex<Builder>,
    /// Raised when an overlay has been built.
    pub built: Notify,
}

/// What a request finds without waiting.
pub enum Found {
    Shared,
    Overlay(Arc<Snapshot>),
}

impl People {
    /// `None` if the caller's catalog must be prepared first. With `is_fresh`, that is so if a reading is due.
    pub fn find(&self, overlays: &Overlays<Snapshot>, caller: &str, is_fresh: bool) -> Option<Found> {
        let choice = {
            let (person, now) = (self.known.get(caller)?, Instant::now());
            let mut state = person.state.lock();
            state.used = now;
            state
                .choice
                .filter(|choice| choice.serial == overlays.serial && (!is_fresh || now < choice.until))?
        };
        choice.overlay.map_or(Some(Found::Shared), |key| Some(Found::Overlay(overlays.built.get(&key)?.0)))
    }

    /// Whoever holds the result keeps it from being forgotten.
    pub fn person(&self, caller: &Arc<str>) -> Arc<Person> {
        self.known.entry(caller.clone()).or_default().clone()
    }

    /// Starts the readings that are due, and waits a little for those of the upstreams that matter.
    pub async fn read(
        &'static self,
        shared: &Snapshot,
        reader: Reader<'_>,
        matters: impl Fn(&str) -> bool,
        wants_news: bool,
    ) {
        let person = self.person(&reader.caller.id);
        person.read_due(shared.account_upstreams(), reader, &self.listings);
        person.until_read(matters, wants_news).await;
    }

    /// Reads one account afresh, and waits for as long as that takes.
    pub async fn read_again(&'static self, shared: &Snapshot, reader: Reader<'_>, upstream: &str) -> Outcome {
        let person = self.person(&reader.caller.id);
        person.hurry(upstream);
        let mut changed = person.changed.subscribe();
        while shared.account_upstreams().any(|known| **known.name() == *upstream) {
            person.read_due(shared.account_upstreams(), reader, &self.listings);
            if let Some(outcome) = person.outcome(upstream) {
                return outcome;
            }
            tokio::select! { _ = changed.changed() => {}, () = person.until_due() => {} }
        }
        Ok(false)
    }

    /// The caller's catalog, by what has been read so far.
    pub async fn catalog(
        &'static self,
        shared: Arc<Snapshot>,
        caller: &Arc<str>,
        metrics: &'static Metrics,
    ) -> Arc<Snapshot> {
        let Some(overlays) = shared.overlays.clone() else { return shared };
        let (own, key) = {
            let (person, servers) = (self.person(caller), &overlays.ingredients.servers);
            let mut state = person.state.lock();
            let own: Vec<(usize, Arc<OwnListing>)> =
                Vec::from_iter(servers.iter().filter_map(|(at, listed)| {
                    let server = &shared.directory.catalog.servers[*at];
                    let own = state
                        .listing(&server.upstream)
                        .filter(|own| !adds_nothing(&own.listing, server, listed))?;
                    Some((*at, own.clone()))
                }));
            let mut hasher = Context::new(&SHA256);
            own.iter().for_each(|(_, own)| hasher.update(&own.digest));
            let overlay = (!own.is_empty()).then(|| listings::finish(hasher));
            state.choice =
                Some(Choice { serial: overlays.serial, overlay, until: state.quiet_until(servers.len()) });
            (own, overlay)
        };
        let Some(key) = key else { return shared };
        let build = async {
            let (_turn, shared) = (self.turn.lock().await, shared.clone());
            let ingredients = overlays.ingredients.clone();
            let built =
                spawn_blocking(move || self.builder.lock().build(&shared, &ingredients, &own, metrics))
                    .await?;
            let tools = built.handles.len();
            Ok::<_, tokio::task::JoinError>((Arc::new(built), tools))
        };
        let is_new = !overlays.built.contains_key(&key);
        let built = overlays.built.get_or_insert_async(&key, build).await;
        if is_new {
            self.built.notify_one();
        }
        built.map_or(shared, |(overlay, _)| overlay)
    }

    /// Whether the caller's account is connected, as far as is known without asking.
    pub fn is_connected(&self, caller: &str, upstream: &str) -> Option<bool> {
        self.known.get(caller)?.outcome(upstream)?.ok()
    }

    /// The resources that the caller's own accounts list, by upstream.
    pub fn resources(&self, caller: &str) -> Vec<(Arc<str>, Arc<Listing>)> {
        self.known.get(caller).map(|person| person.state.lock().resources()).unwrap_or_default()
    }

    /// Hears that a caller has connected or disconnected an account.
    pub fn forget_account(&self, caller: &str, upstream: &str) {
        self.known.get(caller).inspect(|person| person.forget(Some(upstream)));
    }

    pub fn forget_all_accounts(&self) {
        self.known.iter().for_each(|person| person.forget(None));
    }

    /// Hears that the lists of a caller's account may have changed.
    pub fn doubt(&self, caller: &str, upstream: &str) {
        self.known.get(caller).inspect(|person| person.doubt(upstream));
    }

    pub fn sweep(&self) {
        let mut limit = IDLE_TIME;
        while (self.listings.sweep() > MAX_LISTED_BYTES || self.known.len() > MAX_PEOPLE)
            && limit.as_secs() > 0
        {
            limit /= 2;
            self.forget_idle(limit);
        }
        if self.pace.is_due(self.known.len()) {
            self.forget_idle(IDLE_TIME);
        }
    }

    fn forget_idle(&self, limit: Duration) {
        let now = Instant::now();
        self.known
            .retain(|_, person| Arc::strong_count(person) > 1 || now - person.state.lock().used < limit);
    }
}

/// Whether the shared catalog serves an account as well as its own listing would. The operator's templates are shown to nobody else.
fn adds_nothing(own: &Listing, shared: &Server, listed: &Option<Arc<Listing>>) -> bool {
    own.templates.is_empty()
        && !shared.awaits_check()
        && listed.as_ref().is_some_and(|listed| listed.same_as(own))
}

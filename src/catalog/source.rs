//! Follows one upstream in the background and keeps its last good listing.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::listing::Listing;
use super::listing_account;
use super::saved::SavedListing;
use super::status::{Stage, Status, Vouched};
use super::upkeep::Upkeep;
use crate::upstream::{Backoff, Error, ErrorKind, Lists, Opening, Origin, Reading, Upstream};

/// A server that calls its lists stale at once is still not asked more often than this.
const SHORTEST_FRESHNESS: Duration = Duration::from_secs(30);
/// The longest pause between readings that notices ask for and that find nothing new.
const LONGEST_FLOOR: Duration = Duration::from_secs(5);
const LOGIN_POLL: Duration = Duration::from_secs(2);

pub struct Source {
    pub upstream: Arc<Upstream>,
    /// Cancelled when it has left the config.
    pub retired: CancellationToken,
    status: Mutex<Status>,
    /// When the last reading began whose tools have come or failed.
    tools_read: watch::Sender<Option<Instant>>,
    saved: Option<Arc<SavedListing>>,
    /// Whether it has the sessions of the source that it replaced, and so differs from that only in what it admits.
    is_reconfigured: bool,
    /// Cancelled once a request waits for its listing.
    wanted: CancellationToken,
    /// Whether a call waits for the listing to be checked, so that the next reading may start a child.
    is_check_wanted: AtomicBool,
    /// Ends the pause between two readings, for such a call.
    hurry: Notify,
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Same,
    Changed,
    /// The tools could not be read, so the upstream counts as down.
    Failed(ErrorKind),
}

impl Source {
    /// Until it has read its own, it offers what the one that it `replaces` did, as far as its settings allow.
    pub fn new(upstream: Upstream, replaces: Option<&Self>) -> Self {
        let old = replaces.map(Self::status).unwrap_or_default();
        let is_reconfigured = replaces.is_some_and(|old| old.upstream.shares_sessions(&upstream));
        let status = Status {
            is_inherited: old.listing.is_some(),
            listing: old.listing.map(|old| Arc::new(old.readmit(&upstream))),
            is_unchecked: old.is_unchecked,
            vouched: if is_reconfigured { old.vouched } else { Vouched::default() },
            ..Status::default()
        };
        let upstream = Arc::new(upstream);
        Self {
            saved: SavedListing::of(&upstream),
            is_reconfigured,
            wanted: CancellationToken::new(),
            is_check_wanted: AtomicBool::new(false),
            hurry: Notify::new(),
            upstream,
            retired: CancellationToken::new(),
            status: status.into(),
            tools_read: watch::Sender::default(),
        }
    }

    pub fn status(&self) -> Status {
        let (mut status, outages) = (self.status.lock().clone(), self.upstream.outages());
        if let Some(last) = outages.iter().max_by_key(|outage| outage.probed) {
            status.last_error = status.last_error.max(Some((last.probed, last.cause.clone())));
            if outages.len() == self.upstream.node_count() {
                status.error.get_or_insert_with(|| last.cause.clone());
            }
        }
        status
    }

    /// Runs until it is dropped. `changed` is raised on a new listing and on the first failure.
    pub async fn follow(self: Arc<Self>, changed: Arc<Notify>, upkeep: Upkeep) {
        let accounts = async {
            self.upstream.until_it_takes_accounts().await;
            changed.notify_one();
        };
        self.upstream.recall_accounts().await;
        tokio::join!(self.keep_listing(&changed, upkeep), self.upstream.keep_breakers(), accounts);
    }

    /// Notes that a request waits for its listing.
    pub fn want(&self) {
        self.wanted.cancel();
    }

    /// Has the tools read again. Returns the listing once a reading that began after this call has them, or has failed.
    pub async fn relist(&self) -> Option<Arc<Listing>> {
        let (asked, mut readings) = (Instant::now(), self.tools_read.subscribe());
        self.upstream.stale().notify_one();
        drop(readings.wait_for(|began| began.is_some_and(|began| began >= asked)).await);
        self.status().listing
    }

    /// Has the listing checked now, unless it is vouched for. Returns once the upstream has listed its tools, or this source
    /// has left the config.
    pub async fn check(&self) -> Result<(), Error> {
        let (asked, mut readings) = (Instant::now(), self.tools_read.subscribe());
        if !self.is_vouched() {
            self.is_check_wanted.store(true, Relaxed);
            self.hurry.notify_one();
            self.upstream.stale().notify_one();
            self.upstream.recovered().notify_one();
        }
        let read = readings.wait_for(|began| self.is_vouched() || began.is_some_and(|began| began >= asked));
        if self.retired.run_until_cancelled(read).await.is_none() || self.is_vouched() {
            return Ok(());
        }
        match self.status() {
            Status { is_unchecked: false, error: Some(error), .. } => Err(Error::unavailable(error)),
            _ => Err(self.upstream.why_unlisted()),
        }
    }

    fn is_vouched(&self) -> bool {
        self.status.lock().vouched.holds(&self.upstream)
    }

    /// The catalog also notes what is vouched for.
    fn vouch(&self, vouched: Vouched, changed: &Notify) {
        if std::mem::replace(&mut self.status.lock().vouched, vouched) != vouched {
            changed.notify_one();
        }
    }

    /// Serves the saved listing, if there is one. Says when that was read.
    async fn restore(&self) -> Option<SystemTime> {
        let inherited = self.status().listing.filter(|_| self.is_reconfigured);
        // A URL is about to be read on its open session.
        if inherited.is_some() && !self.upstream.is_child() {
            return None;
        }
        let saved = self.saved.as_ref()?.load().await?;
        let read = SystemTime::now().checked_sub(saved.age()).unwrap_or(SystemTime::UNIX_EPOCH);
        self.upstream.recall(&saved.lists);
        let lists = match &inherited {
            // Only the tools depend on the settings, and the other lists may have more than is saved.
            Some(old) => Lists { tools: saved.lists.tools, ..Lists::unchanged(old.profile.clone()) },
            None => saved.lists,
        };
        let listing = Listing::updated(inherited.as_deref(), &self.upstream, lists).await.ok()?;
        self.log_faults(&listing);
        let mut status = self.status.lock();
        status.is_unchecked |= inherited.is_none();
        (status.listing, status.is_inherited) = (Some(Arc::new(listing)), false);
        Some(read)
    }

    /// Returns once the first reading is due, with the time at which the lists were last read in full.
    async fn begin(&self, changed: &Notify, upkeep: Upkeep) -> Option<SystemTime> {
        let read = if upkeep == Upkeep::Fresh { None } else { self.restore().await };
        let is_dormant = upkeep == Upkeep::Dormant && read.is_none();
        self.status.lock().stage = if is_dormant { Stage::Dormant } else { Stage::Following };
        changed.notify_one();
        if is_dormant {
            self.wanted.cancelled().await;
            self.status.lock().stage = Stage::Following;
        }
        read
    }

    async fn keep_listing(&self, changed: &Notify, upkeep: Upkeep) {
        let mut read = self.begin(changed, upkeep).await;
        let mut retries = Backoff::up_to(Duration::from_secs(if self.upstream.is_child() { 30 } else { 5 }));
        let mut floor = Backoff::up_to(LONGEST_FLOOR);
        let mut draft = None;
        loop {
            let began = Instant::now();
            let known =
                self.status().own_listing().filter(|known| known.knows_tools).map(|known| known.tools.len());
            let age = known.and(read).map(|read| read.elapsed().unwrap_or_default());
            let must_open = self.is_check_wanted.swap(false, Relaxed) && !self.is_vouched();
            let opening = match upkeep.opening(&self.upstream, age) {
                Opening::Never if must_open => Opening::Brief,
                opening => opening,
            };
            // Also if it fails, since a child that has a listing must not be started again and again.
            if opening != Opening::Never {
                read = Some(SystemTime::now());
            }
            let lists = self.upstream.list(Reading { had_tools: known > Some(0), opening }).await;
            // A caller has the only copy that can run, so no reading will come while that copy lasts.
            if must_open && lists.as_ref().is_ok_and(|lists| lists.origin == Origin::Unread) {
                self.vouch(Vouched::from_now(&self.upstream), changed);
                self.tools_read.send_replace(Some(began));
            }
            let mut outcome = self.take(lists, began, &mut draft, changed).await;
            if outcome == Outcome::Changed {
                floor.reset();
            }
            if !matches!(outcome, Outcome::Failed(_)) {
                let mut pause = pin!(self.until_due(&mut floor));
                while !matches!(outcome, Outcome::Failed(_)) {
                    let late = tokio::select! { () = &mut pause => break, late = self.upstream.late_lists() => late };
                    outcome = self.take(Ok(late), began, &mut draft, changed).await;
                }
            }
            let wait = match outcome {
                // The upstream's route sends nothing until the pause is over, however often it is asked.
                Outcome::Failed(ErrorKind::Paused(seconds)) => {
                    Duration::from_secs(seconds).min(LONGEST_FLOOR)
                }
                Outcome::Failed(_) if self.status.lock().is_for_accounts_only => {
                    drop(timeout(self.upstream.config().refresh, self.until_worth_a_try()).await);
                    continue;
                }
                Outcome::Failed(_) => retries.fail(),
                Outcome::Same | Outcome::Changed => {
                    retries.reset();
                    continue;
                }
            };
            drop(timeout(wait, self.upstream.recovered().notified()).await);
        }
    }

    /// An upstream that wants an account gets no stream of requests without one. Returns once the operator has signed in.
    async fn until_worth_a_try(&self) {
        let before = self.upstream.login_digest().await.ok();
        while timeout(LOGIN_POLL, self.upstream.recovered().notified()).await.is_err()
            && self.upstream.login_digest().await.ok() == before
        {}
    }

    /// Returns when the next reading is due.
    async fn until_due(&self, floor: &mut Backoff) {
        let refresh = self.upstream.config().refresh;
        let ttl = self.status().own_listing().and_then(|listing| listing.fresh_for);
        let (fresh_for, read_at) =
            (ttl.map_or(refresh, |ttl| ttl.max(SHORTEST_FRESHNESS).min(refresh)), Instant::now());
        drop(timeout(Backoff::jitter(fresh_for), self.upstream.stale().notified()).await);
        if read_at.elapsed() > LONGEST_FLOOR {
            floor.reset();
        }
        drop(timeout_at(read_at + floor.fail().min(fresh_for), self.hurry.notified()).await);
    }

    /// Takes the news of a reading that `began` then. `draft` holds lists that cannot be served yet, because they would
    /// replace an inherited listing that has tools with one that has none.
    async fn take(
        &self,
        lists: Result<Lists, Error>,
        began: Instant,
        draft: &mut Option<Listing>,
        changed: &Notify,
    ) -> Outcome {
        match &lists {
            Ok(lists) if lists.origin == Origin::Unread => {
                let mut status = self.status.lock();
                let knows_tools = status.knows_tools();
                status.error.take_if(|_| knows_tools);
                return Outcome::Same;
            }
            Ok(lists) => self.saved.iter().for_each(|saved| saved.save(lists)),
            Err(_) => {}
        }
        let tools = match &lists {
            Ok(lists) => lists.tools.as_ref().map(|tools| tools.as_ref().map(drop).map_err(Error::clone)),
            Err(error) => Some(Err(error.clone())),
        };
        let (status, has_tools) = (self.status(), matches!(tools, Some(Ok(()))));
        let (mut is_new, vouched) = (false, Vouched::from_now(&self.upstream));
        if let Ok(lists) = lists
            && (!matches!(tools, Some(Err(_))) || lists.has_items())
            && let Ok(listing) =
                Listing::updated(draft.as_ref().or(status.own_listing()), &self.upstream, lists).await
        {
            *draft = None;
            if status.is_inherited && !listing.knows_tools {
                *draft = Some(listing);
            } else {
                is_new = self.succeeded(listing, has_tools);
                if has_tools {
                    self.vouch(vouched, changed);
                }
                if is_new {
                    changed.notify_one();
                }
            }
        }
        if let Some(Err(error)) = &tools {
            self.failed(error, changed);
        }
        if tools.is_some() {
            self.tools_read.send_replace(Some(began));
        }
        match tools {
            Some(Err(error)) => Outcome::Failed(error.kind),
            _ if is_new => Outcome::Changed,
            _ => Outcome::Same,
        }
    }

    /// Says whether the listing is new. Only one whose tools have just been read ends an outage.
    fn succeeded(&self, listing: Listing, has_fresh_tools: bool) -> bool {
        let upstream = &**self.upstream.name();
        let mut status = self.status.lock();
        let is_new = !status.own_listing().is_some_and(|known| known.same_as(&listing));
        let is_worth_a_line = if status.is_up() { is_new } else { has_fresh_tools };
        if is_worth_a_line {
            let (tools, version) = (listing.tools.len(), listing.profile.version());
            let what = if status.is_up() { "upstream changed" } else { "upstream is up" };
            tracing::info!(
                upstream,
                tools,
                revision = version,
                transport = self.upstream.transport_name(),
                "{what}"
            );
        }
        status.error.take_if(|_| has_fresh_tools);
        status.is_for_accounts_only &= !has_fresh_tools;
        status.is_refusal_expected &= !has_fresh_tools;
        status.is_inherited = false;
        status.is_unchecked &= !has_fresh_tools;
        if is_new {
            self.log_faults(&listing);
            status.listing = Some(Arc::new(listing));
        }
        is_new
    }

    fn log_faults(&self, listing: &Listing) {
        let upstream = &**self.upstream.name();
        for (tool, reason) in &listing.withheld {
            tracing::warn!(upstream, tool, reason, "tool withheld");
        }
        listing.problems.iter().for_each(|problem| tracing::warn!(upstream, problem, "list is incomplete"));
    }

    fn failed(&self, error: &Error, changed: &Notify) {
        self.upstream.note_listing_failure(error);
        let mut status = self.status.lock();
        if !status.is_settled() {
            changed.notify_one();
        }
        // Resources belong to the account that listed them.
        if error.is_about_credentials()
            && self.upstream.has_used_login()
            && let Some(listing) = status.listing.as_ref().and_then(|listing| listing.without_resources())
        {
            status.listing = Some(Arc::new(listing));
            changed.notify_one();
        }
        status.is_for_accounts_only = error.is_about_credentials() && self.upstream.takes_accounts();
        status.is_refusal_expected = status.is_for_accounts_only && !listing_account::exists(&self.upstream);
        if !status.is_refusal_expected {
            status.last_error = Some((Instant::now(), error.detail.clone()));
        }
        if status.error.replace(error.detail.clone()).as_ref() != Some(&error.detail) {
            let (upstream, reason) = (&**self.upstream.name(), &error.detail);
            match status.is_for_accounts_only {
                true => {
                    let reason = (!status.is_refusal_expected).then_some(reason);
                    tracing::info!(upstream, reason, "upstream lists its tools only to callers' own accounts")
                }
                false => tracing::warn!(upstream, reason, "upstream is down"),
            }
        }
    }
}

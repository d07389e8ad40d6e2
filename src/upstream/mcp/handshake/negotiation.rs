//! Makes offers in turn, each on a new connection, until the server takes one.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Fuse;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::greeting::{self, Agreement};
use super::history::History;
use super::order::{Bounds, OfferQueue};
use super::refusal::{Progress, Refusal};
use crate::upstream::mcp::connection::Connection;
use crate::upstream::mcp::offer::Offer;
use crate::upstream::{Context, Error, ErrorKind, Pending};

/// The most offers on one way down: to a child, which is started for each, and to a URL, which has two transports.
const MAX_OFFERS: [usize; 2] = [12, 24];
/// The silence that counts as a refusal: the first, whose attempt stays open, and any later one.
const SILENCE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(3)];
/// How much longer a child gets that has read its input and has written nothing yet, since it may still be loading.
const LOADING: Duration = Duration::from_secs(25);
/// How much longer a silent child gets if no second copy of it can start.
const LAST_CHANCE: Duration = Duration::from_secs(10);
/// How often a refusal that gave no reason is checked: with a child, which is started for each check, and with a URL.
const CHECKS: [usize; 2] = [1, 3];
/// What each step after `initialize` gets, beyond twice the time that the server took for that.
const CONCLUSION: Duration = Duration::from_secs(2);

pub type Connect<'a> = &'a (dyn Fn(Offer) -> Pending<'a, Arc<Connection>> + Sync);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SessionKind {
    /// The catalog's session, which also looks for a better offer when the server may have been upgraded.
    Catalog,
    /// Any other session. What it finds is not remembered if each caller has credentials of its own.
    Other,
}

/// The opening of one session.
pub struct Negotiation<'a> {
    context: &'a Context,
    history: &'a History,
    connect: Connect<'a>,
    /// Whether a request must show that a session works before it is taken.
    verifies: AtomicBool,
    /// Whether a child has written something, or has had its time for that.
    has_loaded: AtomicBool,
    /// Whether an event stream has named its message endpoint.
    has_endpoint: AtomicBool,
    offers: AtomicUsize,
    furthest: Mutex<Option<(Progress, Error)>>,
}

/// An agreement, with the offer that failed before it if the server did not say why.
type Found = (Agreement, Option<Offer>);

impl<'a> Negotiation<'a> {
    pub fn new(context: &'a Context, history: &'a History, connect: Connect<'a>) -> Self {
        let (verifies, has_loaded, has_endpoint, offers, furthest) = Default::default();
        Self { context, history, connect, verifies, has_loaded, has_endpoint, offers, furthest }
    }

    pub async fn run(&self, kind: SessionKind) -> Result<Agreement, Error> {
        let (history, is_catalog) = (self.history, kind == SessionKind::Catalog);
        let known = history.known().await;
        // A call may be the first request of this session, and must not be the one to find that the best offer still fails.
        let retries_best =
            known.as_ref().is_some_and(|known| known.has_aged() && !history.is_best(known.offer));
        self.verifies.store(is_catalog && (history.take_verification() || retries_best), Relaxed);
        let known = known.filter(|known| !is_catalog || known.is_fresh());
        let configured = self.context.config.protocol;
        let bounds =
            Bounds { configured, is_child: self.context.is_child(), best_only: history.is_backing_off() };
        let unprobed = history.crashes_on_probe().then(|| Offer::first(configured).legacy());
        let found =
            self.walk(OfferQueue::new(bounds, known.as_ref().map(|known| known.offer).or(unprobed))).await;
        let Some(mut found) = found else {
            if !bounds.best_only && self.offers.load(Relaxed) > 4 {
                history.note_all_failed();
            }
            return Err(self.failure());
        };
        let bounds = Bounds { best_only: false, ..bounds };
        if let Some(known) = known.filter(|known| known.offer == found.0.offer) {
            if !is_catalog || known.release == found.0.release || history.is_best(known.offer) {
                return Ok(found.0);
            }
            drop(found);
            found = self.walk(OfferQueue::new(bounds, None)).await.ok_or_else(|| self.failure())?;
        }
        let agreement = self.confirm(found, bounds).await.ok_or_else(|| self.failure())?;
        if is_catalog || !self.context.is_personal() {
            history.keep(&agreement);
        }
        Ok(agreement)
    }

    /// Makes the remembered offer and no other. `None` if there is none.
    pub async fn repeat(&self) -> Option<Result<Agreement, Error>> {
        let offer = self.history.known().await?.offer;
        let outcome = self.attempt(offer, Duration::ZERO, CancellationToken::new()).await;
        Some(outcome.map_err(|refusal| refusal.error))
    }

    /// The error for a negotiation that has used up its time. A refusal that says something is more useful than that.
    pub fn timed_out(&self, limit: Duration) -> Error {
        match self.furthest.lock().take() {
            Some((progress, error)) if progress >= Progress::Sent && error.kind != ErrorKind::TimedOut => {
                error
            }
            Some((Progress::Endpoint, _)) => Error::new(
                ErrorKind::TimedOut,
                "opened an event stream, but sent no answer to the handshake on it",
            ),
            _ => Error::new(ErrorKind::TimedOut, format!("did not finish the handshake within {limit:?}")),
        }
    }

    fn failure(&self) -> Error {
        let furthest = self.furthest.lock().take();
        match furthest {
            // A child that exits before every handshake lacks something, such as a variable.
            Some((_, error)) if self.context.is_child() && error.kind == ErrorKind::Interrupted => {
                error.lasting()
            }
            Some((_, error)) => error,
            None => Error::unavailable("took no handshake"),
        }
    }

    /// A server that was failing for a moment must not be left with a lesser offer. So the last offer that failed
    /// without a reason is made again, and if the server takes it now, the negotiation starts over.
    async fn confirm(&self, (agreement, unexplained): Found, bounds: Bounds) -> Option<Agreement> {
        let is_worth_it = |failed: &Offer| {
            // A child that failed only on the probe is not probed again, since each such failure fills the log.
            let was_the_probe = bounds.is_child && failed.probes && failed.legacy() == agreement.offer;
            !(was_the_probe || self.history.is_best(agreement.offer))
        };
        let Some(failed) = unexplained.filter(is_worth_it) else { return Some(agreement) };
        // Two copies of a child may not be able to run at once.
        let (taken, kept) = (agreement.offer, Some(agreement).filter(|_| !bounds.is_child));
        // A server that the probe harms must not get more of them.
        let times = if failed.probes { 1 } else { CHECKS[usize::from(!bounds.is_child)] };
        let first = match self.check(failed, times).await {
            Some(again) if failed.probes => return Some(again),
            Some(_) => None,
            None if kept.is_some() => {
                // The probe was checked only once.
                return kept
                    .map(|kept| Agreement { is_provisional: kept.is_provisional || failed.probes, ..kept });
            }
            None => Some(taken),
        };
        drop(kept);
        let (mut agreement, unexplained) = self.walk(OfferQueue::new(bounds, first)).await?;
        // A server that fails now and then may have done so on the way down again.
        agreement.is_provisional |= first.is_none() && unexplained.is_some();
        Some(agreement)
    }

    /// Makes an offer that has failed again, up to this many `times`. Silence is too slow to check more than once.
    async fn check(&self, offer: Offer, times: usize) -> Option<Agreement> {
        for _ in 0..times {
            let silent = CancellationToken::new();
            let attempt = self.attempt(offer, SILENCE[1], silent.clone());
            if let Ok(agreement) = silent.run_until_cancelled(attempt).await? {
                return Some(agreement);
            }
        }
        None
    }

    /// Silence may be a refusal or a slow start. So the first silent attempt is held open while the next ones are made.
    async fn walk(&self, mut queue: OfferQueue) -> Option<Found> {
        let mut left = MAX_OFFERS[usize::from(!queue.bounds.is_child)];
        let (mut held, mut held_at) =
            (Fuse::terminated(), None::<(Offer, OfferQueue, Instant, Option<Offer>)>);
        let (mut unexplained, mut slowness, mut probe_was_cut) = (None, Duration::ZERO, false);
        loop {
            let next = queue.next().filter(|_| left > 0);
            if next.is_none() && held_at.is_none() {
                return None;
            }
            left = left.saturating_sub(1);
            let (silent, since) = (CancellationToken::new(), Instant::now());
            let patience = SILENCE[usize::from(held_at.is_some())] + slowness;
            let mut attempt = match next {
                Some(offer) => self.attempt(offer, patience, silent.clone()).boxed().fuse(),
                None => Fuse::terminated(),
            };
            let (offer, outcome) = tokio::select! {
                biased;
                outcome = &mut held => {
                    // The server is only slow, so the silences since then meant nothing.
                    let (offer, then, since, before) = held_at.take()?;
                    (queue, slowness, unexplained) = (then, since.elapsed(), before);
                    (offer, outcome)
                }
                outcome = &mut attempt => (next?, outcome),
                () = silent.cancelled() => {
                    let offer = next?;
                    let progress = match offer.old_sse {
                        true if self.has_endpoint.load(Relaxed) => Progress::Endpoint,
                        true => Progress::Stream,
                        false => Progress::Sent,
                    };
                    // A Streamable HTTP server may answer a GET with a stream that stays empty.
                    let is_promising = self.furthest.lock().as_ref().is_none_or(|(furthest, _)| progress >= *furthest);
                    if held_at.is_none() && (progress != Progress::Stream || is_promising) {
                        (held, held_at) = (attempt, Some((offer, queue.clone(), since, unexplained)));
                    }
                    (offer, Err(Refusal::new(Error::timed_out(patience), progress)))
                }
            };
            let refusal = match outcome {
                Ok(agreement) => return Some((agreement, unexplained)),
                Err(refusal) => refusal,
            };
            if refusal.is_final && queue.bounds.is_child && held_at.take().is_some() {
                // The silent copy may hold a lock that this one needed.
                let last_chance = timeout(LAST_CHANCE, std::mem::replace(&mut held, Fuse::terminated()));
                if let Ok(Ok(agreement)) = last_chance.await {
                    return Some((agreement, None));
                }
                queue.repeat(offer);
                continue;
            }
            if probe_was_cut && refusal.error.kind == ErrorKind::Unavailable {
                self.history.note_crash_on_probe();
            }
            probe_was_cut = offer.probes && refusal.error.kind == ErrorKind::Interrupted;
            if refusal.progress > Progress::Stream {
                unexplained = (!refusal.is_explained).then_some(offer);
            }
            self.verifies.fetch_or(refusal.progress == Progress::Initialized, Relaxed);
            queue.refused(offer, &refusal);
            self.note(offer, refusal);
        }
    }

    fn note(&self, offer: Offer, Refusal { error, progress, is_final, .. }: Refusal) {
        let (upstream, revision) = (&*self.context.name, offer.revision.as_str());
        tracing::debug!(upstream, revision, reason = error.detail, "an offer was not taken");
        let mut furthest = self.furthest.lock();
        if is_final || furthest.as_ref().is_none_or(|(furthest, _)| progress > *furthest) {
            *furthest = Some((progress, error));
        }
    }

    /// Cancels `silent` if the server has had the offer for `patience` and has not answered, and goes on waiting.
    async fn attempt(
        &self,
        offer: Offer,
        patience: Duration,
        silent: CancellationToken,
    ) -> Result<Agreement, Refusal> {
        self.offers.fetch_add(1, Relaxed);
        let watch = async || {
            sleep(patience).await;
            silent.cancel();
            pending::<std::convert::Infallible>().await
        };
        let connection = tokio::select! {
            connected = (self.connect)(offer) => connected,
            never = watch(), if offer.old_sse => match never {},
        };
        let connection = connection.map_err(|error| match offer.old_sse {
            true => Refusal::of_stream(error),
            false => Refusal::new(error, Progress::Nowhere),
        })?;
        self.has_endpoint.fetch_or(offer.old_sse, Relaxed);
        let (link, mut since) = (&connection.link, Instant::now());
        let watch_once_started = async {
            link.has_started().await;
            since = Instant::now();
            if self.context.is_child() && !self.has_loaded.load(Relaxed) {
                drop(timeout(LOADING, link.has_spoken.cancelled()).await);
                self.has_loaded.store(true, Relaxed);
            }
            watch().await
        };
        let greeted = tokio::select! {
            greeted = greeting::greet(&connection) => greeted,
            never = watch_once_started => match never {},
        };
        let agreement = match greeted {
            Ok(agreement) => agreement,
            Err(refusal) if !self.context.is_child() || refusal.progress > Progress::Sent => {
                return Err(refusal);
            }
            Err(refusal) => {
                // Only the child's end says why it stopped, and whether it had read anything.
                let error = if link.is_lost() { link.ending().await } else { refusal.error };
                let is_final = !link.started.is_cancelled() && link.is_lost();
                return Err(Refusal { error, is_final, ..refusal });
            }
        };
        greeting::conclude(&agreement, self.verifies.load(Relaxed), CONCLUSION + 2 * since.elapsed()).await?;
        Ok(agreement)
    }
}

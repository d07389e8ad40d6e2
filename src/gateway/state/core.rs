//! The state that all requests share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use arc_swap::{ArcSwap, Guard};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::early::{Early, Need};
use super::exporter::Exporter;
use super::load::{Admission, Load, busy};
use super::people::People;
use super::snapshot::{Policy, Snapshot};
use super::workspaces::Workspaces;
use crate::access::{AuthFailure, Caller};
use crate::budget::{Budget, Hold};
use crate::cluster::Cluster;
use crate::store::{Feed, Kv, Redis, Sealer, Store};
use crate::telemetry::Metrics;
use crate::telemetry::audit::Audit;
use crate::upstream::Environment;
use crate::view::Declaration;
use crate::wire::RpcError;

/// An answer to a question or a cancellation frees room, so a body this small always gets in.
const UNCOUNTED_BYTES: usize = 16 << 10;

/// It lasts as long as the process, so that requests on different cores need not count their references to it.
pub struct Core {
    snapshot: ArcSwap<Snapshot>,
    /// What the next snapshot is built from.
    pub policy: ArcSwap<Policy>,
    /// Raised after each swap of the snapshot.
    pub swapped: watch::Sender<()>,
    /// Raised when the snapshot is out of date.
    pub changed: Arc<Notify>,
    /// Held while a snapshot is put together and swapped in.
    publishing: Mutex<()>,
    ready: AtomicBool,
    pub early: Early,
    pub people: People,
    pub workspaces: Workspaces,
    pub load: Load,
    pub budget: &'static Budget,
    pub metrics: Metrics,
    pub audit: Option<Audit>,
    pub exporter: Option<Arc<Exporter>>,
    pub sealer: Arc<Sealer>,
    pub kv: Kv,
    pub sign_ins: Kv,
    pub feed: Feed,
    pub redis: Option<Arc<Redis>>,
    /// Set only where the gateway serves as one of several replicas.
    pub cluster: OnceLock<Arc<Cluster>>,
    /// Ends endless streams.
    pub closing: CancellationToken,
    /// Ends background work.
    pub stopped: CancellationToken,
}

impl Core {
    pub fn new(
        snapshot: Snapshot,
        metrics: Metrics,
        environment: &Environment,
        store: &Store,
    ) -> Result<&'static Self, String> {
        let config = &snapshot.policy.config;
        let (lost, is_replica) = (metrics.audit_lost.clone(), config.cluster.is_some());
        let audit = config.audit.as_ref().map(|settings| Audit::start(settings, lost, is_replica));
        let exporter = config.traces.as_ref().map(|settings| Exporter::start(settings, &metrics.registry));
        Ok(Box::leak(Box::new(Self {
            audit: audit.transpose()?,
            exporter: exporter.transpose()?,
            policy: ArcSwap::new(snapshot.policy.clone()),
            snapshot: ArcSwap::from_pointee(snapshot),
            swapped: watch::Sender::new(()),
            changed: Arc::default(),
            publishing: Mutex::default(),
            ready: AtomicBool::new(false),
            early: Early::default(),
            people: People::default(),
            workspaces: Workspaces::default(),
            load: Load::default(),
            budget: environment.budget,
            metrics,
            sealer: environment.sealer.clone(),
            kv: store.kv.clone(),
            sign_ins: store.sign_ins.clone(),
            feed: store.feed.clone(),
            redis: store.redis.clone(),
            cluster: OnceLock::new(),
            closing: CancellationToken::new(),
            stopped: CancellationToken::new(),
        })))
    }

    /// For a quick look. What must be held across an `await` comes from [`snapshot`](Self::snapshot).
    pub fn current(&self) -> Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Swaps in the latest policy, with a catalog that was just `built` or else with the present one.
    pub fn publish(&self, built: Option<Snapshot>) {
        let turn = self.publishing.lock();
        let catalog = built.unwrap_or_else(|| Snapshot::clone(&self.current()));
        let replaced = self.snapshot.swap(Arc::new(catalog.under(self.policy.load_full())));
        // Freeing a large catalog takes long.
        drop((turn, replaced));
    }

    /// Returns once the catalog is that of this generation of the config, or of a later one.
    pub async fn rebuilt(&self, generation: u64) {
        let mut swapped = self.swapped.subscribe();
        while self.current().built_for.generation < generation && swapped.changed().await.is_ok() {}
    }

    /// Whether each upstream has a listing, has failed or has had its time. It never turns false again.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.ready.store(is_ready, Ordering::Release);
        self.swapped.send_replace(());
    }

    pub async fn ready(&self) {
        let mut swapped = self.swapped.subscribe();
        while !self.is_ready() && swapped.changed().await.is_ok() {}
    }

    /// Returns once the gateway is ready, or sooner if no upstream that is still awaited could matter to this need.
    pub async fn ready_for(&self, need: Need<'_>) {
        if self.is_ready() {
            return;
        }
        let mut swapped = self.swapped.subscribe();
        if self.early.note_request() {
            self.changed.notify_one();
        }
        while !self.early.admits(&self.snapshot(), need) && swapped.changed().await.is_ok() {}
    }

    /// The same for all of a view.
    pub async fn ready_for_view(&self, caller: &Caller, declared: &Declaration) {
        self.ready_for(Need { caller, declared, name: None }).await;
    }

    /// The caller as the present config sees it, and that config. Whatever waits asks this afterwards, since a key or
    /// a right may have been taken away meanwhile.
    pub async fn reauthorize(
        &self,
        caller: &Arc<Caller>,
    ) -> Result<(Arc<Caller>, Arc<Snapshot>), AuthFailure> {
        let snapshot = self.snapshot();
        Ok((snapshot.policy.identities.renew(caller).await?, snapshot))
    }

    /// Why the caller is no longer let in, if it has been blocked or revoked.
    pub fn ban_of(&self, caller: &Caller) -> Option<AuthFailure> {
        self.current().policy.identities.admits_caller(caller).err()
    }

    /// Runs `work` until it ends, or its caller is blocked or revoked.
    pub async fn unless_banned<T>(&self, caller: Arc<Caller>, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            _ = self.load.until(|| self.ban_of(&caller)) => None,
            outcome = work => Some(outcome),
        }
    }

    /// How many reloads led to the config in force.
    pub fn generation(&self) -> u64 {
        self.current().policy.generation
    }

    /// Whether single requests are written down, in the audit log or as spans.
    pub fn records_requests(&self) -> bool {
        self.audit.is_some() || self.exporter.is_some()
    }

    /// Runs `work` until the gateway stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(work));
    }

    /// Closes endless streams, so that connections can finish.
    pub fn close_streams(&self) {
        self.closing.cancel();
    }

    /// Whether the gateway has been told to stop. It still takes new requests until it is draining.
    pub fn is_stopping(&self) -> bool {
        self.load.is_stopping()
    }

    pub fn is_draining(&self) -> bool {
        self.load.is_draining()
    }

    /// A request that `continues` a call lets that call end, so it gets in after new ones are refused.
    pub fn admit(&'static self, continues: bool) -> Result<Admission, RpcError> {
        let limit = self.current().policy.config.server.max_requests;
        self.load.admit(limit, continues, &self.metrics.too_many_requests)
    }

    /// Counts a body that has grown to `size`. Only what has come is counted, but all that is `expected` must fit.
    pub fn buffer(
        &self,
        caller: &Arc<str>,
        held: &mut Option<Hold>,
        size: usize,
        expected: usize,
    ) -> Result<(), RpcError> {
        if expected.max(size) <= UNCOUNTED_BYTES {
            return Ok(());
        }
        let has_share = !self.current().policy.identities.is_open();
        if held.get_or_insert_with(|| self.budget.hold(caller)).take_request(size, expected, has_share) {
            return Ok(());
        }
        self.metrics.too_many_bytes.inc();
        Err(busy(&format!(
            "The gateway holds its limit of {} of requests and results, or your share of that (server.max_buffered)",
            ByteSize(self.budget.limit() as u64)
        )))
    }
}

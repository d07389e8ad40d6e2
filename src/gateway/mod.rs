//! The request pipeline, the same for every listener.
//!
//! A message goes one way: [`exchange`] scans it, [`request`] settles its era and session, [`dispatch`] resolves
//! the view and answers from memory or asks [`route`] for a call, and [`relay`] puts that through [`checks`],
//! runs it and translates it.

mod agents;
mod audience;
mod audit;
mod background;
mod built_in;
mod checks;
mod dispatch;
mod era;
mod exchange;
mod find;
mod functions;
mod gauges;
mod hello;
mod inbox;
mod job;
mod listen;
mod load;
mod lost_state;
mod meaning;
mod parking;
mod peers;
mod quotas;
mod rebuild;
mod references;
mod relay;
mod reload;
mod replicas;
mod request;
mod resources;
mod results;
mod route;
mod skills;
mod snapshot;
mod tasks;
mod traces;
mod watch;
mod workspaces;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use futures_util::future::OptionFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use exchange::{Answer, Detached, Incoming, Reply};
pub use load::Admission;
pub use replicas::Via;
pub use snapshot::{Policy, Snapshot};

use crate::access::{ConcurrencyLimiter, Ledger, SharedLimits};
use crate::budget::Budget;
use crate::cluster::Cluster;
use crate::config::Config;
use crate::store::{Redis, Sealer, Store, state_dir};
use crate::telemetry::Metrics;
use crate::telemetry::audit::Audit;
use crate::upstream::{Continuity, Environment, Upstream};

/// Longer than it takes to kill the most stubborn child.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(4);

pub struct Gateway {
    snapshot: ArcSwap<Snapshot>,
    /// What the next snapshot is built from.
    policy: ArcSwap<Policy>,
    /// Raised when the snapshot is out of date.
    changed: Arc<Notify>,
    /// Raised after each swap of the snapshot.
    swapped: tokio::sync::watch::Sender<()>,
    /// Held while a snapshot is put together and swapped in.
    publishing: Mutex<()>,
    /// Held while a listening stream's view is built.
    preparing_view: tokio::sync::Mutex<()>,
    /// Held while a request's inline skills are resolved.
    resolving_inline: tokio::sync::Mutex<()>,
    ready: AtomicBool,
    pub metrics: Metrics,
    pub audit: Option<Audit>,
    exporter: Option<Arc<traces::Exporter>>,
    /// What the limits have counted. It is kept apart from the policy, and so outlasts a change of config.
    ledger: Ledger,
    concurrency: ConcurrencyLimiter,
    shared_limits: Option<Arc<SharedLimits>>,
    sealer: Arc<Sealer>,
    pub redis: Option<Arc<Redis>>,
    /// Set only where it serves as one of several replicas.
    cluster: OnceLock<Arc<Cluster>>,
    peers: peers::Peers,
    parking: parking::Parking,
    links: resources::Links,
    results: crate::store::Results,
    audience: audience::Audience,
    watches: watch::Watches,
    workspaces: workspaces::Workspaces,
    continuity: Continuity,
    /// Absent in a command that serves no searches.
    meaning: ArcSwapOption<meaning::Meaning>,
    /// Ends endless streams.
    closing: CancellationToken,
    /// Ends background work.
    stopped: CancellationToken,
    environment: Environment,
    /// Upstreams that have left the config, and may still have calls.
    retired: Mutex<Vec<Weak<Upstream>>>,
    /// Why the last reload was refused, if it was.
    reload_error: Mutex<Option<String>>,
    load: load::Load,
}

impl Gateway {
    /// Starts following the upstreams, and returns without waiting for them.
    ///
    /// It lasts as long as the process, so that requests on different cores need not count their references to it.
    /// It is ready once every child has answered or failed, or after `child_wait`.
    pub fn start(config: Config, child_wait: Duration) -> Result<&'static Self, String> {
        let state_dir = state_dir(&config);
        let store = Store::open(&config).or_else(|error| {
            if config.cluster.is_some() {
                return Err(error);
            }
            let dir = state_dir.display().to_string();
            tracing::warn!(dir, %error, "cannot keep a sealing key, so sessions end when the gateway stops");
            Sealer::ephemeral().map(|sealer| Store::local(&config, sealer))
        });

        let Store { sealer, logins, results, redis, .. } = store.map_err(|error| error.to_string())?;
        let (unsolicited, strays) = mpsc::channel(1024);
        let metrics = Metrics::new().map_err(|error| error.to_string())?;
        let environment = Environment {
            max_message_size: config.server.max_message_size,
            budget: Budget::start(config.server.max_buffered, config.server.max_message_size),
            callers_dir: state_dir.join("callers"),
            logins,
            sole_caller: None,
            sealer: sealer.clone(),
            unsolicited,
            too_many_sessions: metrics.too_many_sessions.clone(),
            tasks: TaskTracker::new(),
        };
        let policy = Arc::new(Policy::new(config, &environment, None)?);

        if redis.is_some() {
            metrics.cluster.register(&metrics.registry).map_err(|error| error.to_string())?;
        }
        let audit =
            policy.config.audit.as_ref().map(|settings| Audit::start(settings, metrics.audit_lost.clone()));
        let exporter = policy
            .config
            .traces
            .as_ref()
            .map(|settings| traces::Exporter::start(settings, &metrics.registry));
        let mut builder = rebuild::Builder::default();
        let gateway = Box::leak(Box::new(Self {
            snapshot: ArcSwap::from_pointee(builder.build(policy.clone(), &metrics)),
            policy: ArcSwap::new(policy),
            changed: Arc::default(),
            swapped: tokio::sync::watch::Sender::new(()),
            publishing: Mutex::default(),
            preparing_view: Default::default(),
            resolving_inline: Default::default(),
            ready: AtomicBool::new(false),
            metrics,
            audit: audit.transpose()?,
            exporter: exporter.transpose()?,
            ledger: Ledger::default(),
            concurrency: ConcurrencyLimiter::default(),
            shared_limits: redis.clone().map(SharedLimits::new),
            sealer,
            redis,
            cluster: OnceLock::new(),
            peers: peers::Peers::default(),
            parking: parking::Parking::default(),
            links: resources::Links::default(),
            results,
            audience: audience::Audience::default(),
            watches: watch::Watches::default(),
            workspaces: workspaces::Workspaces::default(),
            continuity: Continuity::default(),
            meaning: ArcSwapOption::empty(),
            closing: CancellationToken::new(),
            stopped: CancellationToken::new(),
            environment,
            retired: Mutex::default(),
            reload_error: Mutex::default(),
            load: load::Load::default(),
        }));
        quotas::start(gateway);
        background::start(gateway, builder, child_wait, strays);
        Ok(gateway)
    }

    /// For a quick look. What must be held across an `await` comes from [`snapshot`](Self::snapshot).
    pub fn current(&self) -> arc_swap::Guard<Arc<Snapshot>> {
        self.snapshot.load()
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Swaps in the latest policy, with a catalog that was just `built` or else with the present one.
    fn publish(&self, built: Option<Snapshot>) {
        let turn = self.publishing.lock();
        let catalog = built.unwrap_or_else(|| Snapshot::clone(&self.current()));
        let replaced = self.snapshot.swap(Arc::new(catalog.under(self.policy.load_full())));
        // Freeing a large catalog takes long.
        drop((turn, replaced));
    }

    /// Returns once the catalog is that of this generation of the config, or of a later one.
    async fn rebuilt(&self, generation: u64) {
        let mut swapped = self.swapped.subscribe();
        while self.current().built_for.generation < generation && swapped.changed().await.is_ok() {}
    }

    /// Whether single requests are written down, in the audit log or as spans.
    pub fn records_requests(&self) -> bool {
        self.audit.is_some() || self.exporter.is_some()
    }

    /// Whether each upstream has answered, failed or had its time. It never turns false again.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Acquire)
    }

    pub async fn ready(&self) {
        let mut swapped = self.swapped.subscribe();
        while !self.is_ready() && swapped.changed().await.is_ok() {}
    }

    /// Closes endless streams, so that connections can finish.
    pub fn close_streams(&self) {
        self.closing.cancel();
    }

    /// With those that have left the config and still have calls.
    fn every_upstream(&self) -> Vec<Arc<Upstream>> {
        let mut all: Vec<_> = self.retired.lock().iter().filter_map(Weak::upgrade).collect();
        all.extend(self.policy.load().sources.iter().map(|source| source.upstream.clone()));
        all
    }

    /// Ends every upstream session and child.
    pub async fn shut_down(&self) {
        self.close_streams();
        if let Some(cluster) = self.cluster.get() {
            cluster.close().await;
        }
        self.stopped.cancel();
        quotas::stop(self).await;
        self.parking.clear();
        self.peers.clear();
        self.every_upstream().iter().for_each(|upstream| upstream.close());
        // Lets the background tasks drop their sessions, which is what ends those upstream.
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.environment.tasks.close();
        let audited = OptionFuture::from(self.audit.as_ref().map(|audit| audit.flush(SHUTDOWN_WAIT)));
        let exported = OptionFuture::from(self.exporter.as_ref().map(|exporter| exporter.flush()));
        let _ = tokio::join!(
            tokio::time::timeout(SHUTDOWN_WAIT, self.environment.tasks.wait()),
            audited,
            exported
        );
    }
}

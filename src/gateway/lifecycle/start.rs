//! Starts the gateway, and joins it to Redis and to the other replicas.

use std::sync::Arc;
use std::time::Duration;

use super::rebuild::Builder;
use super::{background, policy_changes, quotas};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::gateway::call::CallPath;
use crate::gateway::forwarding;
use crate::gateway::parts::Gateway;
use crate::gateway::sessions::Sessions;
use crate::gateway::startup::Startup;
use crate::gateway::state::{Core, Policy};
use crate::generator::Generator;
use crate::store::{Down, Sealer, Store, state_dir};
use crate::telemetry::Metrics;
use crate::telemetry::audit::{Actor, Event};
use crate::threads::Workers;
use crate::upstream::Environment;

const REDIS_WAIT: Duration = Duration::from_secs(5);

impl Gateway {
    /// Starts following the upstreams, and returns without waiting for them.
    ///
    /// It is ready once every upstream has a listing, has failed or has had its time.
    pub fn start(config: Config, startup: Startup) -> Result<&'static Self, String> {
        let store = Store::open(&config).or_else(|error| {
            if config.cluster.is_some() {
                return Err(error);
            }
            let dir = state_dir(&config).display().to_string();
            tracing::warn!(dir, %error, "cannot keep a sealing key, so sessions end when the gateway stops");
            Sealer::ephemeral().map(|sealer| Store::local(&config, sealer))
        });
        let store = store.map_err(|error| error.to_string())?;
        let metrics = Metrics::new().map_err(|error| error.to_string())?;
        let (environment, strays) = Environment::new(&config, &store, &metrics);
        let environment = Environment { serving: startup.serving(), ..environment };
        let policy = Arc::new(Policy::new(config, &environment, None)?);

        if store.redis.is_some() {
            metrics.cluster.register(&metrics.registry).map_err(|error| error.to_string())?;
        }
        let mut builder = Builder::default();
        let awaited = policy.sources.as_slice().into();
        let core = Core::new(builder.build(policy, awaited, &metrics), metrics, &environment, &store)?;
        let gateway: &Self = Box::leak(Box::new(Self {
            core,
            calls: CallPath::new(core, store.results),
            sessions: Sessions::new(core),
            audience: Default::default(),
            watches: Default::default(),
            environment,
            startup,
            retired: Default::default(),
            reload_error: Default::default(),
            needs_restart: Default::default(),
        }));
        quotas::start(&gateway.calls.limiter);
        background::start(gateway, builder, strays);
        Ok(gateway)
    }

    /// Fails if Redis is set up so that replicas could never share their limits. One that is down is no failure.
    ///
    /// It also waits for the former secrets, so that the first request of an old session finds them. From then on a
    /// session ends when its secret is withdrawn.
    pub async fn meet_redis(&'static self) -> Result<(), String> {
        let Some(redis) = &self.redis else { return Ok(()) };
        let mut changes = self.sealer.changes();
        self.spawn(async move {
            while changes.changed().await.is_ok() {
                self.sessions.verify_again();
            }
        });
        self.spawn(async move { self.reseal_logins(&self.policy.load_full()).await });
        let meeting = async {
            redis.check().await?;
            self.sealer.informed.cancelled().await;
            Ok::<_, Down>(())
        };
        match tokio::time::timeout(REDIS_WAIT, meeting).await {
            Ok(Err(down)) if down.is_unfit => Err(down.to_string()),
            _ => Ok(()),
        }
    }

    /// Runs `serving` between two audit lines. The first shows what changed while no gateway ran.
    pub async fn record_service(&self, serving: impl Future<Output = ()>) {
        if self.audit.is_some() {
            let details = policy_changes::at_start(&self.policy.load().config);
            Event::new("gateway_started", Actor::default()).with(details).record(&self.audit);
        }
        serving.await;
        Event::new("gateway_stopped", Actor::default()).record(&self.audit);
    }

    /// Makes this gateway one of the replicas of `[cluster]`, if that is set.
    pub async fn join_cluster(&'static self, workers: Workers) -> Result<(), String> {
        let policy = self.current().policy.clone();
        let Some((settings, redis)) = policy.config.cluster.as_ref().zip(self.redis.clone()) else {
            return Ok(());
        };
        let moved = |caller: &Arc<str>| {
            self.every_upstream().iter().for_each(|upstream| upstream.end_sessions_of(caller));
        };
        let cluster = Cluster::new(redis, self.sealer.clone(), workers, Box::new(moved))?;
        let handler = move |headers, frames| {
            Generator::new(|out| forwarding::serve(self.core, self, headers, frames, out))
        };
        self.cluster.get_or_init(|| cluster).join(settings, Arc::new(handler)).await
    }
}

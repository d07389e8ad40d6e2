//! The metrics, budgets and faults that are read off the gateway when they are asked for.

use crate::access::BudgetsLeft;
use crate::gateway::parts::Gateway;
use crate::telemetry::Metrics;
use crate::telemetry::audit::Audit;

impl Gateway {
    /// The metrics page, with its gauges brought up to date.
    pub fn render_metrics(&self) -> Result<String, String> {
        let (metrics, mut processes) = (&self.metrics, 0);
        let snapshot = self.snapshot();
        let Metrics { upstream_up, breakers_open, upstream_tools, withheld_tools, upstream_sessions, .. } =
            metrics;
        let by_upstream = [upstream_up, breakers_open, upstream_tools, withheld_tools, upstream_sessions];
        // This drops the series of upstreams that have left the config.
        by_upstream.iter().for_each(|gauges| gauges.reset());
        for (source, server) in snapshot.policy.sources.iter().zip(&snapshot.directory.catalog.servers) {
            let (status, sessions) = (source.status(), source.upstream.session_count());
            let (tools, withheld) = server
                .listing
                .as_ref()
                .map_or((0, 0), |listing| (listing.tools.len(), listing.withheld.len()));
            let is_up =
                usize::from((status.is_up() || status.is_for_accounts_only) && server.listing.is_some());
            let values = [is_up, source.upstream.outages().len(), tools, withheld, sessions];
            for (gauges, value) in by_upstream.iter().zip(values) {
                gauges.with_label_values(&[source.upstream.name()]).set(value as i64);
            }
            metrics
                .breaker_trips
                .with_label_values(&[source.upstream.name()])
                .inc_by(source.upstream.take_trips());
            processes += if source.upstream.is_child() { sessions } else { 0 };
        }
        metrics.last_reload_successful.set(self.reload_error.lock().is_none().into());
        metrics.audit_failing.set(self.audit_fault().is_some().into());
        metrics.processes.set(processes as i64);
        metrics.embeddings_pending.set(self.calls.search.pending_vectors() as i64);
        metrics.client_sessions.set(self.sessions.count() as i64);
        metrics.parked_calls.set(self.calls.bridge.rounds.parking.count() as i64);
        metrics.requests_in_progress.set(self.load.requests() as i64);
        metrics.buffered_bytes.set(self.budget.used() as i64);
        let counts = self.cluster.get().map(|cluster| cluster.replica_counts()).unwrap_or_default();
        metrics.cluster.others.iter().zip(counts).for_each(|(gauge, count)| gauge.set(count as i64));
        metrics.cluster.redis_up.set(self.redis.as_ref().is_some_and(|redis| redis.is_up()).into());
        metrics.render().map_err(|error| error.to_string())
    }

    /// The most spent come first.
    pub async fn budgets_left(&self, at_most: usize) -> BudgetsLeft {
        self.calls.limiter.budgets_left(at_most).await
    }

    fn audit_fault(&self) -> Option<String> {
        self.audit.as_ref().and_then(Audit::fault)
    }

    /// What is wrong with the gateway itself, for an operator.
    pub fn faults(&self) -> Vec<String> {
        let reload = self
            .reload_error
            .lock()
            .as_ref()
            .map(|why| format!("The config was not reloaded, so the old one stays. {why}"));
        let waiting = self.needs_restart.lock().join(", ");
        let restart = (!waiting.is_empty()).then(|| {
            format!("These changes of the config need a restart, so their old values stay: {waiting}.")
        });
        let lock = self
            .current()
            .pins
            .fault
            .as_ref()
            .map(|why| format!("Every tool is withheld, because the lock file cannot be used: {why}"));
        let redis = self.redis.as_ref().filter(|redis| !redis.is_up()).map(|_| {
            "Redis is down, full or refusing commands, or it may evict keys. Limits may be counted on this replica \
             alone, and large results returned whole.".to_owned()
        });
        let [_, unreachable, strangers] =
            self.cluster.get().map(|cluster| cluster.replica_counts()).unwrap_or_default();
        let others = [
            (unreachable, "Replicas that are alive but cannot be reached from this one"),
            (strangers, "Gateways on this Redis with this cluster.name but another cluster.secret"),
        ];
        let others = others
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {count}."));
        let search = self.calls.search.fault().map(|why| format!("Search goes by words alone, since {why}."));
        [self.audit_fault(), reload, lock, restart, redis]
            .into_iter()
            .flatten()
            .chain(others)
            .chain(search)
            .collect()
    }
}

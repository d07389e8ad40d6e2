//! Metrics that exist only with `[cluster]`, so that no alert about them fires for a lone gateway.

use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry};

pub struct ClusterMetrics {
    pub redis_up: IntGauge,
    pub local_limits: IntCounter,
    /// Connected, unreachable, and with another secret.
    pub others: [IntGauge; 3],
    pub forwarded: IntCounter,
    pub forwards_failed: IntCounter,
    replicas: IntGaugeVec,
    forwards: IntCounterVec,
}

impl ClusterMetrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let replicas = Opts::new("toolcrib_cluster_replicas", "Other replicas that are alive.");
        let replicas = IntGaugeVec::new(replicas, &["state"])?;
        let forwards = Opts::new("toolcrib_cluster_forwards_total", "Requests handed to another replica.");
        let forwards = IntCounterVec::new(forwards, &["outcome"])?;
        Ok(Self {
            redis_up: IntGauge::new("toolcrib_redis_up", "1 if Redis can be read and written.")?,
            local_limits: IntCounter::new(
                "toolcrib_limits_enforced_locally_total",
                "Calls that were counted on this replica alone, since Redis was down.",
            )?,
            others: ["connected", "unreachable", "stranger"]
                .map(|state| replicas.with_label_values(&[state])),
            forwarded: forwards.with_label_values(&["ok"]),
            forwards_failed: forwards.with_label_values(&["failed"]),
            replicas,
            forwards,
        })
    }

    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.redis_up.clone()))?;
        registry.register(Box::new(self.local_limits.clone()))?;
        registry.register(Box::new(self.replicas.clone()))?;
        registry.register(Box::new(self.forwards.clone()))
    }
}

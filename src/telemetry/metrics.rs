//! Prometheus metrics. Every label value comes from the config, the catalog or a closed set, never from a caller.
//!
//! Each name gets the prefix `toolcrib_`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result, TextEncoder,
};
use smart_default::SmartDefault;
use strum::VariantArray;

use super::activity::Activity;
use super::cluster::ClusterMetrics;
use super::logs;
use super::outcome::{OUTCOMES, Outcome};
use super::work::{Work, WorkTimer};
use crate::threads::{Counters, PerThread};
use crate::wire::Method;

pub struct Metrics {
    pub registry: Registry,
    requests: IntCounterVec,
    by_method: [ByOutcome; Method::COUNT],
    tool_calls: IntCounterVec,
    role_calls: IntCounterVec,
    /// What has not been moved to `role_calls` yet.
    by_role: Mutex<BTreeMap<String, Arc<Counters<OUTCOMES>>>>,
    call_duration: HistogramVec,
    in_flight: IntGauge,
    pub upstream_up: IntGaugeVec,
    pub breakers_open: IntGaugeVec,
    pub breaker_trips: IntCounterVec,
    pub upstream_tools: IntGaugeVec,
    pub withheld_tools: IntGaugeVec,
    pub upstream_sessions: IntGaugeVec,
    pub processes: IntGauge,
    pub embeddings_pending: IntGauge,
    pub client_sessions: IntGauge,
    pub parked_calls: IntGauge,
    pub rate_limited: IntCounterVec,
    pub auth_failures: IntCounterVec,
    pub sign_in_steps: IntCounterVec,
    pub outside_view: IntCounterVec,
    pub hook_calls: IntCounterVec,
    pub audit_lost: IntCounter,
    pub audit_failing: IntGauge,
    pub reloads_done: IntCounter,
    pub reloads_failed: IntCounter,
    pub last_reload_successful: IntGauge,
    pub requests_in_progress: IntGauge,
    pub buffered_bytes: IntGauge,
    pub too_many_requests: IntCounter,
    pub too_many_bytes: IntCounter,
    pub too_many_connections: IntCounter,
    pub too_many_sessions: IntCounter,
    pub state_lost: IntCounterVec,
    /// Each with the total that the log keeps.
    of_log: [(IntCounter, &'static AtomicU64); 2],
    list_bytes_served: IntCounter,
    list_bytes_saved: IntCounter,
    pub result_bytes_saved: IntCounter,
    pub results_unstored: IntCounter,
    own_time: prometheus::Counter,
    tallies: PerThread<Tally>,
    pub rebuild_duration: Histogram,
    pub activity: Activity,
    pub cluster: ClusterMetrics,
}

/// What every request counts. Each thread has its own, which is moved to the metrics when they are read.
#[derive(SmartDefault)]
struct Tally {
    #[default(Method::ALL.map(|_| Default::default()))]
    requests: [[AtomicU64; OUTCOMES]; Method::COUNT],
    in_flight: AtomicI64,
    work: Work,
    list_bytes_served: AtomicU64,
    list_bytes_saved: AtomicU64,
}

/// Series are made on first use, so that thousands of idle tools make none.
#[derive(Default)]
struct ByOutcome([OnceLock<IntCounter>; OUTCOMES]);

pub struct ToolCounters {
    tool: String,
    calls: ByOutcome,
    duration: Histogram,
}

/// Counts a call as running until it is dropped.
pub struct InFlight<'a>(&'a AtomicI64);

const NO_ROLE: &str = "(none)";
const CALL_BUCKETS: [f64; 16] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0];

impl Metrics {
    pub fn new() -> Result<Self> {
        let registry = Registry::new();
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("toolcrib");
        let counters =
            |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(opts(name, help), labels));
        let by_upstream = |name, help| add(&registry, IntGaugeVec::new(opts(name, help), &["upstream"]));
        let counter = |name, help| add(&registry, IntCounter::with_opts(opts(name, help)));
        let gauge = |name, help| add(&registry, IntGauge::with_opts(opts(name, help)));
        let timing = |name, help| HistogramOpts::from(opts(name, help)).buckets(CALL_BUCKETS.to_vec());
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;

        let call_duration = timing("tool_call_duration_seconds", "Time from a tool call to its result.");
        let rebuild_duration =
            timing("catalog_rebuild_seconds", "Time to rebuild names, groups and indexes.");
        let own_time = opts("gateway_seconds_total", "Time spent handling messages, without waiting.");
        let reloads = counters("config_reloads_total", "Attempts to reload the config.", &["outcome"])?;
        let overloaded = counters("overloaded_total", "Requests refused for lack of room.", &["limit"])?;
        Ok(Self {
            reloads_done: reloads.with_label_values(&["ok"]),
            reloads_failed: reloads.with_label_values(&["failed"]),
            last_reload_successful: gauge(
                "config_last_reload_successful",
                "0 while the config in force is not the one in the file.",
            )?,
            too_many_connections: overloaded.with_label_values(&["max_connections"]),
            too_many_sessions: overloaded.with_label_values(&["max_sessions"]),
            state_lost: counters(
                "upstream_state_lost_total",
                "Times that a caller was told that its session or process had ended.",
                &["upstream"],
            )?,
            of_log: [
                (counter("log_lines_lost_total", "Log lines that were not written.")?, &logs::LOST_LINES),
                (counter("panics_total", "Tasks that a bug stopped.")?, &logs::PANICS),
            ],
            too_many_requests: overloaded.with_label_values(&["max_requests"]),
            too_many_bytes: overloaded.with_label_values(&["max_buffered"]),
            requests_in_progress: gauge("requests_in_progress", "Requests that count towards max_requests.")?,
            buffered_bytes: gauge(
                "buffered_request_bytes",
                "Bytes of requests and results that count towards max_buffered.",
            )?,
            requests: counters("requests_total", "MCP requests.", &["method", "outcome"])?,
            by_method: std::array::from_fn(|_| ByOutcome::default()),
            tool_calls: counters("tool_calls_total", "Calls of tools in the catalog.", &["tool", "outcome"])?,
            role_calls: counters(
                "role_calls_total",
                "Tool calls, counted for each of the caller's roles.",
                &["role", "outcome"],
            )?,
            by_role: Mutex::default(),
            call_duration: add(&registry, HistogramVec::new(call_duration, &["upstream"]))?,
            in_flight: gauge("calls_in_flight", "Requests that wait on an upstream.")?,
            upstream_up: by_upstream(
                "upstream_up",
                "1 if the last listing succeeded and a replica is usable.",
            )?,
            breakers_open: by_upstream("upstream_breakers_open", "Replicas whose breaker is open.")?,
            breaker_trips: counters(
                "upstream_breaker_trips_total",
                "Times that a breaker opened.",
                &["upstream"],
            )?,
            upstream_tools: by_upstream("upstream_tools", "Tools that are served.")?,
            withheld_tools: by_upstream("withheld_tools", "Tools that are listed but not served.")?,
            upstream_sessions: by_upstream("upstream_sessions", "Open sessions with the upstream.")?,
            processes: gauge("child_processes", "Running stdio servers.")?,
            embeddings_pending: gauge("embeddings_pending", "Tools that still wait for a vector.")?,
            client_sessions: gauge("client_sessions", "Client sessions held in memory.")?,
            parked_calls: gauge("parked_calls", "Calls that wait for a client's answer.")?,
            rate_limited: counters("rate_limited_total", "Requests that a limit refused.", &["limit"])?,
            outside_view: counters(
                "calls_outside_view_total",
                "Calls of a tool that the caller's roles allow and its view leaves out.",
                &["cause"],
            )?,
            auth_failures: counters(
                "auth_failures_total",
                "Requests with no valid credential.",
                &["reason"],
            )?,
            sign_in_steps: counters(
                "sign_in_steps_total",
                "Steps of sign-ins under [auth.login].",
                &["step", "outcome"],
            )?,
            hook_calls: counters("hook_calls_total", "Answers of hooks.", &["hook", "phase", "action"])?,
            audit_failing: gauge("audit_failing", "1 while the audit log cannot be written.")?,
            audit_lost: counter("audit_lines_lost_total", "Audit lines that could not be written.")?,
            result_bytes_saved: counter(
                "result_bytes_saved_total",
                "Bytes of results that references replaced.",
            )?,
            results_unstored: counter("results_unstored_total", "Large results that could not be stored.")?,
            list_bytes_served: counter("list_bytes_served_total", "Bytes of tool lists that were sent.")?,
            list_bytes_saved: counter(
                "list_bytes_saved_total",
                "Bytes of the whole catalog that views left out.",
            )?,
            own_time: add(&registry, prometheus::Counter::with_opts(own_time))?,
            rebuild_duration: add(&registry, Histogram::with_opts(rebuild_duration))?,
            tallies: PerThread::default(),
            activity: Activity::default(),
            cluster: ClusterMetrics::new()?,
            registry,
        })
    }

    pub fn count_request(&self, method: Method, outcome: Outcome) {
        self.tallies.own().requests[method as usize][outcome as usize].fetch_add(1, Relaxed);
    }

    /// Counts the time until the result is dropped as spent in the gateway itself.
    #[must_use]
    pub fn time_work(&self) -> Option<WorkTimer<'_>> {
        self.tallies.own().work.start()
    }

    pub fn count_list(&self, served: usize, whole_catalog: usize) {
        let own = self.tallies.own();
        own.list_bytes_served.fetch_add(served as u64, Relaxed);
        own.list_bytes_saved.fetch_add(whole_catalog.saturating_sub(served) as u64, Relaxed);
    }

    pub fn tool(&self, tool: &str, upstream: &str) -> ToolCounters {
        ToolCounters {
            tool: tool.to_owned(),
            calls: ByOutcome::default(),
            duration: self.call_duration.with_label_values(&[upstream]),
        }
    }

    pub fn count_call(&self, counters: &ToolCounters, outcome: Outcome, seconds: f64) {
        counters.calls.count(&self.tool_calls, &counters.tool, outcome, 1);
        if !matches!(outcome, Outcome::Refused | Outcome::RateLimited) {
            counters.duration.observe(seconds);
        }
    }

    /// The counters, by outcome, to which the calls of a caller with these roles are added.
    #[cold]
    pub fn role_calls(&self, roles: &[String]) -> Box<[Arc<Counters<OUTCOMES>>]> {
        let names = roles.iter().map(String::as_str).chain(roles.is_empty().then_some(NO_ROLE));
        let mut by_role = self.by_role.lock();
        names.map(|role| by_role.entry(role.to_owned()).or_default().clone()).collect()
    }

    /// Drops the series of a tool that has left the catalog.
    pub fn forget_tool(&self, tool: &str) {
        for outcome in Outcome::VARIANTS {
            let _ = self.tool_calls.remove_label_values(&[tool, outcome.as_str()]);
        }
    }

    pub fn start_call(&self) -> InFlight<'_> {
        let own = &self.tallies.own().in_flight;
        own.fetch_add(1, Relaxed);
        InFlight(own)
    }

    pub fn render(&self) -> Result<String> {
        self.take_tallies();
        for (role, calls) in self.by_role.lock().iter() {
            let counts =
                Outcome::VARIANTS.iter().map(|outcome| (outcome.as_str(), calls.take(*outcome as usize)));
            for (outcome, count) in counts.filter(|(_, count)| *count > 0) {
                self.role_calls.with_label_values(&[role.as_str(), outcome]).inc_by(count);
            }
        }
        for (counter, total) in &self.of_log {
            counter.inc_by(total.load(Relaxed).saturating_sub(counter.get()));
        }
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    fn take_tallies(&self) {
        self.in_flight.set(self.tallies.all().map(|tally| tally.in_flight.load(Relaxed)).sum());
        for tally in self.tallies.all() {
            self.list_bytes_served.inc_by(tally.list_bytes_served.swap(0, Relaxed));
            self.list_bytes_saved.inc_by(tally.list_bytes_saved.swap(0, Relaxed));
            self.own_time.inc_by(tally.work.take().as_secs_f64());
            for (method, counts) in Method::ALL.into_iter().zip(&tally.requests) {
                let counts = Outcome::VARIANTS.iter().zip(counts.iter().map(|count| count.swap(0, Relaxed)));
                for (&outcome, count) in counts.filter(|(_, count)| *count > 0) {
                    self.by_method[method as usize].count(&self.requests, method.as_str(), outcome, count);
                }
            }
        }
    }
}

/// Registers a metric that has just been made.
pub(super) fn add<C: Collector + Clone + 'static>(to: &Registry, made: Result<C>) -> Result<C> {
    made.and_then(|metric| to.register(Box::new(metric.clone())).map(|()| metric))
}

impl ToolCounters {
    pub fn name(&self) -> &str {
        &self.tool
    }
}

impl ByOutcome {
    fn count(&self, family: &IntCounterVec, label: &str, outcome: Outcome, count: u64) {
        self.0[outcome as usize]
            .get_or_init(|| family.with_label_values(&[label, outcome.as_str()]))
            .inc_by(count);
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

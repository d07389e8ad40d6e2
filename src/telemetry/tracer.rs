//! Which traces are recorded, and the bounded queue in which their spans wait to be exported.
//!
//! OpenTelemetry's SDK has such a queue too, but does not tell a program how many spans it drops.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, Opts, Registry};
use prost::Message;
use tokio::sync::Notify;

use super::{Span, TraceId, TraceParent, metrics, span};
use crate::config::Traces;

const MAX_BATCH: usize = 512;
const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Tracer {
    pub settings: Traces,
    /// Raised when a batch should go without waiting for the interval.
    pub filled: Notify,
    queue: Mutex<VecDeque<Span>>,
    resource: Resource,
    exported: IntCounter,
    queue_full: IntCounter,
    export_failed: IntCounter,
    rejected: IntCounter,
}

pub struct Batch {
    pub body: Bytes,
    spans: u64,
}

impl Tracer {
    pub fn new(settings: &Traces, registry: &Registry) -> prometheus::Result<Self> {
        let exported = IntCounter::new("toolcrib_spans_exported_total", "Spans that the collector took.");
        let dropped = Opts::new("toolcrib_spans_dropped_total", "Spans that were lost.");
        let dropped = metrics::add(registry, IntCounterVec::new(dropped, &["reason"]))?;

        let instance = format!("{:016x}", fastrand::u64(..));
        let mut described =
            BTreeMap::from([("service.version", VERSION), ("service.instance.id", &instance)]);
        described.extend(settings.resource.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        let attributes = described.into_iter().map(|(key, value)| span::text(key, value)).collect();
        Ok(Self {
            settings: settings.clone(),
            filled: Notify::new(),
            queue: Mutex::default(),
            resource: Resource { attributes, ..Resource::default() },
            exported: metrics::add(registry, exported)?,
            queue_full: dropped.with_label_values(&["queue_full"]),
            export_failed: dropped.with_label_values(&["export_failed"]),
            rejected: dropped.with_label_values(&["rejected"]),
        })
    }

    /// The id decides, so every replica keeps or leaves the same traces.
    pub(super) fn samples(&self, trace: TraceId, parent: Option<TraceParent>) -> bool {
        // Trace Context asks only the last seven bytes of an id to be random.
        const RANGE: u128 = 1 << 56;
        match parent.filter(|_| self.settings.follow_parent) {
            Some(parent) => parent.sampled,
            None => u128::from_be_bytes(trace.0) % RANGE < (self.settings.sample * RANGE as f64) as u128,
        }
    }

    /// Never waits: a span that finds no room is counted and dropped.
    pub fn record(&self, span: Span) {
        let mut queue = self.queue.lock();
        if queue.len() >= self.settings.max_queue {
            return self.queue_full.inc();
        }
        queue.push_back(span);
        if queue.len() == self.enough() {
            self.filled.notify_one();
        }
    }

    /// The oldest spans, as the body of an OTLP request.
    pub fn take(&self) -> Option<Batch> {
        let mut queue = self.queue.lock();
        let count = queue.len().min(MAX_BATCH);
        let spans: Vec<_> = queue.drain(..count).map(|span| span.0).collect();
        if queue.len() >= self.enough() {
            self.filled.notify_one();
        }
        drop(queue);
        (count > 0).then(|| {
            let (name, version) = ("toolcrib".into(), VERSION.into());
            let scope = InstrumentationScope { name, version, ..Default::default() };
            let scope_spans = vec![ScopeSpans { scope: Some(scope), spans, ..ScopeSpans::default() }];
            let all =
                ResourceSpans { resource: Some(self.resource.clone()), scope_spans, ..Default::default() };
            let body = ExportTraceServiceRequest { resource_spans: vec![all] }.encode_to_vec().into();
            Batch { body, spans: count as u64 }
        })
    }

    /// Counts a batch to which the collector gave this reply. Fails if that rejects some of it.
    pub fn delivered(&self, batch: &Batch, reply: Bytes) -> Result<(), String> {
        let partial = ExportTraceServiceResponse::decode(reply).ok().and_then(|reply| reply.partial_success);
        let partial = partial.unwrap_or_default();
        let rejected = u64::try_from(partial.rejected_spans).unwrap_or(0).min(batch.spans);
        self.rejected.inc_by(rejected);
        self.exported.inc_by(batch.spans - rejected);
        if rejected == 0 { Ok(()) } else { Err(format!("rejected spans: {:.300}", partial.error_message)) }
    }

    pub fn lost(&self, batch: &Batch) {
        self.export_failed.inc_by(batch.spans);
    }

    /// Leaves room for the spans that end while a batch is on its way.
    fn enough(&self) -> usize {
        self.settings.max_queue.div_ceil(2).min(MAX_BATCH)
    }
}

//! A span, in the form that OTLP carries.

use std::time::{Instant, SystemTime};

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::{Link, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, SpanFlags, Status};

use super::TraceParent;

const LOCAL: u32 = SpanFlags::ContextHasIsRemoteMask as u32;
const REMOTE: u32 = LOCAL | SpanFlags::ContextIsRemoteMask as u32;

pub struct Span(pub(super) otlp::Span);

impl Span {
    /// A request that came in, and ends now.
    pub fn server(own: TraceParent, parent: Option<TraceParent>, started: Instant) -> Self {
        Self::new(SpanKind::Server, own, parent, started)
    }

    /// A request that went out, and ends now.
    pub fn client(own: TraceParent, parent: TraceParent, started: Instant) -> Self {
        Self::new(SpanKind::Client, own, Some(parent), started)
    }

    fn new(kind: SpanKind, own: TraceParent, parent: Option<TraceParent>, started: Instant) -> Self {
        let end = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let origin = if kind == SpanKind::Server && parent.is_some() { REMOTE } else { LOCAL };
        Self(otlp::Span {
            trace_id: own.trace.0.into(),
            span_id: own.span.into(),
            parent_span_id: parent.map(|parent| parent.span.into()).unwrap_or_default(),
            flags: origin | u32::from(own.flags()),
            kind: kind.into(),
            start_time_unix_nano: end.saturating_sub(started.elapsed()).as_nanos() as u64,
            end_time_unix_nano: end.as_nanos() as u64,
            attributes: Vec::with_capacity(16),
            ..otlp::Span::default()
        })
    }

    pub fn name(&mut self, name: String) {
        self.0.name = name;
    }

    pub fn text(&mut self, key: &str, value: impl Into<String>) {
        self.0.attributes.push(text(key, value));
    }

    pub fn optional(&mut self, key: &str, value: Option<impl Into<String>>) {
        self.0.attributes.extend(value.map(|value| text(key, value)));
    }

    pub fn number(&mut self, key: &str, value: i64) {
        self.0.attributes.push(attribute(key, Value::IntValue(value)));
    }

    pub fn link(&mut self, to: TraceParent) {
        let (trace_id, span_id, flags) = (to.trace.0.into(), to.span.into(), REMOTE | u32::from(to.flags()));
        self.0.links.push(Link { trace_id, span_id, flags, ..Link::default() });
    }

    /// The status gets no description, since an error's message can quote arguments.
    pub fn fail(&mut self, kind: impl Into<String>) {
        self.text("error.type", kind);
        self.0.status = Some(Status { code: StatusCode::Error.into(), ..Status::default() });
    }

    /// Fails it with a JSON-RPC error.
    pub fn fail_with_code(&mut self, code: i64) {
        self.text("rpc.response.status_code", code.to_string());
        self.fail(code.to_string());
    }
}

pub(super) fn text(key: &str, value: impl Into<String>) -> KeyValue {
    attribute(key, Value::StringValue(value.into()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

//! A collector that keeps what it is sent, and fails when told to.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use parking_lot::Mutex;
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::*;

pub struct Collector {
    pub url: String,
    pub state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct State {
    /// One for each of the next requests.
    pub faults: VecDeque<Fault>,
    pub heads: Vec<http::request::Parts>,
    /// Each with its attributes and its resource's as members.
    pub spans: Vec<Value>,
    pub raw: String,
}

pub enum Fault {
    Status(u16),
    RejectOne,
    Hang,
}

impl Collector {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let own = Arc::clone(&state);
        let task = tokio::spawn(async move {
            loop {
                let (stream, own) = (TokioIo::new(listener.accept().await.unwrap().0), Arc::clone(&own));
                let service = hyper::service::service_fn(move |request| receive(Arc::clone(&own), request));
                tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
            }
        });
        Self { url, state, _task: AbortOnDropHandle::new(task) }
    }

    /// `more` are further keys of `[traces]`. Unless they set an interval, spans come when the gateway stops.
    pub fn config(&self, more: &str) -> String {
        let interval = if more.contains("interval") { "" } else { ", interval = '1h'" };
        format!("traces = {{ endpoint = '{}'{interval}{more} }}\n", self.url)
    }

    /// Stops the gateway, and returns the spans whose names start so, in the order in which they ended.
    pub async fn spans(&self, mut gateway: Gateway, start: &str) -> Vec<Value> {
        assert!(gateway.terminate().await.success());
        let spans = self.state.lock().spans.clone();
        spans.into_iter().filter(|span| span["name"].as_str().unwrap().starts_with(start)).collect()
    }
}

async fn receive(
    state: Arc<Mutex<State>>,
    request: http::Request<Incoming>,
) -> Result<http::Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    state.lock().heads.push(head);
    let fault = state.lock().faults.pop_front();
    let (mut status, mut reply) = (200, ExportTraceServiceResponse::default());
    match fault {
        None => state.lock().keep(body),
        Some(Fault::Status(code)) => status = code,
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::RejectOne) => {
            reply.partial_success =
                Some(ExportTracePartialSuccess { rejected_spans: 1, error_message: "too old".into() });
        }
    }
    Ok(http::Response::builder().status(status).body(reply.encode_to_vec().into()).unwrap())
}

impl State {
    fn keep(&mut self, body: Bytes) {
        self.raw += &String::from_utf8_lossy(&body);
        for of_one in ExportTraceServiceRequest::decode(body).unwrap().resource_spans {
            let resource = of_one.resource.unwrap().attributes;
            for span in of_one.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                assert!(span.start_time_unix_nano < span.end_time_unix_nano);
                let mut kept = json!({
                    "name": span.name,
                    "kind": span.kind().as_str_name().trim_start_matches("SPAN_KIND_"),
                    "trace": hex::encode(&span.trace_id),
                    "id": hex::encode(&span.span_id),
                    "parent": hex::encode(&span.parent_span_id),
                    "links": Vec::from_iter(span.links.iter().map(|link| hex::encode(&link.span_id))),
                    "failed": span.status.is_some_and(|status| status.code == 2),
                });
                for KeyValue { key, value, .. } in resource.iter().cloned().chain(span.attributes) {
                    kept[key] = match value.unwrap().value.unwrap() {
                        any_value::Value::StringValue(text) => text.into(),
                        any_value::Value::IntValue(number) => number.into(),
                        other => panic!("an attribute is {other:?}"),
                    };
                }
                self.spans.push(kept);
            }
        }
    }
}

/// A null in `expected` is a member that must be absent.
#[track_caller]
pub fn assert_span(span: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&span[key], value, "{key} of {span:#}");
    }
}

/// What a request that is this span's child carries.
pub fn traceparent(span: &Value) -> String {
    format!("00-{}-{}-01", span["trace"].as_str().unwrap(), span["id"].as_str().unwrap())
}

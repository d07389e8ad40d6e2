//! Continues a caller's trace to the upstream, and records the gateway's part in it where spans are exported.

mod export;
mod spans;

use std::time::Instant;

pub use export::Exporter;

use super::dispatch::Record;
use super::job::Work;
use super::request::Request;
use crate::config::Endpoint;
use crate::telemetry::{Carried, TraceContext, TraceParent, Tracer};
use crate::upstream::{self, Attempt, Observer};
use crate::wire::Message;

impl Request {
    /// Settled on first use, and then the same for spans, logs and the audit line.
    pub fn trace(&self) -> TraceContext {
        *self
            .place
            .get_or_init(|| TraceContext::of(self.message.meta(), self.headers.as_ref(), self.tracer()))
    }

    fn tracer(&self) -> Option<&Tracer> {
        self.gateway.exporter.as_ref().map(|exporter| &exporter.tracer)
    }

    /// The tracer, if this request's spans are recorded.
    fn recorder(&self) -> Option<&Tracer> {
        self.tracer().filter(|_| self.trace().own.sampled)
    }
}

pub(super) fn ended(record: &Record<'_>) {
    record.request.recorder().inspect(|tracer| spans::served(tracer, record));
}

/// Whether what goes upstream for this request needs an [`Observer`].
pub(super) fn is_traced(request: &Request) -> bool {
    let (meta, headers) = (request.message.meta(), request.headers.as_ref());
    request.tracer().is_some()
        || TraceParent::of(meta, headers).is_some()
        || Carried::has_baggage(meta, headers)
}

impl Observer for Work {
    fn start<'a>(&'a self, attempt: Attempt<'a>) -> upstream::Span<'a> {
        let (request, given) = (&self.request, self.request.message.meta());
        let sent = request.recorder().map(|tracer| spans::Sent {
            tracer,
            work: self,
            attempt,
            own: request.trace().own.child(),
            started: Instant::now(),
            outcome: None,
        });
        let mut carried = Carried::of(given, request.headers.as_ref());
        // With no span of the gateway's between them, the caller's own stays the upstream's parent.
        let parent = sent.as_ref().map(|sent| sent.own.to_string()).or(carried.parent);
        carried.parent = parent.or_else(|| request.tracer().map(|_| request.trace().own.to_string()));
        // Instrumentation adds baggage to every request, in a header or in `_meta`, and it often names users and tenants.
        let endpoint = &self.call.server.upstream.config().endpoint;
        carried
            .baggage
            .take_if(|_| !matches!(endpoint, Endpoint::Http(http) if http.credentials.passes_baggage));
        let end = move |outcome: &Result<Message, upstream::Error>| {
            if let Some(mut sent) = sent {
                sent.outcome = Some(outcome.as_ref().cloned().map_err(|error| error.kind));
            }
        };
        upstream::Span { meta: carried.meta(given), headers: carried.headers().collect(), end: Box::new(end) }
    }
}

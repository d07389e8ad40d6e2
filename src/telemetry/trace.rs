//! W3C Trace Context: the id that follows one task across agents, logs and audit lines.

use bytes::Bytes;
use derive_more::Display;
use http::HeaderMap;
use serde::{Serialize, Serializer};

use super::Tracer;
use crate::wire::Rope;
use crate::wire::json::{Edits, Json, Val, quote};

const TRACEPARENT: &str = "traceparent";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("{:032x}", u128::from_be_bytes(self.0))]
pub struct TraceId(pub [u8; 16]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[display("00-{trace}-{:016x}-{:02x}", u64::from_be_bytes(self.span), self.flags())]
pub struct TraceParent {
    pub trace: TraceId,
    pub span: [u8; 8],
    pub sampled: bool,
    /// Whether the id's maker says that it is random. It is only passed on.
    is_random: bool,
}

/// Where a request is in its trace.
#[derive(Debug, Clone, Copy)]
pub struct TraceContext {
    pub own: TraceParent,
    pub parent: Option<TraceParent>,
}

impl TraceContext {
    /// Under the request's parent, or else at the root of a new trace.
    pub fn of(meta: Val<'_>, headers: Option<&HeaderMap>, tracer: Option<&Tracer>) -> Self {
        let parent = TraceParent::of(meta, headers);
        let trace = parent.map_or_else(|| TraceId(fastrand::u128(1..).to_be_bytes()), |parent| parent.trace);
        let sampled = tracer.is_some_and(|tracer| tracer.samples(trace, parent));
        let is_random = parent.is_some_and(|parent| parent.is_random);
        Self { own: TraceParent { trace, span: new_span_id(), sampled, is_random }, parent }
    }
}

impl TraceId {
    /// For a message that never becomes a request.
    pub fn of(meta: Val<'_>, headers: Option<&HeaderMap>) -> Self {
        TraceContext::of(meta, headers, None).own.trace
    }

    /// An error's message with this id at its end, so that whoever reads it can have the operator look it up.
    pub fn after(self, message: &str) -> String {
        format!("{message} (trace id {self})")
    }

    /// The same for the message at `path` in a JSON document. All else is kept byte for byte.
    pub fn within(self, document: Bytes, path: &[&str]) -> Option<Rope> {
        let (document, mut edits) = (Json::parse(document).ok()?, Edits::default());
        let message = path.iter().fold(document.root(), |value, key| value.get(key));
        edits.replace(message, quote(&self.after(&message.as_text()?)));
        Some(edits.apply(document.root()))
    }
}

impl TraceParent {
    /// `_meta` goes first: it belongs to the message, while a header may be a proxy's or a whole batch's.
    pub fn of(meta: Val<'_>, headers: Option<&HeaderMap>) -> Option<Self> {
        let in_header = || Self::parse(headers?.get(TRACEPARENT)?.to_str().ok()?);
        meta.get(TRACEPARENT).as_str().and_then(|text| Self::parse(&text)).or_else(in_header)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let ([version], trace, span, [flags]) =
            (field(fields.next())?, field(fields.next())?, field(fields.next())?, field(fields.next())?);
        // Later versions may add fields.
        let is_valid =
            version != 0xff && (version > 0 || fields.next().is_none()) && trace != [0; 16] && span != [0; 8];
        is_valid.then_some(Self {
            trace: TraceId(trace),
            span,
            sampled: flags & 1 != 0,
            is_random: flags & 2 != 0,
        })
    }

    pub fn child(self) -> Self {
        Self { span: new_span_id(), ..self }
    }

    pub(super) fn flags(self) -> u8 {
        u8::from(self.sampled) | u8::from(self.is_random) << 1
    }
}

fn new_span_id() -> [u8; 8] {
    fastrand::u64(1..).to_be_bytes()
}

fn field<const N: usize>(text: Option<&str>) -> Option<[u8; N]> {
    let (text, mut bytes) = (text.filter(|text| !text.contains(char::is_uppercase))?, [0; N]);
    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
}

impl Serialize for TraceId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_taken() {
        let (trace, span) = ("0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331");
        for valid in [format!("00-{trace}-{span}-01"), format!("01-{trace}-{span}-03-more")] {
            let parent = TraceParent::parse(&valid).unwrap();
            assert_eq!((parent.trace.to_string().as_str(), parent.sampled), (trace, true));
        }
        for invalid in [
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{trace}-{span}"),
            format!("00-{}-{span}-01", trace.to_uppercase()),
            format!("00-{:032}-{span}-01", 0),
            format!("00-{trace}-{:016}-01", 0),
            format!("00-{trace}0-{span}-01"),
        ] {
            assert_eq!(TraceParent::parse(&invalid), None, "{invalid}");
        }
    }
}

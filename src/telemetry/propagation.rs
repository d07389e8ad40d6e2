//! The trace context that goes on to an upstream, in `_meta` and as HTTP headers.

use http::{HeaderMap, HeaderName, HeaderValue};

use super::TraceParent;
use crate::wire::Rope;
use crate::wire::json::{Json, Val};

const KEYS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
static BAGGAGE: HeaderName = HeaderName::from_static(KEYS[2]);
/// The most of each that goes in a header, since a server refuses a whole request for headers that are too large.
const LONGEST: [usize; 3] = [256, 2048, 8192];

/// The values are the caller's own text.
pub struct Carried {
    pub parent: Option<String>,
    pub state: Option<String>,
    pub baggage: Option<String>,
}

impl Carried {
    /// Whether a request has a valid parent, or baggage. Most have neither, which one look at their keys shows.
    pub fn is_present(meta: Val<'_>, headers: Option<&HeaderMap>) -> bool {
        let is_key = |name: &HeaderName| matches!(name.as_str(), "traceparent" | "baggage");
        let has_key = meta.members().any(|member| member.is_any(&[KEYS[0], KEYS[2]]))
            || headers.is_some_and(|headers| headers.keys().any(is_key));
        let has_baggage =
            || meta.get(KEYS[2]).exists() || headers.is_some_and(|headers| headers.contains_key(&BAGGAGE));
        has_key && (TraceParent::of(meta, headers).is_some() || has_baggage())
    }

    /// A `tracestate` is taken only from beside the `traceparent` that it describes.
    pub fn of(meta: Val<'_>, headers: Option<&HeaderMap>) -> Self {
        let in_meta = KEYS.map(|key| meta.get(key).as_string());
        let in_headers = KEYS.map(|name| {
            let lines: Vec<_> = headers?.get_all(name).iter().filter_map(|line| line.to_str().ok()).collect();
            (!lines.is_empty()).then(|| lines.join(","))
        });
        let baggage = in_meta[2].clone().or_else(|| in_headers[2].clone());
        let is_valid =
            |given: &[Option<String>; 3]| given[0].as_deref().and_then(TraceParent::parse).is_some();
        let [parent, state, _] = [in_meta, in_headers].into_iter().find(is_valid).unwrap_or_default();
        Self { parent, state, baggage }
    }

    /// The caller's `_meta`, with this context in place of its own.
    pub fn meta(&self, given: Val<'_>) -> Json {
        let meta = Rope::object(|out| {
            out.copy(given, &KEYS);
            self.values().for_each(|(key, value, _)| _ = out.key(key).string(value));
        });
        Json::parse(meta.into_bytes()).unwrap_or_default()
    }

    pub fn headers(&self) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
        self.values()
            .filter(|(_, value, longest)| value.len() <= *longest && value.is_ascii())
            .filter_map(|(name, value, _)| Some((HeaderName::from_static(name), value.trim().parse().ok()?)))
    }

    fn values(&self) -> impl Iterator<Item = (&'static str, &str, usize)> {
        let values = [&self.parent, &self.state, &self.baggage].into_iter().enumerate();
        values.filter_map(|(at, value)| Some((KEYS[at], value.as_deref()?, LONGEST[at])))
    }
}

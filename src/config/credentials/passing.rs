//! `pass_headers` and `pass_claims`: the values of a caller that an upstream is sent.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use http::HeaderName;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Credentials;
use crate::config::error::{Fault, refuse_if};
use crate::config::{Config, Endpoint, HttpEndpoint};

/// These frame or route a request, so no caller may set them.
const OWN_HEADERS: [&str; 9] = [
    "host",
    "accept",
    "connection",
    "keep-alive",
    "te",
    "transfer-encoding",
    "upgrade",
    "expect",
    "last-event-id",
];
const OWN_PREFIXES: [&str; 4] = ["mcp-", "content-", "accept-encoding", "proxy-"];
/// These change with each request and say nothing of who calls, so they travel with the trace and not the session.
const TRACE_HEADERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];
/// Names that no other header resembles, with the number of edits that counts as a typo.
const OFTEN_MISTYPED: [(&str, usize); 2] = [("authorization", 2), ("baggage", 1)];

/// A header that the upstream gets, and the caller's header or claim that fills it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Passed<Source> {
    pub header: HeaderName,
    pub source: Source,
    pub is_optional: bool,
}

/// Each upstream's header with the client's. In the list form the two are the same.
#[derive(Default)]
pub(in crate::config) struct WrittenHeaders(Vec<(String, String)>);

pub(in crate::config) type WrittenClaims = BTreeMap<String, String>;

impl Passed<HeaderName> {
    pub fn is_credential(&self) -> bool {
        [&self.header, &self.source].iter().any(|name| Credentials::is_named_by(name.as_str()))
    }
}

/// Leaves `oauth` unset.
pub(super) fn read(headers: &WrittenHeaders, claims: &WrittenClaims) -> Result<Credentials, Fault> {
    let mut read = Credentials::default();
    for (header, source) in &headers.0 {
        let (source, is_optional) = split_mark(source);
        let (header, source) = (passable("pass_headers", header)?, passable("pass_headers", source)?);
        let passed = Passed { header, source, is_optional };
        if passed.header == passed.source && TRACE_HEADERS.contains(&passed.header.as_str()) {
            read.passes_baggage |= passed.header == "baggage";
        } else if !read.pass_headers.contains(&passed) {
            read.pass_headers.push(passed);
        }
    }
    for (header, claim) in claims {
        let (header, (claim, is_optional)) = (passable("pass_claims", header)?, split_mark(claim));
        if read.pass_headers.iter().any(|passed| passed.header == header) {
            let message = format!("lets a caller forge the claim in {header}; remove it");
            return Err(Fault::at(&["pass_headers"], message));
        }
        refuse_if(claim.is_empty(), &["pass_claims"], format!("names no claim for {header}; add one"))?;
        read.pass_claims.push(Passed { header, source: claim.to_owned(), is_optional });
    }
    if let Some(header) = read.passed().find(|one| read.passed().filter(|other| other == one).count() > 1) {
        return Err(format!("passes on {header} twice; keep one").into());
    }
    Ok(read)
}

/// A client sends the same headers with every call, so a credential that two origins take would reach both.
pub(in crate::config) fn check_origins(config: &Config) -> Result<(), Fault> {
    let origins = |http: &HttpEndpoint| -> Vec<_> {
        [&http.url].into_iter().chain(&http.other_urls).map(url::Url::origin).collect()
    };
    let mut takers = HashMap::new();
    for (name, upstream) in &config.upstreams {
        let Endpoint::Http(http) = &upstream.endpoint else { continue };
        for passed in &http.credentials.pass_headers {
            let earlier: &mut Vec<(&String, &HttpEndpoint, bool)> = takers.entry(&passed.source).or_default();
            let is_apart = |other| origins(other).iter().all(|origin| !origins(http).contains(origin));
            let clash = earlier.iter().find(|(_, other, is_credential)| {
                (*is_credential || passed.is_credential()) && is_apart(other)
            });
            if let Some((other, ..)) = clash {
                let (source, header) = (&passed.source, title(passed.header.as_str()));
                let message = format!(
                    "`{other}` is on another origin and takes the client's {source} too, so each would get the \
                     credential that is meant for the other; have clients send a header for each upstream, as in \
                     pass_headers = {{ {header} = \"X-{}-Token\" }}",
                    title(name)
                );
                return Err(Fault::at(&["upstreams", name, "pass_headers"], message));
            }
            earlier.push((name, http, passed.is_credential()));
        }
    }
    Ok(())
}

/// A final `?` marks a value as optional.
fn split_mark(written: &str) -> (&str, bool) {
    let written = written.trim();
    written.strip_suffix('?').map_or((written, false), |name| (name, true))
}

pub(super) fn passable(key: &str, name: &str) -> Result<HeaderName, Fault> {
    let header = HeaderName::try_from(name.trim())
        .map_err(|_| Fault::at(&[key], "a header's name is not valid in HTTP"))?;
    let name = header.as_str();
    if OWN_HEADERS.contains(&name) || OWN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(Fault::at(&[key], format!("toolcrib sets {name} itself; remove it")));
    }
    // `X-Authorization` is a header of its own.
    let is_typo = |(known, edits): &&(&str, usize)| {
        !name.contains('-') && (1..=*edits).contains(&strsim::osa_distance(name, known))
    };
    match OFTEN_MISTYPED.iter().find(is_typo) {
        Some((known, _)) => {
            let message = format!("`{}` is no known header; did you mean `{}`?", title(name), title(known));
            Err(Fault::at(&[key], message))
        }
        None => Ok(header),
    }
}

/// A name as headers are usually written.
fn title(name: &str) -> String {
    let starts = [true].into_iter().chain(name.chars().map(|letter| letter == '-'));
    name.chars()
        .zip(starts)
        .map(|(letter, starts)| if starts { letter.to_ascii_uppercase() } else { letter })
        .collect()
}

impl WrittenHeaders {
    pub const EXPECTED: &str =
        r#"a list such as ["X-Tenant"], or a table such as { Authorization = "X-Jira-Token" }"#;
}

impl<'de> Deserialize<'de> for WrittenHeaders {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for WrittenHeaders {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::EXPECTED)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        let names = Vec::<String>::deserialize(SeqAccessDeserializer::new(list))?;
        Ok(Self(names.into_iter().map(|name| (split_mark(&name).0.to_owned(), name)).collect()))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self, A::Error> {
        Ok(Self(BTreeMap::deserialize(MapAccessDeserializer::new(table))?.into_iter().collect()))
    }
}

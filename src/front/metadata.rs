//! Protected-resource metadata (RFC 9728), by which a client finds where to sign in.
//!
//! Each view's URL is a resource of its own, since RFC 9728 has clients refuse a document that names any other than the
//! URL that they asked for. Whether the view exists is not told.

use std::borrow::Cow;

use http::{HeaderValue, Method, Response, StatusCode, Uri};
use indexmap::IndexSet;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use super::body::{self, Body};
use super::connection::Request;
use super::paths::{self, below};
use crate::config::{Auth, Config, Jwt};
use crate::wire::headers;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
/// Starts the query of a document's URL that holds the view's own query, escaped.
const ESCAPED: &str = "toolcrib-query=";
/// The official SDKs find a challenge's parameters by searching the whole header for these.
const PARAMETERS: [&str; 4] = ["scope=", "error=", "error_description=", "resource_metadata="];
/// Proxies refuse a response whose headers take more than a few KiB.
const MAX_QUERY: usize = 3000;

/// The document that this request asks for, if there is one.
pub fn document(request: &Request) -> Option<Response<Body>> {
    let head = &request.head;
    let asked =
        below(head.uri.path(), WELL_KNOWN).filter(|_| matches!(head.method, Method::GET | Method::HEAD))?;
    let (snapshot, base) = (request.gateway().current(), request.base_url());
    let Auth { jwt: issuers, login, .. } = with_sign_in(&snapshot.policy.config)?;
    // A client puts the well-known part before the whole public path, and the challenge puts it after the prefix.
    let prefix = paths::prefix(&base).map(|prefix| format!("{prefix}/mcp"));
    let group = prefix.and_then(|prefix| below(asked, &prefix)).or_else(|| below(asked, "mcp"));
    let (path, query) = match group {
        Some(group) => view(issuers, group, &head.uri),
        None => asked.is_empty().then(|| ("/mcp".to_owned(), None))?,
    };
    let query = query.map(|query| format!("?{}", unescape(query))).unwrap_or_default();

    let servers = issuers.iter().map(|jwt| jwt.authorization_server.as_ref().unwrap_or(&jwt.issuer));
    let servers = login.iter().map(|_| &base).chain(servers);
    let mut document = json!({
        "resource": format!("{base}{path}{query}"),
        "resource_name": "toolcrib",
        "authorization_servers": servers.collect::<IndexSet<_>>(),
        "bearer_methods_supported": ["header"],
    });
    if login.is_none() && !issuers[0].scopes.is_empty() {
        document["scopes_supported"] = json!(issuers[0].scopes);
    }
    Some(body::whole(StatusCode::OK, HeaderValue::from_static(headers::JSON), document.to_string().into()))
}

/// The parameters that lead from a refusal to the document, each after a comma. The scopes are those of `issuer`,
/// or else of the first authorization server.
pub fn challenge(request: &Request, issuer: Option<usize>) -> String {
    let snapshot = request.gateway().current();
    let Some(Auth { jwt: issuers, login, .. }) = with_sign_in(&snapshot.policy.config) else {
        return String::new();
    };
    let issuer = issuer.or(login.is_none().then_some(0));
    let uri = &request.head.uri;
    let (path, query) = below(uri.path(), "/mcp")
        .map_or_else(|| ("/mcp".to_owned(), None), |group| view(issuers, group, uri));
    let query = query.map(escape).filter(|query| query.len() <= MAX_QUERY);
    let query = query.map(|query| format!("?{query}")).unwrap_or_default();
    let document = format!(r#", resource_metadata="{}{WELL_KNOWN}{path}{query}""#, request.base_url());
    match issuer.and_then(|index| issuers.get(index)).map(|jwt| jwt.scopes.join(" ")).unwrap_or_default() {
        scopes if scopes.is_empty() => document,
        scopes => format!(r#"{document}, scope="{scopes}""#),
    }
}

/// It has an issuer or `[auth.login]`.
fn with_sign_in(config: &Config) -> Option<&Auth> {
    config.auth.as_ref().filter(|auth| auth.login.is_some() || !auth.jwt.is_empty())
}

/// The path and query of the resource for `group`, with the final slash and the query of `uri`.
fn view<'a>(issuers: &[Jwt], group: &str, uri: &'a Uri) -> (String, Option<&'a str>) {
    let is_name = group.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_name || !issuers.iter().all(|jwt| jwt.resource_per_group) {
        return ("/mcp".to_owned(), None);
    }
    let slash = if uri.path().ends_with('/') { "/" } else { "" };
    (if group.is_empty() { format!("/mcp{slash}") } else { format!("/mcp/{group}{slash}") }, uri.query())
}

/// A query in a form that cannot end its quotes in the challenge, or pass for another parameter.
fn escape(query: &str) -> Cow<'_, str> {
    let folded = query.to_ascii_lowercase();
    let is_plain = query.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\'<>".contains(&byte))
        && !PARAMETERS.iter().chain(&[ESCAPED]).any(|name| folded.contains(name));
    if is_plain {
        query.into()
    } else {
        format!("{ESCAPED}{}", utf8_percent_encode(query, NON_ALPHANUMERIC)).into()
    }
}

fn unescape(query: &str) -> Cow<'_, str> {
    query
        .strip_prefix(ESCAPED)
        .map_or(query.into(), |escaped| percent_decode_str(escaped).decode_utf8_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_query_comes_back_from_a_challenge_that_it_cannot_change() {
        let mut random = fastrand::Rng::with_seed(3);
        let parts =
            ["a", "=", "&", ",", " ", "\"", "\\", "%", "%22", "é", "\r\n", "scope=", "Error=", ESCAPED];
        for _ in 0..2000 {
            let query: String = (0..random.usize(..6)).map(|_| random.choice(parts).unwrap()).collect();
            let escaped = escape(&query);
            assert_eq!(unescape(&escaped), query);
            assert!(escaped.is_ascii() && !escaped.contains(['"', '\\', ' ', '\r']), "{escaped}");
            assert!(!escaped.contains("scope=") && !escaped.contains("Error="), "{escaped}");
        }
    }
}

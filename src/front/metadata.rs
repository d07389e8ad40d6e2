//! Protected-resource metadata (RFC 9728), by which a client finds where to sign in.
//!
//! A group's URL is a resource of its own, and a query is no part of one. Whether the group exists is not told.

use http::{HeaderValue, Method, Response, StatusCode};
use indexmap::IndexSet;
use serde_json::json;

use super::body::{self, Body};
use super::connection::Request;
use super::paths::{self, below};
use crate::config::{Config, Jwt};
use crate::wire::headers;

const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

/// The document that this request asks for, if there is one.
pub fn document(request: &Request) -> Option<Response<Body>> {
    let head = &request.head;
    let asked =
        below(head.uri.path(), WELL_KNOWN).filter(|_| matches!(head.method, Method::GET | Method::HEAD))?;
    let (snapshot, base) = (request.gateway().current(), request.base_url());
    let issuers = issuers(&snapshot.policy.config)?;
    // A client puts the well-known part before the whole public path, and the challenge puts it after the prefix.
    let prefix = base.splitn(4, '/').nth(3).map(|prefix| format!("{prefix}/mcp"));
    let group = prefix.and_then(|prefix| below(asked, &prefix)).or_else(|| below(asked, "mcp"));
    let path = resource_path(issuers, group.or(asked.is_empty().then_some(""))?);

    let servers = issuers.iter().map(|jwt| jwt.authorization_server.as_ref().unwrap_or(&jwt.issuer));
    let mut document = json!({
        "resource": format!("{base}{path}"),
        "resource_name": "toolcrib",
        "authorization_servers": servers.collect::<IndexSet<_>>(),
        "bearer_methods_supported": ["header"],
    });
    if !issuers[0].scopes.is_empty() {
        document["scopes_supported"] = json!(issuers[0].scopes);
    }
    Some(body::whole(StatusCode::OK, HeaderValue::from_static(headers::JSON), document.to_string().into()))
}

/// The parameters that lead from a refusal to the document, each after a comma. The scopes are those of `issuer`.
pub fn challenge(request: &Request, issuer: usize) -> String {
    let snapshot = request.gateway().current();
    let Some(issuers) = issuers(&snapshot.policy.config) else { return String::new() };
    let path = resource_path(issuers, paths::group(request.head.uri.path()).unwrap_or_default());
    let document = format!(r#", resource_metadata="{}{WELL_KNOWN}{path}""#, request.base_url());
    match issuers.get(issuer).map(|jwt| jwt.scopes.join(" ")).unwrap_or_default() {
        scopes if scopes.is_empty() => document,
        scopes => format!(r#"{document}, scope="{scopes}""#),
    }
}

/// Never empty.
fn issuers(config: &Config) -> Option<&[Jwt]> {
    Some(&config.auth.as_ref()?.jwt[..]).filter(|issuers| !issuers.is_empty())
}

fn resource_path(issuers: &[Jwt], group: &str) -> String {
    let is_name =
        !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_name && issuers.iter().all(|jwt| jwt.resource_per_group) {
        format!("/mcp/{group}")
    } else {
        "/mcp".to_owned()
    }
}

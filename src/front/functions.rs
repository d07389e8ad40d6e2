//! The endpoints for function calling: a view's tools as a model's API takes them, and their calls.

use http::header::{ALLOW, CACHE_CONTROL};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};

use super::body::{self, Body, refusal};
use super::site::Visitor;
use super::{auth, mcp, routes};
use crate::gateway::{Gateway, Incoming, Reply};
use crate::view::{List, MAX_OPENAI_TOOLS};
use crate::wire::{Rope, RpcError, code, headers};

pub const ROOT: &str = "/v1/tools";
pub const OPENAPI: &str = "/v1/openapi.json";

pub async fn respond(visitor: &Visitor, head: &mut Parts, body: hyper::body::Incoming) -> Response<Body> {
    let gateway = visitor.site.gateway;
    let base = (head.uri.path() == OPENAPI).then(|| visitor.site.base_url(head));
    let mut incoming = match mcp::admit_when_ready(visitor, head).await {
        Ok(incoming) => incoming,
        Err(refusal) => return *refusal,
    };
    match (&head.method, routes::below(head.uri.path(), ROOT).filter(|name| !name.is_empty())) {
        (&Method::POST, Some(name)) => match auth::read_body(gateway, &mut incoming.caller, body).await {
            Ok(arguments) => {
                let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
                mcp::deliver(gateway.handle_function(incoming, &name, arguments), false, body::json).await
            }
            Err(refusal) => refusal,
        },
        (&Method::GET, None) => {
            let document = match base {
                Some(base) => openapi(gateway, &incoming, &base),
                None => definitions(gateway, &incoming, head.uri.query().unwrap_or_default()),
            };
            document
                .map_or_else(|error| body::refuse(Reply::error(StatusCode::BAD_REQUEST, b"", &error)), serve)
        }
        (_, name) => {
            let why = "GET /v1/tools lists the tools. POST a tool's arguments to /v1/tools/NAME.";
            let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, code::INVALID_REQUEST, why);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(name.map_or("GET", |_| "POST")));
            response
        }
    }
}

fn definitions(gateway: &Gateway, incoming: &Incoming, query: &str) -> Result<Rope, RpcError> {
    let format = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key.eq_ignore_ascii_case("format"));
    let list = match format.map(|(_, format)| format.to_ascii_lowercase()).as_deref() {
        None | Some("openai") => List::OpenAi,
        Some("azure") => List::Azure,
        Some("anthropic") => List::Anthropic,
        Some(other) => {
            return Err(RpcError::invalid_params(format!(
                "Unknown format \"{other:.100}\". Use openai, azure or anthropic."
            )));
        }
    };
    let directory = &gateway.current().directory;
    let view = directory.view(&incoming.caller.grant, &incoming.declared)?;
    let text = view.list(directory, list);
    if text.is_empty() {
        return Err(RpcError::invalid_params(format!(
            "OpenAI takes at most {MAX_OPENAI_TOOLS} tools, and this view has more. Narrow it with `groups` or \
             `skills`, or use `search=true`."
        )));
    }
    gateway.metrics.count_list(text.len(), directory.catalog_bytes);
    let mut out = Rope::default();
    out.shared(text);
    Ok(out)
}

fn openapi(gateway: &Gateway, incoming: &Incoming, base: &str) -> Result<Rope, RpcError> {
    let snapshot = gateway.current();
    let view = snapshot.directory.view(&incoming.caller.grant, &incoming.declared)?;
    // Only these first members depend on more than the view.
    let mut out = Rope::new();
    out.raw(r#"{"openapi":"3.1.0","servers":[{"url":"#).string(base).raw("}],");
    if !snapshot.policy.identities.is_open() {
        out.raw(r#""security":[{"bearer":[]}],"#);
    }
    out.shared(&view.list(&snapshot.directory, List::OpenApi).slice(1..));
    Ok(out)
}

fn serve(document: Rope) -> Response<Body> {
    let mut response = body::whole(StatusCode::OK, HeaderValue::from_static(headers::JSON), document);
    // Headers can declare the view, so the URL alone does not identify it.
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

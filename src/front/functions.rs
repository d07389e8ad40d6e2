//! The endpoints for function calling: a view's tools as a model's API takes them, and their calls.

use std::sync::Arc;

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method, Response, StatusCode};

use super::body::{self, Body, Refusal};
use super::connection::Request;
use super::exchange::{admit, deliver};
use super::layers::limit::Limited;
use super::paths;
use crate::access::Caller;
use crate::gateway::{Gateway, Incoming};
use crate::view::{List, MAX_OPENAI_TOOLS};
use crate::wire::{Rope, RpcError, headers};

pub async fn respond(mut request: Request<Limited>, caller: Arc<Caller>) -> Result<Response<Body>, Refusal> {
    let base = (request.head.uri.path() == paths::OPENAPI).then(|| request.base_url());
    let (gateway, mut incoming) = (request.gateway(), admit(&mut request, caller)?);
    let Request { connection, head, body } = request;
    Ok(
        match (&head.method, paths::below(head.uri.path(), paths::FUNCTIONS).filter(|name| !name.is_empty()))
        {
            (&Method::POST, Some(name)) => {
                let arguments = body.read(&mut incoming.caller).await?;
                let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
                deliver(&connection, gateway.handle_function(incoming, &name, arguments), false, body::json)
                    .await
            }
            (&Method::GET, None) => {
                body.await_view(&mut incoming).await?;
                let document = match base {
                    Some(base) => openapi(gateway, &incoming, &base),
                    None => definitions(gateway, &incoming, head.uri.query().unwrap_or_default()),
                };
                document.map_or_else(body::bad_request, serve)
            }
            (_, name) => {
                let why = "GET /v1/tools lists the tools. POST a tool's arguments to /v1/tools/NAME.";
                body::wrong_method(name.map_or("GET", |_| "POST"), why)
            }
        },
    )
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
    let directory = &gateway.current_for(&incoming.caller).directory;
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
    let snapshot = gateway.current_for(&incoming.caller);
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

//! Which handler takes each path of the main listener.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::CONNECTION;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;

use super::body::{Body, refusal};
use super::site::Visitor;
use super::{a2a, cors, functions, mcp, metadata};
use crate::wire::code;

/// A handler that serves callers starts with [`auth::identify`](super::auth::identify).
/// Any that awaits, other than MCP's, belongs in a `Box::pin`, so that a small call's future stays small.
pub async fn respond(
    visitor: Arc<Visitor>,
    request: Request<Incoming>,
) -> Result<Response<Body>, Infallible> {
    let (mut head, body) = request.into_parts();
    let origin = cors::listed_origin(visitor.site.gateway, &head.headers);
    let path = head.uri.path();
    let mut response = if head.method == Method::OPTIONS && origin.is_some() {
        cors::preflight(&head.headers)
    } else if below(path, "/mcp").is_some() {
        mcp::respond(&visitor, &mut head, body).await
    } else if below(path, a2a::ROOT).is_some() {
        Box::pin(a2a::respond(&visitor, &mut head, body)).await
    } else if below(path, functions::ROOT).is_some() || path == functions::OPENAPI {
        Box::pin(functions::respond(&visitor, &mut head, body)).await
    } else if let Some(document) = metadata::document(&visitor.site, &head) {
        document
    } else {
        refusal(StatusCode::NOT_FOUND, code::INVALID_REQUEST, "Not found. The MCP endpoint is /mcp.")
    };
    if let Some(origin) = origin {
        cors::allow(response.headers_mut(), origin);
    }
    // The client's next attempt should reach another gateway.
    if visitor.site.gateway.is_draining() && head.version < http::Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// What follows `root` in `path`, with no slash at either end.
pub fn below<'a>(path: &'a str, root: &str) -> Option<&'a str> {
    let rest = path.trim_end_matches('/').strip_prefix(root)?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}

/// The group that an MCP URL is for.
pub fn group(path: &str) -> Option<&str> {
    below(path, "/mcp").filter(|group| !group.is_empty())
}

//! The way of a request through the main listener: the layers in their order, and which handler takes each path.

use std::sync::Arc;

use http::StatusCode;
use tower::{Service, ServiceBuilder, service_fn};

use super::body::refusal;
use super::connection::Request;
use super::layers::limit::Limited;
use super::layers::{self, Next, Responded, Responding, audit, auth, cors, drain, from_fn, limit};
use super::paths::Api;
use super::{a2a, functions, mcp, metadata, oauth, pages};
use crate::access::Caller;
use crate::wire::code;

/// Only the `auth` layer gives a caller, and only the `limit` layer a body to read, so no handler can go without them.
pub fn respond(request: Request) -> impl Future<Output = Responded> {
    ServiceBuilder::new()
        .layer(from_fn(drain::close))
        .layer(from_fn(audit::refusals))
        .layer(from_fn(check_host))
        .layer(from_fn(cors::allow))
        .layer(from_fn(public))
        .layer(from_fn(auth::identify))
        .layer(from_fn(limit::body))
        .service(service_fn(protected))
        .call(request)
}

fn check_host(request: Request, mut next: impl Next<Request>) -> Responding {
    let hosts = &request.connection.server.hosts;
    match hosts.refusal(&request.head) {
        // A page has a stricter rule for `Origin`, which needs no list.
        Some(_) if pages::serves(&request) && hosts.has_host(&request.head) => next.call(request),
        Some(refusal) => layers::respond(refusal),
        None => next.call(request),
    }
}

/// Answers the paths that need no caller, and passes the others on.
fn public(request: Request, mut next: impl Next<Request>) -> Responding {
    match Api::at(request.head.uri.path()) {
        Some(_) => next.call(request),
        None if pages::serves(&request) => pages::respond(request),
        None if let Some(authority) = oauth::asked_for(&request) => oauth::respond(authority, request),
        None => layers::respond(metadata::document(&request).unwrap_or_else(|| {
            refusal(StatusCode::NOT_FOUND, code::INVALID_REQUEST, "Not found. The MCP endpoint is /mcp.")
        })),
    }
}

fn protected((request, caller): (Request<Limited>, Arc<Caller>)) -> Responding {
    match Api::at(request.head.uri.path()) {
        Some(Api::A2a) => layers::handle(a2a::respond(request, caller)),
        Some(Api::Functions) => layers::handle(functions::respond(request, caller)),
        _ => layers::handle(mcp::respond(request, caller)),
    }
}

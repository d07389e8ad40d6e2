//! Lets pages of the origins in `server.allowed_origins` call the gateway and read its answers.

use futures_util::TryFutureExt;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, ORIGIN, VARY,
};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use super::{Next, Responding, respond};
use crate::front::body::Body;
use crate::front::connection::Request;

const EXPOSED: &str =
    "Mcp-Session-Id, Mcp-Protocol-Version, WWW-Authenticate, Retry-After, A2A-Extensions, X-A2A-Extensions";

pub fn allow(request: Request, mut next: impl Next<Request>) -> Responding {
    let Some(origin) = listed_origin(&request) else { return next.call(request) };
    let responding = match request.head.method {
        Method::OPTIONS => respond(preflight(&request.head.headers)),
        _ => next.call(request),
    };
    Box::pin(responding.map_ok(|mut response| {
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
        headers.append(VARY, HeaderValue::from_static("Origin"));
        response
    }))
}

fn listed_origin(request: &Request) -> Option<HeaderValue> {
    let origin = request.head.headers.get(ORIGIN)?;
    let listed = &request.gateway().current().policy.config.server.allowed_origins;
    listed
        .iter()
        .any(|known| known.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        .then(|| origin.clone())
}

/// Needs no credential, since a browser sends none with it.
fn preflight(request: &HeaderMap) -> Response<Body> {
    let mut response = Response::new(Body::Whole(Default::default()));
    *response.status_mut() = StatusCode::NO_CONTENT;
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.insert(ACCESS_CONTROL_MAX_AGE, 7200.into());
    // Tools name `Mcp-Param-*` headers of their own, so no fixed list would do.
    for names in request.get_all(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.append(ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    response
}

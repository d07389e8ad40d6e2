//! What the handlers of every interface share: a request as the gateway takes it, and an answer as a response.

use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_TYPE, HOST, ORIGIN};
use http::{HeaderMap, Method, Response, StatusCode};

use super::body::{self, Body, Refusal, refusal};
use super::connection::{Connection, Request};
use super::{paths, project};
use crate::access::Caller;
use crate::gateway::{Answer, Incoming, Reply, Via};
use crate::generator::Step;
use crate::telemetry::Outcome;
use crate::view::Declaration;
use crate::wire::{Rope, code, headers};

/// Everything that can be decided before the body is read. Takes the headers out of `request`.
pub fn admit<B>(request: &mut Request<B>, caller: Arc<Caller>) -> Result<Incoming, Refusal> {
    let head = &mut request.head;
    // A page can send a form or an untyped body with no preflight.
    if head.method == Method::POST
        && !headers::has_content_type(&head.headers, headers::JSON)
        && (head.headers.contains_key(CONTENT_TYPE) || head.headers.contains_key(ORIGIN))
    {
        let why = "Content-Type must be application/json.";
        return Err(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, code::INVALID_REQUEST, why).into());
    }
    // HTTP/2 has no such header, and the link at which a caller connects an account is made from it.
    if let Some(host) = head.uri.authority().and_then(|host| host.as_str().parse().ok()) {
        head.headers.insert(HOST, host);
    }
    project::settle(head).map_err(body::bad_request)?;
    let declared = Declaration::from_http(paths::group(head.uri.path()), head.uri.query(), &head.headers);
    Ok(Incoming {
        declared: declared.map_err(body::bad_request)?,
        streams: accepts_events(&head.headers),
        address: request.gateway().records_requests().then(|| request.client_address()),
        caller,
        headers: Some(std::mem::take(&mut request.head.headers)),
        session_token: None,
        via: Via::Client,
    })
}

/// What `finish` makes of the reply if that comes first and soon, and otherwise events.
pub async fn deliver(
    connection: &Connection,
    mut answer: Answer,
    streams: bool,
    finish: impl FnOnce(Reply) -> Response<Body>,
) -> Response<Body> {
    loop {
        let step = match streams && !answer.opens_session() {
            true => connection.keep_alive.timeout(answer.next()).await,
            false => Some(answer.next().await),
        };
        return match step {
            Some(Step::Done(reply)) if reply.outcome == Outcome::Cancelled && reply.body.is_none() => {
                body::events(Rope::default(), None)
            }
            Some(Step::Done(reply)) => finish(reply),
            Some(Step::Item(first)) if streams => body::events(first, Some(answer)),
            Some(Step::Item(_)) => continue,
            None => body::events(Rope::default(), Some(answer)),
        };
    }
}

/// Only a client that names event streams gets one: those that send `*/*` mostly expect JSON.
fn accepts_events(headers: &HeaderMap) -> bool {
    let mut kinds = headers
        .get_all(ACCEPT)
        .iter()
        .flat_map(|value| value.as_bytes().rsplit(|byte| matches!(byte, b',' | b';')));
    kinds.any(|kind| kind.trim_ascii().eq_ignore_ascii_case(headers::EVENT_STREAM.as_bytes()))
}

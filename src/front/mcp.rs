//! The Streamable HTTP endpoint, for clients of both eras.

use std::sync::Arc;

use http::header::{ACCEPT, ALLOW, CONTENT_TYPE, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use super::body::{self, Body, KEEP_ALIVE, refusal};
use super::site::Visitor;
use super::{auth, project, routes};
use crate::access::Caller;
use crate::gateway::{Answer, Incoming, Reply, Via};
use crate::generator::Step;
use crate::telemetry::Outcome;
use crate::view::Declaration;
use crate::wire::{Rope, code, headers};

pub async fn respond(visitor: &Visitor, head: &mut Parts, body: hyper::body::Incoming) -> Response<Body> {
    let gateway = visitor.site.gateway;
    let mut incoming =
        match auth::identify(visitor, head).await.and_then(|caller| admit(visitor, caller, head)) {
            Ok(incoming) => incoming,
            Err(refusal) => return *refusal,
        };
    let streams = incoming.streams;
    let answer = match head.method {
        Method::POST => match auth::read_body(gateway, &mut incoming.caller, body).await {
            Ok(message) => gateway.handle(incoming, message).await,
            Err(refusal) => return refusal,
        },
        Method::GET if streams => gateway.listen(incoming),
        Method::DELETE => gateway.end_session(incoming),
        _ => {
            let why = "This is an MCP endpoint. Give its URL to an MCP client, which will POST to it.";
            return with_allow(refusal(StatusCode::METHOD_NOT_ALLOWED, code::INVALID_REQUEST, why));
        }
    };
    deliver(answer, streams, finish).await
}

/// For the other roads, which answer a GET from the catalog. That waits first, since a key may be revoked meanwhile.
pub async fn admit_when_ready(visitor: &Visitor, head: &mut Parts) -> Result<Incoming, Box<Response<Body>>> {
    if head.method == Method::GET {
        visitor.site.gateway.ready().await;
    }
    admit(visitor, auth::identify(visitor, head).await?, head)
}

/// Everything that can be decided before the body is read. Takes the headers out of `head`.
fn admit(visitor: &Visitor, caller: Arc<Caller>, head: &mut Parts) -> Result<Incoming, Box<Response<Body>>> {
    // A page can send a form or an untyped body with no preflight.
    let typed = head.headers.contains_key(CONTENT_TYPE) || head.headers.contains_key(ORIGIN);
    if head.method == Method::POST && !headers::has_content_type(&head.headers, headers::JSON) && typed {
        return Err(refusal(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            code::INVALID_REQUEST,
            "Content-Type must be application/json.",
        )
        .into());
    }
    let declared = project::settle(head).and_then(|()| {
        Declaration::from_http(routes::group(head.uri.path()), head.uri.query(), &head.headers)
    });
    let declared =
        declared.map_err(|error| body::refuse(Reply::error(StatusCode::BAD_REQUEST, b"", &error)))?;
    let streams = accepts_events(&head.headers);
    Ok(Incoming {
        address: visitor.site.gateway.records_requests().then(|| visitor.address(&head.headers)),
        caller,
        declared,
        headers: Some(std::mem::take(&mut head.headers)),
        session_token: None,
        via: Via::Client,
        streams,
    })
}

/// What `finish` makes of the reply if that comes first and soon, and otherwise events.
pub async fn deliver(
    mut answer: Answer,
    streams: bool,
    finish: impl FnOnce(Reply) -> Response<Body>,
) -> Response<Body> {
    loop {
        match tokio::time::timeout(KEEP_ALIVE, answer.next()).await {
            Ok(Step::Done(reply)) if reply.outcome == Outcome::Cancelled && reply.body.is_none() => {
                return body::events(Rope::default(), None);
            }
            Ok(Step::Done(reply)) => return finish(reply),
            Ok(Step::Item(first)) if streams => return body::events(first, Some(answer)),
            Err(_) if streams && !answer.opens_session() => {
                return body::events(Rope::default(), Some(answer));
            }
            _ => {}
        }
    }
}

fn finish(reply: Reply) -> Response<Body> {
    if reply.status == StatusCode::METHOD_NOT_ALLOWED {
        with_allow(body::json(reply))
    } else {
        body::json(reply)
    }
}

fn with_allow(mut response: Response<Body>) -> Response<Body> {
    response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
    response
}

/// Only a client that names event streams gets one: those that send `*/*` mostly expect JSON.
fn accepts_events(headers: &HeaderMap) -> bool {
    let mut kinds = headers
        .get_all(ACCEPT)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| matches!(byte, b',' | b';')));
    kinds.any(|kind| kind.trim_ascii().eq_ignore_ascii_case(headers::EVENT_STREAM.as_bytes()))
}

//! The Streamable HTTP endpoint, for clients of both eras.

use std::sync::Arc;

use http::header::ALLOW;
use http::{HeaderValue, Method, Response, StatusCode};

use super::body::{self, Body, Refusal};
use super::connection::Request;
use super::exchange::{admit, deliver};
use super::layers::limit::Limited;
use crate::access::Caller;
use crate::gateway::Reply;

pub fn respond(
    mut request: Request<Limited>,
    caller: Arc<Caller>,
) -> impl Future<Output = Result<Response<Body>, Refusal>> {
    // This comes first so that the future need not hold the whole request.
    let (gateway, admitted) = (request.gateway(), admit(&mut request, caller));
    let (connection, method, body) = (request.connection, request.head.method, request.body);
    async move {
        let mut incoming = admitted?;
        let streams = incoming.streams;
        let answer = match method {
            Method::POST => {
                let message = body.read(&mut incoming.caller).await?;
                gateway.handle(incoming, message).await
            }
            Method::GET if streams => gateway.listen(incoming),
            Method::DELETE => gateway.end_session(incoming),
            _ => {
                let why = "This is an MCP endpoint. Give its URL to an MCP client, which will POST to it.";
                return Ok(body::wrong_method("POST", why));
            }
        };
        Ok(deliver(&connection, answer, streams, finish).await)
    }
}

fn finish(reply: Reply) -> Response<Body> {
    let mut response = body::json(reply);
    if response.status() == StatusCode::METHOD_NOT_ALLOWED {
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
    }
    response
}

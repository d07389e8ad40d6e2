//! The pages that people see in a browser. They need no bearer token and no script.
//!
//! A handler gets a [`PageRequest`], whose posted form has already passed the check against forgery.

mod approvals;
mod connections;
mod consent;
mod cookies;
mod layout;
mod provider;
mod request;
mod session;
mod sign_in;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, ALLOW, SET_COOKIE};
use http::{HeaderValue, Method, Response, StatusCode};

use super::body::{Body, Refusal};
use super::connection::Request;
use super::layers::{self, Responding};
use crate::login;
use layout::failure;
use request::PageRequest;

/// The error is a page too. It lets a handler end early with `?`.
type Answered = Result<Response<Body>, Refusal>;
type Handler = fn(PageRequest) -> BoxFuture<'static, Answered>;

/// The handler of each path.
fn route(request: &Request) -> Option<Handler> {
    Some(match request.head.uri.path() {
        login::AUTHORIZE => |request| consent::respond(request).boxed(),
        login::CALLBACK => |request| provider::callback(request).boxed(),
        sign_in::PATH => |request| sign_in::respond(request).boxed(),
        sign_in::SIGN_OUT => |request| sign_in::sign_out(request).boxed(),
        "/" if is_visit(request) => {
            |request| async move { Ok(layout::redirect(&request.href("/connections"))) }.boxed()
        }
        path if connections::serves(path) => |request| connections::respond(request).boxed(),
        path if approvals::serves(path) => |request| approvals::respond(request).boxed(),
        _ => return None,
    })
}

/// Whether a browser has opened a gateway at which it can sign in.
fn is_visit(request: &Request) -> bool {
    let accepted = request.head.headers.get(ACCEPT).and_then(|types| types.to_str().ok());
    request.head.method == Method::GET
        && accepted.is_some_and(|types| types.contains("text/html"))
        && request.gateway().current().policy.config.auth.is_some()
}

pub fn serves(request: &Request) -> bool {
    route(request).is_some()
}

/// Only a GET or a POST reaches a handler.
pub fn respond(request: Request) -> Responding {
    let handler = route(&request);
    layers::handle(async move {
        let handler = handler.ok_or_else(layout::not_found)?;
        if !matches!(request.head.method, Method::GET | Method::POST) {
            let (what, next) = ("This page takes only GET and POST.", "Open it in a browser.");
            let mut response = failure(StatusCode::METHOD_NOT_ALLOWED, "This is a web page", what, next);
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, POST"));
            return Ok(response);
        }
        let (request, new_cookie) = PageRequest::read(request).await?;
        let mut response = handler(request).await.unwrap_or_else(|refusal| *refusal);
        if let Some(cookie) = new_cookie {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
        Ok(response)
    })
}

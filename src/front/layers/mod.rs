//! The tower layers that stand between the main listener and its routes. `routes.rs` stacks them.
//!
//! Each layer is a function of a request and the next service, which [`from_fn`] adapts. It does its work before it
//! returns where it can, and then passes the next service's future on as it is, so a usual request builds one future.

pub mod audit;
pub mod auth;
pub mod cors;
pub mod drain;
pub mod limit;

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::Response;
use tower::{Layer, Service};

use super::body::{Body, Refusal};

pub type Responded = Result<Response<Body>, Infallible>;
pub type Responding = BoxFuture<'static, Responded>;

/// The service below a layer. It keeps no state and is always ready, since admission is the gateway's job.
pub trait Next<R>:
    Service<R, Response = Response<Body>, Error = Infallible, Future = Responding> + Copy + Send + 'static
{
}

impl<R, S> Next<R> for S where
    S: Service<R, Response = Response<Body>, Error = Infallible, Future = Responding> + Copy + Send + 'static
{
}

/// A layer while `next` is `()`, and a service once it is stacked on another.
#[derive(Clone, Copy)]
pub struct FromFn<F, S = ()> {
    handle: F,
    next: S,
}

pub fn from_fn<F>(handle: F) -> FromFn<F> {
    FromFn { handle, next: () }
}

/// Answers at once, with no call of the next service.
pub fn respond(response: Response<Body>) -> Responding {
    Box::pin(std::future::ready(Ok(response)))
}

/// Runs a route's handler, whose error is a refusal to send.
pub fn handle(handler: impl Future<Output = Result<Response<Body>, Refusal>> + Send + 'static) -> Responding {
    Box::pin(handler.map(|outcome| Ok(outcome.unwrap_or_else(|refusal| *refusal))))
}

impl<F: Copy, S> Layer<S> for FromFn<F> {
    type Service = FromFn<F, S>;

    fn layer(&self, next: S) -> FromFn<F, S> {
        FromFn { handle: self.handle, next }
    }
}

impl<R, F, S: Copy, T> Service<R> for FromFn<F, S>
where
    F: Fn(R, S) -> T,
    T: Future<Output = Responded>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = T;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, request: R) -> T {
        (self.handle)(request, self.next)
    }
}

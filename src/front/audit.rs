//! Audits the requests that are refused before they reach the gateway: credentials, `Host`, `Origin` and size.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, Either};
use http::{HeaderMap, Request, Response, StatusCode};
use tower::Service;

use super::body::Body;
use super::site::Visitor;
use crate::gateway::Gateway;
use crate::telemetry::audit::Entry;
use crate::telemetry::{Outcome, TraceId};
use crate::wire::json::Val;

/// Marks a response as such a refusal, with its reason.
#[derive(Clone)]
pub struct Refused(pub Box<str>);

#[derive(Clone)]
pub struct Audited<S> {
    pub visitor: Arc<Visitor>,
    pub inner: S,
}

impl<B, S> Service<Request<B>> for Audited<S>
where
    S: Service<Request<B>, Response = Response<Body>, Error = Infallible, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response<Body>, Infallible>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        if self.visitor.site.gateway.audit.is_none() {
            return Either::Left(self.inner.call(request));
        }
        let (gateway, started) = (self.visitor.site.gateway, Instant::now());
        let (address, trace) =
            (self.visitor.address(request.headers()), TraceId::of(Val::missing(), Some(request.headers())));
        let (method, uri) = (request.method().clone(), request.uri().clone());
        let responding = self.inner.call(request);
        Either::Right(Box::pin(async move {
            let response = responding.await?;
            // Clients probe for paths and methods as a matter of course.
            let is_probe =
                matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
                    && !uri.path().starts_with("/a2a/");
            if let (Some(audit), Some(Refused(why)), false) =
                (&gateway.audit, response.extensions().get(), is_probe)
            {
                let (method, path) = (format!("{:.20}", method.as_str()), format!("{:.200}", uri.path()));
                let entry = Entry {
                    address: Some(address),
                    method: &method,
                    name: Some(&path),
                    outcome: Outcome::Refused.as_str(),
                    reason: Some(why),
                    ..Entry::default()
                };
                audit.record(&entry, trace, started.elapsed());
            }
            Ok(response)
        }))
    }
}

pub fn wrong_admin_key(gateway: &Gateway, headers: &HeaderMap) {
    let Some(audit) = &gateway.audit else { return };
    let (outcome, reason) = (Outcome::Refused.as_str(), Some("The admin key is not valid."));
    let entry = Entry { method: "GET", name: Some("dashboard"), outcome, reason, ..Entry::default() };
    audit.record(&entry, TraceId::of(Val::missing(), Some(headers)), Duration::ZERO);
}

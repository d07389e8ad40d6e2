//! Audits the requests that are refused before they reach the gateway (credentials, `Host`, `Origin` and size), and
//! puts the trace id in each such refusal.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use futures_util::TryFutureExt;
use http::header::USER_AGENT;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri};

use super::{Next, Responded};
use crate::access::Caller;
use crate::front::body::{Body, Refused, show_trace};
use crate::front::connection::Request;
use crate::front::paths;
use crate::gateway::Gateway;
use crate::telemetry::TraceId;
use crate::telemetry::audit::{Actor, Audit, Ended};
use crate::wire::json::Val;

static KEPT_HEADERS: [HeaderName; 2] = [USER_AGENT, HeaderName::from_static("traceparent")];

/// What a refusal's line needs of the request, which is gone by then. Few are refused, so nothing is read yet.
struct Audited {
    audit: &'static Audit,
    started: Instant,
    address: IpAddr,
    headers: [Option<HeaderValue>; 2],
    method: Method,
    uri: Uri,
}

/// Marks a refusal with whom it refuses.
#[derive(Clone)]
struct Known(Arc<Caller>);

pub fn refusals(request: Request, mut next: impl Next<Request>) -> impl Future<Output = Responded> {
    let audited = request.gateway().audit.as_ref().map(|audit| Audited::new(audit, &request));
    next.call(request).map_ok(|mut response| {
        if response.status() >= StatusCode::BAD_REQUEST {
            refused(audited, &mut response);
        }
        response
    })
}

/// Names the caller in a refusal's line, and counts the refusal as that caller's. Its credential must have been verified.
#[cold]
pub fn of_caller(
    gateway: &Gateway,
    caller: Option<&Arc<Caller>>,
    mut response: Response<Body>,
) -> Response<Body> {
    if let Some((caller, Refused(why))) = caller.zip(response.extensions().get()) {
        gateway.metrics.activity.turn_away(&**caller, why);
        response.extensions_mut().insert(Known(caller.clone()));
    }
    response
}

/// Records a response of the admin listener, if it is marked as a refusal.
pub fn admin(
    gateway: &Gateway,
    address: IpAddr,
    head: &Parts,
    mut response: Response<Body>,
) -> Response<Body> {
    if let Some(Refused(why)) = response.extensions_mut().remove() {
        let trace = TraceId::of(Val::missing(), None);
        if let Some(audit) = &gateway.audit {
            let (actor, method) =
                (Actor::default().at(Some(address), Some(&head.headers)), clipped(&head.method));
            let line = Ended::refusal(trace, actor, &method, Some("dashboard".to_owned()));
            audit.record(&Ended { reason: Some(&why), ..line });
        }
        announce(&mut response, trace, &why);
    }
    response
}

#[cold]
fn refused(audited: Option<Box<Audited>>, response: &mut Response<Body>) {
    let Some(Refused(why)) = response.extensions_mut().remove() else { return };
    let trace = match audited {
        Some(audited) => audited.record(response, &why),
        None => TraceId::of(Val::missing(), None),
    };
    announce(response, trace, &why);
}

fn announce(response: &mut Response<Body>, trace: TraceId, reason: &str) {
    tracing::debug!(status = response.status().as_u16(), reason, trace_id = %trace, "sent a refusal");
    show_trace(response, trace);
}

impl Audited {
    #[inline(never)]
    fn new(audit: &'static Audit, request: &Request) -> Box<Self> {
        let head = &request.head;
        Box::new(Self {
            audit,
            started: Instant::now(),
            address: request.client_address(),
            headers: KEPT_HEADERS.each_ref().map(|name| head.headers.get(name).cloned()),
            method: head.method.clone(),
            uri: head.uri.clone(),
        })
    }

    fn record(self, response: &Response<Body>, why: &str) -> TraceId {
        let kept = KEPT_HEADERS.iter().zip(self.headers);
        let headers: HeaderMap = kept.filter_map(|(name, value)| Some((name.clone(), value?))).collect();
        let (trace, path) = (TraceId::of(Val::missing(), Some(&headers)), self.uri.path());
        // Clients probe for paths and methods as a matter of course.
        let is_probe = matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
            && [paths::A2A, paths::FUNCTIONS].iter().all(|root| paths::below(path, root).is_none());
        if !is_probe {
            let actor = response.extensions().get().map(|Known(caller)| caller.actor()).unwrap_or_default();
            let (actor, method) = (actor.at(Some(self.address), Some(&headers)), clipped(&self.method));
            let line = Ended::refusal(trace, actor, &method, Some(format!("{path:.200}")));
            self.audit.record(&Ended { reason: Some(why), took: self.started.elapsed(), ..line });
        }
        trace
    }
}

fn clipped(method: &Method) -> String {
    format!("{:.20}", method.as_str())
}

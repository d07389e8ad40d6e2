//! Audits the requests that are refused before they reach the gateway (credentials, `Host`, `Origin` and size), and
//! puts the trace id in each such refusal.

use std::net::IpAddr;
use std::time::Instant;

use futures_util::TryFutureExt;
use http::{HeaderMap, Method, Response, StatusCode, Uri};

use super::{Next, Responded};
use crate::front::body::{Body, Refused, show_trace};
use crate::front::connection::Request;
use crate::front::paths;
use crate::gateway::Gateway;
use crate::telemetry::TraceId;
use crate::telemetry::audit::{Actor, Audit, Ended};
use crate::wire::json::Val;

/// What a refusal's line needs of the request, which is gone by then.
struct Audited {
    audit: &'static Audit,
    started: Instant,
    trace: TraceId,
    actor: Actor<'static>,
    method: Method,
    uri: Uri,
}

pub fn refusals(request: Request, mut next: impl Next<Request>) -> impl Future<Output = Responded> {
    let audited = request.gateway().audit.as_ref().map(|audit| Audited::new(audit, &request));
    next.call(request).map_ok(|mut response| {
        if response.status() >= StatusCode::BAD_REQUEST {
            refused(audited, &mut response);
        }
        response
    })
}

/// Records a response of the admin listener, if it is marked as a refusal.
pub fn admin(gateway: &Gateway, mut response: Response<Body>) -> Response<Body> {
    if let Some(Refused(why)) = response.extensions_mut().remove() {
        let trace = TraceId::of(Val::missing(), None);
        if let Some(audit) = &gateway.audit {
            let line = Ended::refusal(trace, Actor::default(), "GET", Some("dashboard".to_owned()));
            audit.record(&Ended { reason: Some(&why), ..line });
        }
        announce(&mut response, trace, &why);
    }
    response
}

#[cold]
fn refused(audited: Option<Box<Audited>>, response: &mut Response<Body>) {
    let Some(Refused(why)) = response.extensions_mut().remove() else { return };
    let trace = audited.as_ref().map_or_else(|| TraceId::of(Val::missing(), None), |audited| audited.trace);
    if let Some(audited) = audited {
        audited.record(response.status(), &why);
    }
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
            trace: TraceId::of(Val::missing(), Some(&head.headers)),
            actor: stranger(request.client_address(), &head.headers),
            method: head.method.clone(),
            uri: head.uri.clone(),
        })
    }

    fn record(self, status: StatusCode, why: &str) {
        let path = self.uri.path();
        // Clients probe for paths and methods as a matter of course.
        let is_probe = matches!(status, StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
            && [paths::A2A, paths::FUNCTIONS].iter().all(|root| paths::below(path, root).is_none());
        if !is_probe {
            let method = format!("{:.20}", self.method.as_str());
            let line = Ended::refusal(self.trace, self.actor, &method, Some(format!("{path:.200}")));
            self.audit.record(&Ended { reason: Some(why), took: self.started.elapsed(), ..line });
        }
    }
}

fn stranger(address: IpAddr, headers: &HeaderMap) -> Actor<'static> {
    let client = Actor::default().at(None, Some(headers)).client.map(|client| client.into_owned().into());
    Actor { client, address: Some(address), ..Actor::default() }
}

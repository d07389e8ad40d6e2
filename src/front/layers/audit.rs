//! Audits the requests that are refused before they reach the gateway: credentials, `Host`, `Origin` and size.

use std::time::{Duration, Instant};

use futures_util::TryFutureExt;
use http::{Response, StatusCode};

use super::{Next, Responding};
use crate::front::body::{Body, Refused};
use crate::front::connection::Request;
use crate::front::paths;
use crate::gateway::Gateway;
use crate::telemetry::audit::Entry;
use crate::telemetry::{Outcome, TraceId};
use crate::wire::json::Val;

pub fn refusals(request: Request, mut next: impl Next<Request>) -> Responding {
    let Some(audit) = &request.gateway().audit else { return next.call(request) };
    let (started, address) = (Instant::now(), request.client_address());
    let trace = TraceId::of(Val::missing(), Some(&request.head.headers));
    let (method, uri) = (request.head.method.clone(), request.head.uri.clone());
    Box::pin(next.call(request).inspect_ok(move |response| {
        // Clients probe for paths and methods as a matter of course.
        let is_probe = matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED)
            && [paths::A2A, paths::FUNCTIONS].iter().all(|root| paths::below(uri.path(), root).is_none());
        if let Some(Refused(why)) = response.extensions().get().filter(|_| !is_probe) {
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
    }))
}

/// Records a response of the admin listener, if it is marked as a refusal.
pub fn admin(gateway: &Gateway, response: Response<Body>) -> Response<Body> {
    if let (Some(audit), Some(Refused(why))) = (&gateway.audit, response.extensions().get()) {
        let outcome = Outcome::Refused.as_str();
        let entry =
            Entry { method: "GET", name: Some("dashboard"), outcome, reason: Some(why), ..Entry::default() };
        audit.record(&entry, TraceId::of(Val::missing(), None), Duration::ZERO);
    }
    response
}

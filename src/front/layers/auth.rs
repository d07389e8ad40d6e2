//! Identifies an HTTP request or refuses it, the same for every route.

use std::sync::Arc;

use arc_swap::Guard;
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Response, StatusCode, Uri};

use super::{Next, Responding, audit};
use crate::access::{AuthFailure, Caller, Rejected};
use crate::front::body::{Body, Refusal, refusal};
use crate::front::connection::{Connection, Request};
use crate::front::{metadata, paths};
use crate::gateway::{Gateway, Snapshot};
use crate::wire::code;

pub struct Identified {
    pub request: Request,
    pub caller: Arc<Caller>,
    /// The settings by which the caller was judged. They must not be held for the length of a call.
    pub snapshot: Guard<Arc<Snapshot>>,
}

pub fn identify(request: Request, next: impl Next<Identified>) -> Responding {
    let (snapshot, Connection { remote, last_key, .. }) = (request.gateway().current(), &*request.connection);
    match snapshot.policy.identities.identify_after(
        last_key,
        &request.head.headers,
        remote.certificate.as_ref(),
    ) {
        Some(judged) => conclude(request, judged, snapshot, next),
        None => Box::pin(async move {
            let judged = snapshot.policy.identities.verify(&request.head.headers).await;
            conclude(request, judged, snapshot, next).await
        }),
    }
}

/// Judges the caller again if the config has changed since `generation` or the caller was revoked, as either may happen
/// during a wait.
pub async fn reauthorize(
    gateway: &Gateway,
    caller: &mut Arc<Caller>,
    generation: u64,
) -> Result<(), Refusal> {
    let is_unchanged = |Snapshot { policy, .. }: &Snapshot| {
        policy.generation == generation && policy.identities.admits_caller(caller).is_ok()
    };
    if !is_unchanged(&gateway.current()) {
        let judged = Box::pin(gateway.reauthorize(caller)).await;
        let refuse = |failure| audit::of_caller(gateway, Some(caller), without_challenge(failure));
        (*caller, _) = judged.map_err(refuse)?;
    }
    Ok(())
}

fn without_challenge(failure: AuthFailure) -> Response<Body> {
    if failure.is_final() {
        refusal(StatusCode::FORBIDDEN, code::FORBIDDEN, failure.advice())
    } else {
        refusal(StatusCode::UNAUTHORIZED, code::UNAUTHORIZED, failure.advice())
    }
}

#[inline]
fn conclude(
    request: Request,
    judged: Result<Arc<Caller>, Rejected>,
    snapshot: Guard<Arc<Snapshot>>,
    mut next: impl Next<Identified>,
) -> Responding {
    let rejected = match judged {
        Ok(caller) if caller.views.is_none() || is_at_own_view(&caller, &request.head.uri) => {
            return next.call(Identified { request, caller, snapshot });
        }
        Ok(caller) => Rejected::of(caller, AuthFailure::WRONG_AUDIENCE),
        Err(rejected) => rejected,
    };
    Box::pin(async move {
        let Rejected { failure, caller } = rejected;
        // Clients learn by this refusal that a token is due for renewal, so it is nobody's trouble.
        let caller = caller.filter(|caller| failure != AuthFailure::Expired || caller.claims.is_none());
        Ok(audit::of_caller(request.gateway(), caller.as_ref(), refuse(&request, failure).await))
    })
}

#[cold]
fn is_at_own_view(caller: &Caller, uri: &Uri) -> bool {
    paths::below(uri.path(), "/mcp")
        .is_some_and(|group| caller.views.iter().flatten().any(|view| view.covers(group, uri.query())))
}

async fn refuse(request: &Request, failure: AuthFailure) -> Response<Body> {
    let (server, address, why) = (&request.connection.server, request.client_address(), failure.advice());
    server.gateway.metrics.auth_failures.with_label_values(&[failure.reason()]).inc();
    tracing::debug!(%address, why, "refused a request");
    if failure == AuthFailure::Unavailable {
        // A 401 would make the client throw a good token away.
        return with_retry(refusal(StatusCode::SERVICE_UNAVAILABLE, code::BUSY, why), 10);
    }
    if failure.is_final() {
        // A challenge would send the client from one sign-in to the next.
        return without_challenge(failure);
    }

    let (status, code, error, issuer) = match failure {
        AuthFailure::InsufficientScope { issuer } => {
            (StatusCode::FORBIDDEN, code::FORBIDDEN, "insufficient_scope", Some(issuer))
        }
        // Clients sign in with the first issuer, which would refuse the scopes of another.
        _ => (StatusCode::UNAUTHORIZED, code::UNAUTHORIZED, "invalid_token", None),
    };
    let mut challenge = format!(r#"Bearer realm="toolcrib"{}"#, metadata::challenge(request, issuer));
    if failure != AuthFailure::Missing {
        challenge += &format!(r#", error="{error}", error_description="{why}""#);
    }
    let mut response = refusal(status, code, why);
    response.headers_mut().extend(HeaderValue::try_from(challenge).map(|value| (WWW_AUTHENTICATE, value)));
    // Every sign-in starts with a missing or expired token, so those are not held against anyone.
    if matches!(failure, AuthFailure::Invalid(_)) && server.throttle.delay(address).await {
        return with_retry(response, 2);
    }
    response
}

fn with_retry(mut response: Response<Body>, seconds: u32) -> Response<Body> {
    response.headers_mut().insert(RETRY_AFTER, seconds.into());
    response
}

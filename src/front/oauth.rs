//! The endpoints of `[auth.login]` that clients call. Those that a browser visits are in `pages`.

use http::header::{AUTHORIZATION, CACHE_CONTROL, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, Response, StatusCode};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::body::{self, Body, Refused};
use super::connection::Request;
use super::form;
use super::layers::{self, Responding, audit};
use super::paths::{self, below};
use crate::config::is_loopback;
use crate::gateway::Gateway;
use crate::login::{Authority, Error, REGISTER, REVOKE, TOKEN};
use crate::wire::{Form, headers};

const WELL_KNOWN: &str = "/.well-known/oauth-authorization-server";

/// Absent without `[auth.login]`.
pub fn authority<B>(request: &Request<B>) -> Option<Authority> {
    let (server, gateway) = (&request.connection.server, request.gateway());
    let policy = &gateway.current().policy;
    // A gateway behind a proxy listens on loopback too.
    let is_local = server.address.ip().is_loopback()
        && policy.config.server.allowed_hosts.is_empty()
        && policy.config.server.public_url.as_ref().is_none_or(is_loopback);
    Some(Authority {
        issued: policy.identities.issued()?.clone(),
        url: request.base_url(),
        is_local,
        identities: policy.identities.clone(),
        sealer: gateway.sealer.clone(),
        kv: gateway.kv.clone(),
        sign_ins: gateway.sign_ins.clone(),
        feed: gateway.feed.clone(),
        caches: server.login.clone(),
        audit: &gateway.audit,
        address: request.client_address(),
    })
}

/// The server, if the request is for one of these endpoints.
pub fn asked_for(request: &Request) -> Option<Authority> {
    let path = request.head.uri.path();
    authority(request).filter(|authority| match below(path, WELL_KNOWN) {
        // A client puts the well-known part before the prefix of the public URL.
        Some(prefix) => prefix.is_empty() || paths::prefix(&authority.url) == Some(prefix),
        None => [TOKEN, REGISTER, REVOKE].contains(&path),
    })
}

pub fn respond(authority: Authority, request: Request) -> Responding {
    layers::handle(async move {
        match (request.head.uri.path().starts_with(WELL_KNOWN), &request.head.method) {
            (true, &Method::GET | &Method::HEAD) => return Ok(answer(StatusCode::OK, &authority.metadata())),
            (true, _) => return Ok(body::wrong_method("GET", "The metadata is read with GET.")),
            (false, &Method::POST) => {}
            (false, _) => return Ok(body::wrong_method("POST", "This endpoint takes only POST.")),
        }
        let (request, body) = form::read(request).await.map_err(|(_, why)| refusal(&Error::request(why)))?;
        let authorization = request.head.headers.get(AUTHORIZATION).cloned();
        let (step, status, outcome) = match request.head.uri.path() {
            REGISTER => ("register", StatusCode::CREATED, authority.register(&body)),
            REVOKE => {
                let revoked = authority.revoke(&Form::parse(body), authorization.as_ref()).await;
                ("revoke", StatusCode::OK, revoked.map(|()| json!({})))
            }
            _ => {
                let (step, outcome) = token(authority, Form::parse(body), authorization).await;
                (step, StatusCode::OK, outcome)
            }
        };
        record(request.gateway(), step, outcome.as_ref().err());
        if outcome.as_ref().is_err_and(|error| error.status() == StatusCode::UNAUTHORIZED) {
            request.connection.server.throttle.delay(request.client_address()).await;
        }
        let refuse =
            |error: Error| audit::of_caller(request.gateway(), error.caller.as_ref(), refusal(&error));
        Ok(outcome.map_or_else(refuse, |document| answer(status, &document)))
    })
}

/// Also gives the step's name for the metric.
async fn token(
    authority: Authority,
    form: Form,
    authorization: Option<HeaderValue>,
) -> (&'static str, Result<Value, Error>) {
    let step = match form.get("grant_type") {
        Some("refresh_token") => "refresh",
        Some(grant) if grant.ends_with("jwt-bearer") => "assertion",
        _ => "code",
    };
    let gone = CancellationToken::new();
    let _waiting = gone.clone().drop_guard();
    let work = tokio::spawn(async move { authority.token(&form, authorization.as_ref(), &gone).await });
    let outcome = work.await.unwrap_or_else(|stopped| Err(std::io::Error::other(stopped).into()));
    (
        step,
        outcome.map(|(tokens, caller)| {
            tracing::debug!(caller, step, "issued a token");
            tokens
        }),
    )
}

/// Counts a step of a sign-in, and logs a refusal. An outage has been logged with its cause.
pub fn record(gateway: &Gateway, step: &str, error: Option<&Error>) {
    let outcome = match error {
        None => "ok",
        Some(error) if error.is_passing() => "unavailable",
        Some(error) => {
            tracing::info!(
                step,
                error = error.code,
                why = error.description(),
                "refused a step of a sign-in"
            );
            "refused"
        }
    };
    gateway.metrics.sign_in_steps.with_label_values(&[step, outcome]).inc();
}

fn answer(status: StatusCode, document: &Value) -> Response<Body> {
    let mut response =
        body::whole(status, HeaderValue::from_static(headers::JSON), document.to_string().into());
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn refusal(error: &Error) -> Response<Body> {
    let why = error.description();
    let mut response = answer(error.status(), &json!({ "error": error.code, "error_description": why }));
    let header = match error.status() {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, r#"Basic realm="toolcrib""#)),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
        _ => None,
    };
    response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response.extensions_mut().insert(Refused(why.into()));
    response
}

//! The page on which a browser proves who it is, and signing out.

use http::header::REFERER;
use http::{Response, StatusCode};
use maud::html;
use serde_json::json;

use super::layout::{failure, page, redirect};
use super::request::PageRequest;
use super::{Answered, provider, session};
use crate::access::{AuthFailure, Proof, Rejected};
use crate::front::body::{Body, Refused};
use crate::front::layers::audit;
use crate::front::oauth;
use crate::login::Destination;

pub const PATH: &str = "/sign-in";
pub const SIGN_OUT: &str = "/sign-out";
pub const RETURN_TO: &str = "return_to";

const NOT_FOR_PAGES: AuthFailure =
    AuthFailure::Invalid("This token was issued for one client or one view. Sign in another way.");

/// The answer to a browser that is not signed in.
pub fn ask(request: &PageRequest) -> Response<Body> {
    if !request.is_post() {
        return form(request, request.own_path(), None);
    }
    // A form cannot be posted again for the person, so they go back to its page.
    let referer = request.head.headers.get(REFERER).and_then(|url| url.to_str().ok());
    let page = referer.and_then(|url| url.strip_prefix(&request.base_url()));
    form(request, local_path(page), Some("Your session has ended, so nothing was changed. Sign in again."))
}

pub async fn respond(request: PageRequest) -> Answered {
    if !request.is_post() {
        let browser = session::signed_in(&request).await?;
        let content = html! { p { "You can close this page." } (browser.footer(&request, PATH)) };
        return Ok(page(StatusCode::OK, "You are signed in", content));
    }
    let return_to = local_path(request.form.get(RETURN_TO));
    if let (None, Some(authority)) = (request.form.get("key"), oauth::authority(&request)) {
        return provider::depart(&request, &authority, Destination::Page(return_to.to_owned())).await;
    }
    let pasted = request.form.get("key").unwrap_or_default().trim();
    let pasted = pasted.strip_prefix("Bearer ").unwrap_or(pasted);
    let judged = request.gateway().snapshot().policy.identities.by_secret(pasted.as_bytes()).await;
    let Rejected { failure, caller } = match judged {
        Ok(caller) if caller.views.is_none() && matches!(caller.proof, Proof::Key(_) | Proof::Token) => {
            let mut response = redirect(&request.href(return_to));
            session::start(&request, &caller, &mut response).await?;
            request.gateway().metrics.activity.meet(&caller);
            tracing::info!(caller = &*caller.id, "a browser signed in");
            let with = if matches!(caller.proof, Proof::Token) { "token" } else { "key" };
            request
                .event("signed_in", &caller)
                .with(json!({ "with": with }))
                .record(&request.gateway().audit);
            return Ok(response);
        }
        Ok(caller) => Rejected::of(caller, NOT_FOR_PAGES),
        Err(rejected) => rejected,
    };
    request.gateway().metrics.auth_failures.with_label_values(&[failure.reason()]).inc();
    if matches!(failure, AuthFailure::Invalid(_)) {
        request.connection.server.throttle.delay(request.client_address()).await;
    }
    Ok(audit::of_caller(
        request.gateway(),
        caller.as_ref(),
        form(&request, return_to, Some(failure.advice())),
    ))
}

pub async fn sign_out(request: PageRequest) -> Answered {
    let mut response = redirect(&request.href(local_path(request.form.get(RETURN_TO))));
    if request.is_post() {
        if let Ok(Some(caller)) = session::resume(&request).await {
            let details = json!({ "reason": "The person signed out of the pages" });
            request.event("signed_out", &caller).with(details).record(&request.gateway().audit);
        }
        session::end(&request, &mut response);
    }
    Ok(response)
}

fn form(request: &PageRequest, return_to: &str, error: Option<&str>) -> Response<Body> {
    let snapshot = request.gateway().current();
    let auth = snapshot.policy.config.auth.as_ref();
    let label = match auth.map(|auth| (auth.keys.is_empty(), auth.jwt.is_empty())) {
        Some((false, true)) => Some("Your gateway key"),
        Some((false, false)) => Some("Your gateway key or access token"),
        Some((true, false)) => Some("Your access token"),
        _ => None,
    };
    let provider = oauth::authority(request).as_ref().map(provider::name);
    if label.is_none() && provider.is_none() {
        let what = "This gateway has no keys and no provider to sign in with.";
        let next = "If you have a client certificate for it, install that in this browser. Otherwise, ask the \
                    gateway's operator for a key.";
        return failure(StatusCode::FORBIDDEN, "You cannot sign in here", what, next);
    }
    let hidden = html! { (request.csrf_field()) input type="hidden" name=(RETURN_TO) value=(return_to); };
    let content = html! {
        @if let Some(error) = error { p.notice.error role="alert" { (error) } }
        @else if session::has_signed_out(request) { p.notice.success role="status" { "You are signed out." } }
        p { "The gateway needs to know who you are before it shows this page." }
        @if let Some(provider) = &provider {
            form.actions method="post" action=(request.href(PATH)) {
                (hidden)
                button.primary { "Continue with " (provider) }
            }
            @if label.is_some() { p.or.muted { "or" } }
        }
        @if let Some(label) = label {
            form.stack method="post" action=(request.href(PATH)) {
                (hidden)
                label {
                    (label)
                    input type="password" name="key" required autofocus[provider.is_none()] autocomplete="off";
                    small { "Paste the one that your MCP client sends to this gateway." }
                }
                div.actions { button.primary[provider.is_none()] { "Sign in" } }
            }
        }
    };
    let mut response = page(error.map_or(StatusCode::OK, |_| StatusCode::FORBIDDEN), "Sign in", content);
    if let Some(error) = error {
        response.extensions_mut().insert(Refused(error.into()));
    }
    response
}

/// A path that cannot lead a browser away from the gateway. Anything else gives this page's own path.
fn local_path(asked: Option<&str>) -> &str {
    let is_local = |path: &&str| {
        let folders = path.split('?').next().unwrap_or_default().to_ascii_lowercase();
        folders.starts_with('/')
            && !["//", "\\", "/.", "/%2e"].iter().any(|part| folders.contains(part))
            && path.bytes().all(|byte| byte.is_ascii_graphic())
    };
    asked.filter(is_local).unwrap_or(PATH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_away_from_the_gateway_or_its_prefix() {
        let (mut random, page) = (fastrand::Rng::with_seed(5), url::Url::parse("https://own.test/").unwrap());
        let parts = ["/", "/", "\\", "\t", "\n", "..", "%2E%2e", "?", "#", "@", ":", "other.test", "https:"];
        for _ in 0..5000 {
            let asked: String = (0..random.usize(..6)).map(|_| random.choice(parts).unwrap()).collect();
            for prefix in ["", "/team"] {
                let reached = page.join(&format!("{prefix}{}", local_path(Some(&asked)))).unwrap();
                assert!(reached.as_str().starts_with(&format!("https://own.test{prefix}/")), "{asked:?}");
            }
        }
    }
}

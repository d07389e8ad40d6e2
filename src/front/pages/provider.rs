//! Sends a browser to the provider of `[auth.login]`, and takes it back.

use http::{Response, StatusCode};
use maud::{Markup, html};
use url::Url;

use super::layout::{failure, not_found, redirect};
use super::request::PageRequest;
use super::{Answered, session};
use crate::front::body::{Body, Refused};
use crate::front::layers::audit;
use crate::front::oauth;
use crate::login::{Authority, Destination, Error};

const TITLE: &str = "You are not signed in";
const START_AGAIN: &str = "Start the sign-in again from your app, and finish it in one browser. If you are signed in there already, close this page.";

/// The provider's host, for display.
pub fn name(authority: &Authority) -> String {
    Url::parse(&authority.settings().issuer).map(|url| url.authority().to_owned()).unwrap_or_default()
}

pub async fn depart(request: &PageRequest, authority: &Authority, destination: Destination) -> Answered {
    let url = authority.depart(destination, &request.browser_id, session::has_signed_out(request)).await;
    Ok(redirect(url.map_err(|error| refuse(request, &error, html! { (START_AGAIN) }))?.as_str()))
}

pub async fn callback(request: PageRequest) -> Answered {
    let authority = oauth::authority(&request).ok_or_else(not_found)?;
    let trip = authority.trip(&request.query, &request.browser_id).await;
    let trip = trip.map_err(|error| refuse(&request, &error, html! { (START_AGAIN) }))?;
    let signed_in = authority.arrive(&trip, &request.query).await.map_err(|error| {
        let (url, label) = match &trip.destination {
            Destination::Page(path) => (request.href(path), "Try again"),
            Destination::Client(_, reply) => {
                let code = if error.is_passing() { error.code } else { "access_denied" };
                (reply.with_error(&authority, &Error::new(code, &error.why)), "Return to the app")
            }
        };
        // The person has said no at the provider, or has been told why there.
        if request.query.get("error") == Some("access_denied") && matches!(trip.destination, Destination::Client(..)) {
            oauth::record(request.gateway(), "provider", Some(&error));
            return redirect(&url);
        }
        let next = html! {
            p { "If you should have access and a new attempt fails too, show this page to the gateway's operator." }
            div.actions { a.button.primary href=(url) { (label) } }
        };
        refuse(&request, &error, next)
    })?;
    let (mut response, client) = match &trip.destination {
        Destination::Page(path) => (redirect(&request.href(path)), None),
        Destination::Client(_, reply) => {
            (redirect(&reply.with_code(&authority, &signed_in.code)), Some(reply.uri()))
        }
    };
    oauth::record(request.gateway(), "provider", None);
    tracing::info!(caller = signed_in.caller, name = signed_in.name, client, "a person signed in");
    signed_in.person.iter().for_each(|person| request.gateway().metrics.activity.meet(person));
    session::start_as_person(&request, signed_in, &mut response)?;
    Ok(response)
}

fn refuse(request: &PageRequest, error: &Error, next: Markup) -> Response<Body> {
    oauth::record(request.gateway(), "provider", Some(error));
    audit::of_caller(request.gateway(), error.caller.as_ref(), failed(TITLE, error, next))
}

pub fn failed(title: &str, error: &Error, next: Markup) -> Response<Body> {
    let mut response = page_for(title, error, next);
    response.extensions_mut().insert(Refused(error.description().into()));
    response
}

fn page_for(title: &str, error: &Error, next: Markup) -> Response<Body> {
    if error.needs_operator {
        let next =
            "Tell the gateway's operator, who must correct its settings. The gateway's log says which.";
        return failure(error.status(), "Sign-in is not set up correctly", &error.why, next);
    }
    if error.is_passing() {
        let next = "Wait a minute, and start the sign-in again. If it keeps failing, tell the gateway's operator, \
                    whose log has the cause.";
        return failure(error.status(), "You cannot sign in just now", &error.why, next);
    }
    failure(StatusCode::BAD_REQUEST, title, &error.why, next)
}

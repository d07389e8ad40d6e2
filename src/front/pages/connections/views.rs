//! The markup of the pages under `/connections`.

use std::sync::Arc;

use http::{Response, StatusCode};
use maud::{Markup, html};

use crate::front::body::Body;
use crate::front::pages::layout::{failure, page};
use crate::front::pages::request::PageRequest;
use crate::front::pages::session::Browser;
use crate::gateway::CONNECTIONS;
use crate::upstream::credentials::Standing;

/// One upstream, as one person sees it.
pub struct Card {
    pub name: Arc<str>,
    pub standing: Standing,
    pub takes_key: bool,
    pub may_use: bool,
}

/// What the person has just done.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Done {
    Connected,
    Disconnected,
    /// Disconnected, but the provider has not revoked the credential.
    Forgotten,
}

pub fn list(request: &PageRequest, browser: &Browser, cards: &[Card]) -> Response<Body> {
    let content = html! {
        @if cards.is_empty() {
            p { "None of the services that you may use needs an account of your own. If you expected one here, ask the gateway's operator about your roles." }
        } @else {
            p { "Your agents reach each of these services as you. Only your own requests use what you connect here." }
            ul.cards { @for card in cards { (item(request, card, &format!("{CONNECTIONS}/{}", card.name))) } }
        }
        (browser.footer(request, CONNECTIONS))
    };
    page(StatusCode::OK, "Your connections", content)
}

pub fn one(request: &PageRequest, browser: &Browser, card: &Card, done: Option<Done>) -> Response<Body> {
    let (name, is_connected) = (&card.name, matches!(card.standing, Standing::Connected(_)));
    // Anyone can write a link, so a notice is shown only while it is true.
    let done = done.filter(|done| (*done == Done::Connected) == is_connected);
    let content = html! {
        @match done {
            Some(Done::Connected) => p.notice.success role="status" { "Your account is connected. Go back to your agent, and let it try again." },
            Some(Done::Disconnected) => p.notice.success role="status" { "Your account is disconnected, and its access has been revoked." },
            Some(Done::Forgotten) => p.notice.warning role="status" {
                "The gateway has deleted its copy of your " @if card.takes_key { "key" } @else { "login" }
                ", but could not revoke it. To do that, open your account's settings at " (name) "."
            },
            None => p { "Your agents will reach " strong { (name) } " as you. Only your own requests use what you connect here." },
        }
        ul.cards { (item(request, card, request.own_path())) }
        p { (all_connections(request)) }
        (browser.footer(request, request.own_path()))
    };
    page(
        StatusCode::OK,
        &if is_connected { format!("{name} is connected") } else { format!("Connect {name}") },
        content,
    )
}

/// Its forms post to `path`.
fn item(request: &PageRequest, card: &Card, path: &str) -> Markup {
    let (name, action) = (&card.name, request.href(path));
    let (tone, status) = match card.standing {
        Standing::Connected(_) => ("success", "Connected"),
        Standing::Ended => ("warning", "Login has ended"),
        Standing::Unconnected => ("", "Not connected"),
    };
    let is_connected = matches!(card.standing, Standing::Connected(_));
    let verb = match (card.takes_key, card.standing) {
        (true, Standing::Unconnected) => "Save key",
        (true, _) => "Replace key",
        (false, Standing::Unconnected) => "Connect",
        (false, _) => "Reconnect",
    };
    html! {
        li {
            header { h2 { (name) } span.badge.(tone) { (status) } }
            form.stack method="post" action=(action) {
                (request.csrf_field())
                @if !card.may_use {
                    p.muted { "Your roles no longer allow this service." }
                } @else if card.takes_key {
                    label {
                        "Your API key for " (name)
                        input type="password" name="key" required autocomplete="off" spellcheck="false";
                        small { "It is stored encrypted, and never shown to your agents." }
                    }
                }
                div.actions {
                    @if card.may_use {
                        button.primary[!is_connected] name="action" value="connect" aria-label={ (verb) " " (name) } { (verb) }
                    }
                    @if card.standing != Standing::Unconnected {
                        button name="action" value="disconnect" formnovalidate aria-label={ "Disconnect " (name) } { "Disconnect" }
                    }
                }
            }
        }
    }
}

pub fn failed(request: &PageRequest, status: StatusCode, upstream: &str, why: &str) -> Response<Body> {
    let next = html! {
        p {
            a href=(request.href(&format!("{CONNECTIONS}/{upstream}"))) { "Try again" }
            ". If it keeps failing, send the message above to the gateway's operator."
        }
    };
    failure(status, "Nothing was connected", &format!("Connecting {upstream} failed: {why}."), next)
}

pub fn link_of_another(request: &PageRequest, browser: &Browser) -> Response<Body> {
    let what = "It was made for another person than the one who is signed in here, so nothing was connected.";
    let next = html! {
        p { "If somebody sent it to you, close this page: they may have wanted the use of your account." }
        p { "If your own agent gave it to you, sign out, and sign in as you did in that agent." }
        p { (all_connections(request)) }
        (browser.footer(request, request.own_path()))
    };
    failure(StatusCode::FORBIDDEN, "This link is not yours", what, next)
}

pub fn not_begun(request: &PageRequest, browser: &Browser) -> Response<Body> {
    let what = "This answer belongs to no connection that you have started. It may have been used already, be more than \
                15 minutes old, or be somebody else's.";
    let next = html! {
        p { "If somebody sent you the link that led here, close this page. Otherwise, start again from your connections." }
        p { (all_connections(request)) }
        (browser.footer(request, CONNECTIONS))
    };
    failure(StatusCode::FORBIDDEN, "Nothing was connected", what, next)
}

pub fn for_the_operator() -> Response<Body> {
    let what =
        "This gateway has no [auth] table, so it serves one person and keeps no account for each caller.";
    let next =
        html! { p { "To sign in to an upstream, run " code { "toolcrib login NAME" } " in a terminal." } };
    failure(StatusCode::NOT_FOUND, "There are no connections here", what, next)
}

fn all_connections(request: &PageRequest) -> Markup {
    html! { a href=(request.href(CONNECTIONS)) { "All your connections" } }
}

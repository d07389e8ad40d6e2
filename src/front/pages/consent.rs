//! The authorization endpoint, which asks a person whether a client may act for them.

use http::{Response, StatusCode};
use maud::{Markup, html};
use url::Url;

use super::layout::{not_found, page, redirect};
use super::request::PageRequest;
use super::{Answered, provider};
use crate::config::is_loopback;
use crate::front::body::Body;
use crate::front::oauth;
use crate::login::{Asked, Authority, Destination, Error, Unfit, Voucher};

pub async fn respond(request: PageRequest) -> Answered {
    let authority = oauth::authority(&request).ok_or_else(not_found)?;
    let asked =
        authority.authorize(&request.query).await.map_err(|unfit| refuse(&request, &authority, &unfit))?;
    if !request.is_post() {
        return Ok(page(
            StatusCode::OK,
            "Allow this app to use your tools?",
            question(&request, &authority, &asked),
        ));
    }
    if request.form.get("decision") != Some("allow") {
        let denied = Error::new("access_denied", "The person did not allow the client.");
        oauth::record(request.gateway(), "consent", Some(&denied));
        return Ok(redirect(&asked.reply.with_error(&authority, &denied)));
    }
    oauth::record(request.gateway(), "consent", None);
    provider::depart(&request, &authority, Destination::Client(asked.approval, asked.reply)).await
}

fn refuse(request: &PageRequest, authority: &Authority, unfit: &Unfit) -> Response<Body> {
    oauth::record(request.gateway(), "consent", Some(&unfit.error));
    let back = unfit.reply.as_ref().map(|reply| reply.with_error(authority, &unfit.error));
    if let Some(url) = back.as_ref().filter(|_| unfit.is_trusted) {
        return redirect(url);
    }
    let next = html! {
        p {
            "Remove the gateway from your app, add it again, and sign in once more. If that does not help, show this "
            "page to the gateway's operator. If you did not start this sign-in, close this page."
        }
        @if let Some(url) = &back { p { a href=(url) { "Return to " (Place::of(url).name) } } }
    };
    provider::failed("The app's request was refused", &unfit.error, next)
}

fn question(request: &PageRequest, authority: &Authority, asked: &Asked) -> Markup {
    let (client, place) = (&asked.client, Place::of(asked.reply.uri()));
    html! {
        p { "It will be able to call tools through this gateway as you, also with the accounts that you have connected." }
        dl {
            dt { "App" }
            dd {
                strong { bdi { @if client.name.is_empty() { "An app with no name" } @else { (client.name) } } }
                br;
                small {
                    @match &client.voucher {
                        Voucher::Operator => "The gateway's operator has registered this app.",
                        Voucher::Host(host) => { "This name is published by " strong { (host) } "." }
                        Voucher::Nobody => "The app chose this name itself. Nobody has checked it.",
                    }
                }
            }
            dt { "You sign in at" }
            dd { (provider::name(authority)) }
            dt { "Your access goes to" }
            dd { strong { (place.name) } }
        }
        @if place.is_on_device {
            p.notice.warning {
                strong { (place.name) } " is on this device, where any program can claim the app's name. "
                "Allow it only if you have just started to sign in from that app."
            }
        } @else {
            p.muted { "Allow it only if you started this sign-in yourself, and you trust " (place.name) "." }
        }
        form.actions method="post" action=(request.href(request.own_path())) {
            (request.csrf_field())
            button.primary name="decision" value="allow" { "Allow and sign in" }
            button name="decision" value="deny" { "Deny" }
        }
    }
}

/// Where a redirect URI leads.
struct Place {
    name: String,
    is_on_device: bool,
}

impl Place {
    fn of(uri: &str) -> Self {
        match Url::parse(uri) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Self { name: url.authority().to_owned(), is_on_device: is_loopback(&url) }
            }
            // The scheme picks the app, whatever host follows it.
            _ => Self { name: uri.split('?').next().unwrap_or_default().to_owned(), is_on_device: true },
        }
    }
}

//! `/connections`, where a person connects and disconnects their own accounts at upstreams.
//!
//! Each upstream has a callback of its own, so that one provider cannot be sent a code that another has issued.

mod views;

use std::sync::Arc;

use http::{Response, StatusCode};
use serde_json::json;

use self::views::{Card, Done};
use super::Answered;
use super::layout::{not_found, redirect, unavailable};
use super::request::PageRequest;
use super::session::{self, Browser};
use crate::access::Caller;
use crate::front::body::{Body, Refusal};
use crate::front::paths::below;
use crate::gateway::CONNECTIONS;
use crate::telemetry::audit::Event;
use crate::upstream::Upstream;
use crate::upstream::credentials::{Disconnected, Standing, Unfinished};
use crate::view::{Declaration, Prospect};

const CALLBACK: &str = "/callback";
/// The parameter by which a link says whom it was made for.
const LINK_TAG: &str = "for";

pub fn serves(path: &str) -> bool {
    below(path, CONNECTIONS).is_some()
}

pub async fn respond(request: PageRequest) -> Answered {
    let browser = session::signed_in(&request).await?;
    if browser.caller.is_operator() {
        return Ok(views::for_the_operator());
    }
    request.gateway().ready_for_view(&browser.caller, &Declaration::default()).await;
    match below(request.head.uri.path(), CONNECTIONS).unwrap_or_default() {
        "" => list(&request, &browser).await,
        rest => match rest.strip_suffix(CALLBACK) {
            Some(name) => finish(&request, &browser, name).await,
            None => one(&request, &browser, rest).await,
        },
    }
}

async fn list(request: &PageRequest, browser: &Browser) -> Answered {
    let mut cards = Vec::new();
    for (upstream, may_use) in upstreams(request, browser) {
        cards.extend(card(&upstream, browser, may_use).await?);
    }
    Ok(views::list(request, browser, &cards))
}

async fn one(request: &PageRequest, browser: &Browser, name: &str) -> Answered {
    let (gateway, caller) = (request.gateway(), &*browser.caller.id);
    let tag = request.query.get(LINK_TAG);
    if tag.is_some_and(|tag| !gateway.is_link_for(tag, caller, name)) {
        return Ok(views::link_of_another(request, browser));
    }
    let found = upstreams(request, browser).into_iter().find(|(upstream, _)| **upstream.name() == *name);
    let (upstream, may_use) = found.ok_or_else(not_found)?;
    // The gateway gives a link only for a request that the roles allow.
    let card = card(&upstream, browser, may_use || tag.is_some()).await?.ok_or_else(not_found)?;
    let account = upstream.account(caller).ok_or_else(not_found)?;
    let done = match request.form.get("action") {
        None => {
            return Ok(views::one(
                request,
                browser,
                &card,
                request.query.get("done").and_then(|it| it.parse().ok()),
            ));
        }
        Some("disconnect") => disconnect(request, upstream.clone(), browser.caller.clone()).await?,
        Some(_) if !card.may_use => return Err(not_found().into()),
        Some(_) if card.takes_key => match account.set_key(request.form.get("key").unwrap_or_default()).await
        {
            Ok(()) => Done::Connected,
            Err(why) => return Ok(views::failed(request, StatusCode::BAD_REQUEST, name, &why)),
        },
        Some(_) => {
            let callback = format!("{}{}{CALLBACK}", request.base_url(), path_of(name));
            return Ok(match account.begin(&callback).await {
                Ok(page) => redirect(page.as_str()),
                Err(why) => failed(request, name, caller, &why),
            });
        }
    };
    conclude(request, name, &browser.caller, done).await
}

async fn finish(request: &PageRequest, browser: &Browser, name: &str) -> Answered {
    let (caller, snapshot) = (&*browser.caller.id, request.gateway().snapshot());
    let upstream = snapshot.policy.source(name).map(|source| source.upstream.clone());
    drop(snapshot);
    let query = request.head.uri.query().unwrap_or_default();
    let outcome = match upstream.as_ref().and_then(|upstream| upstream.account(caller)) {
        Some(account) => account.finish(query).await,
        None => Err(Unfinished::NotBegun),
    };
    match outcome {
        Ok(()) => conclude(request, name, &browser.caller, Done::Connected).await,
        Err(Unfinished::NotBegun) => Ok(views::not_begun(request, browser)),
        Err(Unfinished::Failed(why)) => Ok(failed(request, name, caller, &why)),
    }
}

/// It goes on if the browser leaves, since a login that is deleted must also be announced, revoked and recorded.
async fn disconnect(
    request: &PageRequest,
    upstream: Arc<Upstream>,
    caller: Arc<Caller>,
) -> Result<Done, Refusal> {
    let (gateway, address) = (request.gateway(), request.client_address());
    let work = tokio::spawn(async move {
        let account = upstream.account(&caller.id).ok_or_else(not_found)?;
        let (name, outcome) = (&**upstream.name(), account.disconnect().await.map_err(unavailable)?);
        let is_revoked = match outcome {
            Disconnected::NothingStored => return Ok(Done::Forgotten),
            Disconnected::Revoked => true,
            Disconnected::Forgotten(reason) => {
                let caller = &*caller.id;
                tracing::info!(upstream = name, caller, reason, "a disconnected account was not revoked");
                false
            }
        };
        let event = Event::new("account_disconnected", caller.actor().at(Some(address), None));
        event.named(name).with(json!({ "revoked": is_revoked })).record(&gateway.audit);
        Ok(if is_revoked { Done::Disconnected } else { Done::Forgotten })
    });
    work.await.map_err(unavailable)?
}

/// The person's next request may reach any replica, so the page waits until all know of the change.
async fn conclude(request: &PageRequest, upstream: &str, caller: &Caller, done: Done) -> Answered {
    if done == Done::Connected {
        request.event("account_connected", caller).named(upstream).record(&request.gateway().audit);
    }
    let what = if done == Done::Connected { "connected" } else { "disconnected" };
    tracing::info!(upstream, caller = &*caller.id, "an account was {what}");
    request.gateway().feed.settle().await;
    Ok(redirect(&request.href(&format!("{}?done={done}", path_of(upstream)))))
}

fn failed(request: &PageRequest, upstream: &str, caller: &str, reason: &str) -> Response<Body> {
    tracing::warn!(upstream, caller, reason, "an account could not be connected");
    views::failed(request, StatusCode::BAD_GATEWAY, upstream, reason)
}

/// The upstreams that take accounts, each with whether the person's roles allow anything of it.
fn upstreams(request: &PageRequest, browser: &Browser) -> Vec<(Arc<Upstream>, bool)> {
    let (snapshot, grant) = (request.gateway().current(), &browser.caller.grant);
    let (directory, config) = (&snapshot.directory, &snapshot.policy.config);
    let view = directory.view(grant, &Declaration::default());
    // The roles may allow only tools that the shared catalog lacks.
    let may_use = |server| {
        view.as_ref().is_ok_and(|view| view.servers(directory).contains(&server))
            || Prospect { config, upstream: directory.catalog.server_name(server) }.may_have_tools(grant)
    };
    let servers =
        directory.catalog.servers.iter().enumerate().filter(|(_, server)| server.upstream.takes_accounts());
    servers.map(|(at, server)| (server.upstream.clone(), may_use(at))).collect()
}

/// A person who has lost the right to an upstream can still disconnect it.
async fn card(upstream: &Upstream, browser: &Browser, may_use: bool) -> Result<Option<Card>, Refusal> {
    let Some(account) = upstream.account(&browser.caller.id) else { return Ok(None) };
    let standing = account.standing().await.map_err(unavailable)?;
    let card = Card { name: upstream.name().clone(), standing, takes_key: account.takes_key(), may_use };
    Ok((may_use || standing != Standing::Unconnected).then_some(card))
}

fn path_of(upstream: &str) -> String {
    format!("{CONNECTIONS}/{upstream}")
}

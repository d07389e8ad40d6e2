//! The endpoints for A2A clients: the directory of agents, and each one's card and JSON-RPC endpoint.

mod card;

use std::sync::Arc;

use http::header::CACHE_CONTROL;
use http::{HeaderValue, Method, Response, StatusCode};

use super::body::{self, Body, Refusal};
use super::connection::Request;
use super::exchange::{admit, deliver};
use super::layers::limit::Limited;
use super::paths::{self, A2A};
use crate::access::Caller;
use crate::access::ItemKind;
use crate::config::Config;
use crate::gateway::{Gateway, Incoming, Reply};
use crate::view::Declaration;
use crate::wire::a2a::{CARD_PATHS, Operation};
use crate::wire::{Rope, RpcError, code, headers};
use card::Scheme;

pub async fn respond(mut request: Request<Limited>, caller: Arc<Caller>) -> Result<Response<Body>, Refusal> {
    let (gateway, base) = (request.gateway(), request.base_url());
    let mut incoming = admit(&mut request, caller)?;
    let Request { connection, head, body } = request;
    // An A2A client has no built-in tools to search with.
    incoming.declared.search = false;
    let path = paths::below(head.uri.path(), A2A).unwrap_or_default();
    let card_of = CARD_PATHS.iter().find_map(|card| path.strip_suffix(card));
    let is_endpoint = card_of.is_none() && !path.is_empty();
    Ok(match head.method {
        Method::POST if is_endpoint => {
            let message = body.read(&mut incoming.caller).await?;
            let (answer, delivery) = gateway.handle_a2a(incoming, path, message);
            // Clients of 0.3 take nothing but events in answer to a streaming method, even for an error.
            let finish = |reply: Reply| match reply.body {
                Some(error) if delivery.streams && reply.status == StatusCode::OK => {
                    body::events(error, None)
                }
                _ => body::json(reply),
            };
            let mut response = deliver(&connection, answer, delivery.streams, finish).await;
            response.headers_mut().extend(delivery.headers.get().cloned().unwrap_or_default());
            response
        }
        Method::GET => {
            body.await_view(&mut incoming).await?;
            let pairs = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
            let words: Vec<_> = pairs.filter(|(key, _)| key == "q").map(|(_, words)| words).collect();
            let agent = card_of.or(is_endpoint.then_some(path));
            describe(gateway, &incoming, &base, agent, &words.join(" ")).unwrap_or_else(body::refuse)
        }
        _ => {
            let why = "GET /a2a lists the agents. POST requests to /a2a/AGENT.";
            body::wrong_method(if is_endpoint { "GET, POST" } else { "GET" }, why)
        }
    })
}

/// One agent's card, or else the directory.
fn describe(
    gateway: &Gateway,
    incoming: &Incoming,
    base: &str,
    agent: Option<&str>,
    query: &str,
) -> Result<Response<Body>, Reply> {
    let snapshot = gateway.snapshot();
    let (directory, schemes) = (&snapshot.directory, schemes(&snapshot.policy.config));
    let view = directory.view(&incoming.caller.grant, &incoming.declared);
    let view = view.map_err(|error| Reply::error(StatusCode::BAD_REQUEST, b"", &error))?;
    let declared = as_query(&incoming.declared);
    let url = |name: &str, rest: &str| format!("{base}{A2A}/{name}{rest}{declared}");

    let mut out = Rope::new();
    if let Some(name) = agent {
        let grant = &incoming.caller.grant;
        let tool = || directory.silent_agent(grant, name, Operation::Send);
        let absent = || match tool().and_then(|tool| directory.absent_owner(grant, ItemKind::Tool, &tool)) {
            Some(absent) => Reply::error(
                StatusCode::SERVICE_UNAVAILABLE,
                b"",
                &RpcError::new(code::BUSY, absent.advice()),
            ),
            None => Reply::unknown_agent(b"", name),
        };
        let card = view.agent_card(directory, name).ok_or_else(absent)?;
        card::write(&mut out, &card, &url(name, ""), &schemes);
    } else {
        let names = view.agents(directory, query).into_iter();
        let agents = names.filter_map(|name| Some((name, view.agent_card(directory, name)?)));
        out.fields(|out| {
            out.key("agents").array(agents, |out, (name, card)| {
                out.fields(|out| {
                    out.key("name").string(name);
                    out.optional("description", card.root().get("description"));
                    out.key("url").string(&url(name, ""));
                    out.key("card_url").string(&url(name, CARD_PATHS[0]));
                    card::write(out.key("card"), &card, &url(name, ""), &schemes);
                });
            });
        });
    }
    let mut response = body::whole(StatusCode::OK, HeaderValue::from_static(headers::JSON), out);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private, max-age=30"));
    Ok(response)
}

fn schemes(config: &Config) -> Vec<Scheme> {
    let Some(auth) = &config.auth else { return Vec::new() };
    let taken = [
        (Scheme::Bearer, !auth.keys.is_empty() || !auth.jwt.is_empty() || auth.login.is_some()),
        (Scheme::Key, !auth.keys.is_empty()),
        (Scheme::Certificate, !auth.certificates.is_empty()),
    ];
    taken.into_iter().filter_map(|(scheme, is_taken)| is_taken.then_some(scheme)).collect()
}

/// A client goes on to the URL in a card, so that must keep the view that the card was asked for in.
fn as_query(declared: &Declaration) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(declared.groups.iter().map(|group| ("groups", group)));
    query.extend_pairs(declared.skills.iter().map(|skill| ("skills", skill)));
    query.extend_pairs(declared.readonly.then_some(("readonly", "true")));
    Some(query.finish())
        .filter(|query| !query.is_empty())
        .map(|query| format!("?{query}"))
        .unwrap_or_default()
}

//! Finds an upstream's authorization server, and the scopes that the upstream asks for.

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use indexmap::IndexSet;

use super::authority;
use super::context::Context;
use crate::net::{Client, Error};
use crate::oauth::token::Failure;
use crate::oauth::{Challenge, Resource, Server, TIMEOUT};
use crate::store::Zone;
use crate::wire::headers;

const PROBE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

pub struct Found {
    pub server: Server,
    pub resource: String,
    /// What the upstream asks for.
    pub scopes: Vec<String>,
    pub zone: Zone,
}

pub async fn discover(context: &Context) -> Result<Found, Failure> {
    let (client, url) = (context.client()?, &context.endpoint.url);
    let challenge = tokio::time::timeout(TIMEOUT, probe(&client)).await;
    let challenge = challenge
        .map_err(|_| format!("it did not answer within {TIMEOUT:?}"))?
        .map_err(|error| format!("it {error}"))?;
    let (oauth, fetcher) = (&context.oauth, context.fetcher(client.zone()));

    let root = format!("{}/.well-known/oauth-protected-resource", url.origin().ascii_serialization());
    let own = format!("{root}{}", url.path().trim_end_matches('/'));
    let places: IndexSet<_> = challenge.resource_metadata.into_iter().chain([own, root]).collect();
    let described = match fetcher.first::<Resource>(&Vec::from_iter(places)).await {
        // The config says where to sign in, so the document can be spared.
        Err(_) if oauth.names_server() => None,
        described => described?.map(|(document, _)| document),
    };
    if let Some(other) = described.as_ref().filter(|found| oauth.resource.is_none() && !found.covers(url)) {
        return Err(Failure::Unfit(format!(
            "its metadata is about another server, {:.200}. If that is its own name, set oauth.resource to it",
            other.resource
        )));
    }

    let named = described.as_ref().and_then(|found| found.authorization_servers.as_deref());
    let (server, zone) = authority::choose(context, named.unwrap_or_default(), fetcher.floor).await?;
    let (resource, offered) = described.map(|found| (found.resource, found.scopes_supported)).unzip();
    let scopes = Some(challenge.scopes).filter(|scopes| !scopes.is_empty()).or(offered.flatten());
    Ok(Found {
        server,
        resource: resource.unwrap_or_else(|| context.canonical_url()),
        scopes: scopes.unwrap_or_default(),
        zone,
    })
}

/// Whether the upstream says that it uses OAuth. [`discover`] alone would guess the endpoints of any server.
pub async fn is_offered(context: &Context) -> bool {
    let names_metadata = async {
        let challenge = tokio::time::timeout(TIMEOUT, probe(&context.client().ok()?)).await;
        challenge.ok()?.ok()?.resource_metadata
    };
    names_metadata.await.is_some()
        || discover(context).await.is_ok_and(|found| !found.server.source.is_empty())
}

/// Whether the upstream answers 401 to a GET with this header, which starts nothing. One that is down refuses nothing.
pub async fn refuses(context: &Context, header: HeaderName, value: HeaderValue) -> bool {
    let Ok(client) = context.client() else { return false };
    let (Some(target), mut headers) = (client.home(), client.headers()) else { return false };
    headers.insert(header, value);
    headers.insert(ACCEPT, HeaderValue::from_static(headers::EVENT_STREAM));
    let answer =
        tokio::time::timeout(TIMEOUT, client.send(Method::GET, &target, headers, Default::default())).await;
    answer.is_ok_and(|answer| answer.is_ok_and(|response| response.status == StatusCode::UNAUTHORIZED))
}

/// Asks with no token, to be challenged. A server that guards only some requests may give no challenge.
async fn probe(client: &Client) -> Result<Challenge, Error> {
    let (mut method, mut target) = (Method::POST, client.target(""));
    for _ in 0..3 {
        let Some(place) = &target else { break };
        let mut headers = client.headers();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(headers::JSON));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let body = String::from(if method == Method::POST { PROBE } else { "" });
        let response = client.send(method.clone(), place, headers, body.into()).await?;
        match response.status {
            StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED if method == Method::POST => {
                method = Method::GET
            }
            status if status.is_redirection() => {
                target = response.headers.get(LOCATION).and_then(|to| client.target(to.to_str().ok()?));
            }
            _ => return Ok(Challenge::read(&response.headers)),
        }
    }
    Ok(Challenge::default())
}

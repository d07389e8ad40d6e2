//! Finds an upstream's authorization server, and the scopes that the upstream asks for.

use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};

use super::context::Context;
use crate::net::{Client, Error};
use crate::oauth::{Challenge, Resource, Server, TIMEOUT, same_but_for_slash};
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

pub async fn discover(context: &Context) -> Result<Found, String> {
    let (client, url) = (context.client()?, &context.endpoint.url);
    let challenge = tokio::time::timeout(TIMEOUT, probe(&client)).await;
    let challenge = challenge
        .map_err(|_| format!("it did not answer within {TIMEOUT:?}"))?
        .map_err(|error| format!("it {error}"))?;
    let mut fetcher = context.fetcher(client.zone());

    let origin = url.origin().ascii_serialization();
    let root = format!("{origin}/.well-known/oauth-protected-resource");
    let mut places = vec![format!("{root}{}", url.path().trim_end_matches('/')), root];
    places.dedup();
    let described =
        fetcher.first::<Resource>(&challenge.resource_metadata.map_or(places, |named| vec![named])).await?;
    if let Some(Resource { resource, .. }) = described.as_ref().filter(|found| !found.covers(url)) {
        return Err(format!("its metadata is about another server, {resource:.200}"));
    }

    let named = described.as_ref().map(|found| &found.authorization_servers);
    let server = match (&context.oauth.issuer, named) {
        (Some(own), Some(named)) if !named.iter().any(|issuer| same_but_for_slash(issuer, own)) => {
            return Err(format!("it takes tokens from {:.200}, not from oauth.issuer", named.join(", ")));
        }
        (Some(own), _) => {
            fetcher.floor = Zone::Local;
            Server::fetch(fetcher, own, same_but_for_slash).await?
        }
        (None, Some(named)) => {
            Server::fetch(
                fetcher,
                named.first().ok_or("its metadata names no authorization server")?,
                str::eq,
            )
            .await?
        }
        // A server of March 2025 is its own authorization server.
        (None, None) => Server::fetch(fetcher, &origin, same_but_for_slash).await?,
    };
    let (resource, offered) = described.map(|found| (found.resource, found.scopes_supported)).unzip();
    let scopes = Some(challenge.scopes).filter(|scopes| !scopes.is_empty()).or(offered.flatten());
    Ok(Found {
        server,
        resource: resource.unwrap_or_else(|| context.canonical_url()),
        scopes: scopes.unwrap_or_default(),
        zone: fetcher.floor,
    })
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

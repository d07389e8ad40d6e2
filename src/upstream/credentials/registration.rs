//! Gets the client id for a login: from the config, or by dynamic registration (RFC 7591).

use std::collections::BTreeSet;

use serde_json::{Value, json};
use url::Url;

use super::context::Context;
use super::login::{Plan, Registration};
use crate::oauth::token::Endpoint;
use crate::oauth::{Server, TIMEOUT, lists};
use crate::store::Accounts;
use crate::wire::headers;

/// The client that all callers' sign-ins at this upstream share. The first of them registers it.
pub async fn shared(
    context: &Context,
    store: &Accounts,
    plan: &Plan,
    redirect: &str,
    is_in_doubt: bool,
) -> Result<Registration, String> {
    if let Some(client) = configured(context, &plan.found.server) {
        return Ok(client);
    }
    let subject = (&context.upstream, plan.token_url.as_str(), redirect, BTreeSet::from_iter(&plan.scopes));
    let (record, unstored) =
        (store.record("registration-1", subject), |error| format!("its client cannot be stored: {error}"));
    let _turn = record.lock().await.map_err(unstored)?;
    match record.get().await.map_err(unstored)? {
        Some(client) if !(is_in_doubt && is_forgotten(context, plan, &client, redirect).await) => Ok(client),
        _ => {
            let (client, _) = register(context, plan, &[redirect.to_owned()]).await?;
            record.set(&client, None).await.map_err(unstored)?;
            Ok(client)
        }
    }
}

async fn is_forgotten(context: &Context, plan: &Plan, client: &Registration, redirect: &str) -> bool {
    let endpoint = Endpoint {
        url: plan.token_url.clone(),
        issuer: String::new(),
        client_id: client.client_id.clone(),
        secret: client.secret().map(Into::into),
        secret_in_body: plan.found.server.wants_secret_in_body(),
        key: None,
        is_entra: false,
        accepted: Default::default(),
    };
    endpoint.refuses_client(context.fetcher(plan.found.zone), redirect).await
}

/// The client, and the first of `redirects` that the server takes. Some know this machine only as `localhost`.
///
/// It registers afresh, so a registration that the server has dropped never blocks the operator's login.
pub async fn register<'a>(
    context: &Context,
    Plan { found, scopes, .. }: &Plan,
    redirects: &'a [String],
) -> Result<(Registration, &'a str), String> {
    let (server, fetcher) = (&found.server, context.fetcher(found.zone));
    if let Some(client) = configured(context, server) {
        return Ok((client, redirects.first().map_or("", String::as_str)));
    }
    let advice = advice(context, server);
    let Some(endpoint) = &server.registration_endpoint else {
        return Err(format!("its authorization server does not register clients by itself. {advice}"));
    };
    let (endpoint, mut why) = (fetcher.vet(endpoint)?, None);
    for redirect in redirects {
        let request = request(server, redirect, scopes).to_string();
        let page = fetcher.post(&endpoint, headers::JSON, None, request, TIMEOUT).await?;
        if let Some(client) = page.json().filter(|_| page.status.is_success()) {
            return Ok((client, redirect));
        }
        let reason = page.text("error_description").or(page.text("error"));
        why.get_or_insert(reason.unwrap_or(format!("HTTP {}", page.status)));
    }
    let who = if server.source.is_empty() {
        "it publishes no OAuth metadata, and"
    } else {
        "its authorization server"
    };
    Err(format!("{who} refused to register toolcrib ({:.300}). {advice}", why.unwrap_or_default()))
}

fn configured(Context { oauth, .. }: &Context, server: &Server) -> Option<Registration> {
    let document = oauth
        .client_metadata_url
        .as_ref()
        .filter(|_| server.client_id_metadata_document_supported == Some(true));
    let client_id = oauth.client_id.clone().or(document.map(Url::to_string))?;
    Some(Registration { client_id, client_secret: None, token_endpoint_auth_method: None })
}

fn request(server: &Server, redirect: &str, scopes: &[String]) -> Value {
    let methods = &server.token_endpoint_auth_methods_supported;
    let method = ["none", "client_secret_basic", "client_secret_post"]
        .into_iter()
        .find(|method| lists(methods, method));
    let mut request = json!({
        "client_name": "toolcrib",
        "application_type": if redirect.starts_with("https:") { "web" } else { "native" },
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method.unwrap_or("client_secret_basic"),
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    request
}

fn advice(context: &Context, server: &Server) -> String {
    let settings = match (context.oauth.names_server(), server.source.is_empty()) {
        (true, _) => "`client_id` and `redirect_url`".to_owned(),
        (false, true) => "`client_id`, `redirect_url` and `issuer`".to_owned(),
        (false, false) => format!("`client_id`, `redirect_url` and issuer = {:?}", server.issuer),
    };
    format!("Register toolcrib with the provider, and set {settings} in the upstream's `oauth` table")
}

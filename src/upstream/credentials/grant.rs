//! Gets an upstream's tokens, by each kind of grant.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::context::Context;
use super::{authority, discovery};
use crate::config::{OAuth, OAuthGrant};
use crate::oauth::issuer::same_origin;
use crate::oauth::provider::{entra_api, is_entra};
use crate::oauth::token::{Endpoint, Failure, Proof};
use crate::oauth::{Topic, same_but_for_slash};
use crate::store::{Login, Tokens, Zone};

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// A token for the gateway itself, or for the holder of `subject`.
pub async fn as_client(context: &Context, subject: Option<&SecretString>) -> Result<Tokens, Failure> {
    let (oauth, endpoint, url) = (&context.oauth, configured(context).await?, context.canonical_url());
    let mut form = match (subject.map(ExposeSecret::expose_secret), oauth.grant) {
        (None, _) => vec![("grant_type", "client_credentials")],
        (Some(subject), OAuthGrant::OnBehalfOf) => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"),
            ("assertion", subject),
            ("requested_token_use", "on_behalf_of"),
        ],
        (Some(subject), _) => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", subject),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ],
    };
    let mut scopes = oauth.scopes.clone().unwrap_or_default();
    if endpoint.is_entra && subject.is_none() && (scopes.is_empty() || oauth.grant.is_for_callers()) {
        // An application cannot ask Entra for a person's scopes, but only for all that it has at an API.
        scopes = vec![format!("{}/.default", entra_api(&scopes).unwrap_or(&url))];
    }
    let scope = scopes.join(" ");
    form.extend([
        ("scope", &*scope),
        ("resource", resource(oauth, &endpoint.url, &scopes, &url)),
        ("audience", oauth.audience.as_deref().unwrap_or("")),
    ]);
    endpoint.request(context.fetcher(Zone::Local), &form).await
}

/// The `resource` parameter, which is empty for none. Entra reads the API from the scopes, and refuses another name for it.
pub fn resource<'a>(oauth: &'a OAuth, token_url: &Url, scopes: &[String], usual: &'a str) -> &'a str {
    let is_implied =
        oauth.grant == OAuthGrant::OnBehalfOf || (is_entra(token_url) && entra_api(scopes).is_some());
    oauth.resource.as_deref().unwrap_or(if is_implied { "" } else { usual })
}

/// Replaces a login's tokens by its refresh token.
pub async fn refresh(context: &Context, login: &mut Login, token: &str) -> Result<(), Failure> {
    let form = [("grant_type", "refresh_token"), ("refresh_token", token)];
    // Entra's refresh tokens are good for any API, so the scopes must say which is meant.
    if login.token_url.parse().is_ok_and(|url| is_entra(&url)) {
        let scope = login.scopes.join(" ");
        match for_login(context, login, &[&form[..], &[("scope", &scope)]].concat()).await {
            // They include those that the next login is to ask for, to which nobody has consented yet.
            Err(failure) if failure.is_about(Topic::Grant) || failure.is_about(Topic::Scope) => {}
            outcome => return outcome,
        }
    }
    for_login(context, login, &form).await
}

/// Gives a login new tokens, and notes where the server took its secret.
pub async fn for_login(context: &Context, login: &mut Login, form: &[(&str, &str)]) -> Result<(), Failure> {
    let endpoint = endpoint_of(context, login).await?;
    let resource = if context.oauth.resource.as_deref() == Some("") { "" } else { &login.resource };
    let form = [form, &[("resource", resource)]].concat();
    login.tokens = endpoint.request(context.fetcher(login.zone), &form).await?;
    login.secret_in_body = endpoint.accepted.get() == Some(&Proof::SecretInBody);
    Ok(())
}

/// Ends a login's tokens at their provider. Not every provider ends an access token with its refresh token.
pub async fn revoke(context: &Context, login: &Login) -> Result<(), Failure> {
    let url = login.revocation_url.as_ref().ok_or("its provider offers no way to revoke it".to_owned())?;
    let (endpoint, fetcher) = (endpoint_of(context, login).await?, context.fetcher(login.zone));
    let (url, mut tokens) = (fetcher.vet(url)?, login.tokens.refresh.iter().chain([&login.tokens.access]));
    endpoint.revoke(fetcher, &url, tokens.next().map_or("", String::as_str)).await?;
    if let Some(access) = tokens.next() {
        drop(endpoint.revoke(fetcher, &url, access).await);
    }
    Ok(())
}

async fn endpoint_of(context: &Context, login: &Login) -> Result<Endpoint, Failure> {
    let (oauth, is_configured) = (&context.oauth, is_at_configured_server(context, login).await?);
    let url: Url =
        login.token_url.parse().map_err(|_| "the stored token endpoint is not a URL".to_owned())?;
    let configured_secret = oauth.client_secret.clone().filter(|_| is_configured);
    let key = context.key.clone().filter(|_| is_configured);
    // A login is stored under the configured name, but the server takes assertions for the one that it publishes.
    let published =
        if key.is_some() { configured(context).await.ok().filter(|it| it.url == url) } else { None };
    Ok(Endpoint {
        issuer: published
            .map_or_else(|| authority::audience(oauth, &login.issuer, &url), |it| it.issuer.clone()),
        client_id: login.client_id.clone(),
        secret: configured_secret.or(login.client_secret.clone().map(Into::into)),
        secret_in_body: login.secret_in_body,
        key,
        is_entra: is_entra(&url),
        accepted: Default::default(),
        url,
    })
}

/// Configured credentials go only to the configured server, and a login may be older than the config.
async fn is_at_configured_server(context: &Context, login: &Login) -> Result<bool, Failure> {
    let oauth = &context.oauth;
    let has_credentials = oauth.client_secret.is_some() || oauth.private_key.is_some();
    Ok(match &oauth.issuer {
        _ if !has_credentials || oauth.client_id.as_ref() != Some(&login.client_id) => false,
        Some(issuer) if !same_but_for_slash(issuer, &login.issuer) => false,
        Some(issuer) if same_origin(issuer, &login.token_url) => true,
        _ => configured(context).await?.url.as_str() == login.token_url,
    })
}

async fn configured(context: &Context) -> Result<&Endpoint, Failure> {
    let find = async || {
        let server = match authority::configured(context).await? {
            Some(server) => server,
            // The upstream may know where the issuer's metadata is. It cannot lead to another origin.
            None => discovery::discover(context).await?.server,
        };
        let (oauth, url) = (&context.oauth, context.fetcher(Zone::Local).vet(&server.token_endpoint));
        let url = url.map_err(Failure::Unfit)?;
        Ok(Endpoint {
            issuer: authority::audience(oauth, &server.issuer, &url),
            client_id: oauth.client_id.clone().unwrap_or_default(),
            secret: oauth.client_secret.clone(),
            secret_in_body: server.wants_secret_in_body(),
            key: context.key.clone(),
            is_entra: oauth.grant == OAuthGrant::OnBehalfOf || is_entra(&url),
            accepted: Default::default(),
            url,
        })
    };
    context.token_endpoint.get_or_try_init(find).await
}

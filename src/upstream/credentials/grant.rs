//! Gets an upstream's tokens, by each kind of grant.

use secrecy::{ExposeSecret, SecretString};

use super::context::Context;
use crate::oauth::token::{Endpoint, Failure};
use crate::oauth::{Server, same_but_for_slash};
use crate::store::{Login, Tokens, Zone};

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";

/// A token for the gateway itself or, by RFC 8693, for the holder of `subject`.
pub async fn as_client(context: &Context, subject: Option<&SecretString>) -> Result<Tokens, Failure> {
    let (oauth, endpoint) =
        (&context.oauth, context.token_endpoint.get_or_try_init(|| configured(context)).await?);
    let mut form = match subject {
        None => vec![("grant_type", "client_credentials")],
        Some(subject) => vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token", subject.expose_secret()),
            ("subject_token_type", ACCESS_TOKEN),
            ("requested_token_type", ACCESS_TOKEN),
        ],
    };
    let scope = oauth.scopes.as_deref().unwrap_or_default().join(" ");
    let resource = oauth.resource.clone().unwrap_or_else(|| context.canonical_url());
    form.extend([
        ("scope", &*scope),
        ("resource", &resource),
        ("audience", oauth.audience.as_deref().unwrap_or("")),
    ]);
    endpoint.request(context.fetcher(Zone::Local), &form).await
}

/// A token for a login, by its code or its refresh token.
pub async fn for_login(context: &Context, login: &Login, form: &[(&str, &str)]) -> Result<Tokens, Failure> {
    let oauth = &context.oauth;
    // Configured credentials go only to the configured issuer.
    let is_configured = oauth.client_id.as_ref() == Some(&login.client_id)
        && oauth.issuer.as_ref().is_some_and(|issuer| same_but_for_slash(issuer, &login.issuer));
    let configured_secret = oauth.client_secret.clone().filter(|_| is_configured);
    let endpoint = Endpoint {
        url: login.token_url.parse().map_err(|_| "the stored token endpoint is not a URL".to_owned())?,
        issuer: login.issuer.clone(),
        client_id: login.client_id.clone(),
        secret: configured_secret.or(login.client_secret.clone().map(Into::into)),
        secret_in_body: login.secret_in_body,
        key: context.key.clone().filter(|_| is_configured),
    };
    endpoint.request(context.fetcher(login.zone), &[form, &[("resource", &login.resource)]].concat()).await
}

/// The upstream has no say in where this is.
async fn configured(context: &Context) -> Result<Endpoint, String> {
    let (oauth, fetcher) = (&context.oauth, context.fetcher(Zone::Local));
    let (url, issuer, secret_in_body) = match (&oauth.token_url, &oauth.issuer) {
        (Some(url), issuer) => (url.clone(), issuer.clone().unwrap_or_else(|| url.to_string()), false),
        (None, issuer) => {
            let issuer = issuer.as_deref().unwrap_or_default();
            let server = Server::fetch(fetcher, issuer, same_but_for_slash).await?;
            (fetcher.vet(&server.token_endpoint)?, server.issuer.clone(), server.wants_secret_in_body())
        }
    };
    let (client_id, secret) = (oauth.client_id.clone().unwrap_or_default(), oauth.client_secret.clone());
    Ok(Endpoint { url, issuer, client_id, secret, secret_in_body, key: context.key.clone() })
}

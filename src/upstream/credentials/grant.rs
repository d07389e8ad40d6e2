//! Requests to a token endpoint, for every kind of grant.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::fetch::{Fetcher, Page};
use super::{Context, discovery};
use crate::store::{Login, Tokens, Zone};

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const LONGEST_MARGIN_MS: u64 = 60_000;

/// A token endpoint, and who the gateway is there.
#[derive(Clone)]
pub struct Endpoint {
    url: Url,
    zone: Zone,
    issuer: String,
    client_id: String,
    secret: Option<SecretString>,
    secret_in_body: bool,
    signs: bool,
}

pub enum Failure {
    /// With the OAuth error code. Asking again would not help.
    Refused(String),
    Unavailable(String),
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    token_type: Option<String>,
    refresh_token: Option<String>,
    /// Some servers write it as a string.
    #[serde(default)]
    expires_in: Value,
}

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
    endpoint.request(context, &form).await
}

/// A token for a login, by its code or its refresh token.
pub async fn for_login(context: &Context, login: &Login, form: &[(&str, &str)]) -> Result<Tokens, Failure> {
    let oauth = &context.oauth;
    // Configured credentials go only to the configured issuer.
    let is_configured = oauth.client_id.as_ref() == Some(&login.client_id)
        && oauth.issuer.as_ref().is_some_and(|issuer| discovery::same_but_for_slash(issuer, &login.issuer));
    let configured_secret = oauth.client_secret.clone().filter(|_| is_configured);
    let endpoint = Endpoint {
        url: login.token_url.parse().map_err(|_| "the stored token endpoint is not a URL".to_owned())?,
        zone: login.zone,
        issuer: login.issuer.clone(),
        client_id: login.client_id.clone(),
        secret: configured_secret.or(login.client_secret.clone().map(Into::into)),
        secret_in_body: login.secret_in_body,
        signs: is_configured,
    };
    endpoint.request(context, &[form, &[("resource", &login.resource)]].concat()).await
}

/// The upstream has no say in where this is.
async fn configured(context: &Context) -> Result<Endpoint, String> {
    let (oauth, fetcher) = (&context.oauth, Fetcher { context, floor: Zone::Local });
    let (url, issuer, secret_in_body) = match (&oauth.token_url, &oauth.issuer) {
        (Some(url), issuer) => (url.clone(), issuer.clone().unwrap_or_else(|| url.to_string()), false),
        (None, issuer) => {
            let issuer = issuer.as_deref().unwrap_or_default();
            let server = discovery::server(fetcher, issuer, discovery::same_but_for_slash).await?;
            (fetcher.vet(&server.token_endpoint)?, server.issuer.clone(), server.wants_secret_in_body())
        }
    };
    let (client_id, secret) = (oauth.client_id.clone().unwrap_or_default(), oauth.client_secret.clone());
    Ok(Endpoint { url, zone: fetcher.floor, issuer, client_id, secret, secret_in_body, signs: true })
}

impl Endpoint {
    /// Fields with no value are left out.
    async fn request(&self, context: &Context, form: &[(&str, &str)]) -> Result<Tokens, Failure> {
        let (mut form, mut authorization, assertion) = (form.to_vec(), None, self.assertion(context)?);
        match (&self.secret, &assertion) {
            (Some(secret), _) if !self.secret_in_body => authorization = basic(&self.client_id, secret),
            (Some(secret), _) => form.push(("client_secret", secret.expose_secret())),
            (None, Some(assertion)) => form.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", assertion),
            ]),
            (None, None) => {}
        }
        if authorization.is_none() {
            form.push(("client_id", &self.client_id));
        }
        form.retain(|(_, value)| !value.is_empty());
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let (fetcher, issued) = (Fetcher { context, floor: self.zone }, now());
        read(
            &fetcher.post(&self.url, "application/x-www-form-urlencoded", authorization, body).await?,
            issued,
        )
    }

    fn assertion(&self, context: &Context) -> Result<Option<String>, String> {
        let key = context.key.as_ref().filter(|_| self.signs);
        let assertion =
            key.map(|key| key.assert(context.oauth.key_id.as_deref(), &self.client_id, &self.issuer));
        assertion.transpose().map_err(|_| "oauth.private_key cannot sign".to_owned())
    }
}

fn read(page: &Page, issued: u64) -> Result<Tokens, Failure> {
    let Some(granted) = page.json::<Granted>().filter(|_| page.status.is_success()) else {
        let passing = page.status.is_server_error() || page.status == StatusCode::TOO_MANY_REQUESTS;
        // The description is left out, since it may quote a credential.
        let is_code =
            |code: &String| code.len() <= 40 && code.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        return Err(match page.text("error").filter(is_code) {
            Some(code) if !passing => Failure::Refused(code),
            _ => format!("the authorization server answered HTTP {} with no token", page.status).into(),
        });
    };
    if granted.token_type.is_some_and(|kind| !kind.eq_ignore_ascii_case("bearer")) {
        return Err("the authorization server gave a token that is not a bearer token".to_owned().into());
    }
    let seconds = granted.expires_in.as_f64().or_else(|| granted.expires_in.as_str()?.parse().ok());
    let expires =
        seconds.filter(|seconds| *seconds > 0.0).map(|seconds| issued.saturating_add((seconds * 1e3) as u64));
    let refresh = granted.refresh_token.filter(|token| !token.is_empty());
    Ok(Tokens { access: granted.access_token, refresh, issued, expires })
}

fn basic(id: &str, secret: &SecretString) -> Option<HeaderValue> {
    let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let pair = format!("{}:{}", encode(id), encode(secret.expose_secret()));
    sensitive(format!("Basic {}", BASE64_STANDARD.encode(pair)))
}

pub fn sensitive(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// How long until the tokens should be renewed, which is a little before they expire.
pub fn fresh_for(tokens: &Tokens) -> Duration {
    tokens.expires.map_or(Duration::MAX, |expires| {
        let margin = (expires.saturating_sub(tokens.issued) / 10).min(LONGEST_MARGIN_MS);
        Duration::from_millis((expires - margin).saturating_sub(now()))
    })
}

/// In milliseconds since 1970.
pub fn now() -> u64 {
    crate::store::unix_time().as_millis() as u64
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Unavailable(why)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused(code) => write!(f, "the authorization server refused with {code}"),
            Self::Unavailable(why) => f.write_str(why),
        }
    }
}

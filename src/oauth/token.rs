//! Requests to a token endpoint, for every kind of grant.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::assertion::SigningKey;
use super::fetch::{Fetcher, Page};
use crate::net::sensitive;
use crate::store::Tokens;

const LONGEST_MARGIN_MS: u64 = 60_000;

/// A token endpoint, and who the gateway is there.
pub struct Endpoint {
    pub url: Url,
    pub issuer: String,
    pub client_id: String,
    pub secret: Option<SecretString>,
    pub secret_in_body: bool,
    /// The key that signs the client's assertions, with its id.
    pub key: Option<(Arc<SigningKey>, Option<String>)>,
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

impl Endpoint {
    /// Fields with no value are left out.
    pub async fn request(&self, fetcher: Fetcher<'_>, form: &[(&str, &str)]) -> Result<Tokens, Failure> {
        let (mut form, mut authorization, assertion) = (form.to_vec(), None, self.assertion()?);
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
        let issued = now();
        read(
            &fetcher.post(&self.url, "application/x-www-form-urlencoded", authorization, body).await?,
            issued,
        )
    }

    fn assertion(&self) -> Result<Option<String>, String> {
        let assertion =
            self.key.as_ref().map(|(key, id)| key.assert(id.as_deref(), &self.client_id, &self.issuer));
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

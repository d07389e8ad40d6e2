//! Requests to a token endpoint, for every kind of grant.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::assertion::SigningKey;
use super::fetch::{Fetcher, Page, TIMEOUT};
use super::refusal::{Refusal, Topic};
use super::reply;
use crate::net::sensitive;
use crate::store::Tokens;

/// A server may have spent the refresh token already, so to give up on its answer can end the login.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(90);
const LONGEST_MARGIN_MS: u64 = 60_000;

/// A token endpoint, and who the gateway is there.
pub struct Endpoint {
    pub url: Url,
    /// A name that the server has a right to, since it is given assertions for that name.
    pub issuer: String,
    pub client_id: String,
    pub secret: Option<SecretString>,
    /// Whether to try the secret in the form first.
    pub secret_in_body: bool,
    /// The key that signs the client's assertions, with its id.
    pub key: Option<(Arc<SigningKey>, Option<String>)>,
    pub is_entra: bool,
    /// The proof that the server has taken.
    pub accepted: OnceLock<Proof>,
}

/// How the client shows who it is. Metadata does not say which way a server wants of a given client.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    IdAlone,
    SecretInHeader,
    SecretInBody,
    /// The update of RFC 7523 asks for this audience, so that no server gets an assertion that another would take.
    AssertionForIssuer,
    /// Okta and Entra want this one. It is as safe, because the assertion goes to that very URL and nowhere else.
    AssertionForUrl,
}

pub struct Granted {
    pub tokens: Tokens,
    /// Not verified yet.
    pub id_token: Option<String>,
}

pub enum Failure {
    /// Asking again would not help.
    Refused(Refusal),
    /// The server and the config do not fit together.
    Unfit(String),
    Unavailable(String),
}

impl Endpoint {
    /// Fields with no value are left out.
    pub async fn request(&self, fetcher: Fetcher<'_>, form: &[(&str, &str)]) -> Result<Tokens, Failure> {
        Ok(self.grant(fetcher, form).await?.tokens)
    }

    /// The same, with the ID token of an OpenID provider.
    pub async fn grant(&self, fetcher: Fetcher<'_>, form: &[(&str, &str)]) -> Result<Granted, Failure> {
        let (first, second) = self.accepted.get().map_or_else(|| self.proofs(), |proof| (*proof, None));
        let outcome = self.send(fetcher, form, first).await;
        match (&outcome, second) {
            (Err(failure), Some(second)) if failure.is_about(Topic::Client) => {
                match self.send(fetcher, form, second).await {
                    // The first refusal may say more, such as that the client is known but may not use this grant.
                    Err(Failure::Refused(refusal)) if refusal.is_of_unknown_client() => outcome,
                    other => other,
                }
            }
            _ => outcome,
        }
    }

    /// A token endpoint looks at the client before the code, so a code that does not exist shows whether it takes the client.
    pub async fn refuses_client(&self, fetcher: Fetcher<'_>, redirect: &str) -> bool {
        let unknown = "0".repeat(43);
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &unknown),
            ("code_verifier", &unknown),
            ("redirect_uri", redirect),
        ];
        matches!(self.request(fetcher, &form).await, Err(Failure::Refused(refusal)) if refusal.is_of_credentials)
    }

    /// Asks the server to end a token (RFC 7009). `url` is its endpoint for that.
    pub async fn revoke(&self, fetcher: Fetcher<'_>, url: &Url, token: &str) -> Result<(), Failure> {
        let page = self.post(fetcher, url, &[("token", token)], self.proofs().0).await?;
        match page.status.is_success() {
            true => Ok(()),
            false => Err(format!("the authorization server answered HTTP {}", page.status).into()),
        }
    }

    /// The one to try first, and the one to try if the server does not know the client by it.
    fn proofs(&self) -> (Proof, Option<Proof>) {
        use Proof::*;
        match (&self.secret, &self.key) {
            (Some(_), _) if self.secret_in_body || self.is_entra => (SecretInBody, Some(SecretInHeader)),
            (Some(_), _) => (SecretInHeader, Some(SecretInBody)),
            (None, Some(_)) if self.is_entra || self.issuer == self.url.as_str() => (AssertionForUrl, None),
            (None, Some(_)) => (AssertionForIssuer, Some(AssertionForUrl)),
            (None, None) => (IdAlone, None),
        }
    }

    async fn send(
        &self,
        fetcher: Fetcher<'_>,
        form: &[(&str, &str)],
        proof: Proof,
    ) -> Result<Granted, Failure> {
        let issued = now();
        let page = self.post(fetcher, &self.url, form, proof).await?;
        let tokens = reply::read(page.status, page.body(), issued)?;
        self.accepted.get_or_init(|| proof);
        Ok(Granted { tokens, id_token: page.text("id_token").filter(|token| !token.is_empty()) })
    }

    async fn post(
        &self,
        fetcher: Fetcher<'_>,
        url: &Url,
        form: &[(&str, &str)],
        proof: Proof,
    ) -> Result<Page, String> {
        let (mut form, mut authorization, assertion) = (form.to_vec(), None, self.assertion(proof)?);
        match (&self.secret, &assertion) {
            (Some(secret), _) if proof == Proof::SecretInHeader => {
                authorization = basic(&self.client_id, secret)
            }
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
        let limit = if form.contains(&("grant_type", "refresh_token")) { REFRESH_TIMEOUT } else { TIMEOUT };
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        fetcher.post(url, "application/x-www-form-urlencoded", authorization, body, limit).await
    }

    fn assertion(&self, proof: Proof) -> Result<Option<String>, String> {
        let audience = if proof == Proof::AssertionForUrl { self.url.as_str() } else { &self.issuer };
        let signed = self
            .key
            .as_ref()
            .map(|(key, id)| key.assert(id.as_deref(), &self.client_id, audience, self.is_entra));
        signed.transpose().map_err(|_| "oauth.private_key cannot sign".to_owned())
    }
}

impl Failure {
    pub fn is_about(&self, topic: Topic) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.topic == topic)
    }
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
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Unfit(why) | Self::Unavailable(why) => f.write_str(why),
        }
    }
}

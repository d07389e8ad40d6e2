//! An MCP client's side of a sign-in.

use http::HeaderMap;
use toolcrib::oauth::code_challenge;
use url::Url;

use crate::support::*;

pub const REDIRECT: &str = "http://localhost:7777/back";
pub const VERIFIER: &str = "a-verifier-that-is-long-enough-for-rfc-7636-to-allow-it";

#[derive(Clone)]
pub struct App {
    /// Where its requests go.
    pub base: String,
    pub id: String,
    /// Added to each request for a token.
    pub credential: Vec<(&'static str, String)>,
}

impl App {
    pub fn new(gateway: &Gateway, id: &str) -> Self {
        Self { base: gateway.url.replace("/mcp", ""), id: id.to_owned(), credential: Vec::new() }
    }

    /// A public client.
    pub async fn register(gateway: &Gateway) -> Self {
        let metadata =
            json!({"client_name": "Desk", "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "none"});
        Self::new(gateway, register(gateway, metadata).await.string_at("/client_id"))
    }

    /// The same client, at another process.
    pub fn on(&self, gateway: &Gateway) -> Self {
        Self { credential: self.credential.clone(), ..Self::new(gateway, &self.id) }
    }

    /// `changes` replace the usual parameters.
    pub fn authorize_url(&self, changes: &[(&str, &str)]) -> String {
        let challenge = code_challenge(VERIFIER);
        let usual = [
            ("response_type", "code"),
            ("client_id", &self.id),
            ("redirect_uri", REDIRECT),
            ("state", "a&b"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        format!("{}/oauth/authorize?{}", self.base, encode(usual.iter().chain(changes).copied()))
    }

    /// Allows the client, and gives the URL to which the provider sends the browser back.
    pub async fn callback_url(&self, browser: &mut Browser, changes: &[(&str, &str)]) -> String {
        let consent = browser.open(&self.authorize_url(changes)).await;
        let to_provider = browser.submit(&consent, "Allow", &[("decision", "allow")]).await;
        browser.get(to_provider.location().as_str()).await.location().into()
    }

    pub async fn code(&self, browser: &mut Browser, changes: &[(&str, &str)]) -> String {
        let callback = self.callback_url(browser, changes).await;
        parameter(&browser.get(&callback).await.location(), "code")
    }

    pub async fn redeem(&self, code: &str, changes: &[(&str, &str)]) -> Answer {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.post("token", &[&usual, changes].concat()).await
    }

    /// The answer of the token endpoint.
    pub async fn sign_in(&self) -> Answer {
        self.redeem(&self.code(&mut Browser::default(), &[]).await, &[]).await
    }

    pub async fn refresh(&self, tokens: &Answer) -> Answer {
        self.post(
            "token",
            &[("grant_type", "refresh_token"), ("refresh_token", tokens.string_at("/refresh_token"))],
        )
        .await
    }

    pub async fn post(&self, endpoint: &str, fields: &[(&str, &str)]) -> Answer {
        let credential = self.credential.iter().map(|(name, value)| (*name, value.as_str()));
        let body =
            encode([("client_id", &*self.id)].into_iter().chain(credential).chain(fields.iter().copied()));
        Exchange::open("POST", &format!("{}/oauth/{endpoint}", self.base), HeaderMap::new(), body.into())
            .finish()
            .await
    }
}

pub async fn register(gateway: &Gateway, metadata: Value) -> Answer {
    let url = gateway.url.replace("/mcp", "/oauth/register");
    Exchange::open("POST", &url, HeaderMap::new(), metadata.to_string().into()).finish().await
}

pub fn holding(gateway: &Gateway, tokens: &Answer) -> Client {
    crate::tokens::holding(gateway, Modern, tokens.string_at("/access_token"))
}

pub async fn until_signed_out(gateway: &Gateway, tokens: &Answer) {
    crate::bans::until_status(&holding(gateway, tokens), 401).await;
}

#[track_caller]
pub fn parameter(url: &Url, name: &str) -> String {
    url.query_pairs().find(|(key, _)| key == name).unwrap_or_else(|| panic!("no {name} in {url}")).1.into()
}

#[track_caller]
pub fn assert_refused(answer: &Answer, error: &str, why: &str) {
    assert_eq!(answer.json["error"], error, "{answer:?}");
    assert_has(answer.string_at("/error_description"), why);
}

/// Of two fields with one name, the later wins.
fn encode<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let fields: indexmap::IndexMap<_, _> = fields.collect();
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

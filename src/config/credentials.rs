//! How the gateway proves itself, or its caller, to an upstream: `pass_headers`, `pass_claims` and the `oauth` table.

mod passing;
mod recognition;

use http::HeaderName;
use http::header::AUTHORIZATION;
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};
use url::Url;

use super::error::{Fault, refuse_if};
use super::value::{Choice, FromText, Text};
use passing::Passed;
pub(super) use passing::{WrittenClaims, WrittenHeaders, check_origins};

#[derive(Debug, Clone, Default)]
pub struct Credentials {
    pub pass_headers: Vec<Passed<HeaderName>>,
    pub pass_claims: Vec<Passed<String>>,
    /// Whether `pass_headers` lists `baggage`, which goes with the trace.
    pub passes_baggage: bool,
    pub oauth: Option<OAuth>,
}

#[derive(Debug, Clone, Default)]
pub struct OAuth {
    pub grant: OAuthGrant,
    /// What the gateway's own requests use. It differs from `grant` only under token exchange.
    pub list_with: OAuthGrant,
    /// As written, since issuers are compared letter for letter.
    pub issuer: Option<String>,
    pub token_url: Option<Url>,
    pub client_id: Option<String>,
    pub client_secret: Option<SecretString>,
    /// In PEM.
    pub private_key: Option<SecretString>,
    pub key_id: Option<String>,
    pub client_metadata_url: Option<Url>,
    pub redirect_url: Option<Url>,
    pub scopes: Option<Vec<String>>,
    /// Empty to send none.
    pub resource: Option<String>,
    pub audience: Option<String>,
    /// Whether every caller may act as the account of the stored login.
    pub shared: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum OAuthGrant {
    #[default]
    Login,
    ClientCredentials,
    TokenExchange,
}

impl Credentials {
    /// Whether what the upstream is sent depends on who calls.
    pub fn are_personal(&self) -> bool {
        self.passed().next().is_some() || self.exchanges_tokens()
    }

    pub fn exchanges_tokens(&self) -> bool {
        self.oauth.as_ref().is_some_and(|oauth| oauth.grant == OAuthGrant::TokenExchange)
    }

    /// Whether a call's `Authorization` comes from its caller, and never from the gateway.
    pub fn callers_bring_tokens(&self) -> bool {
        self.exchanges_tokens() || self.passed().any(|name| name == AUTHORIZATION)
    }

    /// The headers that come from the caller.
    pub fn passed(&self) -> impl Iterator<Item = &HeaderName> {
        let claims = self.pass_claims.iter().map(|passed| &passed.header);
        self.pass_headers.iter().map(|passed| &passed.header).chain(claims)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenOAuth {
    grant: Option<Text<OAuthGrant>>,
    list_with: Option<Text<OAuthGrant>>,
    issuer: Option<Text<String>>,
    token_url: Option<Text<Url>>,
    client_id: Option<Text<String>>,
    client_secret: Option<Text<String>>,
    private_key: Option<Text<String>>,
    key_id: Option<Text<String>>,
    client_metadata_url: Option<Text<Url>>,
    redirect_url: Option<Text<Url>>,
    scopes: Option<Vec<String>>,
    resource: Option<Text<String>>,
    audience: Option<Text<String>>,
    #[serde(default)]
    shared: bool,
}

pub(super) fn read(
    pass_headers: &WrittenHeaders,
    pass_claims: &WrittenClaims,
    oauth: Option<&WrittenOAuth>,
) -> Result<Credentials, Fault> {
    let credentials = Credentials {
        oauth: oauth.map(WrittenOAuth::read).transpose().map_err(|fault| fault.under(&["oauth"]))?,
        ..passing::read(pass_headers, pass_claims)?
    };
    if credentials.exchanges_tokens() && credentials.passed().any(|name| name == AUTHORIZATION) {
        return Err(Fault::at(&["oauth", "grant"], "sets Authorization, so that cannot be passed on too"));
    }
    Ok(credentials)
}

impl WrittenOAuth {
    fn read(&self) -> Result<OAuth, Fault> {
        use OAuthGrant::*;
        let text = |text: &Option<Text<String>>| text.as_ref().map(|text| text.0.trim().to_owned());
        let url = |url: &Option<Text<Url>>| url.as_ref().map(|url| url.0.clone());
        let grant = self.grant.as_ref().map_or(Login, |grant| grant.0);
        let usual = if grant == TokenExchange { ClientCredentials } else { grant };
        let oauth = OAuth {
            grant,
            list_with: self.list_with.as_ref().map_or(usual, |grant| grant.0),
            issuer: text(&self.issuer),
            token_url: url(&self.token_url),
            client_id: text(&self.client_id),
            client_secret: text(&self.client_secret).map(Into::into),
            private_key: text(&self.private_key).map(Into::into),
            key_id: text(&self.key_id),
            client_metadata_url: url(&self.client_metadata_url),
            redirect_url: url(&self.redirect_url),
            scopes: self.scopes.clone(),
            resource: text(&self.resource),
            audience: text(&self.audience),
            shared: self.shared,
        };
        let (has_secret, has_key) = (oauth.client_secret.is_some(), oauth.private_key.is_some());
        let is_url = |text: &String| Url::from_text(text).is_some();
        let is_document = |url: &Url| url.scheme() == "https" && url.path() != "/";
        let is_local = |url: &Url| {
            url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        };
        let has_id = oauth.client_id.is_some();

        let is_misused =
            self.list_with.is_some() && (grant != TokenExchange || oauth.list_with == TokenExchange);
        let message = r#"is "client_credentials" or "login", and applies only with grant = "token_exchange""#;
        refuse_if(is_misused, &["list_with"], message)?;
        let message = r#"applies only with grant = "login"; remove it"#;
        refuse_if(oauth.shared && grant != Login, &["shared"], message)?;
        refuse_if(has_secret && has_key, &["private_key"], "cannot be used with `client_secret`; keep one")?;
        let message = "is missing; add the id that the authorization server gave the gateway";
        refuse_if(!has_id && (has_secret || has_key || grant != Login), &["client_id"], message)?;
        let message = "needs `client_secret` or `private_key`";
        refuse_if(grant != Login && !has_secret && !has_key, &["grant"], message)?;
        let message =
            "is missing; name the server that issued `client_id`, so that no other is sent its credentials";
        refuse_if(has_id && oauth.issuer.is_none() && oauth.token_url.is_none(), &["issuer"], message)?;
        let message = "does not apply to a login; set `issuer` instead";
        refuse_if(oauth.token_url.is_some() && oauth.list_with == Login, &["token_url"], message)?;
        refuse_if(!oauth.issuer.iter().all(is_url), &["issuer"], "must be a URL")?;
        let message = "must be an https URL with a path";
        refuse_if(!oauth.client_metadata_url.iter().all(is_document), &["client_metadata_url"], message)?;
        let message = r#"must be on this machine, such as "http://127.0.0.1:8752/callback""#;
        refuse_if(!oauth.redirect_url.iter().all(is_local), &["redirect_url"], message)?;
        Ok(oauth)
    }
}

impl Choice for OAuthGrant {
    const EXPECTED: &str = r#""login", "client_credentials" or "token_exchange""#;
}

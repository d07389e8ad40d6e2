//! One sign-in by the authorization code flow, from discovery to the check of the answer.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::context::Context;
use super::discovery::{self, Found};
use super::{authority, authorize, grant};
use crate::oauth::provider::{self, OFFLINE_ACCESS};
use crate::oauth::{Refusal, add_scopes, issuer, lists, same_but_for_slash};
use crate::store::{Login, Logins, Tokens};

/// Where to sign in, and what to ask for.
pub struct Plan {
    pub found: Found,
    pub scopes: Vec<String>,
    pub token_url: Url,
    page: Url,
}

/// Who the gateway is at an authorization server.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub client_id: String,
    pub client_secret: Option<String>,
    pub token_endpoint_auth_method: Option<String>,
}

/// A sign-in that waits for its answer. It holds secrets, and may be stored to be finished on another replica.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    /// All but its tokens.
    login: Login,
    request: authorize::Request,
    /// The name in the server's metadata.
    published_issuer: String,
    promises_iss: bool,
}

impl Registration {
    pub fn secret(&self) -> Option<&str> {
        let is_public = self.token_endpoint_auth_method.as_deref() == Some("none");
        self.client_secret.as_deref().filter(|secret| !secret.is_empty() && !is_public)
    }
}

impl Plan {
    /// `logins` are those of whoever signs in.
    pub async fn make(context: &Context, logins: &Logins, more_scopes: &[String]) -> Result<Self, String> {
        let found = discovery::discover(context).await.map_err(|why| why.to_string())?;
        let (server, fetcher) = (&found.server, context.fetcher(found.zone));
        Ok(Self {
            page: fetcher.vet(authorize::page(&context.oauth, server)?)?,
            token_url: fetcher.vet(&server.token_endpoint)?,
            scopes: choose_scopes(context, logins, &found, more_scopes).await,
            found,
        })
    }

    /// Also gives the address at which the person signs in.
    pub fn attempt(
        self,
        context: &Context,
        client: Registration,
        redirect: &str,
    ) -> Result<(Attempt, Url), String> {
        let Self { found: Found { server, resource, zone, .. }, scopes, token_url, page } = self;
        let method = client.token_endpoint_auth_method.as_deref();
        let login = Login {
            issuer: authority::name(&context.oauth, &server).to_owned(),
            url: context.canonical_url(),
            resource: grant::resource(&context.oauth, &token_url, &scopes, &resource).to_owned(),
            // It is sent the client's secret, which the token endpoint's origin has already.
            revocation_url: server
                .revocation_endpoint
                .clone()
                .filter(|url| issuer::same_origin(url, token_url.as_str())),
            token_url: token_url.into(),
            zone,
            client_secret: client.secret().map(Into::into),
            client_id: client.client_id,
            secret_in_body: method
                .map_or(server.wants_secret_in_body(), |method| method == "client_secret_post"),
            scopes,
            was_refused: false,
            tokens: Tokens { access: String::new(), refresh: None, issued: 0, expires: None },
        };
        let (request, url) = authorize::Request::new(page, &context.oauth, &server, &login, redirect)?;
        let promises_iss = server.authorization_response_iss_parameter_supported == Some(true);
        Ok((Attempt { login, request, published_issuer: server.issuer, promises_iss }, url))
    }
}

impl Attempt {
    /// Whether the query of a redirect answers this sign-in.
    pub fn is_answered_by(&self, query: &str) -> bool {
        form_urlencoded::parse(query.as_bytes())
            .any(|(key, value)| key == "state" && value == self.request.state)
    }

    /// Trades the answer for tokens.
    pub async fn redeem(&self, context: &Context, query: &str) -> Result<Login, String> {
        let answer: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let field = |key: &str| answer.get(key).map(|value| &**value);
        self.check_sender(context, query, field("iss"))?;
        let Some(code) = field("code").filter(|_| field("error").is_none()) else {
            let why = field("error_description").or(field("error")).unwrap_or("its answer has no code");
            let advice = Refusal::new(field("error").unwrap_or_default(), why).advice();
            return Err(format!(
                "the authorization server refused: {:.300}{advice}",
                why.trim_end_matches('.')
            ));
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.request.verifier),
            ("redirect_uri", &self.request.redirect),
        ];
        let mut login = self.login.clone();
        grant::for_login(context, &mut login, &form).await.map_err(|why| why.to_string())?;
        Ok(login)
    }

    /// Comes before anything else in the answer is believed (RFC 9207).
    fn check_sender(&self, context: &Context, query: &str, iss: Option<&str>) -> Result<(), String> {
        let (published, configured) = (&self.published_issuer, context.oauth.issuer.as_deref());
        let doubt = format!("the answer does not show that it came from {}", self.login.issuer);
        match iss {
            _ if !self.is_answered_by(query) => Err(doubt),
            Some(iss) if !issuer::answers_as(iss, published, configured) => Err(format!(
                "{doubt}, but names {iss:.200?}. If that is the same server, set oauth.issuer to that name"
            )),
            None if self.promises_iss => Err(format!(
                "{doubt}, as its metadata promises. To do without the metadata, set oauth.authorize_url and \
                 oauth.token_url"
            )),
            _ => Ok(()),
        }
    }
}

/// A new login keeps the scopes of the last, so that gaining one loses no other.
async fn choose_scopes(context: &Context, logins: &Logins, found: &Found, more: &[String]) -> Vec<String> {
    let issuer = authority::name(&context.oauth, &found.server);
    let (mut scopes, configured) = (Vec::new(), context.oauth.scopes.as_ref());
    add_scopes(&mut scopes, configured.unwrap_or(&found.scopes).iter().chain(more));
    let earlier = logins.read(&context.upstream).await.unwrap_or_default();
    let same =
        |login: &&Login| same_but_for_slash(&login.issuer, issuer) && login.url == context.canonical_url();
    add_scopes(&mut scopes, earlier.iter().filter(same).flat_map(|login| &login.scopes));
    // Alone, it would replace the server's default scopes.
    if configured.is_none() && !scopes.is_empty() && lists(&found.server.scopes_supported, OFFLINE_ACCESS) {
        add_scopes(&mut scopes, [OFFLINE_ACCESS]);
    }
    if provider::is_google(&found.server) {
        // Google refuses it, and has a parameter instead.
        scopes.retain(|scope| scope != OFFLINE_ACCESS);
    }
    scopes
}

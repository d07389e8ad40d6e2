//! One sign-in by the authorization code flow: discovery, registration, PKCE, and the check of the answer.

use std::collections::HashMap;

use http::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::context::Context;
use super::discovery::{self, Found};
use super::grant;
use crate::config::{HttpEndpoint, OAuthGrant};
use crate::oauth::{add_scopes, code_challenge, lists, random_text};
use crate::store::{Login, Logins, Tokens};
use crate::wire::headers;

pub struct SignIn {
    /// Where the user signs in.
    pub url: Url,
    context: Context,
    /// All but its tokens.
    login: Login,
    redirect: Url,
    state: String,
    verifier: String,
    names_issuer: bool,
}

#[derive(Deserialize)]
struct Registration {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl SignIn {
    pub async fn begin(
        name: &str,
        endpoint: &HttpEndpoint,
        logins: Logins,
        redirect: Url,
        more_scopes: &[String],
    ) -> Result<Self, String> {
        let context = Context::new(name, endpoint, logins)?;
        if endpoint.headers.contains_key(AUTHORIZATION) || context.oauth.list_with != OAuthGrant::Login {
            return Err(
                "its config gives it an Authorization header or another grant, so no login is used".into()
            );
        }
        let found = discovery::discover(&context).await?;
        let (server, fetcher) = (&found.server, context.fetcher(found.zone));
        if !lists(&server.code_challenge_methods_supported, "S256") {
            return Err("its authorization server does not offer PKCE with S256".into());
        }
        let page =
            server.authorization_endpoint.as_deref().ok_or("its authorization server has no sign-in page")?;
        let (mut url, token_url) = (fetcher.vet(page)?, fetcher.vet(&server.token_endpoint)?);
        let scopes = choose_scopes(&context, &found, more_scopes).await;
        let client = register(&context, &found, &redirect, &scopes).await?;
        let method = client.token_endpoint_auth_method.as_deref();
        let login = Login {
            issuer: server.issuer.clone(),
            url: context.canonical_url(),
            resource: context.oauth.resource.clone().unwrap_or(found.resource),
            token_url: token_url.into(),
            zone: found.zone,
            client_id: client.client_id,
            client_secret: client.client_secret.filter(|secret| !secret.is_empty() && method != Some("none")),
            secret_in_body: method
                .map_or(server.wants_secret_in_body(), |method| method == "client_secret_post"),
            scopes,
            tokens: Tokens { access: String::new(), refresh: None, issued: 0, expires: None },
        };

        let random = || random_text().map_err(|_| "the system gave no random numbers");
        let (state, verifier) = (random()?, random()?);
        let query = [
            ("response_type", "code"),
            ("client_id", &login.client_id),
            ("redirect_uri", redirect.as_str()),
            ("state", &state),
            ("code_challenge", &code_challenge(&verifier)),
            ("code_challenge_method", "S256"),
            ("resource", &login.resource),
            ("audience", context.oauth.audience.as_deref().unwrap_or_default()),
            ("scope", &login.scopes.join(" ")),
            // OpenID Connect ignores `offline_access` without it.
            (
                "prompt",
                if login.scopes.iter().any(|scope| scope == "offline_access") { "consent" } else { "" },
            ),
        ];
        url.query_pairs_mut().extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
        let names_issuer = server.authorization_response_iss_parameter_supported == Some(true);
        Ok(Self { url, context, login, redirect, state, verifier, names_issuer })
    }

    /// Whether the query of a redirect answers this sign-in.
    pub fn is_answered_by(&self, query: &str) -> bool {
        form_urlencoded::parse(query.as_bytes()).any(|(key, value)| key == "state" && value == self.state)
    }

    /// Trades the answer for tokens, and stores them.
    pub async fn finish(&self, query: &str) -> Result<Login, String> {
        let answer: HashMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
        let field = |key: &str| answer.get(key).map(|value| &**value);
        // Before anything else in it is believed (RFC 9207).
        if !self.is_answered_by(query)
            || field("iss").map_or(self.names_issuer, |iss| iss != self.login.issuer)
        {
            return Err(format!("the answer does not show that it came from {}", self.login.issuer));
        }
        let Some(code) = field("code").filter(|_| field("error").is_none()) else {
            let why = field("error_description").or(field("error")).unwrap_or("its answer has no code");
            return Err(format!("the authorization server refused: {why:.300}"));
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", self.redirect.as_str()),
        ];
        let tokens =
            grant::for_login(&self.context, &self.login, &form).await.map_err(|why| why.to_string())?;
        let login = Login { tokens, ..self.login.clone() };
        let storing =
            async { self.context.logins.lock(&self.context.upstream).await?.put(login.clone()).await };
        storing.await.map_err(|error| format!("the login cannot be stored: {error}"))?;
        Ok(login)
    }
}

/// A new login keeps the scopes of the last, so that gaining one loses no other.
async fn choose_scopes(context: &Context, found: &Found, more: &[String]) -> Vec<String> {
    let (mut scopes, configured) = (Vec::new(), context.oauth.scopes.as_ref());
    add_scopes(&mut scopes, configured.unwrap_or(&found.scopes).iter().chain(more));
    let earlier = context.logins.read(&context.upstream).await.unwrap_or_default();
    let same = |login: &&Login| login.issuer == found.server.issuer && login.url == context.canonical_url();
    add_scopes(&mut scopes, earlier.iter().filter(same).flat_map(|login| &login.scopes));
    // Alone, it would replace the server's default scopes.
    if configured.is_none() && !scopes.is_empty() && lists(&found.server.scopes_supported, "offline_access") {
        add_scopes(&mut scopes, ["offline_access"]);
    }
    scopes
}

/// Each login registers afresh, so a registration that the server has dropped never blocks one.
async fn register(
    context: &Context,
    found: &Found,
    redirect: &Url,
    scopes: &[String],
) -> Result<Registration, String> {
    let (oauth, server, fetcher) = (&context.oauth, &found.server, context.fetcher(found.zone));
    let document = oauth
        .client_metadata_url
        .as_ref()
        .filter(|_| server.client_id_metadata_document_supported == Some(true));
    if let Some(client_id) = oauth.client_id.clone().or(document.map(Url::to_string)) {
        return Ok(Registration { client_id, client_secret: None, token_endpoint_auth_method: None });
    }
    let advice = format!(
        "Register toolcrib there, and set `client_id`, `redirect_url` and issuer = {:?} in the upstream's `oauth` table",
        server.issuer
    );
    let Some(endpoint) = &server.registration_endpoint else {
        return Err(format!("its authorization server does not register clients by itself. {advice}"));
    };
    let methods = &server.token_endpoint_auth_methods_supported;
    let method = ["none", "client_secret_basic", "client_secret_post"]
        .into_iter()
        .find(|method| lists(methods, method));
    let mut request = json!({
        "client_name": "toolcrib",
        "application_type": "native",
        "redirect_uris": [redirect.as_str()],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method.unwrap_or("client_secret_basic"),
    });
    if !scopes.is_empty() {
        request["scope"] = scopes.join(" ").into();
    }
    let page = fetcher.post(&fetcher.vet(endpoint)?, headers::JSON, None, request.to_string()).await?;
    page.json().filter(|_| page.status.is_success()).ok_or_else(|| {
        let why =
            page.text("error_description").or(page.text("error")).unwrap_or(format!("HTTP {}", page.status));
        format!("its authorization server refused to register toolcrib ({why:.300}). {advice}")
    })
}

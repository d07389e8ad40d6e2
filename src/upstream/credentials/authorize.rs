//! The address at which a user signs in, and the values that tie the answer to it.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::config::OAuth;
use crate::oauth::{Server, code_challenge, lists, provider, random_text};
use crate::store::Login;

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub redirect: String,
    pub state: String,
    pub verifier: String,
}

/// The server's sign-in page, if it is safe to use.
pub fn page<'a>(oauth: &OAuth, server: &'a Server) -> Result<&'a str, &'static str> {
    let methods = &server.code_challenge_methods_supported;
    let is_announced = methods.as_ref().is_some_and(|methods| !methods.is_empty());
    if is_announced && !lists(methods, "S256") {
        return Err("its authorization server does not offer PKCE with S256");
    }
    if !is_announced && !oauth.names_server() {
        return Err(
            "its authorization server does not announce PKCE with S256. If it has that, as Entra and \
                    Cognito do, set oauth.issuer or oauth.metadata_url to trust it",
        );
    }
    server.authorization_endpoint.as_deref().ok_or("its authorization server has no sign-in page")
}

impl Request {
    /// Also gives the address to open.
    pub fn new(
        page: Url,
        oauth: &OAuth,
        server: &Server,
        login: &Login,
        redirect: &str,
    ) -> Result<(Self, Url), &'static str> {
        let random = || random_text().map_err(|_| "the system gave no random numbers");
        let (state, verifier) = (random()?, random()?);
        let (scope, challenge) = (login.scopes.join(" "), code_challenge(&verifier));
        let audience = oauth.audience.as_deref().unwrap_or_default();

        // Each of these replaces what came before it under the same name.
        let mut params =
            IndexMap::from([("resource", &*login.resource), ("audience", audience), ("scope", &scope)]);
        params.retain(|_, value| !value.is_empty());
        params.extend(provider::offline_params(server, &login.scopes).iter().copied());
        params.extend(oauth.authorize_params.iter().map(|(name, value)| (&**name, &**value)));
        params.extend([
            ("response_type", "code"),
            ("client_id", &login.client_id),
            ("redirect_uri", redirect),
            ("state", &state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ]);
        let mut url = page.clone();
        url.query_pairs_mut()
            .clear()
            .extend_pairs(page.query_pairs().filter(|(name, _)| !params.contains_key(&**name)))
            .extend_pairs(params.iter().filter(|(_, value)| !value.is_empty()));
        Ok((Self { redirect: redirect.to_owned(), state, verifier }, url))
    }
}

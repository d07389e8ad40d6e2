//! What an HTTP upstream is sent to prove who asks, beyond its configured headers.
//!
//! Credentials belong to a [`Client`], so every request made through it carries them. The gateway has a client
//! of its own for each upstream, and [`personal`] derives one for each caller where credentials depend on the caller.

mod assertion;
mod bearer;
mod challenge;
mod discovery;
mod fetch;
mod grant;
mod login;
mod personal;
mod sharing;
mod stored;

use std::sync::Arc;

use http::header::AUTHORIZATION;
use tokio_util::task::TaskTracker;

pub(super) use bearer::Bearer;
pub use discovery::metadata_paths;
pub use login::Attempt;
pub use personal::{Acting, Clients, Persona, Principal};

use super::http::Client;
use crate::config::{HttpEndpoint, OAuth, OAuthGrant};
use crate::store::Logins;
use assertion::SigningKey;
use bearer::Source;

/// One upstream's OAuth settings, ready for use.
struct Context {
    upstream: String,
    endpoint: HttpEndpoint,
    oauth: OAuth,
    key: Option<SigningKey>,
    logins: Logins,
    login: sharing::LoginUse,
    /// The configured issuer's token endpoint, once it is known.
    token_endpoint: tokio::sync::OnceCell<grant::Endpoint>,
}

impl Context {
    fn new(name: &str, endpoint: &HttpEndpoint, logins: Logins) -> Result<Self, String> {
        let oauth = endpoint.credentials.oauth.clone().unwrap_or_default();
        Ok(Self {
            upstream: name.to_owned(),
            key: oauth.private_key.as_ref().map(SigningKey::parse).transpose()?,
            endpoint: endpoint.clone(),
            oauth,
            logins,
            login: Default::default(),
            token_endpoint: Default::default(),
        })
    }

    /// A client with the configured headers and no token.
    fn client(&self) -> Result<Client, String> {
        Client::new(&self.endpoint.url, &self.endpoint.headers, self.endpoint.ca_file.as_deref())
    }

    /// The upstream's URL as OAuth names it. The query is left out, since it may hold a key.
    fn canonical_url(&self) -> String {
        let (origin, path) = (self.endpoint.url.origin().ascii_serialization(), self.endpoint.url.path());
        if path == "/" { origin } else { origin + path }
    }

    fn login_advice(&self, problem: &str) -> String {
        let advice = format!("{problem}: run `toolcrib login {}`", self.upstream);
        if self.login.is_reserved() { format!("{advice}. {}", self.sharing_advice()) } else { advice }
    }
}

/// The client for the gateway's own requests.
fn own_client(context: &Arc<Context>, tasks: &TaskTracker) -> Result<Client, String> {
    let source = match context.oauth.list_with {
        _ if context.endpoint.headers.contains_key(AUTHORIZATION) => None,
        OAuthGrant::Login => Some(Source::Login),
        _ => Some(Source::ClientCredentials),
    };
    let client = context.client()?;
    let bearer = source.map(|source| Bearer::new(context.clone(), source, tasks.clone()));
    Ok(client.derive(client.headers(), bearer))
}

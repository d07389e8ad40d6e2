//! One upstream's OAuth settings, ready for use, and what is known of its stored login.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::sync::OnceCell;
use url::{Origin, Url};

use super::demand::Demand;
use crate::config::{HttpEndpoint, OAuth, UserKey};
use crate::net::Client;
use crate::oauth::{Fetcher, SigningKey, token};
use crate::store::{Logins, Zone};

pub struct Context {
    pub upstream: String,
    pub endpoint: HttpEndpoint,
    pub oauth: OAuth,
    /// With its id.
    pub key: Option<(Arc<SigningKey>, Option<String>)>,
    /// The operator's.
    pub logins: Logins,
    pub login: LoginUse,
    pub demand: Demand,
    /// The configured server's token endpoint, once it is known.
    pub token_endpoint: OnceCell<token::Endpoint>,
    /// Those of the upstream and of its configured authorization server.
    origins: Vec<Origin>,
}

#[derive(Default)]
pub struct LoginUse {
    /// Whether requests go out with it.
    is_active: AtomicBool,
    /// Whether they ever have, so that the catalog may hold what its account lists.
    was_active: AtomicBool,
    /// Whether a caller has come who may not use it.
    is_reserved: AtomicBool,
}

impl Context {
    /// `has_people` is whether the gateway tells callers apart, so that each can have an account.
    pub fn new(
        name: &str,
        endpoint: &HttpEndpoint,
        logins: Logins,
        has_people: bool,
    ) -> Result<Self, String> {
        let oauth = endpoint.credentials.oauth.clone().unwrap_or_default();
        let key = oauth.private_key.as_ref().map(SigningKey::parse).transpose()?;
        let issuer = oauth.issuer.as_deref().and_then(|issuer| Url::parse(issuer).ok());
        let urls = [&issuer, &oauth.metadata_url, &oauth.authorize_url, &oauth.token_url];
        Ok(Self {
            origins: urls.into_iter().flatten().chain([&endpoint.url]).map(Url::origin).collect(),
            upstream: name.to_owned(),
            key: key.map(|key| (Arc::new(key), oauth.key_id.clone())),
            endpoint: endpoint.clone(),
            oauth,
            logins,
            login: Default::default(),
            demand: Demand::new(endpoint, has_people),
            token_endpoint: Default::default(),
        })
    }

    pub fn user_key(&self) -> Option<&UserKey> {
        self.endpoint.credentials.user_key.as_ref()
    }

    /// A client with the configured headers and no token.
    pub fn client(&self) -> Result<Client, String> {
        Client::new(&self.endpoint.url, &self.endpoint.headers, self.endpoint.ca_file.as_deref())
    }

    /// For URLs that a server names, which may be in no network further in than `floor`.
    pub fn fetcher(&self, floor: Zone) -> Fetcher<'_> {
        Fetcher { configured: &self.origins, ca_file: self.endpoint.ca_file.as_deref(), floor }
    }

    /// The upstream's URL as OAuth names it. The query is left out, since it may hold a key.
    pub fn canonical_url(&self) -> String {
        let (origin, path) = (self.endpoint.url.origin().ascii_serialization(), self.endpoint.url.path());
        if path == "/" { origin } else { origin + path }
    }

    pub fn login_advice(&self, problem: &str) -> String {
        let advice = format!("{problem}: run `toolcrib login {}`", self.upstream);
        // Where callers connect their own accounts, nobody needs this login to be shared.
        if self.login.is_reserved() && !self.demand.is_known() {
            format!("{advice}. {}", self.sharing_advice())
        } else {
            advice
        }
    }

    pub fn sharing_advice(&self) -> String {
        format!(
            "To let every caller act as that account, set `oauth.shared = true` in [upstreams.{}]",
            self.upstream
        )
    }
}

impl LoginUse {
    pub fn set_active(&self, is_active: bool) {
        self.was_active.fetch_or(is_active, Relaxed);
        self.is_active.store(is_active, Relaxed);
    }

    pub fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }

    pub fn was_active(&self) -> bool {
        self.was_active.load(Relaxed)
    }

    pub fn reserve(&self) {
        // Read first, so that threads do not fight over the cache line.
        if !self.is_reserved() {
            self.is_reserved.store(true, Relaxed);
        }
    }

    pub fn is_reserved(&self) -> bool {
        self.is_reserved.load(Relaxed)
    }
}

//! One caller's own account at an upstream: connecting it by OAuth or with a key, and disconnecting it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::context::Context;
use super::login::{Attempt, Plan};
use super::{discovery, grant, registration, stored};
use crate::config::{Config, Endpoint, HttpEndpoint};
use crate::net::sensitive;
use crate::oauth::token;
use crate::store::{Accounts, Login, Logins, SealedRecord, Tokens, Zone, files};

/// How long a person may take to sign in at the upstream's provider.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(15);
const MAX_KEY: usize = 4096;

pub struct Account<'a> {
    context: Arc<Context>,
    store: &'a Accounts,
    caller: &'a str,
    logins: Logins,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unconnected,
    /// With the time of its latest tokens, in milliseconds since 1970.
    Connected(u64),
    /// Its tokens have expired or are about to, and cannot be refreshed.
    Ended,
}

/// What became of a disconnected account's tokens at their provider.
#[derive(PartialEq, Eq)]
pub enum Disconnected {
    NothingStored,
    Revoked,
    /// They still work, for this reason, although the gateway has no copy of them.
    Forgotten(String),
}

pub enum Unfinished {
    /// This caller has no sign-in under way that the answer belongs to.
    NotBegun,
    Failed(String),
}

impl<'a> Account<'a> {
    pub(super) fn new(context: Arc<Context>, store: &'a Accounts, caller: &'a str) -> Self {
        Self { context, store, caller, logins: store.logins.of(caller) }
    }

    pub fn takes_key(&self) -> bool {
        self.context.user_key().is_some()
    }

    pub async fn standing(&self) -> io::Result<Standing> {
        let login = match stored::current(&self.context, &self.logins).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => return Ok(Standing::Ended),
            login => login?,
        };
        let is_over =
            |tokens: &Tokens| tokens.refresh.is_none() && tokens.expires.is_some_and(|at| at <= token::now());
        Ok(match login {
            None => Standing::Unconnected,
            Some(login) if login.was_refused || is_over(&login.tokens) => Standing::Ended,
            Some(login) => Standing::Connected(login.tokens.issued),
        })
    }

    /// Starts a sign-in that ends at `redirect`, and returns the provider's page. It replaces any that is under way.
    pub async fn begin(&self, redirect: &str) -> Result<Url, String> {
        let plan = Plan::make(&self.context, &self.logins, &[]).await?;
        // A provider that has dropped the gateway's registration shows an error and never sends the browser back.
        let is_in_doubt = self.attempt().get::<Attempt>().await.map_err(unstored)?.is_some();
        let client = registration::shared(&self.context, self.store, &plan, redirect, is_in_doubt).await?;
        let (attempt, page) = plan.attempt(&self.context, client, redirect)?;
        self.attempt().set(&attempt, Some(ATTEMPT_LIFETIME)).await.map_err(unstored)?;
        Ok(page)
    }

    /// Takes the query with which the provider sent the browser back. Each sign-in can be finished once.
    pub async fn finish(&self, query: &str) -> Result<(), Unfinished> {
        let attempt = self.attempt().take_if(|attempt: &Attempt| attempt.is_answered_by(query)).await;
        let attempt = attempt.map_err(unstored)?.ok_or(Unfinished::NotBegun)?;
        Ok(self.keep(attempt.redeem(&self.context, query).await?).await.map_err(unstored)?)
    }

    pub async fn set_key(&self, text: &str) -> Result<(), String> {
        let settings = self.context.user_key().ok_or("it takes no key")?;
        let key = settings.key_in(text.trim());
        if key.is_empty() {
            return Err("the key is empty".into());
        }
        let value = sensitive(settings.value(key)).filter(|_| key.len() <= MAX_KEY && key.is_ascii());
        let value = value.ok_or(format!("a key is one line of at most {MAX_KEY} ASCII characters"))?;
        if discovery::refuses(&self.context, settings.header.clone(), value).await {
            return Err("it does not accept this key. Check that you copied all of it".into());
        }
        let login = Login {
            issuer: stored::KEY_ISSUER.into(),
            url: self.context.canonical_url(),
            resource: String::new(),
            token_url: String::new(),
            revocation_url: None,
            was_refused: false,
            zone: Zone::Public,
            client_id: String::new(),
            client_secret: None,
            secret_in_body: false,
            scopes: Vec::new(),
            tokens: Tokens { access: key.to_owned(), refresh: None, issued: token::now(), expires: None },
        };
        self.keep(login).await.map_err(unstored)
    }

    /// Deletes the login first, so that a provider which is down cannot keep it in use.
    pub async fn disconnect(&self) -> io::Result<Disconnected> {
        let upstream = &self.context.upstream;
        let lock = self.logins.lock(upstream).await?;
        let logins = self.logins.read(upstream).await.unwrap_or_default();
        let mut outcome = match files::if_found(lock.clear().await)? {
            None => Disconnected::NothingStored,
            Some(()) if logins.is_empty() => Disconnected::Forgotten("it could not be read".into()),
            Some(()) => Disconnected::Revoked,
        };
        drop(lock);
        // Also if nothing was stored, since an earlier attempt may have failed at this point.
        let announced = self.store.announce(self.caller, upstream).await;
        for login in &logins {
            if let Err(why) = grant::revoke(&self.context, login).await {
                outcome = Disconnected::Forgotten(why.to_string());
            }
        }
        announced.map(|()| outcome)
    }

    async fn keep(&self, login: Login) -> io::Result<()> {
        self.store.note_in_use(&login.url).await?;
        self.logins.lock(&self.context.upstream).await?.put(login).await?;
        self.store.announce(self.caller, &self.context.upstream).await
    }

    fn attempt(&self) -> SealedRecord<'_> {
        self.store.record("connecting-1", (self.caller, &self.context.upstream))
    }
}

/// Disconnects every account of a caller, also at upstreams that have left the config. Says how each went.
pub async fn disconnect_all(
    config: &Config,
    store: &Accounts,
    caller: &str,
) -> io::Result<Vec<(String, Disconnected)>> {
    let mut outcomes = Vec::new();
    for name in store.logins.of(caller).upstreams().await? {
        let context = match config.upstreams.get(&name).map(|upstream| &upstream.endpoint) {
            Some(Endpoint::Http(endpoint)) => Context::new(&name, endpoint, store.logins.clone(), false),
            // Each login holds its provider's address, so any URL will do.
            _ => HttpEndpoint::at("https://removed.invalid")
                .and_then(|endpoint| Context::new(&name, &endpoint, store.logins.clone(), false)),
        };
        let outcome =
            Account::new(context.map_err(io::Error::other)?.into(), store, caller).disconnect().await?;
        outcomes.extend((outcome != Disconnected::NothingStored).then_some((name, outcome)));
    }
    Ok(outcomes)
}

fn unstored(error: io::Error) -> String {
    format!("the gateway's store cannot be used ({error})")
}

impl From<String> for Unfinished {
    fn from(why: String) -> Self {
        Self::Failed(why)
    }
}

//! The access tokens that the gateway issues under `[auth.login]`.
//!
//! A token is encrypted and holds all that a request is judged by, so no replica asks the store. It holds the
//! provider's claims and no roles, so a change of the config applies at once.

use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::header::AUTHORIZATION;
use jsonwebtoken::Header;
use quick_cache::sync::Cache;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CACHED_TOKENS, MALFORMED, MAX_TOKEN, caller_id, role_names, signed_by};
use crate::access::jwks::KeySet;
use crate::access::{AuthFailure, Caller, Proof, Roles, ViewUrl};
use crate::config::{Config, Login};
use crate::oauth::same_but_for_slash;
use crate::store::{Sealer, short_digest};

/// Starts every token, and names its format.
pub(super) const PREFIX: &str = "tca1.";
const SWEEPS_PER_PASS: u32 = 60;

pub struct Issued {
    pub settings: Login,
    /// Stands for this gateway and its provider. Gateways that share a state folder share their sealing key too.
    pub realm: String,
    pub(in crate::access) provider: Arc<KeySet>,
    sealer: Arc<Sealer>,
    verified: Cache<u64, Arc<Caller>>,
    seed: foldhash::quality::RandomState,
    sweeps: AtomicU32,
}

/// Times are in milliseconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct AccessToken {
    pub claims: Value,
    /// Absent: it is for the whole gateway.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub views: Option<Vec<ViewUrl>>,
    pub signed_in: u64,
    pub expires: u64,
    /// The id of its family of refresh tokens, if it has one.
    pub family: Option<String>,
    /// The client that it was issued to, for the audit log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
}

impl Issued {
    pub fn new(config: &Config, sealer: &Arc<Sealer>) -> Option<Self> {
        let (settings, server) = (config.auth.as_ref()?.login.clone()?, &config.server);
        let own = server.public_url.as_ref().map_or_else(|| server.listen.to_string(), |url| url.to_string());
        let own = own.trim_end_matches('/').trim_end_matches("/mcp");
        Some(Self {
            realm: short_digest(format!("{own} {} {}", settings.issuer, settings.client_id)),
            provider: Arc::new(KeySet::new(settings.as_issuer())),
            settings,
            sealer: sealer.clone(),
            verified: Cache::new(CACHED_TOKENS),
            seed: Default::default(),
            sweeps: AtomicU32::new(0),
        })
    }

    pub fn seal(&self, token: &AccessToken) -> io::Result<String> {
        let sealed = self.sealer.encrypt(PREFIX, &self.realm, serde_json::to_vec(token)?)?;
        Some(format!("{PREFIX}{}", BASE64.encode(sealed)))
            .filter(|token| token.len() <= MAX_TOKEN)
            .ok_or_else(|| {
                io::Error::other("the person's claims make a token of over 32 KiB; send fewer groups")
            })
    }

    /// It may have expired.
    pub fn open(&self, token: &[u8]) -> Option<AccessToken> {
        let sealed = BASE64.decode(token.strip_prefix(PREFIX.as_bytes())?).ok()?;
        let content =
            self.sealer.decrypt_credential(PREFIX, &self.realm, &sealed, self.settings.token_lifetime)?;
        serde_json::from_slice(&content).ok()
    }

    pub fn caller_id(&self, claims: &Value) -> Result<String, AuthFailure> {
        caller_id(claims, &self.provider.settings)
    }

    pub fn names_roles(&self, claims: &Value) -> bool {
        !role_names(claims, &self.provider.settings).is_empty()
    }

    pub async fn read_provider_keys(&self) -> Result<(), String> {
        self.provider.read().await
    }

    /// Checks the signature, the issuer and the times of a JWT from the provider.
    pub async fn signed_by_provider(&self, jwt: &str) -> Result<(Header, Value), AuthFailure> {
        let header = jsonwebtoken::decode_header(jwt).map_err(|_| MALFORMED)?;
        let (claims, _) = signed_by(&self.provider, jwt, &header).await?;
        match claims["iss"].as_str().is_some_and(|named| same_but_for_slash(named, &self.settings.issuer)) {
            true => Ok((header, claims)),
            false => Err(AuthFailure::Invalid("The token's issuer is not the gateway's provider.")),
        }
    }

    pub(in crate::access) fn person(&self, claims: Value, roles: &Roles) -> Result<Caller, AuthFailure> {
        let grant = roles.grant(role_names(&claims, &self.provider.settings));
        let caller = Caller::new(self.caller_id(&claims)?, grant);
        Ok(Caller { claims: Some(Arc::new(claims)), ..caller })
    }

    pub(super) fn remembered(&self, token: &[u8]) -> Option<Arc<Caller>> {
        let is_same = |caller: &Arc<Caller>| matches!(&caller.proof, Proof::Issued { token: own, .. } if own.expose_secret().as_bytes() == token);
        self.verified.get(&self.seed.hash_one(token)).filter(is_same)
    }

    pub(super) fn verify(&self, token: &str, roles: &Roles) -> Result<Arc<Caller>, AuthFailure> {
        let unknown = AuthFailure::Invalid("The token is not one that this gateway issued. Sign in again.");
        let content = self.open(token.as_bytes()).ok_or(unknown)?;
        // `token` stays empty, since what is there may be sent to a token exchange.
        let caller = self.person(content.claims, roles)?;
        let caller = Arc::new(Caller {
            expires: Some(at_millis(content.expires).min(SystemTime::now() + self.settings.token_lifetime)),
            signed_in: Some(at_millis(content.signed_in)),
            credential_header: Some(AUTHORIZATION),
            views: content.views,
            proof: Proof::Issued { token: token.into(), family: content.family, client: content.client },
            ..caller
        });
        self.verified.insert(self.seed.hash_one(token.as_bytes()), caller.clone());
        Ok(caller)
    }

    /// Forgets all tokens once a minute, so that an idle person takes no memory. To open one again is cheap.
    pub(in crate::access) fn sweep(&self) {
        if self.sweeps.fetch_add(1, Ordering::Relaxed).is_multiple_of(SWEEPS_PER_PASS) {
            self.verified.clear();
        }
    }
}

/// The time that is so many milliseconds after 1970.
pub fn at_millis(millis: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_millis(millis)).unwrap_or(UNIX_EPOCH)
}

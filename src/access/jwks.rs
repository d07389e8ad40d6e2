//! An issuer's public keys: found by discovery, read again on a schedule, and read early when a token needs it.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use http::{HeaderMap, Method};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::config;
use crate::net::Client;
use crate::oauth::{metadata_urls, same_but_for_slash};
use crate::wire::Rope;

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DOCUMENT: usize = 1 << 20;
/// Anyone can send a token that no key fits. Those cause a burst of reads, and then one in each interval.
const EARLY_BURST: u32 = 3;
const EARLY_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct KeySet {
    pub settings: config::Jwt,
    /// The last good copy. Absent until there is one.
    keys: ArcSwapOption<Vec<Arc<Key>>>,
    /// Held for the length of a read.
    schedule: Arc<Mutex<Schedule>>,
}

/// Lives as long as its issuer publishes it.
pub(super) struct Key {
    jwk: Jwk,
    pub decoding: DecodingKey,
}

struct Schedule {
    finished: Option<Instant>,
    due: Option<Instant>,
    /// When the budget of early reads is whole again.
    restored: Instant,
}

impl KeySet {
    pub fn new(settings: config::Jwt) -> Self {
        let schedule = Schedule { finished: None, due: None, restored: Instant::now() };
        Self { settings, keys: ArcSwapOption::empty(), schedule: Arc::new(Mutex::new(schedule)) }
    }

    /// Starts from the keys that were read under an earlier config, if they came from the same place.
    pub fn inherit(&self, old: &Self) {
        let (now, then) = (&self.settings, &old.settings);
        if (&now.issuer, &now.jwks_url, &now.ca_file) == (&then.issuer, &then.jwks_url, &then.ca_file)
            && let Some(keys) = old.keys.load_full()
            && let Ok(mut schedule) = self.schedule.try_lock()
        {
            self.keys.store(Some(keys));
            schedule.due = Some(Instant::now());
        }
    }

    /// The keys that may have signed a token with this header. `None` while the issuer has never answered.
    pub fn fitting(&self, header: &Header) -> Option<Vec<Arc<Key>>> {
        Some(self.keys.load().as_ref()?.iter().filter(|key| key.fits(header)).cloned().collect())
    }

    /// Reads the keys if the budget allows. Requests that wait together share one read.
    pub async fn read_early(self: &Arc<Self>) {
        let asked = Instant::now();
        let mut schedule = self.schedule.clone().lock_owned().await;
        let restored = schedule.restored.max(asked) + EARLY_INTERVAL;
        if schedule.finished > Some(asked) || restored > asked + EARLY_INTERVAL * EARLY_BURST {
            return;
        }
        schedule.restored = restored;
        // A client that hangs up must not waste the read for the others.
        let keys = self.clone();
        drop(tokio::spawn(async move { keys.refresh(&mut schedule).await }).await);
    }

    /// Starts the scheduled read if it is due.
    pub fn sweep(self: &Arc<Self>) {
        if let Ok(mut schedule) = self.schedule.clone().try_lock_owned()
            && schedule.due.is_some_and(|due| due <= Instant::now())
        {
            let keys = self.clone();
            tokio::spawn(async move { keys.refresh(&mut schedule).await });
        }
    }

    async fn refresh(&self, schedule: &mut Schedule) {
        let mut pause = self.settings.refresh;
        if let Err(error) = self.read().await {
            tracing::warn!(issuer = self.settings.issuer, error, "cannot read the issuer's keys");
            pause = pause.min(EARLY_INTERVAL * EARLY_BURST);
        }
        (schedule.finished, schedule.due) = (Some(Instant::now()), Some(Instant::now() + pause));
    }

    pub async fn read(&self) -> Result<(), String> {
        let fetch = async {
            let url = match &self.settings.jwks_url {
                Some(url) => url.clone(),
                None => self.discover().await?,
            };
            self.get(&url).await
        };
        let document = timeout(FETCH_TIMEOUT, fetch).await.map_err(|_| "no answer within 10s")??;
        let known = self.keys.load_full().unwrap_or_default();
        // A key of a kind that is not known here spoils no other.
        let keys =
            document["keys"].as_array().ok_or("the key set has no `keys`")?.iter().filter_map(Key::parse);
        let keys = keys
            .map(|read| known.iter().find(|key| key.jwk == read.jwk).cloned().unwrap_or_else(|| read.into()));
        self.keys.store(Some(Arc::new(keys.collect())));
        Ok(())
    }

    /// Tries the documents of RFC 8414 and OpenID Connect Discovery, in the order that MCP gives.
    async fn discover(&self) -> Result<Url, String> {
        let issuer = Url::parse(&self.settings.issuer).map_err(|error| error.to_string())?;
        let mut faults = Vec::new();
        let is_own = |name: &str| same_but_for_slash(name, &self.settings.issuer);
        for url in metadata_urls(&issuer).iter().filter_map(|url| Url::parse(url).ok()) {
            let place = url.path();
            let keys_url = |document: &Value| Url::parse(document["jwks_uri"].as_str()?).ok();
            faults.push(match self.get(&url).await {
                Ok(document) if !document["issuer"].as_str().is_some_and(is_own) => {
                    let named = document["issuer"].to_string();
                    format!(
                        "{place} names the issuer {named:.200}, so correct auth.jwt.issuer or set jwks_url"
                    )
                }
                Ok(document) => match keys_url(&document) {
                    Some(keys) if ["https", issuer.scheme()].contains(&keys.scheme()) => return Ok(keys),
                    _ => format!("{place} has no https `jwks_uri`"),
                },
                Err(fault) => fault,
            });
        }
        Err(faults.join("; "))
    }

    async fn get(&self, url: &Url) -> Result<Value, String> {
        let client = Client::new(url, &HeaderMap::new(), self.settings.ca_file.as_deref())?;
        let failed = |why: &dyn std::fmt::Display| format!("{} {why}", url.path());
        let target = client.target("").ok_or_else(|| failed(&"is not a valid path"))?;
        let sent = client.send(Method::GET, &target, client.headers(), Rope::default()).await;
        let mut response = sent.map_err(|error| failed(&error))?;
        if !response.status.is_success() {
            return Err(failed(&format_args!("answered {}", response.status)));
        }
        let body = response.collect(MAX_DOCUMENT).await.map_err(|error| failed(&error))?;
        serde_json::from_slice(body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body))
            .map_err(|_| failed(&"is not JSON"))
    }
}

impl Key {
    pub fn parse(key: &Value) -> Option<Self> {
        let jwk = Jwk::deserialize(key).ok()?;
        Some(Self { decoding: DecodingKey::from_jwk(&jwk).ok()?, jwk })
    }

    pub fn fits(&self, header: &Header) -> bool {
        let common = &self.jwk.common;
        self.decoding.family() == header.alg.family()
            && (header.kid.is_none() || header.kid == common.key_id)
            && common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
            && common.key_algorithm.is_none_or(|own| Algorithm::try_from(own).ok() == Some(header.alg))
    }
}

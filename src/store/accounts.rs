//! What is stored about callers' own accounts at upstreams: the logins, and the records that lead up to one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Change, Feed, Kv, Logins, Sealer, short_digest};

const USAGE: &str = "accounts";
const LOCK_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Accounts {
    /// The operator's. [`Logins::of`] gives a caller's.
    pub logins: Logins,
    pub(super) kv: Kv,
    pub(super) feed: Feed,
    pub(super) sealer: Arc<Sealer>,
}

/// One encrypted record. A record that no key opens any more counts as absent.
pub struct SealedRecord<'a> {
    accounts: &'a Accounts,
    key: String,
}

impl Accounts {
    /// `kind` ends in the version of the record's format, and `subject` tells it from the others of its kind.
    pub fn record(&self, kind: &str, subject: impl Serialize) -> SealedRecord<'_> {
        let subject = short_digest(serde_json::to_vec(&subject).unwrap_or_default());
        SealedRecord { accounts: self, key: format!("{kind}:{subject}") }
    }

    /// Tells every replica that a caller's account has changed.
    pub async fn announce(&self, caller: &str, upstream: &str) -> io::Result<()> {
        self.feed.announce(&Change::Account { caller: caller.into(), upstream: upstream.into() }).await
    }

    /// Notes that callers have accounts at this URL. Its server may not say so until a call needs one.
    pub async fn note_in_use(&self, url: &str) -> io::Result<()> {
        self.kv.set(&use_key(url), b"", None).await
    }

    pub async fn are_in_use(&self, url: &str) -> io::Result<bool> {
        Ok(self.kv.get(&use_key(url)).await?.is_some())
    }
}

impl SealedRecord<'_> {
    pub async fn get<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        Ok(self.open(self.accounts.kv.get(&self.key).await?))
    }

    /// Removes it and returns it, if it `is_wanted`. Of several who take it, only one gets it.
    pub async fn take_if<T: DeserializeOwned>(
        &self,
        is_wanted: impl Fn(&T) -> bool,
    ) -> io::Result<Option<T>> {
        let (kv, key) = (&self.accounts.kv, &self.key);
        let sealed = kv.get(key).await?;
        let Some(value) = self.open(sealed.clone()).filter(is_wanted) else { return Ok(None) };
        Ok(kv.compare_and_set(key, sealed.as_deref(), None, None).await?.then_some(value))
    }

    pub async fn set(&self, value: &(impl Serialize + Sync), ttl: Option<Duration>) -> io::Result<()> {
        let sealed = self.accounts.sealer.encrypt(USAGE, &self.key, serde_json::to_vec(value)?)?;
        self.accounts.kv.set(&self.key, &sealed, ttl).await
    }

    /// The sole right to make it, among all replicas, until the result is dropped.
    pub async fn lock(&self) -> io::Result<impl Send + use<>> {
        self.accounts.kv.lock(&format!("{}:lock", self.key), LOCK_WAIT).await
    }

    fn open<T: DeserializeOwned>(&self, sealed: Option<Vec<u8>>) -> Option<T> {
        serde_json::from_slice(&self.accounts.sealer.decrypt(USAGE, &self.key, &sealed?)?.content).ok()
    }
}

fn use_key(url: &str) -> String {
    format!("accounts-in-use-1:{}", short_digest(url))
}

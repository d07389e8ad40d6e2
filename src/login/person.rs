//! The one encrypted record of a person who has signed in. It changes only under a lock that all replicas share.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::family::Family;
use super::{Authority, Error};
use crate::access::{AccessToken, Caller, Identities, Issued};
use crate::config::Config;
use crate::oauth::token::now;
use crate::store::{Change, Kv, Revocations, Sealer, Store, short_digest};

const USAGE: &str = "login-person-1";
const MAX_FAMILIES: usize = 100;
/// How long the record of a person with no client stays, which covers a browser's session.
const SHORTEST_STAY: Duration = Duration::from_secs(3600);
/// The holder may be waiting for the provider.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);
const SAVE_ATTEMPTS: u32 = 20;
const SAVE_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default, Serialize, Deserialize)]
pub struct Person {
    /// The caller's id.
    pub id: String,
    pub account: Account,
    pub families: Vec<Family>,
}

pub struct Locked {
    /// Empty if there is no record.
    pub person: Person,
    key: String,
    stored: Option<Vec<u8>>,
    _lease: Box<dyn Send + Sync>,
}

/// Names a person's record in their tokens.
pub fn name(id: &str) -> String {
    short_digest(id)
}

/// Deletes the record of the caller `id`, with the provider's refresh token. Says whether there was one.
pub async fn forget(config: &Config, store: &Store, id: &str) -> io::Result<bool> {
    let Some(issued) = Issued::new(config, &store.sealer) else { return Ok(false) };
    let key = super::key(&issued, "person", &name(id));
    let was_known = store.sign_ins.get(&key).await?.is_some();
    store.sign_ins.remove(&key).await.map(|()| was_known)
}

/// The person as the provider last described them, for a browser that signed in at `signed_in`.
pub async fn browser_caller(
    identities: &Identities,
    sealer: &Sealer,
    sign_ins: &Kv,
    id: &str,
    signed_in: u64,
) -> Result<Option<Arc<Caller>>, Error> {
    let Some(issued) = identities.issued() else { return Ok(None) };
    let key = super::key(issued, "person", &name(id));
    let claims = open(issued, sealer, &key, sign_ins.get(&key).await?.as_deref())?.account.claims;
    let expires = now() + issued.settings.token_lifetime.as_millis() as u64;
    let token =
        issued.seal(&AccessToken { claims, views: None, signed_in, expires, family: None, client: None })?;
    Ok(identities.by_secret(token.as_bytes()).await.ok())
}

impl Person {
    /// Makes room by dropping unused codes first, and then the client that has been idle longest.
    pub fn add(&mut self, family: Family) {
        self.families.sort_by_key(|family| std::cmp::Reverse((family.next > 0, family.used)));
        self.families.truncate(MAX_FAMILIES - 1);
        self.families.push(family);
    }
}

impl Authority {
    pub(super) async fn read(&self, name: &str) -> Result<Person, Error> {
        let key = self.key("person", name);
        Ok(open(&self.issued, &self.sealer, &key, self.sign_ins.get(&key).await?.as_deref())?)
    }

    pub(super) async fn lock(&self, name: &str) -> Result<Locked, Error> {
        let (key, lease) =
            (self.key("person", name), self.kv.lock(&self.key("lock", name), LOCK_PATIENCE).await?);
        let stored = self.sign_ins.get(&key).await?;
        Ok(Locked {
            person: open(&self.issued, &self.sealer, &key, stored.as_deref())?,
            key,
            stored,
            _lease: Box::new(lease),
        })
    }

    /// It outlasts a short outage of the store, because the provider may have replaced its refresh token already.
    pub(super) async fn save(&self, locked: &Locked) -> Result<(), Error> {
        let Locked { person, key, stored, .. } = locked;
        let content = serde_json::to_vec(person).map_err(io::Error::from)?;
        let sealed = Some(self.sealer.encrypt(USAGE, key, content)?).filter(|_| !person.id.is_empty());
        let lifetime =
            if person.families.is_empty() { Duration::ZERO } else { self.settings().session_lifetime };
        let ttl = Some(lifetime.max(SHORTEST_STAY));
        let write = async || {
            // An earlier attempt may have arrived, though its answer did not.
            Ok::<_, io::Error>(
                self.sign_ins.compare_and_set(key, stored.as_deref(), sealed.as_deref(), ttl).await?
                    || self.sign_ins.get(key).await? == sealed,
            )
        };
        let mut written = write().await;
        for _ in 1..SAVE_ATTEMPTS {
            if written.is_err() {
                tokio::time::sleep(SAVE_PAUSE).await;
                written = write().await;
            }
        }
        if written? { Ok(()) } else { Err(io::Error::other("the record changed while it was locked").into()) }
    }

    /// Saves a record from which the families `ended` were taken, and ends their access tokens on every replica.
    pub(super) async fn save_without(&self, locked: &Locked, ended: &[Family]) -> Result<(), Error> {
        // First, since a request that is tried again finds its family only while the record has it.
        let families = ended.iter().map(|family| (family.id.clone(), family.valid_until));
        Revocations::of_families(families).store(&self.kv).await?;
        self.save(locked).await?;
        Ok(self.feed.announce(&Change::SignedOut { record: locked.key.clone() }).await?)
    }
}

fn open(issued: &Issued, sealer: &Sealer, key: &str, stored: Option<&[u8]>) -> io::Result<Person> {
    let Some(stored) = stored else { return Ok(Person::default()) };
    let mut person: Person = match sealer.decrypt_of_client(USAGE, key, stored) {
        Some(opened) => serde_json::from_slice(&opened.content)?,
        // Its secret has ended, so its person signs in again.
        None if sealer.informed.is_cancelled() => Person::default(),
        None => return Err(io::Error::other("the former values of cluster.secret are not known yet")),
    };
    person.families.retain_mut(|family| family.prune(&issued.settings));
    Ok(person)
}

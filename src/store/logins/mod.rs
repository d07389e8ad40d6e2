//! Logins to upstreams: encrypted, private to the gateway, and replaced whole.
//!
//! Each upstream has one record for the operator and one for each caller, with a login for each issuer. A record is a
//! format tag, then in Base64 a nonce and AES-256-GCM over JSON. The upstream's name and the owner are authenticated with
//! it, so a record opens for no other.

mod owners;
mod versioned;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use self::owners::OWNED_BY;
use self::versioned::Versioned;
use super::{Kv, Redis, Sealer, files, short_digest, unix_time};

const FORMAT: &str = "toolcrib-logins-1";
const USAGE: &str = "logins";
const MAX_ISSUERS: usize = 4;
const LOCK_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Logins {
    kv: Kv,
    backend: Backend,
    sealer: Arc<Sealer>,
    /// A digest of the caller whose logins these are. Absent for the operator's.
    owner: Option<Arc<str>>,
}

#[derive(Clone)]
enum Backend {
    /// The records are in `kv`. A lock is the system's, on a file in this folder, and so ends with its process.
    Disk(PathBuf),
    /// Only the locks are in `kv`.
    Redis(Arc<Versioned>),
}

/// It has no `Debug`, so that it cannot be logged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub issuer: String,
    /// The upstream's URL without its query. The token goes nowhere else.
    pub url: String,
    pub resource: String,
    pub token_url: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revocation_url: Option<String>,
    /// The innermost network that `token_url` may be in.
    pub zone: Zone,
    pub client_id: String,
    /// From dynamic registration. A configured secret stays in the config.
    pub client_secret: Option<String>,
    pub secret_in_body: bool,
    /// What the next login asks for: all that was asked for before, and what the upstream has missed since.
    pub scopes: Vec<String>,
    pub tokens: Tokens,
    /// Whether the provider has refused to refresh it. Its access token may work a little longer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_refused: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In milliseconds since 1970.
    pub issued: u64,
    pub expires: Option<u64>,
}

/// Kinds of network, from the inside out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Zone {
    /// This machine and its link, where cloud metadata is.
    #[default]
    Local,
    Private,
    Public,
}

/// The sole right to change an upstream's logins, among all processes, until it is dropped.
pub struct Lock {
    store: Logins,
    upstream: String,
    _held: Box<dyn Send + Sync>,
}

impl Logins {
    pub fn in_folder(state_dir: &Path, sealer: Arc<Sealer>) -> Self {
        let folder = state_dir.join("logins");
        Self { kv: Kv::on_disk(folder.clone()), backend: Backend::Disk(folder), sealer, owner: None }
    }

    pub fn on_redis(redis: Arc<Redis>, sealer: Arc<Sealer>) -> Self {
        let kv = Kv::in_redis(redis.clone());
        Self { kv, backend: Backend::Redis(Versioned::start(redis)), sealer, owner: None }
    }

    /// The newest comes first. A record that was damaged, or made with another key, is `InvalidData`.
    pub async fn read(&self, upstream: &str) -> io::Result<Vec<Login>> {
        let (version, text) = match &self.backend {
            Backend::Disk(_) => (0, self.kv.get(&self.name(upstream)).await?),
            Backend::Redis(records) => records.read(&self.name(upstream)).await?,
        };
        let Some(text) = text else { return Ok(Vec::new()) };
        let (logins, is_stale) =
            match String::from_utf8_lossy(&text).trim_start_matches('\u{feff}').trim().split_once('.') {
                Some((FORMAT, sealed)) => self.open(upstream, sealed),
                Some((format, _)) if format.starts_with("toolcrib-logins-") => {
                    return Err(io::Error::other("a newer version of toolcrib wrote it"));
                }
                _ => None,
            }
            .ok_or_else(|| {
                let key =
                    if matches!(self.backend, Backend::Disk(_)) { "sealing.key" } else { "cluster.secret" };
                io::Error::new(io::ErrorKind::InvalidData, format!("it is damaged, or {key} has changed"))
            })?;
        // It must still open when the old secret has gone. Any real change has a later version than this one.
        if let (Backend::Redis(records), true) = (&self.backend, is_stale) {
            drop(
                records.merge(&self.name(upstream), version + 1, Some(self.record(upstream, &logins)?)).await,
            );
        }
        Ok(logins)
    }

    pub async fn lock(&self, upstream: &str) -> io::Result<Lock> {
        let name = self.name(upstream);
        let _held: Box<dyn Send + Sync> = match &self.backend {
            Backend::Disk(folder) => {
                let path = folder.join(name);
                Box::new(tokio::task::spawn_blocking(move || files::lock(&path, LOCK_WAIT)).await??)
            }
            Backend::Redis(_) => Box::new(self.kv.lock(&format!("login:{name}:lock"), LOCK_WAIT).await?),
        };
        Ok(Lock { store: self.clone(), upstream: upstream.to_owned(), _held })
    }

    fn open(&self, upstream: &str, sealed: &str) -> Option<(Vec<Login>, bool)> {
        let opened =
            self.sealer.decrypt(USAGE, &self.label(upstream), &BASE64_STANDARD.decode(sealed).ok()?)?;
        Some((serde_json::from_slice(&opened.content).ok()?, opened.is_stale))
    }

    fn record(&self, upstream: &str, logins: &[Login]) -> io::Result<Vec<u8>> {
        let sealed = self.sealer.encrypt(USAGE, &self.label(upstream), serde_json::to_vec(logins)?)?;
        Ok(format!("{FORMAT}.{}\n", BASE64_STANDARD.encode(sealed)).into())
    }

    fn label(&self, upstream: &str) -> String {
        serde_json::json!([upstream, self.owner]).to_string()
    }

    fn name(&self, upstream: &str) -> String {
        match &self.owner {
            Some(owner) => format!("{upstream}{OWNED_BY}{owner}"),
            None => format!("{upstream}-{}", short_digest(self.label(upstream))),
        }
    }
}

impl Lock {
    /// Makes `login` the newest, in place of any other of its issuer.
    pub async fn put(&self, login: Login) -> io::Result<()> {
        self.write(login, unix_time()).await
    }

    /// The same, for a change that brings no new tokens. It yields to tokens that Redis has missed and learns of later.
    pub async fn amend(&self, login: Login) -> io::Result<()> {
        self.write(login, Duration::ZERO).await
    }

    async fn write(&self, login: Login, as_of: Duration) -> io::Result<()> {
        let mut logins = match self.store.read(&self.upstream).await {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => Vec::new(),
            logins => logins?,
        };
        logins.retain(|other| other.issuer != login.issuer);
        logins.insert(0, login);
        logins.truncate(MAX_ISSUERS);
        let (name, text) = (self.store.name(&self.upstream), self.store.record(&self.upstream, &logins)?);
        match &self.store.backend {
            Backend::Disk(_) => self.store.kv.set(&name, &text, None).await,
            Backend::Redis(records) => records.write(&name, Some(text), as_of).await,
        }
    }

    /// Removes all of the upstream's logins. It is `NotFound` if there are none.
    pub async fn clear(&self) -> io::Result<()> {
        let name = self.store.name(&self.upstream);
        match &self.store.backend {
            Backend::Disk(_) => match self.store.kv.get(&name).await {
                Ok(None) => Err(io::ErrorKind::NotFound.into()),
                // A file that cannot be read can still be removed.
                _ => self.store.kv.remove(&name).await,
            },
            Backend::Redis(records) => {
                records.read(&name).await?.1.ok_or(io::ErrorKind::NotFound)?;
                records.write(&name, None, unix_time()).await
            }
        }
    }
}

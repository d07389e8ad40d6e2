//! Tokens that only this gateway can make, each good for one purpose and one caller.
//!
//! They are signed, not encrypted: a caller can read its own token, so nothing secret goes in. The same keys
//! encrypt what the gateway stores.

mod keys;
mod shared;

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use arc_swap::ArcSwap;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::{constant_time, hmac};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::keys::Keys;
use super::unix_time;

/// Starts every token, and the key file.
const FORMAT: &str = "tc1.";
const TAG_LENGTH: usize = 16;

#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Session = 1,
    RequestState = 2,
    Task = 3,
    Replica = 4,
    ConnectLink = 5,
    Form = 20,
    Client = 21,
}

pub struct Sealer {
    keys: ArcSwap<Keys>,
    /// Raised when the set of keys has changed.
    changed: watch::Sender<()>,
    /// Raised once it has the former secrets that other replicas know.
    pub informed: CancellationToken,
}

pub struct Decrypted {
    pub content: Vec<u8>,
    /// Whether a key that no longer seals has encrypted it.
    pub is_stale: bool,
}

impl Sealer {
    /// Uses the key in `dir`, and makes one there if there is none.
    pub fn load(dir: &Path) -> io::Result<Self> {
        let path = dir.join("sealing.key");
        if !path.exists() {
            let mut file = tempfile::NamedTempFile::new_in(super::files::make_folder_of(&path)?)?;
            writeln!(file, "{FORMAT}{}", hex::encode(random_key()?))?;
            file.as_file().sync_all()?;
            // Of two gateways that start together, the first wins and both read its key.
            drop(file.persist_noclobber(&path));
        }
        let text = std::fs::read_to_string(&path)?;
        let key = text.trim().strip_prefix(FORMAT).and_then(|key| hex::FromHex::from_hex(key).ok());
        let key: [u8; 32] =
            key.ok_or_else(|| io::Error::other("sealing.key is damaged; delete it to have a new one made"))?;
        Ok(Self::new([&key[..]]))
    }

    /// With a key that lasts as long as the process.
    pub fn ephemeral() -> io::Result<Self> {
        Ok(Self::new([&random_key()?[..]]))
    }

    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let sealer = Self::with(Keys::fixed(secrets));
        sealer.informed.cancel();
        sealer
    }

    /// With the secrets of `[cluster]`.
    pub fn shared((secrets, grace): (Vec<&str>, Duration)) -> Self {
        Self::with(Keys::default().rotated(&secrets, grace, unix_time()))
    }

    pub fn rotate(&self, (secrets, grace): (Vec<&str>, Duration)) {
        self.update(|keys| keys.rotated(&secrets, grace, unix_time()));
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    fn with(keys: Keys) -> Self {
        Self {
            keys: ArcSwap::from_pointee(keys),
            changed: watch::Sender::new(()),
            informed: CancellationToken::new(),
        }
    }

    fn update(&self, next: impl Fn(&Keys) -> Keys) {
        let (before, now) = (self.keys.rcu(|keys| next(keys)), self.keys.load());
        if before.secrets != now.secrets || before.former.len() != now.former.len() {
            self.changed.send_replace(());
        }
    }

    /// The same input gives the same token. `bound_to` is not in it, but must be the same to open it.
    pub fn seal(&self, purpose: Purpose, bound_to: &[&str], content: &impl Serialize) -> String {
        seal(self.keys.load().current.first(), purpose, bound_to, content)
    }

    pub fn open<T: DeserializeOwned>(&self, purpose: Purpose, bound_to: &[&str], token: &[u8]) -> Option<T> {
        let keys = self.keys.load();
        let former = keys.former.iter().filter(|_| !matches!(purpose, Purpose::Replica));
        open(keys.current.iter().chain(former), purpose, bound_to, token)
    }

    /// For a name that an upstream keeps, which must stay the same when the secret changes. It must grant nothing.
    pub fn seal_name(&self, purpose: Purpose, bound_to: &[&str], name: &str) -> String {
        let keys = self.keys.load();
        seal(keys.oldest.as_ref().or(keys.current.first()), purpose, bound_to, &name)
    }

    pub fn open_name(&self, purpose: Purpose, bound_to: &[&str], token: &[u8]) -> Option<String> {
        let keys = self.keys.load();
        open(keys.oldest.iter().chain(&keys.current), purpose, bound_to, token)
    }

    /// A nonce, and then AES-256-GCM over `content`. It opens only under the same `usage` and `name`.
    pub fn encrypt(&self, usage: &str, name: &str, mut content: Vec<u8>) -> io::Result<Vec<u8>> {
        let key = self.keys.load().current.first().and_then(|key| cipher(key, usage));
        let nonce = key.and_then(|key| key.seal_in_place_append_tag(Aad::from(name), &mut content).ok());
        Ok([&nonce.ok_or_else(|| io::Error::other("it cannot be encrypted"))?.as_ref()[..], &content]
            .concat())
    }

    pub fn decrypt(&self, usage: &str, name: &str, sealed: &[u8]) -> Option<Decrypted> {
        decrypt(&self.keys.load().current, usage, name, sealed)
    }

    /// The same, for what belongs to a client's token and so must last as long.
    pub fn decrypt_of_client(&self, usage: &str, name: &str, sealed: &[u8]) -> Option<Decrypted> {
        let keys = self.keys.load();
        decrypt(keys.current.iter().chain(&keys.former), usage, name, sealed)
    }

    /// The same, for a credential. A former secret could forge one, so it counts only for the credential's `lifetime`.
    pub fn decrypt_credential(
        &self,
        usage: &str,
        name: &str,
        sealed: &[u8],
        lifetime: Duration,
    ) -> Option<Vec<u8>> {
        let keys = self.keys.load();
        Some(decrypt(keys.listed_since(unix_time().saturating_sub(lifetime)), usage, name, sealed)?.content)
    }

    /// A key for another use, from each secret. No token's tag can equal one, since no purpose is zero.
    pub fn derive(&self, usage: &str) -> Vec<hmac::Tag> {
        self.keys.load().current.iter().map(|key| derive(key, usage)).collect()
    }
}

fn seal(key: Option<&hmac::Key>, purpose: Purpose, bound_to: &[&str], content: &impl Serialize) -> String {
    let mut bytes = serde_json::to_vec(content).unwrap_or_default();
    if let Some(key) = key {
        bytes.extend_from_slice(&tag(key, purpose, bound_to, &bytes).as_ref()[..TAG_LENGTH]);
    }
    FORMAT.to_owned() + &BASE64.encode(bytes)
}

fn open<'a, T: DeserializeOwned>(
    mut keys: impl Iterator<Item = &'a hmac::Key>,
    purpose: Purpose,
    bound_to: &[&str],
    token: &[u8],
) -> Option<T> {
    let bytes = BASE64.decode(token.strip_prefix(FORMAT.as_bytes())?).ok()?;
    let (content, given) = bytes.split_last_chunk::<TAG_LENGTH>()?;
    keys.find(|key| {
        let expected = tag(key, purpose, bound_to, content);
        constant_time::verify_slices_are_equal(given, &expected.as_ref()[..TAG_LENGTH]).is_ok()
    })?;
    serde_json::from_slice(content).ok()
}

fn derive(key: &hmac::Key, usage: &str) -> hmac::Tag {
    hmac::sign(key, &[&[0], usage.as_bytes()].concat())
}

fn cipher(key: &hmac::Key, usage: &str) -> Option<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM, derive(key, usage).as_ref()).ok()
}

fn decrypt<'a>(
    keys: impl IntoIterator<Item = &'a hmac::Key>,
    usage: &str,
    name: &str,
    sealed: &[u8],
) -> Option<Decrypted> {
    let (nonce, sealed) = sealed.split_first_chunk::<NONCE_LEN>()?;
    keys.into_iter().filter_map(|key| cipher(key, usage)).enumerate().find_map(|(index, key)| {
        let mut content = sealed.to_vec();
        let length = key.open_in_place(Nonce::from(nonce), Aad::from(name), &mut content).ok()?.len();
        content.truncate(length);
        Some(Decrypted { content, is_stale: index > 0 })
    })
}

fn tag(key: &hmac::Key, purpose: Purpose, bound_to: &[&str], content: &[u8]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(key);
    context.update(&[purpose as u8]);
    for part in bound_to.iter().map(|part| part.as_bytes()).chain([content]) {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    context.sign()
}

fn random_key() -> io::Result<[u8; 32]> {
    let mut key = [0; 32];
    // The TLS library would first spend tens of milliseconds on gathering entropy of its own.
    getrandom::fill(&mut key).map_err(io::Error::other)?;
    Ok(key)
}

//! Callers' own logins, and how to find them without knowing their upstreams or their owners.

use std::io;

use percent_encoding::percent_decode_str;

use super::{Backend, Logins};
use crate::store::{files, short_digest};

/// Stands between the upstream and the owner in the name of a caller's record.
pub(super) const OWNED_BY: char = '@';

impl Logins {
    /// The logins of one caller. They open for no other.
    pub fn of(&self, caller: &str) -> Self {
        Self { owner: Some(short_digest(caller).into()), ..self.clone() }
    }

    /// The upstreams at which this owner has a record, including those that have left the config.
    pub async fn upstreams(&self) -> io::Result<Vec<String>> {
        let own = self.owned().await?.into_iter().filter(|(_, logins)| logins.owner == self.owner);
        Ok(own.map(|(upstream, _)| upstream).collect())
    }

    /// Hears that this owner's login has changed, or with `None` that anyone's may have. This process's copy would
    /// otherwise bring a deleted login back when Redis fails.
    pub async fn catch_up(&self, upstream: Option<&str>) {
        if let Backend::Redis(records) = &self.backend {
            let changed = upstream.map(|upstream| self.name(upstream));
            let is_stale = |name: &str| changed.as_ref().is_none_or(|changed| changed == name);
            records.catch_up(is_stale, changed.is_some()).await;
        }
    }

    /// Reads every caller's logins, which encrypts them again if their secret is no longer the first.
    pub async fn reseal_all(&self) -> io::Result<()> {
        for (upstream, logins) in self.owned().await? {
            match logins.read(&upstream).await {
                Err(error) if error.kind() != io::ErrorKind::InvalidData => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    async fn owned(&self) -> io::Result<Vec<(String, Self)>> {
        let names = match &self.backend {
            Backend::Redis(records) => records.names_with(OWNED_BY).await?,
            Backend::Disk(folder) => {
                let folder = folder.clone();
                let list = move || -> io::Result<Vec<String>> {
                    let entries = files::if_found(folder.read_dir())?.into_iter().flatten();
                    let name = |name: &str| percent_decode_str(name).decode_utf8_lossy().into_owned();
                    entries.map(|entry| Ok(name(&entry?.file_name().to_string_lossy()))).collect()
                };
                tokio::task::spawn_blocking(list).await??
            }
        };
        // The name of a lock goes on after the owner.
        let records = names.iter().filter_map(|name| name.rsplit_once(OWNED_BY));
        let records = records.filter(|(_, owner)| owner.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let logins = |owner: &str| Self { owner: Some(owner.into()), ..self.clone() };
        Ok(records.map(|(upstream, owner)| (upstream.to_owned(), logins(owner))).collect())
    }
}

//! Records as files in one folder, which only the user can read.
//!
//! A file holds just its value. For a record that expires, a header with the time comes first.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use futures_util::future::BoxFuture;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

use super::{Backend, Expected, SWEEP_EVERY, Write};
use crate::store::{files, unix_time};

/// Eight bytes follow it: the expiry, in milliseconds since 1970.
const HEADER: &[u8] = b"\0toolcrib-expires-1\0";
/// A record's name has no dot, so it cannot leave the folder or be taken for a lock or a temporary file.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Disk {
    folder: PathBuf,
    /// Operations take turns, or each of a burst would get a thread.
    turn: Mutex<()>,
}

impl Disk {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, turn: Mutex::default() }
    }

    async fn on_file<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.folder.join(utf8_percent_encode(key, ESCAPED).to_string());
        let _turn = self.turn.lock().await;
        spawn_blocking(move || work(&path)).await?
    }
}

impl Backend for Disk {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Vec<u8>>>> {
        Box::pin(self.on_file(key, read))
    }

    fn write<'a>(
        &'a self,
        key: &'a str,
        Write { expected, value, ttl }: Write,
    ) -> BoxFuture<'a, io::Result<bool>> {
        let folder = self.folder.clone();
        Box::pin(self.on_file(key, move |path| {
            let lock = files::lock(&folder.join(".writing"), LOCK_WAIT)?;
            if ttl.is_some() {
                sweep_if_due(&folder, &lock)?;
            }
            if let Expected::Exactly(old) = expected
                && old != read(path)?
            {
                return Ok(false);
            }
            match value {
                Some(value) => files::replace(path, &encode(value, ttl))?,
                None => files::remove(path)?,
            }
            Ok(true)
        }))
    }
}

fn encode(value: Vec<u8>, ttl: Option<Duration>) -> Vec<u8> {
    if ttl.is_none() && !value.starts_with(HEADER) {
        return value;
    }
    let expires = unix_time().saturating_add(ttl.unwrap_or(Duration::MAX)).as_millis();
    [HEADER, &u64::try_from(expires).unwrap_or(u64::MAX).to_be_bytes(), &value].concat()
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let Some(content) = files::if_found(fs::read(path))? else { return Ok(None) };
    Ok(match content.strip_prefix(HEADER).and_then(<[u8]>::split_first_chunk) {
        Some((expires, value)) => {
            (unix_time() < Duration::from_millis(u64::from_be_bytes(*expires))).then(|| value.to_vec())
        }
        None => Some(content),
    })
}

/// The lock file's time is that of the last sweep, by any process.
fn sweep_if_due(folder: &Path, lock: &fs::File) -> io::Result<()> {
    if lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age < SWEEP_EVERY) {
        return Ok(());
    }
    for path in folder.read_dir()?.flatten().map(|entry| entry.path()) {
        if matches!(read(&path), Ok(None)) {
            files::remove(&path)?;
        }
    }
    lock.set_modified(std::time::SystemTime::now())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Kv;

    #[tokio::test]
    async fn a_later_write_deletes_the_files_that_have_expired() {
        let dir = tempfile::tempdir().unwrap();
        let kv = Kv::on_disk(dir.path().to_owned());
        kv.set("brief", b"1", Some(Duration::ZERO)).await.unwrap();
        kv.set("lasting", b"2", None).await.unwrap();
        assert!(dir.path().join("brief").exists());
        let lock = fs::File::open(dir.path().join(".writing.lock")).unwrap();
        lock.set_modified(std::time::SystemTime::now() - SWEEP_EVERY).unwrap();
        kv.set("next", b"3", Some(SWEEP_EVERY)).await.unwrap();
        assert!(!dir.path().join("brief").exists());
        assert_eq!(fs::read(dir.path().join("lasting")).unwrap(), b"2");
    }

    #[tokio::test]
    async fn a_value_that_looks_like_a_header_is_kept_whole() {
        let dir = tempfile::tempdir().unwrap();
        let (kv, value) = (Kv::on_disk(dir.path().to_owned()), [HEADER, &[0; 9]].concat());
        kv.set("key", &value, None).await.unwrap();
        assert_eq!(kv.get("key").await.unwrap(), Some(value));
    }
}

//! Keeps a lone gateway's [`Ledger`] in a file, so that a restart refills no budget.
//!
//! Several processes may use one file, as `toolcrib call` does beside `serve`. Each adds what it has charged since it
//! last looked, and takes over the sum.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;

use super::{Ledger, SavedCounts};
use crate::config::{Stamp, stamp};
use crate::store::files;

const LOCK_WAIT: Duration = Duration::from_secs(2);
/// Over twice what a full ledger and a full list of pending charges take.
const MAX_BYTES: u64 = 128 << 20;

pub struct LedgerFile<'a> {
    ledger: &'a Ledger,
    path: PathBuf,
    /// The file as it was last read or written.
    seen: Stamp,
}

impl Ledger {
    pub fn kept_in(&self, path: PathBuf) -> LedgerFile<'_> {
        LedgerFile { ledger: self, path, seen: None }
    }
}

impl LedgerFile<'_> {
    /// Takes over what the file has, and writes nothing.
    pub fn load(&mut self) -> io::Result<()> {
        let stamp = stamp(&self.path);
        if stamp != self.seen {
            self.ledger.rebase(&read(&self.path)?, SystemTime::now());
            self.seen = stamp;
        }
        Ok(())
    }

    /// The same, and saves the ledger's own charges. A budget that is full again within `soon` is not worth a write.
    pub fn sync(&mut self, soon: Duration) -> io::Result<()> {
        let ledger = self.ledger;
        if !ledger.has_unsaved(SystemTime::now(), soon) {
            return self.load();
        }
        let _lock = files::lock(&self.path, LOCK_WAIT)?;
        let (mut counts, now): (SavedCounts, _) = (read(&self.path)?, SystemTime::now());
        let merged = ledger.merge_into(&mut counts, now);
        files::replace(&self.path, &serde_json::to_vec(&counts)?)?;
        ledger.mark_saved(&merged);
        ledger.rebase(&counts, now);
        self.seen = stamp(&self.path);
        Ok(())
    }
}

/// A file that is missing or damaged counts as empty.
pub fn read<T: DeserializeOwned + Default>(path: &Path) -> io::Result<T> {
    let Some(file) = files::if_found(File::open(path))? else { return Ok(T::default()) };
    let mut text = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut text)?;
    Ok(serde_json::from_slice(&text).unwrap_or_else(|error| {
        tracing::error!(file = %path.display(), %error, "the saved counts of limits are damaged, so they are lost");
        T::default()
    }))
}

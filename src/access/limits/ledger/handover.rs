//! What a replica that stops during an outage of Redis leaves for the next one that starts in its state folder.

use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Ledger, SavedCounts, file};
use crate::access::limits::SharedLimits;
use crate::access::limits::pending::PendingCharge;
use crate::store::files;

const FLUSH_WAIT: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
struct Handover {
    /// The last counts that it knew.
    ledger: SavedCounts,
    #[serde(rename = "arrears")]
    pending: Vec<(String, PendingCharge)>,
    /// Apart from the others, so that a version with no monthly quotas still reads the rest.
    #[serde(default)]
    monthly: Vec<(String, PendingCharge)>,
}

impl SharedLimits {
    /// Sends the pending charges, or else leaves them in a new file in `dir`.
    pub async fn hand_over(&self, ledger: &Ledger, dir: &Path) -> io::Result<()> {
        if self.redis.is_connected() {
            drop(tokio::time::timeout(FLUSH_WAIT, self.pending.flush(&self.redis)).await);
        }
        let mut left = Handover { pending: self.pending.list(usize::MAX), ..Handover::default() };
        if left.pending.is_empty() && self.redis.is_up() {
            return Ok(());
        }
        ledger.merge_into(&mut left.ledger, SystemTime::now());
        if left.pending.is_empty() && left.ledger.is_empty() {
            return Ok(());
        }
        left.monthly = left.pending.extract_if(.., |(_, owed)| owed.is_monthly()).collect();
        files::replace(&dir.join(format!("{:016x}.json", fastrand::u64(..))), &serde_json::to_vec(&left)?)
    }

    /// Takes over every file in `dir`.
    pub fn take_over(&self, ledger: &Ledger, dir: &Path) -> io::Result<()> {
        let Some(entries) = files::if_found(dir.read_dir())? else { return Ok(()) };
        for path in entries.flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "json") {
                let left: Handover = file::read(&path)?;
                ledger.raise_to(&left.ledger);
                // Of two replicas that start together, the one that removes the file owes its pending charges.
                if std::fs::remove_file(&path).is_ok() {
                    self.pending.inherit([left.pending, left.monthly].concat(), SystemTime::now());
                }
            }
        }
        Ok(())
    }
}

//! When each caller was last revoked, in one record that every gateway keeps a copy of.
//!
//! A revocation never lapses, since a refresh token can live for ever. Two copies merge without loss, so whoever has
//! one can mend a store that has lost the record.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Kv, short_digest, unix_time};

const KEY: &str = "revocations-1";
const MAX_CALLERS: usize = 10_000;

/// Times are in milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocations {
    /// By the digest of the caller's id.
    callers: BTreeMap<String, u64>,
    /// The latest revocation for which there was no more room. It holds for every caller.
    everyone: Option<u64>,
}

impl Revocations {
    /// Revokes every sign-in that `caller` has made until now.
    pub fn of(caller: &str) -> Self {
        Self { callers: [(short_digest(caller), unix_time().as_millis() as u64)].into(), everyone: None }
    }

    pub async fn read(kv: &Kv) -> io::Result<Self> {
        parse(kv.get(KEY).await?.as_deref())
    }

    /// Adds these to the store's own.
    pub async fn store(&self, kv: &Kv) -> io::Result<()> {
        kv.update(KEY, |old| Ok(serde_json::to_vec(&parse(old)?.merged(self))?)).await
    }

    /// Whether a sign-in at this time has been revoked since.
    pub fn ends(&self, caller: &str, signed_in: SystemTime) -> bool {
        let since_1970 = signed_in.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.time_of(caller).max(self.everyone).is_some_and(|time| since_1970 <= Duration::from_millis(time))
    }

    /// Whether these have a revocation of `caller` that `earlier` lacks.
    pub fn adds(&self, caller: &str, earlier: &Self) -> bool {
        self.time_of(caller) > earlier.time_of(caller)
    }

    pub fn merged(mut self, other: &Self) -> Self {
        for (caller, time) in &other.callers {
            let own = self.callers.entry(caller.clone()).or_default();
            *own = (*own).max(*time);
        }
        let mut times: Vec<u64> = self.callers.values().copied().collect();
        times.sort_unstable();
        let crowded_out = times.iter().rev().nth(MAX_CALLERS).copied();
        self.everyone = self.everyone.max(other.everyone).max(crowded_out);
        self.callers.retain(|_, time| Some(*time) > self.everyone);
        self
    }

    fn time_of(&self, caller: &str) -> Option<u64> {
        self.callers.get(&short_digest(caller)).copied()
    }
}

fn parse(text: Option<&[u8]>) -> io::Result<Revocations> {
    let damaged = |_| {
        io::Error::other(format!("the record {KEY} is damaged; restore it, or delete it and revoke again"))
    };
    text.map_or_else(|| Ok(Revocations::default()), |text| serde_json::from_slice(text).map_err(damaged))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
    }

    fn list(callers: impl IntoIterator<Item = (u64, u64)>) -> Revocations {
        let callers = callers.into_iter().map(|(caller, time)| (short_digest(caller.to_string()), time));
        Revocations { callers: callers.collect(), everyone: None }
    }

    #[test]
    fn copies_merge_to_the_later_time_of_each_caller_in_either_order() {
        let (first, second) = (list([(1, 10), (2, 50)]), list([(1, 30), (2, 20), (3, 5)]));
        let merged = first.clone().merged(&second);
        assert_eq!(merged, second.merged(&first));
        assert_eq!(merged, list([(1, 30), (2, 50), (3, 5)]));
        assert!(merged.ends("1", at(30)) && !merged.ends("1", at(31)) && !merged.ends("4", at(0)));
        assert!(merged.adds("1", &first) && !merged.adds("2", &first));
    }

    #[test]
    fn a_revocation_that_is_crowded_out_still_holds() {
        let full = list((1..=MAX_CALLERS as u64).map(|caller| (caller, 100 + caller)));
        let merged = full.clone().merged(&list([(0, 1_000_000)]));
        assert_eq!(merged.callers.len(), MAX_CALLERS);
        assert!(merged.ends("1", at(101)) && !merged.ends("1", at(102)));
        assert_eq!(merged.clone().merged(&full), merged);
    }
}

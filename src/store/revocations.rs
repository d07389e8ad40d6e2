//! When each caller was last revoked, and which sign-ins have ended, in one record that every gateway keeps a copy of.
//!
//! A caller's revocation never lapses, since a refresh token can live for ever. Two copies merge without loss, so whoever has
//! one can mend a store that has lost the record.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Kv, short_digest, unix_time};

const KEY: &str = "revocations-1";
const MAX_CALLERS: usize = 10_000;
const MAX_FAMILIES: usize = 2000;

/// Times are in milliseconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revocations {
    /// By the digest of the caller's id.
    callers: BTreeMap<String, u64>,
    /// The latest revocation for which there was no more room. It holds for every caller.
    everyone: Option<u64>,
    /// The families of the gateway's own tokens that have ended, each with the time when its last token expires.
    #[serde(default)]
    families: BTreeMap<String, u64>,
    /// Families up to this time are dropped. It is stored, so that copies agree whatever their clocks say.
    #[serde(default)]
    lapsed: u64,
}

impl Revocations {
    /// Revokes every sign-in that `caller` has made until now.
    pub fn of(caller: &str) -> Self {
        Self { callers: [(short_digest(caller), unix_time().as_millis() as u64)].into(), ..Self::default() }
    }

    /// Ends the access tokens of these families.
    pub fn of_families(families: impl Iterator<Item = (String, u64)>) -> Self {
        Self { families: families.collect(), lapsed: unix_time().as_millis() as u64, ..Self::default() }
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

    pub fn ends_family(&self, family: &str) -> bool {
        self.families.contains_key(family)
    }

    /// Whether these have a revocation of `caller` that `earlier` lacks.
    pub fn adds(&self, caller: &str, earlier: &Self) -> bool {
        self.time_of(caller) > earlier.time_of(caller)
    }

    pub fn merged(mut self, other: &Self) -> Self {
        self.everyone =
            merge(&mut self.callers, &other.callers, self.everyone.max(other.everyone), MAX_CALLERS);
        // Nobody else is refused for a family that is crowded out, since any person can end many.
        let lapsed = Some(self.lapsed.max(other.lapsed));
        self.lapsed = merge(&mut self.families, &other.families, lapsed, MAX_FAMILIES).unwrap_or_default();
        self
    }

    fn time_of(&self, caller: &str) -> Option<u64> {
        self.callers.get(&short_digest(caller)).copied()
    }
}

/// Keeps the later time of each name, and of those the latest `most` that are after `floor`. Returns the new floor.
fn merge(
    own: &mut BTreeMap<String, u64>,
    other: &BTreeMap<String, u64>,
    floor: Option<u64>,
    most: usize,
) -> Option<u64> {
    for (name, time) in other {
        let own = own.entry(name.clone()).or_default();
        *own = (*own).max(*time);
    }
    let mut times: Vec<u64> = own.values().copied().collect();
    times.sort_unstable();
    let floor = floor.max(times.iter().rev().nth(most).copied());
    own.retain(|_, time| Some(*time) > floor);
    floor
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
        Revocations { callers: callers.collect(), ..Revocations::default() }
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
    fn a_family_is_kept_until_its_tokens_have_expired() {
        let ended = |id: &str, until, lapsed| Revocations {
            families: [(id.to_owned(), until)].into(),
            lapsed,
            ..list([])
        };
        let both = ended("a", 20, 10).merged(&ended("b", 40, 19));
        assert!(both.ends_family("a") && both.ends_family("b"));
        let later = both.clone().merged(&ended("c", 50, 20)).merged(&both);
        assert_eq!(["a", "b", "c"].map(|id| later.ends_family(id)), [false, true, true]);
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

//! The keys of budgets and caps. They come from a digest, so that no caller can pick a name that lands on another's budget.

use aws_lc_rs::digest::{Context, SHA256};
use quick_cache::Equivalent;
use quick_cache::sync::Cache;
use smart_default::SmartDefault;

const CACHED: usize = 8192;

/// What is counted together: a limit's name, a caller, an upstream, a tool and a group. Each that the limit does not
/// count by is empty.
#[derive(Hash)]
pub(super) struct Scope<'a>(pub [&'a str; 5]);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Keys {
    pub rate: u64,
    pub daily: u64,
    pub in_flight: u64,
}

/// Saves most calls the digest.
#[derive(SmartDefault)]
pub(super) struct KeyCache(#[default(Cache::new(CACHED))] Cache<[Box<str>; 5], Keys>);

impl KeyCache {
    pub fn get(&self, scope: &Scope<'_>) -> Keys {
        self.0.get(scope).unwrap_or_else(|| {
            let keys = scope.keys();
            self.0.insert(scope.0.map(Box::from), keys);
            keys
        })
    }
}

impl Scope<'_> {
    fn keys(&self) -> Keys {
        let mut context = Context::new(&SHA256);
        for part in self.0 {
            context.update(part.as_bytes());
            // UTF-8 never holds this byte.
            context.update(&[0xff]);
        }
        let digest = context.finish();
        let word = |index: usize| u64::from_be_bytes(digest.as_ref().as_chunks().0[index]);
        Keys { rate: word(0), daily: word(1), in_flight: word(2) }
    }
}

impl Equivalent<[Box<str>; 5]> for Scope<'_> {
    fn equivalent(&self, key: &[Box<str>; 5]) -> bool {
        self.0.iter().zip(key).all(|(own, other)| **own == **other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_the_same_in_every_process_and_keep_their_parts_apart() {
        let cache = KeyCache::default();
        let keys = |parts| cache.get(&Scope(parts));
        assert_eq!(keys(["l", "key:ci", "", "", ""]).rate, 0x944f3fec42e425f1);
        assert_ne!(keys(["l", "a", "bc", "", ""]), keys(["l", "ab", "c", "", ""]));
    }

    #[test]
    fn a_scope_is_found_again_by_its_borrowed_parts() {
        let (cache, scope) = (KeyCache::default(), Scope(["l", "key:ci", "up", "", "group"]));
        let keys = cache.get(&scope);
        assert_eq!(cache.0.get(&scope), Some(keys));
    }
}

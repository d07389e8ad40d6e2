//! The keys of budgets and caps. They come from a digest, so that no caller can pick a name that lands on another's budget.

use std::hash::{Hash, Hasher};

use aws_lc_rs::digest::{Context, SHA256};
use quick_cache::Equivalent;
use quick_cache::sync::Cache;
use smart_default::SmartDefault;

use super::Measure;

const CACHED: usize = 8192;

/// What is counted together. Each part that the limit does not count by is empty.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Scope<T> {
    pub limit: T,
    pub caller: T,
    pub upstream: T,
    pub tool: T,
    pub group: T,
    pub role: T,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Keys {
    rate: u64,
    daily: u64,
    pub in_flight: u64,
    monthly: u64,
}

/// Saves most calls the digest, and knows whose budgets were used lately.
#[derive(SmartDefault)]
pub struct KeyCache(#[default(Cache::new(CACHED))] Cache<Scope<Box<str>>, Keys>);

impl KeyCache {
    pub(super) fn get(&self, scope: &Scope<&str>) -> Keys {
        self.0.get(scope).unwrap_or_else(|| {
            let keys = scope.keys();
            self.0.insert(scope.owned(), keys);
            keys
        })
    }

    pub(super) fn recent(&self) -> impl Iterator<Item = (Scope<Box<str>>, Keys)> {
        self.0.iter()
    }
}

impl Keys {
    pub fn of(self, measure: Measure) -> u64 {
        match measure {
            Measure::Rate { .. } => self.rate,
            Measure::Daily { .. } => self.daily,
            Measure::Monthly { .. } => self.monthly,
        }
    }
}

impl<T: AsRef<str>> Scope<T> {
    /// Stored counts depend on this order.
    #[inline]
    fn parts(&self) -> [&str; 6] {
        [&self.limit, &self.caller, &self.upstream, &self.tool, &self.group, &self.role].map(T::as_ref)
    }
}

impl Scope<&str> {
    pub fn owned(&self) -> Scope<Box<str>> {
        let [limit, caller, upstream, tool, group, role] = self.parts().map(Box::from);
        Scope { limit, caller, upstream, tool, group, role }
    }

    pub fn keys(&self) -> Keys {
        let mut context = Context::new(&SHA256);
        // Stored counts go by these keys, and those that have no role were made without that part.
        let [others @ .., role] = &self.parts();
        for part in others.iter().chain(Some(role).filter(|role| !role.is_empty())) {
            context.update(part.as_bytes());
            // UTF-8 never holds this byte.
            context.update(&[0xff]);
        }
        let digest = context.finish();
        let word = |index: usize| u64::from_be_bytes(digest.as_ref().as_chunks().0[index]);
        Keys { rate: word(0), daily: word(1), in_flight: word(2), monthly: word(3) }
    }
}

/// Most parts are empty, so this and the comparison below spend nothing on them.
impl<T: AsRef<str>> Hash for Scope<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for part in self.parts().into_iter().filter(|part| !part.is_empty()) {
            state.write(part.as_bytes());
        }
    }
}

impl Equivalent<Scope<Box<str>>> for Scope<&str> {
    fn equivalent(&self, key: &Scope<Box<str>>) -> bool {
        self.parts()
            .into_iter()
            .zip(key.parts())
            .all(|(own, other)| if own.is_empty() { other.is_empty() } else { own == other })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope([limit, caller, upstream, tool, group, role]: [&str; 6]) -> Scope<&str> {
        Scope { limit, caller, upstream, tool, group, role }
    }

    #[test]
    fn keys_are_the_same_in_every_process_and_keep_their_parts_apart() {
        let cache = KeyCache::default();
        let keys = |parts| cache.get(&scope(parts));
        assert_eq!(keys(["l", "key:ci", "", "", "", ""]).rate, 0x944f3fec42e425f1);
        assert_ne!(keys(["l", "a", "bc", "", "", ""]), keys(["l", "ab", "c", "", "", ""]));
        assert_ne!(keys(["l", "", "", "", "a", ""]), keys(["l", "", "", "", "", "a"]));
    }

    #[test]
    fn a_scope_is_found_again_by_its_borrowed_parts() {
        let (cache, scope) = (KeyCache::default(), scope(["l", "key:ci", "up", "", "group", "role"]));
        let keys = cache.get(&scope);
        assert_eq!(cache.0.get(&scope), Some(keys));
    }
}

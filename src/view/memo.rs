//! Values that are worked out once, and kept from one rebuild to the next.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering};

/// Values by a digest of the inputs that they were made from. A value lasts while each rebuild asks for it.
pub struct Memo<T> {
    hasher: foldhash::quality::RandomState,
    /// Each with whether it has been asked for since the last sweep.
    values: HashMap<u64, (T, bool), foldhash::fast::RandomState>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { hasher: Default::default(), values: HashMap::default() }
    }
}

impl<T: Clone> Memo<T> {
    /// `inputs` must stand for everything that `make` reads.
    pub fn get(&mut self, inputs: impl Hash, make: impl FnOnce() -> T) -> T {
        let (value, is_used) =
            self.values.entry(self.hasher.hash_one(inputs)).or_insert_with(|| (make(), true));
        *is_used = true;
        value.clone()
    }

    /// Drops the values that nobody has asked for since the last sweep.
    pub fn sweep(&mut self) {
        self.values.retain(|_, (_, is_used)| std::mem::take(is_used));
    }
}

/// Stands for an immutable value among a memo's inputs. No two are the same, whereas an address is used again.
#[derive(Debug, Hash)]
pub struct Id(u64);

impl Default for Id {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn a_value_lasts_until_a_rebuild_goes_by_without_it() {
        let mut memo = Memo::default();
        assert_eq!((memo.get("a", || 1), memo.get("b", || 1)), (1, 1));
        memo.sweep();
        assert_eq!(memo.get("a", || 2), 1);
        memo.sweep();
        assert_eq!((memo.get("a", || 3), memo.get("b", || 3)), (1, 3));
    }
}

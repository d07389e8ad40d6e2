//! Stored results in this process's memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Capacity, ResultId, Stored};

#[derive(Default)]
pub struct InMemory {
    entries: BTreeMap<ResultId, Arc<Stored>>,
    size: usize,
    by_owner: HashMap<Arc<str>, usize>,
}

impl InMemory {
    pub fn put(&mut self, owner: &Arc<str>, entries: Vec<(ResultId, Stored)>, capacity: Capacity) -> bool {
        self.sweep();
        let size: usize = entries.iter().map(|(_, stored)| stored.size()).sum();
        let fits = self.size + size <= capacity.total
            && self.by_owner.get(owner).is_none_or(|own| own + size <= capacity.per_caller);
        if fits {
            self.size += size;
            *self.by_owner.entry(owner.clone()).or_default() += size;
            self.entries.extend(entries.into_iter().map(|(id, stored)| (id, Arc::new(stored))));
        }
        fits
    }

    pub fn get(&self, id: ResultId) -> Option<Arc<Stored>> {
        self.entries.get(&id).cloned()
    }

    pub fn sweep(&mut self) {
        while let Some(oldest) = self.entries.first_entry().filter(|oldest| oldest.key().has_expired()) {
            let stored = oldest.remove();
            self.size -= stored.size();
            let own = self.by_owner.remove(&stored.owner).unwrap_or(0).saturating_sub(stored.size());
            self.by_owner.extend((own > 0).then(|| (stored.owner.clone(), own)));
        }
    }
}

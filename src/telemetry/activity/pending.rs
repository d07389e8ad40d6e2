//! One thread's counts that have not reached a table yet.
//!
//! A tool or a caller is found by its address, so a call reads no name. The slot holds a reference, which keeps that
//! address from being used again.

use smart_default::SmartDefault;

use super::tally::Tally;

const SLOT_BITS: u32 = 8;
/// The shared tables are locked once for this many displaced counts.
const BATCH: usize = 64;

#[derive(SmartDefault)]
pub(super) struct Pending<K> {
    #[default([const { None }; 1 << SLOT_BITS])]
    slots: [Option<Slot<K>>; 1 << SLOT_BITS],
    #[default(Vec::new())]
    displaced: Vec<(K, Tally)>,
}

struct Slot<K> {
    address: usize,
    key: K,
    tally: Tally,
}

impl<K> Pending<K> {
    /// `key` must keep what is at `pointer` alive.
    #[inline]
    pub fn tally<T>(&mut self, pointer: *const T, key: impl FnOnce() -> K) -> &mut Tally {
        let address = pointer.addr();
        // Neighbouring addresses differ in few bits, which this spreads over all slots.
        let at = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SLOT_BITS);
        let slot = &mut self.slots[at as usize];
        if let Some(other) = slot.take_if(|slot| slot.address != address) {
            self.displaced.push((other.key, other.tally));
        }
        &mut slot.get_or_insert_with(|| Slot { address, key: key(), tally: Tally::default() }).tally
    }

    pub fn has_batch(&self) -> bool {
        self.displaced.len() >= BATCH
    }

    pub fn displace_all(&mut self) {
        self.displaced
            .extend(self.slots.iter_mut().filter_map(Option::take).map(|slot| (slot.key, slot.tally)));
    }

    pub fn take_displaced(&mut self) -> impl Iterator<Item = (K, Tally)> {
        self.displaced.drain(..)
    }
}

//! Spares a connection the hashing of the key that it has just shown.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use smallvec::SmallVec;

/// The keys that `toolcrib key` makes fit. A longer key is hashed each time.
const LONGEST: usize = 64;

/// It keeps the digest and not the caller, so each request still looks its key up in the config of the moment.
#[derive(Default)]
pub struct LastKey(Mutex<Option<Hashed>>);

type Hashed = (SmallVec<[u8; LONGEST]>, [u8; 32]);

impl LastKey {
    pub(super) fn digest(&self, key: &[u8]) -> [u8; 32] {
        let mut last = self.0.lock();
        // A proxy sends many callers' requests on one connection, so the comparison takes constant time.
        if let Some((_, digest)) =
            last.as_ref().filter(|(last, _)| verify_slices_are_equal(last, key).is_ok())
        {
            return *digest;
        }
        let mut hashed = [0; 32];
        hashed.copy_from_slice(digest(&SHA256, key).as_ref());
        *last = (key.len() <= LONGEST).then(|| (key.into(), hashed));
        hashed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_gets_its_own_digest_whatever_came_before() {
        let (last, long) = (LastKey::default(), "k".repeat(LONGEST + 1));
        for key in ["", "key-a", "key-a", "key-b", "key-", "key-a", &long, &long[1..], &long, ""] {
            assert_eq!(last.digest(key.as_bytes()), digest(&SHA256, key.as_bytes()).as_ref(), "{key}");
        }
    }
}

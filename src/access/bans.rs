//! Refuses callers whose credential is genuine: those in `auth.blocked`, and those whom `toolcrib revoke` has named.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use wildmatch::WildMatch;

use super::AuthFailure;
use crate::store::Revocations;

/// Stands for the sign-in time of a token that does not say when it was issued. Every revocation is later.
pub(super) const UNDATED: SystemTime = SystemTime::UNIX_EPOCH;

pub struct Bans {
    blocked: Vec<WildMatch>,
    /// Grows with each reload, by more than the revocations will ever change.
    generation: u64,
    revoked: Arc<Revoked>,
}

/// Outlasts reloads.
#[derive(Default)]
struct Revoked {
    /// Absent until the store has been read.
    list: ArcSwapOption<Revocations>,
    /// How often the list has changed.
    changes: AtomicU64,
}

/// The version of the bans that a caller last passed, so that its next request costs one comparison.
#[derive(Debug, Default)]
pub struct Admitted(AtomicU64);

impl Bans {
    const RELOAD: u64 = 1 << 32;

    pub fn new(blocked: &[String]) -> Self {
        let blocked = blocked.iter().map(|pattern| WildMatch::new(pattern)).collect();
        Self { blocked, generation: Self::RELOAD, revoked: Arc::default() }
    }

    pub(super) fn inherit(&mut self, old: &Self) {
        (self.generation, self.revoked) = (old.generation + Self::RELOAD, old.revoked.clone());
    }

    pub fn revocations(&self) -> Option<Arc<Revocations>> {
        self.revoked.list.load_full()
    }

    pub fn set_revocations(&self, list: Revocations) {
        self.revoked.list.store(Some(Arc::new(list)));
        self.revoked.changes.fetch_add(1, Ordering::SeqCst);
    }

    pub fn blocks(&self, id: &str) -> bool {
        self.blocked.iter().any(|pattern| pattern.matches(id))
    }

    /// Whether a family of the gateway's own tokens has ended.
    pub fn has_ended(&self, family: &str) -> bool {
        self.revoked.list.load().as_ref().is_some_and(|list| list.ends_family(family))
    }

    pub(super) fn check(&self, id: &str, signed_in: Option<SystemTime>) -> Result<(), AuthFailure> {
        if self.blocks(id) {
            return Err(AuthFailure::Blocked);
        }
        let Some(signed_in) = signed_in else { return Ok(()) };
        match &*self.revoked.list.load() {
            None => Err(AuthFailure::Unavailable),
            Some(list) if !list.ends(id, signed_in) => Ok(()),
            Some(_) if signed_in == UNDATED => Err(AuthFailure::Undated),
            Some(_) => Err(AuthFailure::Revoked),
        }
    }

    /// Runs `check`, unless it has passed since the last reload or revocation.
    #[inline]
    pub(super) fn check_once(
        &self,
        admitted: &Admitted,
        check: impl FnOnce() -> Result<(), AuthFailure>,
    ) -> Result<(), AuthFailure> {
        let version = self.generation + self.revoked.changes.load(Ordering::SeqCst);
        if admitted.0.load(Ordering::Relaxed) != version {
            check()?;
            admitted.0.store(version, Ordering::Relaxed);
        }
        Ok(())
    }
}

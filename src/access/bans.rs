//! Refuses callers whose credential is genuine: those in `auth.blocked`, and those whom `toolcrib revoke` has named.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use arc_swap::ArcSwap;
use wildmatch::WildMatch;

use super::AuthFailure;
use crate::store::Revocations;

/// Stands for the sign-in time of a token that does not say when it was issued. Every revocation is later.
pub(super) const UNDATED: SystemTime = SystemTime::UNIX_EPOCH;

pub(super) struct Bans {
    blocked: Vec<WildMatch>,
    revoked: Arc<Revoked>,
}

/// Outlasts reloads.
#[derive(Default)]
struct Revoked {
    list: ArcSwap<Revocations>,
    /// How often the list has changed.
    changes: AtomicU64,
}

/// Remembers that a caller was admitted, so that its next request costs one comparison. A reload makes new callers.
#[derive(Debug)]
pub struct Admitted {
    at_change: AtomicU64,
}

impl Default for Admitted {
    fn default() -> Self {
        Self { at_change: AtomicU64::new(u64::MAX) }
    }
}

impl Bans {
    pub fn new(blocked: &[String]) -> Self {
        Self {
            blocked: blocked.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            revoked: Arc::default(),
        }
    }

    pub fn inherit(&mut self, old: &Self) {
        self.revoked = old.revoked.clone();
    }

    pub fn set_revocations(&self, list: Revocations) {
        self.revoked.list.store(Arc::new(list));
        self.revoked.changes.fetch_add(1, Ordering::SeqCst);
    }

    pub fn check(&self, id: &str, signed_in: Option<SystemTime>) -> Result<(), AuthFailure> {
        if self.blocked.iter().any(|pattern| pattern.matches(id)) {
            return Err(AuthFailure::Blocked);
        }
        match signed_in.filter(|time| self.revoked.list.load().ends(id, *time)) {
            Some(UNDATED) => Err(AuthFailure::Undated),
            Some(_) => Err(AuthFailure::Revoked),
            None => Ok(()),
        }
    }

    /// Runs `check`, unless it has passed since the last revocation.
    #[inline]
    pub fn check_once(
        &self,
        admitted: &Admitted,
        check: impl FnOnce() -> Result<(), AuthFailure>,
    ) -> Result<(), AuthFailure> {
        let changes = self.revoked.changes.load(Ordering::Acquire);
        if admitted.at_change.load(Ordering::Relaxed) != changes {
            check()?;
            admitted.at_change.store(changes, Ordering::Relaxed);
        }
        Ok(())
    }
}

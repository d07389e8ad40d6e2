//! When each caller was last revoked.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Revocations {
    /// In milliseconds since 1970, by caller.
    callers: BTreeMap<String, u64>,
}

impl Revocations {
    /// Whether a sign-in at this time has been revoked since.
    pub fn ends(&self, caller: &str, signed_in: SystemTime) -> bool {
        let since_1970 = signed_in.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        self.callers.get(caller).is_some_and(|revoked| since_1970 <= Duration::from_millis(*revoked))
    }
}

//! What is known of one upstream's listing and health.

use std::sync::Arc;

use tokio::time::Instant;

use super::listing::Listing;
use crate::upstream::Upstream;

#[derive(Clone, Default)]
pub struct Status {
    /// The last good one.
    pub listing: Option<Arc<Listing>>,
    /// Why the last attempt failed, if it did.
    pub error: Option<String>,
    /// Whether that is only because the gateway has no account there, while each caller can have their own.
    pub is_for_accounts_only: bool,
    /// Whether, besides, it has never had one. So nothing has gone wrong, and no report calls this an error.
    pub is_refusal_expected: bool,
    /// The last failure, which outlasts a recovery.
    pub last_error: Option<(Instant, String)>,
    /// Whether the listing is that of the upstream which this one replaced.
    pub(super) is_inherited: bool,
    /// Whether the listing is a saved one, and the upstream has not been read since.
    pub is_unchecked: bool,
    pub vouched: Vouched,
    pub stage: Stage,
}

/// For how long a listing's tools are known to be those that a call would meet: until the upstream's next rest.
/// The default is for a listing that is saved, or that the upstream which this one replaced has given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Vouched(Option<u64>);

impl Vouched {
    pub(super) fn from_now(upstream: &Upstream) -> Self {
        Self(Some(upstream.rests()))
    }

    pub fn holds(self, upstream: &Upstream) -> bool {
        self == Self::from_now(upstream)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    /// The saved listing has not been looked for yet.
    #[default]
    Restoring,
    /// There is no listing, and none is read until a request waits for it.
    Dormant,
    Following,
}

impl Status {
    pub(super) fn own_listing(&self) -> Option<&Listing> {
        self.listing.as_deref().filter(|_| !self.is_inherited)
    }

    pub fn knows_tools(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.knows_tools)
    }

    /// Whether its tools have come or failed yet.
    pub fn is_settled(&self) -> bool {
        self.knows_tools() || self.error.is_some()
    }

    pub fn is_up(&self) -> bool {
        self.knows_tools() && self.error.is_none() && !self.is_unchecked
    }
}

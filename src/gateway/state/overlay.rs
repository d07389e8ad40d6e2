//! The catalogs of callers whose accounts list something other than the shared catalog has.
//!
//! An overlay is a whole snapshot, with some upstreams' listings replaced. So lists, groups, skills, search, roles and
//! pins work on it as they do on the shared one. Callers whose accounts list the same have the same overlay.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::catalog::Listing;
use crate::catalog::pins::Pins;
use crate::view::skills::Library;

/// The tools of all overlays together. Beyond this, the least used are dropped and built again when they are needed.
const MAX_TOOLS: u64 = 200_000;
/// What an overlay takes apart from its tools, counted in tools.
const OVERHEAD: u64 = 100;

/// What overlays are built from, besides their shared snapshot.
pub struct Ingredients {
    /// Each upstream that takes accounts, by its place in the catalog, with its listing before the pins had their say,
    /// and without its resources.
    pub servers: Vec<(usize, Option<Arc<Listing>>)>,
    pub library: Arc<Library>,
    pub pins: Pins,
}

/// They belong to one shared snapshot, and go with it.
pub struct Overlays<S> {
    /// Never reused.
    pub serial: u64,
    pub ingredients: Arc<Ingredients>,
    /// Each with its number of tools.
    pub built: Cache<OverlayKey, (Arc<S>, usize), ByTools>,
}

/// A digest of the listings that replace the shared ones.
pub type OverlayKey = [u8; 32];

#[derive(Clone)]
pub struct ByTools;

impl<S> Overlays<S> {
    pub fn new(ingredients: Arc<Ingredients>) -> Arc<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        // So few expected items give one shard, in which the largest overlay fits.
        let built = Cache::with_weighter(32, MAX_TOOLS, ByTools);
        Arc::new(Self { serial: SERIALS.fetch_add(1, Ordering::Relaxed), ingredients, built })
    }
}

impl<S> Weighter<OverlayKey, (Arc<S>, usize)> for ByTools {
    fn weight(&self, _: &OverlayKey, (_, tools): &(Arc<S>, usize)) -> u64 {
        (*tools as u64 + OVERHEAD).min(MAX_TOOLS / 4)
    }
}

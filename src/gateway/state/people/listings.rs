//! The listings of callers' accounts. Most accounts list the same, so each distinct listing is kept once.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use aws_lc_rs::digest::{Context, SHA256};
use parking_lot::Mutex;

use crate::catalog::{ListedBy, Listing};
use crate::upstream::{Error, Lists, News, Upstream};
use crate::wire::Rope;
use crate::wire::json::Json;

#[derive(Default)]
pub struct Listings(Mutex<HashMap<[u8; 32], Weak<OwnListing>>>);

pub struct OwnListing {
    pub digest: [u8; 32],
    pub listing: Arc<Listing>,
    /// The bytes that the upstream sent for it.
    size: usize,
}

/// What one account lists. Resources are often one person's, and are kept apart so that they need no overlay.
#[derive(Clone)]
pub struct Listed {
    pub catalog: Arc<OwnListing>,
    pub resources: Option<Arc<OwnListing>>,
    /// False if a list has failed or is late, and so stays as it was.
    pub is_whole: bool,
}

impl Listings {
    pub async fn admit(
        &self,
        upstream: &Upstream,
        mut lists: Lists,
        before: Option<Listed>,
    ) -> Result<Listed, Error> {
        let is_whole = lists.news().iter().all(|news| matches!(news, Some(Ok(_))));
        let (catalog, resources) = before.map(|before| (before.catalog, before.resources)).unzip();
        let keep = |news: &mut News, known: Option<&Arc<OwnListing>>, list: fn(&Listing) -> &Vec<Json>| {
            if !matches!(news, Some(Ok(_))) {
                *news = Some(Ok(known.map(|known| list(&known.listing).clone()).unwrap_or_default()));
            }
        };
        keep(&mut lists.prompts, catalog.as_ref(), |listing| &listing.prompts);
        keep(&mut lists.templates, catalog.as_ref(), |listing| &listing.templates);
        keep(&mut lists.skills, catalog.as_ref(), |listing| &listing.skills);
        keep(&mut lists.resources, resources.flatten().as_ref(), |listing| &listing.resources);

        let resources = Lists {
            resources: lists.resources.replace(Ok(Vec::new())),
            ..Lists::unchanged(lists.profile.clone())
        };
        let resources =
            if resources.has_items() { Some(self.intern(upstream, resources).await?) } else { None };
        Ok(Listed { catalog: self.intern(upstream, lists).await?, resources, is_whole })
    }

    async fn intern(&self, upstream: &Upstream, lists: Lists) -> Result<Arc<OwnListing>, Error> {
        let (digest, size) = measure(upstream, &lists);
        let known = self.0.lock().get(&digest).and_then(Weak::upgrade);
        if let Some(known) = known {
            return Ok(known);
        }
        let mut listing = Listing::updated(None, upstream, lists).await?;
        listing.listed_by = ListedBy::Caller;
        let own = Arc::new(OwnListing { digest, listing: listing.into(), size });
        self.0.lock().insert(digest, Arc::downgrade(&own));
        Ok(own)
    }

    /// Forgets those that nobody holds, and gives the size of the others.
    pub fn sweep(&self) -> usize {
        let mut size = 0;
        self.0.lock().retain(|_, own| own.upgrade().inspect(|own| size += own.size).is_some());
        size
    }
}

fn measure(upstream: &Upstream, lists: &Lists) -> ([u8; 32], usize) {
    let (mut hasher, mut size, mut profile) = (Context::new(&SHA256), 0, Rope::new());
    let mut add = |part: &[u8]| {
        hasher.update(&part.len().to_be_bytes());
        hasher.update(part);
        size += part.len();
    };
    lists.profile.write(&mut profile);
    add(upstream.name().as_bytes());
    add(&upstream.config().fingerprint.to_be_bytes());
    add(&profile.into_bytes());
    for news in lists.news() {
        // No item is empty, so this marks where a list begins.
        add(b"");
        news.iter().flatten().flatten().for_each(|item| add(item.text()));
    }
    (finish(hasher), size)
}

pub fn finish(hasher: Context) -> [u8; 32] {
    let mut digest = [0; 32];
    digest.copy_from_slice(hasher.finish().as_ref());
    digest
}

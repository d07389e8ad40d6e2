//! Pins: while there is a lock file, only the tool definitions that it holds are served.

mod lock;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use similar::TextDiff;

pub use lock::Lock;

use super::{Listing, Server};
use crate::config::{Stamp, stamp};

/// After this, a diff is longer than it need be but still right.
const DIFF_EFFORT: Duration = Duration::from_millis(200);

/// The lock file, as a running gateway last saw it.
#[derive(Default)]
pub struct Pins {
    stamp: Stamp,
    /// Absent while there has never been a file.
    lock: Option<Arc<Result<Lock, String>>>,
    /// Whether the last read failed. The cause, such as a lack of descriptors, can pass with no change to the file.
    is_unread: bool,
    /// How each upstream's last listing differs from this lock. Comparing means rewriting every definition.
    compared: HashMap<Arc<str>, (Arc<Listing>, Vec<Change>)>,
}

/// How the offered tools stand to the lock file.
#[derive(Debug, Clone, Default)]
pub struct Review {
    /// Why the file cannot be used. Every tool is withheld meanwhile.
    pub fault: Option<String>,
    /// In order of upstream and tool.
    pub held: Vec<Change>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub upstream: Arc<str>,
    /// As its upstream calls it.
    pub tool: String,
    pub kind: ChangeKind,
    pinned: String,
    offered: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ChangeKind {
    New,
    Changed,
    Removed,
}

impl Pins {
    pub fn is_stale(&self, path: &Path) -> bool {
        self.stamp != stamp(path) || (self.is_unread && lock::contents(path).is_ok())
    }

    pub fn are_in_force(&self) -> bool {
        self.lock.is_some()
    }

    /// The same pins, for listings that are not the shared catalog's.
    pub fn in_force(&self) -> Self {
        Self { lock: self.lock.clone(), ..Self::default() }
    }

    /// Reads the file if it has changed.
    pub fn refresh(&mut self, path: &Path) {
        if self.lock.is_some() && !self.is_stale(path) {
            return;
        }
        self.stamp = stamp(path);
        self.compared.clear();
        let contents = lock::contents(path);
        self.is_unread = contents.is_err();
        self.lock = match Lock::parse(contents).transpose() {
            // A checkout or a failed mount must not switch the pins off.
            None if self.lock.is_some() => {
                Some(Err("toolcrib.lock has gone; restore it, or restart to run without pins".to_owned()))
            }
            lock => lock,
        }
        .map(Arc::new);
        if let Some(Err(fault)) = self.lock.as_deref() {
            tracing::error!(fault, "every tool is withheld");
        }
    }

    /// Moves each tool that is not approved among its server's withheld ones.
    pub fn hold(&mut self, servers: &mut [Server]) -> Review {
        let Some(lock) = self.lock.as_deref() else { return Review::default() };
        let mut review = Review { fault: lock.as_ref().err().cloned(), held: Vec::new() };
        let mut known = std::mem::take(&mut self.compared);
        for Server { upstream, listing, .. } in servers {
            let Some(listing) = listing else { continue };
            let reasons: Vec<(String, String)> = match lock {
                Ok(lock) => {
                    let first = review.held.len();
                    let same = known.remove(upstream.name()).filter(|(old, _)| Arc::ptr_eq(old, listing));
                    let same =
                        same.unwrap_or_else(|| (listing.clone(), lock.changes(upstream.name(), listing)));
                    review.held.extend(same.1.iter().filter(|it| it.kind != ChangeKind::Removed).cloned());
                    self.compared.insert(upstream.name().clone(), same);
                    review.held[first..].iter().map(|change| (change.tool.clone(), change.reason())).collect()
                }
                Err(fault) => {
                    listing.tools.iter().map(|tool| (tool.name.to_string(), fault.clone())).collect()
                }
            };
            if !reasons.is_empty() {
                withhold(Arc::make_mut(listing), reasons);
            }
        }
        review
    }
}

fn withhold(listing: &mut Listing, reasons: Vec<(String, String)>) {
    let names: std::collections::HashSet<&str> = reasons.iter().map(|(name, _)| name.as_str()).collect();
    listing.tools.retain(|tool| !names.contains(&*tool.name));
    listing.withheld.extend(reasons);
}

impl Review {
    /// The diff of a tool that is held because it is new or has changed.
    pub fn diff(&self, upstream: &str, tool: &str) -> Option<String> {
        let found = self.held.binary_search_by(|held| (&*held.upstream, &*held.tool).cmp(&(upstream, tool)));
        found.ok().map(|index| self.held[index].diff())
    }
}

impl Change {
    /// From the pinned definition to the offered one, as a unified diff with no file names. It is upstream text.
    pub fn diff(&self) -> String {
        let diff = TextDiff::configure().timeout(DIFF_EFFORT).diff_lines(&self.pinned, &self.offered);
        diff.unified_diff().to_string()
    }

    pub fn reason(&self) -> String {
        format!("it {} since the last `toolcrib pin`", self.kind.as_phrase())
    }
}

impl ChangeKind {
    pub fn as_phrase(self) -> &'static str {
        match self {
            Self::New => "is new",
            Self::Changed => "has changed",
            Self::Removed => "has gone",
        }
    }
}

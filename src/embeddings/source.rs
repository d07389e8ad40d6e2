//! Where vectors come from, as the config and the files on disk decide it.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use super::endpoint::Endpoint;
use super::local::{self, Local, Model};
use super::{Backend, hub};
use crate::config::{EmbeddingsEndpoint, Search, Stamp, stamp};

const MODEL_TIMEOUT: Duration = Duration::from_secs(2);
const ENDPOINT_QUERIES: usize = 32;

/// Two sources are equal if opening them would give the same backend.
#[derive(Clone, PartialEq)]
pub enum Source {
    Folder { path: PathBuf, is_pulled: bool, stamps: [Stamp; 3] },
    Endpoint(Box<EmbeddingsEndpoint>),
}

impl Source {
    /// `None` if search is by words alone. It looks at files, and reads none.
    pub fn choose(settings: &Search) -> Option<Self> {
        let folder = |path: PathBuf, is_pulled| {
            let stamps = Model::files(&path).map(|file| stamp(&file));
            Self::Folder { path, is_pulled, stamps }
        };
        match settings {
            Search::Words => None,
            Search::Pulled { is_required } => {
                let path = hub::folder();
                (*is_required || hub::is_present(&path)).then(|| folder(path, true))
            }
            Search::Folder(path) => Some(folder(path.clone(), false)),
            Search::Endpoint(settings) => Some(Self::Endpoint(settings.clone())),
        }
    }

    /// Blocks.
    pub(super) fn open(&self) -> Result<Box<dyn Backend>, String> {
        match self {
            Self::Folder { path, is_pulled: true, .. } if !hub::is_intact(path) => {
                Err("it is missing or damaged; run `toolcrib model pull`".to_owned())
            }
            Self::Folder { path, .. } => Ok(Box::new(Local::open(path)?)),
            Self::Endpoint(settings) => Ok(Box::new(Endpoint::open(settings)?)),
        }
    }

    /// How many queries are embedded at once.
    pub(super) fn max_queries(&self) -> usize {
        match self {
            Self::Folder { .. } => local::query_threads(),
            Self::Endpoint(_) => ENDPOINT_QUERIES,
        }
    }

    /// How long a query may take.
    pub(super) fn timeout(&self) -> Duration {
        match self {
            Self::Folder { .. } => MODEL_TIMEOUT,
            Self::Endpoint(settings) => settings.timeout,
        }
    }
}

/// A URL's path and query are left out, since they may hold a secret.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { path, is_pulled: true, .. } => {
                write!(f, "the pulled model {} in {}", hub::REPOSITORY, path.display())
            }
            Self::Folder { path, .. } => write!(f, "the model in {} (search.model)", path.display()),
            Self::Endpoint(settings) => {
                let origin = settings.url.origin().ascii_serialization();
                write!(f, "the model {} at {origin} (search.embeddings)", settings.model)
            }
        }
    }
}

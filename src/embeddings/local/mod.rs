//! The backend that runs a model in this process, on threads of its own.

mod model;
mod tokenizer;

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use rten::ThreadPool;
use tokio::task::spawn_blocking;

pub use model::Model;

use super::{Backend, Priority};
use crate::net::Error;
use crate::threads;

/// Well below a rebuild of the catalog, which requests may be waiting for.
const BACKGROUND_NICENESS: i32 = 10;

pub(super) struct Local {
    model: Arc<Model>,
    queries: Arc<ThreadPool>,
    background: Arc<ThreadPool>,
}

/// At least half of the cores are left to calls.
pub(super) fn query_threads() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4))
}

impl Local {
    /// Blocks.
    pub fn open(folder: &Path) -> Result<Self, String> {
        let model = Arc::new(threads::yielding(|| Model::load(folder))?);
        let [queries, background] =
            [query_threads(), 1].map(|count| Arc::new(ThreadPool::with_num_threads(count)));
        background.run(|| threads::give_way(BACKGROUND_NICENESS));
        Ok(Self { model, queries, background })
    }
}

impl Backend for Local {
    fn identity(&self) -> &str {
        &self.model.identity
    }

    fn embed(&self, texts: Vec<String>, priority: Priority) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Error>> {
        let model = self.model.clone();
        let pool = Arc::clone(match priority {
            Priority::Query => &self.queries,
            Priority::Background => &self.background,
        });
        Box::pin(async move {
            let embedding = spawn_blocking(move || {
                pool.run(|| texts.iter().map(|text| model.embed(Some(pool.clone()), text)).collect())
            });
            let vectors = embedding.await.unwrap_or_else(|panic| Err(panic.to_string()));
            vectors.map_err(|why| Error::unavailable(format!("cannot run: {why:.300}")))
        })
    }
}

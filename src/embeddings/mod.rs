//! Vectors for search by meaning, from a local model or an OpenAI-style endpoint.
//!
//! A [`Source`] says where vectors come from, and opens a `Backend`. An [`Index`] holds each tool's vector. It
//! lists the missing vectors as a `Backlog`, which takes them from the disk cache or computes them in batches.
//!
//! Nothing here may hold up a request for long. A search that gets no vector goes on with words alone.

mod backlog;
mod cache;
mod embedder;
mod endpoint;
pub mod hub;
mod index;
mod local;
mod source;
mod vector;

use futures_util::future::BoxFuture;

pub use embedder::check;
pub use index::Index;
pub use local::Model;
pub use source::Source;
pub use vector::{Cosine, Vector};

use crate::net::Error;

/// The texts whose vectors add up to a tool's, each with its weight.
pub type Texts = Vec<(String, f32)>;

/// Turns texts into vectors.
trait Backend: Send + Sync {
    /// Differs between backends whose vectors cannot be compared.
    fn identity(&self) -> &str;

    /// One vector for each text, in order. The error completes a sentence that starts with the source's name.
    fn embed(&self, texts: Vec<String>, priority: Priority) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Error>>;
}

#[derive(Clone, Copy)]
enum Priority {
    /// A caller is waiting.
    Query,
    Background,
}

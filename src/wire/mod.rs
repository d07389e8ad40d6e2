//! The protocol as bytes: JSON-RPC, event streams, revisions and headers. No I/O.

pub mod a2a;
mod capabilities;
mod error;
mod form;
pub mod headers;
pub mod json;
mod lines;
mod message;
pub mod meta;
mod method;
mod profile;
mod revision;
mod rope;
pub mod sse;
mod vocabulary;

pub use capabilities::ClientCapabilities;
pub use error::{RpcError, code};
pub use form::Form;
pub use lines::{Line, Lines, Remains, append, finish};
pub use message::{Kind, Message, notification, request, response};
pub use method::Method;
pub use profile::Profile;
pub use revision::Revision;
pub use rope::{Fields, Pieces, Rope};
pub use vocabulary::{Choices, Vocabulary};

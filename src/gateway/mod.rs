//! What happens to a request between its listener and its upstream.
//!
//! An adapter in [`clients`] decodes the request and enters the one path in [`call`]. The modules below are listed
//! from the top down, and each imports only those after it.

mod lifecycle;

mod clients;

mod parts;

mod call;
mod subscriptions;

mod builtin;

mod bridge;
mod resources;

mod forwarding;
mod resolve;
mod semantic_search;
mod stored_results;

mod answer;

mod record;

mod request;

mod sessions;

mod incoming;
mod state;

pub use answer::{Answer, Detached};
pub use incoming::{Incoming, Via};
pub use parts::Gateway;
pub use request::Reply;
pub use state::{Policy, Snapshot};

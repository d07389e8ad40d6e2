//! What happens to a request between its listener and its upstream.
//!
//! An adapter in [`clients`] decodes the request and enters the one path in [`call`]. `docs/architecture.md` follows a
//! call through these modules, and says which may import which.

mod answer;
mod approvals;
mod bridge;
mod builtin;
mod call;
mod clients;
mod forwarding;
mod hooks;
mod incoming;
mod lifecycle;
mod parts;
mod record;
mod request;
mod resolve;
mod resources;
mod semantic_search;
mod sessions;
mod startup;
mod state;
mod stored_results;
mod subscriptions;

pub use answer::{Answer, Detached};
pub use approvals::{APPROVALS, Choice, Desk};
pub use incoming::{Incoming, Via};
pub use parts::Gateway;
pub use request::{CONNECTIONS, Reply};
pub use startup::Startup;
pub use state::{Need, Policy, Snapshot};

//! Requests that belong to another replica.
//!
//! A request that needs what lives there is forwarded whole, after it is resolved and before limits. The other replica
//! runs and records it like any request, and its messages and reply come back as they are. A message that may concern
//! any replica, such as a cancellation, is copied to all.

mod envelope;
mod receive;
mod send;

pub use receive::{Receiver, serve};
pub use send::{Destination, Forwarding, ask_all_for_link, error, forward};

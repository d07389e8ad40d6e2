//! The sessions of clients that keep one with the gateway. Sessions with upstreams are in [`crate::upstream`].

mod inbox;
mod replicated;
mod session;
mod table;

pub use inbox::Inbox;
pub use session::{Session, client_label};
pub use table::Sessions;

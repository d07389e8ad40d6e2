//! The ways in which messages reach a server and come back.

mod events;
pub mod exchange;
mod intake;
pub mod listening;
pub mod old_sse;
pub mod stdio;
pub mod streamable;

//! The HTTP client and its pools, which upstreams, signing keys, traces and models all use.
//!
//! A [`Client`] serves one origin, so its headers can reach no other. It follows no redirect and sets no deadline on a
//! response: its user does both.

mod backoff;
mod client;
mod coding;
mod connect;
mod cookies;
mod error;
mod hints;
mod http2;
mod json_service;
mod pool;
mod response;
pub mod zone;

pub use backoff::Backoff;
pub use client::{Client, Target, sensitive};
pub use cookies::Jar;
pub use error::{Error, ErrorKind};
pub use hints::retry_after;
pub use json_service::JsonService;
pub use response::Response;

//! The parts of OAuth that do not depend on who the other side is: metadata, challenges, PKCE, client assertions and
//! requests for tokens.
//!
//! A URL that a server names is never trusted. It goes through a [`Fetcher`], which keeps requests out of networks that
//! the server has no business in.

mod assertion;
mod challenge;
mod fetch;
pub mod issuer;
mod metadata;
mod pkce;
pub mod provider;
mod refusal;
mod reply;
pub mod token;

pub use assertion::SigningKey;
pub use challenge::{Challenge, add_scopes};
pub use fetch::{Fetcher, TIMEOUT, is_passing};
pub use issuer::same_but_for_slash;
pub use metadata::{Resource, Server, lists, metadata_urls};
pub use pkce::{code_challenge, random_text};
pub use refusal::{Refusal, Topic};

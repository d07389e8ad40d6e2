//! What an HTTP upstream is sent to prove who asks, beyond its configured headers.
//!
//! Credentials belong to a [`Client`], so every request made through it carries them. The gateway has a client of its
//! own for each upstream, and [`Clients`] derives one for each caller where credentials depend on the caller:
//! through headers or claims that are passed on, a token exchange, or an [`Account`] that the caller has connected.

mod account;
mod authority;
mod authorize;
mod bearer;
mod client;
mod clients;
mod context;
mod demand;
mod discovery;
mod grant;
mod login;
mod operator;
mod passing;
mod principal;
mod registration;
mod sharing;
mod source;
mod stored;
#[cfg(test)]
mod tests;

pub use account::{Account, Disconnected, Standing, Unfinished, disconnect_all};
pub use bearer::Write;
pub use client::Client;
pub use clients::{CallerClient, Clients};
pub use operator::SignIn;
pub use principal::{IdentityDigest, Principal};

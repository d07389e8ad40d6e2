//! The tokens that an upstream demands of the gateway.

use anyhow::{Result, ensure};
use http::HeaderValue;

#[derive(Clone, Copy, PartialEq)]
pub enum Tokens {
    None,
    /// That of the first caller, whoever calls.
    Fixed,
    /// Each of this many callers has their own.
    Personal(usize),
}

impl Tokens {
    /// A call has a `nonce`, which says who made it. Any caller's token will do for other requests.
    pub fn check(self, authorization: Option<&HeaderValue>, nonce: Option<u64>) -> Result<()> {
        let sent = authorization.map(HeaderValue::to_str).transpose()?;
        let owner = sent.and_then(|sent| sent.strip_prefix("Bearer token-")?.parse::<usize>().ok());
        let is_right = match (self, nonce) {
            (Self::None, _) => sent.is_none(),
            (Self::Fixed, _) => owner == Some(0),
            (Self::Personal(count), Some(nonce)) => owner == Some(caller_of(nonce, count)),
            (Self::Personal(_), None) => owner.is_some(),
        };
        ensure!(is_right, "the request with nonce {nonce:?} came with the authorization {sent:?}");
        Ok(())
    }
}

/// All have one length, so that a fixed and a personal token are the same work to send.
pub fn of_caller(number: usize) -> String {
    format!("token-{number:040}")
}

/// Which of `count` callers makes the call that has this nonce.
pub fn caller_of(nonce: u64, count: usize) -> usize {
    (nonce % count as u64) as usize
}

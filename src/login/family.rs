//! One client's sign-in: its code, and the refresh tokens that follow from it, each replacing the one before.

use std::time::Duration;

use aws_lc_rs::{constant_time, hmac};
use serde::{Deserialize, Serialize};

use super::authorize::Approval;
use super::clients::Proven;
use super::{Error, age};
use crate::config::Login;
use crate::oauth::random_text;
use crate::oauth::token::now;
use crate::store::short_digest;

/// Starts every code and refresh token, and names their format.
const PREFIX: &str = "tcr1";
const CODE_LIFETIME: Duration = Duration::from_secs(300);
const MAX_ANSWERS: usize = 8;

/// Times are in milliseconds since 1970.
#[derive(Serialize, Deserialize)]
pub struct Family {
    pub id: String,
    /// Signs its tokens, which so do not depend on the gateway's sealing key.
    secret: String,
    pub approval: Approval,
    /// Whether the client showed a credential for the code, and so must show one each time.
    pub is_confidential: bool,
    pub signed_in: u64,
    pub used: u64,
    /// The number of the token that is to be used next. The code has the number 0.
    pub next: u64,
    /// When the last of its access tokens expires.
    pub valid_until: u64,
    /// The latest answers, for a client that asks twice.
    answers: Vec<Answer>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    /// The number of the token that was traded.
    number: u64,
    given: u64,
    access_token: String,
}

/// A code or a refresh token as a client sent it.
pub struct Handle<'a> {
    /// The name of its person's record.
    pub person: &'a str,
    family: &'a str,
    pub number: u64,
    text: &'a str,
}

impl<'a> Handle<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let [PREFIX, person, family, number, _tag] = *text.splitn(6, '.').collect::<Vec<_>>() else {
            return None;
        };
        Some(Self { person, family, number: number.parse().ok()?, text })
    }
}

impl Family {
    pub fn new(approval: Approval, signed_in: u64) -> Result<Self, Error> {
        let (id, secret) = (format!("{:.16}", random_text()?), random_text()?);
        Ok(Self {
            id,
            secret,
            approval,
            is_confidential: false,
            signed_in,
            used: now(),
            next: 0,
            valid_until: 0,
            answers: Vec::new(),
        })
    }

    pub fn token(&self, person: &str, number: u64) -> String {
        let signed = format!("{PREFIX}.{person}.{}.{number}", self.id);
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes()), signed.as_bytes());
        format!("{signed}.{}", hex::encode(tag))
    }

    pub fn belongs_to(&self, client: &Proven) -> bool {
        self.approval.client == short_digest(&client.id) && !(self.is_confidential && client.is_public)
    }

    /// Whether the token is one of its own, used or not.
    pub fn has_issued(&self, handle: &Handle<'_>) -> bool {
        let own = || self.token(handle.person, handle.number);
        handle.family == self.id
            && constant_time::verify_slices_are_equal(own().as_bytes(), handle.text.as_bytes()).is_ok()
    }

    /// Notes that the token `number` has been traded for `access_token`.
    pub fn advance(&mut self, number: u64, access_token: String, lifetime: Duration) {
        (self.next, self.used) = (number.saturating_add(1), now());
        self.valid_until = self.valid_until.max(self.used + lifetime.as_millis() as u64);
        self.answers.insert(0, Answer { number, given: self.used, access_token });
        self.answers.truncate(MAX_ANSWERS);
    }

    /// The access token that the token `number` was traded for, if that was recent.
    pub fn answer(&self, number: u64) -> Option<&str> {
        self.answers.iter().find(|answer| answer.number == number).map(|answer| &*answer.access_token)
    }

    /// Drops what has expired, and says whether the family itself lives on.
    pub fn prune(&mut self, settings: &Login) -> bool {
        self.answers.retain(|answer| age(answer.given) < settings.refresh_grace);
        age(self.used) < if self.next == 0 { CODE_LIFETIME } else { settings.session_lifetime }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_edit_of_a_token_is_taken_for_one_of_its_family() {
        let (family, mut random) =
            (Family::new(Approval::default(), 0).unwrap(), fastrand::Rng::with_seed(11));
        let is_own = |text: &str| Handle::parse(text).is_some_and(|handle| family.has_issued(&handle));
        for _ in 0..2000 {
            let token = family.token("person", random.u64(..20));
            let (mut edited, at) = (token.clone(), random.usize(..token.len()));
            edited
                .replace_range(at..at + random.usize(..2), random.choice(["", ".", "0", "+", "é"]).unwrap());
            assert!(is_own(&token) && (edited == token || !is_own(&edited)), "{edited}");
        }
    }
}

//! The keys that a [`Sealer`](super::Sealer) has at one moment, and how they follow a change of `cluster.secret`.
//!
//! A legacy client never asks for a new session id. So a secret that has signed goes on opening clients' tokens for
//! a time after it has left the config. Such a *former* secret opens nothing else.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::hmac;
use serde::{Deserialize, Serialize};

/// A token that does not open is tried with each.
const MAX_FORMER: usize = 32;

#[derive(Default)]
pub(super) struct Keys {
    /// The first seals, and any opens.
    pub current: Vec<hmac::Key>,
    /// The latest first.
    pub former: Vec<hmac::Key>,
    /// When each of those was last listed, in milliseconds since 1970.
    former_until: Vec<u64>,
    /// Of the first secret that ever signed.
    pub oldest: Option<hmac::Key>,
    /// A lone gateway has none of the rest.
    pub secrets: Vec<String>,
    history: History,
    grace: Duration,
}

/// The secrets that have signed.
pub(super) type History = BTreeMap<String, Term>;

/// In milliseconds since 1970.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Term {
    first_signed: u64,
    last_listed: u64,
    /// What `last_listed` was when its grace ended, so that a longer grace does not bring it back.
    #[serde(default)]
    ended: u64,
}

impl Keys {
    pub fn fixed<'a>(secrets: impl IntoIterator<Item = &'a [u8]>) -> Self {
        Self { current: secrets.into_iter().map(key).collect(), ..Self::default() }
    }

    /// Secrets that have none in common with the earlier ones are a fresh start, as after a leak.
    pub fn rotated(&self, secrets: &[&str], grace: Duration, now: Duration) -> Self {
        let mut history = self.history.clone();
        if !self.secrets.iter().any(|secret| secrets.contains(&secret.as_str())) {
            history.clear();
        } else if self.secrets != secrets {
            note_listed(&mut history, &self.secrets, now);
        }
        Self::new(secrets.iter().map(|secret| (*secret).to_owned()).collect(), history, grace, now)
    }

    /// With what another replica knows, and without the former secrets whose time is over.
    pub fn informed_of(&self, learned: &History, now: Duration) -> Self {
        let mut history = self.history.clone();
        for (secret, term) in learned {
            let last_listed = term.last_listed.min(millis(now));
            let known = history.entry(secret.clone()).or_insert(Term { last_listed, ..*term });
            known.first_signed = known.first_signed.min(term.first_signed);
            known.last_listed = known.last_listed.max(last_listed);
            known.ended = known.ended.max(term.ended);
        }
        Self::new(self.secrets.clone(), history, self.grace, now)
    }

    /// The keys of the secrets that were listed at `time` or later.
    pub fn listed_since(&self, time: Duration) -> impl Iterator<Item = &hmac::Key> {
        let recent = self.former_until.iter().take_while(|until| **until >= millis(time)).count();
        self.current.iter().chain(self.former.iter().take(recent))
    }

    /// The signing secret and those before it. A later one is left out, or a leaked secret would reveal its successor.
    pub fn ancestry(&self) -> History {
        let Some((own, since)) = self.secrets.first().and_then(|own| self.history.get_key_value(own)) else {
            return History::new();
        };
        let mut ancestry = self.history.clone();
        ancestry.retain(|secret, term| secret == own || term.first_signed < since.first_signed);
        ancestry
    }

    fn new(secrets: Vec<String>, mut history: History, grace: Duration, now: Duration) -> Self {
        if let Some((signing, others)) = secrets.split_first() {
            history.entry(signing.clone()).or_insert(Term { first_signed: millis(now), ..Term::default() });
            // These are noted while they are still listed, since the next config may come with a restart.
            note_listed(&mut history, others, now);
        }
        let oldest =
            history.iter().min_by_key(|(_, term)| term.first_signed).map(|(secret, _)| secret.clone());
        let mut unlisted: Vec<_> =
            history.iter_mut().filter(|(secret, _)| !secrets.contains(secret)).collect();
        unlisted.sort_by_key(|(_, term)| Reverse(term.last_listed));
        // An ended secret is remembered too, or Redis or another replica would teach it anew.
        let (mut former, mut former_until, mut kept) = (Vec::new(), Vec::new(), secrets.clone());
        for (rank, (secret, term)) in unlisted.into_iter().enumerate() {
            if rank >= MAX_FORMER || millis(now).saturating_sub(term.last_listed) >= millis(grace) {
                term.ended = term.ended.max(term.last_listed);
            }
            if term.ended < term.last_listed {
                former.push(key(secret));
                former_until.push(term.last_listed);
            }
            kept.extend((rank < MAX_FORMER).then(|| secret.clone()));
        }
        history.retain(|secret, _| kept.iter().chain(&oldest).any(|kept| kept == secret));
        Self {
            current: secrets.iter().map(key).collect(),
            former,
            former_until,
            oldest: oldest.map(key),
            secrets,
            history,
            grace,
        }
    }
}

fn note_listed(history: &mut History, secrets: &[String], now: Duration) {
    let listed = history.iter_mut().filter(|(secret, _)| secrets.contains(secret));
    listed.for_each(|(_, term)| term.last_listed = millis(now));
}

fn key(secret: impl AsRef<[u8]>) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref())
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Duration = Duration::from_secs(100);

    fn after(keys: &Keys, secrets: &[&str], second: u64) -> Keys {
        keys.rotated(secrets, GRACE, Duration::from_secs(second))
    }

    #[test]
    fn a_secret_never_reveals_a_later_one() {
        let first_step = after(&Keys::default(), &["old", "new"], 1);
        let second_step = after(&first_step, &["new", "old"], 2);
        let lagging = first_step.informed_of(&second_step.ancestry(), Duration::from_secs(3));
        assert_eq!(Vec::from_iter(lagging.ancestry().keys()), ["old"]);
        assert_eq!(Vec::from_iter(second_step.ancestry().keys()), ["new", "old"]);
    }

    #[test]
    fn an_ended_secret_stays_ended_until_it_is_listed_again() {
        let steps: [&[&str]; 5] = [&["a"], &["b", "a"], &["b"], &["c", "b"], &["c"]];
        let before = steps.iter().zip(1..).fold(Keys::default(), |keys, (step, at)| after(&keys, step, at));
        let (now, ancestry) = (Duration::from_secs(6), before.ancestry());
        let ended = after(&before.rotated(&["c"], Duration::ZERO, now), &["c"], 6);
        assert_eq!(before.former.len(), 2);
        assert!(ended.informed_of(&ancestry, now).former.is_empty());
        assert!(before.informed_of(&ended.ancestry(), now).former.is_empty());
        assert_eq!(after(&after(&ended, &["c", "b"], 7), &["c"], 8).former.len(), 1);
    }

    #[test]
    fn a_former_secret_lasts_for_the_grace_and_not_past_a_fresh_start() {
        let second_step = after(&after(&Keys::default(), &["old"], 1), &["new", "old"], 2);
        let third_step = after(&second_step, &["new"], 500);
        let former = [599, 600].map(|second| after(&third_step, &["new"], second).former.len());
        assert_eq!(former, [1, 0]);
        assert_eq!(
            [500, 501].map(|second| third_step.listed_since(Duration::from_secs(second)).count()),
            [2, 1]
        );
        assert!(after(&third_step, &["unrelated"], 501).former.is_empty());
    }
}

//! Whether an upstream takes an account from each caller. The config may say so, or else the upstream shows it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::AUTHORIZATION;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::config::{HttpEndpoint, OAuthGrant};

/// An upstream that refuses requests but names no place to sign in at is asked no more often than this.
const ASK_EVERY: Duration = Duration::from_secs(30);

pub struct Demand {
    /// False where the config gives all callers one identity, or none can be told apart.
    is_possible: bool,
    is_known: AtomicBool,
    /// Cancelled once `is_known` is set. It takes a lock to read, so calls do not use it.
    pub known: CancellationToken,
    last_asked: Mutex<Option<Instant>>,
}

impl Demand {
    pub fn new(endpoint: &HttpEndpoint, has_people: bool) -> Self {
        let settings = &endpoint.credentials;
        let may_sign_in = !endpoint.headers.contains_key(AUTHORIZATION)
            && !settings.callers_bring_tokens()
            && settings.oauth.as_ref().is_none_or(|oauth| oauth.grant == OAuthGrant::Login && !oauth.shared);
        let demand = Self {
            is_possible: has_people && (may_sign_in || settings.user_key.is_some()),
            is_known: AtomicBool::new(false),
            known: CancellationToken::new(),
            last_asked: Mutex::default(),
        };
        if settings.oauth.is_some() || settings.user_key.is_some() {
            demand.note();
        }
        demand
    }

    /// It never turns false again.
    pub fn is_known(&self) -> bool {
        self.is_known.load(Relaxed)
    }

    pub fn is_open_question(&self) -> bool {
        self.is_possible && !self.is_known()
    }

    pub fn note(&self) {
        if self.is_open_question() {
            self.is_known.store(true, Relaxed);
            self.known.cancel();
        }
    }

    /// After a 401, which may as well be about a wrong key in the config.
    pub async fn note_if(&self, offers_sign_in: impl Future<Output = bool>) {
        let mut last_asked = self.last_asked.lock().await;
        if self.is_open_question() && last_asked.is_none_or(|when| when.elapsed() >= ASK_EVERY) {
            if offers_sign_in.await {
                self.note();
            }
            *last_asked = Some(Instant::now());
        }
    }
}

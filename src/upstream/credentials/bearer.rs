//! Puts a token on each request, and renews it once however many requests wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwapOption;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::context::Context;
use super::source::{Held, Source, Token};
use crate::net::{Client, Error, ErrorKind, Response, Target};
use crate::oauth::Challenge;
use crate::wire::Rope;

const IDLE_RECHECK: Duration = Duration::from_secs(5);
/// After the upstream has rejected a new token too, it causes no renewal for this long.
const PAUSE: Duration = Duration::from_secs(30);

/// Writes a request's headers and body, once for each attempt.
pub type Write<'a> = &'a (dyn Fn() -> (HeaderMap, Rope) + Sync);

pub struct Bearer {
    context: Arc<Context>,
    source: Source,
    tasks: TaskTracker,
    held: ArcSwapOption<Held>,
    /// The token before this one, which a call that is still running was sent with.
    former: Mutex<Option<HeaderValue>>,
    renewing: Arc<tokio::sync::Mutex<()>>,
    paused_until: Mutex<Instant>,
    /// The upstream has answered with no token, and has never asked for one.
    unneeded: AtomicBool,
    challenged: AtomicBool,
    /// How often the store has changed under it.
    changes: AtomicU32,
}

/// Why a token is renewed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Due,
    /// The upstream refused it, and the store may have a better one.
    Refused,
    /// The same, and it must not be used again.
    Rejected,
}

impl Bearer {
    pub(super) fn new(context: Arc<Context>, source: Source, tasks: TaskTracker) -> Arc<Self> {
        Arc::new(Self {
            context,
            source,
            tasks,
            held: ArcSwapOption::empty(),
            former: Mutex::default(),
            renewing: Arc::default(),
            paused_until: Mutex::new(Instant::now()),
            unneeded: AtomicBool::new(false),
            challenged: AtomicBool::new(false),
            changes: AtomicU32::new(0),
        })
    }

    pub fn is_needed(&self) -> bool {
        !self.unneeded.load(Ordering::Relaxed)
    }

    pub(super) fn is_login(&self) -> bool {
        matches!(self.source, Source::Login)
    }

    pub(super) fn is_account(&self) -> bool {
        matches!(self.source, Source::Account(_))
    }

    /// Whether requests go out with the operator's login.
    pub fn has_login(&self) -> bool {
        self.is_login() && self.context.login.is_active()
    }

    /// Whether work that began with no login would now go on with one that its caller may not use.
    pub fn has_gained_login(&self, had_login: bool) -> bool {
        !had_login && self.has_login() && self.context.login.is_reserved()
    }

    /// The tokens that the upstream may quote.
    pub fn recent_tokens(&self) -> impl Iterator<Item = HeaderValue> + use<> {
        let current = self.held.load().as_ref().and_then(|held| held.value().cloned());
        current.into_iter().chain(self.former.lock().clone())
    }

    /// Sends a request, and repeats it once if it was refused and there is a better token. A refused request has not run.
    pub async fn send(
        self: &Arc<Self>,
        client: &Client,
        method: Method,
        target: &Target,
        write: Write<'_>,
    ) -> Result<Response, Error> {
        let had_login = self.has_login();
        let mut held = match self.held.load_full() {
            Some(held) if Instant::now() < held.until => held,
            stale => Box::pin(self.renew(stale, Cause::Due)).await?,
        };
        let mut is_repeat = false;
        loop {
            let (mut headers, body) = write();
            match &held.token {
                // Its caller was admitted while there was no login, and must be judged again.
                Token::Present(_) if self.has_gained_login(had_login) => {
                    return Err(login_appeared());
                }
                Token::Present(token) => {
                    let header = self.context.user_key().map_or(AUTHORIZATION, |key| key.header.clone());
                    headers.insert(header, token.clone());
                }
                Token::Absent(_) => {}
                Token::Failed(error) => return Err(error.clone()),
            }
            let response = client.send(method.clone(), target, headers, body).await?;
            let unauthorized = response.status == StatusCode::UNAUTHORIZED;
            let challenge =
                (response.status == StatusCode::FORBIDDEN).then(|| Challenge::read(&response.headers));
            let missing =
                challenge.filter(|challenge| challenge.lacks_scope).map(|challenge| challenge.scopes);
            if !unauthorized && missing.is_none() {
                if response.status.is_success()
                    && held.value().is_none()
                    && self.is_login()
                    && !self.challenged.load(Ordering::Relaxed)
                {
                    self.unneeded.store(true, Ordering::Relaxed);
                }
                return Ok(response);
            }
            response.finish();
            self.note_challenge();
            let rejected = unauthorized && *self.paused_until.lock() <= Instant::now();
            if is_repeat && rejected {
                *self.paused_until.lock() = Instant::now() + PAUSE;
            } else if !is_repeat && (rejected || self.source.logins(&self.context).is_some()) {
                let sent = held;
                let cause = if rejected { Cause::Rejected } else { Cause::Refused };
                held = Box::pin(self.renew(Some(sent.clone()), cause)).await?;
                is_repeat = true;
                if matches!(held.token, Token::Failed(_))
                    || held.value().is_some_and(|new| Some(new) != sent.value())
                {
                    continue;
                }
            }
            return Err(Box::pin(self.source.refusal(&self.context, &held, missing)).await);
        }
    }

    /// An upstream that needed no token so far has answered 401.
    pub async fn surprised(self: &Arc<Self>) -> Error {
        self.note_challenge();
        match self.renew(self.held.load_full(), Cause::Due).await {
            Ok(held) if held.value().is_some() => login_appeared(),
            Ok(held) => self.source.refusal(&self.context, &held, None).await,
            Err(error) => error,
        }
    }

    /// Looks at the stored login now and then where no call does: the upstream takes one without demanding it, or
    /// callers are refused while there is one.
    pub(super) fn sweep(self: &Arc<Self>) {
        let is_unwatched = !self.is_needed() || self.context.login.is_reserved();
        let seen = self.held.load_full().filter(|held| is_unwatched && held.until.elapsed() > IDLE_RECHECK);
        let Some((seen, bearer)) = seen.map(|seen| (seen, self.clone())) else { return };
        tokio::spawn(async move {
            if bearer.renew(Some(seen), Cause::Due).await.is_ok_and(|held| held.value().is_some()) {
                bearer.note_challenge();
            }
        });
    }

    /// Keeps a caller's newer token for the next exchange.
    pub(super) fn offer_subject(&self, token: &SecretString, expires: Option<SystemTime>) {
        if let Source::Exchange(subject) = &self.source {
            let mut subject = subject.lock();
            if expires > subject.0 {
                *subject = (expires, token.clone());
            }
        }
    }

    /// Has the next request read the store again.
    pub(super) fn forget(&self) {
        self.changes.fetch_add(1, Ordering::SeqCst);
        if let Some(token) = self.held.swap(None).and_then(|held| held.value().cloned()) {
            *self.former.lock() = Some(token);
        }
    }

    pub(super) fn forget_absence(&self) {
        self.held.rcu(|held| held.clone().filter(|held| !matches!(held.token, Token::Absent(_))));
    }

    fn note_challenge(&self) {
        self.challenged.store(true, Ordering::Relaxed);
        self.unneeded.store(false, Ordering::Relaxed);
    }

    /// Replaces `seen`, unless another request has done so already.
    async fn renew(self: &Arc<Self>, seen: Option<Arc<Held>>, cause: Cause) -> Result<Arc<Held>, Error> {
        let turn = self.renewing.clone().lock_owned().await;
        let refused = seen.as_ref().and_then(|seen| seen.value()).filter(|_| cause != Cause::Due).cloned();
        let is_newer = |held: &Arc<Held>| {
            !seen.as_ref().is_some_and(|seen| Arc::ptr_eq(seen, held))
                && (refused.is_none() || held.value() != refused.as_ref())
                && Instant::now() < held.until
        };
        if let Some(held) = self.held.load_full().filter(is_newer) {
            return Ok(held);
        }
        // A task of its own, since a cancelled call must not lose the only copy of a new refresh token.
        let bearer = self.clone();
        let renewal = self.tasks.spawn(async move {
            let changes = bearer.changes.load(Ordering::SeqCst);
            let held = Arc::new(
                bearer.source.obtain(&bearer.context, refused.filter(|_| cause == Cause::Rejected)).await,
            );
            bearer.hold(held.clone());
            // The account may have been disconnected since it was read.
            if bearer.changes.load(Ordering::SeqCst) != changes {
                bearer.forget();
            }
            drop(turn);
            held
        });
        renewal.await.map_err(|_| Error::unavailable("is shutting down"))
    }

    fn hold(&self, held: Arc<Held>) {
        if self.is_login() {
            let is_active = !matches!(held.token, Token::Absent(_));
            is_active.then(|| self.context.demand.note());
            self.context.login.set_active(is_active);
        }
        let before = self.held.swap(Some(held.clone()));
        if let Some(token) =
            before.as_ref().and_then(|before| before.value()).filter(|old| Some(*old) != held.value())
        {
            *self.former.lock() = Some(token.clone());
        }
    }
}

fn login_appeared() -> Error {
    Error::new(ErrorKind::SessionLost, "has begun to use its login")
}

//! Puts a token on each request, and renews it once however many requests wait.

use std::io;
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
use super::stored::{self, Stored};
use super::{discovery, grant};
use crate::net::{self, Client, Error, ErrorKind, Response, Target};
use crate::oauth::Challenge;
use crate::oauth::token::{self, Failure};
use crate::store::{Logins, Tokens};
use crate::wire::Rope;

/// How long a failure, or what the store held, is believed.
const RECHECK: Duration = Duration::from_secs(1);
const IDLE_RECHECK: Duration = Duration::from_secs(5);
const LONGEST_HOLD: Duration = Duration::from_secs(3600);
/// After the upstream has rejected a new token too, it causes no renewal for this long.
const PAUSE: Duration = Duration::from_secs(30);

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

pub(super) enum Source {
    /// The operator's.
    Login,
    /// The login or the key that one caller has stored. The store's feed says when it changes, so it is not polled.
    Account(Logins),
    ClientCredentials,
    /// With the caller's token that lasts longest.
    Exchange(Mutex<(Option<SystemTime>, SecretString)>),
}

struct Held {
    token: Token,
    until: Instant,
}

enum Token {
    Present(HeaderValue),
    /// There is no login, which matters only if the upstream asks for one.
    Absent(String),
    Failed(Error),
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

    fn logins(&self) -> Option<&Logins> {
        match &self.source {
            Source::Login => Some(&self.context.logins),
            Source::Account(logins) => Some(logins),
            _ => None,
        }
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
        headers: HeaderMap,
        body: Rope,
    ) -> Result<Response, Error> {
        let had_login = self.has_login();
        let mut held = match self.held.load_full() {
            Some(held) if Instant::now() < held.until => held,
            stale => self.renew(stale, Cause::Due).await?,
        };
        let mut is_repeat = false;
        loop {
            let mut headers = headers.clone();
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
            let response = client.send(method.clone(), target, headers, body.clone()).await?;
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
            } else if !is_repeat && (rejected || self.logins().is_some()) {
                let sent = held;
                let cause = if rejected { Cause::Rejected } else { Cause::Refused };
                held = self.renew(Some(sent.clone()), cause).await?;
                is_repeat = true;
                if matches!(held.token, Token::Failed(_))
                    || held.value().is_some_and(|new| Some(new) != sent.value())
                {
                    continue;
                }
            }
            return Err(self.refusal(&held, missing).await);
        }
    }

    /// An upstream that needed no token so far has answered 401.
    pub async fn surprised(self: &Arc<Self>) -> Error {
        self.note_challenge();
        match self.renew(self.held.load_full(), Cause::Due).await {
            Ok(held) if held.value().is_some() => login_appeared(),
            Ok(held) => self.refusal(&held, None).await,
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
            let held = Arc::new(bearer.obtain(refused.filter(|_| cause == Cause::Rejected)).await);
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

    async fn obtain(&self, rejected: Option<HeaderValue>) -> Held {
        // A key cannot be renewed, so it stays in use until its owner replaces it.
        let rejected = rejected.as_ref().filter(|_| self.context.user_key().is_none());
        let rejected = rejected.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let (outcome, limit) = match &self.source {
            Source::Login => (stored::tokens(&self.context, &self.context.logins, rejected).await, RECHECK),
            Source::Account(logins) => (stored::tokens(&self.context, logins, rejected).await, LONGEST_HOLD),
            Source::ClientCredentials => {
                (grant::as_client(&self.context, None).await.map(Stored::Usable), LONGEST_HOLD)
            }
            Source::Exchange(subject) => {
                let subject = subject.lock().1.clone();
                (grant::as_client(&self.context, Some(&subject)).await.map(Stored::Usable), LONGEST_HOLD)
            }
        };
        let (token, hold) = match outcome {
            Ok(Stored::Usable(tokens)) => match token::fresh_for(&tokens) {
                Duration::ZERO => (self.present(&tokens), RECHECK),
                fresh_for => (self.present(&tokens), fresh_for.min(limit)),
            },
            Ok(Stored::Unreadable(error))
                if self.is_account() && error.kind() != io::ErrorKind::InvalidData =>
            {
                (self.failed(&format!("the stored login cannot be read ({error})").into()), RECHECK)
            }
            // Nothing is sent without a key, so no 401 would make the next request look for one.
            Ok(_) if self.context.user_key().is_some() => {
                (Token::Failed(self.login_error(unauthorized("needs your own API key"))), Duration::ZERO)
            }
            Ok(Stored::Absent(why)) => (Token::Absent(why.into()), limit),
            Ok(Stored::Unreadable(error)) => (
                Token::Absent(format!("{}, and the stored one cannot be read ({error})", stored::NO_LOGIN)),
                limit,
            ),
            Err(failure) => (self.failed(&failure), RECHECK),
        };
        Held { token, until: Instant::now() + hold }
    }

    fn present(&self, tokens: &Tokens) -> Token {
        let unfit = || self.failed(&"the token does not fit in a header".to_owned().into());
        let key = self.context.user_key().map(|key| key.value(&tokens.access));
        net::sensitive(key.unwrap_or_else(|| format!("Bearer {}", tokens.access)))
            .map_or_else(unfit, Token::Present)
    }

    fn failed(&self, failure: &Failure) -> Token {
        let whose = if matches!(self.source, Source::Exchange(_) | Source::Account(_)) {
            " for this caller"
        } else {
            ""
        };
        let detail = format!("has no token{whose}, because {failure}");
        Token::Failed(match failure {
            Failure::Refused(_) => self.login_error(unauthorized(detail)),
            Failure::Unfit(_) => Error::unavailable(detail).lasting(),
            Failure::Unavailable(_) => Error::unavailable(detail),
        })
    }

    /// Marks an error that a new login would mend, for whoever would have to make that login.
    fn login_error(&self, error: Error) -> Error {
        match self.source {
            Source::Login => Error { detail: self.context.login_advice(&error.detail), ..error },
            Source::Account(_) => Error { wants_account: true, ..error },
            _ => error,
        }
    }

    async fn refusal(&self, held: &Held, missing: Option<Vec<String>>) -> Error {
        let Some(scopes) = missing else {
            if self.is_login() && self.context.demand.is_open_question() {
                self.context.demand.note_if(Box::pin(discovery::is_offered(&self.context))).await;
            }
            let advise = |why: &str| self.login_error(unauthorized(format!("{why} (HTTP 401 Unauthorized)")));
            return match &held.token {
                Token::Failed(error) => error.clone(),
                Token::Absent(why) => advise(why),
                Token::Present(_) if self.context.user_key().is_some() => advise("refused your API key"),
                Token::Present(_) if self.logins().is_some() => advise("refused the stored login"),
                Token::Present(_) => Error::status(StatusCode::UNAUTHORIZED),
            };
        };
        let problem = format!("needs more scope ({:.200})", scopes.join(" "));
        if let Some(logins) = self.logins()
            && let Err(error) = stored::want_scopes(&self.context, logins, &scopes).await
        {
            tracing::warn!(upstream = &*self.context.upstream, %error, "cannot note the missing scopes");
        }
        let advice = if self.logins().is_some() { "" } else { ": add it to oauth.scopes" };
        self.login_error(Error::new(ErrorKind::Status(StatusCode::FORBIDDEN), problem + advice).lasting())
    }
}

impl Held {
    fn value(&self) -> Option<&HeaderValue> {
        if let Token::Present(value) = &self.token { Some(value) } else { None }
    }
}

fn login_appeared() -> Error {
    Error::new(ErrorKind::SessionLost, "has begun to use its login")
}

fn unauthorized(detail: impl Into<String>) -> Error {
    Error::new(ErrorKind::Status(StatusCode::UNAUTHORIZED), detail).lasting()
}

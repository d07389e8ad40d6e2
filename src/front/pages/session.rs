//! Who a browser has proved to be. The cookie holds the proof and no rights, so each request is judged afresh.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use http::header::SET_COOKIE;
use http::{HeaderMap, Response};
use maud::{Markup, html};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::layout::unavailable;
use super::request::PageRequest;
use super::{cookies, sign_in};
use crate::access::{AuthFailure, Caller, Proof};
use crate::front::body::{Body, Refusal};
use crate::login::{SignedIn, browser_caller};
use crate::store::{short_digest, unix_time};

const COOKIE: &str = "session";
/// Names the format of the cookie and of its record.
const USAGE: &str = "browser-session-1";
const SIGNED_OUT: &str = "none";
const LIFETIME: Duration = Duration::from_secs(3600);

pub struct Browser {
    pub caller: Arc<Caller>,
    /// For display.
    pub name: String,
    /// False for a browser that proves itself with each request, as by a client certificate.
    has_session: bool,
}

#[derive(Serialize, Deserialize)]
struct Session {
    caller: String,
    /// The time since 1970.
    started: Duration,
    credential: Credential,
}

#[derive(Serialize, Deserialize)]
enum Credential {
    KeyDigest([u8; 32]),
    /// The key of the record that holds a token, which may be too large for a cookie.
    Token(String),
    /// The provider of `[auth.login]` has vouched for it.
    Person,
}

/// The error is the sign-in page, which leads back to this URL.
pub async fn signed_in(request: &PageRequest) -> Result<Browser, Refusal> {
    if let Some(caller) = resume(request).await? {
        return Ok(Browser::new(request, caller, true));
    }
    let certificate = request.connection.remote.certificate.as_ref();
    match request.gateway().current().policy.identities.identify(&HeaderMap::new(), certificate) {
        Some(Ok(caller)) if !matches!(caller.proof, Proof::Nothing) => {
            Ok(Browser::new(request, caller, false))
        }
        _ => Err(sign_in::ask(request).into()),
    }
}

/// Adds the cookie to `response` by which its browser is `caller`.
pub async fn start(
    request: &PageRequest,
    caller: &Caller,
    response: &mut Response<Body>,
) -> Result<(), Refusal> {
    let gateway = request.gateway();
    let credential = match (&caller.proof, &caller.token) {
        (Proof::Key(digest), _) => Credential::KeyDigest(*digest),
        (_, token) => {
            let token = token.as_ref().map_or("", |token| token.expose_secret());
            let key = format!("{USAGE}:{}", short_digest(token));
            let sealed = gateway.sealer.encrypt(USAGE, &key, token.into()).map_err(unavailable)?;
            gateway.kv.set(&key, &sealed, Some(LIFETIME)).await.map_err(unavailable)?;
            Credential::Token(key)
        }
    };
    let session = Session { caller: caller.id.to_string(), started: unix_time(), credential };
    keep(request, &session, response)
}

/// The same for a person who has come back from the provider.
pub fn start_as_person(
    request: &PageRequest,
    person: SignedIn,
    response: &mut Response<Body>,
) -> Result<(), Refusal> {
    let started = Duration::from_millis(person.since);
    keep(request, &Session { caller: person.caller, started, credential: Credential::Person }, response)
}

fn keep(request: &PageRequest, session: &Session, response: &mut Response<Body>) -> Result<(), Refusal> {
    let session = serde_json::to_vec(session).map_err(unavailable)?;
    let sealed = request.gateway().sealer.encrypt(USAGE, COOKIE, session).map_err(unavailable)?;
    set_cookie(request, &BASE64.encode(sealed), LIFETIME, response);
    Ok(())
}

pub fn end(request: &PageRequest, response: &mut Response<Body>) {
    set_cookie(request, SIGNED_OUT, LIFETIME, response);
}

/// Such a person probably wants another account than the one that the provider remembers.
pub fn has_signed_out(request: &PageRequest) -> bool {
    cookies::get(request, COOKIE).is_some_and(|value| value == SIGNED_OUT)
}

fn set_cookie(request: &PageRequest, value: &str, lifetime: Duration, response: &mut Response<Body>) {
    if let Some(cookie) = cookies::set(request, COOKIE, value, Some(lifetime)) {
        response.headers_mut().append(SET_COOKIE, cookie);
    }
}

/// The caller of the browser's session, if it has one.
pub async fn resume(request: &PageRequest) -> Result<Option<Arc<Caller>>, Refusal> {
    let (gateway, snapshot) = (request.gateway(), request.gateway().snapshot());
    let open = |name: &str, sealed: &[u8]| gateway.sealer.decrypt_credential(USAGE, name, sealed, LIFETIME);
    let session = cookies::get(request, COOKIE)
        .and_then(|cookie| open(COOKIE, &BASE64.decode(cookie).ok()?))
        .and_then(|session| serde_json::from_slice::<Session>(&session).ok())
        .filter(|session| unix_time().saturating_sub(session.started) < LIFETIME);
    let Some(session) = session else { return Ok(None) };
    let identities = &snapshot.policy.identities;
    let judged = match &session.credential {
        _ if let Err(ban) = identities.admits(&session.caller, UNIX_EPOCH.checked_add(session.started)) => {
            Err(ban)
        }
        Credential::KeyDigest(digest) => {
            identities.by_key_digest(digest).map_err(|rejected| rejected.failure)
        }
        Credential::Person => {
            let since = session.started.as_millis() as u64;
            let caller =
                browser_caller(identities, &gateway.sealer, &gateway.sign_ins, &session.caller, since).await;
            caller.map_err(|error| unavailable(error.why))?.ok_or(AuthFailure::Missing)
        }
        Credential::Token(key) => {
            let token = gateway.kv.get(key).await.map_err(unavailable)?.and_then(|sealed| open(key, &sealed));
            identities.by_secret(&token.unwrap_or_default()).await.map_err(|rejected| rejected.failure)
        }
    };
    match judged {
        Err(failure @ AuthFailure::Unavailable) => Err(unavailable(failure.advice()).into()),
        judged => Ok(judged.ok().filter(|caller| *caller.id == session.caller)),
    }
}

impl Browser {
    fn new(request: &PageRequest, caller: Arc<Caller>, has_session: bool) -> Self {
        request.gateway().metrics.activity.meet(&caller);
        Self { name: caller.name().to_owned(), caller, has_session }
    }

    /// "Signed in as NAME" and "Sign out", for the foot of a page. After signing out, the browser goes to `return_to`.
    pub fn footer(&self, request: &PageRequest, return_to: &str) -> Markup {
        html! {
            @if self.has_session {
                form.account.muted method="post" action=(request.href(sign_in::SIGN_OUT)) {
                    (request.csrf_field())
                    input type="hidden" name=(sign_in::RETURN_TO) value=(return_to);
                    span { "Signed in as " strong { bdi { (self.name) } } } " " button.link { "Sign out" }
                }
            } @else if !self.caller.is_operator() {
                p.account.muted { "Signed in as " strong { bdi { (self.name) } } }
            }
        }
    }
}

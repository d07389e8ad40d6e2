//! Opens, finds and ends clients' sessions.
//!
//! The session id is a sealed token that holds all that never changes, so any gateway with the key can serve it,
//! also after a restart. A [`Session`] is what one gateway remembers besides.

use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::session::{Session, State, client_label};
use crate::access::Caller;
use crate::gateway::incoming::Incoming;
use crate::gateway::state::Core;
use crate::store::{Purpose, unix_time};
use crate::view::Declaration;
use crate::wire::json::{Json, Val};
use crate::wire::{Rope, RpcError, Vocabulary, code};

const LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// Proxies refuse headers of 8 KiB.
const MAX_TOKEN_BYTES: usize = 7000;
const MAX_SESSIONS: usize = 100_000;
/// How long an unused session stays: one that its token can restore, and one with a log level.
const KEPT_FOR: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(24 * 3600)];

/// Subscriptions hold upstream sessions, so they end this long after a client's last request or stream.
const SUBSCRIBED_FOR: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
struct Token {
    id: u128,
    #[serde(rename = "revision")]
    protocol_version: String,
    expires: u64,
    capabilities: Box<serde_json::value::RawValue>,
    #[serde(default, skip_serializing_if = "Declaration::names_nothing")]
    declared: Declaration,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<String>,
}

pub struct Sessions {
    pub(super) core: &'static Core,
    sessions: DashMap<Box<[u8]>, Arc<Session>, RandomState>,
    /// For clients that send no session id, one for each caller.
    sessionless: DashMap<Arc<str>, Arc<Session>, RandomState>,
    ended: Cache<u128, ()>,
}

pub(super) fn not_found() -> RpcError {
    RpcError::new(code::SESSION_NOT_FOUND, "Session not found. Start a new one with `initialize`.")
}

/// A 404 would tell the client that its session is over, which it may not be.
fn unverified() -> RpcError {
    let why = "This replica cannot verify the session until it has reached Redis. Try again shortly.";
    RpcError::new(code::BUSY, why)
}

impl Sessions {
    pub fn new(core: &'static Core) -> Self {
        Self {
            core,
            sessions: DashMap::default(),
            sessionless: DashMap::default(),
            ended: Cache::new(MAX_SESSIONS),
        }
    }

    /// The token of a new session, from the `params` of `initialize`. Nothing is remembered until a request brings it back.
    pub fn open(
        &self,
        incoming: &Incoming,
        protocol_version: &str,
        params: Val<'_>,
        declared: Declaration,
    ) -> Result<String, RpcError> {
        let capabilities = Rope::object(|kept| kept.copy(params.get("capabilities"), &[])).into_bytes();
        let capabilities = serde_json::from_slice(&capabilities)
            .map_err(|error| RpcError::invalid_params(error.to_string()))?;
        let expires = (unix_time() + LIFETIME).as_secs();
        let token = Token {
            id: fastrand::u128(..),
            protocol_version: protocol_version.to_owned(),
            expires,
            capabilities,
            declared,
            client: self.core.audit.as_ref().and_then(|_| client_label(params.get("clientInfo"))),
        };
        let sealed = self.core.sealer.seal(Purpose::Session, &[&incoming.caller.id], &token);
        if sealed.len() > MAX_TOKEN_BYTES && incoming.headers.is_some() {
            let why = "The capabilities and declarations of `initialize` may take 5 KB. Declare the skills with each request instead.";
            return Err(RpcError::invalid_params(why));
        }
        Ok(sealed)
    }

    /// The session that a message names, if it names one. Another caller's is not found.
    pub fn find(&self, incoming: &Incoming) -> Result<Option<Arc<Session>>, RpcError> {
        let Some(sealed) = incoming.named_session() else { return Ok(None) };
        let caller = &incoming.caller.id;
        if let Some(session) = self.sessions.get(sealed) {
            return if session.caller == *caller { Ok(Some(session.clone())) } else { Err(not_found()) };
        }

        let is_informed = self.core.sealer.informed.is_cancelled();
        let unknown = || if is_informed { not_found() } else { unverified() };
        let token: Token = self.core.sealer.open(Purpose::Session, &[caller], sealed).ok_or_else(unknown)?;
        if token.expires < unix_time().as_secs() || self.ended.contains_key(&token.id) {
            return Err(not_found());
        }
        // A forgotten log level is better than a refused client.
        for is_kept in [State::is_worth_keeping, State::is_waiting] {
            if self.sessions.len() >= MAX_SESSIONS {
                self.sessions
                    .retain(|_, session| Arc::strong_count(session) > 1 || is_kept(&session.state.lock()));
            }
        }
        if self.sessions.len() >= MAX_SESSIONS {
            return Err(RpcError::new(
                code::BUSY,
                format!("The gateway holds {MAX_SESSIONS} sessions, its limit. Try again later."),
            ));
        }
        let session = Session {
            id: Some(token.id),
            expires: token.expires,
            vocabulary: Vocabulary::of(token.protocol_version.as_bytes()),
            protocol_version: token.protocol_version,
            capabilities: Json::parse(token.capabilities.get().to_owned().into())?,
            declared: token.declared,
            client: token.client,
            ..Session::new(caller.clone())
        };
        Ok(Some(self.sessions.entry(sealed.into()).or_insert_with(|| Arc::new(session)).clone()))
    }

    pub fn sessionless(&self, caller: &Caller) -> Arc<Session> {
        self.sessionless
            .entry(caller.id.clone())
            .or_insert_with(|| Arc::new(Session::new(caller.id.clone())))
            .clone()
    }

    pub fn end(&self, session: &Session, incoming: &Incoming) {
        let Some(id) = session.id else { return };
        self.ended.insert(id, ());
        incoming.named_session().and_then(|sealed| self.sessions.remove(sealed));
        session.ended.cancel();
        *session.state.lock() = State::new();
        let policy = &self.core.current().policy;
        policy.upstreams().for_each(|upstream| upstream.end_client_session(&session.caller, id));
    }

    pub fn sweep(&self) {
        let now = unix_time().as_secs();
        let keep = |session: &mut Arc<Session>| {
            let mut state = session.state.lock();
            if Arc::strong_count(session) > 1 {
                state.last_used = Instant::now();
            }
            state.questions.retain(|_, answer| !answer.is_closed());
            if state.last_used.elapsed() > SUBSCRIBED_FOR {
                state.subscriptions.clear();
            }
            session.expires >= now
                && state.last_used.elapsed() < KEPT_FOR[usize::from(state.is_worth_keeping())]
        };
        self.sessions.retain(|_, session| keep(session));
        self.sessionless.retain(|_, session| keep(session));
    }

    /// Forgets the sessions that a withdrawn secret has signed.
    pub fn verify_again(&self) {
        self.sessions.retain(|sealed, session| {
            let opens =
                self.core.sealer.open::<Token>(Purpose::Session, &[&session.caller], sealed).is_some();
            if !opens {
                session.ended.cancel();
            }
            opens
        });
    }

    pub fn count(&self) -> usize {
        self.sessions.len()
    }

    pub fn clear(&self) {
        self.sessions.clear();
        self.sessionless.clear();
    }
}

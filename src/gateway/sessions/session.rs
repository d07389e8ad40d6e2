//! What one replica remembers of a client's session: its calls, its open questions and its subscriptions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::Inbox;
use crate::upstream::Answer;
use crate::view::Declaration;
use crate::wire::Vocabulary;
use crate::wire::json::{Json, Val};
use crate::wire::meta::LogLevel;

pub struct Session {
    /// Absent for the clients of one caller that send no session id.
    pub id: Option<u128>,
    pub(super) caller: Arc<str>,
    pub(super) expires: u64,
    /// As `initialize` agreed it. Empty where there is no id.
    pub protocol_version: String,
    pub vocabulary: Vocabulary,
    pub capabilities: Json,
    pub declared: Declaration,
    /// What its client calls itself. It is kept only for the audit log.
    pub client: Option<String>,
    /// What waits for its listening stream.
    pub inbox: Arc<Inbox>,
    pub ended: CancellationToken,
    /// The cluster's epoch in which this replica last caught up on the session.
    pub recalled_in: AtomicU64,
    pub state: Mutex<State>,
}

pub struct State {
    pub(super) last_used: Instant,
    log_level: Option<LogLevel>,
    next_call: u64,
    calls: foldhash::HashMap<u64, (Bytes, oneshot::Sender<()>)>,
    pub questions: HashMap<String, oneshot::Sender<Answer>>,
    pub subscriptions: HashMap<String, AbortOnDropHandle<()>>,
    /// Each waits for an account to be connected, to tell the client.
    pub awaited_accounts: VecDeque<AbortOnDropHandle<()>>,
    /// The lists as the client last heard of them.
    pub digests: Option<[u64; 3]>,
}

/// `NAME/VERSION`, from a `clientInfo`.
pub fn client_label(info: Val<'_>) -> Option<String> {
    let name = info.get("name").as_text().filter(|name| !name.is_empty())?;
    Some(match info.get("version").as_text() {
        Some(version) => format!("{name:.60}/{version:.30}"),
        None => format!("{name:.60}"),
    })
}

impl Session {
    pub(super) fn new(caller: Arc<str>) -> Self {
        Self {
            id: None,
            caller,
            expires: u64::MAX,
            protocol_version: String::new(),
            vocabulary: Vocabulary::FULL,
            capabilities: Json::default(),
            declared: Declaration::default(),
            client: None,
            inbox: Arc::default(),
            ended: CancellationToken::new(),
            recalled_in: AtomicU64::new(u64::MAX),
            state: Mutex::new(State::new()),
        }
    }

    pub fn log_level(&self) -> Option<LogLevel> {
        self.state.lock().log_level
    }

    pub fn set_log_level(&self, level: LogLevel) {
        self.state.lock().log_level = Some(level);
    }

    /// Ends when the client cancels the request `id`, or ends its session.
    pub async fn cancelled(&self, id: Val<'_>) {
        struct Registered<'a>(&'a Session, u64);
        impl Drop for Registered<'_> {
            fn drop(&mut self) {
                let mut state = self.0.state.lock();
                state.calls.remove(&self.1);
                state.last_used = Instant::now();
            }
        }
        let (cancel, cancelled) = oneshot::channel();
        let _registered = {
            let mut state = self.state.lock();
            state.next_call += 1;
            let call = state.next_call;
            state.calls.insert(call, (id.bytes(), cancel));
            Registered(self, call)
        };
        let _ = cancelled.await;
    }

    pub fn has_calls(&self) -> bool {
        !self.state.lock().calls.is_empty()
    }

    /// Returns whether there was such a call.
    pub fn cancel(&self, id: Val<'_>) -> bool {
        let mut state = self.state.lock();
        let named = state.calls.values().filter(|(known, _)| known == id.raw()).count();
        // Without a session, two calls with one id may be two clients'.
        if self.id.is_some() || named == 1 {
            state.calls.retain(|_, (known, _)| known != id.raw());
        }
        named > 0
    }

    /// Takes the client's answer to a question. Returns whether there was such a question.
    pub fn answer(&self, id: Val<'_>, answer: impl FnOnce() -> Answer) -> bool {
        let waiting = id.as_str().and_then(|id| self.state.lock().questions.remove(&*id));
        waiting.map(|waiting| drop(waiting.send(answer()))).is_some()
    }
}

impl State {
    pub(super) fn new() -> Self {
        let (calls, questions, subscriptions, awaited_accounts) = Default::default();
        Self {
            last_used: Instant::now(),
            log_level: None,
            next_call: 0,
            calls,
            questions,
            subscriptions,
            awaited_accounts,
            digests: None,
        }
    }

    pub(super) fn is_worth_keeping(&self) -> bool {
        self.log_level.is_some() || self.is_waiting()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.subscriptions.is_empty() || !self.questions.is_empty()
    }
}

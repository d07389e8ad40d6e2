//! What a kind of upstream does: list, call and probe.
//!
//! To add a kind, implement [`Backend`] in a folder of its own, and name it in `Upstream::new`. A backend makes one
//! attempt on one node, which it gets from the [`Failover`], and tells that node's breaker how the attempt went.
//! Retries and the schedule of probes are not its concern. Whatever it speaks upstream, it answers in MCP's shapes.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::call::{Call, Subscription};
use super::continuity::SessionRecord;
use super::credentials::Principal;
use super::error::Error;
use super::health::{Failover, NodeId};
use super::workspace::Requester;
use crate::config;
use crate::wire::json::Json;
use crate::wire::meta::LogLevel;
use crate::wire::{Message, Profile};

/// Dropping it cancels the work upstream.
pub type Pending<'a, T> = BoxFuture<'a, Result<T, Error>>;

pub trait Backend: Any + Send + Sync {
    /// Fails if the upstream cannot be asked at all.
    fn list<'a>(&'a self, failover: &'a mut Failover<'_>, reading: Reading) -> Pending<'a, Lists>;

    /// Reads the lists with a caller's own credentials. `None` for a kind that lists the same for everyone.
    fn list_for<'a>(&'a self, _: &'a mut Failover<'_>, _: &'a Principal<'a>) -> Pending<'a, Option<Lists>> {
        Box::pin(async { Ok(None) })
    }

    /// Takes in the lists that an earlier process saved, so that calls can come before any reading.
    fn recall(&self, _: &Lists) {}

    /// Waits for a list that was too slow for [`list`](Self::list). It is safe to cancel.
    fn late_lists(&self) -> BoxFuture<'_, Lists> {
        Box::pin(std::future::pending())
    }

    fn call<'a>(&'a self, failover: &'a mut Failover<'_>, call: &'a Call<'a>) -> Pending<'a, Reply>;

    /// Asks a node for a sign of life, with the gateway's own credentials.
    fn probe(&self, node: usize, limit: Duration) -> Pending<'_, ()>;

    /// What an operator is told that the upstream speaks.
    fn transport_name(&self) -> &'static str;

    /// Emits an acknowledgement and then updates. Returns the upstream's refusal, if it makes one.
    fn subscribe<'a>(&'a self, _: &'a mut Failover<'_>, _: &'a Subscription<'a>) -> Pending<'a, Message> {
        Box::pin(async { Err(Error::unavailable("sends no updates")) })
    }

    /// Absent for a kind that keeps nothing between requests.
    fn sessions(&self) -> Option<&dyn Sessions> {
        None
    }
}

/// What the catalog asks of one reading of the lists.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    /// Whether the last listing had any tools.
    pub had_tools: bool,
    pub opening: Opening,
}

/// What a reading does if the upstream has no open session or running child.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Opening {
    /// It opens one. A child then runs until it has been idle for `idle_timeout`.
    #[default]
    Lasting,
    /// It opens one. A child is stopped after the reading, unless a call has come for it.
    Brief,
    /// It reads nothing.
    Never,
}

/// Where a reading got its lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// From a session that has nothing of any caller's.
    Untouched,
    /// From a session whose resources may be the work of its calls or its roots.
    Used,
    /// No list was read, and the known ones stand.
    Unread,
}

/// One list's items, or why they cannot be read. `None` leaves the list as it was.
pub type News = Option<Result<Vec<Json>, Error>>;

/// What an upstream offers. Each list may fail or be late alone.
#[derive(Clone)]
pub struct Lists {
    pub profile: Arc<Profile>,
    pub origin: Origin,
    pub tools: News,
    /// How long the upstream says that its tools stay fresh.
    pub fresh_for: Option<Duration>,
    pub prompts: News,
    pub resources: News,
    pub templates: News,
    pub skills: News,
}

pub struct Reply {
    /// A result or a JSON-RPC error. A result may ask for input, or be a task.
    pub message: Message,
    /// The node that the next round should go to.
    pub node: Option<NodeId>,
    /// The session that served the call, if the upstream's kind has sessions.
    pub session: Option<Arc<dyn Session>>,
}

/// The sessions and processes of one upstream.
pub trait Sessions {
    fn count(&self) -> usize;

    /// Whether its child was stopped for being idle, so that only a request should start it again.
    fn is_resting(&self) -> bool;

    /// How often an idle stop has left its child with no copy. The next copy may be another version of the program.
    fn rests(&self) -> u64;

    /// Whether the upstream may remember a caller between requests.
    fn keeps_state(&self) -> bool;

    /// Whether the upstream must have a client's roots before a request.
    fn remembers_roots(&self) -> bool;

    /// The session that the next call of this client of this caller would run in, if it is open.
    fn serving_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>>;

    /// The session of this client of this caller, if it is open and serves no other caller.
    fn open_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>>;

    /// The same, if the catalog is not read on it either.
    fn private_session(&self, caller: &Arc<str>, client: &Requester) -> Option<Arc<dyn Session>>;

    /// Notes that a client has left its session, which then gives way to the same caller's next one.
    fn note_left(&self, caller: &Arc<str>, client: &Requester);

    /// Ends what belongs to a client session alone.
    fn end_client_session(&self, caller: &Arc<str>, client: u128);

    /// Ends the sessions of some callers, each as soon as no call holds it.
    fn end_sessions_of(&self, is_ended: &dyn Fn(&str) -> bool);

    /// The same for one caller, whose subscriptions in those sessions end at once.
    fn retire_sessions_of(&self, caller: &str);

    /// Hears that a node's breaker has opened or closed.
    fn note_health(&self, node: usize, is_up: bool);

    /// Ends sessions that have been idle for too long, and children that have hung.
    fn sweep(&self, config: &config::Upstream);

    /// Ends every session. The environment's tasks finish when the children have gone.
    fn close(&self);
}

/// One open session or process.
pub trait Session: Send + Sync {
    fn profile(&self) -> &Profile;

    fn is_lost(&self) -> bool;

    /// Absent if the server keeps no state in it.
    fn record(&self) -> Option<&Arc<SessionRecord>>;

    /// Sends a call on this session and no other, as a request about a task must be.
    fn call<'a>(&'a self, call: &'a Call<'a>) -> Pending<'a, Message>;

    /// Cancels a task in the background.
    fn cancel_task(self: Arc<Self>, id: String);

    /// Makes the server send log messages of this level and above, if it keeps a level for the session.
    fn want_logs(&self, level: LogLevel) -> BoxFuture<'_, ()>;

    /// The resources that the server lists in this session. Empty until a call or a notice may have changed them.
    fn own_resources(self: Arc<Self>) -> BoxFuture<'static, Arc<[Json]>>;
}

impl Lists {
    /// `news` is in the order of [`news`](Self::news).
    pub fn new(profile: Arc<Profile>, origin: Origin, news: [News; 5]) -> Self {
        let [tools, prompts, resources, templates, skills] = news;
        Self { profile, origin, tools, fresh_for: None, prompts, resources, templates, skills }
    }

    pub fn of_tools(profile: Arc<Profile>, tools: Vec<Json>) -> Self {
        let empty = Self::new(profile, Origin::Untouched, [const { Some(Ok(Vec::new())) }; 5]);
        Self { tools: Some(Ok(tools)), ..empty }
    }

    pub fn unchanged(profile: Arc<Profile>) -> Self {
        Self::new(profile, Origin::Unread, Default::default())
    }

    pub fn news(&self) -> [&News; 5] {
        [&self.tools, &self.prompts, &self.resources, &self.templates, &self.skills]
    }

    /// Whether any list has an item.
    pub fn has_items(&self) -> bool {
        self.news().into_iter().flatten().flatten().any(|items| !items.is_empty())
    }
}

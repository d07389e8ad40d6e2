//! Calls that span several requests of a modern client, and the `requestState` that ties those together.
//!
//! A modern upstream's own state is only sealed. A legacy upstream's call stays alive, parked, so its tool runs once.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::job::Job;
use super::notices::Recipient;
use super::parking::{NotFound, Parking};
use super::questions::check_question;
use crate::cluster::ReplicaId;
use crate::gateway::request::{Output, Request, Target};
use crate::gateway::state::Handle;
use crate::store::{Purpose, unix_time};
use crate::upstream::{NodeId, Question, Round};
use crate::wire::json::{Member, Val, quote, read_mended};
use crate::wire::{Message, Rope, RpcError};

/// Starts the key of a question that the gateway asks for itself. No upstream gets the answer.
pub(super) const OWN_QUESTION: &str = "toolcrib.";
const FREE_RETRIES: usize = 16;
/// How long a modern upstream's state is taken back. The upstream may allow less.
pub const STATE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct Rounds {
    /// Each call with the arguments that it was made with.
    pub parking: Parking<(Bytes, Parked)>,
    /// States that have been used. The first retry is part of a call that was charged already; a replay is not.
    spent: Cache<u64, ()>,
}

pub struct Parked {
    pub(super) job: Job,
    /// By the keys that the client knows them by.
    pub(super) questions: Vec<(String, Question)>,
}

/// How a request goes on from an earlier one. A first request is a first round.
pub enum Resumed {
    Parked(Parked),
    Round { round: Round, is_prepaid: bool },
}

/// Whether a request belongs to a call that was let through earlier.
#[derive(Clone, Copy)]
pub enum Continuation {
    /// The call is alive upstream.
    Parked,
    /// It has the arguments of the round before, whose state has not been used yet.
    NextRound,
    /// It has a state that covers nothing, or none.
    None,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    id: u64,
    expires: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    parked: bool,
    /// A digest of the arguments that were charged for, and how many retries that charge has covered.
    #[serde(default)]
    paid_for: (String, usize),
    /// The upstream's node that gave its state.
    #[serde(rename = "mark", default, skip_serializing_if = "Option::is_none")]
    node: Option<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upstream: Option<Box<RawValue>>,
    /// The replica that has the parked call, or knows whether the state has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replica: Option<ReplicaId>,
    /// The digest of the call that people agreed to, if any had to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    agreed: Option<String>,
}

impl Resumed {
    pub fn continuation(&self) -> Continuation {
        match self {
            Self::Parked(_) => Continuation::Parked,
            Self::Round { is_prepaid: true, .. } => Continuation::NextRound,
            Self::Round { .. } => Continuation::None,
        }
    }
}

impl Parked {
    /// Gives the upstream the answers that `request` brings, on which it may act at once.
    pub(super) fn answer(&mut self, request: &Request) {
        let responses = request.part(Message::input_responses);
        for (key, question) in self.questions.extract_if(.., |(key, _)| responses.get(key).exists()) {
            drop(question.answer.send(Ok(responses.get(&key).bytes())));
        }
    }
}

impl Default for Rounds {
    fn default() -> Self {
        Self { parking: Parking::default(), spent: Cache::new(100_000) }
    }
}

impl Rounds {
    pub(super) fn park(
        &self,
        request: &Request,
        target: &Target,
        parked: Parked,
    ) -> Result<Output, RpcError> {
        let (handle, state) = (&*target.handle, State { parked: true, ..State::new(request) });
        let mut recipient = Recipient::of_call(request, handle);
        recipient.knows_tasks = false;
        let is_answerable = |question: &Question| {
            check_question(request, handle, question.method, question.params.root()).is_ok()
        };
        let requests = Rope::object(|requests| {
            for (key, question) in parked.questions.iter().filter(|(_, question)| is_answerable(question)) {
                requests.key(key).fields(|asked| {
                    asked.key("method").string(question.method.as_str());
                    let given = question.params.root();
                    asked
                        .key("params")
                        .fields(|params| recipient.write_params(params, given, &["elicitationId"]));
                });
            }
        });
        let lifetime = handle.upstream().config().timeout.min(STATE_LIFETIME);
        let call = (target.given_arguments(request).bytes(), parked);
        self.parking.insert(state.id, &request.caller.id, lifetime, call)?;
        let sealed = quote(&state.seal(request, handle));
        Ok(Output::InputRequired(
            [("inputRequests", requests.into_pieces()), ("requestState", [sealed.into()].into())].into(),
        ))
    }

    /// Takes a parked call out of the parking. It gets its answers only when it is sent on.
    pub fn resume(&self, request: &Request, target: &Target) -> Result<Resumed, RpcError> {
        let (sealed, responses) =
            (request.part(Message::request_state), request.part(Message::input_responses));
        if responses.is_set()
            && !(responses.is_object() && responses.members().all(|member| member.value.is_object()))
        {
            return Err(RpcError::invalid_params("`params.inputResponses` must be an object of results."));
        }
        let is_own =
            |member: Member<'_>| member.key().as_str().is_some_and(|key| key.starts_with(OWN_QUESTION));
        // The gateway's own questions have no state. With one, such a key is that of another gateway upstream.
        let is_for_upstream = responses.is_set() && (sealed.is_set() || !responses.members().any(is_own));
        let mut round = Round { responses: is_for_upstream.then(|| responses.bytes()), ..Round::default() };
        if !sealed.is_set() {
            return Ok(Resumed::Round { round, is_prepaid: false });
        }

        let invalid = || {
            RpcError::invalid_params(
                "`requestState` is not valid for this request. Start the call again without it.",
            )
        };
        let state = State::open(request, &target.handle).ok_or_else(invalid)?;
        if !state.parked {
            round.node = state.node;
            round.state = state.upstream.map(|state| state.get().to_owned().into());
            let (arguments, retries) = &state.paid_for;
            let is_prepaid = state.replica == this_replica(request)
                && !self.spent.contains_key(&state.id)
                && *retries < FREE_RETRIES
                && *arguments == arguments_digest(request, target);
            self.spent.insert(state.id, ());
            return Ok(Resumed::Round { round, is_prepaid });
        }

        if state.replica != this_replica(request) {
            return Err(RpcError::invalid_params(
                "The replica of the gateway that held this call was lost, and the call with it. \
             Check its effect before you start it again.",
            ));
        }
        let given = target.given_arguments(request);
        let is_same = |first: &Bytes| {
            first == given.raw()
                || read_mended::<serde_json::Value>(first).unwrap_or_default() == given.to_value()
        };
        let (_, parked) = self.parking.take_if(state.id, |(first, _)| is_same(first)).map_err(|why| match why {
        NotFound::Differs => invalid(),
        NotFound::Gone => RpcError::invalid_params(
            "`requestState` has expired or was used already, and that call has ended. Check its effect before you \
             start it again.",
        ),
    })?;
        Ok(Resumed::Parked(parked))
    }

    /// Takes back the use of a prepaid state, when its retry was refused before it ran.
    pub fn refund(&self, request: &Request, handle: &Handle, was_prepaid: bool) {
        State::open(request, handle)
            .filter(|_| was_prepaid)
            .inspect(|state| _ = self.spent.remove(&state.id));
    }
}

/// A modern upstream's `requestState`, made good for this caller and this tool alone.
pub(super) fn seal_upstream_state(request: &Request, target: &Target, upstream: Val<'_>) -> String {
    let retries = State::open(request, &target.handle).map_or(0, |state| state.paid_for.1 + 1);
    let state = State {
        node: request.sent.node(),
        paid_for: (arguments_digest(request, target), retries),
        upstream: serde_json::from_slice(upstream.raw()).ok(),
        ..State::new(request)
    };
    state.seal(request, &target.handle)
}

/// The replica that a request goes on from.
pub fn holder(request: &Request, handle: &Handle) -> Option<ReplicaId> {
    State::open(request, handle)?.replica
}

/// The digest of the call that people agreed to, in the round that a request goes on from.
pub fn agreed_call(request: &Request, handle: &Handle) -> Option<String> {
    State::open(request, handle)?.agreed
}

impl State {
    fn new(request: &Request) -> Self {
        let expires = (unix_time() + STATE_LIFETIME).as_secs();
        let agreed = request.notes.lock().checks.as_ref().and_then(|checks| checks.agreed.clone());
        Self { id: fastrand::u64(..), expires, replica: this_replica(request), agreed, ..Self::default() }
    }

    fn seal(&self, request: &Request, handle: &Handle) -> String {
        bound(request, handle, |binding| request.core.sealer.seal(Purpose::RequestState, binding, self))
    }

    fn open(request: &Request, handle: &Handle) -> Option<Self> {
        let token = request.part(Message::request_state).as_str()?;
        let open =
            |binding: &[&str]| request.core.sealer.open(Purpose::RequestState, binding, token.as_bytes());
        bound(request, handle, open).filter(|state: &Self| state.expires >= unix_time().as_secs())
    }
}

fn this_replica(request: &Request) -> Option<ReplicaId> {
    request.core.cluster.get().map(|cluster| cluster.id)
}

fn bound<T>(request: &Request, handle: &Handle, with: impl FnOnce(&[&str]) -> T) -> T {
    let identity = handle.upstream().identity(request.principal());
    with(&[&request.caller.id, &identity, handle.upstream_name(), handle.method.as_str(), &handle.subject])
}

/// Of the parsed value, since a client may write the same arguments differently when it retries.
fn arguments_digest(request: &Request, target: &Target) -> String {
    hex::encode(&digest(&SHA256, target.arguments(request).to_value().to_string().as_bytes()).as_ref()[..16])
}

//! Calls that span several requests of a modern client, and the `requestState` that ties those together.
//!
//! A modern upstream's own state is only sealed. A legacy upstream's call stays alive, parked, so its tool runs once.

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use dashmap::DashMap;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::Reply;
use super::job::{Job, check_question};
use super::relay::{Listener, write_params};
use super::request::Request;
use super::route::Call;
use crate::cluster::ReplicaId;
use crate::store::{Purpose, unix_time};
use crate::telemetry::Outcome;
use crate::upstream::{NodeId, Question, Round};
use crate::wire::json::Val;
use crate::wire::{RpcError, code};

const MAX_PARKED: usize = 10_000;
const MAX_PARKED_BY_ONE_CALLER: usize = 1000;
const FREE_RETRIES: usize = 16;
/// How long a modern upstream's state is taken back. The upstream may allow less.
const STATE_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(super) struct Parked {
    pub job: Job,
    /// By the keys that the client knows them by.
    pub questions: Vec<(String, Question)>,
}

pub(super) struct Parking {
    calls: DashMap<u64, Place>,
    /// States that have been used. The first retry is part of a call that was charged already; a replay is not.
    spent: Cache<u64, ()>,
}

struct Place {
    /// Locked only because a job is not `Sync`.
    parked: parking_lot::Mutex<Parked>,
    request: Arc<Request>,
    expires: Instant,
}

pub(super) enum Resumed {
    Parked(Parked),
    Round { round: Round, paid: bool },
}

#[derive(Serialize, Deserialize)]
struct State {
    id: u64,
    expires: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    parked: bool,
    /// A digest of the arguments that were charged for, and how many retries that charge has covered.
    #[serde(default)]
    paid_for: (String, usize),
    /// The upstream's replica that gave its state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    mark: Option<NodeId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    upstream: Option<Box<RawValue>>,
    /// The one that has the parked call, or knows whether the state has been used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replica: Option<ReplicaId>,
}

pub(super) fn park(request: &Arc<Request>, call: &Call, parked: Parked) -> Result<Reply, RpcError> {
    let calls = &request.gateway.parking.calls;
    let own = || calls.iter().filter(|place| place.request.caller.id == request.caller.id).count();
    if calls.len() >= MAX_PARKED
        || (calls.len() >= MAX_PARKED_BY_ONE_CALLER && own() >= MAX_PARKED_BY_ONE_CALLER)
    {
        let why = format!(
            "Too many calls wait for answers ({MAX_PARKED_BY_ONE_CALLER} for one caller, {MAX_PARKED} in all), so this one was cancelled."
        );
        return Err(RpcError::new(code::BUSY, why));
    }
    let lifetime = call.server.upstream.config().timeout.min(STATE_LIFETIME);
    let state = State {
        id: fastrand::u64(..),
        expires: (unix_time() + STATE_LIFETIME).as_secs(),
        mark: None,
        parked: true,
        paid_for: Default::default(),
        upstream: None,
        replica: this_replica(request),
    };
    let reply = request.result_of_type("input_required", |result| {
        result.key("inputRequests").fields(|requests| {
            let answerable = |question: &Question| {
                check_question(request, call, question.method, question.params.root()).is_ok()
            };
            for (key, question) in parked.questions.iter().filter(|(_, question)| answerable(question)) {
                requests.key(key).fields(|asked| {
                    asked.key("method").string(question.method.as_str());
                    let listener = Listener { knows_tasks: false, ..Listener::of(request, call) };
                    asked.key("params").fields(|params| {
                        write_params(&listener, params, question.params.root(), &["elicitationId"])
                    });
                });
            }
        });
        result.key("requestState").string(&seal(request, call, &state));
    });
    calls.insert(
        state.id,
        Place { parked: parked.into(), request: request.clone(), expires: Instant::now() + lifetime },
    );
    Ok(Reply { outcome: Outcome::InputRequired, ..reply })
}

/// A modern upstream's `requestState`, made good for this caller and this tool alone.
pub(super) fn seal_upstream_state(request: &Request, call: &Call, upstream: Val<'_>) -> String {
    let upstream = serde_json::from_slice(upstream.raw()).ok();
    seal(
        request,
        call,
        &State {
            id: fastrand::u64(..),
            expires: (unix_time() + STATE_LIFETIME).as_secs(),
            mark: request.mark(),
            parked: false,
            paid_for: (
                arguments_digest(request, call),
                open(request, call).map_or(0, |state| state.paid_for.1 + 1),
            ),
            upstream,
            replica: this_replica(request),
        },
    )
}

/// How a request goes on from an earlier one, if it does. A parked call is given its answers.
pub(super) fn resume(request: &Request, call: &Call) -> Result<Resumed, RpcError> {
    let (sealed, responses) = (request.params().get("requestState"), request.params().get("inputResponses"));
    if responses.is_set()
        && !(responses.is_object() && responses.members().all(|member| member.value.is_object()))
    {
        return Err(RpcError::invalid_params("`params.inputResponses` must be an object of results."));
    }
    let mut round = Round { responses: responses.is_set().then(|| responses.bytes()), ..Round::default() };
    if !sealed.is_set() {
        return Ok(Resumed::Round { round, paid: false });
    }

    let invalid = || {
        RpcError::invalid_params(
            "`requestState` is not valid for this request. Start the call again without it.",
        )
    };
    let state = open(request, call).ok_or_else(invalid)?;
    let parking = &request.gateway.parking;
    if !state.parked {
        round.node = state.mark;
        round.state = state.upstream.map(|state| state.get().to_owned().into());
        let (arguments, retries) = &state.paid_for;
        let paid = state.replica == this_replica(request)
            && !parking.spent.contains_key(&state.id)
            && *retries < FREE_RETRIES
            && *arguments == arguments_digest(request, call);
        parking.spent.insert(state.id, ());
        return Ok(Resumed::Round { round, paid });
    }

    if state.replica != this_replica(request) {
        return Err(RpcError::invalid_params(
            "The replica of the gateway that held this call was lost, and the call with it. \
             Check its effect before you start it again.",
        ));
    }
    let same_arguments = |place: &Place| {
        let [first, now] = [&*place.request, request].map(|request| call.given_arguments(request));
        first.raw() == now.raw() || first.to_value() == now.to_value()
    };
    let Some((_, place)) = parking.calls.remove_if(&state.id, |_, place| same_arguments(place)) else {
        let gone = "`requestState` has expired or was used already, and that call has ended. Check its effect before you start it again.";
        return Err(if parking.calls.contains_key(&state.id) {
            invalid()
        } else {
            RpcError::invalid_params(gone)
        });
    };
    let mut parked = place.parked.into_inner();
    for (key, question) in parked.questions.extract_if(.., |(key, _)| responses.get(key).exists()) {
        drop(question.answer.send(Ok(responses.get(&key).bytes())));
    }
    Ok(Resumed::Parked(parked))
}

/// The replica that a request goes on from.
pub(super) fn holder(request: &Request, call: &Call) -> Option<ReplicaId> {
    open(request, call)?.replica
}

fn this_replica(request: &Request) -> Option<ReplicaId> {
    request.gateway.cluster.get().map(|cluster| cluster.id)
}

/// Takes back the use of a prepaid state, when its retry was refused before it ran.
pub(super) fn refund(request: &Request, call: &Call) {
    open(request, call).inspect(|state| _ = request.gateway.parking.spent.remove(&state.id));
}

fn seal(request: &Request, call: &Call, state: &State) -> String {
    bound(request, call, |binding| request.gateway.sealer.seal(Purpose::RequestState, binding, state))
}

fn open(request: &Request, call: &Call) -> Option<State> {
    let token = request.params().get("requestState").as_str()?;
    let state: State = bound(request, call, |binding| {
        request.gateway.sealer.open(Purpose::RequestState, binding, token.as_bytes())
    })?;
    (state.expires >= unix_time().as_secs()).then_some(state)
}

fn bound<T>(request: &Request, call: &Call, with: impl FnOnce(&[&str]) -> T) -> T {
    let identity = call.server.upstream.identity(request.principal());
    with(&[&request.caller.id, &identity, call.upstream_name(), call.method.as_str(), &call.subject])
}

/// Of the parsed value, since a client may write the same arguments differently when it retries.
fn arguments_digest(request: &Request, call: &Call) -> String {
    hex::encode(&digest(&SHA256, call.arguments(request).to_value().to_string().as_bytes()).as_ref()[..16])
}

impl Default for Parking {
    fn default() -> Self {
        Self { calls: DashMap::new(), spent: Cache::new(100_000) }
    }
}

impl Parking {
    /// Dropping a job cancels its call upstream.
    pub fn sweep(&self) {
        self.calls.retain(|_, place| place.expires > Instant::now());
    }

    pub fn len(&self) -> usize {
        self.calls.len()
    }

    pub fn clear(&self) {
        self.calls.clear();
    }
}

//! The stages of a call, as a tower service.

use std::ops::ControlFlow;
use std::task::{Context, Poll};

use tower::Service;

use super::limits::Limiter;
use super::{arguments, pins, stand_in};
use crate::access::Permits;
use crate::gateway::approvals::{self, Ticket};
use crate::gateway::bridge::{self, Bridge, Resumed};
use crate::gateway::builtin::BuiltIns;
use crate::gateway::forwarding::{self, Destination};
use crate::gateway::request::{
    CallError, CallService, Callee, Out, Output, Pending, Questions, Reply, Request, Target, ToolCall,
};
use crate::gateway::resources::Links;
use crate::gateway::semantic_search::SemanticSearch;
use crate::gateway::state::Core;
use crate::gateway::stored_results::StoredResults;
use crate::gateway::{hooks, record, resolve};
use crate::generator::boxed;
use crate::store::Results;

/// The state of the stages.
pub struct CallPath {
    pub search: SemanticSearch,
    pub stored: StoredResults,
    pub limiter: Limiter,
    pub bridge: Bridge,
    pub links: Links,
}

impl<'a> Service<ToolCall<'a>> for &'static CallPath {
    type Response = Output;
    type Error = CallError;
    type Future = Pending<'a>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CallError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall<'a>) -> Pending<'a> {
        boxed(|| self.run(call))
    }
}

impl CallService for &'static CallPath {}

impl CallPath {
    pub fn new(core: &'static Core, results: Results) -> Self {
        Self {
            search: SemanticSearch::new(core),
            stored: StoredResults(results),
            limiter: Limiter::new(core),
            bridge: Bridge::default(),
            links: Links::default(),
        }
    }

    /// What most calls never need is boxed, so that their future stays small.
    async fn run(
        &'static self,
        ToolCall { request, out, callee }: ToolCall<'_>,
    ) -> Result<Output, CallError> {
        // Resolve: find the tool in the caller's view. A built-in tool answers itself, or enters this path again.
        let mut target = match callee {
            Callee::Resolved(target) => target,
            Callee::Named(name) => {
                let scope = resolve::scope(request).await?;
                if let Some(tool) = scope.view.built_in(scope.directory()).find(|tool| tool.name() == name) {
                    let built_ins =
                        BuiltIns { links: &self.links, stored: &self.stored, search: &self.search };
                    return Box::pin(built_ins.call(tool, self, request, scope, out)).await;
                }
                resolve::listed_tool(request, &scope, &name)?
            }
        };
        note(request, &target);

        // Connect: the upstream lists its tools only to an account, and the caller may have none yet.
        if target.handle.is_stand_in {
            return Box::pin(stand_in::call(self, request, &target.handle, out)).await;
        }

        // Forward: another replica may hold the session or the parked call. It then runs all the stages itself.
        if request.core.cluster.get().is_some()
            && let Some(reply) = Box::pin(forward(request, &target, out)).await?
        {
            return Ok(Output::Encoded(reply));
        }

        // Expand: put stored results into the arguments, and give those the names that the upstream knows.
        let takes_references = request.adapter.takes_references();
        if takes_references && target.handle.rewrites_arguments {
            Box::pin(arguments::expand(&self.stored, request, &mut target)).await?;
        }

        // Check: apply the roles' rules to the arguments.
        arguments::check(request, &target)?;

        // Verify: a pinned tool whose upstream may have changed unseen waits for a new list.
        if target.handle.server.awaits_check() && target.handle.tool.is_some() {
            Box::pin(pins::verify(request, &target)).await?;
        }

        // Hook: the operator's services may deny the call or replace its arguments. Nothing changes them after this.
        let mut guarded = None;
        if target.guards.is_some() {
            Box::pin(hooks::check_call(request, &mut target)).await?;
            arguments::check(request, &target)?;
            guarded = Some(Box::new(target.clone()));
        }

        // Approve: people agree to exactly these arguments. A later round of a call has been approved already.
        let (resumed, mut ticket) = (self.bridge.rounds.resume(request, &target)?, None);
        if guarded.is_some() {
            match Box::pin(approvals::obtain(request, &target, resumed.continuation(), out)).await? {
                ControlFlow::Continue(given) => ticket = given,
                ControlFlow::Break(question) => return Ok(question),
            }
        }

        // Charge: count the call against the limits. A parked call has paid, and still holds its permits.
        let permits = match resumed {
            Resumed::Parked(_) => Permits::default(),
            Resumed::Round { is_prepaid, .. } => {
                let refund = |_: &_| self.bridge.rounds.refund(request, &target.handle, is_prepaid);
                self.limiter.charge(request, &target, is_prepaid).await.inspect_err(refund)?
            }
        };

        // Record: a call that may change something is written down first, so that a crash cannot hide it.
        if request.core.audit.is_some() {
            Box::pin(record::before_sending(request, &target)).await?;
        }

        // Send: use the approval up, call the upstream, and carry its notices and questions to the client.
        if let Some(ticket) = &ticket {
            Box::pin(ticket.spend(request)).await?;
        }
        let (target, mut reply) = match self.bridge.send(request, target, resumed, permits, out).await {
            Ok(Output::Upstream(target, reply)) => (target, reply),
            Ok(other) => return Ok(other),
            Err(error) => return Err(Box::pin(conclude_failure(request, guarded, ticket, error)).await),
        };

        // Hook: the same services may withhold or replace the result, before any of it is stored.
        if guarded.is_some() {
            reply = Box::pin(hooks::check_result(request, &target, reply)).await?;
        }
        if !takes_references {
            return Ok(Output::Upstream(target, reply));
        }

        // Shorten: make the result's URIs readable through the gateway, and store its large parts.
        reply = self.links.show_uris(request, &target.handle, reply);
        if target.handle.stores_results {
            reply = Box::pin(self.stored.shorten(request, &target.handle, reply)).await;
        }
        Ok(Output::Upstream(target, reply))
    }
}

/// Tells the record of the request where the call goes. The record is written when the request ends.
fn note(request: &Request, target: &Target) {
    let mut notes = request.notes.lock();
    notes.tool.clone_from(&target.handle.counters);
    notes.upstream = request.core.records_requests().then(|| target.handle.upstream_name().clone());
}

async fn conclude_failure(
    request: &Request,
    guarded: Option<Box<Target>>,
    ticket: Option<Ticket>,
    error: CallError,
) -> CallError {
    if let Some(ticket) = ticket {
        ticket.give_back(request, &error).await;
    }
    match guarded {
        Some(target) => hooks::check_error(request, &target, error).await,
        None => error,
    }
}

async fn forward(request: &Request, target: &Target, out: &Out) -> Result<Option<Reply>, CallError> {
    // A question for a client that takes no events on this request goes on its listening stream.
    let may_need_stream = request.adapter.questions() == Questions::AsRequests
        && !request.streams
        && request.capabilities().0.members().next().is_some();
    let needs_home = may_need_stream || target.handle.upstream().keeps_state();
    forwarding::forward(
        request,
        Destination { holder: bridge::holder(request, &target.handle), needs_home },
        out,
    )
    .await
}

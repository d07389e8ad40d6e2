//! Finds the upstream that owns what a request names, within the request's view.

mod missing;

use std::sync::Arc;

pub(super) use missing::{Missing, unlisted};

use super::dispatch::Record;
use super::request::{Request, Scope};
use super::{Reply, built_in, resources};
use crate::access::Conditions;
use crate::catalog::{Name, Server, Tool};
use crate::telemetry::Outcome;
use crate::upstream::{self, NodeId, Profile};
use crate::view::{Lookup, unknown};
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Revision, RpcError};

pub(super) enum Routed {
    Call(Call),
    Answered(Reply),
}

/// A request on its way to an upstream.
#[derive(Clone)]
pub(super) struct Call {
    pub server: Server,
    pub method: Method,
    /// The name, URI or task id, as the upstream knows it.
    pub subject: Arc<str>,
    pub tool: Option<Arc<Tool>>,
    /// The groups whose budgets it draws on.
    pub groups: Arc<[String]>,
    /// What the caller's roles demand of its arguments.
    pub conditions: Option<Arc<Conditions>>,
    /// Whether it came through `call_tool`.
    pub wrapped: bool,
    /// Whether `results.inline_limit` is set.
    pub by_reference: bool,
    /// Its arguments, where stored results have been put into them.
    pub expanded: Option<Arc<Json>>,
    /// The upstream's replica that holds its task.
    pub needs: Option<NodeId>,
}

impl Call {
    pub fn new(scope: &Scope, server: usize, method: Method, subject: Arc<str>) -> Self {
        let groups = [scope.directory().catalog.server_name(server).to_string()].into();
        Self::in_groups(scope, server, method, subject, groups)
    }

    pub fn of_tool(scope: &Scope, index: usize, record: &mut Record<'_>) -> Self {
        let directory = scope.directory();
        let (tool, groups) = (&directory.catalog.tools[index], directory.budget_groups[index].clone());
        record.tool = Some(scope.snapshot.counters[index].clone());
        let mut call =
            Self::in_groups(scope, tool.name.server, Method::CallTool, tool.name.own.clone(), groups);
        call.tool = Some(tool.clone());
        call.conditions = directory.conditions(&record.request.caller.grant, index).map(Arc::new);
        call
    }

    fn in_groups(
        scope: &Scope,
        server: usize,
        method: Method,
        subject: Arc<str>,
        groups: Arc<[String]>,
    ) -> Self {
        let directory = scope.directory();
        Self {
            server: directory.catalog.servers[server].clone(),
            method,
            subject,
            tool: None,
            groups,
            conditions: None,
            wrapped: false,
            by_reference: directory.by_reference,
            expanded: None,
            needs: None,
        }
    }

    /// As the upstream gets them.
    pub fn arguments<'a>(&'a self, request: &'a Request) -> Val<'a> {
        self.expanded.as_ref().map_or_else(|| self.given_arguments(request), |expanded| expanded.root())
    }

    pub fn given_arguments<'a>(&self, request: &'a Request) -> Val<'a> {
        let arguments = request.params().get("arguments");
        if self.wrapped { arguments.get("arguments") } else { arguments }
    }

    /// Whether the client knows of any task behind this call. It does not where the gateway runs the task.
    pub fn client_knows_task(&self, request: &Request) -> bool {
        self.method != Method::CallTool || request.params().get("task").is_set()
    }

    pub fn upstream_name(&self) -> &Arc<str> {
        self.server.upstream.name()
    }
}

pub(super) async fn tool(
    request: &Arc<Request>,
    scope: Scope,
    record: &mut Record<'_>,
) -> Result<Routed, RpcError> {
    let (name, directory, view) = (request.text("name")?, scope.directory(), &scope.view);
    let arguments = request.params().get("arguments");
    if arguments.is_set() && !arguments.is_object() {
        return Err(RpcError::invalid_params("`params.arguments` must be an object."));
    }
    if let Some(tool) = view.built_in(directory).find(|tool| tool.name() == name) {
        return Box::pin(built_in::call(request, scope, tool, record)).await;
    }
    let Some(index) = view.find_tool(directory, &view.tools, &name) else {
        if let Some(upstream) = directory.silent_owner(&request.caller.grant, &name) {
            let advice =
                upstream::Error::unavailable("has not answered since the gateway started").advice(upstream);
            return Ok(Routed::Answered(request.tool_error(Outcome::Failed, &advice)));
        }
        let missing = Missing::new(request, &scope, &name, Lookup::Listed).counted(&scope, record);
        return Ok(Routed::Answered(request.unknown_tool(&missing.error).because(missing.reason)));
    };
    let call = Call::of_tool(&scope, index, record);
    if let Some(headers) = request.headers.as_ref().filter(|_| request.modern) {
        directory.catalog.tools[index]
            .offer
            .header_params
            .iter()
            .try_for_each(|param| param.check(headers, arguments))?;
    }
    Ok(Routed::Call(call))
}

pub(super) fn prompt(request: &Request, scope: Scope) -> Result<Routed, RpcError> {
    let name = find_prompt(&scope, &request.text("name")?)?;
    Ok(Routed::Call(Call::new(&scope, name.server, Method::GetPrompt, name.own.clone())))
}

pub(super) fn completion(request: &Request, scope: Scope) -> Result<Routed, RpcError> {
    let (reference, catalog) = (request.params().get("ref"), &scope.directory().catalog);
    Message::check_keys(reference, &["type", "name", "uri"])?;
    let (server, subject) = match (reference.get("name").as_str(), reference.get("uri").as_str()) {
        (Some(name), _) if reference.get("type").is("ref/prompt") => {
            find_prompt(&scope, &name).map(|name| (name.server, name.own.clone()))?
        }
        (_, Some(uri)) if reference.get("type").is("ref/resource") => {
            match scope
                .view
                .templates
                .ones()
                .map(|index| &catalog.templates[index])
                .find(|template| template.shown == uri)
            {
                Some(template) => (template.server, template.uri.as_str().into()),
                None => resources::owner(request, &scope, &uri)
                    .map(|(server, uri)| (server, uri.into()))
                    .map_err(|error| RpcError::invalid_params(error.message))?,
            }
        }
        _ => return Err(RpcError::invalid_params("`params.ref` must name a prompt or a resource template.")),
    };
    let call = Call::new(&scope, server, Method::Complete, subject);
    // The capability to say so came only in 2025-03-26.
    let completes =
        |profile: &Profile| profile.has("completions") || profile.revision == Revision::V2024_11_05;
    Ok(match call.server.profile().is_some_and(completes) {
        true => Routed::Call(call),
        false => {
            Routed::Answered(request.result(|result| _ = result.key("completion").raw(r#"{"values":[]}"#)))
        }
    })
}

fn find_prompt<'a>(scope: &'a Scope, name: &str) -> Result<&'a Name, RpcError> {
    let (catalog, visible) = (&scope.directory().catalog, &scope.view.prompts);
    let found = catalog
        .prompt(name)
        .filter(|prompt| visible.contains(*prompt))
        .map(|prompt| &catalog.prompts[prompt].name);
    found.ok_or_else(|| {
        unknown("prompt", name, visible.ones().map(|prompt| catalog.prompts[prompt].name.shown.as_str()))
    })
}

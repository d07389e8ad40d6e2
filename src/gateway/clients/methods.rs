//! The methods that both eras of MCP have.

use std::future::ready;
use std::sync::Arc;

use bytes::Bytes;

use crate::access::ItemKind;
use crate::catalog::Name;
use crate::gateway::bridge::find_task;
use crate::gateway::forwarding::{Destination, forward};
use crate::gateway::parts::Gateway;
use crate::gateway::request::{CallError, CallService, Callee, Out, Output, Pending, Request, Target};
use crate::gateway::resolve;
use crate::gateway::resources::{self, Found, Links};
use crate::gateway::state::{Handle, Scope};
use crate::upstream::Profile;
use crate::view::{List, unknown};
use crate::wire::{Message, Method, Revision, RpcError, code};

pub fn run<'a>(gateway: &'static Gateway, request: &'a Arc<Request>, out: &'a Out) -> Pending<'a> {
    if request.method != Method::CallTool {
        return Box::pin(run_other(gateway, request, out));
    }
    let arguments = request.arguments();
    match request.name().map_or_else(|| request.text("name"), Ok) {
        Ok(_) if !arguments.is_object() && arguments.is_set() => {
            fail(RpcError::invalid_params("`params.arguments` must be an object."))
        }
        Ok(name) => gateway.calls.enter(request, out, Callee::Named(name)),
        Err(error) => fail(error),
    }
}

async fn run_other(
    gateway: &'static Gateway,
    request: &Arc<Request>,
    out: &Out,
) -> Result<Output, CallError> {
    let links = &gateway.calls.links;
    resolve::await_ready(request).await?;
    if request.method == Method::ListResources
        && has_resources_in_sessions(request)
        && let Some(reply) = Box::pin(forward(request, Destination::HOME, out)).await?
    {
        return Ok(Output::Encoded(reply));
    }
    let scope = resolve::scope(request).await?;
    let found = match request.method {
        Method::ListTools => {
            check_cursor(request)?;
            let directory = scope.directory();
            // A saved listing may be corrected before the client has opened its stream.
            if let Some(session) = request.session.as_ref().filter(|session| session.id.is_some()) {
                let listed = scope.view.digests(directory);
                session.state.lock().digests.get_or_insert(listed);
            }
            let hosts_apps = || request.capabilities().has_apps();
            let tools = scope.view.tool_list(directory, request.adapter.takes_any_output(), hosts_apps);
            request.core.metrics.count_list(tools.iter().map(Bytes::len).sum(), directory.catalog_bytes);
            Found::Own(Output::cacheable("tools", tools.clone()))
        }
        Method::ListPrompts => list(request, &scope, "prompts", List::Prompts)?,
        Method::ListTemplates => {
            let (key, own) = ("resourceTemplates", resources::own_templates(request, &scope));
            let shared = list(request, &scope, key, List::Templates)?;
            own.map_or(shared, |own| Found::Own(Output::cacheable(key, own.into_pieces())))
        }
        Method::ListSkills => list(request, &scope, "skills", List::Skills)?,
        Method::ListResources => {
            let shared = list(request, &scope, "resources", List::Resources)?;
            let own = Box::pin(resources::own_list(links, request, &scope)).await;
            own.map_or(shared, |own| Found::Own(Output::cacheable("resources", own.into_pieces())))
        }
        Method::GetPrompt => {
            let name = find_prompt(&scope, &request.text("name")?)?;
            Found::Upstream(Handle::new(scope.directory(), name.server, Method::GetPrompt, name.own.clone()))
        }
        Method::ReadResource => {
            match Box::pin(resources::read(links, &gateway.calls.stored, request, &scope)).await {
                Err(error)
                    if error.code == code::RESOURCE_NOT_FOUND && has_resources_in_sessions(request) =>
                {
                    drop(scope);
                    let reply = Box::pin(forward(request, Destination::HOME, out)).await?;
                    return reply.map(Output::Encoded).ok_or(error.into());
                }
                found => found?,
            }
        }
        Method::Complete => completion(links, request, &scope)?,
        Method::GetTask | Method::TaskResult | Method::UpdateTask | Method::CancelTask => {
            Found::Upstream(find_task(request, &scope)?)
        }
        Method::GetSkill => resources::get_skill(links, request, &scope)?,
        Method::ReadDirectory => resources::read_directory(links, request, &scope)?,
        _ => return Err(not_found(request).into()),
    };
    drop(scope);
    match found {
        Found::Own(output) => Ok(output),
        Found::Upstream(handle) => {
            gateway.calls.enter(request, out, Callee::Resolved(Target::new(handle))).await
        }
    }
}

/// The entry point at which another replica takes an MCP message.
pub const ENTRY: &str = "Message";

pub fn for_replica(request: &Request) -> Option<(&'static str, Bytes)> {
    Some((ENTRY, request.message()?.root().bytes()))
}

pub fn fail<'a>(error: RpcError) -> Pending<'a> {
    Box::pin(ready(Err(error.into())))
}

pub fn not_found(request: &Request) -> RpcError {
    let method = request.part(Message::method_name);
    RpcError::new(
        code::METHOD_NOT_FOUND,
        format!("Method not found: {:.100}.", method.as_str().unwrap_or_default()),
    )
}

/// Whether the caller's home may know of resources that this replica does not.
fn has_resources_in_sessions(request: &Request) -> bool {
    request.core.cluster.get().is_some()
        && request.core.current().directory.catalog.servers.iter().any(|server| {
            server.upstream.keeps_state() && server.profile().is_some_and(|profile| profile.has("resources"))
        })
}

fn list(request: &Request, scope: &Scope, key: &'static str, list: List) -> Result<Found, RpcError> {
    check_cursor(request)?;
    Ok(Found::Own(Output::cacheable(key, [scope.view.list(scope.directory(), list).clone()])))
}

fn check_cursor(request: &Request) -> Result<(), RpcError> {
    let cursor = request.params().get("cursor");
    if cursor.is_set() && !cursor.is("") {
        return Err(RpcError::invalid_params("Invalid cursor: every list here is one page."));
    }
    Ok(())
}

fn completion(links: &Links, request: &Request, scope: &Scope) -> Result<Found, RpcError> {
    let (reference, catalog) = (request.part(Message::reference), &scope.directory().catalog);
    Message::check_keys(reference, &["type", "name", "uri"])?;
    let (server, subject) = match (reference.get("name").as_str(), reference.get("uri").as_str()) {
        (Some(name), _) if reference.get("type").is("ref/prompt") => {
            find_prompt(scope, &name).map(|name| (name.server, name.own.clone()))?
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
                None => links
                    .owner(request, scope, &uri)
                    .map(|(server, uri)| (server, uri.into()))
                    .map_err(|error| RpcError::invalid_params(error.message))?,
            }
        }
        _ => return Err(RpcError::invalid_params("`params.ref` must name a prompt or a resource template.")),
    };
    let handle = Handle::new(scope.directory(), server, Method::Complete, subject);
    // The capability to say so came only in 2025-03-26.
    let completes =
        |profile: &Profile| profile.has("completions") || profile.revision == Revision::V2024_11_05;
    Ok(match handle.server.profile().is_some_and(completes) {
        true => Found::Upstream(handle),
        false => Found::Own(Output::own([("completion", r#"{"values":[]}"#.into())])),
    })
}

fn find_prompt<'a>(scope: &'a Scope, name: &str) -> Result<&'a Name, RpcError> {
    let (catalog, visible) = (&scope.directory().catalog, &scope.view.prompts);
    let found = catalog
        .prompt(name)
        .filter(|prompt| visible.contains(*prompt))
        .map(|prompt| &catalog.prompts[prompt].name);
    found.ok_or_else(|| match scope.directory().absent_owner(&scope.view.grant, ItemKind::Prompt, name) {
        Some(absent) => RpcError::internal(absent.advice()),
        None => {
            unknown("prompt", name, visible.ones().map(|prompt| catalog.prompts[prompt].name.shown.as_str()))
        }
    })
}

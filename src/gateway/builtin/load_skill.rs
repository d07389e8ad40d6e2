//! `load_skill`: a skill's instructions with its tools, or one of its files.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::json;

use super::arguments::{optional, required};
use super::definitions::definitions;
use crate::catalog::Resource;
use crate::gateway::request::{
    CallError, CallService, Callee, ErrorKind, Given, Out, Output, Request, Target,
};
use crate::gateway::resolve::unlisted;
use crate::gateway::resources::{self, Links};
use crate::gateway::state::{Handle, Scope};
use crate::view::skills::Skill;
use crate::view::{Lookup, SkillEntry, leaves_folder};
use crate::wire::{Method, RpcError};

/// Where the asked file is.
enum Source {
    Instructions(String),
    Disk(Arc<Skill>, String),
    /// With the URI as the caller knows it.
    Upstream(Handle, String),
}

pub async fn call(
    calls: impl CallService,
    links: &Links,
    request: &Arc<Request>,
    scope: Scope,
    out: &Out,
) -> Result<Output, CallError> {
    let (source, appendix) = plan(links, request, scope).map_err(CallError::advice)?;
    let contents = match source {
        Source::Instructions(text) => json!({ "text": text }),
        Source::Disk(skill, path) => resources::read_file(skill, path)
            .await
            .map_err(|why| CallError::advice(RpcError::invalid_params(why)))?,
        Source::Upstream(handle, uri) => {
            let missing = || CallError::advice(resources::not_found(&uri));
            let read = Callee::Resolved(Target { given: Given::Nothing, ..Target::new(handle) });
            match calls.enter(request, out, read).await {
                Ok(Output::Upstream(_, reply)) if !reply.result_type().is("input_required") => {
                    reply.result().get("contents").items().next().ok_or_else(missing)?.to_value()
                }
                Err(error) if error.kind == ErrorKind::Relayed => return Err(CallError::advice(error.rpc)),
                // A question for the client, or the whole answer from another replica.
                other => return other,
            }
        }
    };
    Ok(Output::content(&match contents["text"].as_str() {
        Some(text) => json!([{ "type": "text", "text": format!("{text}{appendix}") }]),
        None => json!([{ "type": "resource", "resource": contents }]),
    }))
}

/// Where to read, and what follows the text. It takes the scope, so that no wait for the file holds an old catalog.
fn plan(links: &Links, request: &Request, scope: Scope) -> Result<(Source, String), RpcError> {
    let (entry, file) = find(request, &scope)?;
    let (source, files) = match (entry.remote.map(|index| &scope.directory().catalog.skills[index]), &file) {
        (None, None) => (
            Source::Instructions(entry.skill.instructions().to_owned()),
            entry.skill.files().iter().map(|file| file.path.clone()).collect(),
        ),
        (None, Some(path)) => (Source::Disk(entry.skill.clone(), path.clone()), Vec::new()),
        (Some(remote), _) => {
            let files = remote_files(remote, &entry.name, file.as_deref())?;
            let uri = format!("{}/{}", remote.shown, file.as_deref().unwrap_or("SKILL.md"));
            (Source::Upstream(links.handle(request, &scope, Method::ReadResource, &uri)?, uri), files)
        }
    };
    let mut appendix = String::new();
    if file.is_none() {
        let others: Vec<String> = files.into_iter().filter(|path| path != "SKILL.md").collect();
        if !others.is_empty() {
            appendix =
                format!("\n\nFiles of this skill (read one with load_skill's `file`): {}", others.join(", "));
        }
        write_tools(&mut appendix, request, &scope, entry);
    }
    Ok((source, appendix))
}

/// The skill and the file that the arguments name.
fn find<'a>(request: &Request, scope: &'a Scope) -> Result<(&'a SkillEntry, Option<String>), RpcError> {
    let (name, directory) = (required(request.arguments(), "name")?, scope.directory());
    let readable = |skill: &usize| directory.decide_skill(&request.caller.grant, *skill).is_allowed();
    let known =
        || (0..directory.skills.len()).filter(readable).map(|skill| directory.skills[skill].name.as_str());
    let skill = directory.skill(&name).filter(readable).ok_or_else(|| unlisted("skill", &name, known()))?;
    let file = optional(request.arguments(), "file")?.map(|file| file.trim_start_matches("./").to_owned());
    Ok((&directory.skills[skill], file))
}

/// The files of an upstream's skill, among which `wanted` must be.
fn remote_files(skill: &Resource, name: &str, wanted: Option<&str>) -> Result<Vec<String>, RpcError> {
    let uris =
        skill.definition.root().get("resources").items().filter_map(|file| file.get("uri").as_string());
    let files: Vec<String> = uris
        .filter_map(|uri| Some(uri.strip_prefix(&skill.uri)?.trim_start_matches('/').to_owned()))
        .collect();
    // A skill with no list of files makes them as they are asked for.
    let has =
        |path: &str| files.iter().any(|file| file == path) || (files.is_empty() && !leaves_folder(path));
    match wanted.filter(|path| !has(path)) {
        Some(path) => {
            Err(RpcError::invalid_params(format!("the skill {name:?} has no file \"{path:.200}\"")))
        }
        None => Ok(files),
    }
}

/// All that a model needs to call a skill's tools, and what to do if they are not enough.
fn write_tools(text: &mut String, request: &Request, scope: &Scope, skill: &SkillEntry) {
    let (directory, view) = (scope.directory(), &scope.view);
    let all = skill.resolution.tools.iter().map(|(tool, _)| *tool);
    let tools: Vec<usize> = all.clone().filter(|tool| view.reach.contains(*tool)).collect();
    let cut: Vec<usize> = all.filter(|tool| view.is_cut_from_reach(directory, *tool)).collect();
    let first = cut.first().map(|tool| view.tool_name(directory, *tool));
    if let Some(outside) =
        first.and_then(|name| view.outside(directory, request.declaration(), name, Lookup::BuiltIn))
    {
        let _ = write!(text, "\n\nThis view lacks {} of the skill's tools. {}", cut.len(), outside.advice);
    }
    if tools.is_empty() {
        return text.push_str("\n\nNo tools come with this skill. If it needs one, search with find_tools.");
    }
    let _ = write!(
        text,
        "\n\nUse the tool names below, however the skill spells them. If it needs another tool, search with find_tools.\n\
         Tools of this skill (run them with call_tool):\n{}",
        String::from_utf8_lossy(&definitions(request, scope, &tools).into_bytes())
    );
}

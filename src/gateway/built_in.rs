//! The tools of `search=true`: an index, then a definition, then files. They reach only what the view allows.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::dispatch::Record;
use super::job::{self, Failure};
use super::request::{Request, Scope};
use super::route::{Call, Missing, Routed, unlisted};
use super::{Reply, checks, find, references, resources, skills};
use crate::generator::Step;
use crate::upstream::Round;
use crate::view::built_in::BuiltIn;
use crate::view::{Lookup, SkillEntry, leaves_folder};
use crate::wire::json::Val;
use crate::wire::{Method, Rope, RpcError};

const MAX_NAMES: usize = 100;

pub(super) async fn call(
    request: &Arc<Request>,
    scope: Scope,
    tool: BuiltIn,
    record: &mut Record<'_>,
) -> Result<Routed, RpcError> {
    let arguments = request.params().get("arguments");
    let routed = match tool {
        BuiltIn::FindTools => Box::pin(find::find(request, &scope, arguments)).await.map(Routed::Answered),
        BuiltIn::DescribeTools => describe(request, &scope, arguments).map(Routed::Answered),
        BuiltIn::CallTool | BuiltIn::CallReadTool => {
            wrap(request, &scope, arguments, tool == BuiltIn::CallReadTool, record)
        }
        BuiltIn::ReadResult => references::read_part(request, arguments).await.map(Routed::Answered),
        BuiltIn::LoadSkill => load_skill(request, &scope, arguments).await.map(Routed::Answered),
    };
    Ok(routed.unwrap_or_else(|error| Routed::Answered(request.tool_refusal(&error))))
}

fn wrap(
    request: &Request,
    scope: &Scope,
    arguments: Val<'_>,
    read_only: bool,
    record: &mut Record<'_>,
) -> Result<Routed, RpcError> {
    let name = required(arguments, "name")?;
    if scope.view.built_in(scope.directory()).any(|tool| tool.name() == name) {
        return Err(RpcError::invalid_params(format!("{name} is in your list of tools. Call it directly.")));
    }
    let Some(tool) = reach(scope, &name) else {
        let missing = Missing::new(request, scope, &name, Lookup::BuiltIn).counted(scope, record);
        return Ok(Routed::Answered(request.tool_refusal(&missing.error).because(missing.reason)));
    };
    check_strays(arguments, &["arguments"], "name")?;
    let inner = arguments.get("arguments");
    if inner.is_set() && !inner.is_object() {
        return Err(RpcError::invalid_params("`arguments` must be a JSON object, not a string or a list."));
    }
    let call = Call { wrapped: true, ..Call::of_tool(scope, tool, record) };
    if read_only && !scope.directory().catalog.tools[tool].offer.read_only {
        return Err(RpcError::invalid_params(format!(
            "{name} is not read-only, so it did not run. Use call_tool."
        )));
    }
    Ok(Routed::Call(call))
}

fn reach(scope: &Scope, name: &str) -> Option<usize> {
    scope.view.find_tool(scope.directory(), &scope.view.reach, name)
}

fn describe(request: &Request, scope: &Scope, arguments: Val<'_>) -> Result<Reply, RpcError> {
    let names = arguments.get("names");
    let names: Vec<String> =
        names.items().chain([names]).filter_map(Val::as_string).take(MAX_NAMES + 1).collect();
    if !(1..=MAX_NAMES).contains(&names.len()) {
        return Err(RpcError::invalid_params(format!(
            "`names` must be a list of 1 to {MAX_NAMES} tool names."
        )));
    }
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for name in &names {
        match reach(scope, name) {
            Some(tool) if found.contains(&tool) => {}
            Some(tool) => found.push(tool),
            None => missing.push(Missing::new(request, scope, name, Lookup::BuiltIn)),
        }
    }
    let errors: Vec<&str> = missing.iter().map(|missing| missing.error.message.as_str()).collect();
    if let Some(first) = missing.first().filter(|_| found.is_empty()) {
        return Ok(request
            .tool_refusal(&RpcError::invalid_params(errors.join("\n")))
            .because(&*first.reason));
    }
    let structured = Rope::object(|out| {
        out.key("tools").append(definitions(request, scope, &found));
        if !errors.is_empty() {
            out.key("errors").json(&errors);
        }
    });
    Ok(answer(request, &String::from_utf8_lossy(&structured.clone().into_bytes()), structured))
}

async fn load_skill(request: &Arc<Request>, scope: &Scope, arguments: Val<'_>) -> Result<Reply, RpcError> {
    let (name, directory) = (required(arguments, "name")?, scope.directory());
    let readable = |skill: &usize| directory.decide_skill(&request.caller.grant, *skill).is_allowed();
    let known =
        || (0..directory.skills.len()).filter(readable).map(|skill| directory.skills[skill].name.as_str());
    let entry = &directory.skills
        [directory.skill(&name).filter(readable).ok_or_else(|| unlisted("skill", &name, known()))?];
    let file = optional(arguments, "file")?.map(|file| file.trim_start_matches("./").to_owned());

    let (contents, files) = match (entry.remote.map(|index| &directory.catalog.skills[index]), &file) {
        (None, None) => (
            json!({ "text": entry.skill.instructions() }),
            entry.skill.files().iter().map(|file| file.path.clone()).collect(),
        ),
        (None, Some(path)) => (
            skills::read_file(entry.skill.clone(), path.clone()).await.map_err(RpcError::invalid_params)?,
            Vec::new(),
        ),
        (Some(remote), _) => {
            let uris = remote
                .definition
                .root()
                .get("resources")
                .items()
                .filter_map(|file| file.get("uri").as_string());
            let files: Vec<String> = uris
                .filter_map(|uri| Some(uri.strip_prefix(&remote.uri)?.trim_start_matches('/').to_owned()))
                .collect();
            // A skill with no list of files makes them as they are asked for.
            let has = |path: &String| files.contains(path) || (files.is_empty() && !leaves_folder(path));
            if let Some(path) = file.as_ref().filter(|path| !has(path)) {
                return Err(RpcError::invalid_params(format!(
                    "the skill {name:?} has no file \"{path:.200}\""
                )));
            }
            match read_remote(
                request,
                scope,
                &format!("{}/{}", remote.shown, file.as_deref().unwrap_or("SKILL.md")),
            )
            .await?
            {
                Ok(contents) => (contents, files),
                Err(refusal) => return Ok(refusal),
            }
        }
    };
    let mut text = match contents["text"].as_str() {
        Some(text) => text.to_owned(),
        None => {
            return Ok(request.result(|result| {
                _ = result.key("content").json(&json!([{ "type": "resource", "resource": contents }]))
            }));
        }
    };
    if file.is_none() {
        let others: Vec<String> = files.into_iter().filter(|path| path != "SKILL.md").collect();
        if !others.is_empty() {
            let _ = write!(
                text,
                "\n\nFiles of this skill (read one with load_skill's `file`): {}",
                others.join(", ")
            );
        }
        write_tools(&mut text, request, scope, entry);
    }
    Ok(request.result(|result| _ = result.key("content").json(&json!([{ "type": "text", "text": text }]))))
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

/// The contents of a file of an upstream's skill, or a limit's refusal.
async fn read_remote(
    request: &Arc<Request>,
    scope: &Scope,
    uri: &str,
) -> Result<Result<Value, Reply>, RpcError> {
    let (server, own) = resources::owner(request, scope, uri)?;
    let call = Call::new(scope, server, Method::ReadResource, own.into());
    let permits = match checks::charge(request, &call, false).await {
        Ok(permits) => permits,
        Err(refusal) => return Ok(Err(*refusal)),
    };
    let mut job = job::start(request.clone(), call.clone(), Round::default(), permits);
    loop {
        match job.next().await {
            Step::Item(_) => {}
            Step::Done(Ok(reply)) => {
                let first = reply.result().get("contents").items().next();
                return first
                    .map(|contents| Ok(contents.to_value()))
                    .ok_or_else(|| resources::not_found(request, uri));
            }
            Step::Done(Err(Failure::Rpc(error))) => return Err(error),
            Step::Done(Err(Failure::Upstream(error))) => {
                return Err(RpcError::internal(error.advice(call.upstream_name())));
            }
        }
    }
}

/// These reach the model as text, where an icon would only cost tokens.
fn definitions(request: &Request, scope: &Scope, tools: &[usize]) -> Rope {
    let mut out = Rope::new();
    out.array(tools, |out, tool| {
        scope.directory().catalog.tools[*tool].write(
            out,
            request.modern,
            scope.view.presentation.get(tool),
            &[&["icons"], scope.directory().unlisted_keys()].concat(),
        );
    });
    out
}

pub(super) fn answer(request: &Request, text: &str, structured: Rope) -> Reply {
    request.result(|result| {
        result.key("content").json(&json!([{ "type": "text", "text": text }]));
        result.key("structuredContent").append(structured);
    })
}

/// Arguments under the wrong keys must not pass for none at all. Beside a `known` key, others are let be, since some
/// clients add their own.
pub(super) fn check_strays(arguments: Val<'_>, known: &[&str], besides: &str) -> Result<(), RpcError> {
    let is_known = |key: &str| known.contains(&key) || key == besides;
    match arguments.members().filter_map(|member| member.key().as_string()).find(|key| !is_known(key)) {
        Some(key) if !known.iter().any(|key| arguments.get(key).is_set()) => {
            Err(RpcError::invalid_params(format!(
                "`{key:.100}` is not an argument here, so nothing ran. Put its value in `{}`.",
                known.join("` or `")
            )))
        }
        _ => Ok(()),
    }
}

pub(super) fn optional(arguments: Val<'_>, key: &str) -> Result<Option<String>, RpcError> {
    match arguments.get(key) {
        value if !value.is_set() => Ok(None),
        value => {
            let text = value
                .as_string()
                .ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string.")))?;
            Ok(Some(text).filter(|text| !text.trim().is_empty()))
        }
    }
}

pub(super) fn required(arguments: Val<'_>, key: &str) -> Result<String, RpcError> {
    optional(arguments, key)?.ok_or_else(|| RpcError::invalid_params(format!("`{key}` is required.")))
}

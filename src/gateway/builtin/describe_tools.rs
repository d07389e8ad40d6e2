//! `describe_tools`: the full definitions of some tools.

use super::definitions::{answer, definitions};
use crate::gateway::request::{CallError, Output, Request};
use crate::gateway::resolve::Missing;
use crate::gateway::state::Scope;
use crate::view::Lookup;
use crate::wire::json::Val;
use crate::wire::{Rope, RpcError};

const MAX_NAMES: usize = 100;

pub fn call(request: &Request, scope: &Scope) -> Result<Output, CallError> {
    let names = request.arguments().get("names");
    let names: Vec<String> =
        names.items().chain([names]).filter_map(Val::as_string).take(MAX_NAMES + 1).collect();
    if !(1..=MAX_NAMES).contains(&names.len()) {
        let why = format!("`names` must be a list of 1 to {MAX_NAMES} tool names.");
        return Err(CallError::advice(RpcError::invalid_params(why)));
    }
    let (mut found, mut missing) = (Vec::new(), Vec::new());
    for name in &names {
        match scope.view.find_tool(scope.directory(), &scope.view.reach, name) {
            Some(tool) if found.contains(&tool) => {}
            Some(tool) => found.push(tool),
            None => missing.push(Missing::new(request, scope, name, Lookup::BuiltIn)),
        }
    }
    let errors: Vec<&str> = missing.iter().map(|missing| missing.error.message.as_str()).collect();
    if let Some(first) = missing.first().filter(|_| found.is_empty()) {
        return Err(CallError::advice(RpcError::invalid_params(errors.join("\n"))).because(&*first.reason));
    }
    let structured = Rope::object(|out| {
        out.key("tools").append(definitions(request, scope, &found));
        if !errors.is_empty() {
            out.key("errors").json(&errors);
        }
    })
    .into_bytes();
    Ok(answer(&String::from_utf8_lossy(&structured), structured.clone()))
}

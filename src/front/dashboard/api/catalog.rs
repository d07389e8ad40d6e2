//! The shared catalog: its tools, groups and skills, and the tools that it withholds.

use serde_json::{Value, json};

use super::callers::configured;
use crate::gateway::Snapshot;
use crate::view::Withheld;

/// Groups and skills refer to tools by their place in `tools`.
pub fn catalog(snapshot: &Snapshot) -> Value {
    let directory = &snapshot.directory;
    let tools = directory.catalog.tools.iter().enumerate().map(|(index, tool)| {
        json!({
            "name": tool.name.shown,
            "description": directory.description(index),
            "tokens": tool.tokens(),
            "read_only": tool.offer.read_only,
        })
    });
    let groups = directory.groups.iter().map(|group| {
        let changes = group.presentation.iter().map(|(tool, changed)| {
            let tokens = directory.tokens(*tool, Some(changed));
            json!({ "tool": tool, "name": changed.name, "description": changed.description, "tokens": tokens })
        });
        json!({
            "name": group.name,
            "description": group.description,
            "note": if group.written { "written" } else { "automatic" },
            "flag": null,
            "tools": group.tools,
            "changes": changes.collect::<Value>(),
            "unresolved": [],
        })
    });
    let skills = directory.skills.iter().map(|entry| {
        json!({
            "name": entry.name,
            "description": entry.skill.description,
            "note": null,
            "flag": entry.flag(&snapshot.policy.config),
            "tools": entry.resolution.tools.iter().map(|(tool, _)| *tool).collect::<Value>(),
            "changes": [],
            "unresolved": entry.resolution.unresolved,
        })
    });
    json!({
        "tools": tools.collect::<Value>(),
        "groups": groups.collect::<Value>(),
        "skills": skills.collect::<Value>(),
        "problems": snapshot.skill_problems,
        "callers": configured(&snapshot.policy).into_keys().collect::<Value>(),
    })
}

pub fn withheld(snapshot: &Snapshot) -> Value {
    let entry = |Withheld { upstream, name, reason, groups }: Withheld<'_>| {
        json!({
            "upstream": upstream,
            "name": name.own,
            "shown": name.shown,
            "description": offered_description(snapshot, upstream, &name.own),
            "groups": groups,
            "reason": reason,
            "diff": snapshot.pins.diff(upstream, &name.own),
        })
    };
    snapshot.directory.withheld(&snapshot.policy.config).into_iter().map(entry).collect()
}

/// From the listing before the pins had their say. A malformed definition is not kept, and so has none.
fn offered_description(snapshot: &Snapshot, upstream: &str, tool: &str) -> Option<String> {
    let listing = snapshot.policy.source(upstream)?.status().listing?;
    let at = listing.tools.binary_search_by(|offer| (*offer.name).cmp(tool)).ok()?;
    listing.tools[at].definition.root().get("description").as_string()
}

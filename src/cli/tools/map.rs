//! `toolcrib tools --toml`: a skill's tools as a table for the config.

use crate::cli::output::say;
use crate::config::Config;
use crate::view::{Declaration, Directory, SkillEntry, View};
use crate::wire::json::quote;

const SUGGESTIONS: usize = 5;
const QUERY_CHARS: usize = 500;
const COMMENT_CHARS: usize = 300;
const SUMMARY_CHARS: usize = 80;

/// A map holds for every caller, so it has all the skill's tools, also those that `view` hides.
pub fn print(
    directory: &Directory,
    config: &Config,
    (view, declared): (&View, &Declaration),
    entry: &SkillEntry,
) {
    let resolution = &entry.resolution;
    let shown = |tool: usize| quote(&directory.catalog.tools[tool].name.shown);
    say!("[skills.map.{}]", key(&entry.name));
    if config.skills.map.contains_key(&entry.name) {
        say!("# The config has this table already. Replace it.");
    }
    if let Some(flag) = entry.flag(config) {
        say!("{}", comment(&format!("This skill is {}: {}.", flag.kind, flag.reason)));
    }
    resolution.unresolved.iter().for_each(|sentence| say!("{}", comment(sentence)));
    if resolution.tools.is_empty() {
        say!("# An empty list says that the skill needs no tool. If it needs some, add their names from");
        say!(
            "# `toolcrib tools`, patterns such as \"PREFIX__*\", or `groups = [...]` from `toolcrib groups`."
        );
    }

    say!("tools = [");
    let mut tools: Vec<_> = resolution.tools.iter().collect();
    tools.sort_by_key(|(tool, _)| *tool);
    for (tool, reason) in tools {
        let hidden = directory.why_not_shown(view, declared, *tool);
        let hidden = hidden.map(|why| format!("not shown with these options ({why}); ")).unwrap_or_default();
        say!("  {}, {}", shown(*tool), comment(&format!("{hidden}{reason}")));
    }
    if resolution.tools.is_empty() {
        let query = format!("{} {:.QUERY_CHARS$}", entry.skill.name, entry.skill.description);
        let hits = directory.index.search(&query, SUGGESTIONS, |_| true);
        if !hits.is_empty() {
            say!("  # These share words with the skill's description, and may not fit:");
        }
        for hit in hits {
            let summary = format!("{:.SUMMARY_CHARS$}", directory.description(hit.tool));
            say!("  # {}, {}", shown(hit.tool), comment(&summary));
        }
    }
    say!("]\n");
}

/// A JSON string is a TOML string too, and always takes one line, as a key must.
fn key(name: &str) -> String {
    let is_bare = name.chars().all(|letter| letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-'));
    if is_bare { name.to_owned() } else { quote(name) }
}

/// On one line. `say!` spells out the other control characters, which TOML does not take in a comment.
fn comment(text: &str) -> String {
    format!("# {:.COMMENT_CHARS$}", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

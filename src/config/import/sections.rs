//! Tells toolcrib's top-level keys from a client's, in a file that has both.

use std::path::Path;

use serde_json::Value;

use super::{client, clients};
use crate::config::document::Table;
use crate::config::{json_schema, names};

/// Settings that show a TOML file to be Codex's, rather than toolcrib's with Codex's servers pasted in.
const CODEX_KEYS: [&str; 7] =
    ["model", "model_provider", "approval_policy", "sandbox_mode", "profiles", "projects", "features"];
const HOOKS: &str = "hooks";

/// Moves out what a client wrote, and leaves every key of toolcrib's. `notes` gets each key that could be either.
pub fn take_client_part(
    path: &Path,
    table: &mut Table,
    is_json: bool,
    notes: &mut Vec<String>,
) -> Option<Table> {
    if !is_json && !table.contains_key("mcp_servers") {
        return None;
    }
    let has = |keys: &[&str]| keys.iter().any(|key| table.contains_key(*key));
    let is_clients_file = is_json || has(&CODEX_KEYS);
    if !is_clients_file && has(&["upstreams", "include"]) {
        // The rest stays, so that a misplaced key is an error.
        return table.remove_entry("mcp_servers").map(|entry| Table::from_iter([entry]));
    }
    let sections = sections_of(path, table);
    let own: Table =
        own_keys(path, table, is_json).iter().filter_map(|key| table.remove_entry(key)).collect();
    let (schema, may_be_misplaced) = (json_schema(), !is_clients_file && !own.is_empty());
    let is_doubtful = |(key, value): &(&String, &Value)| {
        let is_named_alike = schema["properties"].get(*key).is_some() && !is_entry(value) && *key != HOOKS;
        (is_named_alike && !sections.contains(&key.as_str())) || (may_be_misplaced && *key != "mcp_servers")
    };
    for (key, _) in table.iter().filter(is_doubtful) {
        notes.push(format!("{key:?} is taken for the client's own setting, and is ignored"));
    }
    Some(std::mem::replace(table, own))
}

/// The keys of `table` that are toolcrib's, or are a typo away from that.
pub fn own_keys(path: &Path, table: &Table, is_json: bool) -> Vec<String> {
    // Gemini CLI, Codex and editors have these too. Such a section is toolcrib's only if it holds a setting of toolcrib's.
    let shared: &[&str] = if is_json { &["admin", "search", "skills"] } else { &["skills", "audio"] };
    let shared = [shared, sections_of(path, table)].concat();
    let schema = json_schema();
    let sections = || schema["properties"].as_object().into_iter().flat_map(Table::keys).map(String::as_str);
    let is_own = |key: &str, value: &Value| {
        // A plugin has its servers at the top level, under any name.
        if is_json && is_entry(value) {
            return false;
        }
        // A much longer name, such as `oauthAccount`, is no typo.
        let alike = sections().filter(|name| name.len().abs_diff(key.len()) <= 1);
        let Some(&name) = names::nearest(key, alike).first() else { return false };
        // Many clients have hooks of their own, as lists of commands, and `tools` is a typo away.
        if name == HOOKS {
            let mut entries = value.as_object().into_iter().flatten();
            return entries.any(|(_, hook)| ["url", "on"].iter().any(|setting| hook.get(setting).is_some()));
        }
        if shared.contains(&key) {
            let mut settings = schema["properties"][name]["properties"].as_object().into_iter().flatten();
            return settings.any(|(setting, _)| value.get(setting).is_some());
        }
        let is_server_list = is_json && super::fold_key(key) == "servers";
        !is_server_list && (name == key || name == "include" || value.is_object() || !is_json)
    };
    table.iter().filter(|(key, value)| is_own(key, value)).map(|(key, _)| key.clone()).collect()
}

/// Whether `value` is a server's entry, even a malformed one. No section of toolcrib's has these keys.
fn is_entry(value: &Value) -> bool {
    ["command", "args", "url"].iter().any(|key| value.get(key).is_some())
}

fn sections_of(path: &Path, table: &Table) -> &'static [&'static str] {
    clients::dialect_of(&client::original(path), table).sections
}

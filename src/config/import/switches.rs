//! Servers that a client has switched off somewhere other than in their own entry.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::client::{Client, Kind};
use crate::config::document::{self, Table};

#[derive(Default)]
pub(super) struct Switches(Vec<List>);

struct List {
    /// Why a server that it switches off is skipped.
    reason: String,
    names: Vec<String>,
    /// Whether it names the only servers that are on, and not those that are off.
    is_allowed: bool,
}

impl Switches {
    /// For the servers of `table`, which was read from `path`.
    pub fn read(path: &Path, table: &Table, client: &Client<'_>) -> Self {
        let mut switches = Self::default();
        switches.add_gemini_lists("", table);
        match client.kind {
            Kind::Gemini => switches.add_gemini_files(path, client),
            Kind::ClaudeCode => switches.add_claude_files(path, table, client),
            _ => {}
        }
        switches
    }

    /// Why the server called `name` is off, if it is.
    pub fn reason(&self, name: &str) -> Option<String> {
        let has =
            |list: &List| list.names.iter().any(|listed| listed.trim().eq_ignore_ascii_case(name.trim()));
        self.0.iter().find(|list| has(list) != list.is_allowed).map(|list| list.reason.clone())
    }

    /// A file that cannot be understood switches off every server that it could name.
    fn open(&mut self, path: &Path) -> Table {
        document::open_optional(path).unwrap_or_else(|fault| {
            let reason = format!("it may be disabled by {}: {fault}", path.display());
            self.0.push(List { reason, names: Vec::new(), is_allowed: true });
            Table::new()
        })
    }

    fn add(&mut self, place: String, names: Option<&Value>, is_allowed: bool) {
        if let Some(names) = names.and_then(Value::as_array) {
            let names = names.iter().filter_map(Value::as_str).map(str::to_owned).collect();
            self.0.push(List { reason: format!("it is disabled by {place}"), names, is_allowed });
        }
    }

    fn add_gemini_lists(&mut self, place: &str, settings: &Table) {
        for (key, is_allowed) in [("excluded", false), ("allowed", true)] {
            let names = settings.get("mcp").and_then(|mcp| mcp.get(key));
            self.add(format!("`mcp.{key}`{place}"), names, is_allowed);
        }
    }

    fn add_gemini_files(&mut self, path: &Path, client: &Client<'_>) {
        let home = client.scope.variables.get("GEMINI_CLI_HOME").filter(|home| !home.is_empty());
        let home = home.map(PathBuf::from).or_else(|| client.scope.home()).map(|home| home.join(".gemini"));
        let folders = home.iter().cloned().chain(client.project.map(|project| project.join(".gemini")));
        for other in folders.map(|folder| folder.join("settings.json")).filter(|other| other != path) {
            let settings = self.open(&other);
            self.add_gemini_lists(&format!(" in {}", other.display()), &settings);
        }
        for folder in home.as_deref().into_iter().chain(path.parent()) {
            let file = folder.join("mcp-server-enablement.json");
            let off = self.open(&file).into_iter().filter(|(_, state)| state["enabled"] == false);
            let names = off.map(|(name, _)| name).collect();
            self.add(file.display().to_string(), Some(&names), false);
        }
    }

    fn add_claude_files(&mut self, path: &Path, table: &Table, client: &Client<'_>) {
        if !path.ends_with(".mcp.json") {
            let names = project_settings(table, client.project).and_then(|all| all.get("disabledMcpServers"));
            return self.add("`disabledMcpServers`".to_owned(), names, false);
        }
        let custom = client.scope.variables.get("CLAUDE_CONFIG_DIR").map(PathBuf::from);
        let state = custom.clone().unwrap_or_else(|| client.scope.path("~")).join(".claude.json");
        let projects = self.open(&state);
        for key in ["disabledMcpServers", "disabledMcpjsonServers"] {
            let names = project_settings(&projects, client.project).and_then(|all| all.get(key));
            self.add(format!("`{key}` in {}", state.display()), names, false);
        }
        let user = custom.unwrap_or_else(|| client.scope.path("~/.claude")).join("settings.json");
        let folders = [client.scope.dir].into_iter().chain(client.project.filter(|_| client.is_user_wide));
        let local = folders.flat_map(|dir| {
            ["settings.json", "settings.local.json"].map(|name| dir.join(".claude").join(name))
        });
        for file in [user].into_iter().chain(local) {
            let (key, settings) = ("disabledMcpjsonServers", self.open(&file));
            self.add(format!("`{key}` in {}", file.display()), settings.get(key), false);
        }
    }
}

/// What `~/.claude.json` keeps for one project.
pub(super) fn project_settings<'t>(table: &'t Table, project: Option<&Path>) -> Option<&'t Table> {
    let mut projects = table.get("projects")?.as_object()?.iter();
    projects.find(|(folder, _)| Some(Path::new(folder)) == project)?.1.as_object()
}

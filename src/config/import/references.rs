//! Rewrites each client's references, such as `${workspaceFolder}`, into toolcrib's own.

use std::cell::Cell;
use std::path::{MAIN_SEPARATOR_STR, Path};

use super::client::{Client, Kind};
use crate::config::document::Table;
use crate::config::expand::{self, Piece};

const PROJECT_NAMES: [&str; 6] =
    ["workspaceFolder", "workspaceRoot", "workspaceFolderBasename", "cwd", "CLAUDE_PROJECT_DIR", "PWD"];

const NO_PROJECT: &str = "needs a project folder, and a user-wide file names none; run `toolcrib stdio` in the \
                          project, or set `cwd` for this server in an [upstreams] table";

/// The references of one server.
pub(super) struct References<'a> {
    pub client: Client<'a>,
    pub uses_project: Cell<bool>,
}

/// An argument, in which the server may expand references itself, from its own `env`.
#[derive(Clone, Copy)]
pub(super) struct Argument<'a> {
    pub env: &'a Table,
    /// The option whose value it is.
    pub flag: &'a str,
}

impl Argument<'_> {
    /// As in `sh -c` and `bash -lc`.
    fn is_script(&self) -> bool {
        matches!(self.flag, "-c" | "-lc" | "-ic" | "-ec")
    }
}

impl<'a> References<'a> {
    pub fn new(client: Client<'a>) -> Self {
        Self { client, uses_project: Cell::new(false) }
    }

    /// The project's folder, or else text that fails to expand and says why.
    pub fn project(&self) -> Result<&'a Path, String> {
        self.uses_project.set(true);
        self.client.project.ok_or_else(|| expand::refusal(NO_PROJECT))
    }

    /// `text` in toolcrib's syntax.
    pub fn rewrite(&self, text: &str, argument: Option<Argument<'_>>) -> String {
        expand::pieces(text)
            .map(|piece| match piece {
                Piece::Text(text) if self.client.kind == Kind::Gemini => self.unbraced(text, argument),
                Piece::Text(text) => expand::escape(text),
                Piece::Unclosed => expand::escape("${"),
                Piece::Reference(reference) => self
                    .reference(reference, argument)
                    .unwrap_or_else(|| format!("$${{{}}}", expand::escape(reference))),
            })
            .collect()
    }

    /// Gemini CLI also expands `$VAR`.
    fn unbraced(&self, text: &str, argument: Option<Argument<'_>>) -> String {
        if text == "${" {
            return expand::escape(text);
        }
        let mut parts = text.split('$');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |done, part| {
            let (name, rest) =
                part.split_at(part.find(|c| !expand::is_variable_char(c)).unwrap_or(part.len()));
            let is_reference = expand::variable(name).is_some() && !done.ends_with('$');
            match is_reference.then(|| self.reference(name, argument)).flatten() {
                Some(value) => format!("{done}{value}{rest}"),
                None => format!("{done}${part}"),
            }
        })
    }

    /// `None` for what reaches the server as it is written.
    fn reference(&self, reference: &str, argument: Option<Argument<'_>>) -> Option<String> {
        let variable = expand::variable(reference.trim_end());
        let name = variable.map_or(reference, |(name, _)| name);
        let is_plain = variable.is_some() && !reference.starts_with("env:");
        let is_for_server = |argument| is_plain && self.is_for_server(name, argument);
        if argument.is_some_and(|argument| argument.env.contains_key(name) && is_for_server(argument)) {
            return None;
        }
        if let Some(value) = self.predefined(name) {
            return Some(value);
        }
        if let Some((name, default)) = variable {
            // For these clients, a variable that is empty is set.
            let default =
                default.filter(|_| !(self.client.kind.expands_plain_names() && self.client.is_set(name)));
            let default = default.map(|default| format!(":-{default}")).unwrap_or_default();
            return (!argument.is_some_and(is_for_server)).then(|| format!("${{{name}{default}}}"));
        }
        match reference.split_once(':') {
            Some(("file", path)) => Some(format!("${{file:{}}}", self.client.scope.path(path).display())),
            Some(("input", id)) => Some(self.input(id)),
            Some((kind @ ("command" | "config" | "workspaceFolder"), _)) => {
                Some(expand::refusal(&format!("only the editor can resolve a `{kind}:` reference")))
            }
            Some(("env", name)) => match expand::variable(name.trim()) {
                Some(_) => Some(format!("${{{}}}", name.trim())),
                None => Some(expand::refusal("an `env:` reference does not name a variable")),
            },
            _ if reference.contains(":-${") && !argument.is_some_and(|argument| argument.is_script()) => {
                Some(expand::refusal("a reference has another as its default, which cannot be expanded"))
            }
            // A shell's own syntax, as in `${1}` or `${NAME%.txt}`.
            _ => None,
        }
    }

    /// Whether the server, and not its client, gives `${name}` its value.
    fn is_for_server(&self, name: &str, argument: Argument<'_>) -> bool {
        let (is_set, client_expands) = (self.client.is_set(name), self.client.kind.expands_plain_names());
        match argument.env.get(name) {
            // The entry only passes the variable on, so the value is the same whoever expands it.
            Some(value) if *value == format!("${{{name}}}") => false,
            // `mcp-remote` fills its headers from its environment.
            Some(_) => argument.flag == "--header" || !client_expands || !is_set,
            None => argument.is_script() && !client_expands && !is_set,
        }
    }

    fn predefined(&self, name: &str) -> Option<String> {
        let path = match name {
            "userHome" => self.client.scope.home()?,
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
            _ if !PROJECT_NAMES.contains(&name) => return None,
            _ => match self.project() {
                Ok(project) if name == "workspaceFolderBasename" => project.file_name()?.into(),
                Ok(project) => project.to_owned(),
                Err(refusal) => return Some(refusal),
            },
        };
        Some(expand::escape_path(&path))
    }

    fn input(&self, id: &str) -> String {
        let name = id.replace(|c| !expand::is_variable_char(c), "_").to_uppercase();
        let name = format!("TOOLCRIB_INPUT_{name}");
        let input = self.client.inputs.iter().find(|input| input["id"] == id);
        match input.and_then(|input| input["default"].as_str()) {
            Some(default) if !self.client.is_set(&name) && !default.contains("${input:") => {
                self.rewrite(default, None)
            }
            _ => format!("${{{name}}}"),
        }
    }
}

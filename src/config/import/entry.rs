//! One server of a client's file, as an `[upstreams.NAME]` table.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::client::{Client, Kind};
use super::fold_key;
use super::references::References;
use crate::config::document::Table;
use crate::config::expand;
use crate::config::inherit::Share;

/// Labels, which change nothing about a server.
const LABELS: [&str; 5] = ["name", "description", "icon", "gallery", "version"];

/// Cline's longest timeout, in seconds.
const CLINE_MAX_TIMEOUT: f64 = 3600.0;

pub(super) struct Converted {
    pub table: Value,
    pub share: Share,
    /// Variables that its `env` removes.
    pub unset: Vec<String>,
    pub uses_project: bool,
    /// On what the table leaves out.
    pub remarks: Vec<String>,
}

/// An error is the reason to skip the server.
pub(super) fn convert(entry: &Value, mut client: Client<'_>) -> Result<Converted, String> {
    let written = entry.as_object().ok_or("it is not an object")?;
    // Cline may keep the endpoint in an object of its own.
    let nested = entry["transport"].as_object();
    let fields = written.iter().filter(|(key, _)| nested.is_none() || *key != "transport");
    let fields = fields.chain(nested.into_iter().flatten()).filter(|(_, value)| !value.is_null());
    let fields: BTreeMap<_, _> = fields.map(|(key, value)| (fold_key(key), (key.as_str(), value))).collect();
    // In a file that was copied or renamed, only its keys show the client.
    let has = |keys: &[&str]| keys.iter().any(|key| fields.contains_key(*key));
    let may_be_seconds = entry["timeout"].as_f64().is_some_and(|timeout| timeout <= CLINE_MAX_TIMEOUT);
    match client.kind {
        Kind::Other if has(&["httpurl", "trust"]) => client.kind = Kind::Gemini,
        Kind::Other if may_be_seconds && has(&["autoapprove", "alwaysallow", "transporttype"]) => {
            client.kind = Kind::Cline;
        }
        _ => {}
    }
    let mut entry =
        Entry { fields, references: References::new(client), unset: Vec::new(), remarks: Vec::new() };

    if entry.flag("disabled")? == Some(true) || entry.flag("enabled")? == Some(false) {
        return Err("it is disabled".to_owned());
    }
    if entry.flag("sandboxenabled")? == Some(true) {
        return Err("it asks for a sandbox, which toolcrib does not provide".to_owned());
    }
    let mut table = entry.endpoint()?;
    entry.tool_filters(&mut table)?;
    if let Some(timeout) = entry.timeout() {
        table["timeout"] = timeout.into();
    }
    entry.remark_on_the_rest();
    let Entry { references, unset, remarks, .. } = entry;
    let uses_project = references.uses_project.get();
    Ok(Converted { table, share: client.kind.share(), unset, uses_project, remarks })
}

pub(super) struct Entry<'a> {
    /// What has not been read yet, by folded key, with the key as written.
    pub fields: BTreeMap<String, (&'a str, &'a Value)>,
    pub references: References<'a>,
    pub unset: Vec<String>,
    remarks: Vec<String>,
}

impl<'a> Entry<'a> {
    fn endpoint(&mut self) -> Result<Value, String> {
        let kind = self.text(&["type", "transport", "transporttype"])?.map(|kind| fold_key(&kind));
        let is_local = match kind.as_deref() {
            Some("stdio" | "local") => true,
            Some("http" | "streamablehttp" | "sse" | "remote") => false,
            Some(_) => return Err("its `type` is not stdio, http or sse".to_owned()),
            None => !["httpurl", "url", "serverurl"].iter().any(|key| self.fields.contains_key(*key)),
        };
        if is_local { self.process() } else { self.http() }
    }

    fn http(&mut self) -> Result<Value, String> {
        let url = self.text(&["httpurl", "url", "serverurl"])?.ok_or("it has no `url`")?;
        let mut headers = self.pairs("headers")?;
        headers.extend(self.pairs("httpheaders")?);
        for (header, variable) in self.pairs("envhttpheaders")? {
            if let Some(reference) = self.if_set(variable.as_str().unwrap_or_default()) {
                headers.insert(header, reference);
            }
        }
        if let Some(variable) = self.text(&["bearertokenenvvar"])? {
            headers.insert("Authorization".to_owned(), format!("Bearer ${{{variable}}}").into());
        }
        Ok(json!({ "url": url, "headers": headers }))
    }

    fn tool_filters(&mut self, table: &mut Value) -> Result<(), String> {
        // Copilot's `tools` lists names. Codex's is a table of approvals.
        let has_list = self.fields.get("tools").is_some_and(|(_, tools)| tools.is_array());
        let keys = ["includetools", "enabledtools", "tools"];
        if let Some(tools) = self.list(&keys[..if has_list { 3 } else { 2 }])? {
            if tools.is_empty() {
                return Err("it enables no tools".to_owned());
            }
            // Gemini CLI takes `name(arguments)` for `name`.
            let names = tools.iter().map(|tool| json!(tool.as_str().and_then(|name| name.split('(').next())));
            table["include_tools"] = names.collect();
        }
        let excluded = [self.list(&["excludetools"])?, self.list(&["disabledtools"])?];
        table["exclude_tools"] = excluded.into_iter().flatten().flatten().cloned().collect();
        Ok(())
    }

    fn timeout(&mut self) -> Option<String> {
        let key = ["tooltimeoutsec", "timeout"].into_iter().find(|key| self.fields.contains_key(*key))?;
        let number = scalar(self.fields[key].1)?.trim().parse::<f64>().ok()?;
        let millis = match self.references.client.kind {
            _ if key == "tooltimeoutsec" => number * 1000.0,
            Kind::Cline => number.clamp(1.0, CLINE_MAX_TIMEOUT) * 1000.0,
            Kind::Gemini if number >= 1.0 => number,
            // Clients differ on the unit, so a number that could be either is reported and not guessed at.
            Kind::Other if number <= CLINE_MAX_TIMEOUT => return None,
            _ if number < 1000.0 => return None,
            _ => number,
        };
        self.fields.remove(key);
        Some(format!("{millis:.0}ms"))
    }

    /// A reference to a variable that Codex passes on only when it is set.
    pub fn if_set(&mut self, variable: &str) -> Option<Value> {
        if self.references.client.scope.variables.get(variable).is_some_and(|value| !value.trim().is_empty())
        {
            return Some(format!("${{{variable}}}").into());
        }
        let name = expand::variable(variable).map_or("with an invalid name", |(name, _)| name);
        self.remarks.push(format!("the variable {name} is not set, and is left out"));
        None
    }

    fn remark_on_the_rest(&mut self) {
        let is_empty = |value: &Value| [json!([]), json!({}), json!(false), json!("")].contains(value);
        self.fields.retain(|key, (_, value)| !LABELS.contains(&key.as_str()) && !is_empty(value));
        if !self.fields.is_empty() {
            let keys: Vec<String> = self.fields.values().map(|(key, _)| format!("{key:?}")).collect();
            self.remarks.push(format!("not carried over: {}", keys.join(", ")));
        }
    }

    /// Removes the first of `keys` that is present, and reads it as `expected`.
    pub fn take<T>(
        &mut self,
        keys: &[&str],
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let found = keys.iter().find_map(|key| self.fields.remove(*key));
        found.map(|(key, value)| read(value).ok_or_else(|| format!("`{key}` must be {expected}"))).transpose()
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>, String> {
        self.take(&[key], "true or false", |value| scalar(value)?.trim().to_lowercase().parse().ok())
    }

    pub fn text(&mut self, keys: &[&str]) -> Result<Option<String>, String> {
        let text = self.take(keys, "text", Value::as_str)?;
        Ok(text.map(|text| self.references.rewrite(text.trim(), None)))
    }

    pub fn list(&mut self, keys: &[&str]) -> Result<Option<&'a [Value]>, String> {
        self.take(keys, "a list", |value| value.as_array().map(Vec::as_slice))
    }

    pub fn pairs(&mut self, key: &str) -> Result<Table, String> {
        let read = |value: &'a Value| -> Option<Vec<_>> {
            let pairs = value.as_object()?.iter().filter(|(_, value)| !value.is_null());
            pairs.map(|(name, value)| Some((name.clone(), scalar(value)?))).collect()
        };
        let pairs = self.take(&[key], "an object of names and text", read)?.into_iter().flatten();
        let is_literal = key == "env" && self.references.client.kind == Kind::Codex;
        let convert = |(name, text): (String, String)| {
            let value =
                if is_literal { self.as_written(&name, &text) } else { self.references.rewrite(&text, None) };
            (name, value.into())
        };
        Ok(pairs.map(convert).collect())
    }

    /// Codex expands nothing in `env`.
    fn as_written(&mut self, name: &str, text: &str) -> String {
        if self.references.client.scope.expand(text, true).is_ok_and(|expanded| expanded != text) {
            self.remarks.push(format!(
                "as in Codex, {name:?} in `env` is not expanded; use `env_vars`, or `env` in an [upstreams] table"
            ));
        }
        expand::escape(text)
    }
}

pub(super) fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

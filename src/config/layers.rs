//! The sources of settings, merged in order: imported files, the file itself, then `TOOLCRIB__` variables.

use figment::Figment;
use figment::providers::Serialized;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::document::{self, Table};
use super::error::{Error, Fault};
use super::expand::{Scope, Variables};

/// Two underscores, because Kubernetes sets `TOOLCRIB_PORT` for a service of that name.
const PREFIX: &str = "TOOLCRIB__";

/// Deeper than any key.
const MAX_DEPTH: usize = 8;

pub(super) struct Layers {
    /// Blamed for what no layer holds.
    file: String,
    layers: Vec<Layer>,
}

struct Layer {
    origin: String,
    is_imported: bool,
    tree: Value,
}

impl Layers {
    pub fn new(file: &str) -> Self {
        Self { file: file.to_owned(), layers: Vec::new() }
    }

    pub fn add_imported(&mut self, origin: &str, name: &str, settings: &Value) {
        self.add(origin, true, json!({ "upstreams": { name: settings } }));
    }

    pub fn add_keys(&mut self, origin: &str, table: &Table) {
        self.add(origin, false, table.clone().into());
    }

    /// Adds the file itself, and then the variables.
    pub fn with_own(mut self, table: &Table, variables: &Variables) -> Result<Self, Error> {
        self.add(&self.file.clone(), false, table.clone().into());
        self.add_variables(variables).map(|()| self)
    }

    /// figment's own reader would lower-case names and turn a token of digits into a number.
    fn add_variables(&mut self, variables: &Variables) -> Result<(), Error> {
        let known = Value::from(self.merged()?);
        for (variable, text) in variables {
            let Some(rest) = variable.strip_prefix(PREFIX) else { continue };
            let (key, is_free_text) = key_of(rest, &known);
            let list_or_table = (!is_free_text && text.starts_with(['[', '{']))
                .then(|| document::parse_toml(&format!("value = {text}")).ok()?.remove("value"));
            let value = list_or_table.flatten().unwrap_or_else(|| text.as_str().into());
            self.add(variable, false, key.into_iter().rfold(value, |inner, part| json!({ part: inner })));
        }
        Ok(())
    }

    fn add(&mut self, origin: &str, is_imported: bool, mut tree: Value) {
        // A later layer must replace a header however it spells the name.
        let upstreams = tree.get_mut("upstreams").and_then(Value::as_object_mut);
        for upstream in upstreams.into_iter().flat_map(Table::values_mut) {
            if let Some(Value::Object(headers)) = upstream.get_mut("headers") {
                *headers = std::mem::take(headers).into_iter().map(|(k, v)| (k.to_lowercase(), v)).collect();
            }
        }
        self.layers.push(Layer { origin: origin.to_owned(), is_imported, tree });
    }

    pub fn merged(&self) -> Result<Table, Error> {
        let figment =
            self.layers.iter().fold(Figment::new(), |all, l| all.merge(Serialized::defaults(&l.tree)));
        figment.extract().map_err(|error| self.blame(Fault::from_serde(error, &[])))
    }

    /// Names the file or variable that set the key at fault.
    pub fn blame(&self, fault: Fault) -> Error {
        Error::new(self.source_of(&fault).map_or(&self.file, |layer| &layer.origin), fault)
    }

    pub fn is_imported(&self, fault: &Fault) -> bool {
        self.source_of(fault).is_some_and(|layer| layer.is_imported)
    }

    fn source_of(&self, fault: &Fault) -> Option<&Layer> {
        let holds = |layer: &&Layer| {
            let child = |node, part: &String| match node {
                // A later list replaces an earlier one whole.
                &Value::Array(_) => Some(node),
                _ => node.get(part),
            };
            fault.key.iter().try_fold(&layer.tree, child).is_some()
        };
        self.layers.iter().rev().find(holds).filter(|_| !fault.key.is_empty())
    }
}

/// Reads `tree` as a `T`. Numbers and booleans may be text, as they are when a variable supplies them.
pub(super) fn extract<T: DeserializeOwned>(tree: &Value, other_keys: &[&str]) -> Result<T, Fault> {
    let figment = Figment::from(Serialized::defaults(tree));
    figment.extract_lossy().map_err(|error| Fault::from_serde(error, other_keys))
}

/// Expands the strings of `tree`, and then reads it as a `T`.
pub(super) fn read<T: DeserializeOwned>(mut tree: Value, scope: Scope<'_>) -> Result<T, Fault> {
    scope.expand_all(&mut tree, false)?;
    extract(&tree, &[])
}

/// The key that a variable's name spells, and whether it is an entry in a table of free text.
fn key_of(name: &str, known: &Value) -> (Vec<String>, bool) {
    let mut key: Vec<String> = Vec::new();
    let (mut rest, mut node) = (Some(name), known);
    let mut is_free_text = false;
    while let Some(name) = rest {
        let table = key.get(2).map(String::as_str);
        is_free_text = key.len() == 3
            && matches!(
                (key[0].as_str(), table),
                ("upstreams", Some("env" | "headers")) | ("groups", Some("rename" | "describe"))
            );
        let split = name.split_once("__").filter(|_| !is_free_text && key.len() < MAX_DEPTH);
        let part = split.map_or(name, |(part, _)| part);
        rest = split.map(|(_, after)| after);

        let mut written = node.as_object().into_iter().flat_map(Table::keys);
        let part = match written.find(|k| k.replace('-', "_").eq_ignore_ascii_case(&part.replace('-', "_"))) {
            _ if is_free_text && table == Some("env") => part.to_owned(),
            Some(written) => written.clone(),
            None if is_free_text && table == Some("headers") => part.replace('_', "-"),
            None => part.to_lowercase(),
        };
        node = &node[&part];
        key.push(part);
    }
    (key, is_free_text)
}

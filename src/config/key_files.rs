//! Included files that hold `[auth.keys.NAME]` tables and nothing else.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use serde_json::Value;

use super::document::{self, Table};
use super::error::{Error, Fault};
use super::layers::Layers;
use super::schema::Auth;

/// The files of keys that a config includes.
pub(super) struct KeyFiles {
    /// The file that has each key, by the key's name.
    owners: BTreeMap<String, String>,
    files: Vec<(String, Table)>,
}

/// A client's or a project's file must never grant access, whatever is written into it. Those are JSON or YAML, or
/// are called `config.toml`.
fn has_fit_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".toml") && name != "config.toml"
}

/// An empty file counts, so that a gateway whose last key has gone still asks for one.
pub(super) fn is_key_file(path: &Path, table: &Table, is_json: bool) -> bool {
    has_fit_name(path) && !is_json && (table.is_empty() || table.contains_key("auth"))
}

/// The `keys` table that an included file still has, even in a config that is refused. It is null if the file is gone or
/// is no file of keys, and `None` if the file cannot be read or parsed.
pub(super) fn listed_in(path: &Path) -> Option<Value> {
    if !has_fit_name(path) {
        return Some(Value::Null);
    }
    match document::read(path) {
        Ok(text) => Some(Value::from(document::parse_toml(&text).ok()?)["auth"]["keys"].clone()),
        Err(error) => (error.kind() == ErrorKind::NotFound).then_some(Value::Null),
    }
}

impl KeyFiles {
    /// `own` is the tree of the config's own `file`.
    pub fn new(file: &str, own: &Value) -> Self {
        Self { owners: names(own).map(|name| (name.clone(), file.to_owned())).collect(), files: Vec::new() }
    }

    pub fn add(&mut self, path: &Path, table: Table) -> Result<(), Error> {
        let (file, tree) = (path.display().to_string(), Value::from(table.clone()));
        let refuse = |key: &[&str], message: &str| Err(Error::new(&file, Fault::at(key, message)));
        let misplaced = "a file of keys holds only [auth.keys.NAME] tables; move this to the config";
        if let Some(other) = table.keys().find(|key| *key != "auth") {
            return refuse(&[other], misplaced);
        }
        if let Some(other) = tree["auth"].as_object().and_then(|auth| auth.keys().find(|key| *key != "keys"))
        {
            return refuse(&["auth", other], misplaced);
        }
        if [&tree["auth"], &tree["auth"]["keys"]].iter().any(|part| !part.is_object() && !part.is_null()) {
            return refuse(&["auth"], "expected [auth.keys.NAME] tables");
        }
        for name in names(&tree) {
            if let Some(first) = self.owners.insert(name.clone(), file.clone()) {
                return refuse(
                    &["auth", "keys", name],
                    &format!("{first} has a key of this name too; rename or remove one"),
                );
            }
        }
        self.files.push((file, table));
        Ok(())
    }

    pub fn lay_under(&self, layers: &mut Layers) {
        self.files.iter().for_each(|(file, table)| layers.add_keys(file, table));
    }

    /// Makes `auth` as strict as it would be with a key, even if the files have none.
    pub fn secure(&self, auth: &mut Option<Auth>) {
        if !self.files.is_empty() {
            auth.get_or_insert_default().pin_anonymous_roles();
        }
    }
}

fn names(tree: &Value) -> impl Iterator<Item = &String> {
    tree["auth"]["keys"].as_object().into_iter().flat_map(Table::keys)
}

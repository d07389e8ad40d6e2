//! What grouping, search and skill resolution know of a tool. They refer to a tool by its index.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::wire::json::{Json, Val};

#[derive(Debug, Clone, Default)]
pub struct ToolFacts {
    /// The index of its server.
    pub server: usize,
    /// The name that its server gave it.
    pub name: String,
    /// The name that callers see.
    pub shown: String,
    pub title: String,
    pub description: String,
    /// The `properties` of its input schema. They are most of a definition, so they share its buffer.
    pub properties: Bytes,
    /// Whether its server says that it is not read-only.
    pub writes: bool,
    /// Whether its server marks it as destructive. A missing hint does not count.
    pub is_destructive: bool,
}

#[derive(Debug, Clone, Default, Hash)]
pub struct ServerFacts {
    /// The upstream's name in the config.
    pub name: String,
    /// Its prefix, the operator's aliases, and the name that it gives itself.
    pub aliases: Vec<String>,
}

impl ToolFacts {
    pub fn new(server: usize, shown: &str, definition: Val<'_>) -> Self {
        let annotations = last(definition, "annotations");
        let titles = [last(definition, "title"), last(annotations, "title")];
        let read_only = last(annotations, "readOnlyHint");
        Self {
            server,
            name: text(last(definition, "name")),
            shown: shown.to_owned(),
            title: titles.into_iter().find(|title| title.is_string()).map(text).unwrap_or_default(),
            description: text(last(definition, "description")),
            properties: last(last(definition, "inputSchema"), "properties").bytes(),
            writes: read_only.is_bool() && !read_only.is_true(),
            is_destructive: last(annotations, "destructiveHint").is_true() && !read_only.is_true(),
        }
    }

    /// The description of each top-level parameter, by its name.
    pub fn parameters(&self) -> BTreeMap<String, String> {
        let properties = Json::parse(self.properties.clone()).unwrap_or_default();
        let members = properties.root().members();
        members.map(|member| (text(member.key()), text(last(member.value, "description")))).collect()
    }
}

impl ServerFacts {
    /// Its name and its aliases.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

/// Where a key comes twice, most clients read the last.
fn last<'a>(object: Val<'a>, key: &str) -> Val<'a> {
    object.members().filter(|member| member.is(key)).last().map_or_else(Val::missing, |member| member.value)
}

fn text(value: Val<'_>) -> String {
    value.as_text().unwrap_or_default().into_owned()
}

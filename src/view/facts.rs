//! What grouping, search and skill resolution know of a tool. They refer to a tool by its index.

use serde_json::Value;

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
    /// The name and description of each top-level parameter.
    pub parameters: Vec<(String, String)>,
    /// Whether its server says that it is not read-only.
    pub writes: bool,
    /// Whether its server marks it as destructive. A missing hint does not count.
    pub is_destructive: bool,
}

#[derive(Debug, Clone, Default)]
pub struct ServerFacts {
    /// The upstream's name in the config.
    pub name: String,
    /// Its prefix, the operator's aliases, and the name that it gives itself.
    pub aliases: Vec<String>,
}

impl ToolFacts {
    pub fn new(server: usize, shown: &str, definition: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let title = [&definition["title"], &definition["annotations"]["title"]];
        let properties = definition["inputSchema"]["properties"].as_object();
        Self {
            server,
            name: text(&definition["name"]),
            shown: shown.to_owned(),
            title: title.into_iter().find(|t| t.is_string()).map(text).unwrap_or_default(),
            description: text(&definition["description"]),
            parameters: properties
                .into_iter()
                .flatten()
                .map(|(name, schema)| (name.clone(), text(&schema["description"])))
                .collect(),
            writes: definition["annotations"]["readOnlyHint"] == false,
            is_destructive: definition["annotations"]["destructiveHint"] == true
                && definition["annotations"]["readOnlyHint"] != true,
        }
    }
}

//! The tools that the upstreams offer: generated, or real ones from a folder.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::text::Words;

/// The tool that every call goes to. Each upstream has one.
pub const PROBE: &str = "probe";

pub struct Corpus {
    /// Empty when tools are generated.
    real: Vec<Value>,
    /// Where the tools come from, for the report.
    pub origin: String,
}

impl Corpus {
    pub fn real(folder: &Path) -> Result<Self> {
        let real = read_catalog(folder).with_context(|| format!("--catalog {}", folder.display()))?;
        Ok(Self { origin: format!("taken from {} real ones", real.len()), real })
    }

    pub fn generated() -> Self {
        Self { real: Vec::new(), origin: "generated".to_owned() }
    }

    /// The `count` tools of upstream number `upstream`, with the probe last. Real tools repeat when they run out.
    pub fn tools(&self, upstream: usize, count: usize) -> Vec<Value> {
        let mut names = HashSet::new();
        let numbers = upstream * (count - 1)..(upstream + 1) * (count - 1);
        let tool = |number: usize| {
            let mut tool = if self.real.is_empty() {
                generate(number)
            } else {
                self.real[number % self.real.len()].clone()
            };
            if !names.insert(name(&tool).to_owned()) {
                tool["name"] = format!("{}_{number}", name(&tool)).into();
            }
            tool
        };
        numbers.map(tool).chain([probe(PROBE)]).collect()
    }
}

pub fn name(tool: &Value) -> &str {
    tool["name"].as_str().unwrap_or_default()
}

/// What someone who wants `tool` might say.
pub fn wish(tool: &Value) -> String {
    let description = tool["description"].as_str().unwrap_or_default();
    let words = name(tool).split(['_', '-']).chain(description.split_whitespace().skip(2).take(6));
    words.collect::<Vec<_>>().join(" ")
}

pub fn probe(name: &str) -> Value {
    let integer = json!({"type": "integer"});
    json!({
        "name": name,
        "description": "Checks its text and answers with text of the size asked for.",
        "inputSchema": {"type": "object", "properties": {
            "nonce": integer, "sent": integer, "want": integer, "sse": {"type": "boolean"}, "text": {"type": "string"},
        }},
    })
}

/// About 1.2 KB on average, with a long tail, like the tools of public servers.
fn generate(number: usize) -> Value {
    let mut words = Words::new(number);
    let (verb, noun, kind) = (words.verb(), words.noun(), words.rare());
    let (length, parameters) = match words.rng.u8(..8) {
        0 => (words.rng.usize(100..300), words.rng.usize(8..20)),
        _ => (words.rng.usize(10..60), words.rng.usize(1..8)),
    };
    let mut properties = Map::new();
    for _ in 0..parameters {
        let mut schema = match words.rng.u8(..8) {
            0 => json!({"type": "integer", "minimum": 1, "maximum": 100}),
            1 => json!({"type": "array", "items": {"type": "string"}}),
            2 => json!({"type": "string", "enum": [words.rare(), words.noun(), words.verb()]}),
            _ => json!({"type": "string"}),
        };
        schema["description"] = words.sentence(12).into();
        properties.insert(format!("{}_{}", words.noun(), words.rare()), schema);
    }
    let required: Vec<_> = properties.keys().take(2).collect();
    json!({
        "name": format!("{verb}_{kind}_{noun}"),
        "description": format!("{verb} {noun} {}.\nUse \"{kind}\" {}.", words.sentence(length), words.sentence(5)),
        "inputSchema": {"type": "object", "properties": properties, "required": required},
        "annotations": {"readOnlyHint": matches!(verb, "get" | "list" | "search" | "find" | "read")},
    })
}

fn read_catalog(folder: &Path) -> Result<Vec<Value>> {
    #[derive(Deserialize)]
    struct List {
        tools: Vec<Map<String, Value>>,
    }
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")));
    files.sort();
    let mut tools = Vec::new();
    for file in files {
        let list: List = serde_json::from_str(fs::read_to_string(&file)?.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{} is not a tools/list result", file.display()))?;
        tools.extend(list.tools.into_iter().map(Value::Object));
    }
    // MCP wants an object. Some gateways drop a server's whole list for one tool without, so no race would be even.
    tools.retain(|tool| tool["inputSchema"]["type"] == "object");
    ensure!(!tools.is_empty(), "no JSON file there lists a tool");
    Ok(tools)
}

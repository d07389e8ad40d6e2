//! Makes a `SKILL.md` fit the Agent Skills specification, as the Skills extension demands.
//!
//! Hosts refuse a skill whose YAML is invalid, whose fields break the rules or whose name is not the one in
//! its URI, and some then refuse the whole list.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::clip;
use super::frontmatter::{Document, Fields};
use super::uri::valid_name;

const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_COMPATIBILITY_CHARS: usize = 500;

/// The frontmatter and the bytes to serve. A file that already conforms stays as it is.
pub fn conform(name: &str, description: &str, document: Document, original: Vec<u8>) -> (Fields, Bytes) {
    let mut fields = document.fields.clone();
    let name = valid_name(name);
    let written = fields.get("description").and_then(Value::as_str).filter(|text| !text.trim().is_empty());
    let description = written.unwrap_or(if description.is_empty() { &name } else { description });
    fields.insert("description".into(), clip(description, MAX_DESCRIPTION_CHARS).into());
    fields.insert("name".into(), name.into());
    if let Some(text) = fields.remove("compatibility").map(flatten).filter(|text| !text.is_empty()) {
        fields.insert("compatibility".into(), clip(&text, MAX_COMPATIBILITY_CHARS).into());
    }
    if let Some(Value::Object(metadata)) = fields.remove("metadata") {
        let metadata: Map<_, _> =
            metadata.into_iter().map(|(key, value)| (key, flatten(value).into())).collect();
        fields.insert("metadata".into(), metadata.into());
    }
    let unchanged = document.strict && fields == document.fields;
    let bytes =
        if unchanged { original } else { format!("---\n{}---\n\n{}", yaml(&fields), document.body).into() };
    (fields, Bytes::copy_from_slice(&bytes))
}

fn flatten(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        Value::Array(items) => items.into_iter().map(flatten).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Writes values as JSON, which even the smallest YAML parsers read alike.
fn yaml(fields: &Fields) -> String {
    let lines = fields.iter().map(|(key, value)| match &**key {
        "name" | "description" | "allowed-tools" | "metadata" => format!("{key}: {value}\n"),
        _ => format!("{}: {value}\n", Value::from(&**key)),
    });
    let mut text = String::new();
    for c in lines.collect::<String>().chars() {
        match c {
            // JSON leaves these as they are, and YAML refuses them or reads a line break.
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(c));
            }
            _ => text.push(c),
        }
    }
    text
}

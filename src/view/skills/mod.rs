//! Agent Skills: loading their folders, finding the tools that each needs, and serving their files.
//!
//! A skill is read once, into what it names (`needs`, `reading`), and resolved against each new catalog (`resolver`).
//! Nothing in a skill is ever run.

mod conform;
mod files;
mod folders;
mod frontmatter;
mod load;
mod needs;
mod reading;
mod references;
mod resolution;
mod resolver;
mod spelling;
#[cfg(test)]
mod tests;
mod uri;
mod vocabulary;

use bytes::Bytes;
use serde::Serializer;
use serde_json::{Map, Value};

pub use files::{File, FileInfo, children};
pub use load::{Library, fingerprint, load};
pub use needs::Source;
pub use resolution::{Basis, Reason, Resolution};
pub use resolver::{Rankings, Resolver, Summary};
pub use uri::{parse_uri, uri};

use super::memo::Id;
use frontmatter::Document;
use needs::Needs;
use reading::{Page, Reading};

/// The name under which a skill's instructions are served, whatever their letter case on disk.
pub const MAIN_FILE: &str = "SKILL.md";
const MAX_MARKDOWN_BYTES: usize = 1 << 20;
const MAX_INLINE_BYTES: usize = 16 << 10;
const MAX_INLINE_BODY_BYTES: usize = 64 << 10;
const MAX_INLINE_NAMES: usize = 128;

#[derive(Debug)]
pub struct Skill {
    pub name: String,
    pub description: String,
    id: Id,
    /// Valid UTF-8. It shares the buffer of the file that is served, where there is one.
    body: Bytes,
    needs: Needs,
    reading: Reading,
    /// Absent unless the skill came from a folder.
    manifest: Option<files::Manifest>,
}

impl Skill {
    /// A skill that a caller declares by its frontmatter, with its instructions as the field `body`.
    pub fn inline(declared: &Value) -> Result<Self, String> {
        let fields = declared.as_object().ok_or("an inline skill must be an object of frontmatter fields")?;
        let frontmatter: Vec<_> = fields.iter().filter(|(key, _)| *key != "body").collect();
        let mut room = [0; MAX_INLINE_BYTES];
        serde_json::Serializer::new(&mut room[..])
            .collect_map(frontmatter)
            .map_err(|_| format!("an inline skill's frontmatter is limited to {MAX_INLINE_BYTES} bytes"))?;
        let name = fields.get("name").and_then(Value::as_str).map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or("an inline skill needs a `name` that is a string")?;
        let faults = [
            ("description", "a string", Value::is_string as fn(&Value) -> bool),
            ("allowed-tools", "a string or a list of strings", |value| {
                value.is_string() || value.as_array().is_some_and(|list| list.iter().all(Value::is_string))
            }),
            ("metadata", "an object", Value::is_object),
            ("body", "a string", Value::is_string),
        ];
        for (key, shape, fits) in faults {
            if fields.get(key).is_some_and(|value| !value.is_null() && !fits(value)) {
                return Err(format!("`{key}` of an inline skill must be {shape}"));
            }
        }
        let body = fields.get("body").and_then(Value::as_str).unwrap_or_default();
        if body.len() > MAX_INLINE_BODY_BYTES {
            return Err(format!("`body` of an inline skill is limited to {MAX_INLINE_BODY_BYTES} bytes"));
        }
        let skill = Self::new(name, fields, body, &[]);
        if skill.needs.len() > MAX_INLINE_NAMES {
            return Err(format!(
                "an inline skill may name at most {MAX_INLINE_NAMES} tools, groups and servers"
            ));
        }
        Ok(skill)
    }

    /// A skill from the text of its `SKILL.md`. Invalid YAML is recovered.
    pub fn parse(name: &str, markdown: &str) -> Result<Self, String> {
        let document = Document::parse(markdown).map_err(|fault| format!("line {fault}"))?;
        Ok(Self::new(name, &document.fields, &document.body, &[]))
    }

    /// The Markdown after the frontmatter.
    pub fn instructions(&self) -> &str {
        str::from_utf8(&self.body).unwrap_or_default()
    }

    fn new(name: &str, fields: &Map<String, Value>, body: &str, pages: &[Page]) -> Self {
        let written = needs::field(fields, "description").and_then(Value::as_str).map(str::trim);
        let opening = || body.lines().map(|line| line.trim_matches(['#', ' ', '\t'])).find(|l| !l.is_empty());
        let description = written.filter(|text| !text.is_empty()).or_else(opening).unwrap_or_default();
        let compatibility = needs::field(fields, "compatibility").and_then(Value::as_str).unwrap_or_default();
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            id: Id::default(),
            body: body.to_owned().into(),
            needs: Needs::new(fields),
            reading: Reading::new(name, description, &[compatibility, body], pages),
            manifest: None,
        }
    }
}

/// The first `limit` characters.
fn clip(text: &str, limit: usize) -> &str {
    text.char_indices().nth(limit).map_or(text, |(end, _)| &text[..end])
}

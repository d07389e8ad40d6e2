//! What a caller says that it needs, from every carrier.

use http::HeaderMap;
use serde::{Deserialize, Serialize};

use crate::catalog::is_typo;
use crate::wire::json::Val;
use crate::wire::{RpcError, meta};

const MAX_NAMES: usize = 256;
const MAX_NAME_BYTES: usize = 256;
const MAX_INLINE_SKILLS: usize = 64;
/// For all of a carrier's inline skills together, as JSON. Each also has limits of its own.
const MAX_INLINE_BYTES: usize = 2 << 20;

/// A key that is a typo away from the first of a pair is refused, since ignoring it would show every tool or mix
/// projects. The second is what to write instead.
type Spellings = [(&'static str, &'static str)];

const PARAMETERS: &Spellings = &[
    ("skills", "`skills`"),
    ("skill", "`skills`"),
    ("groups", "`groups`"),
    ("group", "`groups`"),
    ("readonly", "`readonly`"),
    ("search", "`search`"),
    ("project", "`project`"),
];
const HEADERS: &Spellings = &[
    ("x-mcp-skills", "`X-MCP-Skills`"),
    ("x-mcp-skill", "`X-MCP-Skills`"),
    ("x-mcp-groups", "`X-MCP-Groups`"),
    ("x-mcp-group", "`X-MCP-Groups`"),
    ("x-mcp-readonly", "`X-MCP-Readonly`"),
    ("x-mcp-project", "`X-MCP-Project`"),
];
const META_KEYS: &Spellings = &[
    (meta::SKILLS, "`toolcrib/skills`"),
    (meta::GROUPS, "`toolcrib/groups`"),
    ("toolcrib/readonly", "`?readonly=true` in the URL"),
];
/// No typo of those is longer, with its quotes. The protocol's own keys are, so they cost nothing to pass over.
const MAX_META_KEY_BYTES: usize = 24;

/// The lists are sorted and free of repeats, so equal declarations share a view.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Declaration {
    #[serde(skip)]
    pub path_group: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<String>,
    /// The frontmatter and `body`, as JSON, of skills that the gateway has never seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inline_skills: Vec<String>,
    /// Whether a list of groups or skills came at all. An empty list declares no tools, and no list declares all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_given: bool,
    #[serde(skip)]
    pub readonly: bool,
    #[serde(skip)]
    pub search: bool,
}

impl Declaration {
    pub fn from_http(
        path_group: Option<&str>,
        query: Option<&str>,
        headers: &HeaderMap,
    ) -> Result<Self, RpcError> {
        let decoded = path_group
            .map(|group| percent_encoding::percent_decode_str(group).decode_utf8_lossy().into_owned());
        let mut declared = Self { path_group: decoded, ..Self::default() };
        for (key, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            match key.to_ascii_lowercase().trim_end_matches("[]") {
                "skills" | "skill" => declared.add_skills(&value)?,
                "groups" | "group" => declared.add_groups(&value)?,
                "readonly" | "read_only" | "read-only" => declared.readonly |= switch(&key, &value)?,
                "search" => declared.search |= switch(&key, &value)?,
                "project" => {}
                // These stand in a key where `&` was escaped as `&amp;`, or `=` as `%3D`.
                _ => key
                    .split([';', '='])
                    .try_for_each(|part| refuse_typo("query parameter", part, PARAMETERS))?,
            }
        }
        for (name, value) in headers {
            let (name, list) = (name.as_str(), || String::from_utf8_lossy(value.as_bytes()));
            match name {
                "x-mcp-skills" => declared.add_skills(&list())?,
                "x-mcp-groups" => declared.add_groups(&list())?,
                "x-mcp-readonly" | "x-mcp-read-only" => declared.readonly |= switch(name, &list())?,
                "x-mcp-project" => {}
                // One slip leaves one end of a name as it was, so the usual headers need no comparing.
                _ if name.starts_with('x') || name.ends_with(['s', 'l', 'p', 'y']) => {
                    refuse_typo("header", name, HEADERS)?
                }
                _ => {}
            }
        }
        Ok(declared)
    }

    pub fn from_meta(meta: Val<'_>) -> Result<Self, RpcError> {
        let mut declared = Self::default();
        for member in meta.members() {
            match [meta::SKILLS, meta::GROUPS].into_iter().find(|key| member.is(key)) {
                Some(key) if member.value.is_set() => declared.add_array(key, member.value)?,
                None if member.key().raw().len() <= MAX_META_KEY_BYTES => {
                    refuse_typo("`_meta` key", &member.key().as_str().unwrap_or_default(), META_KEYS)?;
                }
                _ => {}
            }
        }
        Ok(declared)
    }

    fn add_array(&mut self, key: &str, list: Val<'_>) -> Result<(), RpcError> {
        let invalid = || RpcError::invalid_params(format!("`_meta[\"{key}\"]` must be an array of names."));
        if !list.is_array() {
            return Err(invalid());
        }
        if list.raw().len() > MAX_INLINE_BYTES {
            let why = format!("Too much is declared: `_meta[\"{key}\"]` may take {MAX_INLINE_BYTES} bytes.");
            return Err(RpcError::invalid_params(why));
        }
        self.is_given = true;
        list.items().try_for_each(|item| match (item.as_str(), key) {
            (Some(name), meta::SKILLS) => self.add_skills(&name),
            (Some(name), _) => self.add_groups(&name),
            (None, meta::SKILLS) if item.is_object() => {
                let skill = String::from_utf8_lossy(item.raw());
                add(&mut self.inline_skills, &skill, MAX_INLINE_SKILLS, MAX_INLINE_BYTES)
            }
            _ => Err(invalid()),
        })
    }

    fn add_skills(&mut self, list: &str) -> Result<(), RpcError> {
        self.is_given = true;
        add_names(&mut self.skills, list)
    }

    fn add_groups(&mut self, list: &str) -> Result<(), RpcError> {
        self.is_given = true;
        add_names(&mut self.groups, list)
    }

    /// Adds the skills and groups of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.is_given |= other.is_given;
        for (own, more) in [
            (&mut self.groups, &other.groups),
            (&mut self.skills, &other.skills),
            (&mut self.inline_skills, &other.inline_skills),
        ] {
            if !more.is_empty() {
                own.extend_from_slice(more);
                own.sort();
                own.dedup();
            }
        }
    }

    /// Whether it has no list of groups or skills, not even an empty one.
    pub fn names_nothing(&self) -> bool {
        !self.is_given && self.groups.is_empty() && self.skills.is_empty() && self.inline_skills.is_empty()
    }

    pub(super) fn size(&self) -> usize {
        self.groups.iter().chain(&self.skills).chain(&self.inline_skills).map(String::len).sum()
    }
}

fn refuse_typo(carrier: &str, key: &str, known: &Spellings) -> Result<(), RpcError> {
    known.iter().find(|(spelling, _)| is_typo(key, spelling)).map_or(Ok(()), |(_, meant)| {
        Err(RpcError::invalid_params(format!("Unknown {carrier} \"{key:.100}\". Did you mean {meant}?")))
    })
}

fn add_names(names: &mut Vec<String>, list: &str) -> Result<(), RpcError> {
    let mut given = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    given.try_for_each(|name| add(names, name, MAX_NAMES, MAX_NAME_BYTES))
}

fn add(list: &mut Vec<String>, item: &str, max_items: usize, max_bytes: usize) -> Result<(), RpcError> {
    if let Err(at) = list.binary_search_by(|known| known.as_str().cmp(item)) {
        if list.len() == max_items || item.len() > max_bytes {
            let why = format!(
                "Too much is declared: the limit is {max_items} of a kind, of {max_bytes} bytes each."
            );
            return Err(RpcError::invalid_params(why));
        }
        list.insert(at, item.to_owned());
    }
    Ok(())
}

fn switch(key: &str, value: &str) -> Result<bool, RpcError> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "" => Ok(true),
        "false" | "0" | "no" => Ok(false),
        _ => Err(RpcError::invalid_params(format!("`{key}` must be true or false."))),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_stored_declaration_keeps_its_meaning() {
        let read = |text: &str| serde_json::from_str::<Declaration>(text).unwrap();
        let empty = Declaration::from_http(None, Some("skills="), &HeaderMap::new()).unwrap();
        assert!(!read(&serde_json::to_string(&empty).unwrap()).names_nothing());
        assert!(!read(r#"{"groups":["a"]}"#).names_nothing());
        assert!(read("{}").names_nothing());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_slip_in_a_key_declares_everything(
            key in prop::sample::select(vec!["skills", "groups", "x-mcp-skills", "x-mcp-groups"]),
            at: prop::sample::Index,
            removed in 0..2usize,
            added in "[a-z]?",
        ) {
            let (mut slipped, at) = (key.to_owned(), at.index(key.len()));
            slipped.replace_range(at..at + removed, &added);
            let declared = if key.starts_with('x') {
                let header = (slipped.parse::<http::HeaderName>().unwrap(), "a".parse().unwrap());
                Declaration::from_http(None, None, &HeaderMap::from_iter([header]))
            } else {
                Declaration::from_http(None, Some(&format!("{slipped}=a")), &HeaderMap::new())
            };
            prop_assert!(!declared.is_ok_and(|declared| declared.names_nothing()), "{slipped}");
        }
    }
}

//! Decides what is fit to serve. Strict clients reject a whole list over one bad entry, so each is repaired where
//! that keeps its meaning, and else withheld with the reason.

use std::collections::HashMap;
use std::sync::Arc;

use super::exclusions::{Exclusions, OfferedNames};
use super::hints::{Corrections, HINTS, HintFault};
use super::offer::{self, Offer};
use super::schema;
use crate::config;
use crate::wire::Rope;
use crate::wire::json::{Edits, Json, Val};

/// Optional members of annotations, and of a prompt's arguments.
const NESTED_OPTIONAL: &[&str] =
    &["title", "description", "required", "audience", "priority", "lastModified"];

type Fits = fn(Val<'_>) -> bool;

/// The optional members that clients check, and what each must be.
const OPTIONAL: &[(&str, &str, Fits)] = &[
    ("title", "a string", |value| value.is_string()),
    ("description", "a string", |value| value.is_string()),
    ("mimeType", "a string", |value| value.is_string()),
    ("inputSchema", "an object", |value| value.is_object()),
    ("outputSchema", "an object", |value| value.is_object()),
    ("annotations", "an object", |value| value.is_object()),
    ("execution", "an object", |value| value.is_object()),
    ("_meta", "an object", |value| value.is_object()),
    ("icons", "an array", |value| value.is_array()),
    ("arguments", "an array", |value| value.is_array()),
    ("size", "a number", |value| value.is_number()),
];

pub struct Tools {
    /// In order of name.
    pub served: Vec<Arc<Offer>>,
    /// By name, with the reason.
    pub withheld: Vec<(String, String)>,
    pub exclusions: Exclusions,
    pub hint_faults: Vec<HintFault>,
}

/// `others` are the names of more tools that the upstream has, whose definitions were not kept.
pub fn tools(listed: &[Json], others: Vec<String>, upstream: &str, config: &config::Upstream) -> Tools {
    let names = listed.iter().map(|tool| tool.root().get("name").as_string().unwrap_or_default());
    let names: Vec<String> = names.chain(others).collect();
    let offered = OfferedNames::new(&names, upstream, &config.prefix);
    let (exclusions, corrections) = (Exclusions::new(&offered, config), Corrections::new(&offered, config));
    let (mut admitted, mut withheld, mut seen) = (Vec::new(), Vec::new(), HashMap::new());
    for (tool, name) in listed.iter().zip(names).filter(|(_, name)| !exclusions.tools.contains(name)) {
        let outcome = match seen.insert(name.clone(), tool.text()) {
            Some(earlier) if earlier == tool.text() => continue,
            _ if name.is_empty() => Err("it has no name".to_owned()),
            Some(_) => Err("an earlier tool of this upstream has the same name".to_owned()),
            None => admit(&name, tool, &corrections),
        };
        match outcome {
            Ok(offer) => admitted.push(offer),
            Err(reason) => withheld.push((name, reason)),
        }
    }
    admitted.sort_by(|a, b| a.name.cmp(&b.name));
    Tools {
        served: offer::pack(admitted, &config.prefix),
        withheld,
        exclusions,
        hint_faults: corrections.faults,
    }
}

/// Prompts, resources or templates that have a name and a `key` of their own.
pub fn entries(listed: Vec<Json>, key: &str, problems: &mut Vec<String>) -> Vec<Json> {
    let mut seen = std::collections::HashSet::new();
    let mut admit = |entry: Json| {
        let id = entry.root().get(key).as_string().ok_or(format!("an entry with no `{key}` is withheld"))?;
        let entry = tidy(&entry).map_err(|reason| format!("{id:?} is withheld: {reason}"))?;
        match entry.root().get("name").is_string() {
            true => Ok(seen.insert(id).then(|| entry.compact())),
            false => Err(format!("{id:?} is withheld: it has no name")),
        }
    };
    listed
        .into_iter()
        .filter_map(|entry| admit(entry).map_err(|problem| problems.push(problem)).ok()?)
        .collect()
}

/// Skill entries that the SDKs' clients accept.
pub fn skills(listed: Vec<Json>, problems: &mut Vec<String>) -> Vec<Json> {
    let mut seen = std::collections::HashSet::new();
    let mut valid = |entry: &Json| {
        let (uri, front) =
            (entry.root().get("uri").as_string().unwrap_or_default(), entry.root().get("frontmatter"));
        let (metadata, compatibility) = (front.get("metadata"), front.get("compatibility"));
        let valid =
            front.get("name").as_str().is_some_and(|name| uri.ends_with(&format!("/{name}/SKILL.md")))
                && front.get("description").is_string()
                && (!metadata.exists()
                    || (metadata.is_object() && metadata.members().all(|member| member.value.is_string())))
                && (!compatibility.exists()
                    || compatibility.as_str().is_some_and(|text| (1..=500).contains(&text.chars().count())));
        if !valid {
            problems.push(format!(
                "skill {uri:?} is withheld: its URI or frontmatter breaks the Agent Skills rules"
            ));
        }
        valid && seen.insert(uri)
    };
    listed.into_iter().filter(|entry| valid(entry)).collect()
}

fn admit(name: &str, listed: &Json, corrections: &Corrections) -> Result<Offer, String> {
    let tidied = tidy(listed)?;
    let tool = tidied.root();
    let mut edits = Edits::default();
    match tool.get("inputSchema") {
        input if input.exists() => {
            schema::repair_input(input, &mut edits).map_err(|why| format!("inputSchema {why}"))?
        }
        _ => edits.prepend(tool, r#""inputSchema":{"type":"object"}"#),
    }
    schema::repair(tool.get("outputSchema"), &mut edits).map_err(|why| format!("outputSchema {why}"))?;

    let annotations = tool.get("annotations");
    if let Some(hint) =
        HINTS.iter().find(|hint| annotations.get(hint).is_set() && !annotations.get(hint).is_bool())
    {
        return Err(format!("annotations.{hint} is not true or false"));
    }

    let definition = if edits.is_empty() { tidied.clone() } else { reparse(edits.apply(tool))? };
    match corrections.apply(name, definition.root()) {
        Some(corrected) => Ok(Offer::new(name, reparse(corrected)?)?.corrected_from(&definition)),
        None => Offer::new(name, definition),
    }
}

/// Leaves out optional members that are null and icons that are malformed, and refuses members of the wrong type.
fn tidy(entry: &Json) -> Result<Json, String> {
    let (root, mut dropped) = (entry.root(), Vec::new());
    for (key, kind, fits) in OPTIONAL {
        match root.get(key) {
            value if value.is_null() => dropped.push(*key),
            value if value.exists() && !fits(value) => return Err(format!("`{key}` is not {kind}")),
            _ => {}
        }
    }
    if !root.get("icons").items().all(is_icon) {
        dropped.push("icons");
    }
    // A client compiles every output schema as it lists. The tool works as well without one.
    if !schema::compiles(root.get("outputSchema")) {
        dropped.push("outputSchema");
    }
    let mut edits = Edits::default();
    for object in root.get("arguments").items().chain([root.get("annotations")]) {
        let nulls: Vec<&str> =
            NESTED_OPTIONAL.iter().chain(&HINTS).copied().filter(|key| object.get(key).is_null()).collect();
        if !nulls.is_empty() {
            edits.replace(object, Rope::object(|kept| kept.copy(object, &nulls)).into_bytes());
        }
    }
    if !root.get("arguments").items().all(|argument| argument.get("name").is_string()) {
        return Err("one of its `arguments` has no name".into());
    }
    let edited = if edits.is_empty() { entry.clone() } else { reparse(edits.apply(root))? };
    if dropped.is_empty() {
        Ok(edited)
    } else {
        reparse(Rope::object(|kept| kept.copy(edited.root(), &dropped)))
    }
}

fn is_icon(icon: Val<'_>) -> bool {
    let (sizes, kind) = (icon.get("sizes"), icon.get("mimeType"));
    icon.get("src").is_string()
        && (!sizes.exists() || (sizes.is_array() && sizes.items().all(Val::is_string)))
        && (!kind.exists() || kind.is_string())
}

fn reparse(text: Rope) -> Result<Json, String> {
    Json::parse(text.into_bytes()).map_err(|error| error.to_string())
}

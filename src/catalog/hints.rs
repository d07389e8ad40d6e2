//! What a tool's hints say of its effect, and the operator's corrections of them.
//!
//! Each hint has a cautious value, which is also the specification's default. A correction to that value restricts, so
//! it is read widely and wins over any other. A correction to the other value grants, so it matches only as written.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::exclusions::OfferedNames;
use super::restriction::Miss;
use crate::config::{self, Effect};
use crate::wire::Rope;
use crate::wire::json::Val;

pub(super) const HINTS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
const DEFAULTS: [bool; 4] = [false, true, false, true];
const READ_ONLY: usize = 0;
const DESTRUCTIVE: usize = 1;

/// In the order of [`HINTS`].
type Values = [Option<bool>; 4];

/// What `hints` and `read_only` say of one upstream's tools.
#[derive(Default)]
pub(super) struct Corrections {
    by_tool: BTreeMap<String, Values>,
    pub faults: Vec<HintFault>,
}

/// An entry of `hints` that does not do what it says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HintFault {
    Miss(Miss),
    /// For every tool that it matches, a more cautious entry sets `hint` the other way.
    Overruled {
        written: String,
        hint: &'static str,
    },
}

/// `None` for a tool that changes things, but only by adding to them.
pub(super) fn effect(tool: Val<'_>) -> Option<Effect> {
    // Readers disagree on which of two equal keys counts, so each must say the same.
    let departs_from_default = |hint: usize| {
        let mut lists = tool.members().filter(|member| member.is("annotations")).peekable();
        lists.peek().is_some()
            && lists.all(|list| {
                let mut values = list.value.members().filter(|member| member.is(HINTS[hint])).peekable();
                values.peek().is_some()
                    && values.all(|member| member.value.is_bool() && member.value.is_true() != DEFAULTS[hint])
            })
    };
    if departs_from_default(READ_ONLY) {
        return Some(Effect::ReadOnly);
    }
    (!departs_from_default(DESTRUCTIVE)).then_some(Effect::Destructive)
}

impl Corrections {
    pub fn new(offered: &OfferedNames<'_>, config: &config::Upstream) -> Self {
        let mut corrections = Self::default();
        let as_written = |pattern: &str| {
            let pattern = WildMatch::new(pattern);
            offered.own.iter().filter(|own| pattern.matches(own)).cloned().collect::<BTreeSet<_>>()
        };
        for pattern in &config.read_only {
            corrections.set(&as_written(pattern), READ_ONLY, true);
        }
        let mut grants = Vec::new();
        for (written, entry) in &config.hints {
            let read_only = if entry.destructive == Some(true) { Some(false) } else { entry.read_only };
            let values = [read_only, entry.destructive, entry.idempotent, entry.open_world];
            let mut misses = Vec::new();
            for (hint, value) in values.into_iter().enumerate().filter_map(|(at, value)| Some((at, value?))) {
                if value == DEFAULTS[hint] {
                    let (tools, miss) = offered.restricted_by(written);
                    corrections.set(&tools, hint, value);
                    misses.extend(miss);
                } else {
                    let tools = as_written(written);
                    corrections.set(&tools, hint, value);
                    grants.push((written, hint, tools));
                }
            }
            if grants.last().is_some_and(|(last, _, tools)| *last == written && tools.is_empty()) {
                misses.push(Miss { written: written.clone(), meant: Vec::new() });
            }
            corrections.faults.extend(misses.into_iter().next().map(HintFault::Miss));
        }
        for (written, hint, tools) in grants {
            let is_overruled = |tool: &String| corrections.by_tool[tool][hint] == Some(DEFAULTS[hint]);
            if !tools.is_empty() && tools.iter().all(is_overruled) {
                corrections.faults.push(HintFault::Overruled { written: written.clone(), hint: HINTS[hint] });
            }
        }
        corrections
    }

    /// The definition with its corrected hints, if it has any.
    pub fn apply(&self, name: &str, tool: Val<'_>) -> Option<Rope> {
        let (mut values, own) = (*self.by_tool.get(name)?, tool.get("annotations"));
        // Some clients look at this hint alone.
        if values[READ_ONLY] == Some(true) && own.get(HINTS[DESTRUCTIVE]).is_true() {
            values[DESTRUCTIVE] = Some(false);
        }
        let corrected: Vec<_> =
            HINTS.into_iter().zip(values).filter_map(|(hint, value)| Some((hint, value?))).collect();
        let mut replaced: Vec<_> = corrected.iter().map(|(hint, _)| *hint).collect();
        // Only one list of annotations is kept, and that must not make the tool look safer than all of them did.
        if tool.members().filter(|member| member.is("annotations")).count() > 1 {
            replaced.extend(HINTS);
        }
        Some(Rope::object(|fields| {
            fields.copy(tool, &["annotations"]);
            fields.key("annotations").fields(|annotations| {
                annotations.copy(own, &replaced);
                corrected.iter().for_each(|(hint, value)| _ = annotations.key(hint).json(value));
            });
        }))
    }

    fn set<'a>(&mut self, tools: impl IntoIterator<Item = &'a String>, hint: usize, value: bool) {
        for tool in tools {
            let known = &mut self.by_tool.entry(tool.clone()).or_default()[hint];
            if *known != Some(DEFAULTS[hint]) {
                *known = Some(value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::json::Json;

    #[test]
    fn a_hint_that_is_repeated_counts_only_if_each_copy_agrees() {
        for members in [
            r#""annotations":{"readOnlyHint":true,"readOnlyHint":false}"#,
            r#""annotations":{"destructiveHint":false,"destructiveHint":"no"}"#,
            r#""annotations":{"readOnlyHint":true},"annotations":{}"#,
        ] {
            let tool = Json::parse(format!("{{{members}}}").into()).unwrap();
            assert_eq!(effect(tool.root()), Some(Effect::Destructive), "{members}");
        }
    }
}

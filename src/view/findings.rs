//! Restrictions that match nothing as they are written, for `toolcrib check`, the dashboard and the log.

use serde::Serialize;

use super::Directory;
use crate::access::{ItemKind, Pattern, Rule};
use crate::catalog::{HintFault, Miss};
use crate::config::{Config, Effect};

const NAMES_SHOWN: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub text: String,
    /// Whether it resembles something, and so restricts that instead.
    pub is_near_miss: bool,
}

impl Directory {
    pub fn idle_restrictions(&self, config: &Config) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, role) in &config.roles {
            findings.extend(self.all_misses(&format!("roles.{name}.deny"), &role.deny));
            findings.extend(self.all_misses(&format!("roles.{name}.confirm"), &role.confirm));
            let approved = role.approve.iter().flat_map(|approve| &approve.tools);
            findings.extend(self.all_misses(&format!("roles.{name}.approve.tools"), approved));
            for (text, schema) in &role.arguments {
                let (key, rule) = (format!("roles.{name}.arguments"), Rule::new(name, text));
                findings.extend(self.misses(&key, &rule));
                let unknown = self.unknown_properties(&rule, schema);
                findings.extend(
                    unknown.iter().map(|miss| Finding::of_property(&format!("{key}.{text:?}"), miss)),
                );
            }
        }
        for (name, limit) in &config.limits {
            findings.extend(self.all_misses(&format!("limits.{name}.tools"), limit.tools.iter().flatten()));
        }
        for (name, hook) in &config.hooks {
            findings.extend(self.all_misses(&format!("hooks.{name}.tools"), hook.tools.iter().flatten()));
        }
        for server in &self.catalog.servers {
            let key = format!("upstreams.{}.exclude_tools", server.upstream.name());
            let misses = server.listing.iter().flat_map(|listing| &listing.exclusions.misses);
            findings.extend(misses.map(|miss| Finding::of_name(&key, "tool", miss)));
            let key = format!("upstreams.{}.hints", server.upstream.name());
            let faults = server.listing.iter().flat_map(|listing| &listing.hint_faults);
            findings.extend(faults.map(|fault| Finding::of_hint(&key, fault)));
        }
        findings
    }

    fn all_misses<'a>(&self, key: &str, rules: impl IntoIterator<Item = &'a String>) -> Vec<Finding> {
        rules.into_iter().flat_map(|text| self.misses(key, &Rule::new("", text))).collect()
    }

    fn misses(&self, key: &str, rule: &Rule) -> Vec<Finding> {
        let key = match &rule.pattern {
            Pattern::Group(group) => format!("{key}, in group {group}"),
            // The config lets a rule name an imported server that was skipped.
            Pattern::Upstream(name) if self.catalog.server(&name.pattern()).is_none() => {
                return vec![Finding::of_name(
                    key,
                    "upstream",
                    &Miss { written: rule.text.clone(), meant: Vec::new() },
                )];
            }
            _ => key.to_owned(),
        };
        let finding = |(kind, miss): &(ItemKind, Miss)| {
            let noun = match kind {
                ItemKind::Tool => "tool",
                ItemKind::Prompt => "prompt",
                ItemKind::Resource => "resource",
                ItemKind::Skill => "skill",
                ItemKind::Agent => "agent",
            };
            // A group's members have no kind before them.
            let written = if matches!(rule.pattern, Pattern::Group(_)) { &miss.written } else { &rule.text };
            Finding::of_name(&key, noun, &Miss { written: written.clone(), meant: miss.meant.clone() })
        };
        self.reach(rule).misses.iter().map(finding).collect()
    }
}

impl Finding {
    fn of_name(key: &str, noun: &str, miss: &Miss) -> Self {
        let effect = match meant(miss) {
            Some(meant) => {
                format!("but resembles {meant}, so it restricts that instead. Correct it or remove it.")
            }
            None if Effect::split(&miss.written).0.is_some() => {
                "so it restricts nothing. An upstream's `hints` can correct what its tools say of themselves."
                    .to_owned()
            }
            None if noun == "tool" => "so it restricts nothing. `toolcrib tools` shows the names.".to_owned(),
            None => "so it restricts nothing that is listed.".to_owned(),
        };
        let text = format!("{key}: {:?} matches no {noun}, {effect}", miss.written);
        Self { text, is_near_miss: !miss.meant.is_empty() }
    }

    fn of_hint(key: &str, fault: &HintFault) -> Self {
        let text = match fault {
            HintFault::Miss(miss) if !miss.meant.is_empty() => return Self::of_name(key, "tool", miss),
            HintFault::Miss(Miss { written, .. }) => format!(
                "{key}: {written:?} matches no tool as it is written. Use the server's own name for the tool, with \
                 no prefix."
            ),
            HintFault::Overruled { written, hint } => format!(
                "{key}: {written:?} does not change {hint}, because another entry sets it the other way and the \
                 more cautious value wins. Narrow that entry or remove this one."
            ),
        };
        Self { text, is_near_miss: false }
    }

    fn of_property(key: &str, miss: &Miss) -> Self {
        let effect = match meant(miss) {
            Some(meant) => format!(
                "of a tool that has {meant}, so the rule refuses every call of that tool. Correct it, or name both \
                 properties in the rule."
            ),
            None => "of the rule's tools, so it may restrict nothing.".to_owned(),
        };
        let text = format!("{key}: {:?} matches no property {effect}", miss.written);
        Self { text, is_near_miss: !miss.meant.is_empty() }
    }
}

/// The names are an upstream's text, so they are clipped and escaped.
fn meant(miss: &Miss) -> Option<String> {
    let mut names: Vec<String> = miss
        .meant
        .iter()
        .take(NAMES_SHOWN)
        .map(|name| format!("{:?}", &name[..name.floor_char_boundary(200)]))
        .collect();
    if miss.meant.len() > NAMES_SHOWN {
        names.push(format!("{} more", miss.meant.len() - NAMES_SHOWN));
    }
    (!names.is_empty()).then(|| names.join(" and "))
}

//! Whether an upstream that has no listing yet could add anything to a view, going by the config alone.
//!
//! It decides what a request waits for and where a caller may connect an account, and never what the request may use.
//! In doubt the answer is yes.

use super::Declaration;
use crate::access::{Decision, Grant, Item, ItemKind, Pattern, Rule};
use crate::catalog::has_prefix;
use crate::config::{Config, Effect, full_name};

pub struct Prospect<'a> {
    pub config: &'a Config,
    pub upstream: &'a str,
}

/// Whether a pattern could match some name with this prefix.
pub(super) fn could_match(pattern: &str, prefix: &str) -> bool {
    let leads_into_it = |(start, _)| full_name(prefix, "").starts_with::<&str>(start);
    has_prefix(pattern, prefix) || pattern.split_once(['*', '?']).is_some_and(leads_into_it)
}

impl Prospect<'_> {
    pub fn is_in_view(&self, grant: &Grant, declared: &Declaration) -> bool {
        // A skill may resolve to any upstream's tools, and a search reaches past what is declared.
        let is_declared = declared.names_nothing()
            || declared.search
            || !(declared.skills.is_empty() && declared.inline_skills.is_empty())
            || declared.groups.iter().any(|group| self.is_in_group(group));
        is_declared
            && declared.path_group.as_ref().is_none_or(|group| self.is_in_group(group))
            && self.is_granted(grant, |_| true)
    }

    /// Whether a tool or a prompt of this name, or of a name that starts with this text, could be the upstream's.
    pub fn may_own(&self, name: &str) -> bool {
        match self.prefix() {
            "" => {
                let mut prefixes = self.config.upstreams.values().map(|other| other.prefix.as_str());
                has_prefix(name, self.upstream) || !prefixes.any(|prefix| has_prefix(name, prefix))
            }
            prefix => has_prefix(name, prefix),
        }
    }

    /// Whether the roles could allow any tool of it.
    pub fn may_have_tools(&self, grant: &Grant) -> bool {
        self.is_granted(grant, |pattern| {
            !matches!(pattern, Pattern::Named(ItemKind::Resource | ItemKind::Skill | ItemKind::Prompt, _))
        })
    }

    fn is_granted(&self, grant: &Grant, counts: impl Fn(&&Pattern) -> bool) -> bool {
        let any_tool = full_name(self.prefix(), "*");
        let is_caught_by = &|rule: &Rule| matches!(&rule.pattern, Pattern::Named(ItemKind::Tool, names) if rule.text.ends_with('*') && names.matches(&any_tool));
        let whole = Item { is_caught_by, ..Item::unnamed(ItemKind::Tool, Some(self.upstream)) };
        !matches!(grant.decide(&whole), Decision::Denied(_))
            && grant.allowed_patterns().filter(counts).any(|pattern| match pattern {
                Pattern::Everything | Pattern::Named(ItemKind::Resource | ItemKind::Skill, _) => true,
                Pattern::Upstream(names) | Pattern::Named(ItemKind::Agent, names) => {
                    names.matches(self.upstream)
                }
                Pattern::Named(ItemKind::Tool | ItemKind::Prompt, names) | Pattern::Hinted(_, names) => {
                    self.may_match(&names.to_string())
                }
                Pattern::Group(name) => self.is_in_group(name),
            })
    }

    fn is_in_group(&self, name: &str) -> bool {
        match self.config.groups.get(name) {
            Some(written) => {
                !written.resources.is_empty()
                    || written
                        .tools
                        .iter()
                        .chain(&written.prompts)
                        .any(|pattern| self.may_match(Effect::split(pattern).1))
            }
            None if self.config.upstreams.contains_key(name) => name == self.upstream,
            None => name.strip_prefix(self.upstream).is_some_and(|domain| domain.starts_with('-')),
        }
    }

    fn may_match(&self, pattern: &str) -> bool {
        let start = pattern.split(['*', '?']).next().unwrap_or(pattern);
        self.may_own(start) || could_match(pattern, self.prefix())
    }

    fn prefix(&self) -> &str {
        self.config.upstreams.get(self.upstream).map_or("", |upstream| &upstream.prefix)
    }
}

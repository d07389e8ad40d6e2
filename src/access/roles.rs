//! The one decision: whether a set of roles allows a thing. Deny wins.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::sync::Cache;
use wildmatch::WildMatch;

use super::arguments::Terms;
use crate::config::{self, Effect};

const CACHED_GRANTS: usize = 4096;

/// Something that a caller might use.
pub struct Item<'a> {
    pub kind: ItemKind,
    /// A rule that grants may match any of these.
    pub names: &'a [&'a str],
    pub upstream: Option<&'a str>,
    /// What a tool's hints say of it.
    pub effect: Option<Effect>,
    /// Whether the written group of this name holds it.
    pub in_group: &'a dyn Fn(&str) -> bool,
    /// Whether a name or a group in a rule that restricts takes it in. That is read more widely than in a grant, and
    /// depends on what else the catalog holds.
    pub is_caught_by: &'a dyn Fn(&Rule) -> bool,
}

impl<'a> Item<'a> {
    /// What only `*` and `upstream:NAME` match.
    pub fn unnamed(kind: ItemKind, upstream: Option<&'a str>) -> Self {
        Self { kind, names: &[], upstream, effect: None, in_group: &|_| false, is_caught_by: &|_| false }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ItemKind {
    Tool,
    Prompt,
    Resource,
    Skill,
    /// A tool of an agent. Rules for the tool and rules for the agent both match it.
    Agent,
}

impl ItemKind {
    pub fn tool_of(upstream: &config::Upstream) -> Self {
        if upstream.agent.is_some() { Self::Agent } else { Self::Tool }
    }
}

pub struct Roles {
    rules: BTreeMap<String, (Vec<Rule>, Vec<Rule>)>,
    terms: BTreeMap<String, Arc<Terms>>,
    grants: Cache<Vec<String>, Arc<Grant>>,
}

/// What some roles allow together.
#[derive(Debug)]
pub struct Grant {
    /// Never reused, so it can key a cache.
    pub id: u64,
    pub roles: Vec<String>,
    allow: Vec<Rule>,
    deny: Vec<Rule>,
    /// Each role by itself, if any of them has rules for arguments.
    pub(super) terms: Vec<Arc<Terms>>,
}

#[derive(Debug, Clone)]
pub struct Rule {
    role: String,
    pub text: String,
    pub pattern: Pattern,
}

#[derive(Debug, Clone)]
pub enum Pattern {
    Everything,
    Named(ItemKind, WildMatch),
    /// Tools by name, but only those whose hints say this.
    Hinted(Effect, WildMatch),
    Upstream(WildMatch),
    Group(String),
}

#[derive(Debug, Clone, Copy)]
pub enum Decision<'a> {
    Allowed(&'a Rule),
    Denied(&'a Rule),
    NotAllowed,
}

impl Roles {
    pub fn new(roles: &BTreeMap<String, config::Role>) -> Self {
        let compile = |name, role: &config::Role| (Rule::all(name, &role.allow), Rule::all(name, &role.deny));
        let rules = roles.iter().map(|(name, role)| (name.clone(), compile(name, role)));
        let terms = roles.iter().map(|(name, role)| (name.clone(), Arc::new(Terms::new(name, role))));
        Self { rules: rules.collect(), terms: terms.collect(), grants: Cache::new(CACHED_GRANTS) }
    }

    /// Names that are not roles grant nothing. Callers with the same roles share a grant, and so its views.
    pub fn grant<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Arc<Grant> {
        let mut names: Vec<String> =
            names.into_iter().filter(|name| self.rules.contains_key(*name)).map(Into::into).collect();
        names.sort();
        names.dedup();
        self.grants.get(&names).unwrap_or_else(|| {
            let rules = || names.iter().filter_map(|name| self.rules.get(name));
            let allow = rules().flat_map(|(allow, _)| allow.clone()).collect();
            let mut grant =
                Grant::new(names.clone(), allow, rules().flat_map(|(_, deny)| deny.clone()).collect());
            let terms = names.iter().filter_map(|name| self.terms.get(name));
            if terms.clone().any(|terms| terms.has_rules()) {
                grant.terms = terms.cloned().collect();
            }
            let grant = Arc::new(grant);
            self.grants.insert(names, grant.clone());
            grant
        })
    }
}

impl Grant {
    /// Whether the two have the same roles, and allow by the same patterns.
    pub fn is_like(&self, other: &Self) -> bool {
        self.roles == other.roles
            && self.allow.iter().map(|rule| &rule.text).eq(other.allow.iter().map(|rule| &rule.text))
    }

    pub fn everything() -> Self {
        Self::new(Vec::new(), vec![Rule::new("", "*")], Vec::new())
    }

    /// Allows what the patterns match.
    pub(super) fn matching(owner: &str, patterns: &[String]) -> Self {
        Self::new(Vec::new(), Rule::all(owner, patterns), Vec::new())
    }

    pub fn decide(&self, item: &Item<'_>) -> Decision<'_> {
        if let Some(rule) = self.deny.iter().find(|rule| rule.restricts(item)) {
            return Decision::Denied(rule);
        }
        self.allow.iter().find(|rule| rule.grants(item)).map_or(Decision::NotAllowed, Decision::Allowed)
    }

    /// Goes by the first rule that fits, whatever is denied.
    pub fn allows_by(&self, fits: impl Fn(&Pattern) -> bool) -> Decision<'_> {
        self.allow.iter().find(|rule| fits(&rule.pattern)).map_or(Decision::NotAllowed, Decision::Allowed)
    }

    /// What the roles allow, before any `deny`.
    pub fn allowed_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.allow.iter().map(|rule| &rule.pattern)
    }

    pub fn has_argument_rules(&self) -> bool {
        !self.terms.is_empty()
    }

    /// Whether any role says which things of this kind it allows.
    pub fn lists(&self, kind: ItemKind) -> bool {
        self.allow.iter().any(|rule| matches!(rule.pattern, Pattern::Named(named, _) if named == kind))
    }

    fn new(roles: Vec<String>, allow: Vec<Rule>, deny: Vec<Rule>) -> Self {
        static IDS: AtomicU64 = AtomicU64::new(0);
        Self { id: IDS.fetch_add(1, Ordering::Relaxed), roles, allow, deny, terms: Vec::new() }
    }
}

impl Rule {
    pub fn new(role: &str, text: &str) -> Self {
        let named = |kind, pattern| Pattern::Named(kind, WildMatch::new(pattern));
        let pattern = match text.split_once(':') {
            None if text == "*" => Pattern::Everything,
            Some(("prompt", pattern)) => named(ItemKind::Prompt, pattern),
            Some(("resource", pattern)) => named(ItemKind::Resource, pattern),
            Some(("skill", pattern)) => named(ItemKind::Skill, pattern),
            Some(("agent", pattern)) => named(ItemKind::Agent, pattern),
            Some(("upstream", pattern)) => Pattern::Upstream(WildMatch::new(pattern)),
            Some(("group", name)) => Pattern::Group(name.to_owned()),
            _ => match Effect::split(text) {
                (Some(effect), names) => Pattern::Hinted(effect, WildMatch::new(names)),
                (None, names) => named(ItemKind::Tool, names),
            },
        };
        Self { role: role.to_owned(), text: text.to_owned(), pattern }
    }

    pub fn all(role: &str, texts: &[String]) -> Vec<Self> {
        texts.iter().map(|text| Self::new(role, text)).collect()
    }

    /// Whether it applies to the thing in `deny`, as a rule for arguments, or in a limit.
    pub fn restricts(&self, item: &Item<'_>) -> bool {
        match self.pattern {
            // The config refuses an upstream's name that is not exact.
            Pattern::Everything | Pattern::Upstream(_) => self.grants(item),
            Pattern::Named(..) | Pattern::Hinted(..) | Pattern::Group(_) => (item.is_caught_by)(self),
        }
    }

    fn grants(&self, item: &Item<'_>) -> bool {
        match &self.pattern {
            Pattern::Everything => true,
            Pattern::Named(ItemKind::Agent, pattern) => {
                item.kind == ItemKind::Agent && item.upstream.is_some_and(|agent| pattern.matches(agent))
            }
            Pattern::Named(kind, pattern) => {
                let own = if item.kind == ItemKind::Agent { ItemKind::Tool } else { item.kind };
                *kind == own && item.names.iter().any(|name| pattern.matches(name))
            }
            Pattern::Hinted(effect, pattern) => {
                item.effect == Some(*effect) && item.names.iter().any(|name| pattern.matches(name))
            }
            Pattern::Upstream(pattern) => item.upstream.is_some_and(|upstream| pattern.matches(upstream)),
            Pattern::Group(name) => (item.in_group)(name),
        }
    }
}

impl Decision<'_> {
    pub fn is_allowed(self) -> bool {
        matches!(self, Self::Allowed(_))
    }
}

impl fmt::Display for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allowed(rule) if rule.role.is_empty() => f.write_str("no roles apply"),
            Self::Allowed(rule) => write!(f, "role {} allows {:?}", rule.role, rule.text),
            Self::Denied(rule) => write!(f, "role {} denies {:?}", rule.role, rule.text),
            Self::NotAllowed => f.write_str("no role allows it"),
        }
    }
}

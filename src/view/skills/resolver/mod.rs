//! From a skill to its tools. An operator's map or the skill's own declaration decides exactly. Otherwise all
//! the evidence is weighed: first which servers the skill uses, then which of their tools.
//!
//! `claims` looks up the names in a skill. `names` and `evidence` weigh each server, and `servers` chooses among them.
//! `fit` and `ranking` weigh each tool, and `selection` chooses among those. The rest are tables built from the catalog:
//! `summary` for one server, and `lookup` for all of them.

mod brands;
mod claims;
mod evidence;
mod fit;
mod lookup;
mod names;
mod profile;
mod ranking;
mod selection;
mod servers;
mod summary;
mod topics;

pub use lookup::Resolver;
pub use ranking::Rankings;
pub use summary::Summary;

use claims::Claims;
use ranking::Ranker;
use selection::Selection;

use super::reading::Setting;
use super::resolution::Draft;
use super::spelling::alias_words;
use super::vocabulary::is_everyday;
use super::{Reason, Resolution, Skill, Source};
use crate::config::SkillMapping;

/// Gives the tools of a group.
type Groups<'a> = &'a dyn Fn(&str) -> Option<Vec<usize>>;

impl Resolver {
    pub fn resolve(
        &self,
        skill: &Skill,
        mapping: Option<&SkillMapping>,
        groups: Groups,
        known: &mut Rankings,
    ) -> Resolution {
        let mut draft = Draft::default();
        match mapping {
            Some(mapping) => self.follow_mapping(mapping, groups, &mut draft),
            None => self.weigh(skill, groups, &mut Ranker::new(self, skill, known), &mut draft),
        }
        draft.finish()
    }

    fn follow_mapping(&self, mapping: &SkillMapping, groups: Groups, draft: &mut Draft) {
        for pattern in &mapping.tools {
            if !draft.add(self.shown(pattern, &mut { usize::MAX }), &Reason::Mapped(pattern.as_str().into()))
            {
                draft.miss(pattern, "in the config matches no tool");
            }
        }
        for group in &mapping.groups {
            add_group(group, &Reason::Mapped(format!("group:{group}").into()), groups, draft);
        }
    }

    fn weigh(&self, skill: &Skill, groups: Groups, ranker: &mut Ranker, draft: &mut Draft) {
        let needs = &skill.needs;
        let is_declared = !needs.declared_tools.is_empty() || !needs.declared_groups.is_empty();
        let mut claims = Claims::new(self);
        needs
            .declared_tools
            .iter()
            .for_each(|written| claims.add(written, &Source::Declared, Setting::Listed));
        add_servers(skill, &mut claims);
        if !is_declared {
            needs.listed.iter().for_each(|(written, source)| claims.add(written, source, Setting::Listed));
            skill
                .reading
                .identifiers
                .iter()
                .for_each(|(written, source, setting)| claims.add(written, source, setting));
        }

        // The rest of a declaring skill only says whose tools the bare names in its declaration are.
        let mut choices = servers::choose(self, skill, &claims, ranker);
        if is_declared {
            let declared =
                claims.servers.values().filter(|named| named.is_alone && *named.source == Source::Declared);
            let whole: Vec<usize> = declared.flat_map(|named| named.upstreams.iter().copied()).collect();
            choices.iter_mut().for_each(|choice| choice.is_ranked &= whole.contains(&choice.server));
        }
        Selection::new(self, &claims, choices).fill(ranker, draft);
        for group in &needs.declared_groups {
            let reason = Reason::Named { written: format!("group:{group}").into(), source: Source::Declared };
            add_group(group, &reason, groups, draft);
        }
        if claims.budget == 0 {
            draft.remark("The skill has too many broad patterns, so some were not tried.");
        }
    }
}

/// Records the servers that the skill names apart from any tool.
fn add_servers<'a>(skill: &'a Skill, claims: &mut Claims<'a>) {
    for (alias, source) in &skill.needs.servers {
        claims.add_server(alias, source, true);
    }
    // Any word can come before "MCP". It is surely a server if the skill's name or description has it as a proper noun.
    let products = &skill.reading.products;
    let is_subject = |word: &&String| {
        alias_words(word).first().is_some_and(|word| products.is_proper_noun(word) && !is_everyday(word))
    };
    for word in products.before_mcp.iter().filter(is_subject) {
        claims.add_server(word, &Source::Text, true);
    }
}

fn add_group(group: &str, reason: &Reason, groups: Groups, draft: &mut Draft) {
    match groups(group) {
        Some(tools) => drop(draft.add(tools, reason)),
        None => draft.miss(group, "is not the name of a group"),
    }
}

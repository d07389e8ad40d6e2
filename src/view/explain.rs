//! Why a view holds what it does, and what it costs a model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::built_in::BuiltIn;
use super::{Cut, Declaration, Directory, Flag, SkillEntry, View, Withheld};
use crate::access::{Decision, Grant, ItemKind};
use crate::catalog::Presentation;
use crate::config::Config;
use crate::wire::{Rope, RpcError};

#[derive(Default, Serialize)]
pub struct Explanation {
    pub tools: Vec<Explained>,
    /// What was asked for and is not shown, and what no caller is shown.
    pub hidden: Vec<Explained>,
    /// What the skills name that the catalog lacks.
    pub unresolved: Vec<String>,
    /// The declared skills that are empty or doubtful, or all such skills if nothing is declared.
    pub flagged: Vec<Flag>,
    pub tokens: usize,
    pub catalog_tools: usize,
    pub catalog_tokens: usize,
}

#[derive(Serialize)]
pub struct Explained {
    /// Its place in the catalog, if it has one.
    #[serde(skip)]
    pub tool: Option<usize>,
    pub name: String,
    pub upstream: Option<Arc<str>>,
    pub tokens: usize,
    pub reason: String,
}

impl Directory {
    /// For operators only: it names what the caller must not learn of.
    pub fn explain(
        &self,
        config: &Config,
        grant: &Arc<Grant>,
        declared: &Declaration,
    ) -> Result<Explanation, RpcError> {
        let (view, catalog) = (self.view(grant, declared)?, &self.catalog);
        let (mut asked, mut unresolved) = (BTreeMap::<usize, Vec<String>>::new(), Vec::new());
        if declared.names_nothing() && !declared.search {
            asked.extend((0..catalog.tools.len()).map(|tool| (tool, Vec::new())));
        }
        for group in declared.groups.iter().filter_map(|name| self.group(name)) {
            group
                .tools
                .iter()
                .for_each(|tool| asked.entry(*tool).or_default().push(format!("in group {}", group.name)));
        }
        for entry in self.declared_skills(declared) {
            let (name, resolution) = (&entry.name, &entry.resolution);
            resolution.tools.iter().for_each(|(tool, reason)| {
                asked.entry(*tool).or_default().push(format!("skill {name}: {reason}"))
            });
            unresolved.extend(resolution.unresolved.iter().map(|text| format!("skill {name}: {text}")));
        }

        let (mut tools, mut hidden) = (Vec::new(), Vec::new());
        for (index, mut reasons) in asked {
            let (tool, decision) = (&catalog.tools[index], self.decide_tool(grant, index));
            let upstream = catalog.server_name(tool.name.server).clone();
            let list = if view.tools.contains(index) { &mut tools } else { &mut hidden };
            if let Some(why) = self.why_not_shown(&view, declared, index) {
                reasons = vec![why];
            } else if !grant.roles.is_empty() {
                reasons.push(decision.to_string());
                reasons.extend(self.conditions(grant, index).map(|conditions| conditions.to_string()));
            } else if reasons.is_empty() {
                reasons.push(format!("offered by {upstream}"));
            }
            let name = view.tool_name(self, index).to_owned();
            list.push(Explained {
                tool: Some(index),
                name,
                upstream: Some(upstream),
                tokens: self.tokens(index, view.presentation.get(&index)),
                reason: reasons.join("; "),
            });
        }
        tools.extend(view.built_in(self).map(|tool| Explained {
            tool: None,
            name: tool.name().to_owned(),
            upstream: None,
            tokens: tool.tokens(),
            reason: format!(
                "built in, by {}",
                if tool == BuiltIn::ReadResult { "results.inline_limit" } else { "search" }
            ),
        }));
        if declared.names_nothing() {
            hidden.extend(self.withheld(config).into_iter().map(
                |Withheld { upstream, name, reason, .. }| {
                    let own = if name.shown == name.full {
                        String::new()
                    } else {
                        format!(", which calls it {}", name.own)
                    };
                    let reason = format!("withheld from {upstream}{own}: {reason}");
                    Explained {
                        tool: None,
                        name: name.shown,
                        upstream: Some(upstream.clone()),
                        tokens: 0,
                        reason,
                    }
                },
            ));
        }
        let all_skills = self.skills.iter().filter(|_| declared.names_nothing());
        let skills = self.declared_skills(declared).chain(all_skills);
        Ok(Explanation {
            flagged: skills.filter_map(|entry| entry.flag(config)).collect(),
            tokens: tools.iter().map(|tool| tool.tokens).sum(),
            catalog_tools: catalog.tools.len(),
            catalog_tokens: catalog.tools.iter().map(|tool| tool.tokens()).sum(),
            tools,
            hidden,
            unresolved,
        })
    }

    /// For operators only. Absent if the view lists the tool.
    pub fn why_not_shown(&self, view: &View, declared: &Declaration, tool: usize) -> Option<String> {
        (!view.tools.contains(tool)).then(|| match self.decide_tool(&view.grant, tool) {
            decision if !decision.is_allowed() => decision.to_string(),
            _ => view.cuts(self, declared, tool).iter().map(Cut::to_string).collect::<Vec<_>>().join("; "),
        })
    }

    /// For operators only. A sentence for each declared skill or group that exists, and that the roles hide.
    pub fn why_undeclarable(&self, grant: &Arc<Grant>, declared: &Declaration) -> Vec<String> {
        let Ok(allowed) = self.view(grant, &Declaration::default()) else { return Vec::new() };
        let no_tool = |tools: &mut dyn Iterator<Item = usize>| {
            let rules: BTreeSet<String> =
                tools.map(|tool| self.decide_tool(grant, tool).to_string()).collect();
            match rules.is_empty() {
                true => "it has no tools, and no role allows it".to_owned(),
                false => format!("none of its tools is allowed ({})", Vec::from_iter(rules).join("; ")),
            }
        };
        let skills = declared.skills.iter().filter(|name| allowed.find_skill(self, name).is_err());
        let skills = skills.filter_map(|name| {
            let skill = self.skill(name)?;
            let why = match self.decide_skill(grant, skill) {
                Decision::NotAllowed if grant.lists(ItemKind::Skill) => {
                    format!("no `skill:` rule of the roles {} allows it", grant.roles.join(", "))
                }
                Decision::NotAllowed => {
                    no_tool(&mut self.skills[skill].resolution.tools.iter().map(|(tool, _)| *tool))
                }
                decision => decision.to_string(),
            };
            Some(format!("The skill {name} is hidden: {why}."))
        });
        let groups = declared.path_group.iter().chain(&declared.groups);
        let groups = groups.filter(|name| allowed.find_group(self, name).is_err()).filter_map(|name| {
            Some(format!(
                "The group {name} is hidden: {}.",
                no_tool(&mut self.group(name)?.tools.iter().copied())
            ))
        });
        skills.chain(groups).collect()
    }

    /// About how many tokens a tool costs with what a group has `changed` about it.
    pub fn tokens(&self, tool: usize, changed: Option<&Presentation>) -> usize {
        let tool = &self.catalog.tools[tool];
        if changed.is_none() {
            return tool.tokens();
        }
        let mut definition = Rope::new();
        tool.write(&mut definition, true, changed, &["icons"]);
        definition.len().div_ceil(4)
    }

    pub fn declared_skills(&self, declared: &Declaration) -> impl Iterator<Item = &SkillEntry> {
        declared.skills.iter().filter_map(|name| self.skill(name)).map(|skill| &self.skills[skill])
    }
}

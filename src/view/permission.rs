//! Puts each kind of thing in the catalog before the roles, under all the names that it goes by.

use smallvec::SmallVec;

use super::prospect::could_match;
use super::restrictions::Reach;
use super::{Directory, Group};
use crate::access::{Conditions, Decision, Grant, Item, ItemKind, Pattern, Rule};
use crate::catalog::{Name, connect_name, folders};
use crate::config::{Effect, full_name};

/// How rules find one thing.
#[derive(Clone, Copy)]
struct Subject<'a> {
    kind: ItemKind,
    server: Option<usize>,
    /// A rule that grants goes by these names, and by the groups that hold it.
    names: &'a [&'a str],
    is_in: &'a dyn Fn(&Group) -> bool,
    /// A rule that restricts goes by its reach.
    is_within: &'a dyn Fn(&Reach) -> bool,
}

impl Directory {
    pub fn decide_tool<'g>(&self, grant: &'g Grant, tool: usize) -> Decision<'g> {
        match self.with_tool(tool, |tool| grant.decide(tool)) {
            // Whoever may use any of an upstream's tools must be able to connect an account there.
            Decision::NotAllowed if self.catalog.is_stand_in(tool) => {
                let prefix =
                    &self.catalog.servers[self.catalog.tools[tool].name.server].upstream.config().prefix;
                grant.allows_by(|pattern| {
                    matches!(pattern, Pattern::Named(ItemKind::Tool, names) | Pattern::Hinted(_, names) if could_match(&names.to_string(), prefix))
                })
            }
            decision => decision,
        }
    }

    /// What the roles demand of a tool's arguments, if anything.
    pub fn conditions(&self, grant: &Grant, tool: usize) -> Option<Conditions> {
        if !grant.has_argument_rules() {
            return None;
        }
        let renaming = self.catalog.tools[tool].offer.renaming.as_deref();
        self.with_tool(tool, |item| {
            Conditions::of(grant, item, renaming, |rule, schema| self.misspelt_property(rule, schema, tool))
        })
    }

    /// Whether a limit's rule takes in a tool that was found earlier. One that has left the catalog since escapes no limit.
    pub fn catches_tool(&self, rule: &Rule, upstream: &str, own: &str) -> bool {
        let tool = self.catalog.server(upstream).and_then(|index| {
            let server = &self.catalog.servers[index];
            match server.has_stand_in() && own == connect_name(&server.upstream) {
                true => self.catalog.tools_of(index).next(),
                false => self.catalog.own_tool(index, own),
            }
        });
        tool.is_none_or(|tool| self.reach(rule).tools.contains(&tool))
    }

    /// Whether the roles would allow a tool or a prompt that is not in the catalog. `own` is its name without a prefix.
    /// A tool's hints are not known yet, so it is enough that some hints would do.
    pub fn would_allow(&self, grant: &Grant, kind: ItemKind, upstream: &str, name: &str, own: &str) -> bool {
        let effects: &[_] = match kind {
            ItemKind::Tool | ItemKind::Agent => &[None, Some(Effect::ReadOnly), Some(Effect::Destructive)],
            _ => &[None],
        };
        effects.iter().any(|&effect| {
            let is_caught_by = &|rule: &Rule| {
                let (reach, names) = (self.reach(rule), [name, &full_name(upstream, own)]);
                match kind {
                    ItemKind::Tool => reach.matches_tool(effect, &names),
                    ItemKind::Agent => reach.matches_tool(effect, &names) || reach.matches(kind, &[upstream]),
                    kind => reach.matches(kind, &names),
                }
            };
            let item = Item { names: &[name], effect, is_caught_by, ..Item::unnamed(kind, Some(upstream)) };
            grant.decide(&item).is_allowed()
        })
    }

    pub fn decide_prompt<'g>(&self, grant: &'g Grant, prompt: usize) -> Decision<'g> {
        let name = &self.catalog.prompts[prompt].name;
        let subject = Subject {
            kind: ItemKind::Prompt,
            server: Some(name.server),
            names: &granted_names(name),
            is_in: &|group| group.prompts.binary_search(&prompt).is_ok(),
            is_within: &|reach| reach.prompts.contains(&prompt),
        };
        self.decide(grant, subject)
    }

    pub fn decide_skill<'g>(&self, grant: &'g Grant, skill: usize) -> Decision<'g> {
        let entry = &self.skills[skill];
        let server = entry.remote.map(|index| self.catalog.skills[index].server);
        let decide = |names: &[&str]| {
            let is_within = &|reach: &Reach| reach.skills.contains(&skill);
            self.decide(grant, Subject { kind: ItemKind::Skill, server, names, is_in: &|_| false, is_within })
        };
        let Some(server) = server else { return decide(&[&entry.name]) };
        let own = entry.skill.name.as_str();
        let names = [own, &entry.name, &format!("{}/{own}", self.catalog.server_name(server))];
        // An upstream gains nothing by taking the name of a skill of the gateway's own.
        let is_taken = self.skill(own).is_some_and(|other| self.skills[other].remote.is_none());
        decide(if is_taken { &names[1..] } else { &names })
    }

    /// `uri` is as `server` knows it. A skill's files go with the skill.
    pub fn may_read(&self, grant: &Grant, server: usize, uri: &str) -> bool {
        spellings(uri).iter().all(|uri| {
            let qualified = self.catalog.uris.qualify(server, uri);
            let names = [uri.as_str(), &qualified];
            let subject = Subject {
                kind: ItemKind::Resource,
                server: Some(server),
                names: &names,
                is_in: &|group| {
                    group.resources.iter().any(|pattern| names.iter().any(|uri| pattern.matches(uri)))
                },
                is_within: &|reach| {
                    [names, names.map(without_ending)]
                        .iter()
                        .any(|names| reach.matches(ItemKind::Resource, names))
                },
            };
            let decision = self.decide(grant, subject);
            match self.skill_holding(server, uri) {
                Some(skill) => {
                    self.decide_skill(grant, skill).is_allowed() && !matches!(decision, Decision::Denied(_))
                }
                None => decision.is_allowed() && !self.denies_unlisted_skill(grant, server, uri),
            }
        })
    }

    /// The innermost of a server's skills that has this URI in its folder.
    pub fn skill_holding(&self, server: usize, uri: &str) -> Option<usize> {
        let remote = self.skills.iter().enumerate().filter(|_| !self.catalog.skills.is_empty());
        let remote = remote.filter_map(|(index, entry)| Some((index, &self.catalog.skills[entry.remote?])));
        let holding = remote
            .filter(|(_, skill)| skill.server == server && folders(uri).any(|folder| folder == skill.uri));
        holding.max_by_key(|(_, skill)| skill.uri.len()).map(|(index, _)| index)
    }

    /// A server need not list all its skills, so a `deny` is also tried on each name that such a URI may hold.
    fn denies_unlisted_skill(&self, grant: &Grant, server: usize, uri: &str) -> bool {
        let (scheme, path) = uri.split_once("://").unwrap_or_default();
        if !scheme.eq_ignore_ascii_case("skill") && !path.ends_with("/SKILL.md") {
            return false;
        }
        let upstream = self.catalog.server_name(server);
        path.split('/').any(|name| {
            let (kind, names) = (ItemKind::Skill, &[name, &format!("{upstream}/{name}")]);
            let is_within = &|reach: &Reach| reach.matches(kind, names);
            let subject = Subject { kind, server: Some(server), names, is_in: &|_| false, is_within };
            matches!(self.decide(grant, subject), Decision::Denied(_))
        })
    }

    fn decide<'g>(&self, grant: &'g Grant, subject: Subject<'_>) -> Decision<'g> {
        self.with_thing(subject, |item| grant.decide(item))
    }

    fn with_tool<T>(&self, tool: usize, judge: impl FnOnce(&Item<'_>) -> T) -> T {
        let name = &self.catalog.tools[tool].name;
        let subject = Subject {
            kind: ItemKind::tool_of(self.catalog.servers[name.server].upstream.config()),
            server: Some(name.server),
            names: &granted_names(name),
            is_in: &|group| group.holds(tool),
            is_within: &|reach| reach.tools.contains(&tool),
        };
        let effect = self.catalog.tools[tool].offer.effect();
        self.with_thing(subject, |item| judge(&Item { effect, ..*item }))
    }

    fn with_thing<T>(&self, subject: Subject<'_>, judge: impl FnOnce(&Item<'_>) -> T) -> T {
        judge(&Item {
            kind: subject.kind,
            names: subject.names,
            upstream: subject.server.map(|server| &**self.catalog.server_name(server)),
            effect: None,
            in_group: &|name| self.group(name).is_some_and(|group| group.written && (subject.is_in)(group)),
            is_caught_by: &|rule| (subject.is_within)(&self.reach(rule)),
        })
    }
}

fn granted_names(name: &Name) -> SmallVec<[&str; 2]> {
    std::iter::once(name.shown.as_str())
        .chain((name.full != name.shown).then_some(name.full.as_str()))
        .collect()
}

/// Many servers read the same resource whatever query, fragment or final slash its URI has.
fn without_ending(uri: &str) -> &str {
    uri.split(['?', '#']).next().unwrap_or(uri).trim_end_matches('/')
}

/// Whether a server might take a path or URI to climb out of a folder.
pub fn leaves_folder(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\']).any(|part| part == "..")
}

/// A URI as it was sent and as a server might take it. A rule must hold for each, or `docs/../keys` would pass for docs.
pub(super) fn spellings(uri: &str) -> Vec<String> {
    let mut spellings = vec![uri.to_owned()];
    if uri.contains(['%', '\\']) || uri.contains("/.") || uri.matches("//").count() > 1 {
        let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy().replace('\\', "/");
        let (start, path) = decoded.split_at(decoded.find("://").map_or(0, |at| at + "://".len()));
        let mut parts = path.split('/');
        let mut kept: Vec<&str> = parts.next().into_iter().collect();
        for part in parts {
            match part {
                "" | "." => {}
                ".." if kept.len() > 1 => drop(kept.pop()),
                // Above the root, where no pattern for a folder should reach.
                ".." => kept[0] = "..",
                _ => kept.push(part),
            }
        }
        spellings.push(format!("{start}{}{}", kept.join("/"), if path.ends_with('/') { "/" } else { "" }));
    }
    spellings
}

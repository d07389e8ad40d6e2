//! Puts each kind of thing in the catalog before the roles, under all the names that it goes by.

use super::{Directory, Group};
use crate::access::{Conditions, Decision, Grant, Thing, ThingKind};
use crate::catalog::{Name, folders};

impl Directory {
    pub fn decide_tool<'g>(&self, grant: &'g Grant, tool: usize) -> Decision<'g> {
        let holds = |group: &Group| group.holds(tool);
        let name = &self.catalog.tools[tool].name;
        self.decide_named(
            grant,
            ThingKind::tool_of(self.catalog.servers[name.server].upstream.config()),
            name,
            &holds,
        )
    }

    /// What the roles demand of a tool's arguments, if anything.
    pub fn conditions(&self, grant: &Grant, tool: usize) -> Option<Conditions> {
        Conditions::of(grant, |part| self.decide_tool(part, tool).is_allowed())
    }

    /// The upstream that a tool of this name would be of, if it has listed nothing yet and the roles would allow the tool.
    pub fn silent_owner(&self, grant: &Grant, name: &str) -> Option<&str> {
        let has_prefix = |prefix: &str| {
            !prefix.is_empty() && name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with("__"))
        };
        let server =
            self.catalog.servers.iter().position(|server| {
                server.listing.is_none() && has_prefix(&server.upstream.config().prefix)
            })?;
        self.decide(
            grant,
            ThingKind::tool_of(self.catalog.servers[server].upstream.config()),
            &[name],
            server,
            &|_| false,
        )
        .is_allowed()
        .then(|| &**self.catalog.server_name(server))
    }

    pub fn decide_prompt<'g>(&self, grant: &'g Grant, prompt: usize) -> Decision<'g> {
        let holds = |group: &Group| group.prompts.binary_search(&prompt).is_ok();
        self.decide_named(grant, ThingKind::Prompt, &self.catalog.prompts[prompt].name, &holds)
    }

    pub fn decide_skill<'g>(&self, grant: &'g Grant, skill: usize) -> Decision<'g> {
        let entry = &self.skills[skill];
        let Some(index) = entry.remote else {
            let names = &[entry.name.as_str()];
            return grant.decide(&Thing {
                kind: ThingKind::Skill,
                names,
                upstream: None,
                in_group: &|_| false,
            });
        };
        let (server, own) = (self.catalog.skills[index].server, entry.skill.name.as_str());
        let names = [own, &entry.name, &format!("{}/{own}", self.catalog.server_name(server))];
        let decide = |names| self.decide(grant, ThingKind::Skill, names, server, &|_| false);
        match decide(&names) {
            // An upstream gains nothing by taking the name of a skill of the gateway's own.
            Decision::Allowed(_)
                if self.skill(own).is_some_and(|other| self.skills[other].remote.is_none()) =>
            {
                decide(&names[1..])
            }
            decision => decision,
        }
    }

    /// `uri` is as `server` knows it. A skill's files go with the skill.
    pub fn may_read(&self, grant: &Grant, server: usize, uri: &str) -> bool {
        spellings(uri).iter().all(|uri| {
            let qualified = self.catalog.uris.qualify(server, uri);
            let holds = |group: &Group| {
                group.resources.iter().any(|pattern| pattern.matches(uri) || pattern.matches(&qualified))
            };
            let decision = self.decide(grant, ThingKind::Resource, &[uri, &qualified], server, &holds);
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
        path.split('/').map(str::to_ascii_lowercase).any(|name| {
            let names = [name.as_str(), &format!("{upstream}/{name}")];
            matches!(self.decide(grant, ThingKind::Skill, &names, server, &|_| false), Decision::Denied(_))
        })
    }

    fn decide_named<'g>(
        &self,
        grant: &'g Grant,
        kind: ThingKind,
        name: &Name,
        holds: &dyn Fn(&Group) -> bool,
    ) -> Decision<'g> {
        let names = [name.shown.as_str(), &name.full];
        self.decide(grant, kind, &names[..if name.shown == name.full { 1 } else { 2 }], name.server, holds)
    }

    fn decide<'g>(
        &self,
        grant: &'g Grant,
        kind: ThingKind,
        names: &[&str],
        server: usize,
        holds: &dyn Fn(&Group) -> bool,
    ) -> Decision<'g> {
        let in_group = |name: &str| self.group(name).is_some_and(|group| group.written && holds(group));
        grant.decide(&Thing {
            kind,
            names,
            upstream: Some(self.catalog.server_name(server)),
            in_group: &in_group,
        })
    }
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

//! Picks a skill's tools from the servers that it uses: those that it names, and then the most relevant.

use foldhash::HashMap;

use super::claims::{Claim, Claims};
use super::fit::resemblance;
use super::lookup::Resolver;
use super::profile::Risk;
use super::ranking::{LONGEST, Named, Ranker};
use super::servers::{Choice, MAX_SERVERS};
use crate::view::skills::reading::Setting;
use crate::view::skills::resolution::{Basis, Draft};
use crate::view::skills::vocabulary::{self, Word};
use crate::view::skills::{Reason, Source};

/// A tool that is not named joins a list of up to this length if it is [`POSSIBLE`], and of up to [`LONGEST`] if it is
/// [`LIKELY`].
const USUAL: usize = 12;
/// In place of [`USUAL`] where the skill names none of the server's tools. So a server this small is given whole.
const SMALL_SERVER: usize = 16;
/// In log-odds, about 1 in 250 and 1 in 45. These are low because a missing tool costs the task, and an extra tool
/// only a few hundred tokens.
const POSSIBLE: f32 = -5.5;
const LIKELY: f32 = -3.8;
/// The odds that a tool needs to join the tools that an author has listed.
const CALLED_FOR: f32 = -2.5;
/// However full the list is, a server whose tools are not named gets this many.
const FEWEST_OF_A_SERVER: usize = 3;
const MAX_UNKNOWN_NAMES: usize = 32;
/// A tool whose name is this like an unknown one takes its place.
const SUCCESSOR: f32 = 0.6;

pub struct Selection<'a> {
    resolver: &'a Resolver,
    claims: &'a Claims<'a>,
    /// The most certain come first.
    servers: Vec<(Choice, Named)>,
    /// Each chosen server's place among those.
    ranks: HashMap<usize, usize>,
}

impl<'a> Selection<'a> {
    pub fn new(resolver: &'a Resolver, claims: &'a Claims, choices: Vec<Choice>) -> Self {
        let ranks = choices.iter().enumerate().map(|(at, choice)| (choice.server, at)).collect();
        let servers = choices.into_iter().map(|choice| (choice, Named::default())).collect();
        Self { resolver, claims, servers, ranks }
    }

    pub fn fill(mut self, ranker: &mut Ranker, draft: &mut Draft) {
        let claims = self.claims;
        let unplaced: Vec<&Claim> =
            claims.names.iter().filter(|claim| !self.add_named(claim, draft)).collect();
        self.add_whole_servers(draft);
        let mut unknown = 0;
        for claim in unplaced {
            if unknown < MAX_UNKNOWN_NAMES && claim.looks_like_a_tool() {
                unknown += 1;
                if self.add_successor(claim, draft) {
                    continue;
                }
                for at in 0..self.servers.len().min(MAX_SERVERS) {
                    let words = self.words(claim, self.servers[at].0.server);
                    self.servers[at].1.unknown.push(words);
                }
            }
            claim.explain(claims, draft);
        }
        self.add_ranked(ranker, draft);
        if self
            .servers
            .iter()
            .skip(MAX_SERVERS)
            .any(|(choice, named)| named.tools.is_empty() && choice.odds > 0.0)
        {
            draft.remark(&format!("The skill uses more than {MAX_SERVERS} servers, so the rest give only the tools that it names."));
        }
        claims.explain_servers(|server| self.rank(server).is_some(), draft);
    }

    fn rank(&self, server: usize) -> Option<usize> {
        self.ranks.get(&server).copied()
    }

    /// Says whether any chosen server has the name. A bare name goes to the most certain of those.
    fn add_named(&mut self, claim: &Claim, draft: &mut Draft) -> bool {
        let ranked =
            claim.tools.iter().filter_map(|&tool| Some((self.rank(self.resolver.tools[tool].server)?, tool)));
        let ranked: Vec<(usize, usize)> = ranked.collect();
        let Some(&(first, _)) = ranked.iter().min() else { return false };
        let reason = Reason::Named { written: claim.written.into(), source: claim.source.clone() };
        let odds = self.servers[first].0.odds;
        for (at, tool) in ranked {
            let (server, is_as_certain) = (self.servers[at].0.server, self.servers[at].0.odds == odds);
            let place = self.resolver.tools_of[server].binary_search(&tool).unwrap_or_default();
            let named = &mut self.servers[at].1;
            if claim.setting == Setting::Banned {
                named.banned.insert(place);
            } else if !is_as_certain && !claim.is_certain {
                continue;
            } else if claim.source.is_file() && !claim.is_certain {
                // A folder often holds a reference to all of a server's tools.
                named.in_files.insert(place, reason.clone());
            } else {
                named.tools.insert(place);
                named.is_listed |= claim.setting == Setting::Listed;
                draft.add([tool], &reason);
            }
        }
        true
    }

    /// `mcp__server` in a list of tools asks for all that the server has.
    fn add_whole_servers(&mut self, draft: &mut Draft) {
        for (alias, named) in self.claims.servers.iter().filter(|(_, named)| named.is_alone) {
            for &server in named
                .upstreams
                .iter()
                .filter(|_| matches!(named.source, Source::Declared | Source::AllowedTools))
            {
                let (tools, Some(at)) = (&self.resolver.tools_of[server], self.rank(server)) else {
                    continue;
                };
                self.servers[at].1.is_listed = false;
                if tools.len() <= SMALL_SERVER && at < MAX_SERVERS {
                    let written = format!("mcp__{alias}").into();
                    draft
                        .add(tools.iter().copied(), &Reason::Named { written, source: named.source.clone() });
                }
            }
        }
    }

    /// Servers rename their tools, and skills are not kept up to date. Says whether a tool took the name's place.
    fn add_successor(&mut self, claim: &Claim, draft: &mut Draft) -> bool {
        let owners = claim.alias.and_then(|alias| self.claims.servers.get(alias));
        let Some(owners) = owners.filter(|_| *claim.source != Source::Declared) else { return false };
        let mut any = false;
        for &server in
            owners.upstreams.iter().filter(|&&server| self.rank(server).is_some_and(|at| at < MAX_SERVERS))
        {
            let words = self.words(claim, server);
            let may_be = |risk| {
                risk < Risk::Removes || risk == Risk::Removes && words.iter().any(|word| word.removes())
            };
            let tools = self.resolver.profile(server).tools.iter().zip(&self.resolver.tools_of[server]);
            let alike = tools
                .filter(|(tool, _)| may_be(tool.risk))
                .map(|(tool, index)| (resemblance(&words, tool), *index));
            let best = alike
                .filter(|(likeness, _)| *likeness >= SUCCESSOR)
                .reduce(|a, b| if b.0 > a.0 { b } else { a });
            let reason = Reason::Successor { written: claim.written.into(), source: claim.source.clone() };
            any |= draft.add(best.map(|(_, tool)| tool), &reason);
        }
        any
    }

    /// The words of a name, less those that only say whose tool it is.
    fn words(&self, claim: &Claim, server: usize) -> Vec<Word> {
        let brands = || self.resolver.brands(server).iter().filter_map(|brand| vocabulary::word(&brand.name));
        vocabulary::split(claim.tool)
            .into_iter()
            .filter(|word| brands().all(|brand| brand != *word))
            .collect()
    }

    /// Adds the most likely tools of all the servers, each while the list is short enough for its odds.
    fn add_ranked(&self, ranker: &mut Ranker, draft: &mut Draft) {
        let mut all = Vec::new();
        for (at, (choice, named)) in
            self.servers.iter().enumerate().filter(|(_, (choice, _))| choice.is_ranked)
        {
            let tools = &self.resolver.tools_of[choice.server];
            let given: Vec<usize> =
                draft.tools.keys().filter_map(|tool| tools.binary_search(tool).ok()).collect();
            let ranked = ranker.rank(choice, named, &given, at == 0);
            let names_none = named.tools.is_empty() && !choice.is_stand_in;
            let basis =
                if names_none || choice.basis == Basis::Topic { &choice.basis } else { &Basis::Tools };
            for (number, &(odds, place)) in ranked.iter().enumerate() {
                let place = place as usize;
                let room = match odds {
                    _ if names_none && number < FEWEST_OF_A_SERVER => usize::MAX,
                    _ if named.is_listed && odds < CALLED_FOR => 0,
                    LIKELY.. if *basis != Basis::Topic => LONGEST,
                    POSSIBLE.. if names_none => SMALL_SERVER,
                    POSSIBLE.. => USUAL,
                    _ => 0,
                };
                all.push((odds, tools[place], room, named.in_files.get(&place), basis));
            }
        }
        all.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        for (_, tool, room, in_file, basis) in all {
            if draft.tools.len() < room {
                draft.tools.insert(tool, in_file.cloned().unwrap_or_else(|| Reason::Ranked(basis.clone())));
            }
        }
    }
}

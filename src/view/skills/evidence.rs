//! Adds up the evidence that a skill uses a server.
//!
//! Each clue has a weight in log-odds, so a sum above zero means "more likely than not". The weights come from a
//! logistic regression on labelled skills, which `docs/skills.md` describes.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::brands::Brand;
use super::claims::{Claim, Claims};
use super::lookup::{alias_terms, word_terms};
use super::reading::{Setting, Usage};
use super::resolution::Basis;
use super::spelling::words;
use super::vocabulary::{self, Term, hash};
use super::{Resolver, Skill, Source};
use crate::view::facts::ToolFacts;

/// A skill of this many sentences is half as brief as a skill can be.
const BRIEF: f32 = 20.0;
/// Names of this worth are more than a chance match.
pub const TELLING: f32 = 0.6;

pub struct Evidence<'a> {
    resolver: &'a Resolver,
    skill: &'a Skill,
    claims: &'a Claims<'a>,
    /// How much of the skill's text each server's tools account for.
    pub topics: Vec<f32>,
    /// For each server, the numbers of the claims that it could answer.
    pub claims_on: BTreeMap<usize, Vec<usize>>,
    /// The words of the names of servers that no upstream answers to: in `SKILL.md`, and in other files.
    stray_aliases: [HashSet<Term>; 2],
    /// The words of the names of tools that no upstream has.
    stray_tools: HashSet<Term>,
    /// Whether the skill names a server for which no upstream has even a like name.
    names_an_absent_server: bool,
    /// The claims and the products that the servers chosen so far account for.
    explained: Vec<bool>,
    taken: HashSet<Term>,
    is_any_chosen: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(resolver: &'a Resolver, tools: &[ToolFacts], skill: &'a Skill, claims: &'a Claims) -> Self {
        let mut claims_on = BTreeMap::<usize, Vec<usize>>::new();
        for (number, claim) in claims.names.iter().enumerate() {
            for run in claim.tools.chunk_by(|&a, &b| tools[a].server == tools[b].server) {
                claims_on.entry(tools[run[0]].server).or_default().push(number);
            }
        }
        let strays = |in_file: bool| {
            let strays = claims.servers.iter().filter(|(_, named)| named.upstreams.is_empty());
            strays
                .filter(move |(_, named)| named.source.is_file() == in_file)
                .map(|(alias, _)| alias_terms(alias))
        };
        let is_stray = |claim: &&Claim| {
            claim.tools.is_empty()
                && claim.alias.is_none()
                && !claim.source.is_file()
                && claim.tool.contains('_')
                && claim.looks_like_a_tool()
        };
        Self {
            resolver,
            skill,
            claims,
            topics: resolver.topics.likeness(&skill.reading.sentences),
            claims_on,
            stray_aliases: [false, true].map(|in_file| strays(in_file).flatten().collect()),
            stray_tools: claims
                .names
                .iter()
                .filter(is_stray)
                .flat_map(|claim| word_terms(claim.tool))
                .collect(),
            names_an_absent_server: strays(false)
                .any(|mut terms| terms.all(|term| resolver.with_brand(term).is_empty())),
            explained: vec![false; claims.names.len()],
            taken: HashSet::default(),
            is_any_chosen: false,
        }
    }

    /// Takes what a chosen server accounts for out of the evidence for the others.
    pub fn explain(&mut self, server: usize) {
        self.claims_on.get(&server).into_iter().flatten().for_each(|&claim| self.explained[claim] = true);
        self.taken.extend(self.resolver.brands[server].iter().map(|brand| brand.term));
        self.is_any_chosen = true;
    }

    /// `fit` says how fully one sentence spells out one of the server's tools, from 0 to 1.
    pub fn odds(&self, server: usize, fit: f32) -> f32 {
        let (means, sentences) = (&self.skill.reading.means, self.skill.reading.sentences.len() as f32);
        let product = |of: fn(Usage) -> f32| self.most(server, false, of);
        let everyday = |of: fn(Usage) -> f32| self.most(server, true, of);
        let as_server = product(|usage| flag(usage.as_server > 0)).max(self.as_alias(server, false));
        // "Browser MCP" is any browser's server, and "memory MCP" is the upstream of that name.
        let as_everyday_server = everyday(|usage| flag(usage.as_server > 0));
        let mentioned = product(|usage| flag(usage.is_mentioned()));
        let names = self.names(server, false);
        // How far the case rests on the skill's subject, and not on names of tools or servers.
        let vague = (1.0 - names.min(1.0)) * (1.0 - as_server.max(as_everyday_server));
        // A word counts for more in a short skill.
        let brevity = BRIEF / (BRIEF + sentences);
        let lead = self.topics[server] / self.topics.iter().copied().fold(f32::EPSILON, f32::max);
        let as_command = |usage: Usage| flag(usage.as_command > 0);
        let clues = [
            (-4.2, 1.0),
            // It names the server's tools.
            (2.7, names.ln_1p()),
            (4.3, self.names(server, true).ln_1p()),
            (3.6, flag(self.products(server).any(|brand| self.stray_tools.contains(&brand.term)))),
            // It names the server.
            (2.5, as_server),
            (2.5, flag(as_everyday_server == 1.0)),
            (2.1, product(|usage| flag(usage.as_server_in_file > 0)).max(self.as_alias(server, true))),
            // It speaks of the server's product.
            (0.3, product(|usage| flag(usage.near_mcp > 0))),
            (0.2, mentioned),
            (2.4, product(|usage| count(usage.in_body.into()))),
            (3.5, brevity * product(|usage| flag(usage.as_place))),
            (2.5, brevity * everyday(|usage| flag(usage.as_place))),
            // Its subject is the server's.
            (2.0, lead * self.dwells_on_everyday_name(server)),
            (1.0, lead),
            (0.7, fit),
            (brevity, 1.6 + 3.6 * self.topics[server] + 2.2 * lead * fit),
            // It does its job some other way.
            (-3.6, product(as_command).max(everyday(as_command))),
            (-1.4, vague * count(means.commands)),
            (-2.0, vague * count(means.api_calls)),
            (-2.0, vague * brevity * flag(means.is_about_other_means)),
            (-4.0, vague * brevity * (1.0 - fit) * (mentioned - product(|usage| flag(usage.in_earnest)))),
            // It is for some other server.
            (-1.8, flag(self.names_an_absent_server)),
            (-0.5, vague * flag(self.is_foreign(server))),
            (-2.2, vague * flag(self.is_any_chosen) * (1.0 - mentioned * brevity)),
        ];
        // Every tracker has a `list_issues`, so such names prove nothing where the skill is plainly for another one.
        let is_elsewhere = self.names_an_absent_server || self.is_set_elsewhere(server);
        if is_elsewhere
            && mentioned + as_server + as_everyday_server == 0.0
            && self.has_only_common_names(server)
        {
            return f32::NEG_INFINITY;
        }
        // An upstream's own name next to "MCP" is enough, unless the skill runs it as a command.
        let is_named = (as_server == 1.0 || as_everyday_server == 1.0) && product(as_command) == 0.0;
        weigh(&clues).max(if is_named { f32::EPSILON } else { f32::NEG_INFINITY })
    }

    /// The worth of the names that a server has and no chosen one has. A name that can only be its own is worth 1.
    pub fn names(&self, server: usize, in_file: bool) -> f32 {
        let mut worths = BTreeMap::<&str, f32>::new();
        for claim in self.open_claims(server).filter(|claim| claim.source.is_file() == in_file) {
            let worth = worths.entry(claim.tool).or_default();
            *worth = worth.max(self.worth(claim, server));
        }
        worths.values().sum()
    }

    pub fn open_claims(&self, server: usize) -> impl Iterator<Item = &'a Claim<'a>> {
        let numbers = self.claims_on.get(&server).into_iter().flatten();
        numbers.filter(|&&number| !self.explained[number]).map(|&number| &self.claims.names[number])
    }

    /// Many servers have a `list_issues`, and only one has a `jira_get_issue`.
    pub fn worth(&self, claim: &Claim, server: usize) -> f32 {
        let brands = &self.resolver.brands[server];
        let is_brand = |term: Term| brands.iter().any(|brand| brand.term == term && !brand.is_everyday);
        let starts_with_a_verb = || vocabulary::split(claim.tool).first().is_some_and(|word| word.is_verb());
        let distinctness = match words(claim.tool).count() {
            _ if claim.is_certain || claim.alias.is_some_and(|alias| alias_terms(alias).any(is_brand)) => 1.0,
            0 | 1 if claim.tool.len() > 15 => 0.6,
            0 | 1 => 0.1,
            _ if word_terms(claim.tool).any(is_brand) => 1.0,
            2 if starts_with_a_verb() => 0.3,
            2 => 0.6,
            _ => 0.7,
        };
        let setting = match claim.setting {
            Setting::Refused => 0.0,
            _ if claim.is_certain || claim.alias.is_some() && distinctness == 1.0 => 1.0,
            // The author's server has another name, so it may well be another server.
            _ if claim.alias.is_some() => 0.7,
            Setting::Listed => 1.5,
            Setting::Quoted => 1.0,
            Setting::Sentence if claim.tool.contains('-') => 0.4,
            Setting::Sentence => 0.9,
            Setting::Sample => 0.6,
        };
        distinctness * setting
    }

    /// Whether anything says that the skill is for another server than this one.
    pub fn is_disputed(&self, server: usize) -> bool {
        self.names_an_absent_server || self.is_foreign(server)
    }

    /// Whether a chosen server is of the same product.
    pub fn has_chosen_sibling(&self, server: usize) -> bool {
        self.resolver.brands[server]
            .iter()
            .any(|brand| !brand.is_everyday && self.taken.contains(&brand.term))
    }

    /// The names of a server that no chosen one has.
    pub fn brands(&self, server: usize) -> impl Iterator<Item = &'a Brand> {
        self.resolver.brands[server].iter().filter(|brand| !self.taken.contains(&brand.term))
    }

    /// The strongest of those that the skill uses.
    pub fn spoken_brand(&self, server: usize) -> Option<&'a Brand> {
        self.brands(server).find(|brand| {
            let usage = self.usage(brand);
            usage.is_a_server() || !brand.is_everyday && usage.is_mentioned()
        })
    }

    pub fn basis(&self, server: usize) -> Basis {
        let mut aliases = self.claims.servers.iter();
        let alias = aliases.find(|(_, named)| named.is_alone && named.upstreams.contains(&server));
        match (alias, self.spoken_brand(server)) {
            (Some((alias, named)), _) => {
                Basis::Server { written: (*alias).into(), source: named.source.clone() }
            }
            (_, Some(brand)) if self.usage(brand).is_a_server() => {
                Basis::Server { written: brand.name.as_str().into(), source: Source::Text }
            }
            _ if self.names(server, false) + self.names(server, true) >= TELLING => Basis::Tools,
            (_, Some(brand)) => Basis::Product(brand.name.as_str().into()),
            _ => Basis::Topic,
        }
    }

    fn usage(&self, brand: &Brand) -> Usage {
        self.skill.reading.products.usage(brand.term)
    }

    fn products(&self, server: usize) -> impl Iterator<Item = &'a Brand> {
        self.brands(server).filter(|brand| !brand.is_everyday)
    }

    /// The most that any of a server's names has of a usage, each counted by how surely it means the server.
    fn most(&self, server: usize, is_everyday: bool, of: fn(Usage) -> f32) -> f32 {
        let brands = self.brands(server).filter(|brand| brand.is_everyday == is_everyday);
        brands.map(|brand| brand.strength * of(self.usage(brand))).fold(0.0, f32::max)
    }

    /// How surely the server part of some tool's name means this server.
    fn as_alias(&self, server: usize, in_file: bool) -> f32 {
        let mut named = self.claims.servers.values().filter(|named| named.source.is_file() == in_file);
        if named.any(|named| named.upstreams.contains(&server)) {
            return 1.0;
        }
        let mut alike = self.products(server);
        alike
            .find(|brand| self.stray_aliases[usize::from(in_file)].contains(&brand.term))
            .map_or(0.0, |brand| brand.strength)
    }

    /// From 0 to 1, where every tenth sentence has a name such as "browser".
    fn dwells_on_everyday_name(&self, server: usize) -> f32 {
        let sentences = &self.skill.reading.sentences;
        let names = self.brands(server).filter(|brand| brand.is_everyday && brand.strength >= 0.9);
        let nouns = names.filter_map(|brand| vocabulary::word(&brand.name)).filter(|word| !word.is_verb());
        let most = nouns.map(|word| sentences.with(word.stem).count()).max().unwrap_or_default();
        (10.0 * most as f32 / (sentences.len() + 5) as f32).min(1.0)
    }

    /// Whether the skill's job is done in a product that no upstream knows, as in "List issues in Linear".
    fn is_set_elsewhere(&self, server: usize) -> bool {
        let products = &self.skill.reading.products;
        let is_a_place = |word: &&String| products.usage(hash(word)).as_place;
        let is_unknown = |word: &String| {
            self.resolver.with_brand(hash(word)).is_empty() && !self.resolver.topics.is_known(word)
        };
        products.subjects().iter().filter(is_a_place).any(is_unknown) && self.is_foreign(server)
    }

    fn has_only_common_names(&self, server: usize) -> bool {
        let worths = self.open_claims(server).map(|claim| self.worth(claim, server));
        worths.reduce(f32::max).is_some_and(|most| most < TELLING)
    }

    /// Whether the skill is about products that a server's tools never speak of.
    fn is_foreign(&self, server: usize) -> bool {
        let (subjects, brands) = (self.skill.reading.products.subjects(), &self.resolver.brands[server]);
        let is_known = |word: &String| {
            brands.iter().any(|brand| brand.term == hash(word)) || self.resolver.topics.knows(server, word)
        };
        let is_its_subject = |brand: &Brand| {
            !brand.is_everyday && (self.usage(brand).in_name || self.usage(brand).in_description)
        };
        !subjects.is_empty() && !subjects.iter().any(is_known) && !brands.iter().any(is_its_subject)
    }
}

/// The sum of each weight times its clue.
pub fn weigh(clues: &[(f32, f32)]) -> f32 {
    clues.iter().map(|(weight, clue)| weight * clue).sum()
}

pub fn flag(is: bool) -> f32 {
    f32::from(is)
}

/// The first few count most, and more than six count no more.
fn count(count: u32) -> f32 {
    (count as f32).ln_1p().min(2.0)
}

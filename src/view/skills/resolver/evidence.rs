//! Adds up the evidence that a skill uses a server.
//!
//! Each clue has a weight in log-odds, so a sum above zero means "more likely than not". The weights come from a
//! logistic regression on labelled skills, which `docs/skills.md` describes.

use foldhash::HashSet;

use super::brands::Brand;
use super::claims::Claims;
use super::lookup::Resolver;
use super::names::{Names, TELLING};
use crate::view::skills::reading::Usage;
use crate::view::skills::resolution::Basis;
use crate::view::skills::spelling::alias_terms;
use crate::view::skills::vocabulary::{self, Term, hash};
use crate::view::skills::{Skill, Source};

/// Brevity falls from 1 to 0 as a skill grows, and is one half at this many sentences.
const BRIEF: f32 = 20.0;
/// A likeness below this is one stray word, so to have the best is to have little.
const FAINT_TOPIC: f32 = 0.1;
const MANY_SERVERS: usize = 6;

pub struct Evidence<'a> {
    resolver: &'a Resolver,
    skill: &'a Skill,
    claims: &'a Claims<'a>,
    /// How much of the skill's text each server's tools account for.
    pub topics: Vec<f32>,
    pub names: Names<'a>,
    /// The words of the names of servers that no upstream answers to: in `SKILL.md`, and in other files.
    stray_aliases: [HashSet<Term>; 2],
    /// Whether the skill names a server for which no upstream has even a like name.
    names_an_absent_server: bool,
    /// A long skill that names this many is likely about servers, and uses none.
    names_many_servers: bool,
    /// The upstreams that answer to the skill's own name.
    pub namesakes: Vec<usize>,
    /// The products that the servers chosen so far account for.
    taken: HashSet<Term>,
    is_any_chosen: bool,
}

impl<'a> Evidence<'a> {
    pub fn new(resolver: &'a Resolver, skill: &'a Skill, claims: &'a Claims) -> Self {
        let strays = |in_file: bool| {
            let strays = claims.servers.iter().filter(|(_, named)| named.upstreams.is_empty());
            strays
                .filter(move |(_, named)| named.source.is_file() == in_file)
                .map(|(alias, _)| alias_terms(alias))
        };
        let products = &skill.reading.products;
        let is_a_server =
            |(name, usage): &(Term, Usage)| usage.as_server && !resolver.with_brand(*name).is_empty();
        Self {
            resolver,
            skill,
            claims,
            topics: resolver.topics.likeness(&skill.reading.sentences),
            names: Names::new(resolver, claims),
            stray_aliases: [false, true].map(|in_file| strays(in_file).flatten().collect()),
            names_an_absent_server: strays(false)
                .any(|mut terms| terms.all(|term| resolver.with_brand(term).is_empty())),
            names_many_servers: products.names().filter(is_a_server).count() >= MANY_SERVERS,
            namesakes: resolver.servers(&skill.name.replace(['*', '?'], "")),
            taken: HashSet::default(),
            is_any_chosen: false,
        }
    }

    /// Takes what a chosen server accounts for out of the evidence for the others.
    pub fn explain(&mut self, server: usize) {
        self.names.explain(server);
        self.taken.extend(self.resolver.brands(server).iter().map(|brand| brand.term));
        // "Basic Memory MCP" says nothing of a server called `memory`.
        self.taken.extend(&self.resolver.summaries[server].alias_parts);
        self.is_any_chosen = true;
    }

    /// `fit` says how fully one sentence spells out one of the server's tools, from 0 to 1.
    pub fn odds(&self, server: usize, fit: f32) -> f32 {
        let (means, sentences) = (&self.skill.reading.means, self.skill.reading.sentences.len() as f32);
        let product = |of: fn(Usage) -> f32| self.most(server, false, of);
        let everyday = |of: fn(Usage) -> f32| self.most(server, true, of);
        let as_server = product(|usage| flag(usage.as_server)).max(self.as_alias(server, false));
        // "Browser MCP" is any browser's server, and "memory MCP" is the upstream of that name.
        let as_everyday_server = everyday(|usage| flag(usage.as_server));
        let mentioned = product(|usage| flag(usage.is_mentioned()));
        let names = self.names.total(server, false);
        // How far the case rests on the skill's subject, and not on names of tools or servers.
        let vague = (1.0 - names.min(1.0)) * (1.0 - as_server.max(as_everyday_server));
        // A word counts for more in a short skill.
        let brevity = BRIEF / (BRIEF + sentences);
        let lead = self.topics[server] / self.topics.iter().copied().fold(FAINT_TOPIC, f32::max);
        let as_command = |usage: Usage| flag(usage.as_command);
        let lists_servers = self.names_many_servers && brevity < 0.5;
        let clues = [
            (-4.2, 1.0),
            // It names the server's tools.
            (4.7, names.ln_1p()),
            (6.1, self.names.total(server, true).ln_1p()),
            (2.9, flag(self.products(server).any(|brand| self.names.stray_words.contains(&brand.term)))),
            // It names the server.
            (2.5, as_server),
            (2.5, flag(as_everyday_server == 1.0)),
            (1.1, product(|usage| flag(usage.as_server_in_file)).max(self.as_alias(server, true))),
            // It speaks of the server's product.
            (0.4, product(|usage| flag(usage.near_mcp))),
            (0.6, mentioned),
            (1.6, product(|usage| count(usage.in_body.into()))),
            (3.3, brevity * product(|usage| flag(usage.as_place))),
            (3.0, brevity * everyday(|usage| flag(usage.as_place))),
            // Its subject is the server's.
            (2.4, lead * self.dwells_on_everyday_name(server)),
            (1.7, lead),
            (1.5, fit),
            (1.1, brevity),
            (4.0, brevity * self.topics[server]),
            (0.5, brevity * lead * fit),
            // It does its job some other way.
            (-1.0, product(as_command).max(everyday(as_command))),
            (-0.6, vague * flag(means.commands + means.options > 0)),
            (-2.1, count(means.commands)),
            (-0.7, vague * count(means.options)),
            (-0.4, flag(means.is_about_other_means)),
            (-1.9, vague * count(means.api_calls)),
            (-2.5, vague * brevity * flag(means.is_about_other_means)),
            (-3.7, vague * brevity * (1.0 - fit) * (mentioned - product(|usage| flag(usage.in_earnest)))),
            (-3.0, flag(lists_servers) * (1.0 - names.min(1.0))),
            // It is for some other server.
            (-2.5, flag(self.names_an_absent_server)),
            (-2.1, (1.0 - mentioned.max(as_server)) * self.names.stray_share(server)),
            (-1.7, (1.0 - mentioned.max(as_server)) * flag(means.speaks_of_mcp) * flag(names > 0.0)),
            (-0.5, vague * flag(self.is_foreign(server))),
            (-2.4, vague * flag(self.is_any_chosen) * (1.0 - mentioned * brevity)),
        ];
        // Every tracker has a `list_issues`, so such names prove nothing where the skill may be for another one.
        if mentioned + as_server + as_everyday_server == 0.0
            && self.names.are_all_common(server)
            && (self.is_set_elsewhere(server) && (names > 0.0 || brevity > 0.5)
                || names > 0.0
                    && (self.names_an_absent_server || brevity > 0.5 && self.names.are_shared(server)))
        {
            return f32::NEG_INFINITY;
        }
        // A sure name next to "MCP" is enough, unless the skill runs it as a command or only lists it.
        let is_named =
            (as_server >= 0.9 || as_everyday_server == 1.0) && product(as_command) == 0.0 && !lists_servers;
        // So is a skill's own name, where nothing shows another way to do its job.
        let has_other_means =
            means.commands + means.options + means.api_calls > 0 || means.is_about_other_means;
        let is_its_namesake =
            !has_other_means && self.namesakes.contains(&server) && !self.has_chosen_sibling(server);
        weigh(&clues).max(if is_named || is_its_namesake { f32::EPSILON } else { f32::NEG_INFINITY })
    }

    /// Whether anything says that the skill is for another server than this one.
    pub fn is_disputed(&self, server: usize) -> bool {
        self.names_an_absent_server || self.is_foreign(server)
    }

    /// Whether a chosen server is of the same product.
    pub fn has_chosen_sibling(&self, server: usize) -> bool {
        self.resolver
            .brands(server)
            .iter()
            .any(|brand| !brand.is_everyday && self.taken.contains(&brand.term))
    }

    /// The names of a server that no chosen one has.
    pub fn brands(&self, server: usize) -> impl Iterator<Item = &'a Brand> {
        self.resolver.brands(server).iter().filter(|brand| !self.taken.contains(&brand.term))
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
            _ if self.names.total(server, false) + self.names.total(server, true) >= TELLING => Basis::Tools,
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
            self.resolver.with_brand(hash(word)).is_empty()
                && (products.usage(hash(word)).in_name || !self.resolver.topics.is_known(word))
        };
        products.subjects().iter().filter(is_a_place).any(is_unknown) && self.is_foreign(server)
    }

    /// Whether the skill is about products that a server's tools never speak of.
    fn is_foreign(&self, server: usize) -> bool {
        let (subjects, brands) = (self.skill.reading.products.subjects(), self.resolver.brands(server));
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

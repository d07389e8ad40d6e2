//! What the tool names in a skill say for each server.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::claims::{Claim, Claims};
use super::lookup::Resolver;
use crate::view::skills::reading::Setting;
use crate::view::skills::spelling::{alias_terms, word_terms, words};
use crate::view::skills::vocabulary::{self, Term};

/// Names of this worth are more than a chance match.
pub const TELLING: f32 = 0.6;

pub struct Names<'a> {
    resolver: &'a Resolver,
    claims: &'a Claims<'a>,
    /// For each server, the numbers of the claims that it could answer.
    pub claims_on: BTreeMap<usize, Vec<usize>>,
    /// Whether a chosen server answers each claim.
    explained: Vec<bool>,
    /// How many bare names look like tools that no upstream has, and the words of those names.
    strays: usize,
    pub stray_words: HashSet<Term>,
}

impl<'a> Names<'a> {
    pub fn new(resolver: &'a Resolver, claims: &'a Claims) -> Self {
        let tools = &resolver.tools;
        let mut claims_on = BTreeMap::<usize, Vec<usize>>::new();
        for (number, claim) in claims.names.iter().enumerate() {
            for run in claim.tools.chunk_by(|&a, &b| tools[a].server == tools[b].server) {
                claims_on.entry(tools[run[0]].server).or_default().push(number);
            }
        }
        let is_stray = |claim: &&Claim| {
            claim.tools.is_empty()
                && claim.alias.is_none()
                && !claim.source.is_file()
                && claim.tool.contains('_')
                && claim.looks_like_a_tool()
        };
        let strays: Vec<&Claim> = claims.names.iter().filter(is_stray).collect();
        let stray_words = strays.iter().flat_map(|claim| word_terms(claim.tool)).collect();
        Self {
            resolver,
            claims,
            claims_on,
            explained: vec![false; claims.names.len()],
            strays: strays.len(),
            stray_words,
        }
    }

    pub fn explain(&mut self, server: usize) {
        self.claims_on.get(&server).into_iter().flatten().for_each(|&claim| self.explained[claim] = true);
    }

    /// The worth of the names that a server has and no chosen one has. A name that can only be its own is worth 1.
    pub fn total(&self, server: usize, in_file: bool) -> f32 {
        let mut worths = BTreeMap::<&str, f32>::new();
        for claim in self.open_claims(server).filter(|claim| claim.source.is_file() == in_file) {
            let worth = worths.entry(claim.tool).or_default();
            *worth = worth.max(self.worth(claim, server));
        }
        worths.values().sum()
    }

    /// The claims that a server could answer and no chosen one does.
    pub fn open_claims(&self, server: usize) -> impl Iterator<Item = &'a Claim<'a>> {
        let numbers = self.claims_on.get(&server).into_iter().flatten();
        numbers.filter(|&&number| !self.explained[number]).map(|&number| &self.claims.names[number])
    }

    /// Many servers have a `list_issues`, and only one has a `jira_get_issue`.
    pub fn worth(&self, claim: &Claim, server: usize) -> f32 {
        let brands = self.resolver.brands(server);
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
            Setting::Banned => 0.0,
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

    /// Of the names that look like tools, the share that the server lacks.
    pub fn stray_share(&self, server: usize) -> f32 {
        let own = self.open_claims(server).count();
        if own == 0 { 0.0 } else { self.strays as f32 / (self.strays + own) as f32 }
    }

    /// Whether a server of another product has just the same names.
    pub fn are_shared(&self, server: usize) -> bool {
        let is_sibling = |other: usize| {
            let mut products = self.resolver.brands(other).iter().filter(|brand| !brand.is_everyday);
            products.any(|brand| self.resolver.with_brand(brand.term).contains(&server))
        };
        let own = self.claims_on.get(&server);
        self.claims_on
            .iter()
            .any(|(&other, claims)| Some(claims) == own && other != server && !is_sibling(other))
    }

    /// Whether many another server would have each of the names that this one has.
    pub fn are_all_common(&self, server: usize) -> bool {
        let worths = self.open_claims(server).map(|claim| self.worth(claim, server));
        worths.fold(0.0, f32::max) < TELLING
    }
}

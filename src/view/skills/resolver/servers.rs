//! Decides which servers a skill uses.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::claims::{Claim, Claims};
use super::evidence::Evidence;
use super::lookup::Resolver;
use super::names::TELLING;
use super::ranking::Ranker;
use crate::view::skills::Skill;
use crate::view::skills::reading::Setting;
use crate::view::skills::resolution::Basis;
use crate::view::skills::spelling::alias_terms;

/// Further servers give only the tools that the skill names.
pub const MAX_SERVERS: usize = 8;
const MAX_CANDIDATES: usize = 24;
/// How many servers are considered for the skill's subject alone.
const BY_TOPIC: usize = 3;
/// The log-odds below which a server is not worth even the tools that the skill seems to name.
const UNLIKELY: f32 = -2.0;

/// A server that the skill uses.
#[derive(Debug)]
pub struct Choice {
    pub server: usize,
    /// The log-odds that it does, or infinity if the skill says so in so many words.
    pub odds: f32,
    pub basis: Basis,
    /// Whether it only supplies named tools, since it is in doubt or a like server supplies the rest.
    pub is_stand_in: bool,
    /// Whether its tools are ranked, so that it may give some that the skill does not name.
    pub is_ranked: bool,
}

/// The most certain come first.
pub fn choose(resolver: &Resolver, skill: &Skill, claims: &Claims, ranker: &mut Ranker) -> Vec<Choice> {
    let mut evidence = Evidence::new(resolver, skill, claims);
    let mut chosen = Vec::new();
    let certain = certain(resolver, claims);
    for &server in &certain {
        let (basis, is_ranked) = (evidence.basis(server), chosen.len() < MAX_SERVERS);
        chosen.push(Choice { server, odds: f32::INFINITY, basis, is_stand_in: false, is_ranked });
    }
    certain.iter().for_each(|&server| evidence.explain(server));

    let mut hinted = hinted(resolver, skill, claims, &evidence);
    hinted.retain(|server| !certain.contains(server));
    hinted.truncate(MAX_CANDIDATES);
    // Fitting a server's tools is most of the work, so it is spared where even a perfect fit would not do.
    let likely = hinted.iter().filter(|&&server| evidence.odds(server, 1.0) > UNLIKELY);
    let mut open: BTreeMap<usize, f32> = likely.map(|&server| (server, ranker.best_fit(server))).collect();

    // Each choice explains some of the evidence, so the others are weighed again without it.
    while chosen.len() < MAX_SERVERS
        && let Some((odds, winners)) = winners(&evidence, &open)
    {
        for &server in &winners {
            open.remove(&server);
            let (basis, is_stand_in) = (evidence.basis(server), evidence.has_chosen_sibling(server));
            chosen.push(Choice { server, odds, basis, is_stand_in, is_ranked: chosen.len() < MAX_SERVERS });
        }
        winners.into_iter().for_each(|server| evidence.explain(server));
    }

    hinted.retain(|&server| chosen.iter().all(|choice| choice.server != server));
    for server in hinted {
        let odds = open.get(&server).map_or(UNLIKELY, |&fit| evidence.odds(server, fit));
        if keeps_its_names(&evidence, resolver, server, odds) {
            chosen.push(Choice {
                server,
                odds: 0.0,
                basis: Basis::Tools,
                is_stand_in: true,
                is_ranked: false,
            });
        }
    }
    chosen
}

/// The servers that `SKILL.md` or a sidecar file names together with one of their tools, or in a list.
fn certain(resolver: &Resolver, claims: &Claims) -> IndexSet<usize> {
    let listed = claims.servers.values().filter(|named| !named.source.is_prose());
    let names = claims.names.iter().filter(|claim| claim.is_certain && claim.setting > Setting::Banned);
    let owners = names.filter(|claim| !claim.source.is_file()).flat_map(|claim| &claim.tools);
    listed
        .flat_map(|named| &named.upstreams)
        .copied()
        .chain(owners.map(|&tool| resolver.tools[tool].server))
        .collect()
}

/// The servers that anything points to, with the most pointed to first.
fn hinted(resolver: &Resolver, skill: &Skill, claims: &Claims, evidence: &Evidence) -> Vec<usize> {
    let mut hints: BTreeMap<usize, usize> =
        evidence.names.claims_on.iter().map(|(server, claims)| (*server, claims.len())).collect();
    let aliases = claims.servers.keys().flat_map(|alias| alias_terms(alias));
    let products = skill.reading.products.names().map(|(name, _)| name);
    for &server in aliases.chain(products).flat_map(|name| resolver.with_brand(name)) {
        *hints.entry(server).or_default() += 2;
    }
    evidence.namesakes.iter().for_each(|&server| *hints.entry(server).or_default() += 2);
    let topics = &evidence.topics;
    let mut by_topic: Vec<usize> = (0..topics.len()).filter(|&server| topics[server] > 0.0).collect();
    by_topic.sort_by(|&a, &b| topics[b].total_cmp(&topics[a]));
    by_topic.into_iter().take(BY_TOPIC).for_each(|server| *hints.entry(server).or_default() += 1);
    let mut servers: Vec<usize> = hints.keys().copied().collect();
    servers.sort_by_key(|server| std::cmp::Reverse(hints[server]));
    servers
}

/// The best odds, if they are better than even, and the servers that take them. `open` has each candidate's best fit.
fn winners(evidence: &Evidence, open: &BTreeMap<usize, f32>) -> Option<(f32, Vec<usize>)> {
    let odds = open.iter().map(|(&server, &fit)| (server, evidence.odds(server, fit)));
    let odds: Vec<(usize, f32)> = odds.collect();
    let (leader, best) =
        odds.iter().copied().reduce(|a, b| if b.1 > a.1 { b } else { a }).filter(|best| best.1 > 0.0)?;
    // Several servers may be of one product. The evidence for the product then goes to the server that has the most
    // of the named tools, or else to the one that is named just so.
    let product = evidence.spoken_brand(leader);
    let merit = |&(server, odds): &(usize, f32)| {
        let Some(product) = product else { return Some((server, (0.0, 0.0, odds))) };
        let brand = evidence.brands(server).find(|brand| brand.term == product.term)?;
        let names = evidence.names.total(server, false) + evidence.names.total(server, true) / 2.0;
        Some((server, (if names < 0.5 { 0.0 } else { names }, brand.strength, odds)))
    };
    let merits: Vec<_> = odds.iter().filter_map(merit).collect();
    let top = merits.iter().map(|(_, merit)| *merit).reduce(|a, b| if b > a { b } else { a })?;
    // Two upstreams of one server, such as two databases, are equally likely.
    let tied: Vec<usize> =
        merits.into_iter().filter(|(_, merit)| *merit == top).map(|(server, _)| server).collect();
    Some((best, tied))
}

/// A name that is likely a tool's costs little to give, even where the rest of its server is in doubt.
fn keeps_its_names(evidence: &Evidence, resolver: &Resolver, server: usize, odds: f32) -> bool {
    let is_its_alone = |claim: &&Claim| claim.tools.iter().all(|&tool| resolver.tools[tool].server == server);
    evidence.names.open_claims(server).filter(|claim| !claim.source.is_file()).filter(is_its_alone).any(
        |claim| {
            // A capitalised word in a list is the client's own tool.
            let is_listed = claim.setting == Setting::Listed
                && claim.alias.is_none()
                && !claim.tool.starts_with(char::is_uppercase);
            let worth = evidence.names.worth(claim, server);
            worth >= 1.0 || worth >= TELLING && odds > UNLIKELY || is_listed && !evidence.is_disputed(server)
        },
    )
}

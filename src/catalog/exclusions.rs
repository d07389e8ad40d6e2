//! `include_tools` and `exclude_tools`: which of an upstream's tools are left out of the catalog.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use wildmatch::WildMatch;

use super::names;
use super::restriction::{Miss, Restriction};
use crate::config;
use crate::config::full_name;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Exclusions {
    /// As their upstream calls them.
    pub tools: BTreeSet<String>,
    /// The patterns of `exclude_tools` that match nothing.
    pub misses: Vec<Miss>,
}

/// The names of all the tools that an upstream lists.
pub(super) struct OfferedNames<'a> {
    pub own: &'a [String],
    upstream: &'a str,
    prefix: &'a str,
    /// Made only if a pattern asks.
    prefixed: OnceCell<Vec<[String; 2]>>,
}

impl Exclusions {
    pub(super) fn new(offered: &OfferedNames<'_>, config: &config::Upstream) -> Self {
        let include: Vec<_> = config.include_tools.iter().map(|pattern| WildMatch::new(pattern)).collect();
        let is_included =
            |own: &str| include.is_empty() || include.iter().any(|pattern| pattern.matches(own));
        let mut tools: BTreeSet<String> =
            offered.own.iter().filter(|own| !is_included(own)).cloned().collect();
        let mut misses = Vec::new();
        for written in &config.exclude_tools {
            let (excluded, miss) = offered.restricted_by(written);
            tools.extend(excluded);
            misses.extend(miss);
        }
        Self { tools, misses }
    }
}

impl<'a> OfferedNames<'a> {
    pub fn new(own: &'a [String], upstream: &'a str, prefix: &'a str) -> Self {
        Self { own, upstream, prefix, prefixed: OnceCell::new() }
    }

    /// The tools that a restricting pattern matches by any of their names, or else those that it resembles.
    pub fn restricted_by(&self, written: &str) -> (Vec<String>, Option<Miss>) {
        // `file*` is not meant for every tool of an upstream called `files`.
        let (restriction, has_prefix) = (Restriction::new(written), written.contains("__"));
        let matching = self.select(|own, prefixed| {
            restriction.matches(own)
                || (has_prefix && prefixed.iter().any(|name| restriction.matches(name)))
                || names::is_derived_from(written, self.upstream, own)
        });
        if !matching.is_empty() {
            return (matching, None);
        }
        let meant = self.select(|own, prefixed| {
            restriction.is_typo_of(own) || prefixed.iter().any(|name| restriction.is_typo_of(name))
        });
        (meant.clone(), Some(Miss { written: written.to_owned(), meant }))
    }

    fn select(&self, test: impl Fn(&str, &[String; 2]) -> bool) -> Vec<String> {
        let spell = |own: &String| [self.upstream, self.prefix].map(|prefix| full_name(prefix, own));
        let prefixed = self.prefixed.get_or_init(|| self.own.iter().map(spell).collect());
        let passing = self.own.iter().zip(prefixed).filter(|(own, prefixed)| test(own, prefixed));
        passing.map(|(own, _)| own.clone()).collect()
    }
}

//! One caller's search: corrected, ranked by words and meaning, and judged.

use std::fmt::Write;

use fixedbitset::FixedBitSet;

use super::meaning::Cosines;
use super::vocabulary::Vocabulary;
use super::{Index, MAX_QUERY_BYTES, fit, query, spelling};
use crate::embeddings::Cosine;
use crate::view::text;

/// A query that has been read, and waits only for its cosines.
pub struct Search<'a> {
    index: &'a Index,
    reach: FixedBitSet,
    typed: &'a str,
    corrected: Option<String>,
    /// The tools that the query names, which come first.
    named: Vec<usize>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    /// Best first.
    pub tools: Vec<usize>,
    /// Whether no tool fits the query well.
    pub weak: bool,
    /// If the match is weak, the words of a longer query that no tool within reach is about.
    pub unknown: Vec<String>,
    /// The query that was searched for, if it had typos.
    pub corrected: Option<String>,
}

impl Index {
    /// Begins a search that answers as if the tools that are not allowed did not exist.
    pub fn read<'a>(&'a self, query: &'a str, allowed: impl Fn(usize) -> bool) -> Search<'a> {
        let typed = text::clip(query.trim(), MAX_QUERY_BYTES);
        let mut reach = FixedBitSet::with_capacity(self.places.len());
        reach.extend((0..self.places.len()).filter(|tool| allowed(*tool)));
        let mut named: Vec<_> = self.named(typed).filter(|(tool, _)| reach.contains(*tool)).collect();
        named.sort_unstable_by_key(|&(tool, same_case)| (!same_case, self.places[tool]));
        let corrected = spelling::correct(Vocabulary::of(self, &reach), typed);
        Search { index: self, reach, typed, corrected, named: named.iter().map(|(tool, _)| *tool).collect() }
    }
}

impl Search<'_> {
    /// Puts first a tool that has the query as its name in this view alone.
    #[must_use]
    pub fn or_named(mut self, tool: Option<usize>) -> Self {
        if let Some(tool) = tool.filter(|tool| self.reach.contains(*tool)) {
            self.named.insert(0, tool);
            self.corrected = None;
        }
        self
    }

    /// The text to embed: the query, without its typos.
    pub fn text(&self) -> &str {
        self.corrected.as_deref().unwrap_or(self.typed)
    }

    /// `cosines[i]` compares tool `i` with [`Self::text`]. A tool that has none is ranked by words.
    pub fn rank(&self, limit: usize, cosines: &[Option<Cosine>]) -> Found {
        let vocabulary = Vocabulary::of(self.index, &self.reach);
        let clauses = query::parse_request(vocabulary, self.text());
        let mut hits = self.index.score(&clauses);
        hits.retain(|hit| self.reach.contains(hit.tool));
        // An automatic group's words are those of other tools. They raise a match and never make one.
        hits.iter_mut().filter(|hit| !hit.own).for_each(|hit| hit.score = 0.0);
        let coverage = hits.iter().map(|hit| hit.coverage).fold(0.0, f32::max);
        let cosines = Cosines::among(&hits, cosines);
        if let Some(cosines) = &cosines {
            cosines.fuse(&mut hits, coverage);
        }
        hits.retain(|hit| hit.own || hit.score > 0.0);
        self.index.keep_best(&mut hits, limit);

        let nearness = cosines.and_then(|cosines| cosines.nearness());
        let weakness =
            fit::weakness(vocabulary, &clauses, coverage, nearness).filter(|_| self.named.is_empty());
        let mut listed = FixedBitSet::with_capacity(self.reach.len());
        let tools = self.named.iter().copied().chain(hits.iter().map(|hit| hit.tool));
        Found {
            tools: tools.filter(|tool| !listed.put(*tool)).take(limit).collect(),
            weak: weakness.is_some(),
            // To repeat a query of one word would tell the caller nothing.
            unknown: weakness.filter(|_| self.typed.contains(char::is_whitespace)).unwrap_or_default(),
            corrected: self.corrected.clone(),
        }
    }
}

impl Found {
    /// The lines that go before the tools. Usually there are none.
    pub fn notice(&self) -> String {
        let mut text = String::new();
        if let Some(corrected) = &self.corrected {
            let _ = writeln!(text, "Searched for {corrected:?}.");
        }
        if self.weak && !self.tools.is_empty() {
            text.push_str("No tool fits well. ");
            if !self.unknown.is_empty() {
                let _ =
                    write!(text, "None has \"{}\" in its name or summary. ", self.unknown.join("\" or \""));
            }
            text.push_str("These are the nearest; if none will do, try other words.\n");
        }
        text
    }
}

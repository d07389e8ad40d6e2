//! Reads a query into clauses, each with the indexed terms that can satisfy it.

use super::Posting;
use super::vocabulary::{Known, Vocabulary};
use crate::view::synonyms;
use crate::view::text::{self, Piece};

/// Later terms are ignored. A skill's longest description fits.
const MAX_CLAUSES: usize = 128;
/// The worth of a near match, such as `repo` for `repository`.
const NEAR: f32 = 0.5;
/// The worth of a synonym. Verbs have many, and looser ones.
const SYNONYM: f32 = 0.75;
const VERB_SYNONYM: f32 = 0.6;
/// What a common verb scores against another word as rare, since it says less about which tool is meant.
const VERB_WEIGHT: f32 = 0.75;
/// Shorter prefixes match by accident.
const MIN_PREFIX_BYTES: usize = 4;
const MAX_COMPLETIONS: usize = 8;
const MAX_HALF_BYTES: usize = 16;

pub(super) struct Clause<'a> {
    /// As it was written, in lower case.
    pub word: String,
    term: String,
    /// Terms with their likeness to what was written, best first.
    pub terms: Vec<(Known<'a>, f32)>,
    /// The same for its synonyms, which match only what a tool is for, and never a passing mention.
    pub synonyms: Vec<(Known<'a>, f32)>,
    pub is_common_verb: bool,
    /// The most that a match can weigh.
    pub rarity: f32,
    /// Its weight in coverage. Zero for a second reading of text that another clause stands for.
    pub asked: f32,
}

pub(super) fn parse<'a>(vocabulary: Vocabulary<'a>, query: &str) -> Vec<Clause<'a>> {
    let mut pieces = Vec::new();
    text::scan(query, |piece, kind| pieces.push((piece.to_owned(), kind)));
    let known_pair = |at: Option<usize>| {
        at.and_then(|at| pieces.get(at))
            .is_some_and(|(p, kind)| *kind == Piece::Pair && vocabulary.find(p).is_some())
    };

    let mut clauses = Vec::new();
    let mut seen = Vec::new();
    let mut add = |word: &str, term: String, likeness: f32, counts: bool| {
        if !seen.contains(&term) && seen.len() < MAX_CLAUSES {
            clauses.push(vocabulary.clause(word, &term, likeness, counts));
            seen.push(term);
        }
    };
    let mut whole_is_known = false;
    for (at, (piece, kind)) in pieces.iter().enumerate().take(4 * MAX_CLAUSES) {
        let term = text::term(piece);
        let known = term.as_ref().is_some_and(|term| vocabulary.find(term).is_some());
        if *kind == Piece::Whole {
            whole_is_known = known;
        }
        let Some(term) = term else { continue };
        match kind {
            Piece::Whole if !known => {}
            Piece::Part if whole_is_known => add(piece, term, NEAR, false),
            // Such a pair most likely straddles two words.
            Piece::Pair if !known && (known_pair(at.checked_sub(1)) || known_pair(Some(at + 1))) => {}
            Piece::Word if !known => match vocabulary.halves(piece) {
                Some(halves) => halves.into_iter().for_each(|half| add(piece, half, NEAR, true)),
                None => add(piece, term, 1.0, true),
            },
            _ => add(piece, term, 1.0, true),
        }
        // "heap snapshot" also asks for `heapsnapshot`.
        if let (Piece::Word, Some((next, Piece::Word))) = (kind, pieces.get(at + 1))
            && text::term(next).is_some()
            && let Some(joined) = text::term(&format!("{piece}{next}"))
            && vocabulary.find(&joined).is_some()
        {
            add(piece, joined, 1.0, false);
        }
    }
    clauses
}

/// Reads a query as a request for a tool, whose author may have chosen other words for the same thing.
pub(super) fn parse_request<'a>(vocabulary: Vocabulary<'a>, query: &str) -> Vec<Clause<'a>> {
    let mut clauses = parse(vocabulary, query);
    for clause in &mut clauses {
        clause.is_common_verb = synonyms::is_common_verb(&clause.term);
        let (likeness, weight) =
            if clause.is_common_verb { (VERB_SYNONYM, VERB_WEIGHT) } else { (SYNONYM, 1.0) };
        if clause.asked > 0.0 {
            let known = synonyms::of(&clause.term).filter_map(|term| vocabulary.find(term));
            clause.synonyms = known.map(|term| (term, likeness)).collect();
            clause.synonyms.sort_by(|a, b| b.0.rarity.total_cmp(&a.0.rarity));
        }
        clause.terms.iter_mut().chain(&mut clause.synonyms).for_each(|(term, _)| term.rarity *= weight);
        clause.rarity *= weight;
    }
    clauses
}

impl Clause<'_> {
    /// Each posting that satisfies the clause, with its term's likeness and rarity. A tool's best comes first.
    pub fn matches(&self) -> impl Iterator<Item = (&Posting, f32, f32)> {
        type Counts = fn(&Posting) -> bool;
        let lists: [(_, Counts); 3] = [
            (&self.terms, |posting| posting.own),
            (&self.synonyms, |posting| posting.prominent),
            (&self.terms, |posting| !posting.own),
        ];
        lists.into_iter().flat_map(|(terms, counts)| {
            terms.iter().flat_map(move |(term, likeness)| {
                let postings = term.postings.iter().filter(move |posting| counts(posting));
                postings.map(move |posting| (posting, *likeness, term.rarity))
            })
        })
    }
}

impl<'a> Vocabulary<'a> {
    fn clause(self, word: &str, text: &str, likeness: f32, counts: bool) -> Clause<'a> {
        let exact = self.find(text);
        let rarity = exact.map_or_else(|| self.greatest_rarity(), |known| known.rarity);
        let near = self.near(text).into_iter().map(|known| (known, likeness * NEAR));
        let terms = exact.map(|known| (known, likeness)).into_iter().chain(near).collect();
        Clause {
            word: word.to_owned(),
            term: text.to_owned(),
            terms,
            synonyms: Vec::new(),
            is_common_verb: false,
            rarity,
            asked: if counts { rarity } else { 0.0 },
        }
    }

    /// Terms that begin with this one, or that it begins with: abbreviations, and forms that stemming misses.
    fn near(self, text: &str) -> Vec<Known<'a>> {
        if text.len() < MIN_PREFIX_BYTES && !text.starts_with(text::is_unspaced) {
            return Vec::new();
        }
        let shorter = (MIN_PREFIX_BYTES..text.len()).rev().filter_map(|end| self.find(text.get(..end)?));
        self.completions(text).take(MAX_COMPLETIONS).chain(shorter).collect()
    }

    /// The two indexed terms that an unknown word such as `wordcloud` is made of.
    fn halves(self, word: &str) -> Option<[String; 2]> {
        let known = |half: &str| text::term(half).filter(|term| self.find(term).is_some());
        (MIN_PREFIX_BYTES..=word.len().saturating_sub(MIN_PREFIX_BYTES).min(MAX_HALF_BYTES)).find_map(|at| {
            let (first, second) = word.split_at_checked(at)?;
            Some([known(first)?, known(second)?])
        })
    }
}

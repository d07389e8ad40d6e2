//! A skill's words by sentence, so that a tool's verb and object can be looked for together.

use crate::view::skills::vocabulary::{self, Term};

/// The words of later sentences do not count in ranking. Tools that they name still do.
const MAX_WORDS: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Name,
    Description,
    Body,
    /// Another page in the skill's folder.
    File,
}

#[derive(Debug, Default)]
pub struct Sentences {
    /// Sorted.
    places: Vec<Occurrence>,
    zones: Vec<Zone>,
}

/// A term, and the number of a sentence that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(2))]
struct Occurrence(Term, u16);

impl Sentences {
    pub fn len(&self) -> usize {
        self.zones.len()
    }

    pub fn zone(&self, sentence: usize) -> Zone {
        self.zones[sentence]
    }

    /// The sentences that have a term, in order.
    pub fn with(&self, term: Term) -> impl Iterator<Item = usize> {
        let from = self.places.partition_point(|&Occurrence(other, _)| other < term);
        self.places[from..].iter().take_while(move |place| place.0 == term).map(|place| place.1.into())
    }

    /// Each term once, with the first zone that has it and the number of its sentences.
    pub fn terms(&self) -> impl Iterator<Item = (Term, Zone, usize)> {
        let runs = self.places.chunk_by(|a, b| a.0 == b.0);
        runs.map(|run| (run[0].0, self.zone(run[0].1.into()), run.len()))
    }

    pub(super) fn add(&mut self, sentence: &str, zone: Zone) {
        let before = self.places.len();
        if before >= MAX_WORDS {
            return;
        }
        // Each sentence that is kept has a word, so its number fits.
        let number = self.zones.len() as u16;
        vocabulary::scan_prose(sentence, |word| {
            if self.places.len() < MAX_WORDS {
                self.places.extend(word.meanings().chain([word.stem]).map(|term| Occurrence(term, number)));
            }
        });
        if self.places.len() > before {
            self.zones.push(zone);
        }
    }

    pub(super) fn finish(&mut self) {
        self.places.sort_unstable();
        self.places.dedup();
        // The allocator would not shrink a block that is over half full, so this copies it.
        self.places = self.places.to_vec();
    }
}

//! Weighs each tool of one server against a skill's text.

use super::profile::{Profile, Risk, ToolProfile};
use crate::view::skills::Skill;
use crate::view::skills::reading::{Reading, Sentences, Zone};
use crate::view::skills::vocabulary::Word;

/// Only this many of a server's tools, the best by their descriptions, are weighed in full.
const SHORTLIST: usize = 128;
/// What a synonym counts for, against the word itself.
const SYNONYM: f32 = 0.7;

/// How well a skill's text fits one tool. Each part runs from 0 to 1.
#[derive(Debug, Clone, Copy, Default)]
pub struct Fit {
    /// The tool's place on its server.
    pub place: usize,
    /// The most of its name that one sentence has.
    pub in_a_sentence: f32,
    /// The same in the skill's name and description.
    pub in_summary: f32,
    /// How much of its name is anywhere in the text, and how often.
    pub anywhere: f32,
    /// How like the text its description is, against the best of the server's.
    pub description: f32,
    /// Whether the text asks for what it does, as far as its risk requires.
    pub is_called_for: bool,
}

pub fn fits(skill: &Skill, profile: &Profile) -> Vec<Fit> {
    let sentences = &skill.reading.sentences;
    let mut fits: Vec<Fit> = (0..profile.tools.len()).map(|place| Fit { place, ..Fit::default() }).collect();
    // Both are in order of term.
    let mut postings = profile.postings.iter().peekable();
    for (term, zone, count) in sentences.terms() {
        let weight = emphasis(zone, count);
        while let Some(&(other, place, strength)) = postings.next_if(|(other, ..)| *other <= term) {
            if other == term {
                fits[place as usize].description += weight * strength;
            }
        }
    }
    if fits.len() > SHORTLIST {
        let order = |a: &Fit, b: &Fit| b.description.total_cmp(&a.description).then(a.place.cmp(&b.place));
        fits.select_nth_unstable_by(SHORTLIST, order);
        fits.truncate(SHORTLIST);
    }
    let best = fits.iter().map(|fit| fit.description).fold(1.0, f32::max);
    let mut tallies = vec![Tally::default(); sentences.len()];
    let mut touched = Vec::new();
    for fit in &mut fits {
        fit.description /= best;
        fit.read_name(&profile.tools[fit.place], &skill.reading, &mut tallies, &mut touched);
    }
    fits
}

/// How fully one sentence spells out one of the tools, from 0 to 1. A name of one word is spelt out by chance.
pub fn best(fits: &[Fit], profile: &Profile) -> f32 {
    let worth = |fit: &Fit| if profile.tools[fit.place].name.len() > 1 { 1.0 } else { 0.6 };
    let called_for = fits.iter().filter(|fit| fit.is_called_for);
    called_for.map(|fit| fit.in_a_sentence.powi(2) * worth(fit)).fold(0.0, f32::max)
}

/// What one sentence has of a tool's name.
#[derive(Clone, Copy, Default)]
struct Tally {
    share: f32,
    /// The number of the last word that counted, from 1: each counts once.
    word: usize,
    removes: bool,
}

impl Fit {
    /// `tallies` has one for each sentence, and `touched` lists those in use. Both are left empty.
    fn read_name(
        &mut self,
        tool: &ToolProfile,
        reading: &Reading,
        tallies: &mut [Tally],
        touched: &mut Vec<usize>,
    ) {
        let sentences = &reading.sentences;
        for (number, &(word, share)) in (1..).zip(&tool.name) {
            let mut count = 0.0;
            for (sentence, likeness) in places(sentences, word) {
                let (tally, zone) = (&mut tallies[sentence], sentences.zone(sentence));
                if tally.word == 0 {
                    touched.push(sentence);
                }
                if tally.word != number {
                    *tally = Tally {
                        share: tally.share + share * likeness,
                        word: number,
                        removes: tally.removes || word.removes(),
                    };
                    count += likeness * likeness * if zone == Zone::File { 0.3 } else { 1.0 };
                }
            }
            self.anywhere += share * count / (count + 1.0);
        }
        let mut removes = false;
        for sentence in touched.drain(..) {
            let (tally, zone) = (std::mem::take(&mut tallies[sentence]), sentences.zone(sentence));
            self.in_a_sentence =
                self.in_a_sentence.max(tally.share * if zone == Zone::File { 0.8 } else { 1.0 });
            if zone < Zone::Body {
                self.in_summary = self.in_summary.max(tally.share);
            }
            removes |= tally.removes && tally.share >= SYNONYM - 0.01 && zone != Zone::File;
        }
        let is_said = |word: Word| places(sentences, word).next().is_some();
        let has_verb = || tool.verbs.iter().copied().any(is_said);
        // `scale` is a verb of its own, and to speak of SQL is to run it.
        let has_own_word = || {
            let rarest =
                tool.name.iter().filter(|(word, _)| !word.is_verb()).max_by(|a, b| a.1.total_cmp(&b.1));
            tool.name.iter().all(|(word, _)| !word.is_verb() || word.runs())
                && rarest.is_some_and(|(word, _)| is_said(*word))
        };
        // The tool that runs SQL is also the one that reads.
        let queries = tool.name.iter().any(|(word, _)| word.is_a_query());
        self.is_called_for = match tool.risk {
            Risk::None => true,
            _ if reading.forbids_changes && !queries => false,
            Risk::Adds => true,
            Risk::Overwrites => has_verb() || has_own_word(),
            // A name such as `hdel` is in no sentence, so its description must fit.
            Risk::Removes => {
                removes
                    || tool.name.iter().all(|(word, _)| !word.is_verb())
                        && self.description > 0.8
                        && has_verb()
            }
            Risk::Unsafe => false,
        };
    }
}

/// The sentences that have a word, and then those that have a synonym.
fn places(sentences: &Sentences, word: Word) -> impl Iterator<Item = (usize, f32)> {
    let synonyms = word.meanings().flat_map(|meaning| sentences.with(meaning));
    sentences.with(word.stem).map(|at| (at, 1.0)).chain(synonyms.map(|at| (at, SYNONYM)))
}

fn emphasis(zone: Zone, count: usize) -> f32 {
    let place = match zone {
        Zone::Name | Zone::Description => 1.5,
        Zone::Body => 1.0,
        Zone::File => 0.4,
    };
    place * (1.0 + (count as f32).ln())
}

/// How alike an unknown name is to a tool's, from 0 to 1, as when the tool was renamed.
pub fn resemblance(written: &[Word], tool: &ToolProfile) -> f32 {
    let likeness = |word: Word, others: &mut dyn Iterator<Item = Word>| {
        let of = |other: Word| match (
            word.stem == other.stem,
            word.is_like(other) || word.reads() && other.reads(),
        ) {
            (true, _) => 1.0,
            (_, true) => SYNONYM,
            _ => 0.0,
        };
        others.map(of).fold(0.0, f32::max)
    };
    let of_tool: f32 =
        tool.name.iter().map(|&(word, share)| share * likeness(word, &mut written.iter().copied())).sum();
    let of_written: f32 =
        written.iter().map(|&word| likeness(word, &mut tool.name.iter().map(|name| name.0))).sum();
    (of_tool * of_written / written.len().max(1) as f32).sqrt()
}

//! Reads a skill's text once, for all that does not depend on the catalog.

mod identifiers;
mod means;
mod phrase;
mod products;
mod refusal;
mod sentences;

pub use identifiers::{Identifiers, Setting};
pub use means::Means;
pub use products::{Products, Usage, proper_nouns};
pub use sentences::{Sentences, Zone};

use super::{Source, clip};

const MAX_DESCRIPTION_CHARS: usize = 2048;
/// A body this short that names a page, as in "Follow steps.md", has its instructions there.
const MAX_POINTER_BYTES: usize = 400;

/// Another page in the skill's folder.
pub struct Page {
    pub source: Source,
    pub text: String,
    /// Whether the body names it.
    pub is_named: bool,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub identifiers: Identifiers,
    pub products: Products,
    pub sentences: Sentences,
    pub means: Means,
}

impl Reading {
    pub fn new(name: &str, description: &str, body: &[&str], pages: &[Page]) -> Self {
        let mut reading = Self::default();
        reading.add_sentence(&name.replace(['-', '_'], " "), Zone::Name);
        reading.add_text(clip(description, MAX_DESCRIPTION_CHARS), Zone::Description, &Source::Text);
        body.iter().for_each(|text| reading.add_text(text, Zone::Body, &Source::Text));
        let only_points = body.iter().map(|text| text.len()).sum::<usize>() <= MAX_POINTER_BYTES;
        for (number, page) in pages.iter().enumerate() {
            let zone = if only_points && page.is_named && number == 0 { Zone::Body } else { Zone::File };
            reading.add_text(&page.text, zone, &page.source);
        }
        reading.sentences.finish();
        reading.products.finish();
        reading
    }

    fn add_text(&mut self, text: &str, zone: Zone, source: &Source) {
        let mut in_block = false;
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            if zone != Zone::File {
                self.means.add_line(line);
            }
            if let Some(language) = line.strip_prefix("```").or_else(|| line.strip_prefix("~~~")) {
                in_block = !in_block;
                if in_block && zone == Zone::Body {
                    self.means.add_block(&language.trim_matches(['`', '~', ' ']).to_ascii_lowercase());
                }
            } else if in_block {
                self.identifiers.add_sample(line, source);
                self.products.add_sample(line, zone);
                self.sentences.add(line, zone);
            } else {
                for sentence in line.split(['。', ';']).flat_map(|part| part.split(". ")) {
                    let (wanted, refused) = refusal::split(sentence);
                    self.identifiers.add_prose(&wanted, source);
                    self.identifiers.add_refused(refused, source);
                    self.add_sentence(&wanted, zone);
                }
            }
        }
    }

    fn add_sentence(&mut self, sentence: &str, zone: Zone) {
        self.products.add_sentence(sentence, zone);
        self.sentences.add(sentence, zone);
        if zone != Zone::File {
            self.means.add_sentence(sentence, zone);
        }
    }
}

/// Where a slice of a text starts in it.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// Runs of ASCII letters and digits, since products keep their Latin names in any language.
fn plain_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

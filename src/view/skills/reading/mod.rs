//! Reads a skill's text once, for all that does not depend on the catalog.

mod identifiers;
mod means;
mod phrase;
mod products;
mod refusal;
mod sentences;

use std::borrow::Cow;

pub use identifiers::{Identifiers, Setting};
pub use means::Means;
pub use products::{Products, Usage, proper_nouns};
pub use sentences::{Sentences, Zone};

use super::{Source, clip};

const MAX_DESCRIPTION_CHARS: usize = 2048;
/// A body this short that names a page, as in "Follow steps.md", has its instructions there.
const MAX_POINTER_BYTES: usize = 400;
/// A skill of up to this many sentences has one job. In a longer one, "read-only" may be said of one step.
const BRIEF: usize = 20;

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
    /// Whether the skill says that it is read-only.
    pub forbids_changes: bool,
}

/// What a line says of the list that follows it.
#[derive(Clone, Copy)]
enum List {
    Plain,
    Bans,
    Servers,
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
        reading.forbids_changes &= reading.sentences.len() <= BRIEF || refusal::forbids_changes(description);
        reading.sentences.finish();
        reading.products.finish();
        reading
    }

    fn add_text(&mut self, text: &str, zone: Zone, source: &Source) {
        let mut in_block = false;
        let mut list = List::Plain;
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty()).peekable();
        while let Some(line) = lines.next() {
            let mut line = Cow::from(line);
            let fence = line.strip_prefix("```").or_else(|| line.strip_prefix("~~~"));
            if let Some(language) = fence {
                in_block = !in_block;
                if in_block && zone == Zone::Body {
                    self.means.add_block(&language.trim_matches(['`', '~', ' ']).to_ascii_lowercase());
                }
                continue;
            }
            // A paragraph may be wrapped in mid-sentence.
            while !in_block
                && line.ends_with(|c: char| c.is_ascii_lowercase() || c == ',')
                && !line.starts_with('#')
                && let Some(next) = lines.next_if(|next| {
                    next.starts_with(|c: char| c.is_lowercase() || c == '`') && !next.starts_with("```")
                })
            {
                line.to_mut().extend([" ", next]);
            }
            if zone != Zone::File {
                self.means.add_line(&line);
            }
            if in_block {
                self.identifiers.add_sample(&line, source);
                self.products.add_sample(&line, zone);
                self.sentences.add(&line, zone);
            } else {
                list = self.add_line(&line, list, zone, source);
            }
        }
    }

    /// `list` says what the items are of a list that is under way. Gives the same for the next line.
    fn add_line(&mut self, line: &str, list: List, zone: Zone, source: &Source) -> List {
        let item = line.strip_prefix(['-', '*', '+']).filter(|item| item.starts_with(' '));
        match (item, list) {
            (Some(item), List::Bans) => {
                self.identifiers.add_banned(item, source);
                return list;
            }
            (Some(item), List::Servers) => self.products.add_server(item, zone),
            _ => {}
        }
        for sentence in line.split(['。', ';']).flat_map(|part| part.split(". ")) {
            if zone != Zone::File {
                self.forbids_changes |= self.sentences.len() < BRIEF && refusal::forbids_changes(sentence);
            }
            let (wanted, refused) =
                if refusal::is_ban(sentence) { ("".into(), sentence) } else { refusal::split(sentence) };
            self.identifiers.add_prose(&wanted, source);
            match refusal::is_ban(&["not ", refused].concat()) {
                true => self.identifiers.add_banned(refused, source),
                false => self.identifiers.add_prose(refused, source),
            }
            if let Some((_, items)) = wanted.split_once(':').filter(|(lead, _)| introduces_servers(lead)) {
                items
                    .split([',', '&'])
                    .flat_map(|item| item.split(" and "))
                    .for_each(|item| self.products.add_server(item, zone));
            }
            self.add_sentence(&wanted, zone);
        }
        match item {
            Some(_) => list,
            None if !line.starts_with('#') && !line.trim_end_matches('*').ends_with(':') => List::Plain,
            None if refusal::is_ban(line) => List::Bans,
            None if introduces_servers(line) => List::Servers,
            None => List::Plain,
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

/// As "Required MCP servers" does.
fn introduces_servers(text: &str) -> bool {
    let mut words = plain_words(text).rev();
    let (last, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    is_among(last, "mcp mcps") || is_among(last, "server servers integrations") && is_among(before, "mcp")
}

/// Whether a word, in any letter case, is in a list that has spaces between its words.
fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|other| other.eq_ignore_ascii_case(word))
}

/// Where a slice of a text starts in it.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

/// Runs of ASCII letters and digits, since products keep their Latin names in any language.
fn plain_words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

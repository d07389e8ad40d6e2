//! The words of a skill that may be the names of products or servers, and how it uses each.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::phrase::{Phrase, is_mcp};
use super::{Zone, offset};
use crate::view::skills::spelling::is_compound;
use crate::view::skills::vocabulary::{Term, hash};

const MAX_PRODUCTS: usize = 4096;
/// Until this many names are known, a word in small letters is kept too. Short skills are often written so.
const OPENING: usize = 128;
const MAX_PHRASES: usize = 32;
/// The most words that one name has, as in `google-maps-platform`.
const MAX_WORDS: usize = 3;
/// Capitalised words that say who runs a skill, and nothing about its server.
const CLIENTS: [&str; 9] =
    ["claude", "code", "codex", "copilot", "cursor", "gemini", "agent", "skill", "mcp"];
const PROTOCOL: &str = "model context protocol";

/// How a skill uses one name.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub in_name: bool,
    /// With a capital letter.
    pub in_description: bool,
    /// How often the body has it with a capital letter.
    pub in_body: u8,
    /// In small letters, in the description or near the start of the body.
    pub in_passing: bool,
    /// As where something is done, as in "in Jira" and "search Jira".
    pub as_place: bool,
    /// Anywhere but in an aside, such as "to fit as a Slack emoji". The skill's name does not count.
    pub in_earnest: bool,
    /// Next to "MCP", as in "Jira MCP" and `mcp-jira`.
    pub as_server: bool,
    /// The same in a linked file.
    pub as_server_in_file: bool,
    /// Anywhere else in a sentence that speaks of MCP.
    pub near_mcp: bool,
    /// As the first word of a line of code.
    pub as_command: bool,
}

impl Usage {
    pub fn is_mentioned(self) -> bool {
        self.in_name || self.in_description || self.in_body > 0 || self.in_passing
    }

    pub fn is_a_server(self) -> bool {
        self.as_server || self.as_server_in_file
    }

    fn mark_as_server(&mut self, zone: Zone) {
        *if zone == Zone::File { &mut self.as_server_in_file } else { &mut self.as_server } = true;
    }
}

#[derive(Debug, Default)]
pub struct Products {
    /// By the name in small letters, with nothing between its words.
    usages: BTreeMap<Term, Usage>,
    /// The word before each "MCP".
    pub before_mcp: IndexSet<String>,
    /// The proper nouns of the description, in small letters.
    nouns: IndexSet<String>,
    /// The proper nouns that are also words of the skill's name.
    subjects: IndexSet<String>,
}

impl Products {
    pub fn names(&self) -> impl Iterator<Item = (Term, Usage)> {
        self.usages.iter().map(|(name, usage)| (*name, *usage))
    }

    pub fn usage(&self, name: Term) -> Usage {
        self.usages.get(&name).copied().unwrap_or_default()
    }

    pub fn is_proper_noun(&self, word: &str) -> bool {
        self.subjects.contains(word) || self.nouns.contains(word)
    }

    /// What the skill is about, as far as capital letters tell.
    pub fn subjects(&self) -> &IndexSet<String> {
        if self.subjects.is_empty() { &self.nouns } else { &self.subjects }
    }

    pub(super) fn add_sentence(&mut self, sentence: &str, zone: Zone) {
        // Padded, so that each word keeps its offset.
        let lower = sentence.to_ascii_lowercase().replace(PROTOCOL, &format!("{:1$}", "mcp", PROTOCOL.len()));
        if zone != Zone::File || lower.contains("mcp") {
            self.add_words(sentence, &lower, zone);
        }
        if zone != Zone::File && !sentence.starts_with('#') {
            for noun in proper_nouns(sentence) {
                if self.usage(hash(&noun)).in_name {
                    self.subjects.insert(noun);
                } else if zone == Zone::Description && self.nouns.len() < MAX_PHRASES {
                    self.nouns.insert(noun);
                }
            }
        }
    }

    /// Takes an item in a list of MCP servers, which starts with the server's name.
    pub(super) fn add_server(&mut self, item: &str, zone: Zone) {
        let lower = item.to_ascii_lowercase();
        let phrase = Phrase::new(&lower);
        let Some(first) = phrase.words.iter().position(|word| !is_mcp(word)) else { return };
        let mut name = String::new();
        for last in phrase.name_from(first).take(MAX_WORDS) {
            name.push_str(phrase.words[last]);
            let usage = self.usages.entry(hash(&name)).or_default();
            usage.mark_as_server(zone);
        }
    }

    pub(super) fn add_sample(&mut self, line: &str, zone: Zone) {
        let lower = line.to_ascii_lowercase();
        if lower.contains("mcp") {
            self.add_words(line, &lower, zone);
        }
        if let Some((command, _)) = lower.trim_start_matches("$ ").split_once(' ')
            && zone == Zone::Body
            && let Some(usage) = self.usages.get_mut(&hash(command.trim_end_matches("mcp")))
        {
            usage.as_command = true;
        }
    }

    pub(super) fn finish(&mut self) {
        // A tree that is built in order has full nodes.
        self.usages = std::mem::take(&mut self.usages).into_iter().collect();
    }

    fn add_words(&mut self, sentence: &str, lower: &str, zone: Zone) {
        let (phrase, speaks_of_mcp) = (Phrase::new(lower), lower.contains("mcp"));
        for (first, word) in phrase.words.iter().enumerate().filter(|(_, word)| !is_mcp(word)) {
            let written = &sentence[offset(lower, word)..][..word.len()];
            let is_capitalised = written != *word;
            let most_words = match is_capitalised || speaks_of_mcp || zone < Zone::Body {
                true => MAX_WORDS,
                false => usize::from(self.usages.len() < OPENING),
            };
            let mut name = String::new();
            for last in phrase.name_from(first).take(most_words) {
                name.push_str(phrase.words[last]);
                let is_server = speaks_of_mcp && phrase.is_beside_mcp(&name, first, last);
                if !is_server && (zone == Zone::File || self.usages.len() >= MAX_PRODUCTS) {
                    continue;
                }
                let usage = self.usages.entry(hash(&name)).or_default();
                match zone {
                    Zone::Name => usage.in_name = true,
                    Zone::Description if is_capitalised => usage.in_description = true,
                    Zone::Body if is_capitalised => usage.in_body = usage.in_body.saturating_add(1),
                    Zone::Description | Zone::Body => usage.in_passing = true,
                    Zone::File => {}
                }
                if matches!(zone, Zone::Description | Zone::Body) {
                    usage.as_place |= phrase.is_place(first);
                    usage.in_earnest |= !phrase.is_aside(first);
                }
                if is_server {
                    usage.mark_as_server(zone);
                }
                usage.near_mcp |= speaks_of_mcp && !is_server;
            }
            if zone != Zone::File && phrase.is_before_mcp(first) && self.before_mcp.len() < MAX_PHRASES {
                self.before_mcp.insert(written.to_owned());
            }
        }
    }
}

/// Words that are capitalised in mid-sentence or in their own middle, less acronyms, in small letters.
pub fn proper_nouns(line: &str) -> impl Iterator<Item = String> {
    let words = || line.split_whitespace();
    [""].into_iter().chain(words()).zip(words()).filter_map(|(previous, word)| {
        let word = word.trim_start_matches(['*', '(']).split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        let continues = previous.ends_with(|c: char| c.is_alphabetic() || c == ',');
        let capitalised =
            word.starts_with(char::is_uppercase) && word.chars().filter(|c| c.is_lowercase()).count() > 1;
        (capitalised && (continues || is_compound(word)))
            .then(|| word.to_lowercase())
            .filter(|word| !CLIENTS.contains(&&**word))
    })
}

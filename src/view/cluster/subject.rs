//! Reads tool names as an action and a subject. A domain is a set of tools with one subject.

use foldhash::{HashMap, HashSet};

use super::MAX_TOOLS;
use super::vocabulary::{FILLERS, QUALIFIERS, THEMES, VERBS};
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::text::{self, Lexicon, Piece};

/// A word in more than this share of a server's names is its prefix.
const PREFIX_SHARE: f32 = 0.8;
const MAX_PHRASE_BYTES: usize = 160;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Subject,
    Verb,
    /// A stop word or a filler.
    Filler,
    /// A word that nearly all of the server's tools have, or the server's name at the start.
    Prefix,
}

#[derive(Debug)]
pub(super) struct Word {
    pub text: String,
    pub term: Option<usize>,
    /// The term without a leading "un", so that `unmute` goes with `mute` if the server has both.
    pub root: Option<usize>,
    /// An index into [`THEMES`].
    pub theme: Option<usize>,
    pub role: Role,
    /// Whether it is written as one word of mixed case, such as `connectionId`.
    pub is_compound: bool,
}

pub(super) struct Tool<'a> {
    pub name: Vec<Word>,
    /// The first sentence of its description, and the words of that.
    pub sentence: &'a str,
    pub summary: Vec<Word>,
}

impl Tool<'_> {
    /// A description opens with its verb, which finds those that no list could hold.
    pub fn opens_with(&self, word: &Word) -> bool {
        self.summary.first().is_some_and(|first| first.term == word.term)
    }

    /// The summary, less an ending such as "with an optional expiration time", which says how and not what.
    pub fn gist(&self) -> &[Word] {
        let is_qualifier = |word: &Word| QUALIFIERS.split(' ').any(|qualifier| qualifier == word.text);
        self.summary.split(is_qualifier).next().unwrap_or_default()
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Word> {
        self.name.iter().filter(|word| word.role == Role::Subject)
    }
}

pub(super) struct Names<'a> {
    pub tools: Vec<Tool<'a>>,
    /// How many tools hold each term in their name or summary.
    pub counts: HashMap<usize, usize>,
    /// How many tools hold each term in their name.
    in_names: HashMap<usize, usize>,
    /// The terms of verbs and fillers.
    pub generic: HashSet<usize>,
    /// The terms of the server's name.
    pub own: Vec<usize>,
}

impl<'a> Names<'a> {
    pub fn read(lexicon: &mut Lexicon, server: &ServerFacts, facts: &[&'a ToolFacts]) -> Self {
        let read = |tool: &&'a ToolFacts| {
            let sentence = text::first_sentence(&tool.description);
            // Mixed case joins the words of a name, but in prose it marks a brand.
            let summary = split(lexicon, sentence, Piece::Part);
            Tool { name: split(lexicon, &tool.name, Piece::Whole), sentence, summary }
        };
        let mut tools: Vec<_> = facts.iter().map(read).collect();
        let in_names = count(tools.iter().map(|tool| tool.name.iter()));
        let counts = count(tools.iter().map(|tool| tool.name.iter().chain(&tool.summary)));

        let verbs: HashSet<_> = VERBS.split(' ').collect();
        let fillers = lexicon.numbers(FILLERS);
        let own = lexicon.numbers(&server.name);
        let most = (PREFIX_SHARE * facts.len() as f32).max(MAX_TOOLS as f32 - 1.0);
        let noun = |word: &Word| match word.term {
            Some(term) if in_names.get(&term).is_some_and(|&count| count as f32 > most) => Role::Prefix,
            Some(term) if !fillers.contains(&term) => Role::Subject,
            _ => Role::Filler,
        };
        let mut themes = HashMap::default();
        for (theme, (_, words)) in THEMES.iter().enumerate() {
            themes.extend(lexicon.numbers(words).into_iter().map(|term| (term, theme)));
        }
        let is_own = |word: &Word| word.term.is_some_and(|term| own.contains(&term));
        for tool in &mut tools {
            let leading = tool.name.iter().take_while(|word| is_own(word)).count();
            for (at, word) in tool.name.iter_mut().enumerate() {
                word.role = match verbs.contains(word.text.as_str()) {
                    true => Role::Verb,
                    false if at < leading => Role::Prefix,
                    false => noun(word),
                };
                word.root = word.root.filter(|root| in_names.contains_key(root)).or(word.term);
                word.theme = word.root.and_then(|root| themes.get(&root).copied());
            }
            for (at, word) in tool.summary.iter_mut().enumerate() {
                word.root = word.term;
                word.theme = word.term.and_then(|term| themes.get(&term).copied());
                word.role = match at {
                    0 => Role::Verb,
                    _ if is_own(word) => Role::Prefix,
                    _ if word.text.strip_suffix('s').is_some_and(|verb| verbs.contains(verb)) => Role::Verb,
                    _ => noun(word),
                };
            }
        }
        let generic = lexicon.numbers(VERBS).into_iter().chain(fillers).collect();
        Self { tools, counts, in_names, generic, own }
    }

    /// How many names hold a word, or its root.
    pub fn uses(&self, word: &Word) -> usize {
        let of =
            |term: Option<usize>| term.and_then(|term| self.in_names.get(&term)).map_or(0, |count| *count);
        of(word.term) + if word.root == word.term { 0 } else { of(word.root) }
    }

    /// Whether most names have the term, so that it adds nothing to a narrower one.
    pub fn is_widespread(&self, term: usize) -> bool {
        self.in_names.get(&term).is_some_and(|&count| count > (self.tools.len() / 2).max(2 * MAX_TOOLS))
    }
}

fn split(lexicon: &mut Lexicon, phrase: &str, skip: Piece) -> Vec<Word> {
    let mut words = Vec::new();
    text::scan(text::clip(phrase, MAX_PHRASE_BYTES), |piece, kind| {
        if kind != skip {
            let term = lexicon.number(piece);
            let root = piece.strip_prefix("un").and_then(|rest| lexicon.number(rest)).or(term);
            words.push(Word {
                text: piece.to_owned(),
                term,
                root,
                theme: None,
                role: Role::Filler,
                is_compound: kind == Piece::Whole,
            });
        }
    });
    words
}

/// How many of the phrases hold each term.
fn count<'a>(phrases: impl Iterator<Item = impl Iterator<Item = &'a Word>>) -> HashMap<usize, usize> {
    let mut counts = HashMap::default();
    for term in phrases.flat_map(|words| words.filter_map(|word| word.term).collect::<HashSet<_>>()) {
        *counts.entry(term).or_default() += 1;
    }
    counts
}

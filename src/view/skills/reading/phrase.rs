//! What the words around a name say of it.

use super::{offset, plain_words};
use crate::view::skills::vocabulary::{self, is_everyday};

/// These may stand between a server's name and "MCP".
const LINKS: [&str; 8] = ["via", "through", "over", "server", "for", "official", "s", "remote"];
/// These lead up to where something is done, in English and in a few other languages.
const PLACES: [&str; 17] = [
    "in", "on", "to", "from", "into", "via", "using", "use", "out", "my", "our", "en", "dans", "sur", "em",
    "im", "auf",
];
/// After these a name is a subject or describes something else, as in "a Slack emoji".
const NOT_PLACES: [&str; 4] = ["a", "an", "as", "about"];
/// How many words away from a name these still count.
const REACH: usize = 3;

/// A sentence in small letters.
pub struct Phrase<'a> {
    text: &'a str,
    pub words: Vec<&'a str>,
}

impl<'a> Phrase<'a> {
    pub fn new(text: &'a str) -> Self {
        // `xcodebuildmcp` is a name and then "MCP".
        let split = |word: &'a str| word.split_at(word.strip_suffix("mcp").unwrap_or(word).len());
        let words = plain_words(text).map(split).flat_map(<[&str; 2]>::from);
        Self { text, words: words.filter(|word| !word.is_empty()).collect() }
    }

    /// The numbers of the words that may form one name with the `first`.
    pub fn name_from(&self, first: usize) -> impl Iterator<Item = usize> {
        [first].into_iter().chain(self.after(first).take_while(|&next| !is_mcp(self.words[next])))
    }

    pub fn is_before_mcp(&self, word: usize) -> bool {
        self.after(word).next().is_some_and(|next| is_mcp(self.words[next]))
    }

    /// As in "Jira MCP", "Jira via MCP" and `mcp-server-jira`. The words from `first` to `last` make up the `name`.
    pub fn is_beside_mcp(&self, name: &str, first: usize, last: usize) -> bool {
        let reaches_mcp = |side: &mut dyn Iterator<Item = usize>| {
            side.take(REACH)
                .map(|word| self.words[word])
                .find(|word| !LINKS.contains(word))
                .is_some_and(is_mcp)
        };
        // `codebase-memory-mcp` is another server than `memory`, and "MCP memory tools" are a kind of tool.
        let is_part = |marks: &[&str]| {
            let before = &self.text[..offset(self.text, self.words[first])];
            marks.iter().any(|mark| before.ends_with(mark)) && is_everyday(name)
        };
        reaches_mcp(&mut self.after(last)) && !is_part(&["-", "_"])
            || reaches_mcp(&mut (0..first).rev().take_while(|&word| self.runs_on(word)))
                && !is_part(&["mcp "])
    }

    /// As in "in Jira" and "search Jira".
    pub fn is_place(&self, word: usize) -> bool {
        let before =
            || self.words[..word].iter().rev().take(REACH).take_while(|word| !NOT_PLACES.contains(word));
        before().any(|word| PLACES.contains(word))
            || before().next().and_then(|word| vocabulary::word(word)).is_some_and(|word| word.is_verb())
    }

    /// As in "to fit as a Slack emoji" and "a quiz about Postgres".
    pub fn is_aside(&self, word: usize) -> bool {
        matches!(self.words[..word], [.., "a" | "an"] | [.., "about" | "like" | "than"] | [.., "such", "as"])
    }

    fn after(&self, word: usize) -> impl Iterator<Item = usize> {
        (word + 1..self.words.len()).take_while(|&next| self.runs_on(next - 1))
    }

    /// A comma, a bracket or an arrow parts a word from the next, and a hyphen or markup does not.
    fn runs_on(&self, word: usize) -> bool {
        let (this, next) = (self.words[word], self.words[word + 1]);
        !self.text[offset(self.text, this) + this.len()..offset(self.text, next)]
            .contains([',', ')', '|', '.', ':', '→', '—', '>', '+'])
    }
}

pub fn is_mcp(word: &str) -> bool {
    matches!(word, "mcp" | "mcps")
}

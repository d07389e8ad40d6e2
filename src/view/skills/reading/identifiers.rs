//! The identifiers in a skill's text, some of which are tools.

use indexmap::IndexMap;

use crate::view::skills::Source;
use crate::view::skills::spelling::is_compound;

const MAX_NAMES: usize = 2048;
const MAX_NAME_BYTES: usize = 200;

/// How a name is set, from the least to the most like a tool that the skill needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// Only in an outright ban, such as "never call".
    Banned,
    /// Within a code sample.
    Sample,
    Sentence,
    /// Alone in backticks, or called there.
    Quoted,
    /// In a list of the skill's tools.
    Listed,
}

/// Each name with its clearest setting, and the first place that has it.
#[derive(Debug, Default)]
pub struct Identifiers(IndexMap<String, (Setting, Source), foldhash::fast::RandomState>);

impl Identifiers {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Source, Setting)> {
        self.0.iter().map(|(name, (setting, source))| (&**name, source, *setting))
    }

    pub(super) fn add_prose(&mut self, text: &str, source: &Source) {
        for (position, part) in text.split('`').enumerate() {
            let (callee, arguments) = part.split_at(part.find('(').unwrap_or(part.len()));
            if position % 2 == 0 {
                self.add_all(part, Setting::Sentence, source);
            } else if callee.trim().chars().all(in_name) {
                self.add(callee.trim(), Setting::Quoted, source);
                self.add_sample(arguments, source);
            } else {
                self.add_sample(part, source);
            }
        }
    }

    pub(super) fn add_sample(&mut self, text: &str, source: &Source) {
        self.add_all(text, Setting::Sample, source);
    }

    pub(super) fn add_banned(&mut self, text: &str, source: &Source) {
        self.add_all(text, Setting::Banned, source);
    }

    fn add_all(&mut self, text: &str, setting: Setting, source: &Source) {
        for token in text.split(|c| !in_name(c)) {
            // What is at the ends is punctuation or emphasis.
            let name = token.trim_matches(|c: char| !c.is_ascii_alphanumeric());
            if is_compound(name) {
                self.add(name, setting, source);
            }
        }
    }

    fn add(&mut self, name: &str, setting: Setting, source: &Source) {
        let room = self.0.len() < MAX_NAMES || name.starts_with("mcp__") && self.0.len() < 2 * MAX_NAMES;
        if let Some((known, _)) = self.0.get_mut(name) {
            *known = setting.max(*known);
        } else if room && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains("//") {
            self.0.insert(name.to_owned(), (setting, source.clone()));
        }
    }
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.:/*".contains(c)
}

//! The words of one upstream's tools, counted. A segment depends on no other upstream, so rebuilds share it.

use std::borrow::Borrow;

use foldhash::HashMap;

use super::spelling;
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::text::{self, Lexicon, Piece};

/// The name, title, server, first sentence, whole description, parameter names, parameter descriptions, written
/// groups and automatic groups.
pub(super) const FIELDS: usize = 9;
pub(super) const NAME: usize = 0;
const SERVER: usize = 2;
pub(super) const WRITTEN_GROUPS: usize = 7;
pub(super) const AUTOMATIC_GROUPS: usize = 8;
/// The fields that typos are corrected to. The words of parameters are many, and seldom what a query is about.
const SPELLED: [usize; 5] = [NAME, 1, SERVER, 4, WRITTEN_GROUPS];
/// The rest of a longer field is not indexed.
const MAX_FIELD_BYTES: usize = 16 * 1024;

/// It numbers its tools from 0.
#[derive(Debug)]
pub struct Segment {
    pub(super) documents: Vec<Document>,
    /// For each term, in order of tool and then of field.
    pub(super) terms: Dictionary<Occurrence>,
    /// For each of the terms, how many tools hold it in their own words.
    pub(super) holders: Vec<u32>,
    /// The tools that hold each plain word as it is spelled.
    pub(super) spellings: Dictionary<u32>,
    /// By a name in lower case, each tool that has it, with the name's place in [`Document::names`].
    pub(super) names: Dictionary<(u32, u8)>,
}

#[derive(Debug)]
pub(super) struct Document {
    /// The tool's shown name and its own.
    pub names: [Box<str>; 2],
    /// The terms of its own name, with spaces between them.
    pub name_terms: Box<str>,
    /// How many terms each field has.
    pub lengths: [u32; FIELDS],
}

/// How often one field of one tool has a term: 24 bits for the tool, and 4 each for the field and the count. A count
/// that does not fit goes on in the next occurrence.
#[derive(Debug, Clone, Copy)]
pub(super) struct Occurrence(u32);

impl Segment {
    /// `groups` holds what the written and the automatic groups say of each tool. Either list may be short.
    pub fn new(server: &ServerFacts, tools: &[impl Borrow<ToolFacts>], groups: [&[String]; 2]) -> Self {
        let (mut counts, mut names) = (Counts::default(), HashMap::<_, Vec<_>>::default());
        let document = |(number, tool): (u32, &ToolFacts)| {
            let parameters = tool.parameters();
            let [written, automatic] =
                groups.map(|texts| Vec::from_iter(texts.get(number as usize).map(String::as_str)));
            let fields: [Vec<&str>; FIELDS] = [
                vec![&tool.name],
                vec![&tool.title],
                server.names().collect(),
                vec![text::first_sentence(&tool.description)],
                vec![&tool.description],
                parameters.keys().map(String::as_str).collect(),
                parameters.values().map(String::as_str).collect(),
                written,
                automatic,
            ];
            let spelled = [&tool.shown, &tool.name];
            for (place, name) in (0..).zip(spelled).filter(|(_, name)| !name.is_empty()) {
                names.entry(name.to_lowercase()).or_default().push((number, place));
            }
            Document {
                names: spelled.map(|name| name.as_str().into()),
                name_terms: text::words(text::clip(&tool.name, MAX_FIELD_BYTES)).join(" ").into(),
                lengths: std::array::from_fn(|field| counts.add(number, field, &fields[field])),
            }
        };
        let documents = (0..).zip(tools.iter().map(Borrow::borrow)).map(document).collect();
        let Counts { lexicon, mut occurrences, spellings } = counts;
        let terms = lexicon.into_terms().map(|(term, at)| (term, std::mem::take(&mut occurrences[at])));
        let terms = Dictionary::new(terms);
        let holders =
            terms.iter().map(|(_, all)| Occurrence::by_tool(all).filter(|it| it[0].is_own()).count() as u32);
        Self {
            documents,
            holders: holders.collect(),
            terms,
            spellings: Dictionary::new(spellings),
            names: Dictionary::new(names),
        }
    }
}

impl Occurrence {
    const MAX_COUNT: u32 = 15;

    pub fn tool(self) -> usize {
        (self.0 >> 8) as usize
    }

    pub fn field(self) -> usize {
        (self.0 >> 4 & 15) as usize
    }

    pub fn count(self) -> u32 {
        self.0 & Self::MAX_COUNT
    }

    pub fn is_own(self) -> bool {
        self.field() != AUTOMATIC_GROUPS
    }

    pub fn by_tool(all: &[Self]) -> impl Iterator<Item = &[Self]> {
        all.chunk_by(|a, b| a.tool() == b.tool())
    }
}

#[derive(Default)]
struct Counts {
    lexicon: Lexicon,
    /// By the lexicon's number for the term.
    occurrences: Vec<Vec<Occurrence>>,
    spellings: HashMap<Box<str>, Vec<u32>>,
}

impl Counts {
    /// Counts the words of one field, and gives its length.
    fn add(&mut self, tool: u32, field: usize, texts: &[&str]) -> u32 {
        let (mut room, mut length, mut seen) = (MAX_FIELD_BYTES, 0, foldhash::HashSet::default());
        for text in texts {
            let text = text::clip(text, room);
            room -= text.len();
            text::scan(text, |piece, kind| {
                let Some(term) = self.lexicon.number(piece) else { return };
                if SPELLED.contains(&field) {
                    self.add_spelling(tool, piece);
                }
                // A server's aliases mostly repeat its name.
                if field != SERVER || seen.insert((term, kind == Piece::Whole)) {
                    // A whole word is another way to find its parts, which does not make the field longer.
                    length += u32::from(kind != Piece::Whole);
                    self.add_term(tool, field, term);
                }
            });
        }
        length
    }

    fn add_term(&mut self, tool: u32, field: usize, term: usize) {
        self.occurrences.resize_with(self.occurrences.len().max(term + 1), Vec::new);
        let first = Occurrence(tool << 8 | (field as u32) << 4 | 1);
        match self.occurrences[term].last_mut() {
            Some(last) if last.0 >> 4 == first.0 >> 4 && last.count() < Occurrence::MAX_COUNT => last.0 += 1,
            _ => self.occurrences[term].push(first),
        }
    }

    fn add_spelling(&mut self, tool: u32, word: &str) {
        match self.spellings.get_mut(word) {
            Some(holders) if holders.last() != Some(&tool) => holders.push(tool),
            None if spelling::is_plain(word) => drop(self.spellings.insert(word.into(), vec![tool])),
            _ => {}
        }
    }
}

/// From words to lists, in order of word. It takes three allocations, where a map would take two for each word.
#[derive(Debug)]
pub(super) struct Dictionary<V> {
    words: String,
    values: Vec<V>,
    /// Where each word and its values start, and then where the last ones end.
    starts: Vec<[u32; 2]>,
}

impl<V> Dictionary<V> {
    fn new(lists: impl IntoIterator<Item = (impl AsRef<str>, Vec<V>)>) -> Self {
        let mut lists = Vec::from_iter(lists);
        lists.sort_unstable_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        let mut words = String::with_capacity(lists.iter().map(|(word, _)| word.as_ref().len()).sum());
        let mut values = Vec::with_capacity(lists.iter().map(|(_, list)| list.len()).sum());
        let mut starts = Vec::with_capacity(lists.len() + 1);
        starts.push([0, 0]);
        for (word, list) in lists {
            words.push_str(word.as_ref());
            values.extend(list);
            starts.push([words.len() as u32, values.len() as u32]);
        }
        Self { words, values, starts }
    }

    pub fn get(&self, word: &str) -> &[V] {
        let (mut low, mut high) = (0, self.starts.len() - 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.at(middle) {
                (other, values) if other == word => return values,
                (other, _) if other < word => low = middle + 1,
                _ => high = middle,
            }
        }
        &[]
    }

    pub fn at(&self, entry: usize) -> (&str, &[V]) {
        let range = |of: usize| self.starts[entry][of] as usize..self.starts[entry + 1][of] as usize;
        (&self.words[range(0)], &self.values[range(1)])
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[V])> {
        (0..self.starts.len() - 1).map(|entry| self.at(entry))
    }
}

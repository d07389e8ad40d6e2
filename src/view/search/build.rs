//! Builds the index. All that does not depend on the query is worked out here.

use foldhash::HashMap;

use super::{GROUP_WEIGHT, Index, Posting, Term, rarity, spelling};
use crate::view::facts::{ServerFacts, ToolFacts};
use crate::view::text::{self, Lexicon, Piece};

/// The weights of the name, title, server, first sentence, whole description, parameter names, parameter
/// descriptions, written groups and automatic groups.
const WEIGHTS: [f32; 9] = [3.0, 1.0, 1.0, 1.0, 1.0, 0.5, 0.5, GROUP_WEIGHT, GROUP_WEIGHT];
/// The fields that say what a tool is for come first.
const PROMINENT_FIELDS: usize = 4;
const WRITTEN_GROUPS: usize = 7;
const AUTOMATIC_GROUPS: usize = 8;
/// BM25's usual `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.75;
/// The rest of a longer field is not indexed.
const MAX_FIELD_BYTES: usize = 16 * 1024;

#[derive(Default)]
struct Field {
    terms: Vec<usize>,
    /// Other ways to find the same text, which do not make it longer.
    spellings: Vec<usize>,
}

pub(super) fn index(servers: &[ServerFacts], tools: &[ToolFacts], groups: [&[String]; 2]) -> Index {
    let mut lexicon = Lexicon::default();
    let documents: Vec<_> = (tools.iter().enumerate())
        .map(|(i, tool)| {
            fields(&mut lexicon, servers.get(tool.server), tool, groups.map(|texts| texts.get(i)))
        })
        .collect();
    let mut vocabulary: Vec<_> = lexicon.into_terms().collect();
    vocabulary.sort_unstable();

    let mut postings = frequencies(&documents, vocabulary.len());
    let holders = |list: &Vec<Posting>| match list.iter().filter(|posting| posting.own).count() {
        0 => list.len(),
        own => own,
    };
    let rarities: Vec<f32> = postings.iter().map(|list| rarity(holders(list), tools.len())).collect();
    for (tool, [name, ..]) in (0..).zip(&documents) {
        let total: f32 = name.terms.iter().map(|&term| rarities[term]).sum();
        for &term in &name.terms {
            if let Ok(at) = postings[term].binary_search_by_key(&tool, |posting| posting.tool) {
                postings[term][at].name_share += rarities[term] / total;
            }
        }
    }
    for posting in postings.iter_mut().flatten() {
        posting.strength *= (SATURATION + 1.0) / (SATURATION + posting.strength);
    }
    let term = |(text, number): (String, usize)| Term {
        text,
        rarity: rarities[number],
        postings: std::mem::take(&mut postings[number]).into(),
    };
    Index {
        terms: vocabulary.into_iter().map(term).collect(),
        spellings: spellings(servers, tools, groups[0]),
        names: names(tools),
        places: places(tools),
    }
}

fn fields(
    lexicon: &mut Lexicon,
    server: Option<&ServerFacts>,
    tool: &ToolFacts,
    [written, automatic]: [Option<&String>; 2],
) -> [Field; WEIGHTS.len()] {
    let mut server = read(lexicon, server.into_iter().flat_map(|s| s.aliases.iter().chain([&s.name])));
    // Aliases mostly repeat the name.
    for terms in [&mut server.terms, &mut server.spellings] {
        terms.sort_unstable();
        terms.dedup();
    }
    [
        read(lexicon, [&tool.name]),
        read(lexicon, [&tool.title]),
        server,
        read(lexicon, [text::first_sentence(&tool.description)]),
        read(lexicon, [&tool.description]),
        read(lexicon, tool.parameters.iter().map(|(name, _)| name)),
        read(lexicon, tool.parameters.iter().map(|(_, description)| description)),
        read(lexicon, written),
        read(lexicon, automatic),
    ]
}

fn read(lexicon: &mut Lexicon, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Field {
    let mut field = Field::default();
    let mut room = MAX_FIELD_BYTES;
    for text in texts {
        let text = text::clip(text.as_ref(), room);
        room -= text.len();
        text::scan(text, |piece, kind| {
            let list = if kind == Piece::Whole { &mut field.spellings } else { &mut field.terms };
            list.extend(lexicon.number(piece));
        });
    }
    field
}

/// For each term, the tools that hold it, with its frequency weighted by field and length as `strength`.
fn frequencies(documents: &[[Field; WEIGHTS.len()]], terms: usize) -> Vec<Vec<Posting>> {
    let averages: [f32; WEIGHTS.len()] = std::array::from_fn(|field| {
        let lengths = documents.iter().map(|fields| fields[field].terms.len()).filter(|&length| length > 0);
        lengths.clone().sum::<usize>().max(1) as f32 / lengths.count().max(1) as f32
    });
    let mut postings = vec![Vec::<Posting>::new(); terms];
    for (tool, fields) in (0..).zip(documents) {
        for (at, field) in fields.iter().enumerate() {
            let (own, prominent) = (at != AUTOMATIC_GROUPS, at < PROMINENT_FIELDS || at == WRITTEN_GROUPS);
            let length = field.terms.len() as f32 / averages[at];
            let strength = WEIGHTS[at] / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
            for &term in field.terms.iter().chain(&field.spellings) {
                match postings[term].last_mut() {
                    Some(last) if last.tool == tool => {
                        last.strength += strength;
                        last.prominent |= prominent;
                    }
                    _ => postings[term].push(Posting { tool, strength, name_share: 0.0, own, prominent }),
                }
            }
        }
    }
    postings
}

/// Parameters are left out: their words are many, and seldom what a query is about.
fn spellings(
    servers: &[ServerFacts],
    tools: &[ToolFacts],
    written: &[String],
) -> HashMap<Box<str>, Vec<u32>> {
    let mut spellings = HashMap::<Box<str>, Vec<u32>>::default();
    for (number, tool) in (0..).zip(tools) {
        let server = servers.get(tool.server).into_iter().flat_map(|s| s.aliases.iter().chain([&s.name]));
        let own = [&tool.name, &tool.title, &tool.description];
        for text in own.into_iter().chain(server).chain(written.get(number as usize)) {
            text::scan(text::clip(text, MAX_FIELD_BYTES), |word, _| match spellings.get_mut(word) {
                Some(holders) if holders.last() != Some(&number) => holders.push(number),
                None if spelling::is_plain(word) => drop(spellings.insert(word.into(), vec![number])),
                _ => {}
            });
        }
    }
    // A stop word finds nothing.
    spellings.retain(|word, _| text::term(word).is_some());
    spellings.values_mut().for_each(Vec::shrink_to_fit);
    spellings
}

fn names(tools: &[ToolFacts]) -> HashMap<String, Vec<(usize, String)>> {
    let mut names = HashMap::<_, Vec<_>>::default();
    for (i, tool) in tools.iter().enumerate() {
        for name in [&tool.name, &tool.shown].into_iter().filter(|name| !name.is_empty()) {
            names.entry(name.to_lowercase()).or_default().push((i, name.clone()));
        }
    }
    names
}

fn places(tools: &[ToolFacts]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..tools.len()).collect();
    order.sort_by_key(|&i| (&tools[i].shown, &tools[i].name));
    let mut places = vec![0; tools.len()];
    for (place, tool) in order.into_iter().enumerate() {
        places[tool] = place;
    }
    places
}

//! Says when to use a group: its topics, then what its tools do, as in
//! "Use for gists in github: create, get or list gists."

use super::MAX_TOOLS;
use super::subject::{Names, Role, Tool, Word};
use super::topic::{self, Topic};
use crate::view::facts::ServerFacts;
use crate::view::text;

const MAX_LIST_BYTES: usize = 200;
/// Quotes from descriptions take the first of these lengths that lets the list fit.
const QUOTE_BYTES: [usize; 5] = [96, 64, 48, 32, 24];
const MAX_TOPICS: usize = 12;

pub(super) fn group(server: &ServerFacts, names: &Names, tools: &[usize], topics: &[Topic]) -> String {
    let server = &server.name;
    if let [only] = tools
        && let Some(clause) = clause(names.tools[*only].sentence, MAX_LIST_BYTES)
    {
        return format!("Use for {server}: {clause}.");
    }
    let understood = if let [only] = topics { &only.terms[..] } else { &[] };
    let with_quotes = |room| actions(names, tools, understood, room);
    let fits = |list: &Vec<String>| fitting(list) == list.len();
    let list = QUOTE_BYTES.into_iter().map(with_quotes).find(fits).unwrap_or_else(|| with_quotes(0));
    // "Use for files in files" would say nothing.
    let is_server = |topic: &&Topic| text::words(&topic.words.join(" ")) == text::words(server);
    let about = topics
        .iter()
        .filter(|topic| !is_server(topic))
        .map(|topic| topic.words.join(" "))
        .collect::<Vec<_>>()
        .join(" and ");
    let link = if about.is_empty() { "" } else { " in " };
    let shown = fitting(&list);
    let colon = if shown == 0 { "" } else { ": " };
    let more = if 0 < shown && shown < list.len() { "; and more" } else { "" };
    format!("Use for {about}{link}{server}{colon}{}{more}.", list[..shown].join("; "))
}

/// What the tools do if that fits in a line, and otherwise their main topics.
pub(super) fn server(server: &ServerFacts, names: &Names) -> String {
    let tools: Vec<_> = (0..names.tools.len()).collect();
    let topics = topic::cover(names, &tools, &[], MAX_TOPICS);
    let all_actions = actions(names, &tools, &[], 0);
    if tools.len() <= MAX_TOOLS || topics.is_empty() || fitting(&all_actions) == all_actions.len() {
        return group(server, names, &tools, &[]);
    }
    let mut list: Vec<_> = topics.iter().map(|topic| topic.words.join(" ")).collect();
    list.truncate(fitting(&list));
    if topics[..list.len()].iter().map(|topic| topic.tools.len()).sum::<usize>() < tools.len() {
        list.push("more".to_owned());
    }
    format!("Use for {}: {}.", server.name, series(&list, "and"))
}

/// Verbs that all apply to each of some things.
struct Action<'a> {
    verbs: Vec<&'a str>,
    things: Vec<String>,
}

/// Phrases such as "create or list gists". A name of one word says too little, so up to `room` bytes
/// of that tool's description stand in for it.
fn actions(names: &Names, tools: &[usize], understood: &[usize], room: usize) -> Vec<String> {
    let mut by_thing: Vec<(Vec<&Word>, Vec<&str>)> = Vec::new();
    let mut others = Vec::new();
    // No more than this many phrases can fit.
    for tool in tools.iter().take(MAX_LIST_BYTES).map(|&tool| &names.tools[tool]) {
        match parse(names, tool, understood) {
            (Some(verb), thing) if !thing.is_empty() => {
                let terms = || thing.iter().map(|word| word.term);
                let known = by_thing.iter().position(|(other, _)| other.iter().map(|w| w.term).eq(terms()));
                let Some(known) = known else {
                    by_thing.push((thing, vec![verb]));
                    continue;
                };
                let (spelling, verbs) = &mut by_thing[known];
                push_new(verbs, verb);
                if thing.last().is_some_and(|word| word.text.ends_with('s')) {
                    *spelling = thing;
                }
            }
            (verb, thing) => {
                let name = verb.map_or_else(|| spell(&thing), str::to_owned);
                let quoted = (thing.len() < 2).then(|| clause(tool.sentence, room)).flatten();
                push_new(&mut others, quoted.unwrap_or(name));
            }
        }
    }
    by_thing.sort_by_key(|(thing, _)| thing.len());
    let mut actions: Vec<Action> = Vec::new();
    for (thing, verbs) in by_thing {
        match actions.iter_mut().find(|action| action.verbs == verbs) {
            Some(action) => action.things.push(spell(&thing)),
            None => actions.push(Action { verbs, things: vec![spell(&thing)] }),
        }
    }
    actions.sort_by_key(|action| std::cmp::Reverse(action.verbs.len()));
    let phrases = actions.iter().map(|a| format!("{} {}", series(&a.verbs, "or"), series(&a.things, "or")));
    phrases.chain(others).filter(|phrase| !phrase.is_empty()).collect()
}

/// A name's verb and what it acts on, less a leading `understood` topic. Without a verb, all of its words.
fn parse<'a>(names: &Names, tool: &'a Tool, understood: &[usize]) -> (Option<&'a str>, Vec<&'a Word>) {
    let mut words: Vec<_> =
        (tool.name.iter().skip_while(|word| matches!(word.role, Role::Prefix | Role::Filler)))
            .filter(|word| !matches!(word.text.as_str(), "a" | "an" | "the"))
            .collect();
    if words.len() > 2 {
        words.pop_if(|word| word.term.is_some_and(|term| names.own.contains(&term)));
    }
    while words.last().is_some_and(|word| word.term.is_none() || word.role == Role::Prefix) {
        words.pop();
    }
    let topic_length = |words: &[&Word]| {
        let leads =
            words.len() > understood.len() && words.iter().zip(understood).all(|(w, &t)| w.term == Some(t));
        if leads && words[understood.len()].term.is_some() { understood.len() } else { 0 }
    };
    let topic = topic_length(&words);
    let is_verb = |(at, word): (usize, &&Word)| {
        let leads = at == 0 || at == topic;
        word.role == Role::Verb && (leads || at + 1 == words.len()) || leads && tool.opens_with(word)
    };
    let stands_alone =
        |at: &usize| words.get(at + 1).is_none_or(|next| !matches!(next.text.as_str(), "or" | "and"));
    let verb = words
        .iter()
        .enumerate()
        .position(is_verb)
        .filter(stands_alone)
        .map(|at| words.remove(at).text.as_str());
    let topic = topic_length(&words);
    if verb.is_some() || words.len() > topic + 1 {
        words.drain(..topic);
    }
    (verb, words)
}

/// The start of a sentence, up to a natural break, as plain text on one line.
fn clause(sentence: &str, room: usize) -> Option<String> {
    let start =
        sentence.split([':', '(', '—', '（', '：', '；']).next()?.split(" - ").next()?.split("; ").next()?;
    let kept = text::clip(start, room);
    let mut words: Vec<_> =
        kept.split(|c: char| c.is_whitespace() || c.is_control() || "*`".contains(c)).collect();
    words.retain(|word| !word.is_empty());
    let is_link = |word: &&str| *word == "using" || text::term(&word.to_lowercase()).is_none();
    if kept.len() < start.len() && words.len() > 1 {
        // The last word may be cut short.
        words.pop();
        words.truncate(words.iter().rposition(is_link).filter(|&at| at > 1).unwrap_or(words.len()));
    }
    let mut clause = words[..=words.iter().rposition(|word| !is_link(word))?].join(" ");
    if matches!(clause.as_bytes(), [b'A'..=b'Z', b'a'..=b'z' | b' ', ..]) {
        clause[..1].make_ascii_lowercase();
    }
    Some(clause.trim_end_matches([',', '.']).to_owned())
}

/// How many of the items fit in one line.
fn fitting(items: &[String]) -> usize {
    let mut length = 0;
    let fits = |item: &&String| {
        length += item.len() + 2;
        length <= MAX_LIST_BYTES
    };
    items.iter().take_while(fits).count()
}

/// "a, b or c".
fn series(items: &[impl std::borrow::Borrow<str>], conjunction: &str) -> String {
    match items {
        [others @ .., last] if !others.is_empty() => {
            format!("{} {conjunction} {}", others.join(", "), last.borrow())
        }
        _ => items.concat(),
    }
}

fn spell(words: &[&Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

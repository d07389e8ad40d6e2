//! Measuring and editing text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use super::tool::Kind::{self, Choice, Flag, Integer, Text};
use super::tool::{Call, MAX_LENGTH, Outcome, Tool};
use super::{Prompt, Server};

const LONG: Kind = Text(MAX_LENGTH);

pub(super) fn server() -> Server {
    let tools = vec![
        Tool::new("count", count)
            .about("Count the characters, words and lines of a text.")
            .needs("text", LONG, "The text"),
        Tool::new("word_frequencies", frequencies)
            .about("List the most frequent words of a text, ignoring case.")
            .needs("text", LONG, "The text")
            .takes("limit", Integer(1, 1000), "How many words to list; 10 by default"),
        Tool::new("change_case", change_case)
            .about("Convert a text to upper, lower, title, snake or kebab case.")
            .needs("text", LONG, "The text")
            .needs("case", Choice(&["upper", "lower", "title", "snake", "kebab"]), "The case to convert to"),
        Tool::new("replace", replace)
            .about("Replace every occurrence of an exact string in a text.")
            .needs("text", LONG, "The text")
            .needs("find", LONG, "The string to find, matched with its case")
            .needs("with", LONG, "Its replacement"),
        Tool::new("find_lines", find_lines)
            .about("List the lines of a text that contain a string, ignoring case.")
            .needs("text", LONG, "The text")
            .needs("find", LONG, "The string to look for"),
        Tool::new("sort_lines", sort_lines)
            .about("Sort the lines of a text by code point, ignoring case.")
            .needs("text", LONG, "The text")
            .takes("unique", Flag, "Drop repeated lines")
            .takes("reverse", Flag, "Sort from last to first"),
        Tool::new("compare", compare)
            .about("Give the edit distance between two short texts, and their similarity from 0 to 1.")
            .needs("a", Text(2000), "The first text")
            .needs("b", Text(2000), "The second text"),
    ];
    let proofread = Prompt {
        name: "proofread",
        description: "Correct a text without changing its voice",
        argument: "text",
        text: "Correct the spelling and grammar of this text. Keep its voice, and list what you changed.",
    };
    Server {
        prompts: vec![proofread],
        ..Server::new("text", "Measures and edits text. Nothing is stored.", tools)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_apostrophe = |c| c == '\'' || c == '’';
    let words = text.split(move |c: char| !c.is_alphanumeric() && !is_apostrophe(c));
    words.map(move |word| word.trim_matches(is_apostrophe)).filter(|word| !word.is_empty())
}

fn count(call: &Call<'_>) -> Outcome {
    let text = call.text("text");
    let (characters, lines) = (text.chars().count(), text.lines().count());
    Ok(json!({ "characters": characters, "words": words(text).count(), "lines": lines }))
}

fn frequencies(call: &Call<'_>) -> Outcome {
    let mut counts = BTreeMap::<String, usize>::new();
    for word in words(call.text("text")) {
        *counts.entry(word.to_lowercase()).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.truncate(if call.has("limit") { call.integer("limit") as usize } else { 10 });
    Ok(json!({ "words": Vec::from_iter(counts.iter().map(|(word, n)| json!({ "word": word, "count": n }))) }))
}

fn change_case(call: &Call<'_>) -> Outcome {
    let lower = call.text("text").to_lowercase();
    let joined = |separator| Vec::from_iter(words(&lower)).join(separator).replace(['\'', '’'], "");
    let capitalise = |word: &str| {
        let mut letters = word.chars();
        letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect::<String>()
    };
    let text = match call.text("case") {
        "upper" => call.text("text").to_uppercase(),
        "title" => lower.split_inclusive(char::is_whitespace).map(capitalise).collect(),
        "snake" => joined("_"),
        "kebab" => joined("-"),
        _ => lower,
    };
    Ok(json!({ "text": text }))
}

fn replace(call: &Call<'_>) -> Outcome {
    let (text, find, with) = (call.text("text"), call.text("find"), call.text("with"));
    if find.is_empty() {
        return Err("`find` must not be empty.".to_owned());
    }
    let count = text.matches(find).count();
    if count.saturating_mul(with.len()) > 10 * MAX_LENGTH {
        return Err("The result would pass a megabyte. Send less text, or a shorter replacement.".to_owned());
    }
    Ok(json!({ "text": text.replace(find, with), "replacements": count }))
}

fn find_lines(call: &Call<'_>) -> Outcome {
    let find = call.text("find").to_lowercase();
    let found = (1..).zip(call.text("text").lines()).filter(|(_, line)| line.to_lowercase().contains(&find));
    Ok(json!({ "lines": Vec::from_iter(found.map(|(n, line)| json!({ "number": n, "text": line }))) }))
}

fn sort_lines(call: &Call<'_>) -> Outcome {
    let mut lines = Vec::from_iter(call.text("text").lines());
    lines.sort_by_cached_key(|line| (line.to_lowercase(), *line));
    if call.flag("unique") {
        lines.dedup();
    }
    if call.flag("reverse") {
        lines.reverse();
    }
    Ok(json!({ "text": lines.join("\n") }))
}

fn compare(call: &Call<'_>) -> Outcome {
    let (a, b) = (call.text("a"), call.text("b"));
    Ok(json!({ "distance": strsim::levenshtein(a, b), "similarity": strsim::normalized_levenshtein(a, b) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_measured() {
        let call = |tool, arguments| server().call(tool, arguments).unwrap();
        let text = "It's café time.\r\nCAFÉ 'time', café";
        assert_eq!(
            call("count", json!({ "text": text })),
            json!({ "characters": 34, "words": 6, "lines": 2 })
        );
        let top = call("word_frequencies", json!({ "text": text, "limit": 1 }));
        assert_eq!(top["words"], json!([{ "word": "café", "count": 3 }]));
        let found = call("find_lines", json!({ "text": text, "find": "IT'S" }));
        assert_eq!(found["lines"], json!([{ "number": 1, "text": "It's café time." }]));
        assert_eq!(call("compare", json!({ "a": "kitten", "b": "sitting" }))["distance"], 3);
    }

    #[test]
    fn text_is_edited() {
        for (tool, arguments, text) in [
            ("change_case", json!({ "text": "Don't STOP, éa", "case": "snake" }), "dont_stop_éa"),
            ("change_case", json!({ "text": "don't STOP, éa", "case": "title" }), "Don't Stop, Éa"),
            ("replace", json!({ "text": "a-b-c", "find": "-", "with": "+" }), "a+b+c"),
            ("sort_lines", json!({ "text": "B\na\nc\na", "unique": true, "reverse": true }), "c\nB\na"),
        ] {
            assert_eq!(server().call(tool, arguments).unwrap()["text"], text);
        }
        let long = "a".repeat(MAX_LENGTH);
        assert!(server().call("replace", json!({ "text": long, "find": "a", "with": long })).is_err());
    }
}

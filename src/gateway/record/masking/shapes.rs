//! Finds the secrets that are known by their form: private keys, providers' keys, random words and card numbers.

use std::ops::Range;

use super::names::{Kind, is_in_name};
use super::runs::{end_of, runs};
use crate::config::Credentials;

const SHORTEST_KEY: usize = 16;
/// Shorter random words are mostly ids, such as those of pods, instances and customers.
const SHORTEST_RANDOM: usize = 20;
const COMMIT_LENGTH: usize = 40;
const STORED_RESULT: &str = "toolcrib://results/";
const BEGIN: &str = "-----BEGIN ";
const DASHES: &str = "-----";

pub fn secrets(text: &str, kind: Kind) -> Vec<Range<usize>> {
    if text.len() < 10 || text.strip_prefix(STORED_RESULT).is_some_and(|id| id.bytes().all(is_in_name)) {
        return Vec::new();
    }
    let mut found: Vec<_> = private_keys(text).chain(cards(text)).collect();
    if kind == Kind::Key && is_generated_key(text) {
        found.push(0..text.len());
    }
    for word in runs(text, |byte| is_in_name(byte) || byte == b'.').filter(|word| word.len() >= SHORTEST_KEY)
    {
        let key = text[word.clone()].trim_end_matches('.');
        if Credentials::is_providers_key(key) {
            found.push(word.start..word.start + key.len());
        }
    }
    if kind != Kind::Id || text.contains("://") || text.contains(char::is_whitespace) {
        let words = runs(text, |byte| is_in_name(byte) || matches!(byte, b'+' | b'/'));
        for word in words.filter(|word| word.len() >= SHORTEST_RANDOM && !follows_id(text, word.start)) {
            let parts = random_parts(&text[word.clone()]);
            found.extend(parts.into_iter().map(|part| word.start + part.start..word.start + part.end));
        }
    }
    found
}

/// Whether the value of a `key` opens something, as a path or a name in a cache does not.
pub fn is_generated_key(value: &str) -> bool {
    value.trim_end_matches('=').bytes().all(is_in_name) && Credentials::looks_generated(value)
}

/// As in `id = '...'` and `sha256:...`.
fn follows_id(text: &str, at: usize) -> bool {
    let before =
        text[text.floor_char_boundary(at.saturating_sub(48))..at].trim_end_matches([' ', '"', '\'', '\\']);
    let label = before.strip_suffix([':', '=']).map(|label| label.trim_end_matches([' ', '"', '\'', '\\']));
    label
        .and_then(|label| label.rsplit([' ', '\n', '?', '&']).next())
        .is_some_and(|name| Kind::of(name) == Kind::Id)
}

/// Base64 has the same signs as a path or a slug, so it is judged as a whole, less the plain words around it.
fn random_parts(word: &str) -> Vec<Range<usize>> {
    let is_plain =
        |part: &Range<usize>| word[part.clone()].bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    let mut parts: Vec<_> = runs(word, |byte| byte.is_ascii_alphanumeric()).skip_while(is_plain).collect();
    while parts.pop_if(|part| is_plain(part)).is_some() {}
    if let [first, .., last] = &parts[..] {
        let whole = first.start..last.end;
        if whole.len() >= 30.max(5 * parts.len()) && is_base64(&word[whole.clone()]) {
            return vec![whole];
        }
    }
    parts.retain(|part| part.len() >= SHORTEST_RANDOM && is_random(&word[part.clone()]));
    parts
}

fn is_random(run: &str) -> bool {
    if run.trim_start_matches("0x").bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return run.len() >= 32
            && run.len() != COMMIT_LENGTH
            && run.contains(char::is_alphabetic)
            && run.contains(char::is_numeric);
    }
    is_base64(run) || pairs(run, |a, b| a.is_ascii_digit() != b.is_ascii_digit()) * 6 >= run.len()
}

/// Whether its case changes often, and little of it reads as the words of `aLongIdentifier` do.
fn is_base64(text: &str) -> bool {
    let words = runs(text, |byte| byte.is_ascii_lowercase()).map(|word| &text[word]);
    let words = words.filter(|word| word.len() >= 3 && word.contains(['a', 'e', 'i', 'o', 'u']));
    let changes =
        pairs(text, |a, b| a.is_ascii_alphanumeric() && !a.is_ascii_uppercase() && b.is_ascii_uppercase());
    changes >= 3 && text.contains(char::is_lowercase) && words.map(str::len).sum::<usize>() * 2 < text.len()
}

fn pairs(text: &str, counts: impl Fn(u8, u8) -> bool) -> usize {
    text.as_bytes().windows(2).filter(|pair| counts(pair[0], pair[1])).count()
}

/// From `BEGIN` to `END`, or over the lines that may be the key's if there is no end.
fn private_keys(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(BEGIN).filter_map(|(start, _)| {
        let label = start + BEGIN.len();
        let block = text[label..].split(BEGIN).next()?;
        let (title, body) = block.split_once(DASHES)?;
        if !title.contains("PRIVATE KEY")
            || title.contains(|letter: char| letter.is_lowercase() || letter == '"')
        {
            return None;
        }
        let rest = match body.split_once("-----END ") {
            Some((_, end)) => end.strip_prefix(title).map_or(end, |end| end.trim_start_matches('-')).len(),
            None => {
                let is_of_key = |line: &&str| {
                    !line.trim().contains(' ') || line.contains("Proc-Type:") || line.contains("DEK-Info:")
                };
                body.len() - body.split_inclusive('\n').take_while(is_of_key).map(str::len).sum::<usize>()
            }
        };
        Some(start..label + block.len() - rest)
    })
}

/// Written in one piece, or in groups of which the first has four digits.
pub fn cards(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, |byte| byte.is_ascii_digit()).filter_map(|first| {
        if !matches!(first.len(), 4 | 13..=19) || text[..first.start].ends_with(char::is_alphanumeric) {
            return None;
        }
        let is_card = |end: usize| {
            !text[end..].starts_with(char::is_alphanumeric) && is_card_number(&text[first.start..end])
        };
        if first.len() > 4 {
            let is_float = text[..first.start]
                .strip_suffix('.')
                .is_some_and(|whole| whole.ends_with(char::is_numeric))
                || text[first.end..].strip_prefix('.').is_some_and(|part| part.starts_with(char::is_numeric));
            return (!is_float && is_card(first.end)).then_some(first.start..first.end);
        }
        let ends = std::iter::successors(Some(first.end), |&end| {
            let gap = text[end..].chars().take(3).take_while(|letter| parts_groups(*letter));
            let start = end + gap.map(char::len_utf8).sum::<usize>();
            let end = end_of(text, start, |byte| byte.is_ascii_digit());
            (1..=6).contains(&(end - start)).then_some(end)
        });
        ends.take(5).skip(2).filter(|end| is_card(*end)).last().map(|end| first.start..end)
    })
}

pub fn parts_groups(letter: char) -> bool {
    matches!(letter, ' ' | '-' | '.' | '\u{a0}' | '\u{2009}' | '\u{202f}')
}

/// By the length and first digits of the large networks' numbers, and by the Luhn check.
fn is_card_number(text: &str) -> bool {
    let digits: Vec<u32> = text.chars().filter_map(|letter| letter.to_digit(10)).collect();
    let weighed = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    matches!(
        (digits.len(), &digits[..]),
        (13, [4, ..])
            | (14, [3, 0 | 6 | 8 | 9, ..])
            | (15, [3, ..])
            | (16, [2, 2..=7, ..] | [3..=6, ..])
            | (19, [6, 2, ..])
    ) && weighed.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

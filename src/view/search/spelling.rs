//! Corrects the typos in a query.

use super::vocabulary::Vocabulary;
use crate::view::text;

/// Later unknown words are left as they are.
const MAX_TRIED: usize = 8;
const MAX_LETTERS: usize = 24;
const MIN_TO_REORDER: usize = 4;
const MIN_TO_ADD: usize = 5;
const MIN_TO_CHANGE: usize = 8;

/// The query with its typos corrected, if it has any.
pub(super) fn correct(vocabulary: Vocabulary, query: &str) -> Option<String> {
    let (mut corrected, mut tried) = (String::new(), 0);
    for chunk in query.split_inclusive(|c: char| !c.is_alphanumeric()) {
        let typed = chunk.trim_end_matches(|c: char| !c.is_alphanumeric());
        let word = typed.to_ascii_lowercase();
        let suspect = tried < MAX_TRIED
            && (MIN_TO_REORDER..=MAX_LETTERS).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_lowercase())
            && text::words(typed).iter().any(|term| vocabulary.find(term).is_none());
        tried += usize::from(suspect);
        let meant = suspect.then(|| meant(vocabulary, &word)).flatten();
        corrected.extend([meant.as_deref().unwrap_or(typed), &chunk[typed.len()..]]);
    }
    (corrected != query).then_some(corrected)
}

fn meant(vocabulary: Vocabulary, word: &str) -> Option<String> {
    let known =
        slips(word).into_iter().filter_map(|slip| Some((vocabulary.find(&text::term(&slip)?)?.rarity, slip)));
    known.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word)
}

fn slips(word: &str) -> Vec<String> {
    let mut slips = Vec::new();
    for at in 1..word.len() {
        let (before, letter, after) = (&word[..at], &word[at..=at], &word[at + 1..]);
        if let Some((next, rest)) = after.split_at_checked(1) {
            slips.push([before, next, letter, rest].concat());
        }
        if before.ends_with(letter) || word.len() >= MIN_TO_CHANGE {
            slips.push([before, after].concat());
        }
        if word.len() >= MIN_TO_ADD {
            slips.extend(('a'..='z').map(|missing| format!("{before}{missing}{letter}{after}")));
        }
    }
    slips
}

//! Corrects the typos in a query.
//!
//! There is no dictionary, so a correct word that no tool has looks like a typo. What keeps `slack` from
//! becoming `stack` is that each kind of slip is undone only in words so long that it seldom gives another
//! word. Each possible correction is looked up, so the work does not grow with the vocabulary.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::vocabulary::Vocabulary;
use crate::view::{synonyms, text};

/// Later unknown words are left as they are.
const MAX_TRIED: usize = 8;
const LETTERS: RangeInclusive<usize> = 3..=24;

/// From the likeliest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Slip {
    /// `comit`
    NotDoubled,
    /// `craete`
    Swapped,
    /// `proccess`
    Doubled,
    /// `screnshot`
    Missing,
    /// `repositery`, `screenshoit`
    Wrong,
}

impl Slip {
    /// The fewest letters of a word in which it is undone: if the rest of the query agrees, and if not.
    fn min_letters(self) -> (usize, usize) {
        match self {
            Self::NotDoubled => (3, 5),
            Self::Swapped => (4, 4),
            Self::Doubled => (5, 5),
            Self::Missing => (5, 7),
            Self::Wrong => (8, 10),
        }
    }
}

/// Whether a lower-case word can be a typo, or the correction of one.
pub(super) fn is_plain(word: &str) -> bool {
    LETTERS.contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// The query with its typos corrected, if it has any.
pub(super) fn correct(vocabulary: Vocabulary, query: &str) -> Option<String> {
    let is_gap = |c: char| !c.is_alphanumeric();
    let terms = LazyCell::new(|| text::words(query));
    let company = LazyCell::new(|| vocabulary.holders_of_any(terms.clone()));
    let agrees = |tool: usize| terms.len() == 1 || company.contains(tool);
    let (mut corrected, mut tried) = (String::new(), 0);
    for chunk in query.split_inclusive(is_gap) {
        let typed = chunk.trim_end_matches(is_gap);
        let word = typed.to_ascii_lowercase();
        let suspect = tried < MAX_TRIED
            && is_plain(&word)
            && text::term(&word)
                .is_some_and(|term| !vocabulary.has(&term) && synonyms::of(&term).next().is_none());
        tried += usize::from(suspect);
        // Tools that speak of a `screenshot` need not speak of `screenshots`.
        let singular = word.strip_suffix('s').filter(|rest| !rest.ends_with('s'));
        let mut forms = [word.as_str()].into_iter().chain(singular).filter(|_| suspect);
        let meant = forms.find_map(|form| meant(vocabulary, form, agrees));
        corrected.extend([meant.as_deref().unwrap_or(typed), &chunk[typed.len()..]]);
    }
    (corrected != query).then_some(corrected)
}

/// The likeliest correction. `agrees` says whether a tool goes with the rest of the query.
fn meant(vocabulary: Vocabulary, word: &str, agrees: impl Fn(usize) -> bool) -> Option<String> {
    let mut corrections = Vec::new();
    undo_slips(word, |slip, candidate| {
        let agreed = vocabulary.spelled(candidate).any(&agrees);
        let count = vocabulary.spelled(candidate).count();
        if agreed || (count > 0 && word.len() >= slip.min_letters().1) {
            corrections.push((!agreed, slip, Reverse(count), candidate.to_owned()));
        }
    });
    corrections.into_iter().min().map(|(.., correction)| correction)
}

/// Hands over each word from which one slip makes this plain one.
fn undo_slips(word: &str, mut each: impl FnMut(Slip, &str)) {
    let mut candidate = String::new();
    let mut offer = |slip: Slip, parts: &[&str]| {
        if word.len() >= slip.min_letters().0 {
            candidate.clear();
            candidate.extend(parts.iter().copied());
            each(slip, &candidate);
        }
    };
    for at in 0..word.len() {
        let (before, letter, after) = (&word[..at], &word[at..=at], &word[at + 1..]);
        if let Some((next, rest)) = after.split_at_checked(1) {
            offer(Slip::Swapped, &[before, next, letter, rest]);
        }
        // The first letter is seldom wrong, and is all that tells many words apart.
        if at == 0 {
            continue;
        }
        offer(Slip::NotDoubled, &[before, letter, letter, after]);
        offer(if before.ends_with(letter) { Slip::Doubled } else { Slip::Wrong }, &[before, after]);
        for other in "abcdefghijklmnopqrstuvwxyz".split_inclusive(|_| true) {
            offer(Slip::Missing, &[before, other, letter, after]);
            offer(Slip::Wrong, &[before, other, after]);
        }
    }
}

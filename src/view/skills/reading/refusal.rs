//! Finds the part of a sentence that says what not to do.

use std::borrow::Cow;

use super::offset;

/// The word before, if one is needed, and the word that starts a refusal.
const STARTS: [(&str, &str); 12] = [
    ("", "never"),
    ("", "don't"),
    ("", "don’t"),
    ("", "avoid"),
    ("", "replaces"),
    ("do", "not"),
    ("must", "not"),
    ("should", "not"),
    ("not", "for"),
    ("instead", "of"),
    ("rather", "than"),
    ("alternative", "to"),
];
/// "Never delete without asking" only sets a condition.
const CONDITIONS: [&str; 5] = ["without", "unless", "before", "until", "forget"];
/// After a comma, a colon or a dash, these go on to say what to do.
const ORDERS: [&str; 9] = ["use", "call", "run", "invoke", "prefer", "always", "but", "just", "instead"];

/// Gives the sentence without its refusal, and the refusal.
pub fn split(sentence: &str) -> (Cow<'_, str>, &str) {
    let is_any = |word: &str, any: &[&str]| any.iter().any(|other| other.eq_ignore_ascii_case(word));
    let (mut start, mut previous) = (None, &sentence[..0]);
    let words = sentence.split(|c: char| !c.is_ascii_alphanumeric() && !"'’_".contains(c));
    for word in words.filter(|word| !word.is_empty()) {
        let at = offset(sentence, word);
        let opens_a_clause = || {
            let gap = &sentence[offset(sentence, previous) + previous.len()..at];
            gap.contains([',', ':', '—', '–', '(', '|', '→']) || gap.contains("- ")
        };
        let starts = |(before, own): &(&str, &str)| {
            is_any(word, &[own]) && (before.is_empty() || is_any(previous, &[before]))
        };
        match start {
            None if STARTS.iter().any(starts) => start = Some(at),
            Some(_) if is_any(word, &CONDITIONS) => start = None,
            Some(start) if is_any(word, &ORDERS) && opens_a_clause() => {
                return ([&sentence[..start], &sentence[at..]].concat().into(), &sentence[start..at]);
            }
            _ => {}
        }
        previous = word;
    }
    let (wanted, refused) = sentence.split_at(start.unwrap_or(sentence.len()));
    (wanted.into(), refused)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_ends_where_the_sentence_says_what_to_do() {
        for (sentence, refused) in [
            ("Read it, and never call `a`, `b` or `c`", "never call `a`, `b` or `c`"),
            ("Do not guess: call `a`", "not guess: "),
            ("Instead of `a`, use `b`", "of `a`, "),
            ("Never delete a file without asking", ""),
            ("Don’t forget to call `a`", ""),
            ("Call `avoid_tolls`", ""),
        ] {
            assert_eq!(super::split(sentence).1, refused, "{sentence}");
        }
    }
}

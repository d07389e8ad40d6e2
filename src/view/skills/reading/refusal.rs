//! Finds what a skill says not to do.

use std::borrow::Cow;

use super::{is_among, offset, plain_words};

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
const CONDITIONS: &str = "without unless before until forget";
/// After a comma, a colon or a dash, these go on to say what to do.
const ORDERS: &str = "use call run invoke prefer always but just instead";

/// An outright ban has a word of the first kind, and otherwise only names and words of the second.
const BANNING: &str = "never not don avoid forbidden prohibited banned disallowed instead rather";
const BAN_FILLERS: &str = "a all allowed also and any are be call called calling circumstances directly do ever \
    following invoke is it may mcp must nor of or run should t than the them these they this to tool tools under \
    use used using you";

/// Whether the text forbids its names outright. "Never call `write_file` twice" only says how to call it.
pub fn is_ban(text: &str) -> bool {
    let unquoted = text.split('`').step_by(2).flat_map(str::split_whitespace);
    let mut words = unquoted.filter(|word| !word.trim_matches('_').contains('_')).flat_map(plain_words);
    let mut bans = false;
    words.all(|word| {
        bans |= is_among(word, BANNING);
        is_among(word, BANNING) || is_among(word, BAN_FILLERS)
    }) && bans
}

/// Whether a sentence says that the skill changes nothing.
pub fn forbids_changes(sentence: &str) -> bool {
    let lower = sentence.to_ascii_lowercase();
    let words: Vec<&str> = plain_words(&lower).collect();
    let changes = |word: &str| matches!(word, "change" | "modify" | "edit" | "write" | "touch" | "alter");
    words.contains(&"readonly")
        || words.windows(2).any(|pair| {
            pair == ["read", "only"] && !lower.contains("read only the")
                || changes(pair[0]) && pair[1] == "nothing"
        })
        || words
            .windows(3)
            .any(|run| matches!(run[0], "not" | "t" | "never") && changes(run[1]) && run[2] == "anything")
}

/// Gives the sentence without its refusal, and the refusal.
pub fn split(sentence: &str) -> (Cow<'_, str>, &str) {
    let (mut start, mut previous, mut in_premise) = (None, &sentence[..0], false);
    let words = sentence.split(|c: char| !c.is_ascii_alphanumeric() && !"'’_".contains(c));
    for word in words.filter(|word| !word.is_empty()) {
        let at = offset(sentence, word);
        let opens_a_clause = || {
            let gap = &sentence[offset(sentence, previous) + previous.len()..at];
            gap.contains([',', ':', '—', '–', '(', '|', '→']) || gap.contains("- ")
        };
        let starts = |(before, own): &(&str, &str)| {
            word.eq_ignore_ascii_case(own) && (before.is_empty() || previous.eq_ignore_ascii_case(before))
        };
        // "If you do not need it" and "to avoid a clash" refuse nothing.
        in_premise = is_among(word, "if when")
            || in_premise && !opens_a_clause()
            || is_among(previous, "to") && is_among(word, "avoid");
        match start {
            None if !in_premise && STARTS.iter().any(starts) => start = Some(at),
            Some(_) if is_among(word, CONDITIONS) => start = None,
            Some(start) if is_among(word, ORDERS) && opens_a_clause() => {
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
            ("If you don't need it, remove it", ""),
            ("When done, never call `a`", "never call `a`"),
            ("Call `avoid_tolls`", ""),
        ] {
            assert_eq!(super::split(sentence).1, refused, "{sentence}");
        }
    }
}

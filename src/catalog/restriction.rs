//! Patterns that take something away. Where a pattern that grants misses, a call is refused and somebody notices.
//! Where one of these misses, nothing fails, so they ignore letter case and know a typo when they see one.

use wildmatch::WildMatch;

/// In a shorter name, one changed letter makes another word: `ls` and `ln`.
const SHORTEST_WITH_TYPOS: usize = 3;

pub struct Restriction {
    text: String,
    /// Absent for an ASCII name with no wildcard, which is far cheaper to compare.
    pattern: Option<WildMatch>,
}

/// A restriction that matches nothing as it is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Miss {
    pub written: String,
    /// The names that it resembles, and restricts instead.
    pub meant: Vec<String>,
}

impl Restriction {
    pub fn new(text: &str) -> Self {
        let is_plain = text.is_ascii() && !has_wildcard(text);
        Self { text: text.to_owned(), pattern: (!is_plain).then(|| WildMatch::new_case_insensitive(text)) }
    }

    pub fn matches(&self, name: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(name),
            None => self.text.eq_ignore_ascii_case(name),
        }
    }

    /// Only an exact name has typos. Nobody can tell what `*delte*` was meant to match.
    pub fn is_typo_of(&self, name: &str) -> bool {
        !has_wildcard(&self.text) && is_typo(&self.text, name)
    }
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Whether two names are the same but for letter case, punctuation and at most one slip: a letter that is added,
/// dropped, replaced, or swapped with the next. It allocates nothing, and gives up at the second difference.
pub fn is_typo(a: &str, b: &str) -> bool {
    let (mut left, mut right) = (letters(a), letters(b));
    let (x, y) = loop {
        match (left.next(), right.next()) {
            (None, None) => return letters(a).next().is_some(),
            (x, y) if x != y => break (x, y),
            _ => {}
        }
    };
    let is_added = left.clone().eq(y.into_iter().chain(right.clone()));
    let is_dropped = right.clone().eq(x.into_iter().chain(left.clone()));
    // `v1` and `v2`, or `get` and `set`, are different things.
    let is_another_word = match (x, y) {
        (Some('0'..='9'), Some('0'..='9')) => true,
        (Some('g'), Some('s')) | (Some('s'), Some('g')) => left.clone().take(2).eq(['e', 't']),
        _ => false,
    };
    let is_replaced = !is_another_word && left.clone().eq(right.clone());
    let is_swapped = left.next() == y && right.next() == x && left.eq(right);
    (is_added || is_dropped || is_replaced || is_swapped) && has_room_for_slip(a, b)
}

/// A prefix lends no length to the name after it.
fn has_room_for_slip(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|name| letters(name.rsplit("__").next().unwrap_or(name)));
    a.clone().count().max(b.clone().count()) >= SHORTEST_WITH_TYPOS || a.eq(b)
}

fn letters(name: &str) -> impl Iterator<Item = char> + Clone {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn slips_are_typos_and_other_words_are_not() {
        let typos = [
            ("ops__delte_db", "ops__delete_db"),
            ("ops_delete-db ", "ops__DeleteDB"),
            ("osp__ls", "ops__ls"),
            ("evn", "env"),
            ("LÖSCHN", "löschen"),
        ];
        let others = [
            ("ops__ln", "ops__ls"),
            ("kv__set_key", "kv__get_key"),
            ("deploy_v1", "deploy_v2"),
            ("lock_user", "unlock_user"),
            ("-", "_"),
        ];
        for (pairs, expected) in [(typos, true), (others, false)] {
            for (a, b) in pairs {
                assert_eq!([is_typo(a, b), is_typo(b, a)], [expected; 2], "{a} and {b}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4000, ..Default::default() })]

        #[test]
        fn a_typo_is_one_edit(a in "[abc]{3,5}", b in "[abc]{0,5}") {
            prop_assert_eq!(is_typo(&a, &b), strsim::osa_distance(&a, &b) <= 1);
        }

        #[test]
        fn a_restriction_matches_all_that_a_grant_would(text in "[aAé*?]{0,4}", name in "[aAéÉ]{0,4}") {
            let is_restricted = Restriction::new(&text).matches(&name);
            prop_assert!(is_restricted || !WildMatch::new(&text).matches(&name));
            prop_assert_eq!(is_restricted, Restriction::new(&text.to_uppercase()).matches(&name));
        }
    }
}

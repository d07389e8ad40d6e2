//! Judges whether any tool fits a query well. A ranking always has a first place, even when none does.

use super::query::Clause;
use super::vocabulary::Vocabulary;

/// A share of the query, as in [`super::Hit::coverage`]. A tool that matches less does not fit.
const LITTLE: f32 = 0.3;
/// A word with a greater share is essential, unless some tool matches most of the query without it.
const ESSENTIAL: f32 = 0.33;
/// What counts as most of a short query, and of a longer one, which often holds the call's arguments too.
const MOST_OF_SHORT: f32 = 0.7;
const MOST_OF_LONG: f32 = 0.6;
const SHORT_WORDS: usize = 3;
/// A tool that matches this share fits, whatever the model makes of it, unless a word is missing.
const NEARLY_ALL: f32 = 0.9;
/// The nearness in meaning at which a tool fits,
const NEAR: f32 = 0.3;
/// and that at which it fits although an essential word is missing.
const VERY_NEAR: f32 = 0.55;
const MAX_WORDS_NAMED: usize = 5;

/// If no tool fits well, the words of the query that no tool is about, which may be none.
///
/// `coverage` is the best of any tool, and `nearness` is known only with a model.
pub(super) fn weakness(
    vocabulary: Vocabulary,
    clauses: &[Clause],
    coverage: f32,
    nearness: Option<f32>,
) -> Option<Vec<String>> {
    let words = clauses.iter().filter(|clause| clause.asked > 0.0);
    let asked: f32 = words.clone().map(|clause| clause.asked).sum();
    // A tool that can "notify you by email or Slack" is not a Slack tool.
    let most = if words.clone().count() <= SHORT_WORDS { MOST_OF_SHORT } else { MOST_OF_LONG };
    let is_unknown = |clause: &Clause| {
        !clause.terms.iter().chain(&clause.synonyms).any(|(term, _)| vocabulary.is_prominent(*term))
    };
    // That no tool says "send" is no sign that a product is missing.
    let subjects = words.filter(|clause| !clause.is_common_verb);
    let has_no_subject = subjects.clone().next().is_some() && subjects.clone().all(is_unknown);
    let is_missed =
        |clause: &Clause| has_no_subject || clause.asked > ESSENTIAL * asked && is_unknown(clause);
    let misses_a_word = has_no_subject || coverage < most && subjects.clone().any(is_missed);
    let weak = match nearness {
        Some(nearness) if misses_a_word => nearness < VERY_NEAR,
        Some(nearness) => coverage < NEARLY_ALL && nearness < NEAR,
        None => misses_a_word || coverage < LITTLE,
    };
    let unknown =
        subjects.filter(|clause| clause.terms.is_empty() && clause.synonyms.is_empty() || is_missed(clause));
    weak.then(|| unknown.map(|clause| clause.word.clone()).take(MAX_WORDS_NAMED).collect())
}

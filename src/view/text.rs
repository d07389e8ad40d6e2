//! Turns names and prose into terms that can be compared.
//!
//! Identifiers are split, English words are stemmed, and scripts without spaces become overlapping
//! pairs of characters, which needs no dictionary.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use icu_normalizer::ComposingNormalizerBorrowed;
use rust_stemmers::{Algorithm, Stemmer};

/// Longer runs are hashes or encoded data.
const MAX_WORD_BYTES: usize = 64;
/// A thread's cache of stems is emptied when it holds this many spellings.
const MAX_CACHED: usize = 1 << 16;

const STOP_WORDS: &str = "a about above after again all also am an and any are as at be because been \
    before being below between both but by can could did do does doing during each etc for from had has \
    have having he her here him his how i if in into is it its itself just may me might more most must my \
    no nor not of on once only or other our own per please same shall she should so some such than that \
    the their them then there these they this those through to too until us very via was we were what \
    when where whether which while who whom whose why will with within without would you your";

/// The terms of a text in order, without stop words.
pub fn words(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    scan(text, |piece, kind| {
        if kind != Piece::Whole {
            terms.extend(term(piece));
        }
    });
    terms
}

/// How a piece of text was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Piece {
    Word,
    /// A mixed-case word such as `GitHub`, which people also write as one. Its parts follow.
    Whole,
    Part,
    /// Neighbouring characters of a script without spaces, or one that stands alone.
    Pair,
}

/// Hands over each piece of a text in lower case.
pub(super) fn scan(text: &str, mut each: impl FnMut(&str, Piece)) {
    let text =
        if text.is_ascii() { text.into() } else { ComposingNormalizerBorrowed::new_nfkc().normalize(text) };
    let mut lower = String::new();
    let mut emit = |piece: &str, kind| {
        if piece.len() <= MAX_WORD_BYTES {
            lower.clear();
            if piece.is_ascii() {
                lower.push_str(piece);
                lower.make_ascii_lowercase();
            } else {
                lower.extend(piece.chars().flat_map(char::to_lowercase));
            }
            each(&lower, kind);
        }
    };
    for mut rest in text.split(|c: char| !c.is_alphanumeric()) {
        // Most words are of one piece.
        if rest.bytes().skip(1).all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) && !rest.is_empty()
        {
            emit(rest, Piece::Word);
            continue;
        }
        while !rest.is_empty() {
            let unspaced = rest.starts_with(is_unspaced);
            let (run, tail) = rest.split_at(rest.find(|c| is_unspaced(c) != unspaced).unwrap_or(rest.len()));
            if unspaced {
                split_pairs(run, &mut emit);
            } else {
                split_case(run, &mut emit);
            }
            rest = tail;
        }
    }
}

/// The term for a lower-case piece, unless it says nothing.
pub(super) fn term(piece: &str) -> Option<String> {
    static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.split(' ').collect());
    (piece.len() > 1 && !STOP.contains(piece))
        .then(|| Stemmer::create(Algorithm::English).stem(piece).into_owned())
}

/// [`term`], for long texts. It stems each spelling once, since stemming costs more than all the rest of reading.
pub(super) fn cached_term(piece: &str) -> Option<Rc<str>> {
    thread_local! {
        static CACHE: RefCell<HashMap<Box<str>, Option<Rc<str>>>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.get(piece) {
            return known.clone();
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.entry(piece.into()).or_insert(term(piece).map(Rc::from)).clone()
    })
}

/// The opening sentence of a description, which says what the tool does.
pub(super) fn first_sentence(text: &str) -> &str {
    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let line = text.split(['\n', '\r', '。']).next().unwrap_or_default();
    line.split(". ").next().unwrap_or_default().trim_end_matches(['.', ' '])
}

/// At most the first `bytes` of a text.
pub(super) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Thai, Lao, kana, Han and Hangul, whose words are not set apart or carry particles.
pub(super) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{323af}')
}

fn split_pairs(run: &str, emit: &mut impl FnMut(&str, Piece)) {
    if run.chars().nth(1).is_none() {
        return emit(run, Piece::Pair);
    }
    for ((start, _), (second, c)) in run.char_indices().zip(run.char_indices().skip(1)) {
        emit(&run[start..second + c.len_utf8()], Piece::Pair);
    }
}

fn split_case(run: &str, emit: &mut impl FnMut(&str, Piece)) {
    let mut start = 0;
    for ((_, before), (at, c)) in run.char_indices().zip(run.char_indices().skip(1)) {
        if c.is_uppercase() && (!before.is_uppercase() || starts_word(&run[at + c.len_utf8()..])) {
            if start == 0 {
                emit(run, Piece::Whole);
            }
            emit(singular_acronym(&run[start..at]), Piece::Part);
            start = at;
        }
    }
    emit(singular_acronym(&run[start..]), if start == 0 { Piece::Word } else { Piece::Part });
}

/// Whether the capital before `rest` opens a word, as in `HTTPServer` and unlike `URLs` or `IPv6`.
fn starts_word(rest: &str) -> bool {
    rest.chars().take(2).filter(|c| c.is_lowercase()).count() == 2
}

/// The stemmer leaves the `s` on a word without vowels, such as `PRs`.
fn singular_acronym(word: &str) -> &str {
    word.strip_suffix('s')
        .filter(|w| w.len() > 1 && w.bytes().all(|b| b.is_ascii_uppercase()))
        .unwrap_or(word)
}

/// Numbers terms in order of appearance.
#[derive(Debug, Default)]
pub(super) struct Lexicon(HashMap<Rc<str>, usize>);

impl Lexicon {
    /// The number of a piece's term.
    pub fn number(&mut self, piece: &str) -> Option<usize> {
        let next = self.0.len();
        Some(*self.0.entry(cached_term(piece)?).or_insert(next))
    }

    /// [`words`], as numbers.
    pub fn numbers(&mut self, text: &str) -> Vec<usize> {
        let mut numbers = Vec::new();
        scan(text, |piece, kind| {
            if kind != Piece::Whole {
                numbers.extend(self.number(piece));
            }
        });
        numbers
    }

    pub fn into_terms(self) -> impl Iterator<Item = (Rc<str>, usize)> {
        self.0.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_in_every_style_give_the_same_terms() {
        for name in ["list_pull_requests", "listPullRequests", "List-Pull-Request", "LIST.PULL.REQUESTS"] {
            assert_eq!(words(name), ["list", "pull", "request"], "{name}");
        }
    }

    #[test]
    fn acronyms_and_digits_stay_whole() {
        assert_eq!(words("getHTTPServer"), ["get", "http", "server"]);
        assert_eq!(words("URLs PRs IPv6 s3Bucket"), ["url", "pr", "ipv6", "s3", "bucket"]);
    }

    #[test]
    fn word_forms_meet_and_stop_words_go() {
        assert_eq!(words("Creating the user's repositories"), words("create user repository"));
    }

    #[test]
    fn chinese_becomes_pairs_even_against_latin_text() {
        assert_eq!(words("查询天气API，票"), ["查询", "询天", "天气", "api", "票"]);
    }

    #[test]
    fn unicode_spellings_of_one_word_meet() {
        assert_eq!(words("\u{feff}ＰＤＦ Cafe\u{301}\r\n"), words("pdf café"));
    }

    #[test]
    fn the_first_sentence_skips_decoration_and_survives_file_names() {
        assert_eq!(first_sentence("\r\n## Read config.toml now. Then stop."), "Read config.toml now");
        assert_eq!(first_sentence("查询天气。其他"), "查询天气");
    }

    #[test]
    fn encoded_data_is_dropped() {
        assert_eq!(words(&format!("token {}", "f".repeat(200))), ["token"]);
    }
}

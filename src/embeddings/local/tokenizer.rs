//! BERT's WordPiece tokenizer, as a `tokenizer.json` describes it.
//!
//! This joins rten-text's stages itself. That crate's `Tokenizer` cannot be shared between threads, and panics on
//! a short text that splits into many pieces.

use std::collections::HashMap;

use rten_text::TokenId;
use rten_text::models::{Model as _, WordPiece};
use rten_text::normalizers::{self, BertOptions, Normalizer as _};
use rten_text::pre_tokenizers::{self, PreTokenizer as _};
use serde::Deserialize;

/// The rest of a longer text is ignored.
const MAX_TOKENS: usize = 128;

pub(super) struct Tokenizer {
    normalizer: normalizers::Bert,
    pieces: WordPiece,
    start: TokenId,
    end: TokenId,
    unknown: TokenId,
}

#[derive(Deserialize)]
struct Written {
    normalizer: Normalizer,
    model: Vocabulary,
}

#[derive(Deserialize)]
struct Normalizer {
    lowercase: bool,
    strip_accents: Option<bool>,
}

#[derive(Deserialize)]
struct Vocabulary {
    vocab: HashMap<String, TokenId>,
}

impl Tokenizer {
    pub fn from_json(text: &str) -> Result<Self, String> {
        let unfit = |why: String| format!("it is not the WordPiece tokenizer of a BERT model: {why}");
        let Written { normalizer: Normalizer { lowercase, strip_accents }, model } =
            serde_json::from_str(text).map_err(|error| unfit(error.to_string()))?;
        let pieces = WordPiece::from_vocab(model.vocab, Default::default());
        let id = |token| pieces.get_token_id(token).ok_or_else(|| unfit(format!("it has no {token}")));
        let strip_accents = strip_accents.unwrap_or(lowercase);
        Ok(Self {
            normalizer: normalizers::Bert::new(BertOptions { lowercase, strip_accents }),
            start: id("[CLS]")?,
            end: id("[SEP]")?,
            unknown: id("[UNK]")?,
            pieces,
        })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<TokenId>, Box<dyn std::error::Error>> {
        let (text, _) = self.normalizer.normalize(&clean(text))?;
        let mut tokens = vec![self.start];
        for word in pre_tokenizers::Bert::new().pre_tokenize(&text)? {
            match self.pieces.encode(word)? {
                pieces if pieces.contains(&self.unknown) => tokens.push(self.unknown),
                pieces => tokens.extend(pieces),
            }
            if tokens.len() >= MAX_TOKENS {
                break;
            }
        }
        tokens.truncate(MAX_TOKENS - 1);
        tokens.push(self.end);
        Ok(tokens)
    }
}

/// Drops invisible characters and makes each Chinese character a word, which rten-text's normalizer does not.
fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' => {
                cleaned.extend([' ', letter, ' ']);
            }
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{feff}' | '\u{fffd}' => {}
            _ if letter.is_control() && !letter.is_whitespace() => {}
            _ => cleaned.push(letter),
        }
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use super::*;

    const VOCABULARY: [&str; 9] = ["[CLS]", "[SEP]", "[UNK]", "cafe", "a", "##a", "_", "文", "件"];

    fn pieces(text: &str) -> Vec<&'static str> {
        let vocab: HashMap<_, _> = VOCABULARY.into_iter().zip(0..).collect();
        let written = serde_json::json!({ "normalizer": { "lowercase": true }, "model": { "vocab": vocab } });
        let tokens = Tokenizer::from_json(&written.to_string()).unwrap().encode(text).unwrap();
        tokens.into_iter().map(|token| VOCABULARY[token as usize]).collect()
    }

    #[test]
    fn text_splits_as_bert_splits_it() {
        let split = pieces("\u{feff}CAFÉ_aaa\r\n文件 aaz").join(" ");
        assert_eq!(split, "[CLS] cafe _ a ##a ##a 文 件 [UNK] [SEP]");
    }

    #[test]
    fn any_text_gives_a_bounded_sequence() {
        let mut random = fastrand::Rng::with_seed(1);
        let common: Vec<char> = "aaaaaA _文İ\u{301}\0".chars().collect();
        for length in 0..400 {
            let letter =
                |_| if random.u8(..) < 32 { random.char(..) } else { common[random.usize(..common.len())] };
            let pieces = pieces(&(0..length).map(letter).collect::<String>());
            assert!(pieces.len() <= MAX_TOKENS && pieces[0] == "[CLS]" && pieces.ends_with(&["[SEP]"]));
        }
    }
}

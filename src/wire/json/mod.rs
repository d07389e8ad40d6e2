//! JSON that is checked once and then read in place.
//!
//! Nothing here makes a typed copy, so unknown fields, key order and long numbers survive.

pub mod canonical;
mod edits;
mod mend;
mod scan;
mod string;
mod value;

use bytes::Bytes;

pub use edits::Edits;
pub use mend::{mend, read_mended};
use scan::{Entry, Scanner};
pub use scan::{MAX_DEPTH, SyntaxError};
pub use value::{Mark, Member, Val};

/// Valid JSON on one line, as event streams and stdio need it.
#[derive(Debug, Clone, Default)]
pub struct Json {
    text: Bytes,
    tape: Vec<Entry>,
    saw_uri: bool,
}

impl Json {
    pub fn parse(text: Bytes) -> Result<Self, SyntaxError> {
        Self::parse_pausing(text, || {})
    }

    /// Calls `pause` now and then in a long text.
    pub fn parse_pausing(mut text: Bytes, pause: fn()) -> Result<Self, SyntaxError> {
        let trimmed = trim(&text);
        if trimmed.len() != text.len() {
            text = text.slice_ref(trimmed);
        }
        u32::try_from(text.len()).map_err(|_| SyntaxError::TooLong)?;
        simdutf8::basic::from_utf8(&text).map_err(|_| SyntaxError::NotUtf8)?;

        let Scanner { tape, saw_line_break, saw_uri, .. } = Scanner::document(&text, pause)?;
        if saw_line_break {
            // In valid JSON a raw line break is only ever white space.
            text = text.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }).collect();
        }
        Ok(Self { text, tape, saw_uri })
    }

    pub fn root(&self) -> Val<'_> {
        Val::root(&self.text, &self.tape)
    }

    pub fn text(&self) -> &Bytes {
        &self.text
    }

    /// False only if no key is `uri`, which spares most results a search for links.
    pub fn may_hold_uri(&self) -> bool {
        self.saw_uri
    }
}

/// Without a byte-order mark or surrounding white space.
fn trim(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii()
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

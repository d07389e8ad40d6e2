//! One validating pass over JSON text, which notes where the outer members lie.

use std::fmt;

use super::string::{self, Blocks};

pub const MAX_DEPTH: usize = 512;

/// About a tenth of a millisecond of scanning.
const STRETCH: usize = 512 << 10;

/// The envelope, `params` or `result`, and `_meta` or `arguments`.
pub(super) const INDEXED_DEPTH: u8 = 3;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// An object's member. Its own members follow it on the tape.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    /// With its quotes.
    pub key: Span,
    pub key_escaped: bool,
    pub value: Span,
    /// Whether the value is a string with no escape.
    pub plain: bool,
    /// How many levels of objects the tape covers from the value down.
    pub indexed: u8,
    pub descendants: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SyntaxError {
    NotUtf8,
    TooDeep,
    TooLong,
    Unexpected { offset: usize },
    Unfinished,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotUtf8 => f.write_str("the text is not UTF-8"),
            Self::TooDeep => write!(f, "the JSON is nested too deeply: the limit is {MAX_DEPTH} levels"),
            Self::TooLong => f.write_str("the JSON is longer than 4 GiB"),
            Self::Unexpected { offset } => write!(f, "the JSON is invalid at byte {offset}"),
            Self::Unfinished => f.write_str("the JSON ends too early"),
        }
    }
}

impl std::error::Error for SyntaxError {}

/// Each method takes an offset and returns the offset after what it passed, which keeps offsets in registers. On a
/// fault it returns `None`, and leaves the reason in `fault`.
pub(super) struct Scanner<'a> {
    text: &'a [u8],
    pub tape: Vec<Entry>,
    pub saw_line_break: bool,
    pub saw_uri: bool,
    fault: SyntaxError,
    /// Called after every [`STRETCH`] bytes.
    pause: fn(),
    pause_at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self {
            text,
            tape: Vec::new(),
            saw_line_break: false,
            saw_uri: false,
            fault: SyntaxError::Unfinished,
            pause: || {},
            pause_at: usize::MAX,
        }
    }

    /// Scans a whole document.
    pub fn document(text: &'a [u8], pause: fn()) -> Result<Self, SyntaxError> {
        let mut scanner = Self { pause, pause_at: STRETCH, tape: Vec::with_capacity(32), ..Self::new(text) };
        let (value, _) = scanner.value(0, 0, INDEXED_DEPTH).ok_or(scanner.fault)?;
        match scanner.token(value.end as usize) {
            (_, offset) if offset < text.len() => Err(SyntaxError::Unexpected { offset }),
            _ => Ok(scanner),
        }
    }

    /// Passes one value, and says whether it is a string with no escape. The members of its outer `levels` of objects
    /// go on the tape.
    #[inline(always)]
    pub fn value(&mut self, at: usize, depth: usize, levels: u8) -> Option<(Span, bool)> {
        let (first, start) = self.token(at);
        let (end, plain) = match first {
            b'"' => self.string(start)?,
            b'{' => (self.object(start, depth, levels)?, false),
            _ => (self.other(first, start, depth)?, false),
        };
        Some((Span::new(start, end), plain))
    }

    /// Passes a key and its colon, and says whether the key has no escape.
    #[inline(always)]
    pub fn key(&mut self, at: usize) -> Option<(Span, bool, usize)> {
        let start = self.expect(b'"', at)? - 1;
        let (end, plain) = self.string(start)?;
        if !plain || (end - start == 5 && self.text.get(start..end) == Some(b"\"uri\"")) {
            self.saw_uri = true;
        }
        Some((Span::new(start, end), plain, self.expect(b':', end)?))
    }

    /// Passes the comma that follows an item or a member, if there is one.
    pub fn comma(&mut self, at: usize) -> usize {
        let (byte, at) = self.token(at);
        at + usize::from(byte == b',')
    }

    /// The next byte that is not white space, and its offset. Past the end it is zero, which starts nothing.
    #[inline(always)]
    fn token(&mut self, mut at: usize) -> (u8, usize) {
        loop {
            match self.byte(at) {
                byte @ b'!'.. => return (byte, at),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.saw_line_break = true,
                byte => return (byte, at),
            }
            at += 1;
        }
    }

    #[inline(always)]
    fn expect(&mut self, wanted: u8, at: usize) -> Option<usize> {
        if self.byte(at) == wanted {
            return Some(at + 1);
        }
        let (byte, at) = self.token(at);
        if byte == wanted { Some(at + 1) } else { self.unexpected(at) }
    }

    #[inline(never)]
    fn object(&mut self, start: usize, depth: usize, levels: u8) -> Option<usize> {
        let (first, mut at) = self.open(start, depth)?;
        if first == b'}' {
            return Some(at + 1);
        }
        let indexed = levels.saturating_sub(1);
        loop {
            self.reach(at);
            let (key, key_plain, colon) = self.key(at)?;
            let slot = self.tape.len();
            if levels > 0 {
                self.tape.push(Entry { key, key_escaped: !key_plain, indexed, ..Entry::default() });
            }
            let (value, plain) = self.value(colon, depth + 1, indexed)?;
            if let Some([entry, descendants @ ..]) = self.tape.get_mut(slot..) {
                (entry.value, entry.plain, entry.descendants) = (value, plain, descendants.len() as u32);
            }
            at = match self.token(value.end as usize) {
                (b',', comma) => comma + 1,
                (_, end) => return self.expect(b'}', end),
            };
        }
    }

    #[inline(never)]
    fn array(&mut self, start: usize, depth: usize) -> Option<usize> {
        let (first, mut at) = self.open(start, depth)?;
        if first == b']' {
            return Some(at + 1);
        }
        loop {
            self.reach(at);
            let (item, _) = self.value(at, depth + 1, 0)?;
            at = match self.token(item.end as usize) {
                (b',', comma) => comma + 1,
                (_, end) => return self.expect(b']', end),
            };
        }
    }

    /// Passes an opening bracket, and gives the token after it.
    #[inline(always)]
    fn open(&mut self, at: usize, depth: usize) -> Option<(u8, usize)> {
        if depth >= MAX_DEPTH {
            self.fault = SyntaxError::TooDeep;
            return None;
        }
        Some(self.token(at + 1))
    }

    /// Passes a value that is neither a string nor an object.
    #[inline(never)]
    fn other(&mut self, first: u8, at: usize, depth: usize) -> Option<usize> {
        match first {
            b'[' => self.array(at, depth),
            b't' => self.word(at, b"true"),
            b'f' => self.word(at, b"false"),
            b'n' => self.word(at, b"null"),
            _ => self.number(at),
        }
    }

    /// Passes a string, and says whether it has no escape.
    #[inline(always)]
    fn string(&mut self, start: usize) -> Option<(usize, bool)> {
        let mut at = start + 1;
        loop {
            match string::first_special(self.text, at) {
                Some(quote) if self.byte(quote) == b'"' => return Some((quote + 1, true)),
                Some(special) => return Some((self.escaped_string(special)?, false)),
                None => at += string::LANE,
            }
            self.reach(at);
        }
    }

    /// Passes the rest of a string, from its first backslash. Most of a large message is spent here.
    #[inline(never)]
    fn escaped_string(&mut self, mut at: usize) -> Option<usize> {
        let (text, mut blocks) = (self.text, Blocks::default());
        loop {
            if let Some(stop) = blocks.stop(text, at) {
                return if self.byte(stop) == b'"' { Some(stop + 1) } else { self.unexpected(stop) };
            }
            at += string::BLOCK;
            self.reach(at);
        }
    }

    #[inline(always)]
    fn word(&mut self, at: usize, word: &[u8]) -> Option<usize> {
        let end = at + word.len();
        if self.text.get(at..end) == Some(word) { Some(end) } else { self.unexpected(at) }
    }

    fn number(&mut self, mut at: usize) -> Option<usize> {
        at += usize::from(self.byte(at) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Some(at)
    }

    #[inline(always)]
    fn digits(&mut self, start: usize) -> Option<usize> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at > start { Some(at) } else { self.unexpected(at) }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn reach(&mut self, at: usize) {
        if at >= self.pause_at {
            std::hint::cold_path();
            self.pause_at = at + STRETCH;
            (self.pause)();
        }
    }

    #[cold]
    fn unexpected(&mut self, offset: usize) -> Option<usize> {
        if offset < self.text.len() {
            self.fault = SyntaxError::Unexpected { offset };
        }
        None
    }
}

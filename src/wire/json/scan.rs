//! One validating pass over JSON text, which notes where the outer members lie.

use std::fmt;

use wide::u8x32;

pub const MAX_DEPTH: usize = 512;

/// About a fifth of a millisecond of scanning.
const STRETCH: usize = 512 << 10;

/// The envelope, `params` or `result`, and `_meta` or `arguments`.
pub(super) const INDEXED_DEPTH: usize = 3;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

/// An object's member. Its own members follow it on the tape.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Entry {
    /// With its quotes.
    pub key: Span,
    pub key_escaped: bool,
    pub value: Span,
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

pub(super) struct Scanner<'a> {
    text: &'a [u8],
    pub at: usize,
    pub tape: Vec<Entry>,
    pub saw_line_break: bool,
    pub saw_uri: bool,
    /// Called after every [`STRETCH`] bytes.
    pause: fn(),
    pause_at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self {
            text,
            at,
            tape: Vec::new(),
            saw_line_break: false,
            saw_uri: false,
            pause: || {},
            pause_at: usize::MAX,
        }
    }

    pub fn pausing(text: &'a [u8], pause: fn()) -> Self {
        Self { pause, pause_at: STRETCH, ..Self::new(text, 0) }
    }

    /// Passes one value. With `index`, the members of its outer objects go on the tape.
    #[inline(always)]
    pub fn value(&mut self, depth: usize, index: bool) -> Result<Span, SyntaxError> {
        let first = self.peek();
        let start = self.at;
        if first == Some(b'"') { self.string().map(drop) } else { self.other(first, depth, index) }?;
        Ok(self.since(start))
    }

    /// Kept apart, so that a string is passed with no call.
    #[inline(never)]
    fn other(&mut self, first: Option<u8>, depth: usize, index: bool) -> Result<(), SyntaxError> {
        self.reach(self.at);
        match first {
            Some(b'{' | b'[') if depth >= MAX_DEPTH => Err(SyntaxError::TooDeep),
            Some(b'{') => self.object(depth, index && depth < INDEXED_DEPTH),
            Some(b'[') => self.array(depth),
            Some(b't') => self.word(b"true"),
            Some(b'f') => self.word(b"false"),
            Some(b'n') => self.word(b"null"),
            _ => self.number(),
        }
    }

    /// Passes a key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Result<(Span, bool), SyntaxError> {
        if self.peek() != Some(b'"') {
            return Err(self.unexpected());
        }
        let start = self.at;
        let escaped = self.string()?;
        let key = self.since(start);
        self.saw_uri |= escaped || self.text.get(start..self.at) == Some(b"\"uri\"");
        if !self.eat(b':') {
            return Err(self.unexpected());
        }
        Ok((key, escaped))
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.saw_line_break = true,
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    pub fn unexpected(&self) -> SyntaxError {
        match self.at < self.text.len() {
            true => SyntaxError::Unexpected { offset: self.at },
            false => SyntaxError::Unfinished,
        }
    }

    fn object(&mut self, depth: usize, index: bool) -> Result<(), SyntaxError> {
        self.at += 1;
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            let (key, key_escaped) = self.key()?;
            let slot = self.tape.len();
            if index {
                self.tape.push(Entry::default());
            }
            let value = self.value(depth + 1, index)?;
            if index {
                let descendants = (self.tape.len() - slot - 1) as u32;
                self.tape[slot] = Entry { key, key_escaped, value, descendants };
            }
            if !self.eat(b',') {
                return self.close(b'}');
            }
        }
    }

    fn array(&mut self, depth: usize) -> Result<(), SyntaxError> {
        self.at += 1;
        if self.eat(b']') {
            return Ok(());
        }
        loop {
            self.value(depth + 1, false)?;
            if !self.eat(b',') {
                return self.close(b']');
            }
        }
    }

    fn close(&mut self, bracket: u8) -> Result<(), SyntaxError> {
        if self.eat(bracket) { Ok(()) } else { Err(self.unexpected()) }
    }

    /// Passes a string and says whether it holds an escape. Most of a large message is spent here.
    #[inline(always)]
    fn string(&mut self) -> Result<bool, SyntaxError> {
        let mut block = self.at + 1;
        let mut escaped = false;
        'blocks: loop {
            self.reach(block);
            let mut stops = stops(self.text.get(block..).unwrap_or_default());
            while stops != 0 {
                let at = block + stops.trailing_zeros() as usize;
                let length = match self.text.get(at..).unwrap_or_default() {
                    [b'"', ..] => {
                        self.at = at + 1;
                        return Ok(escaped);
                    }
                    [b'\\', next, ..] if SHORT_ESCAPES[usize::from(*next)] => 2,
                    [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => 6,
                    _ => {
                        self.at = at;
                        return Err(self.unexpected());
                    }
                };
                escaped = true;
                let passed = at + length - block;
                if passed >= BLOCK {
                    block += passed;
                    continue 'blocks;
                }
                stops &= u32::MAX << passed;
            }
            block += BLOCK;
        }
    }

    #[inline(always)]
    fn reach(&mut self, at: usize) {
        if at >= self.pause_at {
            std::hint::cold_path();
            self.pause_at = at + STRETCH;
            (self.pause)();
        }
    }

    fn word(&mut self, word: &[u8]) -> Result<(), SyntaxError> {
        if self.text.get(self.at..self.at + word.len()) != Some(word) {
            return Err(self.unexpected());
        }
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Result<(), SyntaxError> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        while self.text.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(self.unexpected()) }
    }

    fn since(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.at as u32 }
    }
}

const BLOCK: usize = 32;

const SHORT_ESCAPES: [bool; 256] = {
    let mut table = [false; 256];
    let mut letters: &[u8] = br#""\/bfnrt"#;
    while let [letter, rest @ ..] = letters {
        table[*letter as usize] = true;
        letters = rest;
    }
    table
};

/// A bit for each quote, backslash or control byte in the next block. The end of the text counts as one.
#[inline]
fn stops(text: &[u8]) -> u32 {
    let block = u8x32::from(text.first_chunk::<BLOCK>().copied().unwrap_or_else(|| {
        let mut padded = [0; BLOCK];
        padded[..text.len()].copy_from_slice(text);
        padded
    }));
    let control = block.min(u8x32::splat(0x1f)).simd_eq(block);
    (control | block.simd_eq(u8x32::splat(b'"')) | block.simd_eq(u8x32::splat(b'\\'))).to_bitmask()
}

//! Reading values in place, and replacing some of them.

use std::borrow::Cow;

use bytes::Bytes;

use super::scan::{Entry, INDEXED_DEPTH, Scanner, Span};
use super::{Json, read_mended};
use crate::wire::Rope;

/// A value within a [`Json`](super::Json), or the lack of one, so that look-ups chain.
#[derive(Debug, Clone, Copy)]
pub struct Val<'a> {
    text: &'a Bytes,
    span: Span,
    tape: &'a [Entry],
    /// How many levels of objects the tape covers from here. Deeper ones are scanned again on demand.
    indexed: u8,
}

#[derive(Debug, Clone, Copy)]
pub struct Member<'a> {
    key: Span,
    escaped: bool,
    pub value: Val<'a>,
}

/// Where a value lies in its document, to come back to with no search.
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    span: Span,
    tape: Span,
    indexed: u8,
}

static NOTHING: Bytes = Bytes::new();

impl Json {
    /// `value` must be of this document, or missing.
    pub fn mark(&self, value: Val<'_>) -> Mark {
        let start = value.tape.first().and_then(|first| self.tape.element_offset(first)).unwrap_or(0);
        Mark {
            span: value.span,
            tape: Span { start: start as u32, end: (start + value.tape.len()) as u32 },
            indexed: value.indexed,
        }
    }

    #[inline]
    pub fn at(&self, mark: Mark) -> Val<'_> {
        Val {
            text: &self.text,
            span: mark.span,
            tape: self.tape.get(mark.tape.range()).unwrap_or_default(),
            indexed: mark.indexed,
        }
    }
}

impl<'a> Val<'a> {
    pub(super) fn root(text: &'a Bytes, tape: &'a [Entry]) -> Self {
        Self { text, span: Span { start: 0, end: text.len() as u32 }, tape, indexed: INDEXED_DEPTH as u8 }
    }

    pub fn missing() -> Self {
        Self { text: &NOTHING, span: Span::default(), tape: &[], indexed: 0 }
    }

    /// The first member called `key`.
    #[inline(always)]
    pub fn get(self, key: &str) -> Self {
        // Most look-ups are of an indexed object, and most keys differ in length.
        let mut at = 0;
        while let Some(entry) = self.tape.get(at) {
            if entry.key_escaped || entry.key.end.wrapping_sub(entry.key.start) as usize == key.len() + 2 {
                return self.get_from(at, key);
            }
            at += 1 + entry.descendants as usize;
        }
        if self.indexed == 0 && self.is_object() { self.scan_for(key) } else { Self::missing() }
    }

    #[inline]
    pub fn members(self) -> impl Iterator<Item = Member<'a>> {
        let mut tape = self.tape;
        let mut at = (self.indexed == 0 && self.is_object()).then_some(self.span.start as usize + 1);
        std::iter::from_fn(move || {
            let Some((entry, rest)) = tape.split_first() else {
                return self.scan_member(at.as_mut()?);
            };
            let (own, later) = rest.split_at_checked(entry.descendants as usize)?;
            tape = later;
            Some(self.member(entry, own))
        })
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let mut scanner = self.is_array().then(|| Scanner::new(self.text, self.span.start as usize + 1));
        std::iter::from_fn(move || {
            let scanner = scanner.as_mut()?;
            scanner.eat(b',');
            Some(self.unindexed(scanner.value(0, false).ok()?))
        })
    }

    /// The value's own text; empty if it is missing.
    #[inline]
    pub fn raw(self) -> &'a [u8] {
        self.text.get(self.span.range()).unwrap_or_default()
    }

    /// The same, sharing the message's buffer.
    pub fn bytes(self) -> Bytes {
        self.text.slice(self.span.range())
    }

    pub fn exists(self) -> bool {
        self.span.end > self.span.start
    }

    pub fn is_null(self) -> bool {
        self.raw() == b"null"
    }

    /// Present and not null.
    pub fn is_set(self) -> bool {
        self.exists() && !self.is_null()
    }

    pub fn is_true(self) -> bool {
        self.raw() == b"true"
    }

    pub fn is_bool(self) -> bool {
        matches!(self.raw(), b"true" | b"false")
    }

    pub fn is_object(self) -> bool {
        self.raw().first() == Some(&b'{')
    }

    pub fn is_array(self) -> bool {
        self.raw().first() == Some(&b'[')
    }

    pub fn is_string(self) -> bool {
        self.raw().first() == Some(&b'"')
    }

    pub fn is_number(self) -> bool {
        matches!(self.raw().first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Whether this is the string `text`, however it is escaped.
    #[inline]
    pub fn is(self, text: &str) -> bool {
        match self.raw() {
            [b'"', inner @ .., b'"'] if !has_escape(inner) => inner == text.as_bytes(),
            [b'"', ..] => self.as_str().is_some_and(|own| own == text),
            _ => false,
        }
    }

    /// A string, with its escapes decoded, unless it holds half a surrogate pair. For names, ids and keys.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.raw() {
            [b'"', inner @ .., b'"'] if !has_escape(inner) => {
                simdutf8::basic::from_utf8(inner).ok().map(Cow::Borrowed)
            }
            raw @ [b'"', ..] => serde_json::from_slice(raw).ok().map(Cow::Owned),
            _ => None,
        }
    }

    pub fn as_string(self) -> Option<String> {
        self.as_str().map(Cow::into_owned)
    }

    /// A string as content, which must never be dropped: half a surrogate pair becomes U+FFFD.
    pub fn as_text(self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| self.as_str().or_else(|| read_mended(self.raw()).map(Cow::Owned)))?
    }

    pub fn as_number<T: std::str::FromStr>(self) -> Option<T> {
        str::from_utf8(self.raw()).ok()?.parse().ok()
    }

    /// A typed copy, for reading only: it sorts keys, rounds long numbers and mends text.
    pub fn to_value(self) -> serde_json::Value {
        read_mended(self.raw()).unwrap_or_default()
    }

    #[inline]
    fn member(self, entry: &Entry, own: &'a [Entry]) -> Member<'a> {
        let value = Self { text: self.text, span: entry.value, tape: own, indexed: self.indexed - 1 };
        Member { key: entry.key, escaped: entry.key_escaped, value }
    }

    fn get_from(&self, at: usize, key: &str) -> Self {
        let mut tape = self.tape.get(at..).unwrap_or_default();
        while let [entry, rest @ ..] = tape
            && let Some((own, later)) = rest.split_at_checked(entry.descendants as usize)
        {
            let member = self.member(entry, own);
            if member.is(key) {
                return member.value;
            }
            tape = later;
        }
        Self::missing()
    }

    #[cold]
    fn scan_for(self, key: &str) -> Self {
        self.members().find(|member| member.is(key)).map_or_else(Self::missing, |member| member.value)
    }

    fn scan_member(self, at: &mut usize) -> Option<Member<'a>> {
        let mut scanner = Scanner::new(self.text, *at);
        scanner.eat(b',');
        let (key, escaped) = scanner.key().ok()?;
        let value = self.unindexed(scanner.value(0, false).ok()?);
        *at = scanner.at;
        Some(Member { key, escaped, value })
    }

    fn unindexed(self, span: Span) -> Self {
        Self { text: self.text, span, tape: &[], indexed: 0 }
    }
}

#[inline]
fn has_escape(text: &[u8]) -> bool {
    memchr::memchr(b'\\', text).is_some()
}

impl<'a> Member<'a> {
    /// The key, as a string value.
    pub fn key(self) -> Val<'a> {
        self.value.unindexed(self.key)
    }

    #[inline]
    pub fn is(self, name: &str) -> bool {
        match self.escaped {
            true => self.key().is(name),
            false => self.key.range().len() == name.len() + 2 && self.unquoted() == name.as_bytes(),
        }
    }

    /// Whether the key is ASCII with no escape, and so resembles only names of its own length.
    #[inline]
    pub fn is_plain(self) -> bool {
        !self.escaped && self.unquoted().is_ascii()
    }

    /// Whether a parser that ignores case, as Go's does, would take this key for the ASCII `name`.
    #[inline]
    pub fn resembles(self, name: &str) -> bool {
        let key = self.unquoted();
        if key.len() == name.len() && !self.escaped {
            return key.eq_ignore_ascii_case(name.as_bytes());
        }
        // Escapes and non-ASCII letters take more bytes than what they fold to, up to six times as many.
        key.len() > name.len()
            && key.len() <= name.len() * 6
            && (self.escaped || !key.is_ascii())
            && self
                .key()
                .as_str()
                .is_some_and(|key| key.to_uppercase().to_lowercase().eq_ignore_ascii_case(name))
    }

    /// The key, the colon and the value together.
    pub(in crate::wire) fn whole(self) -> Val<'a> {
        self.value.unindexed(Span { start: self.key.start, end: self.value.span.end })
    }

    #[inline]
    pub(in crate::wire) fn unquoted(self) -> &'a [u8] {
        self.value.text.get(self.key.start as usize + 1..self.key.end as usize - 1).unwrap_or_default()
    }
}

/// Changes to parts of one document. All else is kept byte for byte.
#[derive(Debug, Default)]
pub struct Edits(Vec<(Span, Vec<u8>)>);

impl Edits {
    pub fn replace(&mut self, old: Val<'_>, json: impl Into<Vec<u8>>) {
        if old.exists() {
            self.0.push((old.span, json.into()));
        }
    }

    /// Puts text on both sides of a value.
    pub fn wrap(&mut self, value: Val<'_>, before: &str, after: &str) {
        self.insert(value.span.start, before.into());
        self.insert(value.span.end, after.into());
    }

    /// Adds `"key":value` text at the start of an object, once at most for an empty one.
    pub fn prepend(&mut self, object: Val<'_>, member: &str) {
        let comma = if object.members().next().is_some() { "," } else { "" };
        self.insert(object.span.start + 1, format!("{member}{comma}").into());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes `value` with the edits that lie within it. Of two that overlap, the outer one wins.
    pub fn apply(mut self, value: Val<'_>) -> Rope {
        self.0.sort_by_key(|(span, _)| (span.start, span.end > span.start, std::cmp::Reverse(span.end)));
        let mut out = Rope::new();
        let mut start = value.span.start;
        for (span, text) in self.0 {
            if span.start >= start && span.end <= value.span.end {
                out.value(value.unindexed(Span { start, end: span.start })).raw(text);
                start = span.end;
            }
        }
        out.value(value.unindexed(Span { start, end: value.span.end }));
        out
    }

    fn insert(&mut self, at: u32, text: Vec<u8>) {
        self.0.push((Span { start: at, end: at }, text));
    }
}

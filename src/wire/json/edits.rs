//! Replacing some values of a document.

use super::Val;
use super::scan::Span;
use crate::wire::Rope;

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

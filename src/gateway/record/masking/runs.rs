//! Finds runs of bytes of one kind in a text.

/// Where the bytes from `start` on stop being `inside`, which must treat all but ASCII alike.
pub(super) fn end_of(text: &str, start: usize, inside: impl Fn(u8) -> bool) -> usize {
    let (bytes, mut end) = (text.as_bytes(), start);
    while end < bytes.len() && inside(bytes[end]) {
        end += 1;
    }
    end
}

pub(super) fn runs(text: &str, inside: impl Fn(u8) -> bool) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end_of(text, end, |byte| !inside(byte));
        end = end_of(text, start, &inside);
        (start < end).then_some(start..end)
    })
}

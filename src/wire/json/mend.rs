//! JSON may escape half a surrogate pair, as programs do that cut text by UTF-16 units. No Rust string holds one.

use serde::de::DeserializeOwned;

pub fn read_mended<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&mend(json))).ok()
}

/// `json` with U+FFFD for each half that stands alone.
pub fn mend(json: &[u8]) -> Vec<u8> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (json.to_vec(), 0);
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                mended[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

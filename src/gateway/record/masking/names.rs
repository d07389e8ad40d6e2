//! What a name says of its value, be it a key in JSON or a label in text.

use crate::config::Credentials;

/// Only the end of a longer name is read.
const LONGEST: usize = 64;
/// Members that name the `value` beside them.
pub const LABELS: &[&str] = &["name", "key", "label", "header", "field", "selector", "element"];
/// Members that name the `text` that a browser types.
pub const FORM_FIELDS: &[&str] = &["selector", "element"];

/// A person's secrets, which settings do not have.
const PERSONAL: &[&str] = &["pin", "otp", "totp", "cvv", "cvc", "mnemonic", "passcode", "passwords", "pw"];
const SECRET_CODES: &[&str] = &["security", "card", "mfa", "verification", "recovery"];
const SECRET_KEYS: &[&str] = &[
    "api",
    "access",
    "private",
    "encryption",
    "signing",
    "master",
    "license",
    "subscription",
    "account",
    "app",
    "client",
    "admin",
    "service",
    "shared",
    "ssh",
    "hmac",
];
/// These have a `key` that is their id.
const KEYED_THINGS: &[&str] = &[
    "issue", "project", "space", "object", "board", "epic", "parent", "primary", "foreign", "file", "record",
];
/// A value of such a name looks random, and opens nothing.
const IDS: &[&str] =
    &["sha", "commit", "ref", "hash", "digest", "checksum", "uuid", "cursor", "base", "head"];
const AMOUNTS: &[&str] = &["budget", "usage", "length", "size"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Secret,
    /// Most keys only find something, so the value decides.
    Key,
    /// `USER:PASSWORD`, as `curl -u` takes it.
    Account,
    /// It may look random.
    Id,
    /// An array in an array, which may be a name and its value.
    Row,
    Plain,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        if matches!(name, "-u" | "--user" | "--proxy-user") {
            return Self::Account;
        }
        let words = snake_case(name);
        let (stem, last) = words.rsplit_once('_').unwrap_or(("", &words));
        let before = stem.rsplit('_').next().unwrap_or_default();
        let is_named = Credentials::is_named_by(&words);
        // As in `STRIPE_KEY`.
        let is_variable = || !stem.is_empty() && !name.contains(char::is_lowercase);
        match last {
            "key" | "keys" if !is_named || KEYED_THINGS.contains(&before) => Self::Id,
            "key" | "keys"
                if SECRET_KEYS.contains(&before) || is_variable() || Credentials::is_named_by(stem) =>
            {
                Self::Secret
            }
            "key" | "keys" => Self::Key,
            "code" | "codes" if SECRET_CODES.contains(&before) || PERSONAL.contains(&before) => Self::Secret,
            "number" if before == "card" || PERSONAL.contains(&before) => Self::Secret,
            _ if PERSONAL.contains(&last) => Self::Secret,
            _ if is_named && AMOUNTS.contains(&last) => Self::Plain,
            // As in `key_column`.
            _ if words
                .strip_prefix("key_")
                .is_some_and(|rest| is_named && !Credentials::is_named_by(rest)) =>
            {
                Self::Key
            }
            _ if is_named => Self::Secret,
            _ if IDS.contains(&last) || Credentials::is_ruled_out_by(last) => Self::Id,
            _ => Self::Plain,
        }
    }
}

/// Whatever the case.
pub fn ends_in(name: &str, endings: &[&str]) -> bool {
    let end = |length: usize| name.as_bytes().get(name.len().wrapping_sub(length)..).unwrap_or_default();
    endings.iter().any(|ending| end(ending.len()).eq_ignore_ascii_case(ending.as_bytes()))
}

pub fn is_in_name(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_')
}

/// Without digits, so that `cvv2` is `cvv`.
fn snake_case(name: &str) -> String {
    let (mut out, mut before) = (String::new(), b'_');
    for &byte in &name.as_bytes()[name.len().saturating_sub(LONGEST)..] {
        if byte.is_ascii_alphabetic() {
            let starts_word =
                !before.is_ascii_alphabetic() || (byte.is_ascii_uppercase() && before.is_ascii_lowercase());
            if starts_word && !out.is_empty() {
                out.push('_');
            }
            out.push(byte.to_ascii_lowercase().into());
        }
        before = byte;
    }
    out
}

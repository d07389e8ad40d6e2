//! Hides what looks like a secret in a call's arguments, before the audit log gets them.
//!
//! It errs towards hiding, but keeps the ids by which a reader knows what a call was about.

use std::ops::Range;

use serde_json::value::RawValue;

use crate::config::{Credentials, looks_secret};
use crate::wire::json::{Edits, Member, Val, quote};

const MAX_ARGUMENTS: usize = 64 << 10;
const MASK: &str = "[hidden]";
/// Each level is scanned again, so what lies deeper is hidden unread.
const MAX_DEPTH: usize = 32;
/// Text is searched in windows that overlap, since the search takes quadratic time at worst.
const WINDOW: usize = 1024;
const STRIDE: usize = 768;
/// A shorter secret is hidden only where it is a whole word.
const SHORTEST_PART: usize = 8;
const SHORTEST_KEY: usize = 16;

/// Besides the names of credentials in settings.
const SECRET_LAST_WORDS: [&str; 5] = ["pin", "otp", "cvv", "cvc", "mnemonic"];
/// These have a `key` that is their id.
const KEYED_THINGS: [&str; 9] =
    ["issue", "project", "space", "object", "board", "epic", "parent", "primary", "foreign"];
/// A value of such a name looks random, and opens nothing.
const ID_LAST_WORDS: [&str; 10] =
    ["sha", "commit", "ref", "hash", "digest", "checksum", "uuid", "cursor", "base", "head"];
const STORED_RESULT: &str = "toolcrib://results/";

/// The JSON to record for arguments of any size.
pub fn arguments(arguments: Val<'_>) -> Option<Box<RawValue>> {
    let text = match arguments.raw().len() {
        0..=MAX_ARGUMENTS => json(arguments),
        size => quote(&format!("{size} bytes, left out")),
    };
    RawValue::from_string(text).ok()
}

/// `arguments` with a mask for each secret. All else is kept byte for byte.
fn json(arguments: Val<'_>) -> String {
    let mut edits = Edits::default();
    walk(arguments, "", 0, &mut edits);
    String::from_utf8_lossy(&edits.apply(arguments).into_bytes()).into_owned()
}

pub fn text(text: &str) -> String {
    without(text, secrets_in("", text))
}

/// `name` is what the value is called, in snake case.
fn walk(value: Val<'_>, name: &str, depth: usize, edits: &mut Edits) {
    if value.is_bool() || value.is_null() {
        return;
    }
    if depth > MAX_DEPTH || is_secret_name(name) {
        return edits.replace(value, quote(MASK));
    }
    // As in `{"name": "DB_PASSWORD", "value": "..."}`.
    let label = ["name", "key"].into_iter().find(|key| value.get(key).is_string());
    let label = label.filter(|_| value.get("value").exists());
    let labelled = label.and_then(|label| value.get(label).as_text()).map(|name| snake_case(&name));
    for member in value.members() {
        let key = member.key().as_text().unwrap_or_default();
        replace(member.key(), &key, known_shapes(&key).collect(), edits);
        let is_label = |member: Member<'_>| label.is_some_and(|label| member.is(label));
        let name = match &labelled {
            Some(labelled) if member.is("value") => labelled,
            _ if is_label(member) => "name",
            _ => &snake_case(&key),
        };
        walk(member.value, name, depth + 1, edits);
    }
    // As in `["--password", "..."]`.
    let mut flag = None;
    for item in value.items() {
        walk(item, flag.as_deref().unwrap_or(name), depth + 1, edits);
        let is_flag = |text: &str| text.starts_with("--") && !text.contains(['=', ' ']);
        flag = item.as_text().filter(|text| is_flag(text)).map(|text| snake_case(&text));
    }
    if let Some(text) = value.as_text() {
        replace(value, &text, secrets_in(name, &text), edits);
    } else if value.is_number() && is_card_number(&String::from_utf8_lossy(value.raw())) {
        edits.replace(value, quote(MASK));
    }
}

fn replace(value: Val<'_>, text: &str, secrets: Vec<Range<usize>>, edits: &mut Edits) {
    if !secrets.is_empty() {
        edits.replace(value, quote(&without(text, secrets)));
    }
}

fn is_secret_name(name: &str) -> bool {
    ends_in(name, &SECRET_LAST_WORDS) || (Credentials::is_named_by(name) && !is_key_of_thing(name))
}

fn is_key_of_thing(name: &str) -> bool {
    name.rsplit_once('_')
        .is_some_and(|(thing, last)| matches!(last, "key" | "keys") && ends_in(thing, &KEYED_THINGS))
}

fn ends_in(name: &str, words: &[&str]) -> bool {
    name.rsplit('_').next().is_some_and(|last| words.contains(&last))
}

fn secrets_in(name: &str, text: &str) -> Vec<Range<usize>> {
    let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if text.strip_prefix(STORED_RESULT).is_some_and(is_word) || Credentials::is_uuid(text) {
        return Vec::new();
    }
    if text.contains("PRIVATE KEY") && text.contains("-----BEGIN ") {
        return std::iter::once(0..text.len()).collect();
    }
    let is_id = is_key_of_thing(name) || ends_in(name, &ID_LAST_WORDS);
    let mut found: Vec<_> = known_shapes(text).chain(card_numbers(text)).collect();
    for start in (0..text.len()).step_by(STRIDE).map(|start| text.floor_char_boundary(start)) {
        let window = &text[start..text.floor_char_boundary(start + WINDOW)];
        let mut secrets = Credentials::found_in(if is_id { "id" } else { name }, window);
        secrets.sort();
        secrets.dedup();
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            let places = window.match_indices(secret).map(|(at, _)| start + at..start + at + secret.len());
            found.extend(places.filter(|place| secret.len() >= SHORTEST_PART || stands_alone(text, place)));
        }
    }
    found
}

/// The keys and tokens that are known by their form, whatever they are called.
fn known_shapes(text: &str) -> impl Iterator<Item = Range<usize>> {
    runs(text, |letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter)).filter(|place| {
        let word = &text[place.clone()];
        word.len() >= SHORTEST_KEY && (Credentials::has_key_prefix(word) || looks_secret("", word))
    })
}

/// Written in one piece, or in groups.
fn card_numbers(text: &str) -> impl Iterator<Item = Range<usize>> {
    let groups: Vec<_> = runs(text, |letter| letter.is_ascii_digit()).collect();
    let spans = (0..groups.len()).flat_map(|first| (first..first + 4).map(move |last| (first, last)));
    let spans = spans.filter_map(move |(first, last)| Some(groups[first].start..groups.get(last)?.end));
    spans.filter(|place| stands_alone(text, place) && is_card_number(&text[place.clone()]))
}

/// By the length and first digit of the large networks' numbers, and by the Luhn check.
fn is_card_number(text: &str) -> bool {
    if !(15..=19).contains(&text.len()) {
        return false;
    }
    let digits = text.chars().filter(|letter| !" -".contains(*letter)).map(|letter| letter.to_digit(10));
    let Some(digits) = digits.collect::<Option<Vec<u32>>>() else { return false };
    let weighed = digits.iter().rev().zip([1, 2].iter().cycle()).map(|(digit, weight)| digit * weight);
    matches!((digits.len(), digits.first()), (15, Some(3)) | (16, Some(2..=6)))
        && weighed.map(|product| product / 10 + product % 10).sum::<u32>() % 10 == 0
}

fn runs(text: &str, is_inside: fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].find(is_inside)?;
        end = text[start..].find(|letter| !is_inside(letter)).map_or(text.len(), |length| start + length);
        Some(start..end)
    })
}

fn stands_alone(text: &str, place: &Range<usize>) -> bool {
    !text[..place.start].ends_with(char::is_alphanumeric)
        && !text[place.end..].starts_with(char::is_alphanumeric)
}

fn without(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_by_key(|place| place.start);
    let (mut out, mut copied) = (String::new(), 0);
    for place in secrets {
        if place.start > copied || out.is_empty() {
            out.extend([&text[copied..place.start], MASK]);
        }
        copied = copied.max(place.end);
    }
    out + &text[copied..]
}

/// Only the end of a long name is kept. An array's name is looked at again for each item.
fn snake_case(name: &str) -> String {
    let (mut out, mut before) = (String::new(), '_');
    for letter in name[name.ceil_char_boundary(name.len().saturating_sub(64))..].chars() {
        if letter.is_uppercase() && before.is_lowercase() {
            out.push('_');
        }
        out.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { '_' });
        before = letter;
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::json::Json;

    #[test]
    fn a_key_is_found_at_any_place_in_any_text_and_the_json_stays_valid() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<char> = "ak4 é😀=:@/\"\\-;\n".chars().collect();
        for _ in 0..300 {
            let key: String = (0..random.usize(24..600)).map(|_| random.alphanumeric()).collect();
            let noise: String =
                (0..random.usize(..1500)).map(|_| letters[random.usize(..letters.len())]).collect();
            let given = serde_json::json!({ "a": [{ "b": format!("{noise} {key} {noise}") }], &noise: 1 });
            let masked = json(Json::parse(given.to_string().into()).unwrap().root());
            assert!(serde_json::from_str::<serde_json::Value>(&masked).is_ok(), "{masked}");
            assert!(
                !masked.contains(&key[..12]) && !masked.contains(&key[key.len() - 12..]),
                "{key} in {masked}"
            );
        }
    }
}

//! Hides the secrets in a call's arguments and clips them, before the audit log gets them.
//!
//! Only the secret goes: a reader must still see what the call did, and to what.

mod labels;
mod names;
mod runs;
mod shapes;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use serde_json::value::RawValue;

use self::names::Kind;
use crate::wire::json::{Json, Val, quote};

const MASK: &str = "[hidden]";
/// How many bytes of the arguments are searched and recorded. Masks and notes may make them three times as long.
const ROOM: usize = 64 << 10;
/// What a note of something left out takes.
const NOTE: usize = 32;
/// Rather than give each of many large items less than this, the later ones are left out.
const USEFUL_SHARE: usize = 256;
const LONGEST_NAME: usize = 256;
/// Each level is scanned again to find its items, so the levels and the bytes scanned are both limited.
const MAX_DEPTH: usize = 32;
const MAX_SCANNED: usize = 4 << 20;
/// This much of a word shows whether it is a secret.
const TELLING_LENGTH: usize = 512;

/// The JSON to record for arguments of any size, on one line.
pub fn arguments(arguments: Val<'_>) -> Option<Box<RawValue>> {
    let mut writer = Writer::default();
    writer.value(arguments, Kind::Plain, ROOM, 0);
    RawValue::from_string(writer.out).ok()
}

pub fn text(text: &str) -> String {
    masked(text, Kind::Plain, false).0
}

#[derive(Default)]
struct Writer {
    out: String,
    scanned: usize,
}

/// A member of an object, or an item of an array, whose key is missing.
#[derive(Clone, Copy)]
struct Child<'a> {
    key: Val<'a>,
    value: Val<'a>,
}

impl Child<'_> {
    fn size(&self) -> usize {
        self.key.raw().len() + self.value.raw().len() + 1
    }
}

impl Writer {
    /// Reads and writes about `room` bytes of `value` at most.
    fn value(&mut self, value: Val<'_>, kind: Kind, room: usize, depth: usize) {
        let size = value.raw().len();
        let literal = || String::from_utf8_lossy(value.raw());
        if value.is_bool() || value.is_null() {
            self.out += &literal();
        } else if kind == Kind::Secret || depth > MAX_DEPTH {
            self.out += &quote(MASK);
        } else if value.is_string() {
            self.string(value, kind, room);
        } else if size > room && !self.may_open(value, room, depth) {
            self.out += &quote(&left_out(size));
        } else if value.is_object() || value.is_array() {
            self.container(value, kind, room, depth);
        } else if shapes::cards(&literal()).next().is_some() {
            self.out += &quote(MASK);
        } else {
            self.out += &literal();
        }
    }

    /// Whether a part can be shown of a value that is too large for its room.
    fn may_open(&mut self, value: Val<'_>, room: usize, depth: usize) -> bool {
        let scanned = self.scanned + if depth == 0 { 0 } else { value.raw().len() };
        let may_open = !value.is_number() && room >= 2 * NOTE && scanned <= MAX_SCANNED;
        if may_open {
            self.scanned = scanned;
        }
        may_open
    }

    fn string(&mut self, value: Val<'_>, kind: Kind, room: usize) {
        let (text, unread) = start_of(value, room);
        let (mut shown, dropped) = masked(&text, kind, unread > 0);
        if unread > 0 {
            shown += &left_out(unread + dropped);
        }
        self.out += &quote(&shown);
    }

    fn container(&mut self, value: Val<'_>, kind: Kind, room: usize, depth: usize) {
        let (children, share, has_more) = children(value, room);
        let is_object = value.is_object();
        let kinds = if is_object { of_members(&children, has_more) } else { of_items(&children, kind) };
        self.out.push(if is_object { '{' } else { '[' });
        for (at, (child, kind)) in children.iter().zip(kinds).enumerate() {
            if at > 0 {
                self.out.push(',');
            }
            let mut room = share;
            if is_object {
                let for_key = if child.size() <= share { share } else { share / 2 };
                self.string(child.key, Kind::Id, for_key);
                self.out.push(':');
                room -= child.key.raw().len().min(for_key);
            }
            self.value(child.value, kind, room, depth + 1);
        }
        if has_more {
            self.out += if children.is_empty() { "" } else { "," };
            self.out += if is_object { r#""[more left out]":null"# } else { r#""[more left out]""# };
        }
        self.out.push(if is_object { '}' } else { ']' });
    }
}

/// The children to show, the room for each, and whether there are more. Small ones stay whole and large ones share
/// the rest, so that a file's content does not push out its path.
fn children(value: Val<'_>, room: usize) -> (Vec<Child<'_>>, usize, bool) {
    let members = value.members().map(|member| Child { key: member.key(), value: member.value });
    let mut all = members.chain(value.items().map(|value| Child { key: Val::missing(), value })).peekable();
    if value.raw().len() <= room {
        return (all.collect(), room, false);
    }
    let mut room = room - NOTE;
    let (least, mut taken) = ((room / 8).clamp(NOTE, USEFUL_SHARE), 0);
    let mut fits = |child: &Child<'_>| {
        taken += child.size().min(least);
        taken <= room
    };
    let children: Vec<_> = std::iter::from_fn(|| all.next_if(&mut fits)).collect();
    let mut sizes: Vec<_> = children.iter().map(Child::size).collect();
    sizes.sort_unstable();
    let mut share = 0;
    for (at, size) in sizes.iter().enumerate() {
        share = (room / (sizes.len() - at)).min(*size);
        if share < *size {
            break;
        }
        room -= size;
    }
    (children, share, all.peek().is_some())
}

/// A member is named by its key, or by another member, as in `{"name": "DB_PASSWORD", "value": "..."}`.
fn of_members(members: &[Child<'_>], has_more: bool) -> Vec<Kind> {
    let keys: Vec<_> = members.iter().map(|member| start_of(member.key, LONGEST_NAME)).collect();
    let is_labelled_secret = |labels: &[&str]| {
        let labels = members.iter().zip(&keys).filter(|(_, (key, _))| names::ends_in(key, labels));
        let mut kinds = labels.map(|(label, _)| Kind::of(&start_of(label.value, LONGEST_NAME).0)).peekable();
        // The label may be among the members that are left out.
        (has_more && kinds.peek().is_none()) || kinds.any(|kind| kind == Kind::Secret)
    };
    let (mut value, mut typed) = (None, None);
    let kinds = keys.iter().map(|(key, unread)| {
        let is_secret = *unread > 0
            || (names::ends_in(key, &["value", "values"])
                && *value.get_or_insert_with(|| is_labelled_secret(names::LABELS)))
            || (key == "text" && *typed.get_or_insert_with(|| is_labelled_secret(names::FORM_FIELDS)));
        if is_secret { Kind::Secret } else { Kind::of(key) }
    });
    kinds.collect()
}

/// An item is named by its array, by a flag before it, or by the first of a pair, as in `[["Cookie", "..."]]`.
fn of_items(items: &[Child<'_>], array: Kind) -> Vec<Kind> {
    let is_pair = array == Kind::Row && items.len() == 2;
    let mut next = array;
    let kinds = items.iter().map(|item| {
        let (text, _) = start_of(item.value, LONGEST_NAME);
        let is_name = (is_pair || text.starts_with('-')) && text.bytes().all(names::is_in_name);
        let kind = std::mem::replace(&mut next, if is_name { Kind::of(&text) } else { array });
        if item.value.is_array() && kind != Kind::Secret { Kind::Row } else { kind }
    });
    kinds.collect()
}

/// The text in a string's first `room` bytes, and how many bytes follow. Other values have no text.
fn start_of(value: Val<'_>, room: usize) -> (Cow<'_, str>, usize) {
    let raw = value.raw();
    if raw.len() <= room || !value.is_string() {
        return (value.as_text().unwrap_or_default(), 0);
    }
    // A cut within a letter or an escape does not parse.
    let start = (1..room.saturating_sub(1)).rev().take(6).find_map(|end| {
        let json = Json::parse([str::from_utf8(&raw[..end]).ok()?, "\""].concat().into()).ok()?;
        Some((json.root().as_text()?.into_owned().into(), raw.len() - 1 - end))
    });
    start.unwrap_or((Cow::Borrowed(""), raw.len()))
}

/// `text` with a mask for each secret. If it `is_cut`, its end may be half a secret and is dropped; the number says
/// how many bytes that was.
fn masked(text: &str, kind: Kind, is_cut: bool) -> (String, usize) {
    let mut secrets = labels::secrets(text, kind, is_cut);
    secrets.extend(shapes::secrets(text, kind));
    secrets.sort_unstable_by_key(|place| place.start);
    let end = if is_cut { safe_end(text) } else { text.len() };
    let (mut out, mut copied) = (String::new(), 0);
    for place in secrets.into_iter().filter(|place| !place.is_empty() && place.start < end) {
        if place.start > copied || out.is_empty() {
            out.extend([&text[copied..place.start], MASK]);
        }
        copied = copied.max(place.end);
    }
    (out + &text[copied.min(end)..end], text.len() - end)
}

/// Before the last word, and before the digits that may be a card's first groups.
fn safe_end(text: &str) -> usize {
    let earliest = text.floor_char_boundary(text.len().saturating_sub(TELLING_LENGTH));
    let words = text[earliest..].trim_end_matches(|letter: char| !letter.is_whitespace() && letter != '"');
    earliest
        + words.trim_end_matches(|letter: char| letter.is_ascii_digit() || shapes::parts_groups(letter)).len()
}

fn left_out(bytes: usize) -> String {
    format!("[{bytes} bytes left out]")
}

//! What must hold for any input. The property tests and the fuzz targets both check these.

use bytes::Bytes;
use serde_json::Value;
use serde_json::value::RawValue;
use toolcrib::wire::json::{Edits, Json, SyntaxError, Val};
use toolcrib::wire::sse::{Decoder, Event};
use toolcrib::wire::{Kind, Line, Lines, Message, Remains, Rope};

/// The scanner accepts what serde_json does, reads the same values, and splices as a full parse would.
pub fn json_agrees_with_a_full_parse(text: &[u8]) {
    let scanned = Json::parse(Bytes::copy_from_slice(text));
    let bare = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
    let valid = str::from_utf8(bare).is_ok_and(|text| serde_json::from_str::<&RawValue>(text).is_ok());
    if scanned.as_ref().err() != Some(&SyntaxError::TooDeep) {
        assert_eq!(scanned.is_ok(), valid);
    }
    Remains::of(text).id();
    let (Ok(json), Ok(parsed)) = (scanned, serde_json::from_slice::<Value>(bare)) else { return };
    assert!(!json.text().iter().any(|byte| b"\r\n".contains(byte)));
    assert_eq!(rebuild(json.root()), parsed);
    assert!(json.may_hold_uri() || !has_key(&parsed, "uri"));

    if let Value::Object(mut expected) = parsed {
        let spliced = Rope::object(|out| {
            out.copy(json.root(), &["id"]);
            out.key("id").number(7);
        });
        let mut edits = Edits::default();
        json.root()
            .members()
            .filter(|member| member.is("id"))
            .for_each(|member| edits.replace(member.value, "7"));
        if !expected.contains_key("id") {
            edits.prepend(json.root(), r#""id":7"#);
        }
        expected.insert("id".into(), 7.into());
        for text in [spliced, edits.apply(json.root())] {
            assert_eq!(
                serde_json::from_slice::<Value>(&text.into_bytes()).unwrap(),
                Value::Object(expected.clone())
            );
        }

        // Parsers differ on which duplicate wins, so for a message that passes, none may matter.
        if let Ok(message) = Message::new(json)
            && message.check_unambiguous().is_ok()
        {
            let params = expected.get("params").unwrap_or(&Value::Null);
            if message.kind() != Kind::Response {
                assert_eq!(message.name().to_value(), params["name"]);
                assert_eq!(message.uri().to_value(), params["uri"]);
                assert_eq!(message.meta().to_value(), params["_meta"]);
            }
            assert_eq!(&message.method_name().to_value(), expected.get("method").unwrap_or(&Value::Null));
        }
    }
}

pub fn lines_survive_chunking(text: &[u8], sizes: &[u8], limit: usize) {
    let mut lines = Lines::new(limit);
    let mut found = Vec::new();
    for chunk in chunks(text, sizes) {
        lines.push(chunk);
        found.extend(std::iter::from_fn(|| lines.pop()));
    }
    let mut ended: Vec<&[u8]> = text.split(|byte| *byte == b'\n').collect();
    ended.pop();
    let expected = ended.into_iter().map(|line| match line.len() <= limit {
        true => Line::Whole(Bytes::copy_from_slice(line)),
        false => Line::TooLong(Remains::of(line)),
    });
    assert_eq!(found, expected.collect::<Vec<_>>());
}

/// Returns the events, for a caller that knows what they should be.
pub fn events_survive_chunking(text: &[u8], sizes: &[u8], limit: usize) -> Vec<Event> {
    let decode = |chunks: Vec<Bytes>| {
        let (mut decoder, mut events) = (Decoder::new(limit), Vec::new());
        for chunk in chunks {
            decoder.push(chunk);
            events.extend(std::iter::from_fn(|| decoder.pop()));
        }
        (events, decoder.last_id, decoder.retry)
    };
    let whole = decode(vec![Bytes::copy_from_slice(text)]);
    assert_eq!(decode(chunks(text, sizes)), whole);
    assert!(whole.0.iter().all(|event| !matches!(event, Event::Message(data) if data.len() > limit)));
    whole.0
}

/// Cuts `text` into pieces of these sizes, some of them empty, and then one for the rest.
fn chunks(text: &[u8], sizes: &[u8]) -> Vec<Bytes> {
    let mut rest = Bytes::copy_from_slice(text);
    let mut chunks: Vec<Bytes> =
        sizes.iter().map(|size| rest.split_to(rest.len().min(usize::from(*size)))).collect();
    chunks.push(rest);
    chunks
}

fn rebuild(value: Val<'_>) -> Value {
    if value.is_object() {
        Value::Object(
            value
                .members()
                .map(|member| (member.key().as_string().unwrap(), rebuild(member.value)))
                .collect(),
        )
    } else if value.is_array() {
        value.items().map(rebuild).collect()
    } else {
        value.as_string().map_or_else(|| value.to_value(), Value::from)
    }
}

fn has_key(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(members) => {
            members.contains_key(key) || members.values().any(|value| has_key(value, key))
        }
        Value::Array(items) => items.iter().any(|value| has_key(value, key)),
        _ => false,
    }
}

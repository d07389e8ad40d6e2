//! Seeded property tests of what parses and splices messages.

mod laws;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use toolcrib::wire::json::{Json, MAX_DEPTH, SyntaxError};
use toolcrib::wire::sse::Event;
use toolcrib::wire::{Message, Remains, headers};

fn string() -> impl Strategy<Value = String> {
    let pieces = [
        "a",
        "é",
        "世",
        "0123456789abcdefghijklmnopqrstu",
        r"\\",
        r#"\""#,
        r"\n",
        r"\u0041",
        r"\ud83d\ude00",
        ",}]:",
    ];
    vec(select(pieces.to_vec()), 0..8).prop_map(|pieces| format!("\"{}\"", pieces.concat()))
}

/// JSON as programs and people write it: any spacing, escaped keys, repeated keys, long numbers.
fn json() -> impl Strategy<Value = String> {
    let space = || select(vec!["", "", " ", "\n", "\r\n\t"]);
    let scalars = ["null", "true", "false", "0", "-0.5e+3", "9007199254740993", "1E2", "\"2.0\""];
    let keys =
        ["id", r"\u0069d", "ID", "jsonrpc", "method", "params", "name", "_meta", "uri", r"ur\u0069", ""];
    prop_oneof![select(scalars.to_vec()).prop_map(String::from), string()].prop_recursive(6, 48, 5, move |value| {
        let member = (select(keys.to_vec()), space(), value.clone()).prop_map(|(key, s, value)| format!("{s}\"{key}\"{s}:{s}{value}{s}"));
        prop_oneof![
            1 => (vec(value, 0..4), space()).prop_map(|(items, s)| format!("[{s}{}{s}]", items.join(&format!("{s},")))),
            3 => (vec(member, 0..5), space()).prop_map(|(members, s)| format!("{{{s}{}}}", members.join(","))),
        ]
    })
}

fn sizes() -> impl Strategy<Value = Vec<u8>> {
    vec(0..12u8, 0..80)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn splicing_agrees_with_a_full_parse(text in json()) {
        prop_assert!(Json::parse(text.clone().into()).is_ok());
        laws::json_agrees_with_a_full_parse(text.as_bytes());
    }

    #[test]
    fn damaged_json_is_judged_as_a_full_parse_would(text in json(), at: Index, byte in select(b"\"\\,:{}[]0e.-u \0\xff".to_vec())) {
        let mut text = text.into_bytes();
        let at = at.index(text.len());
        laws::json_agrees_with_a_full_parse(&text[..at]);
        text[at] = byte;
        laws::json_agrees_with_a_full_parse(&text);
    }

    #[test]
    fn escapes_are_judged_as_a_full_parse_would_wherever_a_block_ends(
        pieces in vec(select(vec![r"\\", r#"\""#, r"\n", r"\/", r"\u00e9", "n", "u", "é", "plain text"]), 0..120),
        fault in select(vec!["", "", "\\", "\"", "\n", "\\\t", r"\x", r"\u12g4", r"\é"]),
        at: Index,
    ) {
        let (before, after) = pieces.split_at(at.index(pieces.len() + 1));
        let text = format!(r#"["{}{fault}{}","\n"]"#, before.concat(), after.concat());
        laws::json_agrees_with_a_full_parse(text.as_bytes());
        laws::json_agrees_with_a_full_parse(&text.as_bytes()[..at.index(text.len())]);
    }

    #[test]
    fn lines_survive_any_chunking(text in "[ab\r\n]{0,120}", sizes in sizes(), limit in 0..12usize) {
        laws::lines_survive_chunking(text.as_bytes(), &sizes, limit);
    }

    #[test]
    fn events_survive_any_chunking(
        messages in vec(vec("[a-z{}:][a-z :]{0,20}", 1..3), 0..5),
        end in select(vec!["\n", "\r\n", "\r"]),
        noise in select(vec!["", ": comment\n", "id: 4\nretry: 10\n", "event: message\n", "data:\n\n", "event: ping\ndata: x\n\n"]),
        start in select(vec!["", "\u{feff}"]),
        sizes in sizes(),
    ) {
        let events = messages.iter().map(|lines| format!("{noise}data: {}\n\n", lines.join("\ndata:")));
        let text = format!("{start}{}", events.collect::<String>()).replace('\n', end);
        let expected: Vec<Event> = messages.iter().map(|lines| Event::Message(lines.join("\n").into())).collect();
        prop_assert_eq!(laws::events_survive_chunking(text.as_bytes(), &sizes, 1000), expected);
        laws::events_survive_chunking(text.as_bytes(), &sizes, 8);
    }

    #[test]
    fn any_text_survives_a_header(text in "(=\\?base64\\?)?.{0,12}(\\?=)?") {
        prop_assert_eq!(headers::decode(&headers::encode(&text)).unwrap().into_owned(), text.as_bytes());
    }

    #[test]
    fn the_id_of_a_lost_message_is_its_own(result in json(), id_first: bool) {
        let padded = format!(r#""result":{{"id":1,"text":"{}","value":{result},"id":2}}"#, "x".repeat(300));
        let text = if id_first { format!(r#"{{"jsonrpc":"2.0","id":7,{padded}}}"#) } else { format!(r#"{{{padded},"id":7,"jsonrpc":"2.0"}}"#) };
        prop_assert_eq!(Remains::of(text.as_bytes()).id(), Some(Bytes::from("7")));
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize| Json::parse(("[".repeat(depth) + &"]".repeat(depth)).into()).err();
    assert_eq!(nested(MAX_DEPTH), None);
    assert_eq!(nested(MAX_DEPTH + 1), Some(SyntaxError::TooDeep));
}

#[test]
fn a_fault_in_a_string_is_reported_at_its_own_byte() {
    for offset in 3..200 {
        for fault in [r"\x", r"\u00", "\u{1}"] {
            let text = format!(r#""\n{}{fault} and more""#, "a".repeat(offset - 3));
            assert_eq!(Json::parse(text.into()).err(), Some(SyntaxError::Unexpected { offset }));
        }
    }
}

#[test]
fn each_ascii_byte_in_a_string_is_judged_as_a_full_parse_would() {
    for byte in 0..0x80 {
        for start in [r#""a"#, r#""\n"#, r#""\"#] {
            laws::json_agrees_with_a_full_parse(&[start.as_bytes(), &[byte], b"z\""].concat());
        }
    }
}

#[test]
fn known_members_are_found_however_they_are_written_and_only_at_their_own_level() {
    let text = r#"{"id":1,"result":5,"method":"tools/call","params":{"arguments":{"name":"inner","task":1},
        "n\u0061me":"outer","_meta":{"uri":"x","progressToken":7}},"jsonrpc":"2.0"}"#;
    let message = Message::parse(text.into()).unwrap();
    message.check_unambiguous().unwrap();
    assert!(message.name().is("outer") && message.arguments().get("name").is("inner"));
    assert_eq!(message.progress_token().raw(), b"7");
    assert!(![message.task(), message.uri(), message.result()].iter().any(|value| value.exists()));
}

#[test]
fn keys_that_another_parser_would_fold_are_refused() {
    for params in [
        r#""name":"a","NAME":"b""#,
        r#""name":"a","n\u0061me":"b""#,
        r#""argumentſ":{}"#,
        "\"tas\u{212a}Id\":1",
    ] {
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{{params}}}}}"#);
        assert!(Message::parse(text.into()).unwrap().check_unambiguous().is_err(), "{params}");
    }
}

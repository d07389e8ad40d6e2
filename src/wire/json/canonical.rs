//! One text for each meaning of a JSON value, made for a person to read in a diff.
//!
//! Keys are sorted, and escapes and spacing are uniform. Numbers and repeated keys stay as they were sent, since a
//! typed copy would hide a change in those.

use std::fmt::Write;

use icu_properties::props::{
    BinaryProperty, DefaultIgnorableCodePoint, EnumeratedProperty, GeneralCategory, GeneralCategoryGroup,
};

use super::{Val, quote};

/// Deeper levels are not indented further, or nesting alone could multiply the size.
const MAX_INDENT: usize = 24;

/// Ends with a line break.
pub fn text(value: Val<'_>) -> String {
    let mut out = String::new();
    write(&mut out, value, 0);
    out + "\n"
}

fn write(out: &mut String, value: Val<'_>, depth: usize) {
    let (brackets, mut parts): (_, Vec<_>) = if value.is_object() {
        (['{', '}'], value.members().map(|member| (scalar(member.key()) + ": ", member.value)).collect())
    } else if value.is_array() {
        (['[', ']'], value.items().map(|item| (String::new(), item)).collect())
    } else {
        return out.push_str(&scalar(value));
    };
    // Stable, so items and repeated keys keep their order.
    parts.sort_by(|a, b| a.0.cmp(&b.0));
    let new_line = |out: &mut String, depth: usize| {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth.min(MAX_INDENT)));
    };
    out.push(brackets[0]);
    for (index, (label, part)) in parts.iter().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        new_line(out, depth + 1);
        out.push_str(label);
        write(out, *part, depth + 1);
    }
    if !parts.is_empty() {
        new_line(out, depth);
    }
    out.push(brackets[1]);
}

/// Characters that a model reads and a person cannot see become escapes.
fn scalar(value: Val<'_>) -> String {
    let plain =
        value.as_str().map_or_else(|| String::from_utf8_lossy(value.raw()).into(), |text| quote(&text));
    let mut out = String::with_capacity(plain.len());
    for letter in plain.chars() {
        if !is_invisible(letter) {
            out.push(letter);
        } else {
            letter.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        }
    }
    out
}

/// Such a letter could steer a terminal, turn text around, or make one text look like another. Marks count as visible,
/// since many scripts cannot be read without them. The blank of Braille looks like a space.
pub fn is_invisible(letter: char) -> bool {
    if letter.is_ascii() {
        return letter.is_control();
    }
    let is_mark = GeneralCategoryGroup::Mark.contains(GeneralCategory::for_char(letter));
    !(is_mark || letter.escape_debug().len() == 1)
        || DefaultIgnorableCodePoint::for_char(letter)
        || letter == '\u{2800}'
}

#[cfg(test)]
mod tests {
    use crate::wire::json::Json;

    fn text(json: &str) -> String {
        super::text(Json::parse(json.to_owned().into()).unwrap().root())
    }

    #[test]
    fn spelling_is_no_change_but_every_digit_and_repeat_is() {
        assert_eq!(text(r#"{"b":[2,1],"a":"\u00e9\/"}"#), text(r#"{ "\u0061": "é/", "b": [2, 1] }"#));
        assert_ne!(text("[1,2]"), text("[2,1]"));
        assert_ne!(text("18446744073709551616"), text("18446744073709551617"));
        assert_ne!(text(r#"{"a":1,"a":2}"#), text(r#"{"a":2,"a":1}"#));
        assert_ne!(text(r#""\ud800a""#), text(r#""\ud800b""#));
    }

    #[test]
    fn hidden_characters_show_and_the_text_reads_back_the_same() {
        let shown = text("\"é\u{202e}\u{200b}\u{e0041}\"");
        assert_eq!(shown, "\"é\\u202e\\u200b\\udb40\\udc41\"\n");
        assert_eq!(text(&shown), shown);
        assert_eq!(text("\"नमस्ते\u{3164}\u{2800}\u{fe0f}\""), "\"नमस्ते\\u3164\\u2800\\ufe0f\"\n");
    }
}

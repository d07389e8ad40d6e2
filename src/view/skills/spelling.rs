//! The ways in which authors write a tool's name.

use serde_json::Value;

use super::vocabulary::{Term, hash};

/// A name that holds its server: the author's alias for it, and a tool or a pattern of tools.
#[derive(Debug, PartialEq)]
pub struct Qualified<'a> {
    pub server: &'a str,
    /// Empty where only the server is named.
    pub tool: &'a str,
}

/// Splits a name into server and tool. `fits` says how well the catalog knows the two.
pub fn qualify<'a>(written: &'a str, fits: impl Fn(&str, &str) -> u8) -> Option<Qualified<'a>> {
    let (server, tool) = if let Some(rest) = written.strip_prefix("mcp__") {
        rest.split_once("__").unwrap_or((rest, ""))
    } else if let Some(parts) = written.rsplit_once([':', '/']).or_else(|| written.split_once("__")) {
        parts
    } else if let Some(rest) = written.strip_prefix("mcp_") {
        // In `mcp_my_server_do_it`, only the catalog can tell where the server ends.
        let splits = || rest.match_indices('_').take(4).map(|(at, _)| (&rest[..at], &rest[at + 1..]));
        let whole = if rest.ends_with('*') { "*" } else { "" };
        let known =
            splits().map(|(server, tool)| (fits(server, tool), (server, tool))).filter(|(fit, _)| *fit > 0);
        known.max_by_key(|(fit, _)| *fit).map(|(_, split)| split).or(splits().next()).unwrap_or((rest, whole))
    } else {
        written.split_once('.')?
    };
    (!server.is_empty()).then_some(Qualified { server, tool })
}

/// The entries of a field such as `allowed-tools`: a list, or a string with commas or spaces between them.
pub fn entries(value: &Value) -> Vec<&str> {
    let pieces: Vec<&str> = match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().into_iter().collect(),
    };
    let pieces: Vec<_> = pieces.into_iter().flat_map(|text| split(text, |c| ",;\n".contains(c))).collect();
    let delimited = value.is_array() || pieces.len() > 1;
    let words = |piece| match has_spaced_server(piece, delimited) {
        true => vec![piece],
        false => split(piece, char::is_whitespace),
    };
    pieces.into_iter().flat_map(words).collect()
}

/// Whether a name has several words, as `list_issues` and `listIssues` have and `search` has not.
pub fn is_compound(name: &str) -> bool {
    words(name).nth(1).is_some()
}

pub fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// The words of an identifier, split at punctuation and where a capital follows a small letter.
pub fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let hump = rest
                .as_bytes()
                .windows(2)
                .position(|w| w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase());
            let word;
            (word, rest) = rest.split_at(hump.map_or(rest.len(), |at| at + 1));
            (!word.is_empty()).then_some(word)
        })
    })
}

/// The words that tell one server from another: `@scope/Foo-MCP-server` and `foomcp` both give `foo`.
pub fn alias_words(alias: &str) -> Vec<String> {
    let last = alias.rsplit('/').map(|part| {
        let words = part.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase);
        let words = words.map(|word| word.trim_end_matches("server").trim_end_matches("mcp").to_owned());
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>()
    });
    last.into_iter()
        .find(|words| !words.is_empty())
        .unwrap_or_else(|| words(alias).map(str::to_lowercase).collect())
}

/// An author's name for a server, whole and word by word.
pub fn alias_terms(alias: &str) -> impl Iterator<Item = Term> {
    let parts = alias_words(alias);
    [parts.concat()].into_iter().chain(parts).map(|part| hash(&part))
}

/// The words of a tool's name.
pub fn word_terms(name: &str) -> impl Iterator<Item = Term> {
    words(name).map(|word| hash(&word.to_lowercase()))
}

/// As in `Azure MCP/documentation`.
fn has_spaced_server(piece: &str, delimited: bool) -> bool {
    piece.split_once([':', '/']).is_some_and(|(server, tool)| {
        let plain = !server.contains(['(', '_']) && !tool.contains(char::is_whitespace);
        plain && (delimited || server.ends_with(" MCP"))
    })
}

/// Splits outside parentheses, and drops the marks of a list that was written as a string.
fn split(text: &str, separates: impl Fn(char) -> bool) -> Vec<&str> {
    let mut depth = 0usize;
    let pieces = text.split(|c| {
        depth = match c {
            '(' => depth + 1,
            ')' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0 && separates(c)
    });
    let pieces = pieces.map(|piece| piece.trim_matches(|c: char| c.is_whitespace() || "[]\"'`".contains(c)));
    pieces.filter(|piece| !matches!(*piece, "" | "-")).collect()
}

//! The few words that mean the same in a request and in a tool's name.

use std::sync::LazyLock;

use super::text;

/// Words that can stand for one another. The first [`VERBS`] rows are what tools do.
pub(super) const SYNONYMS: [&str; 31] = [
    "delete remove drop destroy purge clear clean cleanup prune erase kill terminate uninstall reset del rm",
    "get read fetch retrieve view show inspect describe check load review examine pull see",
    "list enumerate browse show",
    "search find query lookup look filter locate discover",
    "create add new post insert write make save store append send publish upsert generate put set",
    "update edit modify patch change set rename move replace apply correct",
    "run execute exec evaluate call trigger query",
    "navigate go goto visit open browse",
    "type fill enter input",
    "click tap press",
    "take capture grab",
    "start launch begin",
    "stop end close",
    "issue ticket bug",
    "pr pull",
    "pr request",
    "repo repository",
    "doc documentation reference",
    "dir directory folder",
    "db database",
    "sql query",
    "image picture screenshot snapshot",
    "message reply",
    "url page website site web webpage internet online",
    "script code javascript",
    "spreadsheet workbook worksheet sheet excel xlsx",
    "remember memory recall",
    "convert transform",
    "link url deeplink",
    "record row",
    "transition close resolve reopen",
];
pub(super) const VERBS: u32 = 13;

static TERMS: LazyLock<[Vec<String>; SYNONYMS.len()]> = LazyLock::new(|| SYNONYMS.map(text::words));

/// The other terms of each row that has this one.
pub(super) fn of(term: &str) -> impl Iterator<Item = &'static str> {
    let rows = TERMS.iter().filter(move |row| row.iter().any(|other| other == term));
    rows.flatten().map(String::as_str).filter(move |other| *other != term)
}

/// Whether the term is a verb that tools of any kind use.
pub(super) fn is_common_verb(term: &str) -> bool {
    TERMS[..VERBS as usize].iter().flatten().any(|verb| verb == term)
}

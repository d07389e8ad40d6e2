//! Callers' ids, as an operator writes them.

const FORMS: &str = "jwt:ISSUER#SUBJECT, key:NAME, cert:NAME or anonymous";

/// Refuses a pattern that no caller could match, since in `auth.blocked` that is a hole.
pub(super) fn check_pattern(pattern: &str) -> Result<(), String> {
    let could_match = match pattern.split_once(['*', '?']) {
        Some((start, _)) => ["jwt:", "key:", "cert:", "anonymous"]
            .iter()
            .any(|source| start.starts_with(source) || source.starts_with(start)),
        None => is_id(pattern),
    };
    if could_match && pattern.trim() == pattern {
        return Ok(());
    }
    Err(format!("{pattern:?} can match no caller; write {FORMS}, with * for any text"))
}

fn is_id(text: &str) -> bool {
    match text.split_once(':') {
        Some(("key" | "cert", name)) => !name.is_empty(),
        Some(("jwt", rest)) => {
            rest.split_once('#').is_some_and(|(issuer, subject)| !issuer.is_empty() && !subject.is_empty())
        }
        _ => text == "anonymous",
    }
}

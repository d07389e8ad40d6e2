//! Callers' ids, as an operator writes them.

use super::schema::Auth;

const FORMS: &str = "jwt:ISSUER#SUBJECT, key:NAME, cert:NAME or anonymous";

/// The id of one caller, with its issuer spelt as in `auth`.
pub fn read(text: &str, auth: &Auth) -> Result<String, String> {
    let text = text.trim();
    if text.contains('*') {
        return Err(format!("{text:?} is a pattern, which only auth.blocked takes. Name one caller."));
    }
    if !is_id(text) || text == "anonymous" {
        return Err(format!(
            "{text:?} is not a caller's id. Write jwt:ISSUER#SUBJECT, key:NAME or cert:NAME, as in `caller` of the \
             audit log."
        ));
    }
    let Some((named, subject)) = text.strip_prefix("jwt:").and_then(|rest| rest.split_once('#')) else {
        return Ok(text.to_owned());
    };
    let issuers: Vec<&str> = auth.issuers().into_iter().collect();
    let is_alike = |issuer: &&&str| issuer.trim_end_matches('/') == named.trim_end_matches('/');
    // The config may list both spellings.
    match issuers.iter().find(|issuer| **issuer == named).or_else(|| issuers.iter().find(is_alike)) {
        Some(issuer) => Ok(format!("jwt:{issuer}#{subject}")),
        None if issuers.is_empty() => {
            Err("the config has no issuer, so no caller's id starts with jwt:".to_owned())
        }
        None => Err(format!("the config has no issuer {named:?}. It has {}.", issuers.join(" and "))),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Jwt;

    #[test]
    fn an_id_that_is_read_keeps_its_subject_reads_as_itself_and_can_be_blocked() {
        let issuer = Jwt { issuer: "https://id.test/".to_owned(), ..Jwt::default() };
        let (auth, mut random) = (Auth { jwt: vec![issuer], ..Auth::default() }, fastrand::Rng::with_seed(3));
        let starts = ["", " ", "key:", "cert:", "jwt:", "jwt:https://id.test", "jwt:https://id.test#"];
        let parts = ["#", "/", ":", "a", "é", " ", "\n", "*", "?", "anonymous"];
        let mut accepted = 0;
        for _ in 0..5000 {
            let mut text = random.choice(starts).unwrap().to_owned();
            text.extend((0..random.usize(..4)).map(|_| random.choice(parts).unwrap()));
            let Ok(id) = read(&text, &auth) else { continue };
            accepted += 1;
            match text.trim().strip_prefix("jwt:").and_then(|rest| rest.split_once('#')) {
                Some((_, subject)) => assert_eq!(id, format!("jwt:https://id.test/#{subject}")),
                None => assert_eq!(id, text.trim()),
            }
            assert_eq!((read(&id, &auth).as_ref(), check_pattern(&id)), (Ok(&id), Ok(())), "{text:?}");
        }
        assert!(accepted > 500);
    }
}

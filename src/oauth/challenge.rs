//! Reads the `Bearer` challenge of a `WWW-Authenticate` header (RFC 6750, RFC 9728).

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

const MAX_SCOPES: usize = 256;

#[derive(Debug, Default, PartialEq)]
pub struct Challenge {
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    pub lacks_scope: bool,
}

impl Challenge {
    pub fn read(headers: &HeaderMap) -> Self {
        let mut challenge = Self::default();
        for header in headers.get_all(WWW_AUTHENTICATE) {
            let (text, mut is_bearer) = (String::from_utf8_lossy(header.as_bytes()), false);
            let mut rest = &*text;
            while let Some((names, after)) = rest.split_once('=') {
                // A word before the parameter's name starts another challenge.
                let mut words = names.rsplit([' ', '\t', ',']).filter(|word| !word.is_empty());
                let name = words.next().unwrap_or_default().to_ascii_lowercase();
                is_bearer = words.next().map_or(is_bearer, |scheme| scheme.eq_ignore_ascii_case("bearer"));
                let value;
                (value, rest) = split_value(after.trim_start());
                match name.as_str() {
                    "resource_metadata" if is_bearer => challenge.resource_metadata = Some(value),
                    "scope" if is_bearer => add_scopes(&mut challenge.scopes, [value]),
                    "error" if is_bearer => challenge.lacks_scope = value == "insufficient_scope",
                    _ => {}
                }
            }
        }
        challenge
    }
}

/// Adds those that are new. Each item may hold several.
pub fn add_scopes(scopes: &mut Vec<String>, more: impl IntoIterator<Item = impl AsRef<str>>) {
    for item in more {
        for scope in item.as_ref().split_whitespace() {
            if scopes.len() < MAX_SCOPES && !scopes.iter().any(|known| known == scope) {
                scopes.push(scope.to_owned());
            }
        }
    }
}

/// A token or a quoted string, and what follows it.
fn split_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_once([',', ' ']).unwrap_or((text, ""));
        return (value.to_owned(), rest);
    };
    let (mut value, mut letters) = (String::new(), quoted.chars());
    while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
        value.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    (value, letters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_parameters_of_the_bearer_challenge_count() {
        let header = r#"Negotiate abc==, DPoP scope="no", bearer realm="a \"b\", scope=c",Scope = "x y x",
            error=insufficient_scope resource_metadata="https://a.example/m?k=v", Basic scope="no""#;
        let headers = HeaderMap::from_iter([(WWW_AUTHENTICATE, header.replace('\n', "").parse().unwrap())]);
        let expected = Challenge {
            resource_metadata: Some("https://a.example/m?k=v".into()),
            scopes: vec!["x".into(), "y".into()],
            lacks_scope: true,
        };
        assert_eq!(Challenge::read(&headers), expected);
    }
}

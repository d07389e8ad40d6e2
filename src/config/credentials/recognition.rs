//! Tells a credential from other settings: by its name, by its place within a value, or by its look.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::Credentials;

/// These also end words that are run together, as in `PGPASSWORD` and `apiKey`.
const ENDINGS: &[&str] = &[
    "token",
    "secret",
    "secrets",
    "password",
    "passwd",
    "passphrase",
    "credential",
    "credentials",
    "key",
    "keys",
    "cookie",
    "cookies",
];
const WORDS: &[&str] =
    &["authorization", "authorisation", "bearer", "jwt", "pat", "creds", "signature", "assertion"];
/// Earlier in a name, these are only its subject, as in `X-Auth-Request-Groups`.
const LAST_WORDS: &[&str] = &["auth", "authentication", "session", "pass", "pwd", "sig"];
/// A name that ends in one of these says what else its value is, as in `TOKEN_FILE` and `X-Auth-User`.
const PLAIN_LAST_WORDS: &[&str] = &[
    "id", "ids", "user", "username", "email", "name", "tenant", "host", "domain", "region", "model",
    "version", "type", "mode", "method", "file", "path", "dir", "limit", "count", "ttl",
];
const ADDRESSES: &[&str] = &["url", "uri", "endpoint"];
/// Keys and tokens that open nothing.
const PLAIN_TERMS: &[&str] = &[
    "idempotencykey",
    "partitionkey",
    "sortkey",
    "rowkey",
    "shardkey",
    "routingkey",
    "cachekey",
    "publickey",
    "pagetoken",
    "nexttoken",
    "continuationtoken",
];
/// How some providers' keys start.
const PREFIXES: &[&str] =
    &["sk-", "sk_", "ghp_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "AKIA", "tck_", "tca1.", "tcr1."];
/// Words start so too, as `ASIA_PACIFIC` does, so these count only before the body of a key.
const WEAK_PREFIXES: &[&str] =
    &["ASIA", "AIza", "eyJ", "gho_", "ghr_", "ghs_", "ghu_", "rk_live_", "xoxa-", "xoxr-", "xoxs-"];
const SCHEMES: &[&str] = &["bearer", "basic", "token"];
/// A shorter part of a credential is likely to be a word, unless it has a digit.
const SHORTEST_PART: usize = 12;

impl Credentials {
    /// Whether a header, variable or flag of this name holds a credential.
    pub fn is_named_by(name: &str) -> bool {
        let (mut joined, mut last, mut is_named) = (SmallVec::<[u8; 64]>::new(), "", false);
        for word in words(name) {
            joined.extend(word.bytes().map(|byte| byte.to_ascii_lowercase()));
            let ends_in = |list: &[&str], text: &[u8]| list.iter().any(|end| text.ends_with(end.as_bytes()));
            is_named = is_named
                || has(WORDS, word)
                || (ends_in(ENDINGS, &joined[joined.len() - word.len()..]) && !ends_in(PLAIN_TERMS, &joined));
            last = word;
        }
        // Vault's secret id is a password.
        (is_named || has(LAST_WORDS, last))
            && (!(has(PLAIN_LAST_WORDS, last) || has(ADDRESSES, last)) || joined.ends_with(b"secretid"))
    }

    /// Whether a name says that its value is something else, however random that looks.
    pub fn is_ruled_out_by(name: &str) -> bool {
        words(name).next_back().is_some_and(|last| has(PLAIN_LAST_WORDS, last))
    }

    /// Whether a word looks like a generated secret, as names, versions, hosts and slugs do not.
    pub fn looks_generated(word: &str) -> bool {
        let is_random = |run: &str| {
            let is_switch = |pair: &&[u8]| {
                pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                    || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
            };
            let is_mixed = run.as_bytes().windows(2).filter(is_switch).count() * 4 >= run.len();
            match run.len() {
                ..10 => false,
                10..16 => is_mixed && has_digit(run),
                16..24 => is_mixed || is_hex(run),
                _ => true,
            }
        };
        Self::is_uuid(word)
            || runs(word).any(is_random)
            || PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    }

    pub fn is_uuid(word: &str) -> bool {
        runs(word).map(str::len).eq([8, 4, 4, 4, 12]) && runs(word).all(is_hex)
    }

    /// Whether a word has a provider's prefix and then the body of a key, as the branch `sk-fix-login` has not.
    pub fn is_providers_key(word: &str) -> bool {
        let is_body = |run: &str| run.len() >= 16 || (run.len() >= 10 && has_digit(run));
        let rest = PREFIXES.iter().chain(WEAK_PREFIXES).find_map(|prefix| word.strip_prefix(prefix));
        let is_mixed = |rest: &str| {
            has_digit(rest) && rest.contains(char::is_uppercase) && rest.contains(char::is_lowercase)
        };
        rest.is_some_and(|rest| runs(rest).any(is_body) || (rest.len() >= 20 && is_mixed(rest)))
    }

    /// The credentials in a setting. Its `name` may be empty.
    pub fn found_in(name: &str, value: &str) -> Vec<String> {
        let is_named = Self::is_named_by(name);
        let is_plain = Self::is_ruled_out_by(name);
        let mut found: Vec<&str> = assigned(value).collect();
        if is_named {
            // An error may quote one part alone, such as a line of a key or one cookie.
            let parts = value.split(|letter| ends_word(letter) || "=:@&?".contains(letter));
            found.extend(parts.filter(|part| part.len() >= SHORTEST_PART || has_digit(part)).chain([value]));
        }
        let mut decoded = Vec::new();
        let mut before = "";
        for word in value.split(ends_word).filter(|word| !word.is_empty()) {
            let scheme = before.rsplit([':', '=']).next().unwrap_or_default().to_ascii_lowercase();
            if has(SCHEMES, &scheme) || (is_flag(before) && Self::is_named_by(before)) {
                found.push(word);
            }
            if scheme == "basic" {
                let pair = BASE64_STANDARD.decode(word).unwrap_or_default();
                decoded.extend(of_account(&String::from_utf8_lossy(&pair), true).map(str::to_owned));
            }
            found.extend(in_word(word, is_plain));
            before = word;
        }
        let unescaped = found.iter().map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        decoded.into_iter().chain(unescaped).chain(found.iter().map(|text| (*text).to_owned())).collect()
    }

    /// The credentials in a command's arguments. A flag names the value after it, or after its `=`.
    pub fn found_in_arguments<'a>(arguments: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
        let pairs = arguments.clone().zip([""].into_iter().chain(arguments));
        let found = pairs.filter(|(argument, _)| !is_flag(argument)).flat_map(|(argument, before)| {
            let is_name = |name: &str| name.chars().all(is_in_name);
            let header = || argument.split_once(": ").filter(|(name, _)| is_name(name));
            let own = argument.split_once('=').filter(|(flag, _)| is_flag(flag)).or_else(header);
            let (name, value) = own.unwrap_or((if is_flag(before) { before } else { "" }, argument));
            Self::found_in(name, value)
        });
        found.collect()
    }
}

/// The values of credentials' names within `text`, as in a connection string, a query or JSON.
fn assigned(text: &str) -> impl Iterator<Item = &str> {
    let is_padding = |letter: char| " \"'".contains(letter);
    let values = text.match_indices(['=', ':']).filter_map(move |(at, sign)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let name = before.trim_end_matches(is_padding).rsplit(|letter| !is_in_name(letter)).next()?;
        // The colon of `http://auth:8080` assigns nothing.
        let assigns = sign == "=" || name == before || after.starts_with(is_padding);
        let value = Some(after).filter(|_| assigns && Credentials::is_named_by(name))?;
        value.trim_start_matches(is_padding).split([';', '&', '"', '\'', '\n']).next()
    });
    // A space may end the value or belong to it.
    values.flat_map(|value| value.split(' ').take(1).chain([value]))
}

/// A URL's host is never a credential, and its other parts may be whatever the setting's name says.
fn in_word(word: &str, is_plain: bool) -> Vec<&str> {
    let url = word.split_once("://");
    let address = url.map_or(word, |(_, rest)| rest);
    let (authority, path) = address.split_once(['/', '?']).unwrap_or((address, ""));
    let is_web = url.is_some_and(|(scheme, _)| scheme.trim_end_matches('s').ends_with("http"));
    let account = authority.rsplit_once('@').into_iter().flat_map(|(account, _)| of_account(account, is_web));
    let parts: Vec<_> = match url {
        Some(_) => path.split(['/', '?', '&', '=', '#']).collect(),
        None if is_plain => Vec::new(),
        None => word.split(['=', ':', '@', '&', '?']).collect(),
    };
    account.chain(parts.into_iter().filter(|part| Credentials::looks_generated(part))).collect()
}

/// `account` is `USER:PASSWORD`. Over HTTP, a user with no password is a key.
fn of_account(account: &str, is_web: bool) -> impl Iterator<Item = &str> {
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let is_key = (is_web && password.is_empty()) || Credentials::looks_generated(user);
    is_key.then_some(user).into_iter().chain([password])
}

/// Less those that add no meaning, as in `AUTH_HEADER`.
fn words(name: &str) -> impl DoubleEndedIterator<Item = &str> {
    name.split(|letter: char| !letter.is_ascii_alphabetic())
        .filter(|word| !has(&["", "header", "value"], word))
}

fn has(list: &[&str], word: &str) -> bool {
    list.iter().any(|known| known.eq_ignore_ascii_case(word))
}

fn runs(word: &str) -> impl Iterator<Item = &str> {
    word.split(|letter: char| !letter.is_ascii_alphanumeric())
}

fn is_hex(run: &str) -> bool {
    run.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn has_digit(text: &str) -> bool {
    text.contains(|letter: char| letter.is_ascii_digit())
}

fn ends_word(letter: char) -> bool {
    letter.is_whitespace() || ",;\"'\\".contains(letter)
}

fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_".contains(letter)
}

fn is_flag(text: &str) -> bool {
    text.starts_with("--") && text.chars().all(is_in_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(name: &str, value: &str) -> Vec<String> {
        Credentials::found_in(name, value).into_iter().filter(|text| !text.is_empty()).collect()
    }

    #[test]
    fn a_name_is_read_by_its_words() {
        let named = "Authorization Cookie X-API-Key X-Jira-Token PRIVATE-TOKEN X-Auth X-Session PGPASSWORD apiKey \
                     X-Auth-Request-Access-Token X-Goog-IAP-JWT-Assertion API_KEY_2 SECRET_KEY_BASE AUTH_HEADER \
                     --db-pass GITHUB_PAT VAULT_SECRET_ID X-Token-Jira";
        let plain = "X-Author X-Authenticated-User X-Auth-Request-Email X-Auth-Request-Groups X-Partition-Key \
                     X-Max-Tokens X-Session-Id Idempotency-Key GIT_AUTHOR_NAME TOKEN_URL KEY_FILE X-Compat X-Bypass --";
        for (names, expected) in [(named, true), (plain, false)] {
            names.split(' ').for_each(|name| assert_eq!(Credentials::is_named_by(name), expected, "{name}"));
        }
    }

    #[test]
    fn a_credential_is_found_by_its_place() {
        for value in [
            "Server=x;Password=opensesame;Database=y",
            "host=x password=opensesame dbname=y",
            r#"{"user": "me", "apiKey":"opensesame"}"#,
            "https://opensesame@o.example/1",
            "redis://:open%73esame@cache",
            "me:opensesame@tcp(db:3306)/x",
            "https://a.example/?a=1&token=opensesame&b=2",
            "Authorization:Bearer opensesame",
            "Basic b3BlbnNlc2FtZTo=",
            "exec server --password opensesame",
        ] {
            assert!(found("", value).contains(&"opensesame".to_owned()), "{value}");
        }
    }

    #[test]
    fn ordinary_settings_hold_none() {
        let values = "claude-3-5-sonnet-20241022 Meta-Llama-3.1-70B-Instruct MyCompanyProject2024 v1.20.3-rc1 \
                      https://a1b2c3d4e5f6.example.com/rest/api/2 http://auth:8080/realms postgres://reporting@db1/x \
                      @scope/server-files@2025.1.14 someone1@example.com getUserAccountById";
        values.split(' ').for_each(|value| assert_eq!(found("", value), [""; 0], "{value}"));
        let id = "123e4567-e89b-12d3-a456-426614174000";
        assert!(
            found("TENANT_ID", id).is_empty() && !found("", &format!("https://a.example/{id}")).is_empty()
        );
    }

    #[test]
    fn random_keys_are_found_by_their_look_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        let letters: Vec<char> = "ak é=:@/?%\"-;".chars().collect();
        for _ in 0..2000 {
            let key: String = (0..random.usize(24..64)).map(|_| random.alphanumeric()).collect();
            let noise: String = (0..20).map(|_| letters[random.usize(..letters.len())]).collect();
            assert!(found("", &format!("{noise} {key} {noise}")).contains(&key), "{noise} {key}");
        }
    }
}

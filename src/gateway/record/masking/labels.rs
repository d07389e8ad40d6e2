//! Finds the secrets in text that are known by what stands before them, as in `password=...` and `Bearer ...`.
//!
//! One pass reads each word. It goes on after a secret's end, so no value is searched twice.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::names::{Kind, ends_in, is_in_name};
use super::runs::end_of;
use super::shapes;

/// These may have spaces in them.
const PHRASES: &[&str] = &["password", "passphrase", "mnemonic"];
const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "apikey", "negotiate"];
/// How far a search may look over text that the pass will read again.
const REACH: usize = 128;

pub fn secrets(text: &str, kind: Kind, is_cut: bool) -> Vec<Range<usize>> {
    let mut scan = Scan { text, is_cut, before: [""; 2], program: "" };
    let mut found: Vec<_> =
        (kind == Kind::Account).then(|| scan.password_in(0..text.len())).flatten().into_iter().collect();
    let mut at = 0;
    while at < text.len() {
        let start = end_of(text, at, |byte| !is_in_name(byte));
        if scan.takes_password_flag() && text[at..start].contains(['\n', ';', '|', '&']) {
            scan.program = "";
        }
        at = end_of(text, start, is_in_name);
        if let Some(secret) = scan.after(start..at) {
            at = at.max(secret.end);
            found.push(secret);
        }
        scan.before = [scan.before[1], &text[start..end_of(text, start, is_in_name)]];
    }
    found
}

struct Scan<'a> {
    text: &'a str,
    is_cut: bool,
    /// The last two words.
    before: [&'a str; 2],
    /// The command that is being read, if its `-p` takes a password.
    program: &'a str,
}

impl<'a> Scan<'a> {
    /// The secret that the word at `place` announces.
    fn after(&mut self, place: Range<usize>) -> Option<Range<usize>> {
        let (text, end) = (self.text, place.end);
        let (word, rest) = (&text[place.clone()], &text[end..]);
        if rest.starts_with("://") {
            return self.in_url(word, end + 3);
        }
        if let Some(value) = self.assigned(end) {
            return self.labelled(place, value);
        }
        match word {
            "mysql" | "mysqldump" | "mysqladmin" | "mariadb" | "sshpass" => self.program = word,
            "-p" if self.program == "sshpass" => {
                self.program = "";
                return self.value(self.past_blanks(end));
            }
            _ if self.takes_password_flag() && word.starts_with("-p") => return self.value(place.start + 2),
            // As in Go's `user:password@tcp(host)`.
            "tcp" if rest.starts_with('(') && text[..place.start].ends_with('@') => {
                let near = text.ceil_char_boundary(place.start.saturating_sub(REACH));
                let start = near
                    + text[near..place.start].trim_end_matches(|letter: char| !letter.is_whitespace()).len();
                return self.password_in(start..place.start - 1);
            }
            _ => {}
        }
        if rest.starts_with('>') && self.opens_tag(place.start) && Kind::of(word) == Kind::Secret {
            return self.in_element(word, end + 1);
        }
        let next = self.past_blanks(end);
        (next > end).then(|| self.after_space(word, next))?
    }

    /// Whether the word at `at` is a tag's name, with or without a namespace.
    fn opens_tag(&self, at: usize) -> bool {
        let before = &self.text[..at];
        before
            .strip_suffix(':')
            .and_then(|before| before.strip_suffix(self.before[1]))
            .unwrap_or(before)
            .ends_with('<')
    }

    fn takes_password_flag(&self) -> bool {
        !self.program.is_empty()
    }

    /// A flag's value, a password in SQL, or what follows a scheme of HTTP.
    fn after_space(&self, word: &str, next: usize) -> Option<Range<usize>> {
        let is = |known: &str| word.eq_ignore_ascii_case(known);
        if word.starts_with('-') && !self.text[next..].starts_with('-') {
            return self.value_of(Kind::of(word), next);
        }
        if is("password")
            || (is("by") && self.before.iter().any(|word| ends_in(word, &["identified", "password"])))
        {
            return self.opening(next).and_then(|_| self.value(next));
        }
        if !(is("bearer") || is("basic") || is("token")) {
            return None;
        }
        let end = end_of(self.text, next, |byte| is_in_name(byte) || b"+/=.~".contains(&byte));
        let token = self.text[next..end].trim_end_matches('.');
        let is_credential = if is("basic") {
            token.len() >= 8
                && BASE64_STANDARD.decode(token).is_ok_and(|pair| pair.is_ascii() && pair.contains(&b':'))
        } else {
            let has_digit = token.contains(char::is_numeric);
            if is("bearer") { has_digit || token.len() >= 8 } else { has_digit && token.len() >= 8 }
        };
        is_credential.then_some(next..next + token.len())
    }

    /// Where the value starts, if the name that ends at `end` is given one.
    fn assigned(&self, end: usize) -> Option<usize> {
        let closed = self.opening(end).unwrap_or(end);
        let sign =
            self.past_blanks(closed + usize::from(closed > end && self.text[closed..].starts_with(']')));
        match &self.text.as_bytes()[sign..] {
            [b':', b':', ..] => None,
            [b'=' | b':', b'=', ..] | [b'=', b'>', ..] => Some(self.past_blanks(sign + 2)),
            [b'=' | b':', ..] => Some(self.past_blanks(sign + 1)),
            _ => None,
        }
    }

    fn labelled(&self, place: Range<usize>, start: usize) -> Option<Range<usize>> {
        let text = self.text;
        let (before, name, sign) = (&text[..place.start], &text[place.clone()], &text[place.end..start]);
        // The colons of `http://auth:8080` and `app:session:42` assign nothing, nor does `TOKEN= command`, and the
        // quote in `grep "token=" file` opens nothing.
        let closes = self.opening(start).is_some_and(|inside| {
            sign.len() == 1
                && before.ends_with(&text[start..inside])
                && end_of(text, inside, is_in_word) == inside
        });
        if closes
            || (sign == ":" && before.ends_with(['/', ':', '@']))
            || (sign == "= " && !name.contains(char::is_lowercase))
        {
            return None;
        }
        // As in `name: DB_PASSWORD, value: ...`.
        let is_paired = name.eq_ignore_ascii_case("value") && ends_in(self.before[0], &["name", "key"]);
        let kind = Kind::of(if is_paired { self.before[1] } else { name });
        if kind != Kind::Secret || self.opening(start).is_some() {
            return self.value_of(kind, start);
        }
        let line = || start..end_of(text, start, |byte| !matches!(byte, b'\n' | b'\r'));
        let first = end_of(text, start, |byte| byte.is_ascii_alphabetic());
        let next = self.past_blanks(first);
        let is_spaced = sign.ends_with([' ', '\t']);
        if next > first && SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(&text[start..first])) {
            self.value(next)
        } else if sign.starts_with(':') && ends_in(name, &["cookie", "authorization"]) {
            // A header ends with its line, or with the quotes that it is in.
            let quote = before.bytes().next_back().filter(|byte| is_quote(*byte));
            Some(start..end_of(text, start, |byte| !matches!(byte, b'\n' | b'\r') && Some(byte) != quote))
        } else if ends_in(name, PHRASES) {
            let indented = before.trim_end_matches([' ', '\t']);
            if is_spaced && (indented.is_empty() || indented.ends_with('\n')) {
                Some(line())
            } else {
                self.value(start)
            }
        } else {
            // As in `auth: fix the login`.
            let is_prose = sign == ": "
                && first - start <= 6
                && next > first
                && text[next..].starts_with(char::is_lowercase);
            self.value(start).filter(|_| !is_prose)
        }
    }

    fn value_of(&self, kind: Kind, start: usize) -> Option<Range<usize>> {
        let word = |inside: fn(u8) -> bool| {
            let start = self.opening(start).unwrap_or(start);
            start..end_of(self.near(start), start, inside)
        };
        match kind {
            Kind::Secret => self.value(start),
            Kind::Account if self.opening(start).is_some() => self.password_in(self.value(start)?),
            Kind::Account => self.password_in(word(is_in_word)),
            Kind::Key => {
                let key = word(is_in_name);
                shapes::is_generated_key(&self.text[key.clone()])
                    .then(|| key.start..end_of(self.text, key.end, is_in_name))
            }
            Kind::Id | Kind::Row | Kind::Plain => None,
        }
    }

    /// What is in quotes or brackets, or else one word.
    fn value(&self, start: usize) -> Option<Range<usize>> {
        let text = self.text;
        if let Some(inside) = self.opening(start) {
            let unclosed = || if self.is_cut { text.len() } else { end_of(text, inside, is_in_word) };
            return Some(inside..self.closing(start, inside).unwrap_or_else(unclosed));
        }
        match &text.as_bytes()[start..] {
            // These only say where the secret is, and may run a command.
            [b'$', b'(' | b'{', ..] => return None,
            [b'[' | b'{', ..] => {
                let mut depth = 0_usize;
                let length = text[start..].bytes().position(|byte| {
                    depth = depth + usize::from(matches!(byte, b'[' | b'{'))
                        - usize::from(matches!(byte, b']' | b'}'));
                    depth == 0
                });
                return Some(start..length.map_or(text.len(), |length| start + length + 1));
            }
            _ => {}
        }
        // In JSON, a comma ends a number.
        if text[..start].trim_end_matches([' ', ':']).ends_with('"') {
            return Some(start..end_of(text, start, |byte| is_in_word(byte) && !b",}]".contains(&byte)));
        }
        let mut end = start;
        loop {
            end = end_of(text, end, |byte| is_in_word(byte) && !matches!(byte, b'&' | b';' | b'|'));
            // An `&` is part of the value, unless another parameter or command follows.
            if !text[end..].starts_with('&') {
                break;
            }
            let name = end_of(text, end + 1, |byte| is_in_name(byte) || b".[]".contains(&byte));
            if name == end + 1 || text[name..].starts_with('=') {
                break;
            }
            end = name;
        }
        Some(start..start + text[start..end].trim_end_matches([',', ')', '}', ']', '\\']).len())
    }

    /// The end of the quote at `at`, which has backslashes before it if it is within other quotes.
    fn opening(&self, at: usize) -> Option<usize> {
        let quote = end_of(self.text, at, |byte| byte == b'\\');
        (quote - at < 8 && is_quote(*self.text.as_bytes().get(quote)?)).then_some(quote + 1)
    }

    /// The start of the quote that matches the one in `start..inside`.
    fn closing(&self, start: usize, inside: usize) -> Option<usize> {
        let bytes = self.text.as_bytes();
        let (quote, escapes) = (bytes[inside - 1], inside - 1 - start);
        let mut from = inside;
        loop {
            let at = from + memchr::memchr(quote, &bytes[from..])?;
            let backslashes = bytes[from..at].iter().rev().take_while(|byte| **byte == b'\\').count();
            // SQL escapes a quote by doubling it.
            let is_doubled = escapes == 0 && backslashes == 0 && bytes.get(at + 1) == Some(&quote);
            if !is_doubled && backslashes % (2 * escapes + 2) == escapes {
                return Some(at - escapes);
            }
            from = at + 1 + usize::from(is_doubled);
        }
    }

    /// A tag with no end is a placeholder, as in `login <password>`.
    fn in_element(&self, name: &str, start: usize) -> Option<Range<usize>> {
        let rest = &self.text[start..];
        if rest.starts_with("<![CDATA[") {
            return Some(start..rest.find("]]>").map_or(self.text.len(), |length| start + length + 3));
        }
        let end = end_of(self.text, start, |byte| byte != b'<');
        let tag = self.near(end)[end..].strip_prefix("</").and_then(|tag| tag.split('>').next());
        let may_be_closed = self.is_cut && self.near(end).len() == self.text.len();
        (may_be_closed || tag.is_some_and(|tag| tag.ends_with(name))).then_some(start..end)
    }

    /// The password of the URL whose authority is at `start`. Over HTTP, a user with no password is a key.
    fn in_url(&self, scheme: &str, start: usize) -> Option<Range<usize>> {
        let end = end_of(self.text, start, |byte| is_in_word(byte) && byte != b'/');
        let authority = &self.text[start..end];
        if let Some(length) = authority.rfind('@') {
            let account = start..start + length;
            let is_key = ends_in(scheme, &["http", "https"])
                && !authority[..length].trim_end_matches(':').contains([':', '?']);
            return if is_key { Some(account) } else { self.password_in(account) };
        }
        // What is no port is a password with a slash in it.
        authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.bytes().all(|byte| byte.is_ascii_digit() || byte == b']'))?;
        let at = end_of(self.near(end), end, |byte| is_in_word(byte) && byte != b'@');
        self.text[at..].starts_with('@').then(|| self.password_in(start..at))?
    }

    /// In `USER:PASSWORD`, which `1000:1000` is not.
    fn password_in(&self, account: Range<usize>) -> Option<Range<usize>> {
        let (user, password) = self.text[account.clone()].split_once(':')?;
        let is_group = user.parse::<u16>().is_ok() && password.parse::<u16>().is_ok();
        (!is_group).then(|| account.end - password.len()..account.end)
    }

    fn past_blanks(&self, at: usize) -> usize {
        end_of(self.text, at, |byte| matches!(byte, b' ' | b'\t'))
    }

    /// The text up to a little after `at`.
    fn near(&self, at: usize) -> &'a str {
        &self.text[..self.text.floor_char_boundary(at + REACH)]
    }
}

fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn is_in_word(byte: u8) -> bool {
    !byte.is_ascii_whitespace() && !is_quote(byte)
}

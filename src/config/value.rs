//! Settings that are written as text: addresses, durations, sizes, rates and choices.

use std::fmt;
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytesize::ByteSize;
use ipnet::IpNet;
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer};
use strum::VariantArray;
use url::Url;

use super::schema::{Isolation, LogFormat, Per, Rate};
use crate::wire::Revision;

pub(super) fn one<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<T, D::Error> {
    Text::deserialize(from).map(|text| text.0)
}

pub(super) fn some<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<Option<T>, D::Error> {
    one(from).map(Some)
}

pub(super) fn many<'de, D: Deserializer<'de>, T: FromText>(from: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Text<T>>::deserialize(from)?.into_iter().map(|text| text.0).collect())
}

pub(super) fn size<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    one(from).map(|size: ByteSize| usize::try_from(size.as_u64()).unwrap_or(usize::MAX))
}

pub(super) fn delay<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    one(from).map(|Delay(delay)| Some(delay))
}

pub(super) fn hosts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(many(from)?.into_iter().map(|Host(host)| host).collect())
}

pub(super) fn origins<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(many(from)?.into_iter().map(|Origin(origin)| origin).collect())
}

/// A failure shows `EXPECTED` and never the text, which may have come from a secret.
pub(super) trait FromText: Sized {
    const EXPECTED: &str;
    fn from_text(text: &str) -> Option<Self>;

    /// Every text that it takes, if they can be listed.
    fn choices() -> Vec<&'static str> {
        Vec::new()
    }
}

/// A setting that is one of a few names.
pub(super) trait Choice: Copy + VariantArray + Into<&'static str> {
    const EXPECTED: &str;
}

impl<T: Choice> FromText for T {
    const EXPECTED: &str = <T as Choice>::EXPECTED;
    fn from_text(text: &str) -> Option<Self> {
        choose(text, T::VARIANTS.iter().map(|&choice| (choice.into(), choice)))
    }

    fn choices() -> Vec<&'static str> {
        T::VARIANTS.iter().map(|&choice| choice.into()).collect()
    }
}

/// A `T` written as text, or as the whole number or boolean that the text would spell.
pub(super) struct Text<T>(pub T);

impl<'de, T: FromText> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(TextVisitor(PhantomData)).map(Self)
    }
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: FromText> Visitor<'_> for TextVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text).ok_or_else(|| E::custom(format_args!("expected {}", T::EXPECTED)))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<T, E> {
        self.visit_str(&flag.to_string())
    }
}

impl FromText for String {
    const EXPECTED: &str = "text in quotes, with no NUL character";
    fn from_text(text: &str) -> Option<Self> {
        (!text.contains('\0')).then(|| text.to_owned())
    }
}

impl FromText for SocketAddr {
    const EXPECTED: &str = r#"an IP address and a port, such as "127.0.0.1:8750" or "[::]:8750""#;
    fn from_text(text: &str) -> Option<Self> {
        text.trim().to_ascii_lowercase().replace("localhost:", "127.0.0.1:").parse().ok()
    }
}

impl FromText for Url {
    const EXPECTED: &str = "a URL that starts with http:// or https://";
    fn from_text(text: &str) -> Option<Self> {
        Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}

impl FromText for IpNet {
    const EXPECTED: &str = r#"an IP address or a network, such as "10.0.0.0/8""#;
    fn from_text(text: &str) -> Option<Self> {
        let text = text.trim();
        text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(Self::from))
    }
}

pub(super) struct Host(String);

impl FromText for Host {
    const EXPECTED: &str = r#"a host name with no scheme, path or wildcard, such as "mcp.example.com""#;
    fn from_text(text: &str) -> Option<Self> {
        let host = text.trim().to_ascii_lowercase();
        (host.parse::<http::uri::Authority>().is_ok() && !host.contains(['@', '*'])).then_some(Self(host))
    }
}

/// In the form that browsers send.
pub(super) struct Origin(String);

impl FromText for Origin {
    const EXPECTED: &str = r#"an origin with no path or wildcard, such as "https://app.example.com""#;
    fn from_text(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        let origin = format!("{}://{}", url.scheme(), url.authority());
        let is_bare = url.as_str().trim_end_matches('/') == origin && !origin.contains(['@', '*']);
        is_bare.then_some(Self(origin))
    }
}

impl FromText for Duration {
    const EXPECTED: &str = r#"a duration from 1ms to a year, with its unit, such as "30s" or "5m""#;
    fn from_text(text: &str) -> Option<Self> {
        let allowed = Duration::from_millis(1)..=Duration::from_secs(366 * 86_400);
        // humantime reads `M` as months, which nobody means here.
        humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok().filter(|d| allowed.contains(d))
    }
}

/// A duration that may be zero.
pub(super) struct Delay(Duration);

impl FromText for Delay {
    const EXPECTED: &str = r#"a duration with its unit, such as "5s", or "0s" for none"#;
    fn from_text(text: &str) -> Option<Self> {
        let zero =
            || humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok().filter(Duration::is_zero);
        Duration::from_text(text).or_else(zero).map(Self)
    }
}

impl FromText for ByteSize {
    const EXPECTED: &str = r#"a size such as "64KiB" or "32MiB""#;
    fn from_text(text: &str) -> Option<Self> {
        text.trim().parse().ok()
    }
}

impl FromText for Rate {
    const EXPECTED: &str = r#"a rate of 1 to a billion calls in a period, such as "600/m" or "5/10s""#;
    fn from_text(text: &str) -> Option<Self> {
        let (count, period) = text.split_once('/')?;
        let count = count.trim().parse().ok().filter(|count| (1..=MAX_CALLS).contains(count))?;
        let period = period.trim();
        let implied = if period.starts_with(char::is_alphabetic) { "1" } else { "" };
        Some(Self { count, period: Duration::from_text(&format!("{implied}{period}"))? })
    }
}

pub(super) const MAX_CALLS: u64 = 1_000_000_000;

impl FromText for [u8; 32] {
    const EXPECTED: &str = "the key's SHA-256 digest as 64 hex digits, which `toolcrib key new` prints";
    fn from_text(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text.trim()).ok()
    }
}

impl FromText for Revision {
    const EXPECTED: &str = r#"a revision of MCP in quotes, such as "2025-11-25" or "2026-07-28""#;
    fn from_text(text: &str) -> Option<Self> {
        text.trim().parse().ok()
    }
}

impl Choice for LogFormat {
    const EXPECTED: &str = r#""text" or "json""#;
}

impl Choice for Isolation {
    const EXPECTED: &str = r#""caller", "shared" or "session""#;
}

impl Choice for Per {
    const EXPECTED: &str = r#""caller", "role", "tool", "upstream" or "group""#;
}

pub(super) fn choose<T>(text: &str, choices: impl IntoIterator<Item = (&'static str, T)>) -> Option<T> {
    choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|(_, choice)| choice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_take_a_unit_or_a_duration() {
        for (text, count, seconds) in [
            ("600/m", 600, 60),
            ("5 / 10s", 5, 10),
            ("1/hour", 1, 3600),
            ("9/M", 9, 60),
            ("2/day", 2, 86_400),
        ] {
            assert_eq!(Rate::from_text(text), Some(Rate { count, period: Duration::from_secs(seconds) }));
        }
        for text in ["600", "0/s", "-1/s", "1.5/s", "1/0s", "1/60", "1/", "/s", "1/9years"] {
            assert_eq!(Rate::from_text(text), None, "{text}");
        }
    }

    #[test]
    fn origins_take_the_form_that_browsers_send() {
        let origin = |text| Origin::from_text(text).map(|origin| origin.0);
        assert_eq!(origin("HTTPS://App.Example.com:443/").unwrap(), "https://app.example.com");
        assert_eq!(origin("chrome-extension://abc").unwrap(), "chrome-extension://abc");
        for text in ["*", "app.example.com", "localhost:3000", "https://a.example/path", "https://*.example"]
        {
            assert_eq!(origin(text), None, "{text}");
        }
    }
}

//! An upstream's `url`: one, or a list of its nodes.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::value::{self, FromText, Text};

pub const MAX_NODES: usize = 32;

/// At least one, and none twice.
pub(super) struct Urls(pub Vec<Url>);

impl<'de> Deserialize<'de> for Urls {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Urls {
    type Value = Urls;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, or a list of them", Url::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Urls, E> {
        value::one(de::value::StrDeserializer::new(text)).map(|url| Self(vec![url]))
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Urls, A::Error> {
        Err(de::Error::custom("is a table; write a URL, or a list of them"))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Urls, A::Error> {
        while let Some(Text(url)) = items.next_element()? {
            if self.0.contains(&url) {
                return Err(de::Error::custom("lists one URL twice; remove one"));
            }
            self.0.push(url);
            if self.0.len() > MAX_NODES {
                return Err(de::Error::custom(format_args!("lists more than {MAX_NODES} replicas")));
            }
        }
        if self.0.is_empty() { Err(de::Error::custom("is empty; list a URL")) } else { Ok(self) }
    }
}

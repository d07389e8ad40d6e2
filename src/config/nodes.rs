//! An upstream's `url`: one, or a list of its nodes.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use url::Url;

use super::value::{FromText, Text};

pub const MAX_REPLICAS: usize = 32;

pub(super) struct Urls {
    pub first: Url,
    pub others: Vec<Url>,
}

impl<'de> Deserialize<'de> for Urls {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(UrlsVisitor)
    }
}

struct UrlsVisitor;

impl<'de> Visitor<'de> for UrlsVisitor {
    type Value = Urls;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, or a list of them", Url::EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Urls, E> {
        let Text(first) = Text::deserialize(de::value::StrDeserializer::new(text))?;
        Ok(Urls { first, others: Vec::new() })
    }

    fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Urls, A::Error> {
        Err(de::Error::custom("is a table; write a URL, or a list of them"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Urls, A::Error> {
        let Text(first) = items.next_element()?.ok_or_else(|| de::Error::custom("is empty; list a URL"))?;
        let mut others = Vec::new();
        while let Some(Text(url)) = items.next_element()? {
            if url == first || others.contains(&url) {
                return Err(de::Error::custom("lists one URL twice; remove one"));
            }
            others.push(url);
            if others.len() == MAX_REPLICAS {
                return Err(de::Error::custom(format_args!("lists more than {MAX_REPLICAS} replicas")));
            }
        }
        Ok(Urls { first, others })
    }
}

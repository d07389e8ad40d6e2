//! The JSON Schema of the config, found by asking the types that parse it what they expect.
//!
//! A derive would describe a field's Rust type, and most settings are written as text and parsed into another. A
//! [`Probe`] instead leads the real parser to one place in the file, and stops it there with what it asked for.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Expected, Visitor};
use serde_json::{Map, Value, json};

use super::schema::Config;
use super::{search, traces, upstream};

const VARIABLE: &str = r"\$\{";

pub fn json_schema() -> Value {
    let mut schema = describe::<Config>(&[]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "toolcrib's config.toml".into();
    // Loading takes these out before it reads the rest.
    schema["properties"]["include"] = describe::<Vec<String>>(&[]);
    schema["properties"]["search"] = describe::<search::Written>(&[]);
    schema["properties"]["traces"] = describe::<traces::Written>(&[]);
    schema["properties"]["upstreams"] =
        json!({ "type": "object", "additionalProperties": describe::<upstream::Written>(&[]) });
    let upstream = &mut schema["properties"]["upstreams"]["additionalProperties"]["properties"];
    // The parser would run a program named `true`, which nobody means.
    upstream["command"]["type"] = "string".into();
    upstream["pass_headers"]["anyOf"] =
        json!([describe::<Vec<String>>(&[]), describe::<BTreeMap<String, String>>(&[])]);
    schema
}

fn describe<T: DeserializeOwned>(path: &[&str]) -> Value {
    let inner = |key| describe::<T>(&[path, &[key]].concat());
    match T::deserialize(Probe(path, None)).err().unwrap_or(Wanted::Unknown) {
        Wanted::Struct(keys) => {
            let properties: Map<_, _> = keys.iter().map(|key| (key.to_string(), inner(key))).collect();
            json!({ "type": "object", "properties": properties, "additionalProperties": false })
        }
        Wanted::Map => json!({ "type": "object", "additionalProperties": inner("name") }),
        Wanted::List => json!({ "type": "array", "items": inner("item") }),
        Wanted::Choice(names) => json!({ "enum": names }),
        Wanted::String => json!({ "type": "string" }),
        // `${VARIABLE}` can stand for a number or a boolean.
        Wanted::Scalar(kind) => json!({ "type": [kind, "string"], "pattern": VARIABLE }),
        Wanted::Text(expected) => match choices(&expected) {
            Some(names) => json!({ "anyOf": [{ "enum": names }, { "type": "string", "pattern": VARIABLE }] }),
            None => {
                let takes =
                    |sample| matches!(T::deserialize(Probe(path, Some(&sample))), Err(Wanted::Sample));
                let mut kinds = vec!["string"];
                kinds.extend((takes(json!(0)) || takes(json!(1024))).then_some("integer"));
                kinds.extend(takes(json!(true)).then_some("boolean"));
                json!({ "type": kinds, "description": expected })
            }
        },
        Wanted::Any(expected) => json!({ "description": expected }),
        Wanted::Sample | Wanted::OtherType | Wanted::Unknown => json!({}),
    }
}

/// The names in `"a", "b" or "c"`, if it says no more than that.
fn choices(expected: &str) -> Option<Vec<&str>> {
    let is_list = expected.split('"').step_by(2).all(|between| matches!(between, "" | ", " | " or "));
    is_list.then(|| expected.split('"').skip(1).step_by(2).collect())
}

/// A document that has only the keys of this path, one inside the other, and perhaps a sample value at its end.
#[derive(Clone, Copy)]
struct Probe<'a>(&'a [&'a str], Option<&'a Value>);

#[derive(Debug)]
enum Wanted {
    Struct(&'static [&'static str]),
    Map,
    List,
    Choice(&'static [&'static str]),
    String,
    Scalar(&'static str),
    /// With the words that an error would use.
    Text(String),
    /// Text or a table, which is parsed later.
    Any(String),
    /// It took the sample.
    Sample,
    OtherType,
    Unknown,
}

macro_rules! wants {
    ($wanted:expr => $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Wanted> { Err($wanted) })*
    };
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Wanted;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Wanted> {
        if let Some(sample) = self.1 {
            return Err(sample
                .clone()
                .deserialize_any(visitor)
                .map_or(Wanted::OtherType, |_| Wanted::Sample));
        }
        let expected = (&visitor as &dyn Expected).to_string();
        match visitor.visit_map(MapDeserializer::new(std::iter::empty::<(&str, &str)>())) {
            Err(Wanted::OtherType) => Err(Wanted::Text(expected)),
            _ => Err(Wanted::Any(expected)),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Wanted> {
        if self.0.is_empty() { Err(Wanted::Struct(keys)) } else { visitor.visit_map(self) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Wanted> {
        if self.0.is_empty() { Err(Wanted::Map) } else { visitor.visit_map(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Wanted> {
        if self.0.is_empty() { Err(Wanted::List) } else { visitor.visit_seq(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        _: V,
    ) -> Result<V::Value, Wanted> {
        Err(Wanted::Choice(names))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Wanted> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Wanted> {
        visitor.visit_newtype_struct(self)
    }

    wants!(Wanted::String => deserialize_str deserialize_string);
    wants!(Wanted::Scalar("boolean") => deserialize_bool);
    wants!(Wanted::Scalar("number") => deserialize_f32 deserialize_f64);
    wants!(Wanted::Scalar("integer") => deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    wants!(Wanted::Unknown => deserialize_ignored_any);
    serde::forward_to_deserialize_any!(char bytes byte_buf unit unit_struct tuple tuple_struct identifier);
}

/// The value always ends the parse, so no second key is asked for.
impl<'de> de::MapAccess<'de> for Probe<'_> {
    type Error = Wanted;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Wanted> {
        seed.deserialize(StrDeserializer::new(self.0[0])).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Wanted> {
        seed.deserialize(Probe(&self.0[1..], self.1))
    }
}

impl<'de> de::SeqAccess<'de> for Probe<'_> {
    type Error = Wanted;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Wanted> {
        de::MapAccess::next_value_seed(self, seed).map(Some)
    }
}

impl de::Error for Wanted {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Unknown
    }

    fn invalid_type(_: de::Unexpected<'_>, _: &dyn Expected) -> Self {
        Self::OtherType
    }
}

impl std::error::Error for Wanted {}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the parser wants {self:?}")
    }
}

//! `[roles.NAME.arguments]`: JSON Schemas, compiled when the config loads.

use std::collections::BTreeSet;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde::Deserialize;
use serde_json::Value;

use super::names;

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// Keywords that hold a schema, or a list of them.
const APPLYING: &str = "allOf anyOf oneOf not if then else items prefixItems contains additionalProperties \
                        propertyNames unevaluatedItems unevaluatedProperties";
/// Keywords that hold a table of schemas.
const TABLES: &str = "properties patternProperties dependentSchemas $defs";
const PLAIN: &str = "type const enum required dependentRequired pattern format minLength maxLength minimum maximum \
                     exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems uniqueItems minContains \
                     maxContains minProperties maxProperties $schema $ref $comment title description";

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Value")]
pub struct ArgumentSchema {
    pub written: Value,
    pub validator: Arc<Validator>,
    /// The keys that it names, at any depth.
    pub keys: BTreeSet<String>,
    /// Whether its verdict could depend on the exact value of a number.
    pub reads_numbers: bool,
}

impl PartialEq for ArgumentSchema {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl TryFrom<Value> for ArgumentSchema {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        // A backtracking engine can give up, and under `not` that would count as a pass.
        let validator = jsonschema::options()
            .with_draft(Draft::Draft202012)
            .with_pattern_options(PatternOptions::regex())
            .should_validate_formats(true)
            .should_ignore_unknown_formats(false)
            .offline()
            .build(&written)
            .map_err(|error| {
                format!("is not a usable JSON Schema at `{}`: {}", error.instance_path(), error.masked())
            })?;
        let (validator, keys) = (validator.into(), BTreeSet::new());
        let mut schema = Self { written: written.clone(), validator, keys, reads_numbers: false };
        schema.survey(&written)?;
        Ok(schema)
    }
}

impl ArgumentSchema {
    /// JSON Schema ignores a mistyped keyword, which here would let everything through.
    fn survey(&mut self, schema: &Value) -> Result<(), String> {
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let among = |list: &str| list.split_whitespace().any(|known| known == keyword);
            let members = || value.as_object().into_iter().flatten();
            if among(APPLYING) {
                one_or_many(value).iter().try_for_each(|inner| self.survey(inner))?;
            } else if among(TABLES) {
                members().try_for_each(|(_, inner)| self.survey(inner))?;
            } else if !among(PLAIN) {
                let known = [PLAIN, TABLES, APPLYING].into_iter().flat_map(str::split_whitespace);
                return Err(format!("unknown keyword `{keyword}`; {}", names::suggest(keyword, known)));
            }
            let names = |list| one_or_many(list).iter().filter_map(Value::as_str).map(str::to_owned);
            match keyword.as_str() {
                "properties" | "dependentSchemas" => self.keys.extend(members().map(|(key, _)| key.clone())),
                "required" => self.keys.extend(names(value)),
                "dependentRequired" => {
                    self.keys.extend(members().flat_map(|(key, list)| names(list).chain([key.clone()])));
                }
                "const" | "enum" => self.survey_literal(value),
                "type" => self.reads_numbers |= names(value).any(|name| name == "integer"),
                "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf"
                | "uniqueItems" => {
                    self.reads_numbers = true;
                }
                "$schema" if value != DIALECT => return Err(format!("`$schema` must be {DIALECT}")),
                _ => {}
            }
        }
        Ok(())
    }

    fn survey_literal(&mut self, value: &Value) {
        match value {
            Value::Number(_) => self.reads_numbers = true,
            Value::Array(items) => items.iter().for_each(|item| self.survey_literal(item)),
            Value::Object(members) => {
                self.keys.extend(members.keys().cloned());
                members.values().for_each(|member| self.survey_literal(member));
            }
            _ => {}
        }
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

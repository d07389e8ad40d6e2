//! A tool's parameters are declared once, and give both its schema and the checks on a call.

use jiff::civil::Date;
use serde_json::{Map, Value, json};

/// In characters for text, and in items for a list.
pub(super) const MAX_LENGTH: usize = 100_000;

/// A result object, or a reason that the model can act on.
pub(super) type Outcome = Result<Value, String>;

/// Reports work done out of a total. It fails once the caller has gone.
pub(super) type Progress<'a> = &'a dyn Fn(u64, u64) -> Result<(), String>;

pub(in crate::cli::demo) struct Tool {
    pub name: &'static str,
    description: &'static str,
    effect: Effect,
    params: Vec<Param>,
    run: Box<dyn Fn(&Call<'_>) -> Outcome + Send + Sync>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Reads,
    Adds,
    /// Overwrites or removes.
    Destroys,
}

struct Param {
    name: &'static str,
    kind: Kind,
    description: &'static str,
    is_required: bool,
}

/// It is displayed as what a caller must send.
#[derive(Clone, Copy, derive_more::Display)]
pub(super) enum Kind {
    #[display("text of at most {_0} characters")]
    Text(usize),
    #[display("one of {}", _0.join(", "))]
    Choice(&'static [&'static str]),
    #[display("a real date, written as YYYY-MM-DD")]
    Day,
    #[display("true or false")]
    Flag,
    #[display("a number")]
    Number,
    #[display("a whole number from {_0} to {_1}")]
    Integer(i64, i64),
    #[display("a list of at most {} numbers", MAX_LENGTH)]
    Numbers,
}

impl Tool {
    /// A read-only tool with no parameters.
    pub(super) fn new(
        name: &'static str,
        run: impl Fn(&Call<'_>) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self { name, description: "", effect: Effect::Reads, params: Vec::new(), run: Box::new(run) }
    }

    pub(super) fn about(self, description: &'static str) -> Self {
        Self { description, ..self }
    }

    pub(super) fn effect(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub(super) fn needs(mut self, name: &'static str, kind: Kind, description: &'static str) -> Self {
        self.params.push(Param { name, kind, description, is_required: true });
        self
    }

    pub(super) fn takes(mut self, name: &'static str, kind: Kind, description: &'static str) -> Self {
        self.params.push(Param { name, kind, description, is_required: false });
        self
    }

    pub(super) fn definition(&self) -> Value {
        let property = |param: &Param| {
            let mut schema = param.kind.schema();
            schema["description"] = param.description.into();
            (param.name.to_owned(), schema)
        };
        json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": {
                "type": "object",
                "properties": self.params.iter().map(property).collect::<Map<_, _>>(),
                "required": self.params.iter().filter(|p| p.is_required).map(|p| p.name).collect::<Vec<_>>(),
                "additionalProperties": false,
            },
            "annotations": {
                "readOnlyHint": self.effect == Effect::Reads,
                "destructiveHint": self.effect == Effect::Destroys,
                "openWorldHint": false,
            },
        })
    }

    pub(super) fn call(&self, arguments: &Value, progress: Progress<'_>) -> Outcome {
        if !arguments.is_object() && !arguments.is_null() {
            return Err("The arguments must be an object.".to_owned());
        }
        let names: Vec<&str> = self.params.iter().map(|param| param.name).collect();
        let mut given = arguments.as_object().into_iter().flat_map(Map::keys);
        if let Some(unknown) = given.find(|key| !names.contains(&key.as_str())) {
            return Err(format!("There is no argument `{unknown:.64}`. This tool takes {names:?}."));
        }
        for Param { name, kind, is_required, .. } in &self.params {
            match &arguments[name] {
                Value::Null if *is_required => return Err(format!("`{name}` is required.")),
                value if value.is_null() || kind.accepts(value) => {}
                _ => return Err(format!("`{name}` must be {kind}.")),
            }
        }
        (self.run)(&Call { arguments, progress })
    }
}

impl Kind {
    fn schema(self) -> Value {
        match self {
            Self::Text(length) => json!({ "type": "string", "maxLength": length }),
            Self::Choice(choices) => json!({ "type": "string", "enum": choices }),
            Self::Day => json!({ "type": "string", "format": "date" }),
            Self::Flag => json!({ "type": "boolean" }),
            Self::Number => json!({ "type": "number" }),
            Self::Integer(min, max) => json!({ "type": "integer", "minimum": min, "maximum": max }),
            Self::Numbers => {
                json!({ "type": "array", "items": { "type": "number" }, "maxItems": MAX_LENGTH })
            }
        }
    }

    fn accepts(self, value: &Value) -> bool {
        match self {
            Self::Text(length) => value.as_str().is_some_and(|text| text.chars().count() <= length),
            Self::Choice(choices) => choices.iter().any(|choice| value == choice),
            Self::Day => day(value).is_some(),
            Self::Flag => value.is_boolean(),
            Self::Number => value.is_number(),
            Self::Integer(min, max) => integer(value).is_some_and(|n| (min..=max).contains(&n)),
            Self::Numbers => value
                .as_array()
                .is_some_and(|all| all.len() <= MAX_LENGTH && all.iter().all(Value::is_number)),
        }
    }
}

fn day(value: &Value) -> Option<Date> {
    value.as_str()?.trim().parse().ok()
}

/// JSON Schema counts `3.0` as an integer.
fn integer(value: &Value) -> Option<i64> {
    value.as_f64().filter(|n| n.fract() == 0.0).map(|n| n as i64)
}

/// Checked arguments. An absent one reads as empty, zero or false.
pub(super) struct Call<'a> {
    arguments: &'a Value,
    pub progress: Progress<'a>,
}

impl Call<'_> {
    pub fn has(&self, name: &str) -> bool {
        !self.arguments[name].is_null()
    }

    pub fn text(&self, name: &str) -> &str {
        self.arguments[name].as_str().unwrap_or_default()
    }

    pub fn day(&self, name: &str) -> Date {
        day(&self.arguments[name]).unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.arguments[name] == true
    }

    pub fn number(&self, name: &str) -> f64 {
        self.arguments[name].as_f64().unwrap_or_default()
    }

    pub fn integer(&self, name: &str) -> i64 {
        integer(&self.arguments[name]).unwrap_or_default()
    }

    pub fn numbers(&self, name: &str) -> Vec<f64> {
        self.arguments[name].as_array().into_iter().flatten().filter_map(Value::as_f64).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_arguments_say_what_to_send() {
        let tool = Tool::new("t", |call| Ok(json!({ "n": call.integer("n") })))
            .needs("n", Kind::Integer(1, 5), "")
            .takes("on", Kind::Day, "");
        let call = |arguments| tool.call(&arguments, &|_, _| Ok(()));
        assert_eq!(call(json!({ "n": 3.0, "on": null })), Ok(json!({ "n": 3 })));
        for (arguments, reason) in [
            (json!(null), "`n` is required."),
            (json!([3]), "The arguments must be an object."),
            (json!({ "n": "3" }), "`n` must be a whole number from 1 to 5."),
            (json!({ "n": 1e99 }), "`n` must be a whole number from 1 to 5."),
            (json!({ "n": 1, "on": "2027-02-29" }), "`on` must be a real date, written as YYYY-MM-DD."),
            (json!({ "m": 1 }), r#"There is no argument `m`. This tool takes ["n", "on"]."#),
        ] {
            assert_eq!(call(arguments), Err(reason.to_owned()));
        }
    }
}

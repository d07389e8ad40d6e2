//! Small MCP servers that do real work with no network or files. They speak the modern revision only.

mod dates;
mod desk;
mod expression;
mod http;
mod math;
mod rpc;
mod text;
mod tool;

pub(super) use self::http::listen;
use self::tool::Tool;

pub(super) fn all() -> [Server; 4] {
    [text::server(), math::server(), dates::server(), desk::server()]
}

pub(super) struct Server {
    pub name: &'static str,
    pub instructions: &'static str,
    pub tools: Vec<Tool>,
    prompts: Vec<Prompt>,
    resources: Vec<Resource>,
}

/// A prompt with one required argument, which follows its text.
struct Prompt {
    name: &'static str,
    description: &'static str,
    argument: &'static str,
    text: &'static str,
}

/// A Markdown resource.
struct Resource {
    uri: &'static str,
    name: &'static str,
    description: &'static str,
    read: Box<dyn Fn() -> String + Send + Sync>,
}

impl Server {
    fn new(name: &'static str, instructions: &'static str, tools: Vec<Tool>) -> Self {
        Self { name, instructions, tools, prompts: Vec::new(), resources: Vec::new() }
    }

    fn tool(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    impl Server {
        pub(super) fn call(&self, name: &str, arguments: Value) -> tool::Outcome {
            self.tool(name).unwrap().call(&arguments, &|_, _| Ok(()))
        }
    }

    /// Values of the right type that sit at the edges of what a schema allows.
    fn extremes(schema: &Value) -> Vec<Value> {
        match schema["type"].as_str().unwrap() {
            _ if schema["enum"].is_array() => schema["enum"].as_array().unwrap().clone(),
            _ if schema["format"] == "date" => vec![json!("0000-01-01"), json!("9999-12-31")],
            "string" => vec![json!(""), json!("İß\u{301} 🦀\r\n(")],
            "integer" => vec![schema["minimum"].clone(), schema["maximum"].clone()],
            "number" => vec![json!(0), json!(f64::MIN)],
            "array" => vec![json!([]), json!([0]), json!([f64::MAX, f64::MAX, f64::MIN])],
            _ => vec![json!(true), json!(false)],
        }
    }

    #[test]
    fn every_tool_answers_extreme_arguments_with_an_object_or_a_reason() {
        for tool in all().iter().flat_map(|server| &server.tools) {
            let mut calls = vec![json!({})];
            for (name, schema) in tool.definition()["inputSchema"]["properties"].as_object().unwrap() {
                let with = |call: &Value, value| {
                    let mut call = call.clone();
                    call[name] = value;
                    call
                };
                calls = calls.iter().flat_map(|c| extremes(schema).into_iter().map(|v| with(c, v))).collect();
            }
            for call in calls {
                match tool.call(&call, &|_, _| Err("stop".to_owned())) {
                    Ok(result) => assert!(result.is_object(), "{} {call}", tool.name),
                    Err(reason) => assert!(!reason.is_empty(), "{} {call}", tool.name),
                }
            }
        }
    }
}

//! The MCP methods.

use serde_json::{Value, json};

use super::tool::Progress;
use super::{Prompt, Resource, Server};
use crate::wire::Revision;
use crate::wire::code::{INVALID_PARAMS, METHOD_NOT_FOUND};

/// Lists never change while a server runs.
const LIST_TTL_MS: u64 = 3_600_000;

/// A result, or a JSON-RPC error object.
pub(super) type Answer = Result<Value, Value>;

pub(super) fn error(code: i64, message: &str) -> Value {
    json!({ "code": code, "message": message })
}

pub(super) fn answer(server: &Server, method: &str, params: &Value, progress: Progress<'_>) -> Answer {
    let list =
        |key: &str, items: Vec<Value>| json!({ key: items, "ttlMs": LIST_TTL_MS, "cacheScope": "public" });
    let mut result = match method {
        "server/discover" => discover(server),
        "tools/list" => list("tools", server.tools.iter().map(|tool| tool.definition()).collect()),
        "prompts/list" => list("prompts", server.prompts.iter().map(prompt_definition).collect()),
        "resources/list" => list("resources", server.resources.iter().map(resource_definition).collect()),
        "resources/templates/list" => list("resourceTemplates", Vec::new()),
        "tools/call" => call_tool(server, params, progress)?,
        "prompts/get" => get_prompt(server, params)?,
        "resources/read" => read_resource(server, params)?,
        _ => return Err(error(METHOD_NOT_FOUND, "Method not found")),
    };
    let info =
        json!({ "name": format!("toolcrib-demo-{}", server.name), "version": env!("CARGO_PKG_VERSION") });
    result["resultType"] = "complete".into();
    result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": info });
    Ok(result)
}

fn discover(server: &Server) -> Value {
    let mut capabilities = json!({ "tools": {} });
    for (name, count) in [("prompts", server.prompts.len()), ("resources", server.resources.len())] {
        if count > 0 {
            capabilities[name] = json!({});
        }
    }
    json!({
        "supportedVersions": [Revision::MODERN.as_str()],
        "capabilities": capabilities,
        "instructions": server.instructions,
        "ttlMs": LIST_TTL_MS,
        "cacheScope": "public",
    })
}

fn prompt_definition(Prompt { name, description, argument, .. }: &Prompt) -> Value {
    json!({ "name": name, "description": description, "arguments": [{ "name": argument, "required": true }] })
}

fn resource_definition(Resource { uri, name, description, .. }: &Resource) -> Value {
    json!({ "uri": uri, "name": name, "description": description, "mimeType": "text/markdown" })
}

fn call_tool(server: &Server, params: &Value, progress: Progress<'_>) -> Answer {
    let tool = params["name"].as_str().and_then(|name| server.tool(name));
    let tool = tool.ok_or_else(|| error(INVALID_PARAMS, "Unknown tool"))?;
    let content = |text: String| json!([{ "type": "text", "text": text }]);
    Ok(match tool.call(&params["arguments"], progress) {
        Ok(result) => json!({ "content": content(result.to_string()), "structuredContent": result }),
        Err(reason) => json!({ "content": content(reason), "isError": true }),
    })
}

fn get_prompt(server: &Server, params: &Value) -> Answer {
    let prompt = server.prompts.iter().find(|prompt| params["name"] == prompt.name);
    let prompt = prompt.ok_or_else(|| error(INVALID_PARAMS, "Unknown prompt"))?;
    let argument = params["arguments"][prompt.argument].as_str();
    let argument =
        argument.ok_or_else(|| error(INVALID_PARAMS, &format!("`{}` is required", prompt.argument)))?;
    let content = json!({ "type": "text", "text": format!("{}\n\n{argument}", prompt.text) });
    Ok(json!({ "description": prompt.description, "messages": [{ "role": "user", "content": content }] }))
}

fn read_resource(server: &Server, params: &Value) -> Answer {
    let resource = server.resources.iter().find(|resource| params["uri"] == resource.uri);
    let resource = resource.ok_or_else(|| error(INVALID_PARAMS, "Resource not found"))?;
    let contents = json!([{ "uri": resource.uri, "mimeType": "text/markdown", "text": (resource.read)() }]);
    Ok(json!({ "contents": contents, "ttlMs": 0, "cacheScope": "private" }))
}

//! What several built-in tools put into their results.

use bytes::Bytes;
use serde_json::json;

use crate::gateway::request::{Output, Request};
use crate::gateway::state::Scope;
use crate::wire::Rope;

/// These reach the model as text, where an icon would only cost tokens.
pub fn definitions(request: &Request, scope: &Scope, tools: &[usize]) -> Rope {
    let mut out = Rope::new();
    out.array(tools, |out, tool| {
        scope.directory().catalog.tools[*tool].write(
            out,
            request.adapter.takes_any_output(),
            scope.view.presentation.get(tool),
            &[&["icons"], scope.directory().unlisted_keys()].concat(),
        );
    });
    out
}

/// A result that says the same as text and as fields.
pub fn answer(text: &str, structured: Bytes) -> Output {
    let content = json!([{ "type": "text", "text": text }]).to_string().into();
    Output::own([("content", content), ("structuredContent", structured)])
}

//! The gateway's own tools. They reach only what the caller's view allows.

mod arguments;
mod call_tool;
mod definitions;
mod describe_tools;
mod find_tools;
mod load_skill;
mod read_result;

use std::sync::Arc;

use super::request::{CallError, CallService, Out, Output, Request};
use super::resources::Links;
use super::semantic_search::SemanticSearch;
use super::state::Scope;
use super::stored_results::StoredResults;
use crate::view::built_in::BuiltIn;

pub struct BuiltIns {
    pub links: &'static Links,
    pub stored: &'static StoredResults,
    pub search: &'static SemanticSearch,
}

impl BuiltIns {
    /// A tool that needs an upstream reaches it through `calls`, so every rule holds for that call too.
    pub async fn call(
        &self,
        tool: BuiltIn,
        calls: impl CallService,
        request: &Arc<Request>,
        scope: Scope,
        out: &Out,
    ) -> Result<Output, CallError> {
        match tool {
            BuiltIn::FindTools => {
                find_tools::call(self.search, request, &scope).await.map_err(CallError::advice)
            }
            BuiltIn::DescribeTools => describe_tools::call(request, &scope),
            BuiltIn::CallTool => call_tool::call(calls, request, scope, out, false).await,
            BuiltIn::CallReadTool => call_tool::call(calls, request, scope, out, true).await,
            BuiltIn::ReadResult => read_result::call(self.stored, request).await.map_err(CallError::advice),
            BuiltIn::LoadSkill => Box::pin(load_skill::call(calls, self.links, request, scope, out)).await,
        }
    }
}

//! Makes a tool's arguments what its upstream will read, and applies the rules that a caller's roles have for them.

use std::sync::Arc;

use crate::gateway::request::{CallError, Request, Target};
use crate::gateway::stored_results::StoredResults;
use crate::wire::RpcError;

pub async fn expand(stored: &StoredResults, request: &Request, target: &mut Target) -> Result<(), CallError> {
    if target.handle.stores_results {
        let unusable = |error| CallError::advice(error).because("A stored result cannot be used");
        stored.expand(request, target).await.map_err(unusable)?;
    }
    let Some(renaming) = target.handle.tool.as_ref().and_then(|tool| tool.offer.renaming.as_ref()) else {
        return Ok(());
    };
    let twice = |why| CallError::advice(RpcError::invalid_params(why)).because("An argument is given twice");
    if let Some(restored) = renaming.restore(target.arguments(request)).map_err(twice)? {
        target.expanded = Some(Arc::new(restored));
    }
    Ok(())
}

pub fn check(request: &Request, target: &Target) -> Result<(), CallError> {
    let Some(Err(fault)) = target.conditions.as_ref().map(|rules| rules.check(target.arguments(request)))
    else {
        return Ok(());
    };
    let advice = format!(
        "These arguments are not allowed: {fault}. The call did not run. Change them, or ask the gateway's operator."
    );
    Err(CallError::forbidden(advice).because("The arguments are not allowed"))
}

//! Applies the rules that a caller's roles have for a tool's arguments.

use crate::gateway::request::{CallError, ErrorKind, Request, Target};
use crate::wire::RpcError;

pub fn check(request: &Request, target: &Target) -> Result<(), CallError> {
    let Some(Err(fault)) = target.conditions.as_ref().map(|rules| rules.check(target.arguments(request)))
    else {
        return Ok(());
    };
    let advice = format!(
        "These arguments are not allowed: {fault}. The call did not run. Change them, or ask the gateway's operator."
    );
    Err(CallError::new(ErrorKind::Forbidden, RpcError::invalid_params(advice))
        .because("The arguments are not allowed"))
}

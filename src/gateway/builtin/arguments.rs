//! Reads the arguments of built-in tools.

use crate::wire::RpcError;
use crate::wire::json::Val;

/// Arguments under the wrong keys must not pass for none at all. Beside a `known` key, others are let be, since some
/// clients add their own.
pub fn check_strays(arguments: Val<'_>, known: &[&str], besides: &str) -> Result<(), RpcError> {
    let is_known = |key: &str| known.contains(&key) || key == besides;
    match arguments.members().filter_map(|member| member.key().as_string()).find(|key| !is_known(key)) {
        Some(key) if !known.iter().any(|key| arguments.get(key).is_set()) => {
            Err(RpcError::invalid_params(format!(
                "`{key:.100}` is not an argument here, so nothing ran. Put its value in `{}`.",
                known.join("` or `")
            )))
        }
        _ => Ok(()),
    }
}

pub fn optional(arguments: Val<'_>, key: &str) -> Result<Option<String>, RpcError> {
    match arguments.get(key) {
        value if !value.is_set() => Ok(None),
        value => {
            let text = value
                .as_string()
                .ok_or_else(|| RpcError::invalid_params(format!("`{key}` must be a string.")))?;
            Ok(Some(text).filter(|text| !text.trim().is_empty()))
        }
    }
}

pub fn required(arguments: Val<'_>, key: &str) -> Result<String, RpcError> {
    optional(arguments, key)?.ok_or_else(|| RpcError::invalid_params(format!("`{key}` is required.")))
}

//! Log lines on standard error.
//!
//! Outside text goes in a field and never in the message, because fields are quoted and escaped.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use crate::config::{Log, LogFormat};

/// `default_level` applies when the config names none.
pub fn start(log: &Log, default_level: &str) -> Result<(), String> {
    let level = log.level.as_deref().unwrap_or(default_level);
    // A bare level is for the gateway alone: libraries log headers and bodies at their lower levels.
    let filter = if level.contains('=') { level.to_owned() } else { format!("toolcrib={level}") };
    let filter =
        EnvFilter::try_new(filter).map_err(|error| format!("log.level {level:?} is not valid: {error}"))?;
    // A failed write would be reported on standard error too, which panics once its reader has gone.
    let logger = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false);
    let started = match log.format {
        LogFormat::Json => logger.json().flatten_event(true).try_init(),
        LogFormat::Text => logger
            .with_ansi(std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
            .try_init(),
    };
    started.map_err(|error| error.to_string())
}

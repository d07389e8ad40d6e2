//! The upstream on standard input and output. The gateway starts the benchmark's own executable for it.

use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::{Result, anyhow};

use crate::corpus::{PROBE, probe};
use crate::protocol::Era;
use crate::upstream::{Message, Server};

/// The upstream's name in the gateway's config.
pub const NAME: &str = "child";

pub fn serve(era: Era) -> Result<()> {
    let server = Server { era, tolerant: false, prefix: "", tools: &|| format!("[{}]", probe(PROBE)).into() };
    let mut input = BufReader::new(std::io::stdin());
    let mut output = BufWriter::new(std::io::stdout().lock());
    let mut ready = era == Era::Modern;
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let message: Message = serde_json::from_str(&line)?;
        ready |= message.method == "notifications/initialized";
        if !message.is_notification() {
            let allowed = ready || message.method == "initialize";
            let answer = if allowed { server.answer(&message) } else { Err(anyhow!("not initialized")) };
            let reply = answer.unwrap_or_else(|error| message.refuse(&error));
            for part in [reply.head.as_bytes(), &reply.body, reply.tail.as_bytes(), b"\n"] {
                output.write_all(part)?;
            }
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

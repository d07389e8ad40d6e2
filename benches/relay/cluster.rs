//! A Redis for the gateway's replicas, and what it counts.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::process::{Process, free_address};
use crate::{Bench, cores};

pub struct Redis {
    _process: Process,
    address: SocketAddr,
}

/// Totals since Redis started.
pub struct Counts {
    /// Those that scripts run count too.
    commands: f64,
    scripts: f64,
    /// From its sockets. Each takes a whole batch of pipelined commands, so it is one round trip.
    reads: f64,
}

impl Redis {
    pub async fn start(bench: &Bench) -> Result<Self> {
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        let mut command = cores::pinned(&[bench.cores.load], "redis-server");
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
        let mut process = Process::spawn(command.current_dir(folder.path()), folder)?;
        process.wait_for_port("redis-server", address).await?;
        Ok(Self { _process: process, address })
    }

    /// The gateway's `[cluster]` table.
    pub fn settings(&self) -> Value {
        // On a busy machine, a call that gave up on Redis would go uncounted.
        let (secret, timeout) = ("benchmark-secret-that-guards-nothing-0123456789", "5s");
        json!({"redis_url": self.url(), "secret": secret, "redis_timeout": timeout})
    }

    pub fn counts(&self) -> Result<Counts> {
        let info: String = redis::cmd("INFO").arg("all").query(&mut redis::Client::open(self.url())?)?;
        let read = |start: &str| -> Option<f64> {
            info.lines().find_map(|line| line.strip_prefix(start)?.split(',').next()?.parse().ok())
        };
        Ok(Counts {
            commands: read("total_commands_processed:").context("INFO has no count of commands")?,
            scripts: ["cmdstat_eval:calls=", "cmdstat_evalsha:calls="].into_iter().filter_map(read).sum(),
            reads: read("total_reads_processed:").context("INFO has no count of reads")?,
        })
    }

    fn url(&self) -> String {
        format!("redis://{}", self.address)
    }
}

impl Counts {
    pub fn for_each_call(&self, earlier: &Self, calls: usize) -> Result<String> {
        let [scripts, commands, reads] =
            [self.scripts - earlier.scripts, self.commands - earlier.commands, self.reads - earlier.reads]
                .map(|count| count / calls as f64);
        ensure!(scripts >= 1.0, "{scripts:.2} scripts for each call: some calls were not counted in Redis");
        Ok(format!(
            "for each call, {reads:.2} round trips to Redis and {scripts:.2} scripts, {commands:.2} commands in all"
        ))
    }
}

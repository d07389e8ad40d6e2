//! Which process runs on which core.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::process::status_field;

pub struct Cores {
    pub count: usize,
    /// For the load generator, the upstreams and Redis.
    pub load: usize,
    /// For the gateways and nginx.
    pub relay: usize,
    /// For a second worker thread. With only two cores, it is the load's.
    pub spare: usize,
}

impl Cores {
    /// Takes the first and the last two cores that this process may use, and moves it to the first.
    pub fn claim() -> Result<Self> {
        let allowed =
            status_field("self", "Cpus_allowed_list:").context("the benchmark needs Linux's /proc")?;
        let mut cores = Vec::new();
        for range in allowed.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cores.extend(first.parse::<usize>()?..=last.parse()?);
        }
        let [.., spare, relay] = cores[..] else { bail!("the benchmark needs two cores, and has one") };
        let moved = Command::new("taskset")
            .args(["-apc", &cores[0].to_string(), &std::process::id().to_string()])
            .output()
            .context("the benchmark needs taskset, from util-linux")?;
        ensure!(moved.status.success(), "taskset: {}", String::from_utf8_lossy(&moved.stderr));
        Ok(Self { count: cores.len(), load: cores[0], relay, spare })
    }
}

pub fn pinned(cores: &[usize], program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("taskset");
    let list: Vec<_> = cores.iter().map(usize::to_string).collect();
    command.args(["-c", &list.join(",")]).arg(program);
    command
}

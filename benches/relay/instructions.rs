//! Counts the gateway's user instructions for one request, under callgrind. Unlike times, the count holds on a busy
//! machine.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use crate::lane::Lane;
use crate::load::{Load, patiently};
use crate::process::Process;
use crate::rig::Rig;
use crate::workloads::Workload;
use crate::{Bench, report};

const OUTPUT: &str = "callgrind.out";

/// The arguments of `valgrind`. Nothing is counted until the gateway has started and warmed up.
pub fn valgrind_args(folder: &Path) -> [String; 3] {
    let output = format!("--callgrind-out-file={}", folder.join(OUTPUT).display());
    ["--tool=callgrind".to_owned(), "--instr-atstart=no".to_owned(), output]
}

pub async fn run(bench: &Bench, workloads: &[Workload]) -> Result<()> {
    let version = Command::new("valgrind").arg("--version").output();
    let version = version.context("counting needs valgrind. On Debian: apt-get install valgrind")?.stdout;
    let legend = format!("In user mode, counted by {}.", String::from_utf8_lossy(&version).trim());
    report::section("Instructions", &legend);
    report::header(1, &["Workload", "For each request"]);
    let mut most = 0;
    for workload in workloads {
        let count = count(bench, workload).await.with_context(|| workload.name.clone())?;
        report::row(&[workload.name.as_str(), &count.to_string()]);
        most = most.max(count);
    }
    let ceiling = bench.options.ceiling.unwrap_or(u64::MAX);
    ensure!(most <= ceiling, "a request takes {most} instructions, and the ceiling is {ceiling}");
    Ok(())
}

async fn count(bench: &Bench, workload: &Workload) -> Result<u64> {
    let rig = Rig::start(bench, workload).await?;
    let (process, target) = rig.gateway.relay();
    let mut load = process.with_log(Load::connect(&target, &rig.fleet, workload).await)?;
    let each = bench.options.requests.div_ceil(workload.connections as u64);
    control(process, "instrumentation on").await?;
    process.with_log(repeat(&mut load, each.div_ceil(10)).await)?;
    control(process, "zero").await?;
    process.with_log(repeat(&mut load, each).await)?;
    control(process, "dump").await?;

    let profile = std::fs::read_to_string(process.folder().join(format!("{OUTPUT}.1")))?;
    if let Some(folder) = &bench.options.keep {
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join(format!("{}.callgrind", workload.name.replace(' ', "-"))), &profile)?;
    }
    let total = profile.lines().find_map(|line| line.strip_prefix("totals:"));
    let total: u64 = total.context("callgrind wrote no total")?.trim().parse()?;
    ensure!(total > 0, "callgrind counted nothing");
    Ok(total / (each * workload.connections as u64))
}

/// Makes `count` requests on each connection.
async fn repeat(load: &mut Load, count: u64) -> Result<()> {
    let requests = async |lane: &mut Lane| {
        for _ in 0..count {
            patiently("a reply", lane.once()).await?;
        }
        anyhow::Ok(())
    };
    try_join_all(load.lanes.iter_mut().map(requests)).await.map(drop)
}

/// Gives callgrind a command, and returns once it is carried out.
async fn control(process: &Process, command: &str) -> Result<()> {
    let mut vgdb = tokio::process::Command::new("vgdb");
    vgdb.arg(format!("--pid={}", process.pid())).args(command.split(' ')).kill_on_drop(true);
    let output = patiently("callgrind", async { Ok(vgdb.output().await?) }).await?;
    ensure!(output.status.success(), "vgdb {command}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

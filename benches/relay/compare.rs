//! Runs one workload beside its baseline. Each gets new processes, so that its peak memory is its own.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::fleet::{Fleet, Shape, Transport};
use crate::gateway::Gateway;
use crate::load::patiently;
use crate::nginx::{self, Nginx};
use crate::process::POLL;
use crate::rig::Rig;
use crate::turns::{self, Side, Tally};
use crate::workloads::{Setup, Workload};

pub struct Comparison {
    pub subject: Tally,
    pub baseline: Tally,
    pub note: Option<String>,
}

pub async fn run(bench: &Bench, workload: &Workload) -> Result<Comparison> {
    if bench.options.control {
        return control(bench, workload).await;
    }
    let rig = Rig::start(bench, workload).await?;
    match &workload.baseline {
        None => beside_nginx(bench, rig.side(bench, workload).await?, &rig.fleet, workload).await,
        Some(_) if workload.setup == Setup::Forwarded => forwarded(bench, &rig, workload).await,
        Some(baseline) => against_itself(bench, &rig, workload, baseline).await,
    }
}

pub async fn hold(bench: &Bench, workload: &Workload) -> Result<()> {
    ensure!(workload.setup != Setup::Forwarded, "--hold runs one gateway, and {:?} needs two", workload.name);
    let rig = Rig::start(bench, workload).await?;
    let mut side = rig.side(bench, workload).await?;
    println!("Holding {:?} until Ctrl-C. The gateway's pid is {}", workload.name, rig.gateway.process.pid());
    loop {
        let mut tally = Tally::default();
        side.turn(Duration::from_secs(2), &mut tally).await?;
        println!(
            "{:.1} µs of CPU a request, {:.0} requests a second",
            tally.cpu[0] * 1e6,
            tally.throughput[0]
        );
    }
}

async fn control(bench: &Bench, workload: &Workload) -> Result<Comparison> {
    let fleet = Fleet::start(&bench.corpus, Shape { transport: workload.transport, ..Shape::USUAL }).await?;
    let tools: Vec<_> = fleet.members.iter().flat_map(|member| &member.tools).collect();
    fleet.mirror(&serde_json::to_vec(&tools)?.into());
    let nginx = Nginx::start(&bench.cores, &fleet, workload.entrance).await?;
    beside_nginx(bench, Side::warm(&bench.options, nginx.relay(), &fleet, workload).await?, &fleet, workload)
        .await
}

async fn beside_nginx(
    bench: &Bench,
    subject: Side<'_>,
    fleet: &Fleet,
    workload: &Workload,
) -> Result<Comparison> {
    fleet.mirror(&subject.load.lanes[0].listed);
    let nginx = Nginx::start(&bench.cores, fleet, workload.entrance).await?;
    let baseline = Side::warm(&bench.options, nginx.relay(), fleet, workload).await?;
    let mut comparison = pair(bench, subject, baseline).await?;
    if workload.transport == Transport::Http2 && !nginx::proxies_http2()? {
        comparison.note =
            Some("nginx used HTTP/1.1, since it has HTTP/2 to upstreams only from 1.29.4".into());
    }
    Ok(comparison)
}

async fn against_itself(
    bench: &Bench,
    rig: &Rig,
    workload: &Workload,
    baseline: &Workload,
) -> Result<Comparison> {
    // Other settings would weigh on the baseline too, so it then gets a gateway without them.
    let same = (workload.setup, workload.entrance) == (baseline.setup, baseline.entrance);
    let other = if same { None } else { Some(Rig::start(bench, baseline).await?) };
    let (subject, baseline) =
        (rig.side(bench, workload).await?, other.as_ref().unwrap_or(rig).side(bench, baseline).await?);
    let redis = rig.redis.as_ref().map(|redis| redis.counts().map(|before| (redis, before))).transpose()?;
    let mut comparison = pair(bench, subject, baseline).await?;
    if let Some((redis, before)) = redis {
        comparison.note = Some(redis.counts()?.for_each_call(&before, comparison.subject.latency.len())?);
    }
    if workload.setup == Setup::Traces {
        comparison.note = Some(rig.gateway.process.with_log(patiently("spans", spans(&rig.gateway)).await)?);
    }
    Ok(comparison)
}

/// A dropped span costs less than an exported one, so the figure needs this beside it.
async fn spans(gateway: &Gateway) -> Result<String> {
    loop {
        let [exported, dropped] =
            gateway.metrics(["toolcrib_spans_exported_total", "toolcrib_spans_dropped_total"]).await?;
        if exported > 0.0 {
            return Ok(format!("{exported} spans were exported, and {dropped} dropped"));
        }
        tokio::time::sleep(100 * POLL).await;
    }
}

/// The first calls make `home` the caller's home. The baseline goes on calling it, and the subject calls another.
async fn forwarded(bench: &Bench, home: &Rig, workload: &Workload) -> Result<Comparison> {
    let other = Gateway::start_on(&[bench.cores.relay], bench, &home.fleet, &home.settings).await?;
    let baseline = home.side(bench, workload).await?;
    let sessions = home.fleet.sessions();
    let mut subject = Side::warm(&bench.options, other.relay(), &home.fleet, workload).await?;
    subject.processes.push(&home.gateway.process);
    let comparison = pair(bench, subject, baseline).await?;
    ensure!(
        home.fleet.sessions() == sessions,
        "the second replica opened upstream sessions, so it did not forward"
    );
    Ok(comparison)
}

pub async fn pair<'a>(bench: &Bench, subject: Side<'a>, baseline: Side<'a>) -> Result<Comparison> {
    let sides = vec![Ok(subject), Ok(baseline)];
    let mut tallies = turns::take(&bench.options, bench.options.pairs, sides).await.into_iter();
    let mut next = || tallies.next().context("a side is missing")?;
    Ok(Comparison { subject: next()?, baseline: next()?, note: None })
}

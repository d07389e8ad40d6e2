//! Catalog rebuilds, and what they do to small calls that arrive at a fixed rate meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::fleet::{Fleet, Member};
use crate::gateway::Gateway;
use crate::load::{Load, patiently};
use crate::protocol::Era;
use crate::report::{Figure, p99};
use crate::workloads::Workload;
use crate::{Bench, corpus};

const METRICS: [&str; 2] = ["toolcrib_catalog_rebuild_seconds_sum", "toolcrib_catalog_rebuild_seconds_count"];
/// Between calls.
const INTERVAL: Duration = Duration::from_millis(2);
/// Between looks at the list.
const WATCH: Duration = Duration::from_millis(10);

pub async fn run(bench: &Bench, fleet: &Fleet) -> Result<Vec<Figure>> {
    let member = fleet.member(Era::Legacy, 0);
    // A group of the added tool alone shows a rebuild's end more cheaply than /metrics or the whole list.
    let gateway = Gateway::start(bench, fleet, |settings| {
        settings["upstreams"][&member.name]["refresh"] = "1s".into();
        let tools = [format!("{}added_*", member.prefix), format!("{}{}", member.prefix, corpus::PROBE)];
        settings["groups"]["added"] = json!({"description": "The tool that changes", "tools": tools});
    });
    let gateway = gateway.await?;
    gateway.process.with_log(measure(bench, fleet, member, &gateway).await)
}

async fn measure(bench: &Bench, fleet: &Fleet, member: &Member, gateway: &Gateway) -> Result<Vec<Figure>> {
    let mut load = Load::connect(&gateway.relay().1, fleet, &Workload::small_call(32)).await?;
    let (mut rebuilds, mut visible, mut quiet, mut during) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for round in 0..bench.options.slow_rounds() {
        load.run(bench.options.turn()).await?;
        quiet.extend(load.paced_for(INTERVAL, 10 * bench.options.turn()).await?);

        let mut watcher = gateway.client(Era::Modern, "/mcp/added").await?;
        let [sum, count] = gateway.metrics(METRICS).await?;
        let name = format!("added_{round}");
        patiently("the gateway to fetch a changed list", member.offer(&corpus::probe(&name))).await?;
        let fetched = Instant::now();
        let shown = async {
            watcher.list_until(WATCH, |tools| tools.iter().any(|tool| tool.ends_with(&name))).await?;
            visible.push(fetched.elapsed().as_secs_f64());
            Ok(())
        };
        during.extend(load.paced(INTERVAL, shown).await?);
        let [new_sum, new_count] = gateway.metrics(METRICS).await?;
        ensure!(new_count > count, "the list changed, but {METRICS:?} did not");
        rebuilds.push((new_sum - sum) / (new_count - count));
    }
    Ok(vec![
        Figure::seconds("a rebuild, by the gateway's metric", rebuilds),
        Figure::seconds("from fetching a changed list to showing it", visible),
        Figure::times("p99 during a rebuild over the quiet p99", p99(&during) / p99(&quiet)),
        Figure::seconds("a small call, when quiet", quiet),
        Figure::seconds("a small call, during a rebuild", during),
        Figure::bytes("peak memory", vec![gateway.process.peak_bytes()?]),
    ])
}

//! The latency of small calls that arrive at a fixed rate, however slowly they are answered.

use std::time::Duration;

use anyhow::Result;

use crate::entrance::Entrance;
use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::lane::Target;
use crate::load::Load;
use crate::nginx::Nginx;
use crate::protocol::Era;
use crate::report::{Figure, p99, quantile};
use crate::workloads::{Call, Workload};
use crate::{Bench, turns};

/// 10,000 calls a second.
const BUSY: Duration = Duration::from_micros(100);
/// 2,000 calls a second, which leaves most of the core to a neighbour.
const STEADY: Duration = Duration::from_micros(500);
/// A direct call that takes this long has waited for the load generator.
const BEHIND: Duration = Duration::from_millis(1);

/// What the gateway and nginx each add to calls made straight to the upstream.
pub async fn added(bench: &Bench, gateway: &Gateway, fleet: &Fleet) -> Result<Vec<Figure>> {
    let nginx = Nginx::start(&bench.cores, fleet, Entrance::Key).await?;
    let mut loads = Vec::new();
    for target in [gateway.relay().1, nginx.relay().1, Target::Direct] {
        loads.push(warm(bench, &target, fleet, &Workload::small_call(32)).await?);
    }
    let mut times: [Vec<f64>; 3] = Default::default();
    for which in turns::order(bench.options.pairs, loads.len()) {
        times[which].extend(loads[which].paced_for(BUSY, bench.options.turn()).await?);
    }
    let [ours, theirs, direct] = times;
    let [we_add, they_add] = [&ours, &theirs].map(|times| p99(times) - p99(&direct));
    let verdict = if quantile(&direct, 0.5) < BEHIND.as_secs_f64() && they_add > 0.0 {
        Figure::times("the gateway's addition over nginx's", we_add / they_add)
    } else {
        Figure::seconds("no ratio, since the load's core fell behind or stalled by", vec![p99(&direct)])
    };
    Ok(vec![
        Figure::seconds("straight to the upstream", direct),
        Figure::seconds("through nginx", theirs),
        Figure::seconds("through the gateway", ours),
        Figure::seconds("p99 that nginx adds", vec![they_add]),
        Figure::seconds("p99 that the gateway adds", vec![we_add]),
        verdict,
    ])
}

/// Large results also weigh on the load's core, so nginx shows how much of the delay is not the gateway's.
pub async fn neighbour(bench: &Bench, gateway: &Gateway, fleet: &Fleet, sse: bool) -> Result<Vec<Figure>> {
    let nginx = Nginx::start(&bench.cores, fleet, Entrance::Key).await?;
    let (length, heavy) = (
        bench.options.turn(),
        Workload::call(
            "heavy",
            1,
            Call { sse, upstream: if sse { Era::Legacy } else { Era::Modern }, ..Call::HUGE },
        ),
    );
    let mut loads = Vec::new();
    for (_, target) in [gateway.relay(), nginx.relay()] {
        let small = warm(bench, &target, fleet, &Workload::small_call(32)).await?;
        loads.push((small, warm(bench, &target, fleet, &heavy).await?));
    }
    let mut times: [(Vec<f64>, Vec<f64>); 2] = Default::default();
    let mut fetches: [Vec<f64>; 2] = Default::default();
    for which in turns::order(bench.options.pairs, loads.len()) {
        let ((small, heavy), (quiet, beside)) = (&mut loads[which], &mut times[which]);
        quiet.extend(small.paced_for(STEADY, length).await?);
        let fetching = async { heavy.run(length).await.map(|times| fetches[which].extend(times)) };
        beside.extend(small.paced(STEADY, fetching).await?);
    }
    let [ours, theirs] = times.each_ref().map(|(quiet, beside)| p99(beside) / p99(quiet));
    let ([(quiet, beside), (nginx_quiet, nginx_beside)], [large, nginx_large]) = (times, fetches);
    Ok(vec![
        Figure::seconds("the gateway, when quiet", quiet),
        Figure::seconds("the gateway, beside them", beside),
        Figure::times("the gateway's p99 beside them over its quiet p99", ours),
        Figure::seconds("a large result through the gateway", large),
        Figure::seconds("nginx, when quiet", nginx_quiet),
        Figure::seconds("nginx, beside them", nginx_beside),
        Figure::times("nginx's p99 beside them over its quiet p99", theirs),
        Figure::seconds("a large result through nginx", nginx_large),
    ])
}

async fn warm(bench: &Bench, target: &Target, fleet: &Fleet, workload: &Workload) -> Result<Load> {
    let mut load = Load::connect(target, fleet, workload).await?;
    load.run(bench.options.turn()).await?;
    Ok(load)
}

//! The comparison with other gateways. All of them and nginx take turns on one core, before the same upstreams.

use anyhow::{Context, Result, anyhow};

use crate::Bench;
use crate::chart::{self, Row};
use crate::entrance::Entrance;
use crate::fleet::{Fleet, Shape};
use crate::gateway::Gateway;
use crate::nginx::Nginx;
use crate::peer::Peer;
use crate::report::{self, quantile};
use crate::turns::{self, Side, Tally};
use crate::workloads::{PEERS, Workload};

const OURS: &str = "toolcrib";

/// Fails if a peer does not start, but not if it cannot do a workload.
pub async fn run(bench: &Bench, peers: &[Peer], workloads: &[Workload]) -> Result<()> {
    let (options, fleet) = (&bench.options, &Fleet::start(&bench.corpus, Shape::TOLERANT).await?);
    let gateway = Gateway::start(bench, fleet, |_| {}).await?;
    let nginx = Nginx::start(&bench.cores, fleet, Entrance::Key).await?;
    let mut running = Vec::new();
    for peer in peers {
        running.push(peer.start(bench, fleet).await?);
    }
    let peers_names = peers.iter().map(|peer| format!("{} {}", peer.name, peer.version));
    let names: Vec<_> = [OURS.to_owned()].into_iter().chain(peers_names).collect();
    let legend = "Each cell is the CPU for one request as a multiple of nginx's, and then the time itself.";
    report::section("Beside other gateways", legend);
    report::header(1, &[vec!["Workload", "nginx"], names.iter().map(String::as_str).collect()].concat());

    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for workload in workloads {
        let ours = Side::warm(options, gateway.relay(), fleet, workload).await?;
        fleet.mirror(&ours.load.lanes[0].listed);
        let mut sides = vec![Side::warm(options, nginx.relay(), fleet, workload).await, Ok(ours)];
        for (peer, (process, target)) in peers.iter().zip(&running) {
            sides.push(match peer.eras.contains(&workload.client) {
                true => Side::warm(options, (process, target.clone()), fleet, workload).await,
                false => Err(anyhow!("its file does not list {} clients", workload.client)),
            });
        }
        let mut tallies = turns::take(options, options.slow_rounds(), sides).await.into_iter();
        let baseline = tallies.next().context("nginx is missing")??;
        let (mut cells, mut ratios) = (vec![workload.name.replace(PEERS, ""), micros(&baseline)], Vec::new());
        for (name, tally) in names.iter().zip(tallies) {
            let (cell, ratio) = match tally {
                Ok(tally) => {
                    let ratio = quantile(&tally.cpu_over(&baseline), 0.5);
                    (format!("**{}** ({})", chart::rounded(ratio), micros(&tally)), Some(ratio))
                }
                Err(error) if name == OURS => return Err(error.context(workload.name.clone())),
                Err(error) => {
                    let note = format!("{name} has no figure for {}: {error:#}", workload.name);
                    notes.extend(note.lines().next().map(str::to_owned));
                    (chart::MISSING.to_owned(), None)
                }
            };
            cells.push(cell);
            ratios.push(ratio);
        }
        report::row(&cells);
        rows.push(Row { workload, ratios });
    }
    let mut peaks = vec!["Peak memory in all these".to_owned()];
    for process in [nginx.relay().0, &gateway.process].into_iter().chain(running.iter().map(|(it, _)| it)) {
        peaks.push(
            process.peak_bytes().map_or(chart::MISSING.to_owned(), |peak| format!("{:.0} MB", peak / 1e6)),
        );
    }
    report::row(&peaks);
    report::notes(&notes);
    let Some(file) = &options.chart else { return Ok(()) };
    std::fs::write(file, chart::draw(&names, &rows)).with_context(|| file.display().to_string())
}

fn micros(tally: &Tally) -> String {
    format!("{:.0} µs", quantile(&tally.cpu, 0.5) * 1e6)
}

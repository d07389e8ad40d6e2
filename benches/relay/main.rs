//! Measures the gateway's binary beside nginx relaying the same bytes. `docs/performance.md` has the method.

mod agent;
mod answer;
mod chart;
mod client;
mod cluster;
mod compare;
mod cores;
mod corpus;
mod entrance;
mod fleet;
mod gateway;
mod instructions;
mod lane;
mod laptop;
mod latency;
mod load;
mod meaning;
mod memory;
mod nginx;
mod peer;
mod people;
mod process;
mod protocol;
mod rebuild;
mod report;
mod revocation;
mod rig;
mod scale;
mod scenarios;
mod settings;
mod skills;
mod stdio;
mod text;
mod tokens;
mod turns;
mod unread;
mod upstream;
mod versus;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::cores::Cores;
use crate::corpus::Corpus;
use crate::protocol::Era;
use crate::scenarios::Scenario;
use crate::workloads::{Setup, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures toolcrib beside nginx and other gateways, and prints Markdown.
#[derive(Parser)]
struct Options {
    /// Run only the workloads whose name contains this
    #[arg(default_value = "", hide_default_value = true)]
    filter: String,
    /// Leave out the workloads whose name contains this. May be repeated
    #[arg(long, value_name = "TEXT")]
    skip: Vec<String>,
    /// Pairs of turns for each workload
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u32).range(1..))]
    pairs: u32,
    /// The length of one turn
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..))]
    turn_ms: u64,
    /// The toolcrib binary
    #[arg(long, default_value = env!("CARGO_BIN_EXE_toolcrib"))]
    gateway: PathBuf,
    /// Offer real tools: this folder's JSON files are results of tools/list
    #[arg(long, value_name = "FOLDER")]
    catalog: Option<PathBuf>,
    /// Also measure search with the embedding model in this folder, which takes some minutes
    #[arg(long, value_name = "FOLDER")]
    model: Option<PathBuf>,
    /// Give `toolcrib stdio` the upstreams of this config file, such as benches/servers.toml
    #[arg(long, value_name = "FILE")]
    servers: Option<PathBuf>,
    /// Compare with the gateway that this file describes, such as benches/peers/mcp-proxy.toml. May be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["hold", "control"])]
    peer: Vec<PathBuf>,
    /// Draw the comparison with peers as an SVG
    #[arg(long, value_name = "FILE", requires = "peer")]
    chart: Option<PathBuf>,
    /// Keep the first matching workload running against the gateway, and print its pid for a profiler
    #[arg(long)]
    hold: bool,
    /// Put a second nginx in the gateway's place, to show the noise of the method
    #[arg(long, conflicts_with = "hold")]
    control: bool,
    /// Count instructions under callgrind. With no filter, those of a small call in each pair of eras
    #[arg(long, conflicts_with_all = ["hold", "control", "peer"])]
    instructions: bool,
    /// The requests to count for each workload
    #[arg(long, default_value_t = 2000, requires = "instructions", value_parser = clap::value_parser!(u64).range(1..))]
    requests: u64,
    /// Fail if a request takes more instructions than this
    #[arg(long, value_name = "COUNT", requires = "instructions")]
    ceiling: Option<u64>,
    /// Keep each workload's profile in this folder, for callgrind_annotate
    #[arg(long, value_name = "FOLDER", requires = "instructions")]
    keep: Option<PathBuf>,
    /// Be the gateway's stdio upstream
    #[arg(long, hide = true)]
    stdio_upstream: Option<Era>,
    /// Cargo passes this to every benchmark
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn turn(&self) -> Duration {
        Duration::from_millis(self.turn_ms)
    }

    /// For what takes seconds each time: starts, rebuilds, and the slowest peer's turns.
    fn slow_rounds(&self) -> u32 {
        self.pairs.div_ceil(3)
    }

    fn selects(&self, name: &str) -> bool {
        name.contains(&self.filter) && !self.skip.iter().any(|text| name.contains(text))
    }
}

/// What every workload is given.
struct Bench {
    options: Options,
    cores: Cores,
    corpus: Corpus,
}

fn main() -> ExitCode {
    let Err(error) = start(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("\nerror: {error:#}");
    ExitCode::FAILURE
}

fn start(options: Options) -> Result<()> {
    if let Some(era) = options.stdio_upstream {
        return stdio::serve(era);
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let corpus = options.catalog.as_deref().map_or_else(|| Ok(Corpus::generated()), Corpus::real)?;
    let bench = Bench { options, cores: Cores::claim()?, corpus };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        // Leaving by way of `select` drops the children and their folders.
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            outcome = run(&bench) => outcome,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            _ = terminate.recv() => bail!("terminated"),
        }
    })
}

async fn run(bench: &Bench) -> Result<()> {
    let options = &bench.options;
    let only_small = options.instructions && options.filter.is_empty();
    let mut workloads = if only_small { workloads::era_pairs(1).to_vec() } else { workloads::all() };
    workloads.retain(|w| options.selects(&w.name) && (!options.control || w.beside_nginx()));
    let mut scenarios = Scenario::ALL.to_vec();
    scenarios.retain(|(name, _)| options.selects(name) && !options.control);
    scenarios.retain(|(_, scenario)| options.model.is_some() || !matches!(scenario, Scenario::Meaning));
    let peers = options.peer.iter().map(|file| peer::Peer::load(file)).collect::<Result<Vec<_>>>()?;
    let mut contests = workloads::with_peers();
    contests.retain(|workload| options.selects(&workload.name) && !peers.is_empty());
    let no_match = || format!("{:?} selects no workload", options.filter);
    if options.hold {
        return compare::hold(bench, workloads.first().with_context(no_match)?).await;
    }
    if options.instructions {
        workloads.retain(|workload| workload.setup != Setup::Forwarded);
        ensure!(!workloads.is_empty(), no_match());
        return instructions::run(bench, &workloads).await;
    }
    ensure!(workloads.len() + scenarios.len() + contests.len() > 0, no_match());
    report::preamble(bench)?;

    let mut failures = Vec::new();
    if !contests.is_empty() {
        failures.extend(
            versus::run(bench, &peers, &contests).await.err().map(|error| format!("peers: {error:#}")),
        );
    }
    for section in workloads.chunk_by(|a, b| a.beside_nginx() == b.beside_nginx()) {
        failures.extend(run_section(bench, section).await);
    }
    if !scenarios.is_empty() {
        report::figures_header();
    }
    for (name, scenario) in scenarios {
        match scenario.run(bench).await {
            Ok(figures) => report::figures(name, &figures),
            Err(error) => failures.push(report::failure(name, &error)),
        }
    }
    ensure!(failures.is_empty(), "{} failed\n\n{}", failures.len(), failures.join("\n\n"));
    Ok(())
}

/// Prints one table, and gives its failures.
async fn run_section(bench: &Bench, section: &[Workload]) -> Vec<String> {
    let (mut notes, mut failures) = (Vec::new(), Vec::new());
    report::comparison_header(section[0].beside_nginx());
    for workload in section {
        match compare::run(bench, workload).await {
            Ok(comparison) => {
                report::comparison(&workload.name, &comparison);
                notes.extend(comparison.note.map(|note| format!("{}: {note}", workload.name)));
            }
            Err(error) => failures.push(report::failure(&workload.name, &error)),
        }
    }
    report::notes(&notes);
    failures
}

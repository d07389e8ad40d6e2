//! The table of measurements other than CPU.

use anyhow::Result;

use crate::fleet::{Fleet, Shape};
use crate::gateway::Gateway;
use crate::protocol::Era;
use crate::report::Figure;
use crate::{Bench, latency, memory, rebuild, scale};

/// Searches and views for each pair of turns that the options ask for.
const SAMPLES: usize = 50;

#[derive(Clone, Copy)]
pub enum Scenario {
    FixedRate,
    Neighbour { sse: bool },
    Streams(Era),
    Burst,
    StartUsual,
    StartLarge,
    Search,
    Views,
    Rebuild,
}

impl Scenario {
    pub const ALL: [(&str, Self); 11] = [
        ("latency at 10,000 calls/s", Self::FixedRate),
        ("latency beside 8MB json", Self::Neighbour { sse: false }),
        ("latency beside 8MB sse", Self::Neighbour { sse: true }),
        ("memory of streams modern", Self::Streams(Era::Modern)),
        ("memory of streams legacy", Self::Streams(Era::Legacy)),
        ("memory after a burst", Self::Burst),
        ("start 600 tools", Self::StartUsual),
        ("scale start", Self::StartLarge),
        ("scale search", Self::Search),
        ("scale views", Self::Views),
        ("scale rebuild", Self::Rebuild),
    ];

    pub async fn run(self, bench: &Bench) -> Result<Vec<Figure>> {
        let large = matches!(self, Self::StartLarge | Self::Search | Self::Views | Self::Rebuild);
        let fleet = &Fleet::start(&bench.corpus, if large { Shape::LARGE } else { Shape::USUAL }).await?;
        let samples = SAMPLES * bench.options.pairs as usize;
        match self {
            Self::FixedRate => {
                Gateway::with(bench, fleet, async |it| latency::added(bench, it, fleet).await).await
            }
            Self::Neighbour { sse } => {
                Gateway::with(bench, fleet, async |it| latency::neighbour(bench, it, fleet, sse).await).await
            }
            Self::Streams(era) => {
                Gateway::with(bench, fleet, async |it| memory::streams(it, era).await).await
            }
            Self::Burst => Gateway::with(bench, fleet, async |it| memory::burst(it, fleet).await).await,
            Self::StartUsual | Self::StartLarge => scale::starts(bench, fleet).await,
            Self::Search => {
                Gateway::with(bench, fleet, async |it| scale::search(it, fleet, samples).await).await
            }
            Self::Views => {
                Gateway::with(bench, fleet, async |it| scale::views(it, fleet, samples).await).await
            }
            Self::Rebuild => rebuild::run(bench, fleet).await,
        }
    }
}

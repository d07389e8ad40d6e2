//! The table of measurements other than CPU.

use anyhow::Result;

use crate::fleet::{Fleet, Shape};
use crate::gateway::Gateway;
use crate::protocol::Era;
use crate::report::Figure;
use crate::tokens::Tokens;
use crate::{Bench, laptop, latency, meaning, memory, people, rebuild, revocation, scale, unread};

/// Searches and views for each pair of turns that the options ask for.
const SAMPLES: usize = 50;

#[derive(Clone, Copy)]
pub enum Scenario {
    FixedRate,
    Neighbour { sse: bool },
    Streams(Era),
    Burst,
    Unread { callers: usize, sse: bool },
    StartUsual,
    StartLarge,
    Laptop,
    Search,
    Meaning,
    Views,
    Rebuild,
    WatchedRebuild,
    Revocation,
    People(usize),
}

impl Scenario {
    pub const ALL: [(&str, Self); 21] = [
        ("latency at 10,000 calls/s", Self::FixedRate),
        ("latency beside 8MB json", Self::Neighbour { sse: false }),
        ("latency beside 8MB sse", Self::Neighbour { sse: true }),
        ("memory of streams modern", Self::Streams(Era::Modern)),
        ("memory of streams legacy", Self::Streams(Era::Legacy)),
        ("memory after a burst", Self::Burst),
        ("memory unread json, 1 caller", Self::Unread { callers: 1, sse: false }),
        ("memory unread json, 100 callers", Self::Unread { callers: 100, sse: false }),
        ("memory unread sse, 1 caller", Self::Unread { callers: 1, sse: true }),
        ("memory unread sse, 100 callers", Self::Unread { callers: 100, sse: true }),
        ("start 600 tools", Self::StartUsual),
        ("start from saved listings", Self::Laptop),
        ("scale start", Self::StartLarge),
        ("scale search", Self::Search),
        ("scale search with a model", Self::Meaning),
        ("scale views", Self::Views),
        ("scale rebuild", Self::Rebuild),
        ("scale 300 streams, 5,000 tools", Self::WatchedRebuild),
        ("scale revocation, 50,000 tools", Self::Revocation),
        ("personal logins, 100 people", Self::People(100)),
        ("personal logins, 10,000 people", Self::People(10_000)),
    ];

    pub async fn run(self, bench: &Bench) -> Result<Vec<Figure>> {
        let shape = match self {
            Self::StartLarge | Self::Search | Self::Meaning | Self::Views | Self::Rebuild => Shape::LARGE,
            Self::WatchedRebuild => Shape::WATCHED,
            Self::Revocation => Shape::VAST,
            Self::People(count) => people::shape(Tokens::Personal(count)),
            _ => Shape::USUAL,
        };
        let fleet = &Fleet::start(&bench.corpus, shape).await?;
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
            Self::Unread { callers, sse } => unread::run(bench, fleet, callers, sse).await,
            Self::StartUsual | Self::StartLarge => scale::starts(bench, fleet).await,
            Self::Laptop => laptop::run(bench).await,
            Self::Search => {
                Gateway::with(bench, fleet, async |it| scale::search(it, fleet, samples).await).await
            }
            Self::Meaning => meaning::run(bench, fleet, samples).await,
            Self::Views => {
                Gateway::with(bench, fleet, async |it| scale::views(it, fleet, samples).await).await
            }
            Self::Rebuild => rebuild::run(bench, fleet, 0).await,
            Self::WatchedRebuild => rebuild::run(bench, fleet, 300).await,
            Self::Revocation => revocation::run(bench, fleet).await,
            Self::People(count) => people::run(bench, fleet, count).await,
        }
    }
}

//! Resident memory under idle streams, and after large results.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::sleep;

use crate::fleet::Fleet;
use crate::gateway::Gateway;
use crate::load::Load;
use crate::protocol::Era;
use crate::report::Figure;
use crate::workloads::{Call, Workload};

const STREAMS: usize = 10_000;
const OPENING_AT_ONCE: usize = 16;
const SECOND: Duration = Duration::from_secs(1);

/// Each stream has its own connection and, in the legacy era, its own session.
pub async fn streams(gateway: &Gateway, era: Era) -> Result<Vec<Figure>> {
    let open = async |_| gateway.client(era, "/mcp").await?.listen().await;
    // The first one builds the view that all share.
    let _first = open(0).await?;
    let before = settled(gateway).await?;
    let opening = stream::iter(0..STREAMS).map(open).buffer_unordered(OPENING_AT_ONCE);
    let mut streams: Vec<_> =
        opening.try_collect().await.context("opening 10,000 streams (see `ulimit -Hn`)")?;
    let after = settled(gateway).await?;
    ensure!(streams.iter_mut().all(is_open), "the gateway closed an idle stream");
    Ok(vec![Figure::bytes("each of 10,000 idle streams", vec![(after - before) / STREAMS as f64])])
}

pub async fn burst(gateway: &Gateway, fleet: &Fleet) -> Result<Vec<Figure>> {
    let idle = settled(gateway).await?;
    let mut load = Load::connect(&gateway.relay().1, fleet, &Workload::call("burst", 16, Call::HUGE)).await?;
    load.run(SECOND).await?;
    let soon = settled(gateway).await?;
    drop(load);
    sleep(10 * SECOND).await;
    let later = gateway.process.resident_bytes()?;
    Ok(vec![
        Figure::bytes("idle", vec![idle]),
        Figure::bytes("the peak, with 16 results of 8 MB at a time", vec![gateway.process.peak_bytes()?]),
        Figure::bytes("a second later, with the connections open", vec![soon]),
        Figure::bytes("ten seconds after they close", vec![later]),
        Figure::times("that over idle", later / idle),
    ])
}

pub async fn settled(gateway: &Gateway) -> Result<f64> {
    sleep(SECOND).await;
    gateway.process.resident_bytes()
}

/// Reads past what has come so far.
fn is_open(stream: &mut Incoming) -> bool {
    std::iter::from_fn(|| stream.frame().now_or_never()).all(|frame| matches!(frame, Some(Ok(_))))
}

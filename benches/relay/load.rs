//! The load generator: connections that work as fast as they are answered, or at a fixed rate.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::FuturesUnordered;

use crate::fleet::Fleet;
use crate::lane::{Lane, Target};
use crate::workloads::Workload;

/// How long anything may take before the run counts as stuck.
const PATIENCE: Duration = Duration::from_secs(120);

pub async fn patiently<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.with_context(|| format!("gave up waiting for {what}"))?
}

pub struct Load {
    pub lanes: Vec<Lane>,
}

impl Load {
    pub async fn connect(target: &Target, fleet: &Fleet, workload: &Workload) -> Result<Self> {
        let mut lanes = Vec::new();
        for number in 0..workload.connections {
            lanes.push(patiently("a connection", Lane::connect(target, fleet, workload, number)).await?);
        }
        Ok(Self { lanes })
    }

    /// Keeps every connection busy for `length`, and gives the seconds that each piece of work took.
    pub async fn run(&mut self, length: Duration) -> Result<Vec<f64>> {
        let end = Instant::now() + length;
        let lanes = try_join_all(self.lanes.iter_mut().map(|lane| repeat_until(lane, end)));
        let times =
            tokio::time::timeout(length + PATIENCE, lanes).await.context("a request got no reply")??;
        Ok(times.concat())
    }

    pub async fn paced_for(&mut self, interval: Duration, length: Duration) -> Result<Vec<f64>> {
        self.paced(interval, async {
            tokio::time::sleep(length).await;
            Ok(())
        })
        .await
    }

    /// Makes every call that falls due before `event` ends, each on the next free connection. A call is timed from
    /// when it was due, so a stall counts for every call that it delays.
    pub async fn paced(
        &mut self,
        interval: Duration,
        event: impl Future<Output = Result<()>>,
    ) -> Result<Vec<f64>> {
        let (mut free, mut busy) = (VecDeque::from_iter(&mut self.lanes), FuturesUnordered::new());
        let (mut event, mut due, mut end, mut times) = (pin!(event), Instant::now(), None, Vec::new());
        let calls = async {
            while end.is_none_or(|end| due < end) || !busy.is_empty() {
                while due <= end.unwrap_or_else(Instant::now)
                    && let Some(lane) = free.pop_front()
                {
                    busy.push(async move { lane.once().await.map(|()| (lane, due.elapsed())) });
                    due += interval;
                }
                tokio::select! {
                    biased;
                    Some(done) = busy.next() => {
                        let (lane, time) = done?;
                        free.push_back(lane);
                        times.push(time.as_secs_f64());
                    }
                    ended = &mut event, if end.is_none() => end = Some(ended.map(|()| Instant::now())?),
                    // A timer is a millisecond coarse, so this spins, and lets the upstreams run meanwhile.
                    () = tokio::task::yield_now() => {}
                }
            }
            Ok(times)
        };
        patiently("calls at a fixed rate", calls).await
    }
}

async fn repeat_until(lane: &mut Lane, end: Instant) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    loop {
        let start = Instant::now();
        lane.once().await?;
        let now = Instant::now();
        times.push((now - start).as_secs_f64());
        if now >= end {
            return Ok(times);
        }
    }
}

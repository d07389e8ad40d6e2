//! A test, and not part of the benchmark's binary: ceilings on what one request costs, in heap allocations
//! and in requests to upstreams. Unlike times, counts hold on a busy machine.
//!
//! The library's real listeners run on a thread of their own, with the benchmark's settings, upstreams and checks.
//! Only that thread is counted.
#![allow(dead_code, reason = "it uses a part of the benchmark's modules")]

mod agent;
mod answer;
mod client;
mod corpus;
mod entrance;
mod fleet;
mod lane;
mod load;
mod protocol;
mod settings;
mod skills;
mod stdio;
mod text;
mod tokens;
mod upstream;
mod workloads;

use std::sync::atomic::Ordering;

use allocation_counter::AllocationInfo;
use anyhow::Result;
use tokio::sync::{mpsc, oneshot};
use toolcrib::front::Listeners;
use toolcrib::gateway::{Gateway, Startup};
use toolcrib::threads::Workers;

use crate::corpus::Corpus;
use crate::fleet::{Fleet, Shape};
use crate::lane::{Lane, Target};
use crate::protocol::Era::{self, Legacy, Modern};
use crate::workloads::{Call, MIB, Work, Workload};

const LAPS: u64 = 5;
const REQUESTS_A_LAP: u64 = 20;

#[tokio::test]
async fn a_small_call_makes_few_allocations_and_one_upstream_request() -> Result<()> {
    let counted = Counted::start().await?;
    for (client, upstream, most) in
        [(Modern, Modern, 31), (Modern, Legacy, 31), (Legacy, Modern, 32), (Legacy, Legacy, 31)]
    {
        let cost = counted.each(client, Work::Call(Call { upstream, ..Call::SMALL })).await?;
        println!("{client}-{upstream}: {cost:?}");
        assert!((1..=most).contains(&cost.allocations), "{client}-{upstream} may make {most}: {cost:?}");
        assert_eq!(cost.upstream_requests, 1.0, "{client}-{upstream}");
    }
    Ok(())
}

#[tokio::test]
async fn a_list_makes_few_allocations_no_copy_and_no_upstream_request() -> Result<()> {
    let counted = Counted::start().await?;
    for (name, work, ceilings) in [
        ("a list", Work::List, [26, 21]),
        ("a skill's list", Work::SkillList, [29, 24]),
        ("connecting and listing", Work::ConnectAndList, [61, 95]),
    ] {
        for (client, most) in Era::BOTH.into_iter().zip(ceilings) {
            let cost = counted.each(client, work).await?;
            println!("{name}, {client}: {cost:?}");
            assert!((1..=most).contains(&cost.allocations), "{name}, {client}, may make {most}: {cost:?}");
            // 600 tools take about 700 KB.
            assert!(cost.bytes < 100 << 10, "{name}, {client}, copies the tools: {cost:?}");
            assert_eq!(cost.upstream_requests, 0.0, "{name}, {client}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_large_result_takes_a_small_multiple_of_its_size() -> Result<()> {
    let counted = Counted::start().await?;
    for (upstream, sse, most) in [(Modern, false, 2.5), (Legacy, true, 4.5)] {
        let cost =
            counted.each(Modern, Work::Call(Call { upstream, sse, result: MIB, ..Call::SMALL })).await?;
        let multiple = cost.bytes as f64 / MIB as f64;
        println!("1 MiB from a {upstream} upstream: {multiple:.2} times its size");
        assert!(
            (0.5..=most).contains(&multiple),
            "a {upstream} result took {multiple:.2} times its size, and may take {most}"
        );
    }
    Ok(())
}

/// For one request.
#[derive(Debug)]
struct Cost {
    allocations: u64,
    bytes: u64,
    upstream_requests: f64,
}

/// A gateway that serves until this is dropped.
struct Counted {
    fleet: Fleet,
    target: Target,
    /// Asks for what the thread has allocated since it was last asked.
    laps: mpsc::UnboundedSender<oneshot::Sender<AllocationInfo>>,
}

impl Counted {
    async fn start() -> Result<Self> {
        let fleet = Fleet::start(&Corpus::generated(), Shape::USUAL).await?;
        let folder = tempfile::tempdir()?;
        skills::write_all(&fleet, folder.path())?;
        let config = toolcrib::config::from_toml(&toml::to_string(&settings::usual(&fleet))?, folder.path())?;
        let (laps, mut asked) = mpsc::unbounded_channel::<oneshot::Sender<_>>();
        let (started, address) = oneshot::channel();
        std::thread::spawn(move || {
            let _folder = folder;
            let runtime =
                tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.block_on(async {
                let listeners = Listeners::bind(&config).expect("free ports");
                let gateway = Gateway::start(config, Startup::ConnectAll).expect("a gateway");
                // On a busy machine, the gateway is ready before every upstream has answered.
                while gateway.snapshot().directory.catalog.tools.len()
                    < Shape::USUAL.upstreams * Shape::USUAL.tools_each
                {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
                started.send(listeners.address).expect("the test waits");
                tokio::spawn(listeners.serve(gateway, Workers::none(), Default::default()));
            });
            loop {
                let mut asker = None;
                let lap = allocation_counter::measure(|| asker = runtime.block_on(asked.recv()));
                let Some(asker) = asker else { return };
                asker.send(lap).expect("the test waits");
            }
        });
        let address = load::patiently("the gateway to start", async { Ok(address.await?) }).await?;
        Ok(Self { fleet, target: Target::Gateway(address), laps })
    }

    /// The heap's figures are the least of several laps, since the others may hold warming up or a timer's work.
    async fn each(&self, client: Era, work: Work) -> Result<Cost> {
        let workload = Workload::new("", client, 1, work);
        let mut before = self.upstream_requests();
        let mut lane = Lane::connect(&self.target, &self.fleet, &workload, 0).await?;
        // A first call may open a session, but a first list must ask nobody.
        if let Work::Call(_) = work {
            lane.once().await?;
            before = self.upstream_requests();
        }
        let mut least = [u64::MAX; 2];
        for _ in 0..LAPS {
            for _ in 0..REQUESTS_A_LAP {
                lane.once().await?;
            }
            let (asker, lap) = oneshot::channel();
            self.laps.send(asker)?;
            let lap = lap.await?;
            least = [least[0].min(lap.count_total), least[1].min(lap.bytes_total)];
        }
        let [allocations, bytes] = least.map(|total| total.div_ceil(REQUESTS_A_LAP));
        let upstream_requests = (self.upstream_requests() - before) as f64 / (LAPS * REQUESTS_A_LAP) as f64;
        Ok(Cost { allocations, bytes, upstream_requests })
    }

    fn upstream_requests(&self) -> u64 {
        self.fleet.members.iter().map(|member| member.requests.load(Ordering::Relaxed)).sum()
    }
}

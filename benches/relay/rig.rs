//! A gateway set up for one workload, with the upstreams and servers that it needs.

use anyhow::Result;
use serde_json::{Value, json};

use crate::cluster::Redis;
use crate::fleet::{Fleet, HOOK, Shape};
use crate::gateway::Gateway;
use crate::turns::Side;
use crate::workloads::{Call, Setup, Via, Work, Workload};
use crate::{Bench, agent, settings, stdio};

const CROWD_OF_KEYS: usize = 10_000;

pub struct Rig {
    pub gateway: Gateway,
    pub fleet: Fleet,
    pub redis: Option<Redis>,
    pub settings: Value,
}

impl Rig {
    pub async fn start(bench: &Bench, workload: &Workload) -> Result<Self> {
        let shape = match workload.setup {
            Setup::Single => Shape::SINGLE,
            Setup::Crowded => Shape::CROWDED,
            _ => Shape::USUAL,
        };
        let fleet = Fleet::start(&bench.corpus, Shape { transport: workload.transport, ..shape }).await?;
        let (mut settings, first) = (settings::usual(&fleet), format!("http://{}", fleet.members[0].address));
        for (table, key, value) in workload.entrance.settings().await? {
            settings[table][key] = value;
        }
        match workload.work {
            // The child runs on the load's core, and not on the gateway's.
            Work::Call(Call { via: Via::Stdio, upstream, .. }) => {
                let (core, own) = (bench.cores.load.to_string(), std::env::current_exe()?);
                let args = json!(["-c", core, own, "--stdio-upstream", upstream.to_string()]);
                settings["upstreams"][stdio::NAME] = json!({"command": "taskset", "args": args});
            }
            Work::Agent(_) => {
                settings["upstreams"][agent::NAME]["a2a"] = format!("{first}{}", agent::PATH).into()
            }
            _ => {}
        }
        let (mut cores, mut redis) = (vec![bench.cores.relay], None);
        match workload.setup {
            Setup::Usual | Setup::Single => {}
            Setup::Crowded => settings::add_callers(&mut settings, CROWD_OF_KEYS - 1),
            Setup::TwoThreads => settings["server"]["threads"] = 2.into(),
            Setup::TwoCores { threads } => {
                settings["server"]["threads"] = threads.into();
                cores.push(bench.cores.spare);
            }
            Setup::References => {
                // Results that are stored without pause have to expire as fast.
                let ttl = if workload.uses(Via::StoredResult) { "1s" } else { "1h" };
                settings["results"] = json!({"inline_limit": "32KiB", "store_size": "4GiB", "ttl": ttl});
            }
            Setup::Traces => settings["traces"]["endpoint"] = first.into(),
            Setup::Hook(on) => settings["hooks"]["all"] = json!({"url": first + HOOK, "on": on}),
            Setup::OtherGuards => {
                let (role, others) = (&mut settings["roles"]["agent"], json!(["*delete*"]));
                (role["confirm"], role["approve"]) =
                    (others.clone(), json!({"tools": others, "by": ["agent"]}));
                settings["hooks"]["others"] = json!({"url": first + HOOK, "tools": others});
            }
            Setup::Redis | Setup::Forwarded => {
                settings["cluster"] = redis.insert(Redis::start(bench).await?).settings()
            }
        }
        let gateway = Gateway::start_on(&cores, bench, &fleet, &settings).await?;
        Ok(Self { gateway, fleet, redis, settings })
    }

    pub async fn side(&self, bench: &Bench, workload: &Workload) -> Result<Side<'_>> {
        Side::warm(&bench.options, self.gateway.relay(), &self.fleet, workload).await
    }
}

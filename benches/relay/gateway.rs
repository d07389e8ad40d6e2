//! The process of the gateway under test.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::client::{self, Client, Endpoint};
use crate::entrance::{self, Entrance};
use crate::fleet::Fleet;
use crate::lane::Target;
use crate::load::patiently;
use crate::process::{POLL, Process};
use crate::protocol::Era;
use crate::{Bench, cores, instructions, settings, skills};

pub struct Gateway {
    pub process: Process,
    address: SocketAddr,
    admin: SocketAddr,
    /// From starting the process until `/readyz` answered 200.
    pub start_to_ready: Duration,
    /// The same until it showed every upstream's tools. Readiness does not wait long for a slow upstream.
    pub start_to_whole: Duration,
}

impl Gateway {
    /// Starts on the relay's core with the usual settings, as `adjust` leaves them.
    pub async fn start(bench: &Bench, fleet: &Fleet, adjust: impl FnOnce(&mut Value)) -> Result<Self> {
        let mut settings = settings::usual(fleet);
        adjust(&mut settings);
        Self::start_on(&[bench.cores.relay], bench, fleet, &settings).await
    }

    pub async fn start_on(cores: &[usize], bench: &Bench, fleet: &Fleet, settings: &Value) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        skills::write_all(fleet, folder.path())?;
        entrance::write_certificate(folder.path())?;
        let config = write_config(folder.path(), settings)?;
        let mut command = if bench.options.instructions {
            let mut valgrind = cores::pinned(cores, "valgrind");
            valgrind.args(instructions::valgrind_args(folder.path())).arg(&bench.options.gateway);
            valgrind
        } else {
            cores::pinned(cores, &bench.options.gateway)
        };
        command.args(["serve", "--config"]).arg(config).env("NO_PROXY", "127.0.0.1");
        // A model that the user has pulled would compute vectors on the core that is measured.
        command.env("TOOLCRIB_MODEL_DIR", folder.path().join("no-model"));

        let start = Instant::now();
        let mut process = Process::spawn(&mut command, folder)?;
        let (address, admin) =
            process.wait_for("the gateway to listen", async |it| addresses(&it.log())).await?;
        let ready =
            async |_: &Process| client::get(admin, "/readyz").await.ok()?.status().is_success().then_some(());
        process.wait_for("the gateway to be ready", ready).await?;
        let start_to_ready = start.elapsed();
        let upstreams = settings["upstreams"].as_object().map_or(0, |all| all.len());
        let entrance = if settings["server"]["tls"].is_null() { Entrance::Key } else { Entrance::Tls };
        process.with_log(
            patiently("every upstream's tools", await_probes(address, entrance, upstreams)).await,
        )?;
        let start_to_whole = start.elapsed();
        process.idle().await?;
        Ok(Self { process, address, admin, start_to_ready, start_to_whole })
    }

    /// Runs `work` on a gateway with the usual settings.
    pub async fn with<T>(
        bench: &Bench,
        fleet: &Fleet,
        work: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let gateway = Self::start(bench, fleet, |_| {}).await?;
        gateway.process.with_log(patiently("the gateway's replies", work(&gateway)).await)
    }

    /// Returns as soon as it has sent SIGHUP.
    pub fn reload(&self, settings: &Value) -> Result<()> {
        write_config(self.process.folder(), settings)?;
        self.process.hang_up()
    }

    pub fn relay(&self) -> (&Process, Target) {
        (&self.process, Target::Gateway(self.address))
    }

    pub async fn client(&self, era: Era, path: &str) -> Result<Client> {
        let endpoint =
            Endpoint { address: self.address, path: path.to_owned(), era, entrance: Entrance::Key };
        Client::connect(endpoint).await
    }

    /// Each metric's sum over its labels, from one scrape. A metric with no series yet is zero.
    pub async fn metrics<const N: usize>(&self, names: [&str; N]) -> Result<[f64; N]> {
        let response = client::get(self.admin, "/metrics").await?;
        ensure!(response.status().is_success(), "/metrics got {}", response.status());
        let text = str::from_utf8(response.body())?;
        Ok(names.map(|name| {
            let series = text.lines().filter(|line| line.split([' ', '{']).next() == Some(name));
            series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).fold(0.0, |a, b| a + b)
        }))
    }
}

/// Replaces the file in one step, since a running gateway watches it.
fn write_config(folder: &Path, settings: &Value) -> Result<PathBuf> {
    let (next, config) = (folder.join("next.toml"), folder.join("config.toml"));
    std::fs::write(&next, toml::to_string(settings)?)?;
    std::fs::rename(next, &config)?;
    Ok(config)
}

async fn await_probes(address: SocketAddr, entrance: Entrance, count: usize) -> Result<()> {
    let mut client =
        Client::connect(Endpoint { address, path: "/mcp/probes".into(), era: Era::Modern, entrance }).await?;
    client.list_until(POLL, |tools| tools.iter().filter(|name| name.contains("__")).count() == count).await
}

fn addresses(log: &str) -> Option<(SocketAddr, SocketAddr)> {
    let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let line = lines.find(|line| line["message"] == "listening")?;
    let address =
        |key: &str| line[key].as_str()?.parse::<http::Uri>().ok()?.authority()?.as_str().parse().ok();
    Some((address("url")?, address("admin")?))
}

//! Another gateway, as a file of `benches/peers` describes it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::client::KEY;
use crate::fleet::Fleet;
use crate::lane::Target;
use crate::process::{Process, free_address};
use crate::protocol::Era;
use crate::{Bench, cores};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: String,
    /// A shell command that prints the version, and after loading, what it printed.
    pub version: String,
    /// A shell command, run in the folder that holds the config file.
    command: String,
    /// Of the MCP endpoint.
    path: String,
    tool: String,
    /// Of the clients that it serves.
    pub eras: Vec<Era>,
    config: Template,
    /// The folder of this file.
    #[serde(skip)]
    home: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Template {
    file: String,
    /// Its `{upstreams}` is `upstream` for each of them, joined by `separator`.
    text: String,
    upstream: String,
    #[serde(default)]
    separator: String,
}

impl Peer {
    pub fn load(file: &Path) -> Result<Self> {
        let read = || {
            let mut peer: Self = toml::from_str(&std::fs::read_to_string(file)?)?;
            peer.home = file.canonicalize()?.with_file_name("").display().to_string();
            let output =
                Command::new("sh").args(["-c", &peer.version]).env("PEER_DIR", &peer.home).output()?;
            let (printed, complaint) =
                (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
            ensure!(
                output.status.success() && !printed.trim().is_empty(),
                "its version command failed, so {} may not be installed or on PATH. {}",
                peer.name,
                complaint.trim()
            );
            peer.version = printed.trim().to_owned();
            Ok(peer)
        };
        read().with_context(|| file.display().to_string())
    }

    /// Starts it on the relay's core, and waits until it listens and has gone idle.
    pub async fn start(&self, bench: &Bench, fleet: &Fleet) -> Result<(Process, Target)> {
        let (folder, address) = (tempfile::tempdir()?, free_address()?);
        let fill = |text: &str| text.replace("{port}", &address.port().to_string()).replace("{key}", KEY);
        let Template { file, text, upstream, separator } = &self.config;
        let upstreams = fleet.members.iter().map(|member| {
            upstream
                .replace("{upstream}", &member.name)
                .replace("{url}", &format!("http://{}/mcp", member.address))
        });
        let config = text.replace("{upstreams}", &upstreams.collect::<Vec<_>>().join(separator));
        std::fs::write(folder.path().join(file), fill(&config))?;

        let mut command = cores::pinned(&[bench.cores.relay], "sh");
        command.args(["-c", &fill(&self.command)]).current_dir(folder.path());
        command.envs([("PEER_DIR", &*self.home), ("NO_PROXY", "127.0.0.1"), ("no_proxy", "127.0.0.1")]);
        let mut process = Process::spawn(&mut command, folder)?;
        process.wait_for_port(&self.name, address).await?;
        process.idle().await?;
        Ok((process, Target::Peer { address, path: self.path.clone(), tool: self.tool.clone() }))
    }
}

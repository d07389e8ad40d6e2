//! nginx as the baseline: one worker that relays blindly over kept-alive connections.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result};

use crate::cores::{self, Cores};
use crate::entrance::{self, Entrance};
use crate::fleet::{Fleet, MIRROR, Transport};
use crate::lane::Target;
use crate::process::{Process, free_address};

pub struct Nginx {
    process: Process,
    address: SocketAddr,
}

impl Nginx {
    pub async fn start(cores: &Cores, fleet: &Fleet, entrance: Entrance) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = free_address()?;
        std::fs::write(folder.path().join("nginx.conf"), config(fleet, address, entrance)?)?;
        entrance::write_certificate(folder.path())?;
        let mut command = cores::pinned(&[cores.relay], "nginx");
        command
            .env("PATH", search_path())
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(folder.path());
        let mut process = Process::spawn(&mut command, folder)?;
        process.wait_for_port("nginx", address).await?;
        Ok(Self { process, address })
    }

    pub fn relay(&self) -> (&Process, Target) {
        (&self.process, Target::Nginx(self.address))
    }
}

pub fn version() -> Result<String> {
    let output = Command::new("nginx").env("PATH", search_path()).arg("-v").output().context(
        "nginx is the baseline, and was not found on PATH or in /usr/sbin. On Debian: apt-get install nginx",
    )?;
    Ok(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("nginx version: ").to_owned())
}

/// Whether this nginx has `proxy_http_version 2`.
pub fn proxies_http2() -> Result<bool> {
    let version = version()?;
    let numbers = version.split(['/', '.', ' ']).filter_map(|part| part.parse::<u32>().ok());
    Ok(numbers.ge([1, 29, 4]))
}

/// Debian keeps nginx off an ordinary user's `PATH`.
fn search_path() -> String {
    format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default())
}

/// The 64 KiB buffer favours nginx: with the default of one page, it makes 16 times as many reads of a large reply.
fn config(fleet: &Fleet, address: SocketAddr, entrance: Entrance) -> Result<String> {
    let tls = match entrance {
        Entrance::Tls => " ssl; ssl_protocols TLSv1.3; ssl_certificate cert.pem; ssl_certificate_key key.pem",
        Entrance::Key | Entrance::Caller(_) | Entrance::Jwt => "",
    };
    let (transport, scheme) = (fleet.shape.transport, fleet.shape.transport.scheme());
    let http_version = if transport == Transport::Http2 && proxies_http2()? { "2" } else { "1.1" };
    let (mut upstreams, mut locations) = (String::new(), String::new());
    for member in &fleet.members {
        let (name, address) = (&member.name, member.address);
        upstreams += &format!(
            "upstream {name} {{ server {address}; keepalive 64; keepalive_requests 1000000000; }}\n"
        );
        locations += &format!("location = /{name} {{ proxy_pass {scheme}://{name}{MIRROR}; }}\n");
    }
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|of| format!("{of}_temp_path {of};"));
    let temporary = temporary.join("\n");
    Ok(format!(
        r#"daemon off;
        master_process off;
        # It starts no worker, so this changes no user. But under root, some builds fail to look up their default.
        user root;
        pid nginx.pid;
        error_log stderr warn;
        events {{ worker_connections 1000; }}
        http {{
            access_log off;
            keepalive_requests 1000000000;
            client_max_body_size 32m;
            client_body_buffer_size 128k;
            proxy_http_version {http_version};
            proxy_ssl_protocols TLSv1.3;
            proxy_ssl_verify on;
            proxy_ssl_name localhost;
            proxy_ssl_trusted_certificate cert.pem;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_request_buffering off;
            proxy_buffer_size 64k;
            proxy_buffers 4 64k;
            {temporary}
            {upstreams}
            server {{ listen {address}{tls}; {locations} }}
        }}"#
    ))
}

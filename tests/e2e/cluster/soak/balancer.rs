//! nginx, sending each request to the next replica.

use super::*;

pub struct Balancer {
    port: u16,
    dir: TempDir,
    generation: usize,
    nginx: Option<Child>,
}

impl Balancer {
    pub async fn start(gateways: &[&Gateway]) -> Self {
        let mut balancer =
            Self { port: free_port(), dir: TempDir::new().unwrap(), generation: 0, nginx: None };
        balancer.serve(gateways).await;
        balancer
    }

    pub fn url(&self) -> String {
        format!("http://{HOST}:{}/mcp", self.port)
    }

    /// Changes the replicas, as an orchestrator does by their readiness.
    pub async fn serve(&mut self, gateways: &[&Gateway]) {
        self.generation += 1;
        let (port, generation) = (self.port, self.generation);
        let server =
            |gateway: &&Gateway| format!("server {} max_fails=0;", gateway.url.split('/').nth(2).unwrap());
        let servers: String = gateways.iter().map(server).collect();
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"));
        // Under root, some builds would change to a group that does not exist.
        let user = if rustix::process::geteuid().is_root() { "user root;" } else { "" };
        let config = format!(
            "{user} daemon off; pid nginx.pid; events {{}}
             http {{ access_log off; {} upstream replicas {{ {servers} }}
               server {{ listen {HOST}:{port};
                 location = /generation {{ return 200 {generation}; }}
                 location / {{ proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Host localhost;
                   proxy_buffering off; proxy_request_buffering off; proxy_next_upstream off; }} }} }}",
            folders.concat()
        );
        std::fs::write(self.dir.path().join("nginx.conf"), config).unwrap();
        match &self.nginx {
            Some(nginx) => signal(nginx, Signal::HUP),
            None => {
                let mut command = Command::new("nginx");
                command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(self.dir.path());
                self.nginx = Some(command.spawn().expect("no nginx"));
                until("nginx", async || tokio::net::TcpStream::connect((HOST, port)).await.is_ok()).await;
            }
        }
        let url = self.url().replace("/mcp", "/generation");
        let served = async || Exchange::open("GET", &url, Default::default(), Vec::new()).finish().await.raw;
        until("nginx to reload", async || served().await == generation.to_string()).await;
    }
}

impl Drop for Balancer {
    /// Killing it would leave its worker behind.
    fn drop(&mut self) {
        self.nginx.iter().for_each(|nginx| signal(nginx, Signal::TERM));
    }
}

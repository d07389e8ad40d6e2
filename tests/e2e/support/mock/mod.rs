//! A strict, scriptable MCP server that records what it receives.
//!
//! The protocol is written once, in `protocol` and `tools`; `http` and `stdio` carry it. Whatever breaks
//! the rules of the mock's era is refused, and fails the test when the mock is dropped.

mod http;
mod protocol;
mod rebuff;
mod script;
mod state;
mod stdio;
mod tasks;
mod tools;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use parking_lot::MutexGuard;
use rustix::process::{Pid, Signal, kill_process};
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;

pub use rebuff::Rebuff;
pub use script::{Outage, Probe, Script, Wire, tool};
pub use state::{Cancel, Record, Seen};

use super::{Value, json, until};
use state::State;

pub struct Mock {
    pub address: SocketAddr,
    state: Arc<State>,
    /// Bound but never listening: it keeps the port while the mock is down.
    _reservation: TcpSocket,
}

/// Dropping it wakes the child, if that is still there.
pub struct Frozen(Pid);

impl Drop for Frozen {
    fn drop(&mut self) {
        let _ = kill_process(self.0, Signal::CONT);
    }
}

impl Mock {
    /// A running mock with the standard tools.
    pub fn start(name: &str, wire: Wire) -> Self {
        Self::scripted(name, wire, |_| {})
    }

    /// A running mock with these tools alone. Each says who ran it.
    pub fn offering(name: &str, wire: Wire, tools: &[&str]) -> Self {
        Self::scripted(name, wire, |script| script.tools = tools.iter().map(|name| tool(name)).collect())
    }

    pub fn scripted(name: &str, wire: Wire, edit: impl FnOnce(&mut Script)) -> Self {
        let mut script = Script::new(name, wire);
        edit(&mut script);
        let reservation = bind(SocketAddr::from(([127, 0, 0, 1], 0)));
        let address = reservation.local_addr().unwrap();
        let mock =
            Self { address, state: Arc::new(State::new(name, wire, script)), _reservation: reservation };
        mock.come_up();
        mock
    }

    pub fn come_up(&self) {
        let listener = bind(self.address).listen(1024).unwrap();
        let state = self.state.clone();
        *state.running.lock() = CancellationToken::new();
        state.clone().spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let _ = stream.set_nodelay(true);
                match state.wire.is_stdio() {
                    true => state.spawn(stdio::serve(state.clone(), stream)),
                    false => state.spawn(http::serve(state.clone(), stream)),
                }
            }
        });
    }

    /// Closes every connection and refuses new ones.
    pub async fn go_down(&self) {
        self.state.running.lock().cancel();
        self.forget_sessions();
        until("the mock to stop", async || self.state.tasks.is_empty()).await;
    }

    pub fn forget_sessions(&self) {
        self.state.sessions.lock().clear();
    }

    /// Lets every held call and task finish.
    pub fn release(&self) {
        self.state.released.cancel();
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.state.script.lock()
    }

    /// Waits for a listener, and says that the `tools`, `prompts` or `resources` changed.
    pub async fn announce(&self, kind: &str) {
        self.broadcast(&format!("notifications/{kind}/list_changed"), json!({})).await;
    }

    /// Waits for a subscriber, and says that a resource changed.
    pub async fn touch(&self, uri: &str) {
        self.broadcast("notifications/resources/updated", json!({"uri": uri})).await;
    }

    async fn broadcast(&self, method: &str, params: Value) {
        until(&format!("a listener for {method}"), async || self.state.broadcast(method, &params)).await;
    }

    pub fn record(&self) -> Record {
        self.state.record.lock().clone()
    }

    /// The messages received with this method.
    pub fn seen(&self, method: &str) -> Vec<Seen> {
        let record = self.state.record.lock();
        record.seen.iter().filter(|seen| seen.json["method"] == method).cloned().collect()
    }

    pub fn calls(&self) -> Vec<Seen> {
        self.seen("tools/call")
    }

    /// The children and grandchildren that are alive.
    pub fn processes(&self) -> usize {
        self.state.record.lock().alive
    }

    /// Stops the child that started last, so that it neither reads nor writes.
    pub fn freeze(&self) -> Frozen {
        let id = self.record().spawned.last().unwrap().rsplit(' ').next().unwrap().parse().unwrap();
        let child = Pid::from_raw(id).unwrap();
        kill_process(child, Signal::STOP).unwrap();
        Frozen(child)
    }

    /// Waits for a call to be cancelled, and says how each so far was.
    pub async fn cancellations(&self) -> Vec<Cancel> {
        until("a cancellation upstream", async || !self.state.record.lock().cancels.is_empty()).await;
        self.record().cancels
    }

    pub fn name(&self) -> &str {
        &self.state.name
    }

    pub fn url(&self) -> String {
        format!("{}://{}/mcp", if self.state.wire.is_tls() { "https" } else { "http" }, self.address)
    }

    /// The program and the arguments that start a mock on stdio.
    pub fn command_line(&self) -> Vec<String> {
        [vec![stdio::program().display().to_string(), self.address.to_string()], self.script().args.clone()]
            .concat()
    }

    /// This mock's table in a config that lives in `dir`.
    pub(super) fn config(&self, dir: &Path) -> String {
        let mut table = format!("[upstreams.{}]\n", self.name());
        if self.state.wire.is_stdio() {
            let line = self.command_line();
            // Under [auth], a child cannot create a file beside the config.
            if line.iter().any(|argument| argument.ends_with("-lock")) {
                std::fs::write(dir.join("pipe.lock"), "").unwrap();
            }
            return table + &format!("command = {:?}\nargs = {:?}", line[0], &line[1..]);
        }
        if self.state.wire.is_tls() {
            std::fs::write(dir.join("ca.pem"), &http::TLS.authority).unwrap();
            table += "ca_file = 'ca.pem'\n";
        }
        table + &format!("url = {:?}", self.url())
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.state.running.lock().cancel();
        let complaints = self.record().complaints.join("\n");
        if !complaints.is_empty() {
            eprintln!("The mock {} refused:\n{complaints}", self.name());
            assert!(std::thread::panicking(), "the gateway broke the upstream's protocol");
        }
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

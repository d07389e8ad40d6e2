//! A mock on stdio: each connection comes from one process of the `pipe` program.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tokio::io::{self, AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::mpsc::unbounded_channel;

use super::protocol::receive;
use super::rebuff::Rebuff;
use super::state::{Frame, Peer, State};
use crate::support::compile;

pub fn program() -> &'static Path {
    static PROGRAM: LazyLock<PathBuf> =
        LazyLock::new(|| compile("rustc", &["--edition=2024"], "support/pipe.rs"));
    &PROGRAM
}

pub async fn serve(state: Arc<State>, stream: TcpStream) -> io::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let mut lines = BufReader::new(reader).lines();
    let _alive = Alive::new(&state, lines.next_line().await?.unwrap_or_default());
    let (out, mut frames) = unbounded_channel();
    let peer = Peer::default();
    peer.lock().pipe = Some(out.clone());
    let read = async {
        state.awake().await;
        while let Some(line) = lines.next_line().await? {
            let seen = state.see(line, Default::default());
            if seen.rebuff == Some(Rebuff::Block) {
                while lines.next_line().await?.is_some() {}
            }
            let dying_words = state.script.lock().dying_words;
            match dying_words {
                Some(words) => drop(out.send(Frame::Message(format!("!stderr {words}\n!exit")))),
                None => receive(&state, &peer, &seen, &out),
            }
        }
        Ok(())
    };
    let write = async {
        while let Some(frame) = frames.recv().await {
            let line = match frame {
                Frame::Message(text) | Frame::Response(_, text) => text,
                Frame::Break | Frame::Bookmark(_) => "!stderr out of cheese\n!exit".to_owned(),
            };
            // The program drops one line end, and writes a bare LF.
            let end = if state.script.lock().line_end == "\r\n" { "\r\r\n" } else { "\n" };
            writer.write_all((line + end).as_bytes()).await?;
        }
        Ok(())
    };
    tokio::select! { ended = read => ended, ended = write => ended }
}

/// Counts a process for as long as its socket is open.
struct Alive<'a>(&'a State);

impl<'a> Alive<'a> {
    fn new(state: &'a State, greeting: String) -> Self {
        let mut record = state.record.lock();
        record.spawned.push(greeting);
        record.alive += 1;
        Self(state)
    }
}

impl Drop for Alive<'_> {
    fn drop(&mut self) {
        self.0.record.lock().alive -= 1;
    }
}

//! The audit log: one JSON line for each call and each refusal.
//!
//! A request only adds its line to a bounded buffer. A thread of its own does the writing, so a slow disk loses
//! lines, which are counted, and never holds up a call.

mod event;

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use prometheus::IntCounter;
use serde::Serialize;
use serde_json::value::RawValue;

pub use event::{Actor, Event};

use super::TraceId;
use crate::config;

const MAX_BUFFERED: usize = 8 << 20;
const WRITE_EVERY: Duration = Duration::from_millis(100);

pub struct Audit {
    pub settings: config::Audit,
    queue: Arc<Mutex<Queue>>,
    lost: IntCounter,
}

#[derive(Default)]
struct Queue {
    lines: Vec<u8>,
    /// Whether the writer has lines that it took from here.
    writing: bool,
}

/// Whoever fills this in clips what a caller wrote.
#[derive(Default, Serialize)]
pub struct Entry<'a> {
    /// Null for a request that was refused before its credential was accepted.
    pub caller: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    pub method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upstream: Option<&'a str>,
    /// The upstream whose stored login the caller acted with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared_login: Option<&'a str>,
    pub outcome: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Line<'a, T> {
    time: String,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Serialize)]
struct Ended<'a> {
    trace_id: TraceId,
    #[serde(flatten)]
    entry: &'a Entry<'a>,
    duration_ms: f64,
}

impl Audit {
    /// Fails if the file cannot be opened. The writer ends once this is dropped and all is written.
    pub fn start(settings: &config::Audit, lost: IntCounter) -> Result<Self, String> {
        let (path, queue) = (settings.file.clone(), Arc::default());
        let failed = |error| format!("audit.file: cannot write {}: {error}", settings.file.display());
        let writer = Writer { file: open(&path).map_err(failed)?, path, lost: lost.clone(), torn: false };
        let taken = Arc::clone(&queue);
        std::thread::Builder::new().name("audit".into()).spawn(move || writer.run(&taken)).map_err(failed)?;
        Ok(Self { settings: settings.clone(), queue, lost })
    }

    pub fn record(&self, entry: &Entry<'_>, trace_id: TraceId, took: Duration) {
        self.add(&Ended { trace_id, entry, duration_ms: took.as_micros() as f64 / 1000.0 });
    }

    fn add(&self, content: &impl Serialize) {
        let line = Line { time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(), content };
        let mut text = Vec::with_capacity(320);
        let written = serde_json::to_writer(&mut text, &line);
        text.push(b'\n');
        let mut queue = self.queue.lock();
        match written {
            Ok(()) if queue.lines.len() + text.len() <= MAX_BUFFERED => queue.lines.append(&mut text),
            _ => self.lost.inc(),
        }
    }

    /// Waits for what has been recorded to be written, but not for ever.
    pub async fn flush(&self, patience: Duration) {
        let is_done = |queue: &Queue| queue.lines.is_empty() && !queue.writing;
        let draining = async {
            while !is_done(&self.queue.lock()) {
                tokio::time::sleep(WRITE_EVERY / 10).await;
            }
        };
        if tokio::time::timeout(patience, draining).await.is_err() {
            let waiting = count_lines(&self.queue.lock().lines);
            tracing::error!(at_least = waiting + self.lost.get(), "audit lines are lost");
        }
    }
}

struct Writer {
    path: PathBuf,
    file: File,
    lost: IntCounter,
    /// Whether the file ends in the middle of a line.
    torn: bool,
}

impl Writer {
    fn run(mut self, queue: &Arc<Mutex<Queue>>) {
        let (mut batch, mut was_failing, mut is_last) = (Vec::new(), false, false);
        while !is_last {
            std::thread::sleep(WRITE_EVERY);
            is_last = Arc::strong_count(queue) == 1;
            batch.clear();
            batch = std::mem::replace(&mut *queue.lock(), Queue { lines: batch, writing: true }).lines;
            if !batch.is_empty() {
                let mut rest = &batch[..];
                let outcome = self.write(&mut rest);
                self.lost.inc_by(count_lines(rest));
                if let Some(error) = outcome.as_ref().err().filter(|_| !was_failing) {
                    tracing::error!(%error, "cannot write the audit log, so its lines are lost");
                }
                was_failing = outcome.is_err();
            }
            queue.lock().writing = false;
        }
    }

    /// Leaves in `rest` what was not written.
    fn write(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        let identity = |file: io::Result<std::fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        // The file has been rotated.
        if identity(self.path.metadata()) != identity(self.file.metadata()) {
            (self.file, self.torn) = (open(&self.path)?, false);
        }
        if self.torn {
            self.file.write_all(b"\n")?;
            self.torn = false;
        }
        while !rest.is_empty() {
            match self.file.write(rest) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(size) => (self.torn, *rest) = (rest[size - 1] != b'\n', &rest[size..]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stuck_file_holds_nobody_up_and_each_line_is_written_or_counted() {
        let dir = tempfile::tempdir().unwrap();
        let settings = config::Audit { file: dir.path().join("pipe"), arguments: false };
        assert!(std::process::Command::new("mkfifo").arg(&settings.file).status().unwrap().success());
        let lost = IntCounter::new("lost", "Lost.").unwrap();
        let (audit, unread) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| File::open(&settings.file).unwrap());
            (Audit::start(&settings, lost.clone()).unwrap(), reader.join().unwrap())
        });
        let name = "x".repeat(8 << 10);
        for _ in 0..2500 {
            audit.record(&Entry { name: Some(&name), ..Entry::default() }, TraceId([1; 16]), Duration::ZERO);
        }
        drop(audit);
        let written = BufReader::new(unread).lines().count() as u64;
        assert!(written > 0 && lost.get() > 0);
        assert_eq!(written + lost.get(), 2500);
    }
}

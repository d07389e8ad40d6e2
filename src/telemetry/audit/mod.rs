//! The audit log: a JSON line for each call, each refusal and each change of who may do what.
//!
//! A line only goes into a bounded queue, and a thread of its own does the writing. So a slow disk loses lines, which
//! are counted. Only a call's first line is waited for, and not for long.

mod event;
mod names;
mod request;
mod writer;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use prometheus::IntCounter;
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub use event::{Actor, Event, listed};
pub use names::local_user;
pub use request::{Ended, Started, Subject};

use crate::config;
use writer::Queue;

/// How long a call waits for its line before it goes on without.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long it waits before it is refused, with `audit.required`.
const PATIENCE_IF_REQUIRED: Duration = Duration::from_secs(5);
/// A write that has taken this long is reported.
const STUCK_AFTER: Duration = PATIENCE_IF_REQUIRED;
const FLUSH_POLL: Duration = Duration::from_millis(10);

pub struct Audit {
    pub settings: config::Audit,
    queue: Arc<Queue>,
    was_stuck: AtomicBool,
}

#[derive(Serialize)]
struct Line<'a, T> {
    time: String,
    #[serde(flatten)]
    content: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    replica: Option<&'a str>,
}

impl Audit {
    /// Fails if the file cannot be opened.
    pub fn start(settings: &config::Audit, lost: IntCounter, is_replica: bool) -> Result<Self, String> {
        let queue = Queue::start(&settings.file, settings.required, lost, is_replica.then(names::replica));
        let queue = queue.map_err(|error| unwritable(settings, &error))?;
        Ok(Self { settings: settings.clone(), queue, was_stuck: AtomicBool::new(false) })
    }

    /// For a command that has one line to add. It blocks.
    pub fn append(settings: &config::Audit, event: &Event<'_>) -> Result<(), String> {
        let written = line(event, None).and_then(|line| writer::append(&settings.file, &line));
        written.map_err(|error| unwritable(settings, &error))
    }

    /// Never waits.
    pub fn record(&self, line: &Ended<'_, impl Serialize>) {
        self.add(line, None);
    }

    /// Says whether the line is in the file. If not, it may still get there later.
    pub async fn commit(&self, line: &Started<'_, impl Serialize>) -> bool {
        let patience = if self.settings.required { PATIENCE_IF_REQUIRED } else { PATIENCE };
        // Once the file is known to be stuck, each further call need not find that out.
        if self.queue.busy_for() >= patience {
            self.add(line, None);
            return false;
        }
        let (receipt, written) = oneshot::channel();
        self.add(line, Some(receipt));
        matches!(timeout(patience, written).await, Ok(Ok(())))
    }

    /// Whether the file is stuck, or has failed and does so again now. It returns at once while the file works.
    pub async fn stays_down(&self) -> bool {
        let is_stuck = self.is_stuck();
        if is_stuck || self.queue.error().is_none() {
            return is_stuck;
        }
        let (receipt, tried) = oneshot::channel();
        self.queue.push(b"", Some(receipt));
        !matches!(timeout(STUCK_AFTER, tried).await, Ok(Ok(())))
    }

    /// What is wrong with the file, and what that does to calls.
    pub fn fault(&self) -> Option<String> {
        let stuck =
            self.is_stuck().then(|| format!("a write has been stuck for over {} s", STUCK_AFTER.as_secs()));
        let cause = stuck.or_else(|| self.queue.error())?;
        let effect = if self.settings.required { "are refused (audit.required)" } else { "run unrecorded" };
        Some(format!(
            "The audit log cannot be written, so calls {effect}. Check the disk of audit.file: {cause}."
        ))
    }

    /// Logs that a write is stuck, which the writer cannot do itself.
    pub fn watch(&self) {
        let is_stuck = self.is_stuck();
        match (self.was_stuck.swap(is_stuck, Ordering::Relaxed), is_stuck) {
            (false, true) => tracing::error!("cannot write the audit log, because a write is stuck"),
            (true, false) => tracing::info!("the write to the audit log is no longer stuck"),
            _ => {}
        }
    }

    fn is_stuck(&self) -> bool {
        self.queue.busy_for() >= STUCK_AFTER
    }

    /// Waits for what has been recorded to be written, but not for ever.
    pub async fn flush(&self, patience: Duration) {
        let draining = async {
            while !self.queue.is_drained() {
                sleep(FLUSH_POLL).await;
            }
        };
        if timeout(patience, draining).await.is_err() {
            let at_least = self.queue.waiting_lines() + self.queue.lost.get();
            tracing::error!(at_least, "audit lines are lost");
        }
    }

    fn add(&self, content: &impl Serialize, receipt: Option<oneshot::Sender<()>>) {
        match line(content, self.queue.replica.as_deref()) {
            Ok(line) => self.queue.push(&line, receipt),
            Err(_) => self.queue.lost.inc(),
        }
    }
}

fn line(content: &impl Serialize, replica: Option<&str>) -> io::Result<Vec<u8>> {
    let line =
        Line { time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(), content, replica };
    let mut text = Vec::with_capacity(512);
    serde_json::to_writer(&mut text, &line)?;
    text.push(b'\n');
    Ok(text)
}

fn unwritable(settings: &config::Audit, error: &io::Error) -> String {
    format!("audit.file: cannot write {}: {error}", settings.file.display())
}

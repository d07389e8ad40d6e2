//! The thread that appends lines to the audit file, and the bounded queue before it.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;
use serde_json::json;
use tokio::sync::oneshot;

use super::{Actor, Event};

const MAX_BUFFERED: usize = 8 << 20;
const WRITE_EVERY: Duration = Duration::from_millis(100);

pub struct Queue {
    state: Mutex<State>,
    /// Raised when somebody waits for a line.
    awaited: Condvar,
    pub lost: IntCounter,
    /// Goes on each line.
    pub replica: Option<String>,
}

#[derive(Default)]
struct State {
    next: Batch,
    /// When the writer took the batch that it has now.
    writing_since: Option<Instant>,
    /// Why the last write failed.
    error: Option<String>,
}

#[derive(Default)]
struct Batch {
    lines: Vec<u8>,
    /// Each with the offset at which its line ends. It is dropped unused if that line is not written.
    receipts: Vec<(usize, oneshot::Sender<()>)>,
}

struct Writer {
    path: PathBuf,
    file: File,
    /// Whether an awaited line must be on the disk, and not only in the system's cache.
    syncs: bool,
    /// Whether the file ends in the middle of a line.
    torn: bool,
}

impl Queue {
    /// Fails if the file cannot be opened. The writer ends once this is dropped and all is written.
    pub fn start(
        path: &Path,
        syncs: bool,
        lost: IntCounter,
        replica: Option<String>,
    ) -> io::Result<Arc<Self>> {
        let writer = Writer::open(path, syncs)?;
        let queue = Arc::new(Self { state: Mutex::default(), awaited: Condvar::new(), lost, replica });
        let taken = queue.clone();
        std::thread::Builder::new().name("audit".into()).spawn(move || writer.run(&taken))?;
        Ok(queue)
    }

    /// With a `receipt`, the line is written at once, along with all others that wait.
    pub fn push(&self, line: &[u8], receipt: Option<oneshot::Sender<()>>) {
        let next = &mut self.state.lock().next;
        if next.lines.len() + line.len() > MAX_BUFFERED {
            return self.lost.inc();
        }
        next.lines.extend_from_slice(line);
        if let Some(receipt) = receipt {
            next.receipts.push((next.lines.len(), receipt));
            self.awaited.notify_one();
        }
    }

    /// How long the present write has taken so far.
    pub fn busy_for(&self) -> Duration {
        self.state.lock().writing_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub fn error(&self) -> Option<String> {
        self.state.lock().error.clone()
    }

    pub fn is_drained(&self) -> bool {
        let state = self.state.lock();
        state.next.lines.is_empty() && state.writing_since.is_none()
    }

    pub fn waiting_lines(&self) -> u64 {
        count_lines(&self.state.lock().next.lines)
    }

    /// Swaps the `empty` batch for the next one, when that is due.
    fn take(&self, empty: &mut Batch) {
        let mut state = self.state.lock();
        state.writing_since = None;
        if state.next.receipts.is_empty() {
            self.awaited.wait_for(&mut state, WRITE_EVERY);
        }
        std::mem::swap(&mut state.next, empty);
        state.writing_since = Some(Instant::now());
    }
}

impl Writer {
    fn open(path: &Path, syncs: bool) -> io::Result<Self> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        // An earlier process may have been killed, or have filled the disk, in the middle of a line.
        let mut last = *b"\n";
        if let Some(at) =
            file.metadata().ok().filter(|it| it.is_file()).and_then(|it| it.len().checked_sub(1))
        {
            drop(File::open(path).and_then(|file| file.read_at(&mut last, at)));
        }
        Ok(Self { path: path.to_owned(), file, syncs, torn: last != *b"\n" })
    }

    fn run(mut self, queue: &Arc<Queue>) {
        // `outage` has the count of lost lines at its start.
        let (mut batch, mut outage, mut is_last) = (Batch::default(), None, false);
        while !is_last {
            is_last = Arc::strong_count(queue) == 1;
            queue.take(&mut batch);
            if batch.lines.is_empty() && batch.receipts.is_empty() && outage.is_none() {
                continue;
            }
            let mut rest = &batch.lines[..];
            let resumed = outage.map_or(Ok(()), |lost_before| self.resume(queue, lost_before));
            let is_open = resumed.is_ok();
            let mut outcome = resumed.and_then(|()| self.write(&mut rest));
            if is_open
                && !batch.receipts.is_empty()
                && let Err(error) = self.sync()
            {
                (outcome, rest) = (Err(error), &batch.lines);
            }
            match (&outcome, outage) {
                (Err(error), None) => {
                    tracing::error!(%error, "cannot write the audit log, so its lines are lost")
                }
                (Ok(()), Some(_)) => tracing::info!("the audit log is written again"),
                _ => {}
            }
            outage =
                outcome.is_err().then(|| outage.filter(|_| !is_open).unwrap_or_else(|| queue.lost.get()));
            queue.state.lock().error = outcome.err().map(|error| error.to_string());
            queue.lost.inc_by(count_lines(rest));
            let written = batch.lines.len() - rest.len();
            for (_, receipt) in batch.receipts.drain(..).filter(|(end, _)| is_open && *end <= written) {
                _ = receipt.send(());
            }
            batch.lines.clear();
        }
    }

    /// Marks the gap in the file. This also finds out that the file works again, though no call comes to try it.
    fn resume(&mut self, queue: &Queue, lost_before: u64) -> io::Result<()> {
        let details = json!({ "lines_lost": queue.lost.get() - lost_before });
        let event = Event::new("audit_resumed", Actor::default()).with(details);
        self.write(&mut &super::line(&event, queue.replica.as_deref())?[..])?;
        self.sync()
    }

    /// Leaves in `rest` what was not written.
    fn write(&mut self, rest: &mut &[u8]) -> io::Result<()> {
        let identity = |file: io::Result<std::fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        // The file has been rotated.
        if identity(self.path.metadata()) != identity(self.file.metadata()) {
            *self = Self::open(&self.path, self.syncs)?;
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

    /// A pipe or a terminal has nothing to sync.
    fn sync(&self) -> io::Result<()> {
        if self.syncs && self.file.metadata()?.is_file() { self.file.sync_data() } else { Ok(()) }
    }
}

pub fn append(path: &Path, mut line: &[u8]) -> io::Result<()> {
    Writer::open(path, false)?.write(&mut line)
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
        let path = dir.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let lost = IntCounter::new("lost", "Lost.").unwrap();
        let (queue, unread) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| File::open(&path).unwrap());
            (Queue::start(&path, false, lost.clone(), None).unwrap(), reader.join().unwrap())
        });
        let line = "x".repeat(8 << 10) + "\n";
        (0..2500).for_each(|_| queue.push(line.as_bytes(), None));
        drop(queue);
        let written = BufReader::new(unread).lines().count() as u64;
        assert!(written > 0 && lost.get() > 0);
        assert_eq!(written + lost.get(), 2500);
    }
}

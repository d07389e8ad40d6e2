//! The threads that serve connections, and values of which each has its own.
//!
//! Each thread runs a runtime of its own and keeps the connections that it is given. One runtime on all threads
//! would have them share a queue of events and a lock on every timer.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::TaskTracker;

/// Empty where the main thread does all the work.
#[derive(Clone)]
pub struct Workers(Arc<[Worker]>);

struct Worker {
    runtime: Handle,
    connections: TaskTracker,
}

/// A value for each thread, so that writing to it never disturbs another core.
#[derive(Default)]
pub struct PerThread<T: Send>(ThreadLocal<CachePadded<T>>);

/// `N` counters, of which each thread has its own.
#[derive(Debug)]
pub struct Counters<const N: usize>(ThreadLocal<CachePadded<[AtomicU64; N]>>);

static RUNTIMES: AtomicUsize = AtomicUsize::new(0);

/// How many threads run requests.
pub fn count() -> usize {
    RUNTIMES.load(Ordering::Relaxed).max(1)
}

/// For one more such thread.
pub fn runtime() -> io::Result<Runtime> {
    RUNTIMES.fetch_add(1, Ordering::Relaxed);
    Builder::new_current_thread().enable_all().thread_keep_alive(Duration::from_secs(2)).build()
}

/// Blocks while `work` runs on a thread that gives way to requests where they share a core.
pub fn yielding<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| {
        let thread = scope.spawn(|| {
            give_way(3);
            let outcome = work();
            // Such work leaves as much behind as it keeps.
            mimalloc::collect(true);
            outcome
        });
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Lowers this thread's priority for good. Only on Linux has a thread a priority of its own.
pub fn give_way(niceness: i32) {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(niceness);
    }
}

impl Workers {
    /// Starts this many, or one for each core. They last as long as the process.
    pub fn start(count: Option<usize>) -> Result<Self, String> {
        let count = count.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let start = |_| {
            let runtime = runtime()?;
            let worker = Worker { runtime: runtime.handle().clone(), connections: TaskTracker::new() };
            let thread = std::thread::Builder::new().name("worker".into());
            thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok(worker)
        };
        let workers: io::Result<_> = (0..if count > 1 { count } else { 0 }).map(start).collect();
        workers.map(Self).map_err(|error| format!("cannot start {count} threads: {error}"))
    }

    pub fn none() -> Self {
        Self(Arc::new([]))
    }

    /// Serves a connection on the thread that has the fewest, as one of `tasks`.
    pub fn serve<F: Future<Output = ()> + Send + 'static>(
        &self,
        tasks: &TaskTracker,
        stream: TcpStream,
        serve: impl FnOnce(TcpStream) -> F + Send + 'static,
    ) {
        let Some(worker) = self.0.iter().min_by_key(|worker| worker.connections.len()) else {
            return drop(tasks.spawn(serve(stream)));
        };
        let (stream, counted) = (stream.into_std(), worker.connections.token());
        let serving = async move {
            match stream.and_then(TcpStream::from_std) {
                Ok(stream) => serve(stream).await,
                Err(error) => tracing::warn!(%error, "cannot move a connection to its thread"),
            }
            drop(counted);
        };
        tasks.spawn_on(serving, &worker.runtime);
    }

    /// Has each thread do this when it next has time.
    pub fn on_each(&self, work: fn()) {
        self.0.iter().for_each(|worker| drop(worker.runtime.spawn(async move { work() })));
    }
}

impl<T: Send + Default> PerThread<T> {
    pub fn own(&self) -> &T {
        self.0.get_or_default()
    }
}

impl<T: Send + Sync> PerThread<T> {
    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|value| &**value)
    }
}

impl<const N: usize> Default for Counters<N> {
    fn default() -> Self {
        Self(ThreadLocal::new())
    }
}

impl<const N: usize> Counters<N> {
    #[inline]
    pub fn add(&self, at: usize) {
        self.0.get_or(|| [const { AtomicU64::new(0) }; N].into())[at].fetch_add(1, Ordering::Relaxed);
    }

    /// What all threads have added since the last time.
    pub fn take(&self, at: usize) -> u64 {
        self.0.iter().map(|own| own[at].swap(0, Ordering::Relaxed)).sum()
    }
}

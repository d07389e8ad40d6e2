//! The work in progress: its bounds under overload, and the wait for its end when the gateway stops.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::request::Request;
use super::{Gateway, Reply};
use crate::budget::{Hold, TINY_REPLY};
use crate::telemetry::Outcome;
use crate::threads::{self, PerThread};
use crate::upstream::MAY_HAVE_RUN;
use crate::wire::{Method, Rope, RpcError, code};

/// An answer to a question or a cancellation frees room, so a body this small always gets in.
const UNCOUNTED_BYTES: usize = 16 << 10;
const DRAIN_POLL: Duration = Duration::from_millis(20);
/// How long the errors of requests that are cut off may take to write.
const LAST_ERRORS: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Load {
    /// The requests in progress, by the thread that admitted them.
    requests: PerThread<AtomicUsize>,
    /// How many of them were beyond their thread's even share of the limit. With none, all are within the limit.
    beyond_share: AtomicUsize,
    draining: AtomicBool,
    overdue: CancellationToken,
}

/// Counts a request as in progress until it is dropped.
pub struct Admission {
    own: &'static AtomicUsize,
    beyond_share: Option<&'static AtomicUsize>,
}

impl Gateway {
    /// A request that `continues` a call lets that call end, so it gets in after new ones are refused.
    pub fn admit(&'static self, continues: bool) -> Result<Admission, RpcError> {
        let (load, limit) = (&self.load, self.current().policy.config.server.max_requests);
        let own = load.requests.own();
        let is_beyond = own.fetch_add(1, Ordering::SeqCst) >= limit / threads::count();
        let beyond_share = is_beyond.then_some(&load.beyond_share);
        beyond_share.inspect(|count| _ = count.fetch_add(1, Ordering::Relaxed));
        let admission = Admission { own, beyond_share };
        if self.is_draining() && !continues {
            return Err(busy("This gateway is stopping"));
        }
        let room = if continues { 2 * limit } else { limit };
        if load.beyond_share.load(Ordering::Relaxed) > 0 && load.requests() > room {
            self.metrics.too_many_requests.inc();
            return Err(busy(&format!(
                "The gateway is at its limit of {limit} requests (server.max_requests)"
            )));
        }
        Ok(admission)
    }

    /// Counts a body that has grown to `size`. Only what has come is counted, but all that is `expected` must fit.
    pub fn buffer(
        &self,
        caller: &Arc<str>,
        held: &mut Option<Hold>,
        size: usize,
        expected: usize,
    ) -> Result<(), RpcError> {
        if expected.max(size) <= UNCOUNTED_BYTES {
            return Ok(());
        }
        let (budget, has_share) = (self.environment.budget, !self.current().policy.identities.is_open());
        if held.get_or_insert_with(|| budget.hold(caller)).take_request(size, expected, has_share) {
            return Ok(());
        }
        self.metrics.too_many_bytes.inc();
        Err(busy(&format!(
            "The gateway holds its limit of {} of requests and results, or your share of that (server.max_buffered)",
            ByteSize(budget.limit() as u64)
        )))
    }

    pub fn is_draining(&self) -> bool {
        self.load.draining.load(Ordering::Relaxed)
    }

    /// Refuses new requests, closes endless streams, and waits for the requests in progress and then for `last`.
    /// Gives up after `server.drain_timeout`.
    pub async fn drain(&self, last: impl Future<Output = ()>) {
        if let Some(cluster) = self.cluster.get() {
            cluster.leave().await;
        }
        self.load.draining.store(true, Ordering::Relaxed);
        self.close_streams();
        tracing::info!(requests = self.load.requests(), "draining");
        let limit = self.current().policy.config.server.drain_timeout;
        let mut finished = pin!(async {
            while self.load.requests() > 0 {
                sleep(DRAIN_POLL).await;
            }
            last.await;
        });
        if timeout(limit, &mut finished).await.is_err() {
            tracing::warn!(
                requests = self.load.requests(),
                "server.drain_timeout is over, so requests are cut off"
            );
            self.load.overdue.cancel();
            drop(timeout(LAST_ERRORS, finished).await);
        }
    }

    /// Returns when a drain is out of time. Poll it after the request's own work.
    pub(super) async fn cut_off(&self) -> RpcError {
        self.load.overdue.cancelled().await;
        RpcError::internal(format!(
            "The gateway stopped before this request ended (server.drain_timeout). \
             {MAY_HAVE_RUN}"
        ))
    }
}

impl Load {
    pub fn requests(&self) -> usize {
        self.requests.all().map(|own| own.load(Ordering::SeqCst)).sum()
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.beyond_share
            .into_iter()
            .chain([self.own])
            .for_each(|count| _ = count.fetch_sub(1, Ordering::Relaxed));
    }
}

/// Counts a reply until its client has read it, or replaces it if there is no room. An upstream's large result has
/// waited for its room already, but a small or a stored one has not.
pub(super) fn count_reply(request: &Request, mut reply: Reply) -> Reply {
    use Method::*;
    let length = reply.body.as_ref().map_or(0, Rope::len);
    // These are the same bytes for every client that reads them.
    let is_shared = matches!(
        request.message.method(),
        ListTools | ListPrompts | ListResources | ListTemplates | ListSkills | Initialize | Discover
    );
    if length <= TINY_REPLY || is_shared {
        return reply;
    }
    if request.held.take_reply(length) {
        reply.body = reply.body.map(|body| request.held.attach_to(body));
        return reply;
    }
    request.gateway.metrics.too_many_bytes.inc();
    let why = "The request ran, but the gateway had no room for its result, since earlier results have not been \
               read (server.max_buffered).";
    match request.message.method() {
        Method::CallTool => request.tool_error(Outcome::Failed, why),
        _ => Reply { outcome: Outcome::Failed, ..request.error(&RpcError::internal(why)) },
    }
}

fn busy(cause: &str) -> RpcError {
    RpcError::new(code::BUSY, format!("{cause}. The request did not run. Try again in a second."))
}

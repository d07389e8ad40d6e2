//! What runs apart from requests: following upstreams, rebuilding the snapshot, and clearing out what is idle.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::rebuild::Builder;
use crate::catalog::Source;
use crate::gateway::parts::Gateway;
use crate::threads::yielding;
use crate::upstream::{Backoff, Unsolicited};

/// Clients keep their first list, so at the start it waits this long for a URL that is still silent.
const URL_WAIT: Duration = Duration::from_secs(3);
const SKILLS_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Longer than a subscription lasts with no stream.
const LEAST_STAY: Duration = Duration::from_secs(600);

pub(super) fn start(
    gateway: &'static Gateway,
    builder: Builder,
    child_wait: Duration,
    mut strays: mpsc::Receiver<Unsolicited>,
) {
    for source in &gateway.snapshot().policy.sources {
        follow(gateway, source.clone());
    }
    gateway.spawn(keep_snapshot(gateway, builder, child_wait));
    gateway.spawn(sweep(gateway));
    gateway.calls.limiter.shared.iter().for_each(|limits| gateway.spawn(limits.clone().keep_up()));
    gateway.spawn(async move {
        while let Some(stray) = strays.recv().await {
            gateway.audience.offer(stray);
        }
    });
}

pub(super) fn follow(gateway: &Gateway, source: Arc<Source>) {
    let (retired, following) = (source.retired.clone(), source.follow(gateway.changed.clone()));
    gateway.spawn(async move { _ = retired.run_until_cancelled(following).await });
}

async fn keep_snapshot(gateway: &'static Gateway, mut builder: Builder, child_wait: Duration) {
    let (started, mut stale, mut retries) = (Instant::now(), true, Backoff::up_to(Duration::from_secs(30)));
    loop {
        let is_starting = !gateway.is_ready();
        let is_complete = !is_starting || await_upstreams(gateway, started, child_wait).await;
        let since = Instant::now();
        let rebuild = tokio::task::spawn_blocking(move || {
            // This build covers every change so far.
            let take_notice = || gateway.changed.notified().now_or_never().is_some();
            if take_notice() || stale || builder.files_changed(&gateway.policy.load_full().config) {
                let mut swap =
                    || gateway.publish(Some(builder.build(gateway.policy.load_full(), &gateway.metrics)));
                yielding(|| {
                    swap();
                    // Clients keep their first list, so it takes in what arrived while it was built.
                    if is_starting && take_notice() {
                        swap();
                    }
                });
                gateway.set_ready(is_complete);
            }
            builder
        });
        let Ok(same_builder) = rebuild.await else {
            tracing::error!("the catalog could not be rebuilt, so the last one stays until a retry succeeds");
            (builder, stale) = (Builder::default(), true);
            sleep(retries.fail()).await;
            continue;
        };
        builder = same_builder;
        retries.reset();
        // Watching a large library must not take more than a small share of a core.
        let poll = if stale { SKILLS_POLL } else { SKILLS_POLL.max(since.elapsed() * 50).min(LONGEST_POLL) };
        stale = !is_complete || timeout(poll, gateway.changed.notified()).await.is_ok();
    }
}

/// Returns false as soon as the config is reloaded, so that the reload can end.
async fn await_upstreams(gateway: &Gateway, started: Instant, child_wait: Duration) -> bool {
    let policy = gateway.snapshot().built_for.clone();
    let mut next_report = started.elapsed() + Duration::from_secs(2);
    while Arc::ptr_eq(&policy, &gateway.policy.load()) {
        let awaited = policy.sources.iter().filter(|source| {
            !source.status().is_settled()
                && started.elapsed() < if source.upstream.is_child() { child_wait } else { URL_WAIT }
        });
        let names: Vec<&str> = awaited.map(|source| &**source.upstream.name()).collect();
        if names.is_empty() {
            return true;
        }
        if started.elapsed() >= next_report {
            tracing::info!(target: "toolcrib::progress", upstreams = names.join(", "), "still starting");
            next_report += Duration::from_secs(5);
        }
        drop(timeout(Duration::from_millis(100), gateway.changed.notified()).await);
    }
    false
}

async fn sweep(gateway: &'static Gateway) {
    loop {
        sleep(SWEEP_EVERY).await;
        let policy = gateway.snapshot().policy.clone();
        policy.upstreams().for_each(|upstream| upstream.sweep());
        gateway.calls.limiter.ledger.sweep(std::time::SystemTime::now());
        gateway.calls.limiter.concurrency.sweep();
        policy.identities.sweep();
        gateway.calls.bridge.rounds.parking.sweep();
        gateway.calls.stored.0.sweep();
        gateway.sessions.sweep();
        gateway.audience.sweep();
        gateway.watches.sweep();
        // A caller stays at its home for as long as a session of its own may, and a sole caller's never end.
        if let Some(cluster) = gateway.cluster.get().filter(|_| !policy.identities.is_open()) {
            let upstreams = policy.config.upstreams.values();
            cluster.sweep(upstreams.map(|of| of.idle_timeout + of.timeout).fold(LEAST_STAY, Duration::max));
        }
    }
}

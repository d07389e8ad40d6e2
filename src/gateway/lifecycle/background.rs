//! What runs apart from requests: following upstreams, rebuilding the snapshot, and clearing out what is idle.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use super::first_listings::FirstListings;
use super::rebuild::Builder;
use super::{key_use, policy_changes};
use crate::catalog::Source;
use crate::catalog::pins::Review;
use crate::gateway::parts::Gateway;
use crate::gateway::startup::Startup;
use crate::telemetry::audit::{Actor, Audit, Event};
use crate::threads::yielding;
use crate::upstream::{Backoff, Signal, Unsolicited};
use crate::wire::Method;

const SKILLS_POLL: Duration = Duration::from_secs(1);
const LONGEST_POLL: Duration = Duration::from_secs(60);
const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Longer than a subscription lasts with no stream.
const LEAST_STAY: Duration = Duration::from_secs(600);

pub(super) fn start(gateway: &'static Gateway, builder: Builder, mut strays: mpsc::Receiver<Unsolicited>) {
    for source in &gateway.snapshot().policy.sources {
        follow(gateway, source.clone());
    }
    gateway.spawn(keep_snapshot(gateway, builder));
    gateway.spawn(sweep(gateway));
    gateway.spawn(key_use::keep_saved(gateway.core));
    gateway.calls.limiter.shared.iter().for_each(|limits| gateway.spawn(limits.clone().keep_up()));
    gateway.spawn(async move {
        while let Some(stray) = strays.recv().await {
            match &stray.signal {
                Signal::Notice(notice)
                    if matches!(notice.method(), Method::ToolsChanged | Method::PromptsChanged) =>
                {
                    gateway.people.doubt(&stray.caller, &stray.upstream)
                }
                Signal::Notice(notice) if notice.method() == Method::ResourcesChanged => {
                    gateway.people.doubt(&stray.caller, &stray.upstream);
                    gateway.audience.offer(stray)
                }
                _ => gateway.audience.offer(stray),
            }
        }
    });
}

pub(super) fn follow(gateway: &Gateway, source: Arc<Source>) {
    let (retired, upkeep) = (source.retired.clone(), gateway.startup.upkeep(&source.upstream));
    let following = source.follow(gateway.changed.clone(), upkeep);
    gateway.spawn(async move { _ = retired.run_until_cancelled(following).await });
}

async fn keep_snapshot(gateway: &'static Gateway, mut builder: Builder) {
    let (mut first, mut stale, mut poll) = (FirstListings::new(gateway), false, SKILLS_POLL);
    let mut retries = Backoff::up_to(Duration::from_secs(30));
    loop {
        let is_starting = !gateway.is_ready();
        if is_starting && !stale {
            stale = first.until_news(poll).await;
        }
        let since = Instant::now();
        let rebuild = tokio::task::spawn_blocking(move || {
            // This build covers every change so far.
            let take_notice = || gateway.changed.notified().now_or_never().is_some();
            if take_notice() || stale || builder.files_changed(&gateway.policy.load_full().config) {
                let mut swap = || {
                    let policy = gateway.policy.load_full();
                    let awaited = first.awaited(&policy);
                    let built = builder.build(policy, awaited, &gateway.metrics);
                    record_pins(gateway, &built.pins);
                    gateway.publish(Some(built));
                };
                yielding(|| {
                    swap();
                    // Clients keep their first list, so it takes in what arrived while it was built.
                    if is_starting && take_notice() {
                        swap();
                    }
                });
                gateway.set_ready(gateway.current().awaited.is_empty());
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
        poll = if stale { SKILLS_POLL } else { SKILLS_POLL.max(since.elapsed() * 50).min(LONGEST_POLL) };
        stale = gateway.is_ready() && timeout(poll, gateway.changed.notified()).await.is_ok();
    }
}

/// A command that only looks at the catalog changes nothing for any caller.
fn record_pins(gateway: &Gateway, pins: &Review) {
    if gateway.audit.is_some()
        && matches!(gateway.startup, Startup::Serve | Startup::OnDemand)
        && let Some(changes) = policy_changes::of_pins(&gateway.current().pins, pins)
    {
        Event::new("pins_changed", Actor::default()).with(changes).record(&gateway.audit);
    }
}

async fn sweep(gateway: &'static Gateway) {
    loop {
        sleep(SWEEP_EVERY).await;
        let policy = gateway.snapshot().policy.clone();
        policy.upstreams().for_each(|upstream| upstream.sweep());
        gateway.calls.limiter.ledger.sweep(std::time::SystemTime::now());
        gateway.calls.limiter.concurrency.sweep();
        policy.identities.sweep();
        policy.guards.sweep();
        gateway.calls.bridge.rounds.parking.sweep();
        gateway.calls.stored.0.sweep();
        gateway.sessions.sweep();
        gateway.audience.sweep();
        gateway.watches.sweep();
        gateway.people.sweep();
        gateway.audit.iter().for_each(Audit::watch);
        // A caller stays at its home for as long as a session of its own may, and a sole caller's never end.
        if let Some(cluster) = gateway.cluster.get().filter(|_| !policy.identities.is_open()) {
            let upstreams = policy.config.upstreams.values();
            cluster.sweep(upstreams.map(|of| of.idle_timeout + of.timeout).fold(LEAST_STAY, Duration::max));
        }
    }
}

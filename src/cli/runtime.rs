//! Starting and stopping a gateway around a command's work.

use std::process::ExitCode;
use std::time::Duration;

use mimalloc::sys::mi_option_purge_delay;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Outcome;
use super::output::note;
use crate::access::OPERATOR;
use crate::catalog::Stage;
use crate::config::{self, Config};
use crate::gateway::{Gateway, Startup};
use crate::telemetry::audit::{Actor, Audit, Event, local_user};
use crate::telemetry::logs;
use crate::threads::{self, Workers};

pub fn block_on<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    // The usual 1,024 descriptors are too few for a gateway. Where the system refuses, they have to do.
    let files = getrlimit(Resource::Nofile);
    let current = Some(files.maximum.unwrap_or(10_240).min(1 << 20)).max(files.current);
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..files });

    let runtime = threads::runtime().map_err(|error| format!("cannot start: {error}"))?;
    let outcome = runtime.block_on(work);
    // A read of standard input cannot be interrupted.
    runtime.shutdown_background();
    outcome
}

/// Runs `work` with a gateway, and then ends its children. The token is cancelled by SIGINT or SIGTERM, and a second
/// signal cuts the work short.
pub async fn with_gateway(
    config: Config,
    startup: Startup,
    work: impl AsyncFnOnce(&'static Gateway, CancellationToken) -> Outcome,
) -> Outcome {
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (gateway, stop) = (Gateway::start(config, startup)?, CancellationToken::new());
    let signals = async {
        for _ in 0..2 {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            stop.cancel();
        }
    };
    let outcome = tokio::select! {
        outcome = work(gateway, stop.clone()) => outcome,
        () = signals => Ok(ExitCode::FAILURE),
    };
    gateway.shut_down().await;
    outcome
}

/// The allocator returns free memory to the system only in the course of its work, so an idle process would keep all
/// that it took in a burst.
pub async fn return_memory(gateway: &Gateway, workers: Workers) {
    // What is kept must not be put in pages that the start's garbage has touched, so those go back at once. Requests
    // would pay for that in page faults.
    let usual_delay = mimalloc::option_get(mi_option_purge_delay);
    mimalloc::option_set(mi_option_purge_delay, 0);
    gateway.ready().await;
    mimalloc::collect(true);
    mimalloc::option_set(mi_option_purge_delay, usual_delay);
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let collect = || mimalloc::collect(false);
        workers.on_each(collect);
        collect();
    }
}

/// For a command that asks one thing of a gateway that has connected to every upstream, and saved their listings.
pub fn once_ready(config: Config, work: impl AsyncFnOnce(&'static Gateway) -> Outcome) -> Outcome {
    once(config, Startup::ConnectAll, when_ready(work))
}

/// The same from the saved listings. It connects only to the upstreams that have none.
pub fn once_listed(config: Config, work: impl AsyncFnOnce(&'static Gateway) -> Outcome) -> Outcome {
    once(config, Startup::Report, when_ready(work))
}

/// For a command that asks a gateway one thing, and does not wait for it to be ready.
pub fn once(
    config: Config,
    startup: Startup,
    work: impl AsyncFnOnce(&'static Gateway) -> Outcome,
) -> Outcome {
    block_on(with_gateway(config, startup, async |gateway, stop| {
        stop.run_until_cancelled(work(gateway)).await.unwrap_or(Ok(ExitCode::FAILURE))
    }))
}

fn when_ready(
    work: impl AsyncFnOnce(&'static Gateway) -> Outcome,
) -> impl AsyncFnOnce(&'static Gateway) -> Outcome {
    async |gateway| {
        gateway.ready().await;
        // What was logged meanwhile goes ahead of the report.
        logs::flush();
        work(gateway).await
    }
}

/// Says what makes a report incomplete.
pub fn warn_of_gaps(gateway: &Gateway) {
    let policy = &gateway.snapshot().policy;
    policy.config.notes.iter().for_each(|text| note!("warning: {text}"));
    for source in &policy.sources {
        let (name, status) = (source.upstream.name(), source.status());
        if status.is_refusal_expected {
            continue;
        }
        if status.error.is_some() || (!status.knows_tools() && status.stage == Stage::Following) {
            note!("warning: upstream {name} {}", status.error.as_deref().unwrap_or("has not answered yet"));
        }
    }
}

/// Adds a change that a command has made to the audit log. A failure is only reported, since the change stands.
pub fn audit(settings: Option<&config::Audit>, kind: &'static str, name: &str, details: serde_json::Value) {
    let actor = Actor { caller: Some(OPERATOR), caller_name: local_user(), ..Actor::default() };
    let event = Event::new(kind, actor).named(name).with(details);
    if let Some(Err(error)) = settings.map(|settings| Audit::append(settings, &event)) {
        note!("warning: this change is not in the audit log: {error}");
    }
}

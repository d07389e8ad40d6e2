//! Keeps the counts of long quotas across a restart: in a file, or with `[cluster]` in Redis and, while that is down,
//! in a file too.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use crate::gateway::call::Limiter;
use crate::store::{short_digest, state_dir};

/// The version of the files' layout is in the name of their folder.
const FOLDER: &str = "quotas/1";
const SAVE_EVERY: Duration = Duration::from_millis(200);
/// Time refills such a budget about as soon as a restart would.
const SOON_FULL: Duration = Duration::from_secs(5);

pub(super) fn start(limiter: &'static Limiter) {
    let loaded = match &limiter.shared {
        Some(shared) => shared.take_over(&limiter.ledger, &path(limiter)),
        None => {
            limiter.core.spawn(keep_saved(limiter));
            limiter.ledger.kept_in(path(limiter)).load()
        }
    };
    if let Err(error) = loaded {
        report(limiter, &error);
    }
}

pub(super) async fn stop(limiter: &Limiter) {
    let saved = match &limiter.shared {
        Some(shared) => shared.hand_over(&limiter.ledger, &path(limiter)).await,
        None if limiter.core.current().policy.limits.is_empty() => Ok(()),
        None => limiter.ledger.kept_in(path(limiter)).sync(Duration::ZERO),
    };
    if let Err(error) = saved {
        report(limiter, &error);
    }
}

async fn keep_saved(limiter: &'static Limiter) {
    let mut file = limiter.ledger.kept_in(path(limiter));
    let (mut pause, mut was_failing) = (SAVE_EVERY, false);
    loop {
        sleep(pause).await;
        if limiter.core.current().policy.limits.is_empty() {
            continue;
        }
        let started = Instant::now();
        let saving = spawn_blocking(move || (file.sync(SOON_FULL), file));
        let Ok((saved, same)) = saving.await else { return };
        if let (Err(error), false) = (&saved, was_failing) {
            report(limiter, error);
        }
        // A large ledger or a slow disk must not take more than a small share of the time.
        (file, was_failing, pause) = (same, saved.is_err(), SAVE_EVERY.max(started.elapsed() * 10));
    }
}

/// A state folder that the config names is one gateway's. The default one serves all of the user's configs.
fn path(limiter: &Limiter) -> PathBuf {
    let config = &limiter.core.current().policy.config;
    let owner = match config.server.state_dir {
        Some(_) => "own".to_owned(),
        None => short_digest(identity(&config.file).as_os_str().as_encoded_bytes()),
    };
    let name = match &config.cluster {
        Some(cluster) => format!("{owner}-{}", cluster.name),
        None => format!("{owner}.json"),
    };
    state_dir(config).join(FOLDER).join(name)
}

/// One path for all the ways to name `file`. If the file itself is a link, an update may change its target.
fn identity(file: &Path) -> PathBuf {
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    let Some((folder, name)) = folder.zip(file.file_name()) else { return file.to_owned() };
    // Kubernetes keeps each version of a ConfigMap in a folder named `..TIMESTAMP`.
    folder.iter().filter(|part| !part.as_encoded_bytes().starts_with(b"..")).chain([name]).collect()
}

fn report(limiter: &Limiter, error: &io::Error) {
    if !limiter.core.current().policy.limits.is_empty() {
        let path = path(limiter).display().to_string();
        let advice = "set server.state_dir to a folder that the gateway can write";
        tracing::error!(path, %error, advice, "cannot keep the counts of limits, so a restart refills them");
    }
}

//! Writes down which keys are used, apart from requests, for `toolcrib key list`.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::access::Identities;
use crate::gateway::state::Core;
use crate::store::KeyUse;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const LAST_WRITE_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn keep_saved(core: &'static Core) {
    let (mut used, mut is_unsaved, mut pause) = (KeyUse::default(), false, LOOK_EVERY);
    loop {
        // Taken before the pause, since a reload makes new callers.
        let identities = core.current().policy.identities.clone();
        sleep(pause).await;
        let started = Instant::now();
        is_unsaved |= collect(&identities, &mut used);
        if is_unsaved {
            let saved = used.store(&core.kv).await;
            is_unsaved =
                saved.inspect_err(|error| tracing::debug!(%error, "cannot save the use of keys")).is_err();
        }
        // Many keys or a slow store must not take more than a small share of the time.
        pause = LOOK_EVERY.max(started.elapsed() * 50).min(LOOK_EVERY * 60);
    }
}

pub(super) async fn stop(core: &Core) {
    let mut used = KeyUse::default();
    if collect(&core.current().policy.identities, &mut used) {
        drop(timeout(LAST_WRITE_WAIT, used.store(&core.kv)).await);
    }
}

/// Returns whether there is news.
fn collect(identities: &Identities, used: &mut KeyUse) -> bool {
    identities.take_used_keys().filter(|key| used.note(key)).count() > 0
}

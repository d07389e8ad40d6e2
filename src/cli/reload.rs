//! Reloads the config when its files change, and on SIGHUP.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use crate::config::Watched;
use crate::gateway::Gateway;
use crate::poll::poll;

const POLL: Duration = Duration::from_millis(250);

/// Goes on until the handle is dropped.
pub fn follow(gateway: &'static Gateway, mut files: Watched) -> Result<AbortOnDropHandle<()>, String> {
    let mut hangup =
        signal(SignalKind::hangup()).map_err(|error| format!("cannot listen for SIGHUP: {error}"))?;
    let loads = poll(POLL, stream::poll_fn(move |cx| hangup.poll_recv(cx)), move |is_asked| {
        if is_asked { Some(files.load()) } else { files.load_if_changed() }
    });
    Ok(AbortOnDropHandle::new(tokio::spawn(loads.for_each(|loaded| gateway.reload(loaded)))))
}

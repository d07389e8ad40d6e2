//! Notices changes to files by looking at them again and again.
//!
//! Unlike the system's file events, this sees a swapped link, which is how Kubernetes renews a config or a secret.

use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// Runs `look` after each `period`, and at once for each item of `prompts`, and yields whatever it finds.
///
/// `look` may block, and is told whether it was prompted. Nothing runs while the stream is not read. The stream ends
/// when `prompts` does.
pub fn poll<T: Send + 'static>(
    period: Duration,
    prompts: impl Stream + Unpin,
    look: impl FnMut(bool) -> Option<T> + Send + 'static,
) -> impl Stream<Item = T> + Unpin {
    Box::pin(stream::unfold((prompts, look), move |(mut prompts, mut look)| async move {
        loop {
            let is_prompted = match timeout(period, prompts.next()).await {
                Ok(prompt) => prompt.is_some().then_some(true)?,
                Err(_) => false,
            };
            let found;
            (found, look) = spawn_blocking(move || (look(is_prompted), look)).await.ok()?;
            if let Some(found) = found {
                return Some((found, (prompts, look)));
            }
        }
    }))
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_looks_when_prompted_and_after_each_period_and_yields_only_findings() {
        let (period, started, mut looks) = (Duration::from_secs(10), Instant::now(), 0);
        let mut found = poll(period, stream::iter([()]).chain(stream::pending()), move |is_prompted| {
            looks += 1;
            (looks != 2).then_some((looks, is_prompted))
        });
        assert_eq!((found.next().await, started.elapsed()), (Some((1, true)), Duration::ZERO));
        assert_eq!((found.next().await, started.elapsed()), (Some((3, false)), period * 2));
    }
}

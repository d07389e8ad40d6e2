//! How long a response may stay silent, and the timer that measures it until the response starts.

use std::pin::Pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep_until};

/// Well within the minute after which most proxies close a silent response.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// The timer is put off by this much more, so that requests in quick succession need not each do it.
const SLACK: Duration = Duration::from_millis(100);

/// A connection's spare timer. Putting off a timer that runs already costs far less than starting and stopping one.
#[derive(Default)]
pub struct KeepAlive(Mutex<Option<Pin<Box<Sleep>>>>);

impl KeepAlive {
    /// What `work` gives, unless that takes longer than [`KEEP_ALIVE`].
    pub async fn timeout<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut timer = None;
        let silence = async {
            let deadline = Instant::now() + KEEP_ALIVE;
            timer = self.0.lock().take();
            let timer = timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
            if timer.deadline() < deadline {
                timer.as_mut().reset(deadline + SLACK);
            }
            timer.await;
        };
        let outcome = tokio::select! { biased; done = work => done, () = silence => return None };
        if timer.is_some() {
            *self.0.lock() = timer;
        }
        Some(outcome)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test]
    async fn work_that_is_ready_takes_no_timer_and_later_requests_share_one() {
        let keep_alive = KeepAlive::default();
        let spare = || keep_alive.0.lock().as_ref().map(|timer| (&raw const **timer, timer.deadline()));
        assert_eq!(keep_alive.timeout(async { 7 }).await, Some(7));
        assert_eq!(spare(), None);
        keep_alive.timeout(sleep(Duration::from_millis(2))).await.unwrap();
        let (first, second_began) = (spare().unwrap(), Instant::now());
        keep_alive.timeout(sleep(Duration::from_millis(2))).await.unwrap();
        let second = spare().unwrap();
        assert_eq!(second.0, first.0);
        assert!(second.1 >= second_began + KEEP_ALIVE);
    }
}

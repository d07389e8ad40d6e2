//! A lock among all who share a store. It is a record that expires, so it outlasts a killed holder only briefly.

use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Kv;

const TTL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// The lock is renewed until this is dropped.
pub struct Lease {
    _released: DropGuard,
}

impl Kv {
    /// It is `TimedOut` if another holds the lock for all of `patience`.
    pub async fn lock(&self, key: &str, patience: Duration) -> io::Result<Lease> {
        let (kv, key, started) = (self.clone(), key.to_owned(), Instant::now());
        let holder = fastrand::u64(..).to_string().into_bytes();
        while !kv.compare_and_set(&key, None, Some(&holder), Some(TTL)).await? {
            if started.elapsed() > patience {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another replica keeps it locked"));
            }
            sleep(POLL).await;
        }
        let released = CancellationToken::new();
        let lease = Lease { _released: released.clone().drop_guard() };
        tokio::spawn(async move {
            let own = Some(&holder[..]);
            while released.run_until_cancelled(sleep(TTL / 5)).await.is_some() {
                // Redis may have lost the record.
                if let Ok(false) = kv.compare_and_set(&key, own, own, Some(TTL)).await {
                    drop(kv.compare_and_set(&key, None, own, Some(TTL)).await);
                }
            }
            drop(kv.compare_and_set(&key, own, None, None).await);
        });
        Ok(lease)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_renewed_while_it_is_held_and_put_back_if_it_is_lost() {
        let kv = Kv::in_memory();
        let _held = kv.lock("key", Duration::ZERO).await.unwrap();
        assert!(kv.lock("key", TTL * 10).await.is_err());
        kv.remove("key").await.unwrap();
        sleep(TTL / 2).await;
        assert!(kv.lock("key", TTL * 2).await.is_err());
    }
}

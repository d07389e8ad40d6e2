//! Tells every process that shares a store which callers have changed, so that none has to poll for each caller.
//!
//! The feed is one record with the changes of the last minute. It says only who has changed, and a reader then looks at
//! that caller's own records. A reader that has missed some changes is told so, and must look at all that it remembers.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Kv, unix_time};

const KEY: &str = "changes-1";
const POLL: Duration = Duration::from_millis(200);
const KEPT_MS: u64 = 60_000;
const MAX_KEPT: usize = 500;

#[derive(Clone)]
pub struct Feed {
    kv: Kv,
    /// Raised by this process's own changes, which then need not wait for the next poll.
    written: Arc<Notify>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// The caller has connected or disconnected an account at this upstream.
    Account { caller: String, upstream: String },
    /// `toolcrib revoke` has named the caller.
    Revoked { caller: String },
    /// A client's sign-in at the gateway has ended. `record` is the key of its person's record.
    SignedOut { record: String },
    /// Any caller may have changed. A change of a kind that only a later release knows is read as this too.
    Missed,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    /// The number of the last change that is no longer listed.
    dropped: u64,
    /// Each number is the time in milliseconds, or else one more than the number before it.
    changes: Vec<(u64, serde_json::Value)>,
}

pub struct FeedReader {
    feed: Feed,
    /// Absent until the first read has succeeded.
    seen: Option<u64>,
}

impl Feed {
    pub fn new(kv: Kv) -> Self {
        Self { kv, written: Arc::default() }
    }

    /// Call it after the change itself has been stored.
    pub async fn announce(&self, change: &Change) -> io::Result<()> {
        loop {
            let (old, now) = (self.kv.get(KEY).await?, unix_time().as_millis() as u64);
            // Redis may have lost an earlier record, so a new one cannot vouch for the time before it.
            let mut record = parse(old.as_deref()).unwrap_or(Record { dropped: now, changes: Vec::new() });
            record.changes.push((now.max(record.last() + 1), serde_json::to_value(change)?));
            let aged = record.changes.partition_point(|(number, _)| number + KEPT_MS < now);
            let surplus = aged.max(record.changes.len().saturating_sub(MAX_KEPT));
            record.dropped =
                record.changes.drain(..surplus).next_back().map_or(record.dropped, |last| last.0);
            if self.kv.compare_and_set(KEY, old.as_deref(), Some(&serde_json::to_vec(&record)?), None).await?
            {
                self.written.notify_waiters();
                return Ok(());
            }
        }
    }

    /// Returns once every reader that can reach the store has had time to learn of the changes so far.
    pub async fn settle(&self) {
        tokio::time::sleep(POLL * 3 / 2).await;
    }

    /// Its first news is [`Change::Missed`].
    pub fn reader(&self) -> FeedReader {
        FeedReader { feed: self.clone(), seen: None }
    }
}

impl FeedReader {
    /// Waits for changes. While the store cannot be read, it goes on waiting.
    pub async fn next(&mut self) -> Vec<Change> {
        loop {
            let written = self.feed.written.notified();
            if let Ok(text) = self.feed.kv.get(KEY).await {
                let record = parse(text.as_deref()).unwrap_or_default();
                let news = record.since(self.seen.replace(record.last()));
                if !news.is_empty() {
                    return news;
                }
            }
            drop(timeout(POLL, written).await);
        }
    }
}

impl Record {
    fn last(&self) -> u64 {
        self.changes.last().map_or(self.dropped, |(number, _)| *number)
    }

    fn since(&self, seen: Option<u64>) -> Vec<Change> {
        let Some(seen) = seen else { return vec![Change::Missed] };
        let is_whole = (self.dropped..=self.last()).contains(&seen);
        let new = self.changes.iter().filter(|(number, _)| *number > seen || !is_whole);
        let new = new.map(|(_, change)| Change::deserialize(change).unwrap_or(Change::Missed));
        (!is_whole).then_some(Change::Missed).into_iter().chain(new).collect()
    }
}

fn parse(text: Option<&[u8]>) -> Option<Record> {
    serde_json::from_slice(text?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn revoked(number: usize) -> Change {
        Change::Revoked { caller: format!("key:{number}") }
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_gets_each_change_once_or_learns_that_it_has_missed_some() {
        let kv = Kv::in_memory();
        let (feed, mut reader) = (Feed::new(kv.clone()), Feed::new(kv.clone()).reader());
        feed.announce(&revoked(0)).await.unwrap();
        assert_eq!(reader.next().await, [Change::Missed]);
        for number in 1..=2 {
            feed.announce(&revoked(number)).await.unwrap();
        }
        assert_eq!(reader.next().await, [revoked(1), revoked(2)]);
        assert!(timeout(POLL * 10, reader.next()).await.is_err());

        for number in 0..=MAX_KEPT {
            feed.announce(&revoked(number)).await.unwrap();
        }
        assert_eq!(reader.next().await[..2], [Change::Missed, revoked(1)]);
        kv.remove(KEY).await.unwrap();
        assert_eq!(reader.next().await, [Change::Missed]);
    }
}

//! Records in this process's memory.

use std::collections::HashMap;
use std::io;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Backend, Expected, SWEEP_EVERY, Write};

#[derive(Default)]
pub(super) struct Memory(Mutex<State>);

#[derive(Default)]
struct State {
    records: HashMap<String, Record>,
    swept_at: Option<Instant>,
}

struct Record {
    value: Vec<u8>,
    expires: Option<Instant>,
}

impl Backend for Memory {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, io::Result<Option<Vec<u8>>>> {
        Box::pin(async move { Ok(self.0.lock().value(key).cloned()) })
    }

    fn write<'a>(&'a self, key: &'a str, write: Write) -> BoxFuture<'a, io::Result<bool>> {
        Box::pin(async move { Ok(self.0.lock().write(key, write)) })
    }
}

impl State {
    fn value(&self, key: &str) -> Option<&Vec<u8>> {
        self.records.get(key).filter(|record| record.is_live(Instant::now())).map(|record| &record.value)
    }

    fn write(&mut self, key: &str, Write { expected, value, ttl }: Write) -> bool {
        let now = Instant::now();
        if self.swept_at.is_none_or(|at| now - at >= SWEEP_EVERY) {
            self.records.retain(|_, record| record.is_live(now));
            self.swept_at = Some(now);
        }
        if matches!(expected, Expected::Exactly(old) if old.as_ref() != self.value(key)) {
            return false;
        }
        let expires = ttl.and_then(|ttl| now.checked_add(ttl));
        match value {
            Some(value) => self.records.insert(key.to_owned(), Record { value, expires }),
            None => self.records.remove(key),
        };
        true
    }
}

impl Record {
    fn is_live(&self, now: Instant) -> bool {
        self.expires.is_none_or(|end| now < end)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::store::kv::Kv;

    #[tokio::test(start_paused = true)]
    async fn a_later_write_frees_the_records_that_have_expired() {
        let memory = Arc::new(Memory::default());
        let kv = Kv(memory.clone());
        kv.set("brief", b"1", Some(SWEEP_EVERY / 2)).await.unwrap();
        tokio::time::advance(SWEEP_EVERY).await;
        kv.set("lasting", b"2", None).await.unwrap();
        assert_eq!(Vec::from_iter(memory.0.lock().records.keys()), ["lasting"]);
    }
}

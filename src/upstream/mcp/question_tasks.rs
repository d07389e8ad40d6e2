//! The questions that wait for an answer on one link.
//!
//! A server may ask for the answer as a task. The gateway then keeps the task itself and puts a plain question to
//! the client, so that clients of any era can answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::upstream::Answer;
use crate::wire::json::{Json, Val};
use crate::wire::{Method, Rope, RpcError, meta};

/// Requests that wait for an answer on one link, and likewise tasks.
const MAX_WAITING: usize = 1024;
const TASK_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Questions {
    pub room: Arc<Semaphore>,
    tasks: Mutex<HashMap<String, Task>>,
}

#[derive(Clone)]
struct Task {
    created: Timestamp,
    answer: Shared<BoxFuture<'static, Answer>>,
    cancelled: CancellationToken,
}

impl Default for Questions {
    fn default() -> Self {
        Self { room: Arc::new(Semaphore::new(MAX_WAITING)), tasks: Mutex::default() }
    }
}

impl Questions {
    pub fn start_task(&self, ask: impl FnOnce() -> BoxFuture<'static, Answer>) -> Answer {
        let (mut tasks, created) = (self.tasks.lock(), Timestamp::now());
        tasks.retain(|_, task| task.created.duration_until(created).unsigned_abs() < TASK_LIFETIME);
        if tasks.len() >= MAX_WAITING {
            return Err(RpcError::internal(format!(
                "The gateway keeps at most {MAX_WAITING} tasks for one session."
            )));
        }
        let cancelled = CancellationToken::new();
        let answer = cancelled.clone().run_until_cancelled_owned(ask());
        let answer =
            answer.map(|answer| answer.unwrap_or_else(|| Err(RpcError::internal("The task was cancelled."))));
        let (id, task) = (
            format!("{:032x}", fastrand::u128(..)),
            Task { created, answer: answer.boxed().shared(), cancelled },
        );
        let result = json!({ "task": task.describe(&id) });
        tokio::spawn(task.answer.clone());
        tasks.insert(id, task);
        Ok(result.to_string().into())
    }

    pub fn about_task(&self, method: Method, params: Val<'_>) -> BoxFuture<'static, Answer> {
        let id = params.get("taskId").as_string().unwrap_or_default();
        let task = self.tasks.lock().get(&id).cloned();
        Box::pin(async move {
            let task = task.ok_or_else(|| RpcError::invalid_params("Task not found."))?;
            match method {
                Method::TaskResult => return Ok(with_task_id(&Json::parse(task.answer.await?)?, &id)),
                Method::CancelTask if task.answer.peek().is_some() => {
                    return Err(RpcError::invalid_params("The task has ended already."));
                }
                Method::CancelTask => task.cancelled.cancel(),
                _ => {}
            }
            Ok(task.describe(&id).to_string().into())
        })
    }
}

impl Task {
    fn describe(&self, id: &str) -> Value {
        let status = match self.answer.peek() {
            _ if self.cancelled.is_cancelled() => "cancelled",
            None => "working",
            Some(Ok(_)) => "completed",
            Some(Err(_)) => "failed",
        };
        let updated = if status == "working" { self.created } else { Timestamp::now() };
        json!({
            "taskId": id,
            "status": status,
            "createdAt": self.created.to_string(),
            "lastUpdatedAt": updated.to_string(),
            "ttl": TASK_LIFETIME.as_secs() * 1000,
            "pollInterval": 250,
        })
    }
}

fn with_task_id(answer: &Json, id: &str) -> Bytes {
    let result = Rope::object(|result| {
        result.copy(answer.root(), &["_meta"]);
        result.key("_meta").fields(|meta| {
            meta.copy(answer.root().get("_meta"), &[meta::RELATED_TASK]);
            meta.key(meta::RELATED_TASK).json(&json!({ "taskId": id }));
        });
    });
    result.into_bytes()
}

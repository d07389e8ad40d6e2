//! A legacy server's requests to its client. Most become questions for a caller.
//!
//! A server may ask for the answer as a task. The gateway then keeps the task itself and puts a plain question to
//! the client, so that clients of any era can answer.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

use super::link::SEND_TIMEOUT;
use super::{Answer, Link, Question, Signal};
use crate::wire::json::{Json, Val};
use crate::wire::{Message, Method, Rope, RpcError, code, meta};

/// Requests that wait for an answer on one link, and likewise tasks.
const MAX_WAITING: usize = 1024;
/// How long a question may come ahead of the call that its session was opened for.
const EARLY: Duration = Duration::from_millis(200);
/// A question is often dropped with its call. The server should hear of the cancellation first, or the tool goes on.
const CANCEL_FIRST: Duration = Duration::from_millis(100);
const TASK_LIFETIME: Duration = Duration::from_secs(3600);

pub(super) struct Questions {
    room: Arc<Semaphore>,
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

impl Link {
    /// `origin` is the request on whose own stream the message came.
    pub(super) fn serve_request(self: &Arc<Self>, message: &Message, origin: Option<u64>) {
        let Ok(permit) = self.questions.room.clone().try_acquire_owned() else { return };
        let (key, params) = (String::from_utf8_lossy(message.id().raw()).into_owned(), message.params());
        let ready = |answer: Answer| std::future::ready(answer).boxed();
        let answer = match message.method() {
            Method::Ping => ready(Ok(Bytes::from_static(b"{}"))),
            method @ (Method::Elicit | Method::Sample) if params.get("task").is_object() => {
                ready(self.questions.start_task(|| self.ask(&key, method, params, origin)))
            }
            method @ (Method::Elicit | Method::Sample) => self.ask(&key, method, params, origin),
            Method::ListRoots if self.shared.config.roots => {
                self.own_roots().map_or_else(|| self.ask(&key, Method::ListRoots, params, origin), ready)
            }
            method @ (Method::GetTask | Method::TaskResult | Method::CancelTask) => {
                self.questions.about_task(method, params)
            }
            _ => ready(Err(RpcError::new(code::METHOD_NOT_FOUND, "Method not found."))),
        };
        let (link, is_about_roots) = (Arc::downgrade(self), message.method() == Method::ListRoots);
        tokio::spawn(async move {
            let response = match answer.await {
                Ok(result) => Rope::object(|response| {
                    response.key("jsonrpc").raw("\"2.0\"");
                    response.key("id").raw(&key);
                    response.key("result").shared(&result);
                }),
                Err(error) => error.response(key.as_bytes()),
            };
            if let Some(link) = link.upgrade() {
                drop(tokio::time::timeout(SEND_TIMEOUT, link.send(response)).await);
                if is_about_roots {
                    link.gave_roots.notify_one();
                }
            }
            drop(permit);
        });
    }

    fn ask(
        self: &Arc<Self>,
        key: &str,
        method: Method,
        params: Val<'_>,
        origin: Option<u64>,
    ) -> BoxFuture<'static, Answer> {
        let (answer, answered) = oneshot::channel();
        let params =
            Json::parse(Rope::object(|plain| plain.copy(params, &["task"])).into_bytes()).unwrap_or_default();
        let early = self
            .route(Signal::Questions(vec![Question { key: key.to_owned(), method, params, answer }]), origin);
        await_answer(Arc::downgrade(self), key.to_owned(), early, answered).boxed()
    }
}

async fn await_answer(
    link: Weak<Link>,
    key: String,
    early: Option<Signal>,
    answered: oneshot::Receiver<Answer>,
) -> Answer {
    if let Some(signal) = early {
        tokio::time::sleep(EARLY).await;
        if let Some(link) = link.upgrade()
            && let Some(signal) = link.route(signal, None)
        {
            link.offer(signal);
        }
    }
    let answer = answered.await;
    if answer.is_err() {
        tokio::time::sleep(CANCEL_FIRST).await;
    }
    if let Some(link) = link.upgrade() {
        link.router.lock().answered(&key);
        // The server was waiting for the client, and not the other way round.
        link.liveness.hear_answer();
    }
    answer.unwrap_or_else(|_| {
        Err(RpcError::internal("The gateway has no client that can answer this request."))
    })
}

impl Questions {
    fn start_task(&self, ask: impl FnOnce() -> BoxFuture<'static, Answer>) -> Answer {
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

    fn about_task(&self, method: Method, params: Val<'_>) -> BoxFuture<'static, Answer> {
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

//! Sends a message and follows its task until it ends, needs the caller, or outlasts the call's time.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde_json::json;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::client::{AgentClient, Replies, own_message, within};
use super::task::{Failure, Task};
use crate::upstream::{Call, Error, ErrorKind, Question, Signal};
use crate::wire::a2a::{self, Operation, State, Version};
use crate::wire::json::Json;
use crate::wire::{self, Fields, Message, Method, code, meta};

const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// How long a cancellation waits for the agent to name the task, and to confirm.
const CANCEL_WITHIN: Duration = Duration::from_secs(60);
/// After this many questions in one call, the next comes back as its result.
const MAX_QUESTIONS: usize = 100;
const FORGOTTEN: &str = "The agent no longer knows the task, as after a restart. It may have done part of the work. \
                         Send the message again if that is safe.";

/// Dropping it before it has finished cancels the task.
struct Conversation<'a> {
    client: &'a AgentClient,
    call: &'a Call<'a>,
    /// How long one turn may take.
    wait: Duration,
    task: Task,
    /// A message whose first reply is still to come. That reply alone names a new task.
    opening: Option<BoxFuture<'static, Result<(Message, Replies), Error>>>,
    updates: u64,
    /// Why the last attempt to hear of the task failed.
    trouble: Option<Failure>,
}

/// `message` is a JSON string. `task` is the one that it belongs to, or else an empty one.
pub(super) async fn converse(
    client: &AgentClient,
    call: &Call<'_>,
    wait: Duration,
    task: Task,
    mut message: Bytes,
) -> Result<Task, Failure> {
    let mut conversation =
        Conversation { client, call, wait, task, opening: None, updates: 0, trouble: None };
    for asked in 0.. {
        conversation.turn(message).await?;
        if conversation.task.state != State::InputRequired || asked == MAX_QUESTIONS {
            break;
        }
        let Some(answer) = conversation.ask().await else { break };
        message = answer;
    }
    Ok(std::mem::take(&mut conversation.task))
}

impl Conversation<'_> {
    async fn turn(&mut self, text: Bytes) -> Result<(), Failure> {
        let deadline = Instant::now() + self.wait.min(self.call.timeout);
        let opening = self.open(text);
        let opened = within(self.call.timeout, self.opening.insert(opening)).await;
        if !matches!(opened, Err(Error { kind: ErrorKind::TimedOut, .. })) {
            self.opening = None;
        }
        let taken = match opened {
            Ok((first, replies)) => {
                self.task.take(&first, self.client.limit()).map(|is_news| (is_news, replies))
            }
            Err(error) => Err(error.into()),
        };
        // The caller can still go on with a task whose message did not get through.
        let (is_news, replies) = taken.inspect_err(|_| self.task = Task::default())?;
        timeout_at(deadline, self.follow(is_news, replies)).await.unwrap_or(Ok(()))?;
        if let Some(trouble) = self.trouble.take() {
            self.give_up(trouble);
        }
        Ok(())
    }

    /// The task may be healthy, so it is left running and its caller gets the id.
    fn give_up(&mut self, trouble: Failure) {
        let upstream = &*self.client.context.name;
        // An agent's own words may quote the message, so they stay out of the log.
        let (reason, why) = match &trouble {
            Failure::Upstream(error) => (&*error.detail, format!("Upstream \"{upstream}\" {error}.")),
            Failure::Refused(why) => ("answered with an error", format!("{why}.")),
        };
        tracing::warn!(upstream, reason, "lost track of a task");
        let advice = "The task was not cancelled, and its state is unknown. Check on it with this agent's get_task \
                      tool before you send the message again.";
        (self.task.state, self.task.lost) = (State::Unknown, Some(format!("{why} {advice}")));
    }

    fn open(&mut self, text: Bytes) -> BoxFuture<'static, Result<(Message, Replies), Error>> {
        // A task that has ended takes no more messages, so a follow-up is a new task in its context.
        let (mut earlier, context) = (None, self.task.context.clone());
        if self.task.state.has_ended() {
            earlier = std::mem::take(&mut self.task).id;
        }
        self.task.resume();
        let (client, task) = (self.client.clone(), self.task.id.clone());
        Box::pin(async move {
            let (version, streams) = (client.card.preferred.version, client.card.streams());
            let params = |params: &mut Fields<'_>| {
                params.key("message").fields(|message| {
                    if version == Version::V0_3 {
                        message.key("kind").string("message");
                    }
                    message.key("messageId").string(&format!("{:032x}", fastrand::u128(..)));
                    message.key("role").string(version.pick("ROLE_USER", "user"));
                    let part = version.pick(r#"[{"text":"#, r#"[{"kind":"text","text":"#);
                    message.key("parts").raw(part).shared(&text).raw("}]");
                    task.iter().for_each(|id| _ = message.key("taskId").string(id));
                    context.iter().for_each(|id| _ = message.key("contextId").string(id));
                    earlier.iter().for_each(|id| _ = message.key("referenceTaskIds").json(&[id]));
                });
                // A call that blocked would not name its task until the end, too late to cancel or to poll it.
                if !streams {
                    let at_once = version.pick(r#"{"returnImmediately":true}"#, r#"{"blocking":false}"#);
                    params.key("configuration").raw(at_once);
                }
            };
            let mut replies =
                client.ask(if streams { Operation::Stream } else { Operation::Send }, params).await?;
            Ok((replies.first().await?, replies))
        })
    }

    /// Reads the stream while there is one, and then polls. A task outlives a connection that breaks.
    async fn follow(&mut self, mut is_news: bool, mut replies: Replies) -> Result<(), Failure> {
        let mut pause = FIRST_POLL;
        while self.task.is_at_work() {
            if is_news {
                self.report().await?;
            }
            let (reply, is_polled) = match replies.next().await {
                Ok(Some(reply)) => (Ok(reply), false),
                Err(error) if error.kind != ErrorKind::Interrupted => (Err(error), false),
                _ => {
                    replies = Replies::One(None);
                    sleep(pause).await;
                    pause = (pause * 2).min(SLOWEST_POLL);
                    let id = self.task.id.as_deref().ok_or_else(|| Error::invalid("its task has no id"))?;
                    (self.client.about(Operation::Get, id).await, true)
                }
            };
            let may_pass = match reply.as_ref().map(Message::error) {
                Ok(None) => false,
                // A poll tells what became of the task.
                Ok(Some(_)) if !is_polled => {
                    replies = Replies::One(None);
                    true
                }
                Ok(Some(error)) if error.code == a2a::TASK_NOT_FOUND => {
                    (self.task.state, self.task.lost, self.trouble) =
                        (State::Failed, Some(FORGOTTEN.into()), None);
                    return Ok(());
                }
                Ok(Some(error)) => error.code == code::INTERNAL,
                Err(error) => {
                    self.client.breaker().note(error);
                    !matches!(error.kind, ErrorKind::Invalid | ErrorKind::TooLarge)
                }
            };
            let taken =
                reply.map_err(Failure::from).and_then(|reply| self.task.take(&reply, self.client.limit()));
            (is_news, self.trouble) = (matches!(taken, Ok(true)), taken.err());
            if self.trouble.is_some() && !may_pass {
                return Ok(());
            }
        }
        replies.finish();
        Ok(())
    }

    async fn report(&mut self) -> Result<(), Error> {
        let Some(token) = self.call.accepts.progress_token else { return Ok(()) };
        self.updates += 1;
        let said = self.client.text_of(self.task.message());
        let notice = wire::notification(Method::Progress.as_str(), |params| {
            params.key(meta::PROGRESS_TOKEN).number(token);
            params.key("progress").number(self.updates);
            params.key("message").string(if said.is_empty() { self.task.state.as_str() } else { &said });
        });
        self.call.signals.emit(Signal::Notice(own_message(notice)?)).await;
        Ok(())
    }

    /// The user's answer, as a JSON string. There is none if the client cannot ask, or the user does not say.
    async fn ask(&mut self) -> Option<Bytes> {
        let said = self.client.text_of(self.task.message());
        let asked = Some(said).filter(|text| !text.is_empty());
        let params = json!({
            "message": asked.as_deref().unwrap_or("The agent needs more to go on."),
            "requestedSchema": {
                "type": "object",
                "properties": { "answer": { "type": "string", "title": "Answer" } },
                "required": ["answer"],
            },
        });
        let (params, (answer, answered)) = (Json::parse(params.to_string().into()).ok()?, oneshot::channel());
        let question = Question { key: "answer".to_owned(), method: Method::Elicit, params, answer };
        self.call.signals.emit(Signal::Questions(vec![question])).await;
        let reply = Json::parse(timeout(self.call.timeout, answered).await.ok()?.ok()?.ok()?).ok()?;
        let answer = reply.root().get("content").get("answer");
        (reply.root().get("action").is("accept") && answer.is_string()).then(|| answer.bytes())
    }
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        let (mut task, opening) = (std::mem::take(&mut self.task), self.opening.take());
        if task.state.has_ended() || (task.id.is_none() && opening.is_none()) {
            return;
        }
        let client = self.client.clone();
        let cancel = async move {
            let opened = match opening.filter(|_| task.id.is_none()) {
                Some(opening) => Some(opening.await.ok()?),
                None => None,
            };
            opened.iter().for_each(|(first, _)| drop(task.take(first, client.limit())));
            let id = task.id.as_ref().filter(|_| !task.state.has_ended())?;
            client.about(Operation::Cancel, id).await.ok()
        };
        self.client.context.spawn(async move { drop(timeout(CANCEL_WITHIN, cancel).await) });
    }
}

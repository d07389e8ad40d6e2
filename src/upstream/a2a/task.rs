//! What is known of a task, put together from the agent's replies.

use std::borrow::Cow;

use indexmap::IndexMap;

use crate::upstream::Error;
use crate::wire::a2a::{self, Part, State};
use crate::wire::json::{Json, Val};
use crate::wire::{Message, RpcError};

pub(super) enum Failure {
    Upstream(Error),
    /// A fault that the model may be able to put right.
    Refused(String),
}

#[derive(Default)]
pub(super) struct Task {
    /// As the agent knows it. Absent when the agent answers with a message alone.
    pub id: Option<String>,
    pub context: Option<String>,
    pub state: State,
    /// Why it could be followed no further, and what to do about that.
    pub lost: Option<String>,
    /// The last status, or one that holds the message that the agent answered with.
    status: Json,
    /// By id.
    artifacts: IndexMap<String, Artifact>,
    size: usize,
    /// Whether the question in `status` has been answered.
    answered: bool,
}

#[derive(Default)]
pub(super) struct Artifact {
    chunks: Vec<Json>,
    /// Whether the first chunk came within a task, where the agent has put the parts of its chunks in one list.
    is_collected: bool,
}

impl Artifact {
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.chunks
            .iter()
            .find_map(|chunk| chunk.root().get("name").as_text().filter(|name| !name.is_empty()))
    }

    /// Each part, with whether it goes on from the one before.
    pub fn parts(&self) -> impl Iterator<Item = (Val<'_>, bool)> {
        self.chunks.iter().enumerate().flat_map(|(index, chunk)| {
            let parts = chunk.root().get("parts");
            let is_cut = index == 0 && self.is_collected && was_streamed(parts);
            parts.items().enumerate().map(move |(at, part)| (part, is_cut || at == 0))
        })
    }
}

/// A task does not say which of its parts were chunks. White space where two texts meet shows that one text was cut.
fn was_streamed(parts: Val<'_>) -> bool {
    let text = |part| if let Part::Text(text) = Part::read(part) { text.as_text() } else { None };
    parts.items().zip(parts.items().skip(1)).any(|(one, next)| {
        text(one).zip(text(next)).is_some_and(|(one, next)| {
            one.ends_with(char::is_whitespace) || next.starts_with(char::is_whitespace)
        })
    })
}

impl Task {
    /// Adds a reply to what is known. Says whether the status is news.
    pub fn take(&mut self, reply: &Message, limit: usize) -> Result<bool, Failure> {
        match reply.error() {
            Some(error) => Err(Failure::Refused(format!("The agent refused: {:.2000}", error.to_string()))),
            None => Ok(self.take_result(reply.result(), limit)?),
        }
    }

    /// A task, an update or a message.
    fn take_result(&mut self, result: Val<'_>, limit: usize) -> Result<bool, Error> {
        let payload = a2a::payload(result);
        let (status, artifact) = (payload.get("status"), payload.get("artifact"));
        let named = |key: &str| payload.get(key).as_string().filter(|id| !id.is_empty());
        self.id = self.id.take().or_else(|| named("id")).or_else(|| named("taskId"));
        self.context = self.context.take().or_else(|| named("contextId"));

        if payload.get("artifacts").items().next().is_some() {
            (self.artifacts, self.size) = Default::default();
        }
        for artifact in payload.get("artifacts").items() {
            self.add(artifact, false, limit)?.is_collected = true;
        }
        if artifact.is_object() {
            self.add(artifact, payload.get("append").is_true(), limit)?;
        }
        if status.is_object() {
            if self.answered && payload.get("id").exists() && self.repeats(status) {
                return Ok(false);
            }
            let is_news = status.raw() != self.status.root().raw();
            (self.state, self.status, self.answered) = (State::of(status), copy(status.raw())?, false);
            self.id.as_ref().ok_or_else(|| Error::invalid("its task has no id"))?;
            return Ok(is_news);
        }
        if payload.get("parts").is_array() {
            self.status = copy(&[br#"{"message":"#, payload.raw(), b"}"].concat())?;
            (self.state, self.answered) = (State::Completed, false);
        } else if !artifact.is_object() {
            return Err(Error::invalid("it is not a task, an update or a message"));
        }
        Ok(false)
    }

    /// Notes that a message has been sent to the task, which is at work again.
    pub fn resume(&mut self) {
        (self.answered, self.state) = (self.state.needs_caller(), State::Working);
    }

    pub fn is_at_work(&self) -> bool {
        !self.state.has_ended() && !self.state.needs_caller()
    }

    /// What the agent last said. An answered question is left out.
    pub fn message(&self) -> Val<'_> {
        if self.answered { Val::missing() } else { self.status.root().get("message") }
    }

    pub fn artifacts(&self) -> impl ExactSizeIterator<Item = &Artifact> {
        self.artifacts.values()
    }

    /// An agent shows a task as it was until it has begun on the answer, sometimes without the question.
    fn repeats(&self, status: Val<'_>) -> bool {
        let (asked, message) = (self.status.root(), status.get("message"));
        State::of(status) == State::of(asked)
            && status.get("timestamp").raw() == asked.get("timestamp").raw()
            && (!message.is_set()
                || message.get("messageId").raw() == asked.get("message").get("messageId").raw())
    }

    fn add(&mut self, artifact: Val<'_>, appends: bool, limit: usize) -> Result<&mut Artifact, Error> {
        let id =
            artifact.get("artifactId").as_string().unwrap_or_else(|| format!("#{}", self.artifacts.len()));
        let known = self.artifacts.entry(id).or_default();
        if !appends {
            self.size -= std::mem::take(known).chunks.iter().map(|chunk| chunk.text().len()).sum::<usize>();
        }
        self.size += artifact.raw().len();
        if self.size > limit {
            return Err(Error::too_large(limit));
        }
        known.chunks.push(copy(artifact.raw())?);
        Ok(known)
    }
}

/// A copy, so that a small chunk does not hold on to a network buffer.
fn copy(json: &[u8]) -> Result<Json, Error> {
    Json::parse(json.to_vec().into()).map_err(Error::invalid)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Upstream(error)
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Refused(error.message)
    }
}

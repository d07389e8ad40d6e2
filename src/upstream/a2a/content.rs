//! A task as the result of a tool.

use std::borrow::Cow;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::ids::Ids;
use super::task::Task;
use crate::wire::a2a::{Part, State};
use crate::wire::json::{Val, read_mended};
use crate::wire::{self, Fields, Rope, meta};

struct Block<'a> {
    body: Body<'a>,
    /// The name of the artifact or file that it holds. Absent for all that is only said about the task.
    artifact: Option<String>,
}

enum Body<'a> {
    Text(String),
    File { bytes: Val<'a>, url: Val<'a>, name: Cow<'a, str>, media_type: Option<Cow<'a, str>> },
}

/// The artifacts, then what the agent last said, then what to do next unless the task is complete.
pub(super) fn of_task(task: &Task, ids: Ids<'_>, is_error: bool) -> Rope {
    let mut blocks = Vec::new();
    for artifact in task.artifacts() {
        let name = artifact.name().map(|name| format!("{name:.100}"));
        // In a block of its own, so that the artifact can be passed on as it is.
        let heading = name.as_ref().filter(|_| task.artifacts().len() > 1);
        blocks.extend(heading.map(|name| Block::note(format!("{name}:"))));
        add(&mut blocks, artifact.parts(), Some(name.as_deref().unwrap_or("result")));
    }
    add(&mut blocks, task.message().get("parts").items().map(|part| (part, false)), None);
    let shown = task.id.as_ref().map(|id| ids.show_task(id));
    if task.state != State::Completed || blocks.is_empty() {
        let id = shown.as_deref().map(|id| format!(" task_id: {id}")).unwrap_or_default();
        blocks.push(Block::note(format!("{}{id}", task.lost.as_deref().unwrap_or(advice(task.state)))));
    }
    wire::response("0", |result| {
        result.key("content").array(&blocks, |out, block| _ = out.fields(|out| block.write(out)));
        result.key("structuredContent").fields(|out| {
            out.key("task_id").json(&shown);
            out.key("context_id").json(&task.context.as_ref().map(|id| ids.show_context(id)));
            out.key("state").string(task.state.as_str());
            // Some clients show a model nothing but the structured content.
            let texts = blocks.iter().filter_map(|block| match &block.body {
                Body::Text(text) => Some(text.as_str()),
                Body::File { .. } => None,
            });
            out.key("text").string(&texts.collect::<Vec<_>>().join("\n"));
        });
        if is_error {
            result.key("isError").raw("true");
        }
    })
}

pub(super) fn of_error(text: &str) -> Rope {
    wire::response("0", |result| {
        let block = Block::note(text.to_owned());
        result.key("content").array([block], |out, block| _ = out.fields(|out| block.write(out)));
        result.key("isError").raw("true");
    })
}

fn advice(state: State) -> &'static str {
    match state {
        State::Submitted | State::Working | State::Unknown => {
            "The task is still running. Check on it later with this agent's get_task tool."
        }
        State::InputRequired => {
            "The agent needs an answer. Give it with this agent's send tool and the task_id."
        }
        State::AuthRequired => {
            "The agent needs the user's authorization. Once it is given, go on with this agent's send tool and the task_id."
        }
        State::Completed => "The task is complete, with no output.",
        State::Canceled => "The task was cancelled.",
        State::Failed => "The task failed.",
        State::Rejected => "The agent rejected the task.",
    }
}

/// Neighbouring texts become one block, with a line for each part that does not go on from the one before.
fn add<'a>(
    blocks: &mut Vec<Block<'a>>,
    parts: impl Iterator<Item = (Val<'a>, bool)>,
    artifact: Option<&str>,
) {
    let mut parts = parts.map(|(part, goes_on)| (Part::read(part), goes_on)).peekable();
    while let Some((part, _)) = parts.next() {
        let mut own_name = None;
        let body = match part {
            Part::Text(first) => {
                // Joined while still JSON, since a chunk may end within a surrogate pair.
                let mut joined = first.raw().to_vec();
                while let Some((Part::Text(next), goes_on)) =
                    parts.next_if(|(part, _)| matches!(part, Part::Text(_)))
                {
                    joined.pop();
                    joined.extend(if goes_on { "" } else { r"\n" }.bytes());
                    joined.extend(next.raw().iter().skip(1));
                }
                Body::Text(read_mended(&joined).unwrap_or_default())
            }
            Part::Data(data) => Body::Text(String::from_utf8_lossy(data.raw()).into_owned()),
            Part::File { bytes, url, name, media_type } => {
                own_name = name.as_text().filter(|name| !name.is_empty());
                let name = own_name.clone().unwrap_or("file".into());
                Body::File { bytes, url, name, media_type: media_type.as_str() }
            }
        };
        blocks.push(Block {
            body,
            artifact: artifact.map(|name| own_name.as_deref().unwrap_or(name).to_owned()),
        });
    }
}

impl Block<'_> {
    fn note(text: String) -> Self {
        Self { body: Body::Text(text), artifact: None }
    }

    fn write(&self, out: &mut Fields<'_>) {
        self.body.write(out);
        if let Some(name) = &self.artifact {
            out.key("_meta").fields(|out| _ = out.key(meta::ARTIFACT).string(name));
        }
    }
}

impl Body<'_> {
    fn write(&self, out: &mut Fields<'_>) {
        let (bytes, url, name, media_type) = match self {
            Self::Text(text) => {
                out.key("type").string("text");
                out.key("text").string(text);
                return;
            }
            Self::File { bytes, url, name, media_type } => (*bytes, *url, name, media_type.as_deref()),
        };
        let typed =
            |out: &mut Fields<'_>| media_type.iter().for_each(|kind| _ = out.key("mimeType").string(kind));
        match media_type.and_then(|kind| kind.split_once('/')) {
            _ if !bytes.is_string() => {
                out.key("type").string("resource_link");
                out.key("uri").value(url);
                out.key("name").string(name);
                typed(out);
            }
            Some((kind @ ("image" | "audio"), _)) => {
                out.key("type").string(kind);
                out.key("data").value(bytes);
                typed(out);
            }
            _ => {
                out.key("type").string("resource");
                out.key("resource").fields(|out| {
                    const IN_NAME: &percent_encoding::AsciiSet =
                        &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
                    out.key("uri").string(&format!("attachment:{}", utf8_percent_encode(name, IN_NAME)));
                    out.key("blob").value(bytes);
                    typed(out);
                });
            }
        }
    }
}

//! An admitted tool, and how its definition is kept.
//!
//! Definitions are the largest part of the gateway's memory. Each upstream's lie in one buffer, written as the items of
//! a list, so that most lists need no copy of them.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::tool::app_uris;
use super::{Renaming, hints, schema, write_with};
use crate::config::{Effect, full_name};
use crate::wire::Rope;
use crate::wire::headers::Param;
use crate::wire::json::{Edits, Json, Val, quote};

/// A tool as its server offers it, after repair.
#[derive(Debug)]
pub struct Offer {
    pub name: Arc<str>,
    /// As lists usually show it, so its `name` has the upstream's prefix.
    pub definition: Json,
    /// The definition with a comma before it, in the buffer of all its upstream's tools.
    pub run: Run,
    /// The length of the definition as the server wrote it.
    pub size: usize,
    /// The `outputSchema` for legacy clients, where the real one does not describe an object.
    pub wrapped_output: Option<Rope>,
    /// Set if some of its arguments are shown under other names.
    pub renaming: Option<Box<Renaming>>,
    pub header_params: Vec<Param>,
    /// By its hints, after the operator's corrections. A tool is never both.
    pub read_only: bool,
    pub destructive: bool,
    /// The text of the definition before its hints were corrected, if they were.
    uncorrected: Option<Bytes>,
    /// A legacy tool that can only be run as a task.
    pub needs_task: bool,
    /// Whether it names the page of an MCP App.
    pub has_app: bool,
    /// Whether it says that pages may call it.
    pub is_for_app: bool,
    /// Whether it is hidden from models.
    pub is_app_only: bool,
    /// Of its name and definition.
    pub digest: u64,
}

/// Neighbouring items of a list, each with a comma before it.
#[derive(Debug, Clone, Default)]
pub struct Run {
    buffer: Bytes,
    range: Range<usize>,
}

impl Offer {
    /// It is not complete until [`pack`] has placed its definition.
    pub(super) fn new(name: &str, definition: Json) -> Result<Self, String> {
        let tool = definition.root();
        let (meta, has_app) = (tool.get("_meta"), app_uris(tool).any(Val::is_string));
        let visibility = meta.get("ui").get("visibility");
        let is_for = |reader| visibility.items().any(|to| to.is(reader));
        // ChatGPT's apps had keys of their own before the extension.
        let (is_for_app, is_app_only) = match visibility.is_array() {
            true => (is_for("app"), !is_for("model")),
            false => {
                (meta.get("openai/widgetAccessible").is_true(), meta.get("openai/visibility").is("private"))
            }
        };
        let effect = hints::effect(tool);
        Ok(Self {
            name: name.into(),
            wrapped_output: schema::wrap_output(tool.get("outputSchema")),
            renaming: Renaming::of(tool.get("inputSchema")),
            header_params: schema::header_params(tool.get("inputSchema"))?,
            read_only: effect == Some(Effect::ReadOnly),
            destructive: effect == Some(Effect::Destructive),
            uncorrected: None,
            needs_task: tool.get("execution").get("taskSupport").is("required"),
            has_app,
            is_for_app,
            is_app_only,
            digest: 0,
            run: Run::default(),
            size: definition.text().len(),
            definition,
        })
    }

    pub(super) fn corrected_from(self, offered: &Json) -> Self {
        // A copy, which does not hold on to the whole list that it came in.
        Self { uncorrected: Some(Bytes::copy_from_slice(offered.text())), ..self }
    }

    pub fn effect(&self) -> Option<Effect> {
        self.read_only.then_some(Effect::ReadOnly).or(self.destructive.then_some(Effect::Destructive))
    }

    /// The definition with the name and the hints that its server gave it.
    pub(super) fn as_offered(&self) -> Json {
        if let Some(text) = &self.uncorrected {
            return Json::parse(text.clone()).unwrap_or_default();
        }
        let (tool, mut edits) = (self.definition.root(), Edits::default());
        edits.replace(tool.get("name"), quote(&self.name));
        Json::parse(edits.apply(tool).into_bytes()).unwrap_or_default()
    }

    pub(super) fn same_as(&self, other: &Self) -> bool {
        (&self.name, self.size, self.definition.text()) == (&other.name, other.size, other.definition.text())
            && self.uncorrected == other.uncorrected
    }
}

/// Moves the definitions of one upstream into one buffer.
pub(super) fn pack(offers: Vec<Offer>, prefix: &str) -> Vec<Arc<Offer>> {
    let (mut all, mut starts) = (Rope::new(), vec![0]);
    for Offer { name, definition, .. } in &offers {
        let mut item = Rope::new();
        // A pin covers every member, so a definition with a second `name` keeps both.
        match definition.root().members().filter(|member| member.is("name")).count() {
            1 => write_with(item.raw(","), definition, "name", &full_name(prefix, name)),
            _ => _ = item.raw(",").shared(definition.text()),
        }
        starts.push(starts[starts.len() - 1] + item.len());
        all.append(item);
    }
    let buffer = all.into_bytes();
    let placed = offers.into_iter().zip(starts.windows(2)).map(|(offer, ends)| {
        let run = Run { buffer: buffer.clone(), range: ends[0]..ends[1] };
        let definition = Json::parse(run.text().slice(1..)).unwrap_or_default().compact();
        let digest = foldhash::quality::FixedState::default().hash_one((&offer.name, definition.text()));
        Arc::new(Offer { definition, run, digest, ..offer })
    });
    placed.collect()
}

impl Run {
    pub fn text(&self) -> Bytes {
        self.buffer.slice(self.range.clone())
    }

    /// Takes in `next` if that follows in the same buffer, and says whether it did.
    pub fn join(&mut self, next: &Self) -> bool {
        let follows = self.buffer.as_ptr() == next.buffer.as_ptr() && self.range.end == next.range.start;
        if follows {
            self.range.end = next.range.end;
        }
        follows
    }
}

impl From<Bytes> for Run {
    fn from(buffer: Bytes) -> Self {
        Self { range: 0..buffer.len(), buffer }
    }
}

#[cfg(test)]
mod tests {
    use super::{Json, Offer, pack};

    fn offer(name: &str, text: &'static str) -> Offer {
        Offer::new(name, Json::parse(text.into()).unwrap()).unwrap()
    }

    #[test]
    fn neighbours_read_as_a_list_and_keep_what_their_server_said() {
        let (a, b) = (r#"{"x": {"y":1}, "name": "a"}"#, r#"{"name":"b","name":"z"}"#);
        let offers = pack(vec![offer("a", a), offer("b", b), offer("c", r#"{"name":"c"}"#)], "up");
        let mut run = offers[0].run.clone();
        assert!(!run.join(&offers[2].run) && run.join(&offers[1].run));
        assert_eq!(run.text(), format!(r#",{{"name":"up__a","x": {{"y":1}}}},{b}"#));
        assert_eq!(offers[0].as_offered().text(), r#"{"name":"a","x": {"y":1}}"#);
        assert_eq!(offers[1].as_offered().text(), b);
        assert_eq!(offers[0].size, a.len());
        assert_eq!(offers[0].definition.clone().compact().root().get("x").get("y").raw(), b"1");
    }
}

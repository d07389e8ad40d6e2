//! The Agent2Agent protocol over JSON-RPC: what its two versions call things, and a reading that covers both.

use super::json::Val;

pub const TASK_NOT_FOUND: i64 = -32001;
pub const PUSH_NOT_SUPPORTED: i64 = -32003;
pub const UNSUPPORTED_OPERATION: i64 = -32004;
pub const VERSION_NOT_SUPPORTED: i64 = -32009;

pub const VERSION_HEADER: &str = "a2a-version";
/// The extensions that a client asks for and an agent has applied, in either version.
pub const EXTENSION_HEADERS: [&str; 2] = ["a2a-extensions", "x-a2a-extensions"];
// Agents take each field under its Protocol Buffers name too.
pub const TASK_KEYS: [&str; 2] = ["taskId", "task_id"];
pub const CONTEXT_KEYS: [&str; 2] = ["contextId", "context_id"];
pub const REFERENCE_KEYS: [&str; 2] = ["referenceTaskIds", "reference_task_ids"];
/// The current place of a card, and the older one.
pub const CARD_PATHS: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V1_0,
    V0_3,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Send,
    Stream,
    Get,
    Subscribe,
    Cancel,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    Submitted,
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    Canceled,
    Failed,
    Rejected,
    #[default]
    Unknown,
}

/// A piece of a message or an artifact.
pub enum Part<'a> {
    Text(Val<'a>),
    Data(Val<'a>),
    /// One of `bytes` and `url` is a string.
    File {
        bytes: Val<'a>,
        url: Val<'a>,
        name: Val<'a>,
        media_type: Val<'a>,
    },
}

impl Version {
    /// The preferred one is first.
    pub const ALL: [Self; 2] = [Self::V1_0, Self::V0_3];

    /// A patch number counts for nothing. The methods of 0.2 are those of 0.3.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", None | Some("0")) => Some(Self::V1_0),
            ("0", Some("2" | "3")) => Some(Self::V0_3),
            _ => None,
        }
    }

    pub fn as_str(self) -> &'static str {
        self.pick("1.0", "0.3")
    }

    pub fn pick<T>(self, current: T, older: T) -> T {
        if self == Self::V1_0 { current } else { older }
    }
}

impl Operation {
    pub fn parse(method: &str) -> Option<(Self, Version)> {
        let all = [Self::Send, Self::Stream, Self::Get, Self::Subscribe, Self::Cancel].into_iter();
        all.flat_map(|operation| Version::ALL.map(|version| (operation, version)))
            .find(|(operation, version)| operation.method(*version) == method)
    }

    pub fn method(self, version: Version) -> &'static str {
        match self {
            Self::Send => version.pick("SendMessage", "message/send"),
            Self::Stream => version.pick("SendStreamingMessage", "message/stream"),
            Self::Get => version.pick("GetTask", "tasks/get"),
            Self::Subscribe => version.pick("SubscribeToTask", "tasks/resubscribe"),
            Self::Cancel => version.pick("CancelTask", "tasks/cancel"),
        }
    }

    /// The agent's tool that does the same.
    pub fn tool(self) -> &'static str {
        match self {
            Self::Send | Self::Stream => "send",
            Self::Get | Self::Subscribe => "get_task",
            Self::Cancel => "cancel_task",
        }
    }

    pub fn sends(self) -> bool {
        matches!(self, Self::Send | Self::Stream)
    }

    pub fn streams(self) -> bool {
        matches!(self, Self::Stream | Self::Subscribe)
    }
}

impl State {
    const NAMES: [(Self, &str); 8] = [
        (Self::Submitted, "submitted"),
        (Self::Working, "working"),
        (Self::InputRequired, "input-required"),
        (Self::AuthRequired, "auth-required"),
        (Self::Completed, "completed"),
        (Self::Canceled, "canceled"),
        (Self::Failed, "failed"),
        (Self::Rejected, "rejected"),
    ];

    pub fn of(status: Val<'_>) -> Self {
        let written = status.get("state").as_str().unwrap_or_default();
        let name = written.trim_start_matches("TASK_STATE_").to_ascii_lowercase().replace('_', "-");
        Self::NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Unknown, |(state, _)| *state)
    }

    pub fn as_str(self) -> &'static str {
        Self::NAMES.iter().find(|(state, _)| *state == self).map_or("unknown", |(_, name)| name)
    }

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Canceled | Self::Failed | Self::Rejected)
    }

    pub fn needs_caller(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Rejected)
    }
}

impl<'a> Part<'a> {
    pub fn read(part: Val<'a>) -> Self {
        let (text, older) = (part.get("text"), part.get("file"));
        let (file, keys) = match older.is_object() {
            true => (older, ["bytes", "uri", "name", "mimeType"]),
            false => (part, ["raw", "url", "filename", "mediaType"]),
        };
        if text.is_string() {
            return Self::Text(text);
        }
        match keys.map(|key| file.get(key)) {
            [bytes, url, name, media_type] if bytes.is_string() || url.is_string() => {
                Self::File { bytes, url, name, media_type }
            }
            _ => Self::Data(Some(part.get("data")).filter(|data| data.exists()).unwrap_or(part)),
        }
    }
}

/// The task, message or update in a result. Version 1.0 wraps it in a member that names its kind.
pub fn payload(result: Val<'_>) -> Val<'_> {
    let wrappers = ["task", "message", "statusUpdate", "artifactUpdate"];
    wrappers.iter().map(|key| result.get(key)).find(|inner| inner.is_object()).unwrap_or(result)
}

/// Clients write an id that they lack as null or as empty text.
pub fn is_given(id: Val<'_>) -> bool {
    id.is_set() && !id.is("")
}

/// What a message gives for one field, under any of its spellings.
pub fn given<'a>(message: Val<'a>, keys: [&'static str; 2]) -> impl Iterator<Item = Val<'a>> {
    keys.into_iter().map(move |key| message.get(key)).filter(|id| is_given(*id))
}

/// What a message says, a line for each part. A file is its URL, if it has one.
pub fn text_of(message: Val<'_>) -> String {
    // An agent may read any of the kinds that one part claims to be, so rules must see them all.
    let lines = message.get("parts").items().flat_map(|part| {
        let (texts, data) =
            ([part.get("text"), part.get("url"), part.get("file").get("uri")], part.get("data"));
        let data =
            if let Part::Data(data) = Part::read(part) { Some(data) } else { data.is_set().then_some(data) };
        texts.into_iter().filter_map(Val::as_text).chain(data.map(|data| String::from_utf8_lossy(data.raw())))
    });
    lines.collect::<Vec<_>>().join("\n")
}

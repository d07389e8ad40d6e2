//! A cheap MCP server of either era, apart from its transport. It refuses whatever is not exactly right.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::corpus::PROBE;
use crate::protocol::{Era, IMPLEMENTATION};
use crate::text::Payload;

pub struct Server<'a> {
    pub era: Era,
    /// Whether an argument may be escaped in another way.
    pub tolerant: bool,
    /// What comes before the probe's name.
    pub prefix: &'a str,
    /// Gives the JSON array of tools.
    pub tools: &'a dyn Fn() -> Bytes,
}

impl Server<'_> {
    /// Answers a request.
    pub fn answer(&self, message: &Message) -> Result<Reply> {
        ensure!(message.jsonrpc == "2.0", "jsonrpc is {:?}", message.jsonrpc);
        let meta = &message.params.meta;
        let (kind, cache) = match self.era {
            Era::Modern => {
                ensure!(meta.version == Some(self.era.revision()), "_meta has version {:?}", meta.version);
                ensure!(meta.capabilities.is_some(), "_meta lacks the client's capabilities");
                (r#""resultType":"complete","#, r#""ttlMs":3600000,"cacheScope":"public","#)
            }
            Era::Legacy => {
                ensure!(meta.version.is_none(), "a modern _meta reached a legacy server");
                ("", "")
            }
        };
        let (id, revision) = (message.id(), self.era.revision());
        let start = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{{kind}"#);
        Ok(match (self.era, message.method) {
            (_, "tools/call") => self.call(&message.params, start)?,
            (_, "tools/list") => Reply {
                body: (self.tools)(),
                tail: "}}",
                ..Reply::whole(format!(r#"{start}{cache}"tools":"#))
            },
            (Era::Modern, "server/discover") => Reply::whole(format!(
                r#"{start}{cache}"supportedVersions":["{revision}"],"capabilities":{{"tools":{{}}}},"_meta":{{"io.modelcontextprotocol/serverInfo":{IMPLEMENTATION}}}}}}}"#
            )),
            (Era::Legacy, "initialize") => Reply::whole(format!(
                r#"{start}"protocolVersion":"{revision}","capabilities":{{"tools":{{}}}},"serverInfo":{IMPLEMENTATION}}}}}"#
            )),
            (Era::Legacy, "ping") => Reply::whole(start + "}}"),
            (_, method) => bail!(UnknownMethod(method.to_owned())),
        })
    }

    fn call(&self, params: &Params, start: String) -> Result<Reply> {
        let name = params.name.and_then(|name| name.strip_prefix(self.prefix));
        ensure!(name == Some(PROBE), "the tool called is {:?}", params.name);
        let Arguments { nonce, sent, want, sse, text, stored } =
            params.arguments.as_ref().context("no arguments")?;
        let expected = if *stored { Payload::Result } else { Payload::Argument }.of(*sent);
        let read = |json| serde_json::from_slice::<String>(json);
        let text = text.get().as_bytes();
        let same = text == expected || ((self.tolerant || *stored) && read(text)? == read(&expected)?);
        ensure!(same, "the argument changed");
        Ok(Reply {
            head: format!(
                r#"{start}"structuredContent":{{"nonce":{nonce}}},"content":[{{"type":"text","text":"#
            ),
            body: Payload::Result.of(*want),
            tail: "}]}}",
            sse: *sse,
        })
    }
}

#[derive(Deserialize)]
pub struct Message<'a> {
    jsonrpc: &'a str,
    id: Option<&'a RawValue>,
    pub method: &'a str,
    #[serde(default)]
    pub params: Params<'a>,
}

impl Message<'_> {
    pub fn is_notification(&self) -> bool {
        self.id.is_none()
    }

    pub fn era(&self) -> Era {
        if self.params.meta.version == Some(Era::Modern.revision()) { Era::Modern } else { Era::Legacy }
    }

    pub fn nonce(&self) -> Option<u64> {
        self.params.arguments.as_ref().map(|arguments| arguments.nonce)
    }

    fn id(&self) -> &str {
        self.id.map_or("null", RawValue::get)
    }

    pub fn refuse(&self, error: &anyhow::Error) -> Reply {
        let code = if error.is::<UnknownMethod>() { -32601 } else { -32600 };
        let error = serde_json::json!({"code": code, "message": format!("the upstream refuses: {error}")});
        Reply::whole(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.id()))
    }
}

#[derive(Deserialize, Default)]
pub struct Params<'a> {
    pub name: Option<&'a str>,
    arguments: Option<Arguments<'a>>,
    #[serde(default, rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Deserialize, Default)]
struct Meta<'a> {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<&'a str>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    nonce: u64,
    sent: usize,
    want: usize,
    sse: bool,
    /// The text is that of an earlier result, which the gateway put in place of a URI.
    #[serde(default)]
    stored: bool,
    #[serde(borrow)]
    text: &'a RawValue,
}

/// A message in three parts, so that a large body is never copied.
pub struct Reply {
    pub head: String,
    pub body: Bytes,
    pub tail: &'static str,
    pub sse: bool,
}

impl Reply {
    pub fn whole(head: String) -> Self {
        Self { head, body: Bytes::new(), tail: "", sse: false }
    }
}

#[derive(Debug)]
pub struct UnknownMethod(String);

impl std::fmt::Display for UnknownMethod {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "no method {}", self.0)
    }
}

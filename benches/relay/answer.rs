//! A reply, and the checks of it.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Response;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::corpus;
use crate::protocol::{Era, JSON, SSE};

/// Larger values are sent, read and compared a piece at a time, so that the load holds up none of its own calls.
pub const HUGE: usize = 2 << 20;
pub const PIECE: usize = 64 << 10;

pub struct Answer {
    /// Absent for a function call, whose body is the result itself.
    pub id: Option<u64>,
    pub era: Era,
    pub response: Response<Bytes>,
}

impl Answer {
    pub fn result(&self) -> Result<Value> {
        self.parse(self.response.body())
    }

    /// The result, given that it holds the very bytes of `value` at `pointer`. They are compared and cut out
    /// before parsing, which keeps the check of a large reply far cheaper than relaying it.
    pub async fn result_around(&self, pointer: &str, value: &[u8]) -> Result<Value> {
        let body = self.response.body();
        let start = memchr::memmem::find(body, &value[..value.len().min(64)]);
        let (before, rest) = body.split_at(start.unwrap_or_default());
        let wrong = || format!("wrong {pointer} in {}", excerpt(body));
        let (found, after) = rest.split_at_checked(value.len()).with_context(wrong)?;
        for (found, wanted) in found.chunks(PIECE).zip(value.chunks(PIECE)) {
            ensure!(found == wanted, wrong());
            if value.len() > HUGE {
                tokio::task::yield_now().await;
            }
        }
        let result = self.parse(&[before, br#""cut""#, after].concat())?;
        ensure!(result.pointer(pointer).is_some_and(|cut| cut == "cut"), "{pointer} moved in {result}");
        Ok(result)
    }

    /// The bytes of a list's array of tools.
    pub fn raw_tools(&self) -> Result<Bytes> {
        #[derive(Deserialize)]
        struct Outer<'a> {
            #[serde(borrow)]
            result: Inner<'a>,
        }
        #[derive(Deserialize)]
        struct Inner<'a> {
            #[serde(borrow)]
            tools: &'a RawValue,
        }
        let outer: Outer = serde_json::from_slice(self.message(self.response.body())?)?;
        Ok(Bytes::copy_from_slice(outer.result.tools.get().as_bytes()))
    }

    fn parse(&self, body: &[u8]) -> Result<Value> {
        let mut message: Value = serde_json::from_slice(self.message(body)?)
            .with_context(|| format!("not JSON: {}", excerpt(body)))?;
        let Some(id) = self.id else { return Ok(message) };
        let result = &message["result"];
        let succeeded = result.is_object() && result["isError"] != true;
        let complete = self.era == Era::Legacy || result["resultType"] == "complete";
        let ours = message["jsonrpc"] == "2.0" && message["id"] == id;
        ensure!(ours && succeeded && complete, "request {id} got {}", excerpt(body));
        Ok(message["result"].take())
    }

    /// The body itself, or the data of its last event.
    fn message<'a>(&self, body: &'a [u8]) -> Result<&'a [u8]> {
        let content_type = self.response.headers().get(CONTENT_TYPE).context("no content-type")?.to_str()?;
        if content_type.starts_with(JSON) {
            return Ok(body);
        }
        ensure!(
            content_type.starts_with(SSE) && (body.ends_with(b"\n\n") || body.ends_with(b"\r\n\r\n")),
            "bad {content_type}: {}",
            excerpt(body)
        );
        body.rsplit(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"data:")).context("no event")
    }
}

/// The names in the `tools` array of `holder`.
pub fn tool_names(holder: &Value) -> Result<Vec<&str>> {
    let tools = holder["tools"].as_array().with_context(|| format!("no tools in {holder}"))?;
    Ok(tools.iter().map(corpus::name).collect())
}

pub fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(600)]).into_owned()
}

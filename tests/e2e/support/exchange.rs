//! One HTTP request on a connection of its own, read message by message with its exact bytes.

use bytes::Bytes;
use http::{HeaderMap, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;

use super::{Value, clip, within};

/// Dropping it hangs up.
pub struct Exchange {
    answer: Answer,
    events: UnboundedReceiver<Event>,
    _task: AbortOnDropHandle<()>,
}

enum Event {
    Head(u16, HeaderMap),
    Message(String),
    Broken(String),
}

/// How an exchange ended.
#[derive(Default, Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// The whole body, or the last message of a stream.
    pub raw: String,
    /// Null when that is not JSON.
    pub json: Value,
    /// The messages that came before it.
    pub earlier: Vec<Value>,
}

impl Exchange {
    pub fn open(method: &str, url: &str, headers: HeaderMap, body: Vec<u8>) -> Self {
        let url: Uri = url.parse().unwrap();
        let address = url.authority().unwrap().to_string();
        let request = Request::builder().method(method).uri(url.path_and_query().unwrap().as_str());
        let mut request = request.header("host", &address).body(Full::from(body)).unwrap();
        request.headers_mut().extend(headers);
        let (sender, events) = unbounded_channel();
        let task = tokio::spawn(async move {
            if let Err(error) = run(&address, request, &sender).await {
                let _ = sender.send(Event::Broken(format!("{error:?}")));
            }
        });
        Self { answer: Answer::default(), events, _task: AbortOnDropHandle::new(task) }
    }

    /// Waits for the status and headers.
    pub async fn head(&mut self) -> &Answer {
        if self.answer.status == 0 {
            self.step().await;
        }
        &self.answer
    }

    /// The next message, or `None` at the end of the body.
    pub async fn try_next(&mut self) -> Option<Value> {
        self.head().await;
        self.step().await.then(|| self.answer.json.clone())
    }

    pub async fn next(&mut self) -> Value {
        let message = self.try_next().await;
        message.unwrap_or_else(|| panic!("the stream ended after {:?}", self.answer))
    }

    pub async fn finish(mut self) -> Answer {
        while self.step().await {}
        self.answer
    }

    async fn step(&mut self) -> bool {
        let answer = &mut self.answer;
        match within("the gateway to answer", self.events.recv()).await {
            Some(Event::Head(status, headers)) => (answer.status, answer.headers) = (status, headers),
            Some(Event::Message(raw)) => {
                answer.earlier.extend(Some(answer.json.take()).filter(|json| !json.is_null()));
                answer.json = serde_json::from_str(&raw).unwrap_or_default();
                answer.raw = raw;
            }
            Some(Event::Broken(error)) => panic!("the connection broke with {error}, after {answer:?}"),
            None => return false,
        }
        true
    }
}

async fn run(
    address: &str,
    request: Request<Full<Bytes>>,
    events: &UnboundedSender<Event>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, mut body) = sender.send_request(request).await?.into_parts();
    let streamed = head.headers.get("content-type").is_some_and(|t| t.as_bytes().starts_with(b"text/event"));
    events.send(Event::Head(head.status.as_u16(), head.headers))?;
    if !streamed {
        let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
        return Ok(events.send(Event::Message(text))?);
    }
    let (mut line, mut data) = (Vec::new(), Vec::new());
    while let Some(frame) = body.frame().await {
        let chunk = frame?.into_data().unwrap_or_default();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &chunk) {
            line.extend_from_slice(&chunk[start..end]);
            start = end + 1;
            let text = String::from_utf8(std::mem::take(&mut line))?;
            // A bare CR also ends a line, so real clients lose whatever follows it.
            let text = text.split('\r').next().unwrap_or_default();
            if let Some(value) = text.strip_prefix("data:") {
                data.push(value.strip_prefix(' ').unwrap_or(value).to_owned());
            } else if text.is_empty() {
                let message = std::mem::take(&mut data).join("\n");
                if !message.is_empty() {
                    events.send(Event::Message(message))?;
                }
            }
        }
        line.extend_from_slice(&chunk[start..]);
    }
    Ok(())
}

impl Answer {
    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self.status == 200 && self.json["result"].is_object(), "expected a result: {self:?}");
        &self.json["result"]
    }

    /// The text of a tool call that succeeded.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert!(self.result()["isError"] != true, "expected a success: {self:?}");
        self.string_at("/result/content/0/text")
    }

    /// The text of a tool call that failed in a way that a model can read.
    #[track_caller]
    pub fn failure(&self) -> &str {
        assert!(self.result()["isError"] == true, "expected isError: {self:?}");
        self.string_at("/result/content/0/text")
    }

    /// The code of a JSON-RPC error.
    #[track_caller]
    pub fn code(&self) -> i64 {
        self.json["error"]["code"].as_i64().unwrap_or_else(|| panic!("expected an error: {self:?}"))
    }

    /// Whether it is a JSON-RPC error or a failed tool call.
    pub fn failed(&self) -> bool {
        self.json["error"].is_object() || self.json["result"]["isError"] == true
    }

    #[track_caller]
    pub fn string_at(&self, pointer: &str) -> &str {
        let text = self.json.pointer(pointer).and_then(Value::as_str);
        text.unwrap_or_else(|| panic!("expected a string at {pointer}: {self:?}"))
    }

    /// The id that ends the message of an error of the gateway's making.
    #[track_caller]
    pub fn trace_id(&self) -> &str {
        let id = self.raw.rsplit_once(" (trace id ").and_then(|(_, rest)| rest.split_once(")\""));
        id.map(|(id, _)| id).filter(|id| id.len() == 32).unwrap_or_else(|| panic!("no trace id in {self:?}"))
    }

    /// The same error without its trace id, which it must have, so that two can be compared.
    #[track_caller]
    pub fn untraced(&self) -> Self {
        let raw = self.raw.replace(&format!(" (trace id {})", self.trace_id()), "");
        Self { json: raw.parse().unwrap(), raw, ..self.clone() }
    }

    /// Empty when absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "HTTP {} {}", self.status, clip(&self.raw))
    }
}

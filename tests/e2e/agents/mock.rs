//! A mock A2A agent, strict about its version. A message's text says what its task does.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Request};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Value, json, until};

type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

#[derive(Debug, Clone, Copy)]
pub struct Kind {
    /// Version 1.0, or else 0.3.
    pub current: bool,
    pub streams: bool,
}

impl Kind {
    pub const CURRENT: Self = Self { current: true, streams: true };
    pub const OLDER: Self = Self { current: false, streams: true };
    pub const VERSIONS: [Self; 2] = [Self::CURRENT, Self::OLDER];
    pub const ALL: [Self; 4] = [
        Self::CURRENT,
        Self::OLDER,
        Self { streams: false, ..Self::CURRENT },
        Self { streams: false, ..Self::OLDER },
    ];

    pub fn pick<T>(self, current: T, older: T) -> T {
        if self.current { current } else { older }
    }

    pub fn message(self, role: &str, text: &str) -> Value {
        let role = self.pick(format!("ROLE_{}", role.to_uppercase()), role.to_owned());
        let parts = [self.tagged("text", json!({"text": text}))];
        self.tagged("message", json!({"messageId": text, "role": role, "parts": parts}))
    }

    pub fn state(self, name: &str) -> String {
        self.pick(format!("TASK_STATE_{}", name.to_uppercase().replace('-', "_")), name.to_owned())
    }

    fn tagged(self, kind: &str, mut value: Value) -> Value {
        if !self.current {
            value["kind"] = kind.into();
        }
        value
    }

    fn wrapped(self, wrapper: &str, value: Value) -> Value {
        self.pick(json!({wrapper: value}), value)
    }
}

pub struct Agent {
    pub origin: String,
    pub world: watch::Sender<World>,
    _server: AbortOnDropHandle<()>,
}

pub struct World {
    kind: Kind,
    pub card: Value,
    pub card_path: &'static str,
    /// Each JSON-RPC request, with its exact text.
    pub seen: Vec<(HeaderMap, Value, String)>,
    /// Each task, with the updates that a stream would have carried. `null` ends a stream.
    tasks: Vec<(Value, Vec<Value>)>,
    /// How the next polls fail, last first: a JSON-RPC code, or an HTTP status.
    pub failing_polls: Vec<i64>,
    /// Only a proxy in front is left, which still serves the card.
    pub is_dead: bool,
}

impl Agent {
    pub async fn start(kind: Kind) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let skill = json!({
            "id": "forecast", "name": "Forecast", "description": "Predicts rain and wind", "tags": ["meteorology"],
            "security": [{"own": []}],
        });
        let mut card = json!({
            "name": "Weatherman", "description": "Knows the sky.", "version": "1", "skills": [skill], "x-extra": 1,
            "capabilities": {"streaming": kind.streams, "pushNotifications": true},
            "securitySchemes": {"own": {}}, "signatures": [{"signature": "x"}],
        });
        let url = format!("{origin}/rpc");
        if kind.current {
            card["supportedInterfaces"] = json!([
                {"url": format!("{origin}/grpc"), "protocolBinding": "GRPC", "protocolVersion": "1.0"},
                {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0", "tenant": "ours"},
            ]);
        } else {
            (card["url"], card["protocolVersion"]) = (url.into(), "0.3.0".into());
        }
        let card_path = kind.pick("/agent/.well-known/agent-card.json", "/.well-known/agent.json");
        let world = watch::Sender::new(World {
            kind,
            card,
            card_path,
            seen: Vec::new(),
            tasks: Vec::new(),
            failing_polls: Vec::new(),
            is_dead: false,
        });
        let served = Arc::new(world.clone());
        let server = tokio::spawn(async move {
            let mut connections = tokio::task::JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let world = served.clone();
                let service = service_fn(move |request| respond(world.clone(), request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { origin, world, _server: AbortOnDropHandle::new(server) }
    }

    pub fn config(&self, name: &str) -> String {
        format!("upstreams.{name}.a2a = '{}/agent'\n", self.origin)
    }

    pub fn seen(&self) -> Vec<Value> {
        self.world.borrow().seen.iter().map(|(_, request, _)| request.clone()).collect()
    }

    /// Completes the first task.
    pub fn release(&self) {
        self.world.send_modify(|world| world.complete(0, "released"));
    }

    pub async fn until_first_is(&self, state: &str) {
        let wanted = self.world.borrow().kind.state(state);
        let is = |(task, _): &(Value, _)| task["status"]["state"] == wanted;
        until(state, async || self.world.borrow().tasks.first().is_some_and(is)).await;
    }
}

async fn respond(world: Arc<watch::Sender<World>>, request: Request<Incoming>) -> hyper::Result<Response> {
    let (head, body) = request.into_parts();
    if head.uri.path() == world.borrow().card_path {
        return Ok(whole(200, &world.borrow().card));
    } else if head.uri.path() != "/rpc" {
        return Ok(whole(404, &Value::Null));
    } else if world.borrow().is_dead {
        return Ok(whole(502, &Value::Null));
    }
    let text = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
    let (request, kind): (Value, _) = (serde_json::from_str(&text).unwrap(), world.borrow().kind);
    let (id, params) = (request["id"].clone(), &request["params"]);
    let names = kind.pick(
        ["SendMessage", "SendStreamingMessage", "GetTask", "SubscribeToTask", "CancelTask"],
        ["message/send", "message/stream", "tasks/get", "tasks/resubscribe", "tasks/cancel"],
    );
    let method = names.iter().position(|name| request["method"] == *name);
    let proper = head.headers["a2a-version"] == kind.pick("1.0", "0.3")
        && params["tenant"].as_str() == kind.pick(Some("ours"), None);
    let mut outcome = Err(-32601);
    world.send_modify(|world| {
        world.seen.push((head.headers, request.clone(), text));
        outcome = match method.filter(|_| proper) {
            Some(1 | 3) if !kind.streams => Err(-32004),
            Some(0 | 1) => world.receive(&params["message"]),
            Some(2) if !world.failing_polls.is_empty() => Err(world.failing_polls.pop().unwrap()),
            Some(method) => world.look_up(&params["id"], method == 4),
            None => Err(-32601),
        };
    });
    let reply = move |result: &Value| json!({"jsonrpc": "2.0", "id": id, "result": result});
    let (first, follow) = match outcome {
        Ok(outcome) => outcome,
        Err(status @ 400..) => return Ok(whole(status as u16, &Value::Null)),
        Err(code) => {
            let error =
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": "No."}});
            let stream = Full::from(format!("event: error\ndata: {error}\n\n"));
            return Ok(if method == Some(1) { events(stream.boxed_unsync()) } else { whole(200, &error) });
        }
    };
    if matches!(method, Some(2 | 4)) {
        return Ok(whole(200, &reply(&first)));
    }
    let first = kind.wrapped(if follow.is_some() { "task" } else { "message" }, first);
    let at_once =
        params["configuration"] == kind.pick(json!({"returnImmediately": true}), json!({"blocking": false}));
    if method == Some(0) {
        let latest = follow.filter(|_| !at_once).map(|(task, _)| world.borrow().tasks[task].0.clone());
        return Ok(whole(200, &reply(&latest.map_or(first, |task| kind.wrapped("task", task)))));
    }
    let updates = stream::unfold((Some(first), follow), move |(first, follow)| {
        let (mut world, reply) = (world.subscribe(), reply.clone());
        async move {
            let (event, follow) = match (first, follow) {
                (Some(first), _) => (first, follow),
                (None, follow) => {
                    let (task, at) = follow?;
                    let world = world.wait_for(|world| world.tasks[task].1.len() > at).await.ok()?;
                    (world.tasks[task].1[at].clone(), Some((task, at + 1)))
                }
            };
            let frame = Frame::data(Bytes::from(format!("data: {}\r\n\r\n", written(&reply(&event)))));
            (!event.is_null()).then_some((Ok(frame), (None, follow)))
        }
    });
    Ok(events(StreamBody::new(updates).boxed_unsync()))
}

/// The first reply, and for a task its index and that of its next update. Or else an error's code.
type Outcome = Result<(Value, Option<(usize, usize)>), i64>;

impl World {
    fn receive(&mut self, message: &Value) -> Outcome {
        let (kind, text) = (self.kind, message["parts"][0]["text"].as_str().unwrap());
        if text.is_empty() || message["role"] != kind.pick("ROLE_USER", "user") {
            return Err(-32602);
        }
        if message["taskId"].is_string() {
            // As real agents do, it first shows the task still waiting.
            let (before, follow) = self.look_up(&message["taskId"], false)?;
            self.complete(follow.unwrap().0, &format!("sunny in {text}"));
            return Ok((before, follow));
        }
        let index = self.tasks.len();
        let context = message["contextId"].as_str().map_or(format!("context-{index}"), Into::into);
        if text == "chat" {
            let mut reply = kind.message("agent", "hello");
            reply["contextId"] = context.into();
            return Ok((reply, None));
        }
        let (id, mut asked) = (format!("task-{index}"), message.clone());
        (asked["taskId"], asked["contextId"]) = (id.clone().into(), context.clone().into());
        let status = json!({"state": kind.state("submitted")});
        let task =
            json!({"id": id, "contextId": context, "status": status, "history": [asked], "artifacts": []});
        let task = kind.tagged("task", task);
        self.tasks.push((task.clone(), Vec::new()));
        self.set_status(index, "working", "thinking");
        match text {
            "hold" => {}
            "hang up" => self.tasks[index].1.push(Value::Null),
            "ask" => self.set_status(index, "input-required", "Which city?"),
            "failed" | "rejected" => self.set_status(index, text, "No sky today."),
            "files" => {
                let current = json!([
                    {"data": {"rain": true}}, {"raw": "AAAA", "mediaType": "image/png"},
                    {"raw": "BBBB", "filename": "a b.pdf"}, {"url": "https://example.com/map", "filename": "map"},
                ]);
                let older = json!([
                    {"kind": "data", "data": {"rain": true}},
                    {"kind": "file", "file": {"bytes": "AAAA", "mimeType": "image/png"}},
                    {"kind": "file", "file": {"bytes": "BBBB", "name": "a b.pdf"}},
                    {"kind": "file", "file": {"uri": "https://example.com/map", "name": "map"}},
                ]);
                kind.pick(current, older)
                    .as_array()
                    .unwrap()
                    .iter()
                    .for_each(|part| self.add(index, part.clone()));
                self.set_status(index, "completed", "");
            }
            _ if text.starts_with('{') => self.play(index, &serde_json::from_str(text).unwrap()),
            _ => self.complete(index, text),
        }
        Ok((task, Some((index, 0))))
    }

    fn look_up(&mut self, id: &Value, cancel: bool) -> Outcome {
        let index = self.tasks.iter().position(|(task, _)| task["id"] == *id).ok_or(-32001)?;
        if cancel && self.tasks[index].0["status"]["state"] == self.kind.state("completed") {
            return Err(-32002);
        } else if cancel {
            self.set_status(index, "canceled", "");
        }
        Ok((self.tasks[index].0.clone(), Some((index, self.tasks[index].1.len()))))
    }

    fn complete(&mut self, index: usize, text: &str) {
        for word in text.split_inclusive(' ') {
            self.add(index, self.kind.tagged("text", json!({"text": word})));
        }
        self.set_status(index, "completed", "");
    }

    /// Sends the `chunks` of a script, and ends in its `state` with its `message`.
    fn play(&mut self, index: usize, script: &Value) {
        script["chunks"].as_array().unwrap().iter().for_each(|chunk| self.add_chunk(index, chunk));
        let text = |key: &str, usual| script[key].as_str().unwrap_or(usual);
        self.set_status(index, text("state", "completed"), text("message", ""));
    }

    fn add(&mut self, index: usize, part: Value) {
        self.add_chunk(index, &json!({"artifactId": "a", "parts": [part]}));
    }

    fn add_chunk(&mut self, index: usize, chunk: &Value) {
        let artifacts = self.tasks[index].0["artifacts"].as_array_mut().unwrap();
        let known = artifacts.iter().position(|known| known["artifactId"] == chunk["artifactId"]);
        match known {
            Some(at) => {
                let parts = artifacts[at]["parts"].as_array_mut().unwrap();
                parts.extend_from_slice(chunk["parts"].as_array().unwrap());
            }
            None => artifacts.push(chunk.clone()),
        }
        self.publish(index, "artifact", json!({"artifact": chunk, "append": known.is_some()}));
    }

    fn set_status(&mut self, index: usize, state: &str, said: &str) {
        let mut status = json!({"state": self.kind.state(state)});
        if !said.is_empty() {
            status["message"] = self.kind.message("agent", said);
            status["message"]["taskId"] = self.tasks[index].0["id"].clone();
        }
        self.tasks[index].0["status"] = status.clone();
        self.publish(index, "status", json!({"status": status}));
        self.tasks[index].1.extend((state != "working").then_some(Value::Null));
    }

    fn publish(&mut self, index: usize, what: &str, mut update: Value) {
        let (task, updates) = &mut self.tasks[index];
        (update["taskId"], update["contextId"]) = (task["id"].clone(), task["contextId"].clone());
        updates.push(
            self.kind.wrapped(&format!("{what}Update"), self.kind.tagged(&format!("{what}-update"), update)),
        );
    }
}

/// No Rust string holds half a surrogate pair, so these words stand for the halves.
fn written(json: &Value) -> String {
    json.to_string().replace("<high>", r"\ud83d").replace("<low>", r"\ude00")
}

fn whole(status: u16, body: &Value) -> Response {
    let response = http::Response::builder().status(status).header("content-type", "application/json");
    response.header("a2a-extensions", "urn:applied").body(Full::from(written(body)).boxed_unsync()).unwrap()
}

fn events(body: UnsyncBoxBody<Bytes, Infallible>) -> Response {
    let response = http::Response::builder().header("content-type", "text/event-stream");
    response.header("x-a2a-extensions", "urn:streamed").body(body).unwrap()
}

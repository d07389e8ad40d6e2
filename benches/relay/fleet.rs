//! The HTTP upstreams, each on a port of its own. Even ones are modern, and odd ones legacy with sessions.
//!
//! The gateway reaches one at `/mcp`. nginx reaches it at `/mirror`, where it takes the gateway's names and
//! serves the gateway's list, so that both relay the same bytes.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::answer::{HUGE, PIECE};
use crate::corpus::{self, Corpus};
use crate::protocol::{Era, JSON, METHOD_HEADER, NAME_HEADER, SESSION_HEADER, SSE, VERSION_HEADER};
use crate::tokens::Tokens;
use crate::upstream::{Message, Reply, Server, UnknownMethod};
use crate::{agent, entrance};

pub const MIRROR: &str = "/mirror";
/// Every upstream is also a collector of traces, which it throws away.
const TRACES: &str = "/v1/traces";
/// And a hook, which allows everything.
pub const HOOK: &str = "/hook";

#[derive(Clone, Copy)]
pub struct Shape {
    pub upstreams: usize,
    pub tools_each: usize,
    pub skills: usize,
    /// For other gateways: each upstream speaks both eras, takes any headers, and checks arguments by meaning.
    pub tolerant: bool,
    pub transport: Transport,
    pub tokens: Tokens,
}

/// How a relay reaches the upstreams.
#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    /// HTTP/1.1 in the clear.
    Plain,
    /// HTTP/1.1 on TLS.
    Tls,
    /// HTTP/2 on TLS. An older nginx falls back to HTTP/1.1, and the gateway may not.
    Http2,
}

impl Transport {
    pub fn scheme(self) -> &'static str {
        if self == Self::Plain { "http" } else { "https" }
    }

    fn acceptor(self) -> Result<Option<TlsAcceptor>> {
        match self {
            Self::Plain => Ok(None),
            Self::Tls => entrance::acceptor(&["http/1.1"]).map(Some),
            Self::Http2 => entrance::acceptor(&["h2", "http/1.1"]).map(Some),
        }
    }
}

impl Shape {
    pub const USUAL: Self = Self {
        upstreams: 20,
        tools_each: 30,
        skills: 10,
        tolerant: false,
        transport: Transport::Plain,
        tokens: Tokens::None,
    };
    pub const LARGE: Self = Self { upstreams: 100, tools_each: 100, skills: 1000, ..Self::USUAL };
    pub const VAST: Self = Self { tools_each: 500, skills: 10_000, ..Self::LARGE };
    pub const WATCHED: Self = Self { upstreams: 50, skills: 0, ..Self::LARGE };
    pub const SINGLE: Self = Self { upstreams: 1, tools_each: 1, skills: 0, ..Self::USUAL };
    pub const CROWDED: Self = Self { upstreams: 500, tools_each: 20, ..Self::SINGLE };
    pub const TOLERANT: Self = Self { tolerant: true, ..Self::USUAL };
}

pub struct Fleet {
    pub shape: Shape,
    pub members: Vec<Arc<Member>>,
    _listeners: JoinSet<Result<()>>,
}

impl Fleet {
    pub async fn start(corpus: &Corpus, shape: Shape) -> Result<Self> {
        let (mut members, mut listeners) = (Vec::new(), JoinSet::new());
        for number in 0..shape.upstreams {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let tools = corpus.tools(number, shape.tools_each);
            let list = Bytes::from(serde_json::to_vec(&tools)?);
            let member = Arc::new(Member {
                name: format!("up{number:02}"),
                prefix: format!("up{number:02}__"),
                era: [Era::Modern, Era::Legacy][number % 2],
                address: listener.local_addr()?,
                tools,
                tolerant: shape.tolerant,
                transport: shape.transport,
                tokens: shape.tokens,
                requests: AtomicU64::new(0),
                mirrored: Mutex::default(),
                list: Mutex::new(list),
                listed: Notify::new(),
                sessions: Mutex::default(),
            });
            listeners.spawn(member.clone().listen(listener));
            members.push(member);
        }
        Ok(Self { shape, members, _listeners: listeners })
    }

    /// Spreads connections over the upstreams of one era.
    pub fn member(&self, era: Era, connection: usize) -> &Member {
        &self.members[(2 * connection + usize::from(era == Era::Legacy)) % self.members.len()]
    }

    /// A tool other than a probe, with its prefixed name.
    pub fn any_tool(&self, rng: &mut fastrand::Rng) -> (String, &Value) {
        let member = &self.members[rng.usize(..self.members.len())];
        let tool = &member.tools[rng.usize(..member.tools.len() - 1)];
        (format!("{}{}", member.prefix, corpus::name(tool)), tool)
    }

    pub fn sessions(&self) -> usize {
        self.members.iter().map(|member| member.sessions.lock().len()).sum()
    }

    pub fn mirror(&self, list: &Bytes) {
        self.members.iter().for_each(|member| *member.mirrored.lock() = list.clone());
    }
}

pub struct Member {
    pub name: String,
    pub prefix: String,
    pub era: Era,
    pub address: SocketAddr,
    pub tools: Vec<Value>,
    /// Of any kind, so far.
    pub requests: AtomicU64,
    tolerant: bool,
    transport: Transport,
    tokens: Tokens,
    list: Mutex<Bytes>,
    mirrored: Mutex<Bytes>,
    listed: Notify,
    /// Whether each session, by number, is initialized.
    sessions: Mutex<Vec<bool>>,
}

impl Member {
    /// Offers one tool besides the usual ones, and returns when the gateway has fetched the new list.
    pub async fn offer(&self, extra: &Value) -> Result<()> {
        let tools: Vec<_> = self.tools.iter().chain([extra]).collect();
        *self.list.lock() = serde_json::to_vec(&tools)?.into();
        self.listed.notified().await;
        Ok(())
    }

    async fn listen(self: Arc<Self>, listener: TcpListener) -> Result<()> {
        let tls = self.transport.acceptor()?;
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            let member = self.clone();
            let service = service_fn(move |request| member.clone().serve(request));
            let Some(tls) = tls.clone() else {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                continue;
            };
            tokio::spawn(async move {
                let stream = TokioIo::new(tls.accept(stream).await?);
                auto::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await
            });
        }
    }

    async fn serve(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<impl Body<Data: Send, Error = Infallible>>> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let (request, body) = request.into_parts();
        if request.uri.path() == HOOK {
            body.collect().await?;
            return Ok(respond(StatusCode::OK, Reply::whole(r#"{"action":"allow"}"#.into())));
        }
        if request.uri.path().starts_with(agent::PATH) {
            return Ok(respond(StatusCode::OK, agent::answer(&body.collect().await?.to_bytes())?));
        }
        if request.method != Method::POST {
            return Ok(respond(StatusCode::METHOD_NOT_ALLOWED, Reply::whole(String::new())));
        }
        let body = body.collect().await?.to_bytes();
        if self.tokens != Tokens::None && !request.headers.contains_key(AUTHORIZATION) {
            return Ok(respond(StatusCode::UNAUTHORIZED, Reply::whole(String::new())));
        }
        if request.uri.path() == TRACES {
            return Ok(respond(StatusCode::OK, Reply::whole(String::new())));
        }
        let message: Message = serde_json::from_slice(&body)?;
        let era = if self.tolerant { message.era() } else { self.era };
        let mut response = match self.answer(era, &request, &message) {
            Ok(Some(reply)) => respond(StatusCode::OK, reply),
            Ok(None) => respond(StatusCode::ACCEPTED, Reply::whole(String::new())),
            Err(error) if error.is::<UnknownMethod>() => {
                let status = if era == Era::Modern { StatusCode::NOT_FOUND } else { StatusCode::OK };
                respond(status, message.refuse(&error))
            }
            Err(error) => respond(StatusCode::BAD_REQUEST, message.refuse(&error)),
        };
        if message.method == "initialize" && response.status() == StatusCode::OK {
            let mut sessions = self.sessions.lock();
            let id = format!("{}{:026}", self.prefix, sessions.len());
            response.headers_mut().insert(SESSION_HEADER, id.try_into()?);
            sessions.push(false);
        }
        Ok(response)
    }

    fn answer(&self, era: Era, request: &Parts, message: &Message) -> Result<Option<Reply>> {
        let mirror = request.uri.path() == MIRROR;
        if !self.tolerant {
            self.tokens.check(request.headers.get(AUTHORIZATION).filter(|_| !mirror), message.nonce())?;
            let downgraded = self.transport == Transport::Http2 && request.version != Version::HTTP_2;
            ensure!(mirror || !downgraded, "the gateway did not use HTTP/2");
            self.check_headers(request, message)?;
        }
        if message.is_notification() {
            return Ok(None);
        }
        let tools = || {
            self.listed.notify_waiters();
            if mirror { &self.mirrored } else { &self.list }.lock().clone()
        };
        let prefix = if mirror { &self.prefix } else { "" };
        Server { era, tolerant: self.tolerant, prefix, tools: &tools }.answer(message).map(Some)
    }

    fn check_headers(&self, request: &Parts, message: &Message) -> Result<()> {
        let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
        let expect = |name: &str, value: Option<&str>| {
            ensure!(header(name) == value, "{name} is {:?}, not {value:?}", header(name));
            Ok(())
        };
        expect(CONTENT_TYPE.as_str(), Some(JSON))?;
        let accept = header(ACCEPT.as_str()).unwrap_or_default();
        ensure!(accept.contains(JSON) && accept.contains(SSE), "accept is {accept:?}");
        match self.era {
            Era::Modern => {
                expect(METHOD_HEADER, Some(message.method))?;
                expect(NAME_HEADER, message.params.name)?;
                expect(SESSION_HEADER, None)?;
            }
            Era::Legacy if message.method == "initialize" => return expect(SESSION_HEADER, None),
            Era::Legacy => {
                let id = header(SESSION_HEADER).and_then(|id| id.strip_prefix(&self.prefix)?.parse().ok());
                let mut sessions = self.sessions.lock();
                let ready = id.and_then(|id: usize| sessions.get_mut(id)).context("no valid session")?;
                *ready |= message.method == "notifications/initialized";
                ensure!(*ready, "the session is not initialized");
            }
        }
        expect(VERSION_HEADER, Some(self.era.revision()))
    }
}

/// JSON has a length, and an event stream is chunked.
fn respond(status: StatusCode, reply: Reply) -> Response<impl Body<Data: Send, Error = Infallible> + use<>> {
    let (content_type, before, after) =
        if reply.sse { (SSE, "event: message\ndata: ", "\n\n") } else { (JSON, "", "") };
    let head = Bytes::from([before, &reply.head].concat());
    let data = head.chain(reply.body).chain(Bytes::from([reply.tail, after].concat()));
    let length = data.remaining();
    let pieces = futures_util::stream::unfold(data, move |mut data| async move {
        if length <= HUGE {
            let rest = Bytes::new().chain(Bytes::new()).chain(Bytes::new());
            return data.has_remaining().then(|| (Ok(Frame::data(data)), rest));
        }
        tokio::task::yield_now().await;
        let piece = data.copy_to_bytes(data.chunk().len().min(PIECE));
        (!piece.is_empty()).then(|| (Ok(Frame::data(piece.chain(Bytes::new()).chain(Bytes::new()))), data))
    });
    let mut response = Response::new(StreamBody::new(pieces));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    if !reply.sse {
        response.headers_mut().insert(CONTENT_LENGTH, length.into());
    }
    response
}

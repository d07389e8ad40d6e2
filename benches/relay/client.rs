//! An MCP client of either era on one HTTP/1.1 connection.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::answer::{Answer, HUGE, excerpt, tool_names};
use crate::entrance::{self, Entrance};
use crate::protocol::{
    Era, IMPLEMENTATION, JSON, METHOD_HEADER, NAME_HEADER, SESSION_HEADER, SSE, VERSION_HEADER,
};

pub const KEY: &str = "benchmark-key-that-guards-nothing-0123456789";

/// Where a client connects, and as what.
#[derive(Clone)]
pub struct Endpoint {
    pub address: SocketAddr,
    pub path: String,
    pub era: Era,
    pub entrance: Entrance,
}

pub struct Client {
    pub endpoint: Endpoint,
    /// Members added to a modern request's `_meta`, each with a comma before it.
    pub meta: String,
    /// It leaves the body of a reply unread until this is cancelled.
    pub reads_after: Option<CancellationToken>,
    sender: SendRequest<Full<Bytes>>,
    headers: HeaderMap,
    id: u64,
}

impl Client {
    /// Connects, and in the legacy era, makes the handshake.
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        let headers = HeaderMap::from_iter([
            (HOST, endpoint.address.to_string().try_into()?),
            (ACCEPT, format!("{JSON}, {SSE}").try_into()?),
            (CONTENT_TYPE, HeaderValue::from_static(JSON)),
        ]);
        let sender = dial(endpoint.address, endpoint.entrance).await?;
        let mut client = Self { endpoint, meta: String::new(), reads_after: None, sender, headers, id: 0 };
        client.act_as(client.endpoint.entrance)?;
        client.greet().await?;
        Ok(client)
    }

    async fn greet(&mut self) -> Result<()> {
        let revision = self.endpoint.era.revision();
        if self.endpoint.era == Era::Modern {
            self.headers.insert(VERSION_HEADER, HeaderValue::from_static(revision));
            return Ok(());
        }
        let params =
            format!(r#""protocolVersion":"{revision}","capabilities":{{}},"clientInfo":{IMPLEMENTATION}"#);
        let answer = self.request("initialize", None, &[params.as_bytes()]).await?;
        ensure!(answer.result()?["protocolVersion"] == revision, "initialize chose another revision");
        if let Some(session) = answer.response.headers().get(SESSION_HEADER) {
            self.headers.insert(SESSION_HEADER, session.clone());
        }
        self.headers.insert(VERSION_HEADER, HeaderValue::from_static(revision));
        let notice = Bytes::from_static(br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        let status = self.post(self.headers.clone(), notice).await?.status();
        ensure!(status == StatusCode::ACCEPTED, "notifications/initialized got {status}");
        Ok(())
    }

    /// Sends the next requests for another caller, as a load balancer does on one connection.
    pub fn act_as(&mut self, entrance: Entrance) -> Result<()> {
        self.headers.insert(AUTHORIZATION, format!("Bearer {}", entrance.credential()?).try_into()?);
        Ok(())
    }

    /// What a modern client may ask first, in place of the handshake.
    pub async fn discover(&mut self) -> Result<()> {
        let result = self.request("server/discover", None, &[]).await?.result()?;
        let (versions, revision) = (result["supportedVersions"].as_array(), Era::Modern.revision().into());
        ensure!(versions.is_some_and(|all| all.contains(&revision)), "discovery gave {result}");
        Ok(())
    }

    pub async fn list(&mut self) -> Result<Answer> {
        self.request("tools/list", None, &[]).await
    }

    /// Lists again and again until the tools' names are as wanted.
    pub async fn list_until(&mut self, period: Duration, wanted: impl Fn(&[&str]) -> bool) -> Result<()> {
        let mut ticks = tokio::time::interval(period);
        while !wanted(&tool_names(&self.list().await?.result()?)?) {
            ticks.tick().await;
        }
        Ok(())
    }

    /// `arguments` are the pieces of a JSON object.
    pub async fn call(&mut self, tool: &str, arguments: &[&[u8]]) -> Result<Answer> {
        let start = [br#""name":""#, tool.as_bytes(), br#"","arguments":"#];
        self.request("tools/call", Some(tool), &[&start, arguments].concat()).await
    }

    /// The same over plain HTTP.
    pub async fn call_function(&mut self, tool: &str, arguments: &[&[u8]]) -> Result<Answer> {
        self.endpoint.path = format!("/v1/tools/{tool}");
        self.headers.remove(VERSION_HEADER);
        let response = self.post(self.headers.clone(), arguments.concat().into()).await?;
        ensure!(response.status() == StatusCode::OK, "{tool} got {}", excerpt(response.body()));
        Ok(Answer { id: None, era: self.endpoint.era, response })
    }

    /// Goes on as an A2A client of the endpoint at `path`. Its requests, like legacy ones, have no `_meta`.
    pub fn turn_to_a2a(&mut self, path: String) {
        (self.endpoint.path, self.endpoint.era) = (path, Era::Legacy);
        self.headers.remove(VERSION_HEADER);
        self.headers.insert("a2a-version", HeaderValue::from_static("1.0"));
    }

    /// Opens the era's stream of changes, which takes over the connection.
    pub async fn listen(mut self) -> Result<Incoming> {
        let (method, (headers, body)) = match self.endpoint.era {
            Era::Modern => {
                let filter = br#""notifications":{"toolsListChanged":true}"#;
                (Method::POST, self.message("subscriptions/listen", None, &[filter])?)
            }
            Era::Legacy => (Method::GET, (self.headers.clone(), Bytes::new())),
        };
        let response = self.send(method, headers, body).await?;
        let streams = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == SSE);
        ensure!(response.status() == StatusCode::OK && streams, "listening got {}", response.status());
        Ok(response.into_body())
    }

    pub async fn request(
        &mut self,
        method: &'static str,
        name: Option<&str>,
        params: &[&[u8]],
    ) -> Result<Answer> {
        let (headers, body) = self.message(method, name, params)?;
        let response = self.post(headers, body).await?;
        let status = response.status();
        if status != StatusCode::OK {
            return Err(anyhow!("{method} got {}", excerpt(response.body())).context(status));
        }
        Ok(Answer { id: Some(self.id), era: self.endpoint.era, response })
    }

    fn message(
        &mut self,
        method: &'static str,
        name: Option<&str>,
        params: &[&[u8]],
    ) -> Result<(HeaderMap, Bytes)> {
        self.id += 1;
        let (id, era) = (self.id, self.endpoint.era);
        let mut headers = self.headers.clone();
        let mut body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{"#).into_bytes();
        params.iter().for_each(|piece| body.extend_from_slice(piece));
        if era == Era::Modern {
            headers.insert(METHOD_HEADER, HeaderValue::from_static(method));
            if let Some(name) = name {
                headers.insert(NAME_HEADER, name.try_into()?);
            }
            let (comma, revision, more) =
                (if params.is_empty() { "" } else { "," }, era.revision(), &self.meta);
            let meta = format!(
                r#"{comma}"_meta":{{"io.modelcontextprotocol/protocolVersion":"{revision}","io.modelcontextprotocol/clientInfo":{IMPLEMENTATION},"io.modelcontextprotocol/clientCapabilities":{{}}{more}}}"#
            );
            body.extend_from_slice(meta.as_bytes());
        }
        body.extend_from_slice(b"}}");
        Ok((headers, body.into()))
    }

    async fn post(&mut self, headers: HeaderMap, body: Bytes) -> Result<Response<Bytes>> {
        let response = self.send(Method::POST, headers, body).await?;
        if let Some(reading) = &self.reads_after {
            reading.cancelled().await;
        }
        read(response).await
    }

    async fn send(&mut self, method: Method, headers: HeaderMap, body: Bytes) -> Result<Response<Incoming>> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = Uri::try_from(&self.endpoint.path)?;
        *request.headers_mut() = headers;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

pub async fn get(address: SocketAddr, path: &str) -> Result<Response<Bytes>> {
    let request = Request::get(path).header(HOST, address.to_string()).body(Full::default())?;
    read(dial(address, Entrance::Key).await?.send_request(request).await?).await
}

async fn dial(address: SocketAddr, entrance: Entrance) -> Result<SendRequest<Full<Bytes>>> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    match entrance {
        Entrance::Tls => handshake(entrance::secure(stream).await?).await,
        Entrance::Key | Entrance::Caller(_) | Entrance::Jwt => handshake(stream).await,
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<SendRequest<Full<Bytes>>> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Copies each piece as it comes, since one copy at the end would hold up the other connections.
async fn read(response: Response<Incoming>) -> Result<Response<Bytes>> {
    let (head, mut body) = response.into_parts();
    let mut whole = Vec::with_capacity(body.size_hint().lower().try_into()?);
    while let Some(frame) = body.frame().await {
        whole.extend_from_slice(&frame?.into_data().unwrap_or_default());
        if whole.capacity() > HUGE {
            tokio::task::yield_now().await;
        }
    }
    Ok(Response::from_parts(head, whole.into()))
}

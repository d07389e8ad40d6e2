//! An HTTP server on loopback that answers with a function, and keeps what it was asked.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::Value;

pub struct Server {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
pub struct Request {
    pub path: String,
    pub headers: HeaderMap,
    pub json: Value,
}

#[derive(Clone)]
pub enum Reply {
    Body(Bytes),
    Status(u16),
    Redirect(String),
    Hang,
}

impl Server {
    pub async fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Arc::new(Mutex::new(Vec::new())), Arc::new(answer));
        let kept = requests.clone();
        let service = hyper::service::service_fn(move |request: http::Request<Incoming>| {
            let (kept, answer) = (kept.clone(), answer.clone());
            async move {
                let (head, body) = request.into_parts();
                let json = serde_json::from_slice(&body.collect().await.unwrap().to_bytes());
                let (path, json) = (head.uri.path().to_owned(), json.unwrap_or_default());
                let request = Request { path, headers: head.headers, json };
                let reply = answer(&request);
                kept.lock().push(request);
                Ok::<_, Infallible>(respond(reply).await)
            }
        });
        let task = tokio::spawn(async move {
            loop {
                let stream = TokioIo::new(listener.accept().await.unwrap().0);
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(stream, service.clone()),
                );
            }
        });
        Self { url, requests, _task: AbortOnDropHandle::new(task) }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    pub fn forget(&self) {
        self.requests.lock().clear();
    }
}

async fn respond(reply: Reply) -> Response<Full<Bytes>> {
    let response = Response::builder();
    let (response, body) = match reply {
        Reply::Body(body) => (response, body),
        Reply::Status(status) => (response.status(status), "Incorrect API key: s3cret".into()),
        Reply::Redirect(to) => (response.status(302).header("location", to), Bytes::new()),
        Reply::Hang => std::future::pending().await,
    };
    response.body(body.into()).unwrap()
}

//! When tokens are renewed, against a server on loopback and a paused clock.

use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::join_all;
use http::header::AUTHORIZATION;
use http::{Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::time::advance;
use tokio_util::task::TaskTracker;

use super::clients::Clients;
use crate::config::{Credentials, HttpEndpoint, OAuth, OAuthGrant};
use crate::net::{Error, ErrorKind};
use crate::oauth::token;
use crate::store::{Login, Logins, Sealer, Tokens, Zone};
use crate::wire::Rope;

const SECOND: Duration = Duration::from_secs(1);

/// An upstream that answers with the token that it was sent, and its token endpoint, whose tokens last 100 s.
#[derive(Default)]
struct Server {
    /// The form of each request for a token.
    grants: Vec<String>,
    /// The OAuth error that the token endpoint answers with.
    refusal: Option<&'static str>,
    /// The upstream rejects tokens up to this number.
    revoked: usize,
}

struct Fixture {
    server: Arc<Mutex<Server>>,
    origin: String,
    clients: Clients,
    logins: Logins,
    _folder: tempfile::TempDir,
    _stops_the_clock: mpsc::Sender<()>,
}

async fn answer(
    server: Arc<Mutex<Server>>,
    request: Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let form = String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap();
    let mut server = server.lock();
    let (status, body) = if head.uri.path() == "/token" {
        server.grants.push(form);
        let number = server.grants.len().to_string();
        let granted =
            json!({ "access_token": number, "refresh_token": format!("r{number}"), "expires_in": 100 });
        server.refusal.map_or((200, granted.to_string()), |code| (400, json!({ "error": code }).to_string()))
    } else {
        let token =
            head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().unwrap()[7..].parse().ok());
        token
            .filter(|&token: &usize| token > server.revoked)
            .map_or((401, String::new()), |token| (200, token.to_string()))
    };
    Ok(Response::builder().status(status).body(body).unwrap())
}

impl Fixture {
    async fn start(grant: OAuthGrant) -> Self {
        // A paused clock would jump to the next timeout while a socket is awaited, but not while a blocking task runs.
        let (_stops_the_clock, dropped) = mpsc::channel();
        tokio::task::spawn_blocking(move || dropped.recv());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (origin, server) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let shared = Arc::clone(&server);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = Arc::clone(&shared);
                let service = service_fn(move |request| answer(Arc::clone(&shared), request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        let token_url = format!("{origin}/token").parse().ok();
        let oauth = OAuth { grant, list_with: grant, token_url, ..OAuth::default() };
        let endpoint = HttpEndpoint {
            credentials: Box::new(Credentials { oauth: Some(oauth), ..Credentials::default() }),
            url: origin.parse().unwrap(),
            other_urls: Vec::new(),
            headers: Default::default(),
            ca_file: None,
        };
        let _folder = tempfile::tempdir().unwrap();
        let logins = Logins::in_folder(_folder.path(), Arc::new(Sealer::ephemeral().unwrap()));
        let clients = Clients::new("up", &endpoint, &logins, false, &TaskTracker::new()).unwrap();
        Self { server, origin, clients, logins, _folder, _stops_the_clock }
    }

    /// Stores a login with the token 99, which lasts for 100 s and was issued `age` seconds ago.
    async fn log_in(&self, age: u64) {
        let issued = token::now() - age * 1000;
        let login = Login {
            revocation_url: None,
            was_refused: false,
            issuer: self.origin.clone(),
            url: self.origin.clone(),
            resource: String::new(),
            token_url: format!("{}/token", self.origin),
            zone: Zone::Local,
            client_id: "client".into(),
            client_secret: None,
            secret_in_body: false,
            scopes: Vec::new(),
            tokens: Tokens {
                access: "99".into(),
                refresh: Some("r99".into()),
                issued,
                expires: Some(issued + 100_000),
            },
        };
        self.logins.lock("up").await.unwrap().put(login).await.unwrap();
    }

    /// The token that a request was served with.
    async fn call(&self) -> Result<usize, Error> {
        let client = &self.clients.own;
        let target = client.http.target("").unwrap();
        let mut response =
            client.send(Method::GET, &target, &|| (client.http.headers(), Rope::default())).await?;
        Ok(serde_json::from_slice(&response.collect(100).await?).unwrap())
    }

    async fn ten_calls(&self) -> Vec<usize> {
        join_all((0..10).map(|_| self.call())).await.into_iter().map(Result::unwrap).collect()
    }

    fn grants(&self) -> usize {
        self.server.lock().grants.len()
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_once_for_all_calls_a_little_before_it_expires() {
    let fixture = Fixture::start(OAuthGrant::ClientCredentials).await;
    assert_eq!(fixture.ten_calls().await, [1; 10]);
    advance(75 * SECOND).await;
    assert_eq!(fixture.ten_calls().await, [1; 10]);
    advance(16 * SECOND).await;
    assert_eq!((fixture.ten_calls().await, fixture.grants()), (vec![2; 10], 2));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_token_is_replaced_and_the_request_is_repeated() {
    let fixture = Fixture::start(OAuthGrant::ClientCredentials).await;
    assert_eq!(fixture.call().await.unwrap(), 1);
    fixture.server.lock().revoked = 1;
    assert_eq!((fixture.ten_calls().await, fixture.grants()), (vec![2; 10], 2));
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_rejects_a_new_token_too_causes_no_renewal_for_30_seconds() {
    let fixture = Fixture::start(OAuthGrant::ClientCredentials).await;
    fixture.server.lock().revoked = 2;
    for wait in [Duration::ZERO, 29 * SECOND] {
        advance(wait).await;
        assert_eq!(fixture.call().await.unwrap_err().kind, ErrorKind::Status(StatusCode::UNAUTHORIZED));
        assert_eq!(fixture.grants(), 2);
    }
    advance(SECOND).await;
    assert_eq!(fixture.call().await.unwrap(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_by_the_token_endpoint_is_believed_for_a_second() {
    let fixture = Fixture::start(OAuthGrant::ClientCredentials).await;
    fixture.server.lock().refusal = Some("invalid_client");
    assert!(fixture.call().await.unwrap_err().detail.contains("invalid_client"));
    fixture.server.lock().refusal = None;
    assert!(fixture.call().await.is_err());
    advance(SECOND).await;
    assert_eq!(fixture.call().await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_login_that_is_due_is_refreshed_once_and_its_new_refresh_token_is_stored() {
    let fixture = Fixture::start(OAuthGrant::Login).await;
    fixture.log_in(0).await;
    assert_eq!((fixture.call().await.unwrap(), fixture.grants()), (99, 0));
    fixture.log_in(91).await;
    advance(SECOND).await;
    assert_eq!(fixture.ten_calls().await, [1; 10]);
    assert_eq!(fixture.server.lock().grants, ["grant_type=refresh_token&refresh_token=r99&client_id=client"]);
    assert_eq!(fixture.logins.read("up").await.unwrap()[0].tokens.refresh.as_deref(), Some("r1"));
}

#[tokio::test(start_paused = true)]
async fn an_expired_login_that_cannot_be_refreshed_asks_for_a_new_one() {
    let fixture = Fixture::start(OAuthGrant::Login).await;
    fixture.log_in(101).await;
    fixture.server.lock().refusal = Some("invalid_grant");
    for _ in 0..2 {
        let detail = fixture.call().await.unwrap_err().detail;
        assert!(detail.contains("needs a new login") && detail.contains("toolcrib login up"), "{detail}");
        advance(SECOND).await;
    }
    assert_eq!(fixture.grants(), 1, "a spent refresh token was sent again");
}

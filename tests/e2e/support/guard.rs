//! An OAuth server, and in front of a mock a door that takes only its tokens. Refresh tokens work once.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use http::{Request, request::Parts};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::{TcpListener, TcpStream};

use super::{Mock, Value, json};

type Response = http::Response<Either<Full<Bytes>, Incoming>>;
type Form = HashMap<String, String>;

pub struct Guard {
    pub address: SocketAddr,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
pub struct Ledger {
    /// Each valid access token, with its scope.
    pub tokens: HashMap<String, String>,
    /// Each with whom it is for, and its scope.
    pub refresh_tokens: HashMap<String, (String, String)>,
    /// Each request for a token.
    pub grants: Vec<Form>,
    /// In seconds.
    pub lifetime: Option<u64>,
    /// A scope that the door demands.
    pub demands: String,
    /// Whether the door lets in requests with no token.
    pub is_ajar: bool,
    /// Requests that the door turned away.
    pub refused: usize,
    /// Where the token endpoint redirects to.
    pub moved_to: Option<String>,
    /// Every header that the OAuth endpoints were sent.
    pub headers: String,
    /// By path, in place of what is usually there.
    pub documents: HashMap<String, Value>,
    /// Who signs in next, if that is not `user`.
    pub person: Option<String>,
    /// What the door itself lists to some people.
    pub own_tools: HashMap<String, Vec<Value>>,
    pub registrations: usize,
    /// Each token that it was asked to revoke.
    pub revoked: Vec<String>,
    pub ignores_revocation: bool,
    /// Whether the door answers a valid token with a plain 403.
    pub forbids: bool,
    authorization: Form,
}

impl Guard {
    pub async fn before(mock: &Mock) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let guard = Self { address: listener.local_addr().unwrap(), ledger: Arc::default() };
        let (ledger, url, behind) = (guard.ledger.clone(), guard.url(), mock.address);
        let service =
            hyper::service::service_fn(move |request| route(ledger.clone(), url.clone(), behind, request));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        guard
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Puts the upstream `up` behind the door. `more` goes on in its table.
    pub fn config(&self, more: &str) -> String {
        format!("[upstreams.up]\nurl = '{}/mcp'\n{more}\n", self.url())
    }

    /// The same, as a client that the server knows.
    pub fn client_config(&self, grant: &str) -> String {
        let client = "client_id = 'gateway', client_secret = 'hush hush'";
        self.config(&format!("oauth = {{ grant = '{grant}', issuer = '{}', {client} }}", self.url()))
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// The requests for a token whose grant type ends like this.
    pub fn grants(&self, kind: &str) -> Vec<Form> {
        self.ledger().grants.iter().filter(|form| form["grant_type"].ends_with(kind)).cloned().collect()
    }
}

async fn route(
    ledger: Arc<Mutex<Ledger>>,
    url: String,
    behind: SocketAddr,
    request: Request<Incoming>,
) -> hyper::Result<Response> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    if let Some(response) = ledger.lock().answer(&url, &head, &body) {
        return Ok(response);
    }
    let stream = TokioIo::new(TcpStream::connect(behind).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(Request::from_parts(head, Full::new(body))).await?.map(Either::Right))
}

impl Ledger {
    /// `None` lets the request through.
    fn answer(&mut self, url: &str, head: &Parts, body: &[u8]) -> Option<Response> {
        let credential = head.headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let document = match head.uri.path() {
            path if self.documents.contains_key(path) => self.documents[path].clone(),
            "/mcp" | "/messages" => return self.door(credential).or_else(|| self.own_list(credential, body)),
            "/.well-known/oauth-protected-resource/mcp" => {
                json!({"resource": format!("{url}/mcp"), "authorization_servers": [url], "scopes_supported": ["read"]})
            }
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "registration_endpoint": format!("{url}/register"),
                "revocation_endpoint": format!("{url}/revoke"),
                "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                self.registrations += 1;
                json!({"client_id": "gateway", "client_secret": "hush hush"})
            }
            "/revoke" => {
                let token = form_urlencoded::parse(body).find(|(name, _)| name == "token")?.1.into_owned();
                self.tokens.retain(|known, _| self.ignores_revocation || *known != token);
                self.revoked.push(token);
                json!({})
            }
            "/authorize" => {
                self.authorization =
                    form_urlencoded::parse(head.uri.query()?.as_bytes()).into_owned().collect();
                let (back, state) = (&self.authorization["redirect_uri"], &self.authorization["state"]);
                return Some(page(
                    302,
                    ("location", &format!("{back}?code=granted&state={state}")),
                    Value::Null,
                ));
            }
            "/token" if let Some(place) = &self.moved_to => {
                return Some(page(307, ("location", place), Value::Null));
            }
            "/token" if credential == format!("Basic {}", BASE64_STANDARD.encode("gateway:hush+hush")) => {
                self.grant(form_urlencoded::parse(body).into_owned().collect())
            }
            _ => json!({"error": "invalid_client"}),
        };
        self.headers += &format!("{:?}", head.headers);
        let status = if document["error"].is_null() { 200 } else { 400 };
        Some(page(status, ("content-type", "application/json"), document))
    }

    fn door(&mut self, credential: &str) -> Option<Response> {
        let (status, challenge) =
            match credential.strip_prefix("Bearer ").and_then(|token| self.tokens.get(token)) {
                Some(_) if self.forbids => (403, "Bearer".to_owned()),
                Some(scope) if scope.contains(&self.demands) => return None,
                Some(_) => (403, format!(r#"Bearer error="insufficient_scope", scope="{}""#, self.demands)),
                None if self.is_ajar && credential.is_empty() => return None,
                None => (401, "Bearer".to_owned()),
            };
        self.refused += 1;
        Some(page(status, ("www-authenticate", &challenge), Value::Null))
    }

    fn own_list(&self, credential: &str, body: &[u8]) -> Option<Response> {
        let tools = self.own_tools.get(credential.strip_prefix("Bearer ")?.split('-').next()?)?;
        let request = serde_json::from_slice::<Value>(body).ok().filter(|it| it["method"] == "tools/list")?;
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": {"tools": tools}});
        Some(page(200, ("content-type", "application/json"), reply))
    }

    /// An access token starts with the name of whom it is for.
    fn grant(&mut self, form: Form) -> Value {
        self.grants.push(form.clone());
        let granted = match form["grant_type"].as_str() {
            "authorization_code" => {
                let proof = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                let person = self.person.clone().unwrap_or("user".into());
                (proof == self.authorization["code_challenge"])
                    .then(|| (person, self.authorization["scope"].clone()))
            }
            "refresh_token" => self.refresh_tokens.remove(&form["refresh_token"]),
            "client_credentials" => Some(("gateway".to_owned(), String::new())),
            _ => {
                let claims = BASE64_URL_SAFE_NO_PAD.decode(form["subject_token"].split('.').nth(1).unwrap());
                let claims: Value = serde_json::from_slice(&claims.unwrap()).unwrap();
                claims["sub"]
                    .as_str()
                    .filter(|name| *name != "stranger")
                    .map(|name| (name.into(), String::new()))
            }
        };
        let Some((name, scope)) = granted else { return json!({"error": "invalid_grant"}) };
        let (access, refresh) =
            (format!("{name}-access-{}", self.grants.len()), format!("refresh-{}", self.grants.len()));
        self.tokens.insert(access.clone(), scope.clone());
        self.refresh_tokens.insert(refresh.clone(), (name, scope));
        json!({"access_token": access, "token_type": "bearer", "refresh_token": refresh, "expires_in": self.lifetime})
    }
}

fn page(status: u16, (name, value): (&str, &str), body: Value) -> Response {
    let body = Either::Left(body.to_string().into());
    http::Response::builder().status(status).header(name, value).body(body).unwrap()
}

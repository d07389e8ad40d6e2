//! An OpenID provider that signs in whoever it is told to. It also hosts clients' documents.
//!
//! Its access tokens are opaque, only its userinfo has groups, and it honours only a person's newest refresh token.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use jsonwebtoken::{Algorithm, Header};
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use toolcrib::oauth::code_challenge;

use crate::support::issuer::Issuer;
use crate::support::*;

type Fields = HashMap<String, String>;

pub struct Provider {
    pub url: String,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<()>,
}

pub struct State {
    url: String,
    signer: Issuer,
    /// Who is at the browser.
    pub user: String,
    pub groups: Value,
    pub is_down: bool,
    /// The error with which it answers every refresh. A description may follow a colon.
    pub refresh_error: Option<&'static str>,
    /// While it is held, the next request for userinfo waits.
    pub userinfo_gate: Option<Arc<tokio::sync::Mutex<()>>>,
    /// While it is held, the token endpoint does its work and holds its answer back.
    pub token_gate: Arc<tokio::sync::Mutex<()>>,
    pub gives_refresh_tokens: bool,
    pub renews_id_tokens: bool,
    /// Merged into each ID token.
    pub id_claims: Value,
    /// The newest one of each person.
    pub refresh_tokens: Fields,
    pub refreshes: usize,
    /// The queries of the authorization requests. A code is a place in this list.
    pub visits: Vec<Fields>,
    pub redeemed: usize,
    /// By path. A string stands for a redirect.
    pub documents: HashMap<String, Value>,
    pub document_reads: usize,
}

impl Provider {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State {
            url: url.clone(),
            signer: Issuer::start().await,
            user: "alice".to_owned(),
            groups: json!(["staff"]),
            is_down: false,
            refresh_error: None,
            userinfo_gate: None,
            token_gate: Arc::default(),
            gives_refresh_tokens: true,
            renews_id_tokens: true,
            id_claims: json!({}),
            refresh_tokens: Fields::new(),
            refreshes: 0,
            visits: Vec::new(),
            redeemed: 0,
            documents: HashMap::new(),
            document_reads: 0,
        }));
        let shared = state.clone();
        let service = hyper::service::service_fn(move |request: Request<hyper::body::Incoming>| {
            let (state, (head, body)) = (shared.clone(), request.into_parts());
            async move {
                let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
                let gate = state.lock().userinfo_gate.take_if(|_| request.uri().path() == "/userinfo");
                if let Some(gate) = gate {
                    drop(gate.lock().await);
                }
                let (status, document) = state.lock().answer(&request);
                if request.uri().path() == "/token" {
                    let gate = state.lock().token_gate.clone();
                    drop(gate.lock().await);
                }
                let response = match document.as_str() {
                    Some(location) => Response::builder().status(302).header("location", location),
                    None => Response::builder().status(status),
                };
                let is_volatile = request.uri().path().starts_with("/volatile");
                let response =
                    if is_volatile { response.header("cache-control", "max-age=0") } else { response };
                Ok::<_, Infallible>(response.body(Full::<Bytes>::from(document.to_string())).unwrap())
            }
        });
        let task = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let http = hyper::server::conn::http1::Builder::new();
                tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
            }
        });
        Self { url, state, _task: AbortOnDropHandle::new(task) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The group `staff` may use everything. `more` are the table's last lines.
    pub fn config(&self, more: &str) -> String {
        format!(
            "roles.all.allow = ['*']\n[auth.login]\nissuer = '{}'\nclient_id = 'crib'\nclient_secret = 'hush'\n\
             roles_claim = 'groups'\nclaim_roles.staff = ['all']\n{more}\n",
            self.url
        )
    }

    /// The key set that fits [`State::sign`].
    pub fn keys_url(&self) -> String {
        format!("{}/keys", self.state().signer.url)
    }
}

impl State {
    /// A JWT of this provider for `alice`. A null in `changes` removes a claim.
    pub fn sign(&self, typ: &str, changes: Value) -> String {
        let claims = self.signer.claims(merged(json!({"iss": self.url, "roles": null}), changes));
        let (id, key) = self.signer.state.lock().keys[0].clone();
        let header = Header { kid: Some(id), typ: Some(typ.to_owned()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, &claims, &key).unwrap()
    }

    fn answer(&mut self, request: &Request<Bytes>) -> (u16, Value) {
        let fields = |text: &[u8]| form_urlencoded::parse(text).into_owned().collect::<Fields>();
        let authorization =
            request.headers().get("authorization").map_or("", |value| value.to_str().unwrap());
        let url = self.url.clone();
        let document = match request.uri().path() {
            _ if self.is_down => return (503, json!({})),
            "/.well-known/openid-configuration" => json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "userinfo_endpoint": format!("{url}/userinfo"),
                "jwks_uri": format!("{}/keys", self.signer.url),
                "scopes_supported": ["openid", "email", "groups", "admin"],
                "authorization_response_iss_parameter_supported": true,
            }),
            "/authorize" => {
                let query = fields(request.uri().query().unwrap().as_bytes());
                let answer =
                    [("code", &self.visits.len().to_string()), ("state", &query["state"]), ("iss", &url)];
                let back = url::Url::parse_with_params(&query["redirect_uri"], answer).unwrap();
                self.visits.push(query);
                json!(back.as_str())
            }
            "/token" if authorization != "Basic Y3JpYjpodXNo" => {
                return (401, json!({"error": "invalid_client"}));
            }
            "/token" => return self.token(&fields(request.body())),
            "/userinfo" => {
                let claims = json!({"sub": authorization.strip_prefix("Bearer opaque-").unwrap()});
                if self.groups.is_null() { claims } else { merged(claims, json!({"groups": self.groups})) }
            }
            path => {
                self.document_reads += usize::from(!path.contains("well-known"));
                return self.documents.get(path).map_or((404, json!({})), |document| (200, document.clone()));
            }
        };
        (200, document)
    }

    fn token(&mut self, form: &Fields) -> (u16, Value) {
        let (user, nonce) = if let Some(code) = form.get("code") {
            if code.len() > 9 {
                return (400, json!({"error": "invalid_grant"}));
            }
            self.redeemed += 1;
            let visit = &self.visits[code.parse::<usize>().unwrap()];
            assert_eq!(visit["code_challenge"], code_challenge(&form["code_verifier"]));
            assert_eq!(visit["redirect_uri"], form["redirect_uri"]);
            (self.user.clone(), Some(visit["nonce"].clone()))
        } else {
            self.refreshes += 1;
            if let Some(error) = self.refresh_error {
                let (error, description) = error.split_once(':').unwrap_or((error, ""));
                return (400, json!({"error": error, "error_description": description}));
            }
            match self.refresh_tokens.iter().find(|(_, token)| **token == form["refresh_token"]) {
                Some((user, _)) => (user.clone(), None),
                None => return (400, json!({"error": "invalid_grant"})),
            }
        };
        let mut tokens = json!({"access_token": format!("opaque-{user}"), "token_type": "bearer"});
        if nonce.is_some() || self.renews_id_tokens {
            let claims =
                json!({"sub": user, "aud": "crib", "nonce": nonce, "email": format!("{user}@example.com")});
            tokens["id_token"] = json!(self.sign("JWT", merged(claims, self.id_claims.clone())));
        }
        if self.gives_refresh_tokens {
            let token = format!("provider-secret-{}", fastrand::u64(..));
            tokens["refresh_token"] = json!(token);
            self.refresh_tokens.insert(user, token);
        }
        (200, tokens)
    }
}

pub fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

//! TLS on the listener, and client certificates.

use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SanType,
};
use rustls::pki_types::PrivateKeyDer;
use tokio::net::TcpStream;

use crate::support::*;

const FILES: &str =
    "server.tls = { cert_file = 'cert.pem', key_file = 'key.pem', client_ca_file = 'clients.pem' }\n";

struct Authority(CertifiedIssuer<'static, KeyPair>);

type Leaf = (Certificate, KeyPair);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str, until_year: i32) -> Leaf {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        let kind = if name.contains("://") { SanType::URI } else { SanType::DnsName };
        params.subject_alt_names = vec![kind(name.try_into().unwrap())];
        params.not_after = rcgen::date_time_ymd(until_year, 1, 1);
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    /// Writes the gateway's files, as an editor on Windows would.
    fn install(&self, setup: &Setup) -> Setup {
        let (certificate, key) = self.issue("localhost", 2999);
        let files = [
            ("cert.pem", certificate.pem()),
            ("key.pem", key.serialize_pem()),
            ("clients.pem", self.0.pem()),
        ];
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        files.iter().fold(setup.clone(), |setup, (name, text)| setup.file(name, &saved(text)))
    }

    /// Calls a tool over HTTP/2, trusting this authority alone. Gives the status and the result's text.
    async fn call(
        &self,
        gateway: &Gateway,
        leaf: Option<&Leaf>,
        key: Option<&str>,
        tool: &str,
    ) -> Result<String> {
        let message = gateway.client(Legacy).message("tools/call", json!({"name": tool}));
        let mut request = http::Request::post(&gateway.url);
        if let Some(key) = key {
            request = request.header("x-api-key", key);
        }
        let (status, body) = self.send(gateway, leaf, request.body(message.to_string().into())?).await?;
        let reply: Value = serde_json::from_str(&body)?;
        Ok(format!("{status} {}", reply["result"]["content"][0]["text"].as_str().unwrap_or("refused")))
    }

    async fn send(
        &self,
        gateway: &Gateway,
        leaf: Option<&Leaf>,
        request: http::Request<Full<bytes::Bytes>>,
    ) -> Result<(u16, String)> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(self.0.der().clone())?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.with_root_certificates(roots);
        let mut config = match leaf {
            Some((certificate, key)) => builder.with_client_auth_cert(
                vec![certificate.der().clone()],
                PrivateKeyDer::Pkcs8(key.serialize_der().into()),
            )?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        let address = gateway.url.split('/').nth(2).unwrap();
        let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
        let stream = connector.connect("localhost".try_into()?, TcpStream::connect(address).await?).await?;
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) = within("an answer", sender.send_request(request)).await?.into_parts();
        Ok((head.status.as_u16(), String::from_utf8(body.collect().await?.to_bytes().into())?))
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_and_a_broken_one_is_not() {
    let (old, new, mock) = (Authority::new("old"), Authority::new("new"), Mock::start("up", ModernJson));
    let setup = old.install(&Setup::new(&[&mock], FILES));
    let gateway = setup.serve().await;
    assert_has(&gateway.log(), r#""url":"https://127.0.0.1:"#);
    let echo = async |authority: &Authority| authority.call(&gateway, None, None, "up__echo").await.ok();
    assert_eq!((echo(&old).await.as_deref(), echo(&new).await), (Some("200 echo"), None));

    setup.clone().file("key.pem", &KeyPair::generate().unwrap().serialize_pem());
    gateway.until_logged("cannot be used with cert_file").await;
    assert_eq!(echo(&old).await.unwrap(), "200 echo");
    for command in ["check", "serve"] {
        let output = setup.run(&[command]).await;
        assert!(!output.success);
        assert_has(&output.all, "server.tls.key_file");
    }

    new.install(&setup);
    until("the new certificate", async || echo(&new).await.is_some()).await;
    assert_eq!(echo(&old).await, None);
}

#[tokio::test]
async fn a_client_certificate_is_a_caller_with_the_roles_of_its_name() {
    let (ours, theirs, mock) =
        (Authority::new("ours"), Authority::new("theirs"), Mock::start("up", LegacySse));
    let rules = "auth.certificates.agents = { san = 'spiffe://example.org/agents/*', roles = ['counter'] }
        auth.certificates.alice = { san = 'alice', roles = ['all'] }
        roles.counter.allow = ['up__count']";
    let gateway = ours.install(&Setup::new(&[&mock], &(two_callers() + FILES + rules))).serve().await;
    let agent = |name| ours.issue(&format!("spiffe://example.org/agents/{name}"), 2999);
    for (leaf, key, tool, expected) in [
        (Some(agent("a")), None, "up__count", "200 1"),
        (Some(agent("b")), None, "up__count", "200 1"),
        (Some(agent("a")), None, "up__count", "200 2"),
        (Some(agent("a")), None, "up__echo", "200 refused"),
        (Some(ours.issue("alice", 2999)), None, "up__count", "200 1"),
        (None, Some("key-of-alice"), "up__count", "200 1"),
        (Some(agent("a")), Some("key-of-alice"), "up__echo", "200 echo"),
        (Some(agent("a")), Some("wrong"), "up__count", "401 refused"),
        (Some(ours.issue("unlisted", 2999)), None, "up__count", "401 refused"),
        (None, None, "up__count", "401 refused"),
    ] {
        assert_eq!(ours.call(&gateway, leaf.as_ref(), key, tool).await.unwrap(), expected);
    }
    for leaf in [theirs.issue("alice", 2999), ours.issue("alice", 2001)] {
        assert!(ours.call(&gateway, Some(&leaf), None, "up__echo").await.is_err());
    }
}

#[tokio::test]
async fn a_client_certificate_signs_a_browser_in_unless_it_is_unlisted_or_blocked() {
    let (ours, mock) = (Authority::new("ours"), Mock::start("up", ModernJson));
    let rules =
        "auth.certificates.staff = { san = '*.staff', roles = [] }\nauth.blocked = ['cert:bob.staff']";
    let gateway = ours.install(&Setup::new(&[&mock], &format!("{FILES}{rules}"))).serve().await;
    for (name, shown) in [
        (Some("alice.staff"), "<bdi>alice.staff</bdi>"),
        (Some("bob.staff"), "You cannot sign in here"),
        (Some("unlisted"), "You cannot sign in here"),
        (None, "You cannot sign in here"),
    ] {
        let request = http::Request::get(gateway.url.replace("/mcp", "/sign-in")).body(Full::default());
        let leaf = name.map(|name| ours.issue(name, 2999));
        let (_, page) = ours.send(&gateway, leaf.as_ref(), request.unwrap()).await.unwrap();
        assert_has(&page, shown);
        assert_lacks(&page, "Sign out");
    }
}

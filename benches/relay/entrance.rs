//! How a client gets in: with a key or a JWT, in the clear or over TLS.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rcgen::{CertifiedKey, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::client::KEY;
use crate::settings;

const ISSUER: &str = "https://id.example.com/realms/benchmark";
const AUDIENCE: &str = "https://mcp.example.com/mcp";

static SERVER: LazyLock<CertifiedKey<KeyPair>> = LazyLock::new(|| {
    rcgen::generate_simple_self_signed(["localhost", "127.0.0.1"].map(String::from)).expect("a certificate")
});

static SIGNER: LazyLock<EncodingKey> = LazyLock::new(|| {
    EncodingKey::from_ec_der(
        &KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key").serialize_der(),
    )
});

#[derive(Clone, Copy, PartialEq)]
pub enum Entrance {
    Key,
    /// With the key of one of the callers that [`settings::add_callers`] adds.
    Caller(usize),
    Jwt,
    Tls,
}

impl Entrance {
    pub fn credential(self) -> Result<String> {
        match self {
            Self::Key | Self::Tls => return Ok(KEY.to_owned()),
            Self::Caller(number) => return Ok(settings::caller(number)),
            Self::Jwt => {}
        }
        // The groups bring it to about a kilobyte, as a real provider's is.
        let groups = (0..20).map(|number| format!("department-group-{number}"));
        let groups: Vec<_> = groups.chain(["agent".to_owned(), "careful".to_owned()]).collect();
        let expiry = jsonwebtoken::get_current_timestamp() + 86_400;
        let claims = json!({"iss": ISSUER, "aud": AUDIENCE, "sub": "bench", "exp": expiry, "groups": groups});
        Ok(jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &SIGNER)?)
    }

    /// What it lays over the gateway's usual settings, by table and key.
    pub async fn settings(self) -> Result<Vec<(&'static str, &'static str, Value)>> {
        Ok(match self {
            Self::Key | Self::Caller(_) => Vec::new(),
            Self::Tls => vec![("server", "tls", json!({"cert_file": "cert.pem", "key_file": "key.pem"}))],
            Self::Jwt => {
                let keys = publish_keys().await?;
                let jwt = json!({"issuer": ISSUER, "audience": AUDIENCE, "jwks_url": keys, "roles_claim": "groups"});
                vec![
                    ("auth", "jwt", jwt),
                    ("roles", "careful", json!({"deny": ["*purge_everything*"]})),
                    ("limits", "each-tool", json!({"per": ["caller", "tool"], "rate": "10000000/s"})),
                ]
            }
        })
    }
}

pub fn write_certificate(folder: &Path) -> Result<()> {
    std::fs::write(folder.join("cert.pem"), SERVER.cert.pem())?;
    Ok(std::fs::write(folder.join("key.pem"), SERVER.signing_key.serialize_pem())?)
}

/// Has one cipher of TLS 1.3, so that the gateway and nginx do the same work.
fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.cipher_suites = vec![rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256];
    Arc::new(provider)
}

/// TLS for an upstream that offers these protocols.
pub fn acceptor(protocols: &[&str]) -> Result<TlsAcceptor> {
    let key = PrivateKeyDer::Pkcs8(SERVER.signing_key.serialize_der().into());
    let mut config = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(vec![SERVER.cert.der().clone()], key)?;
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Ok(Arc::new(config).into())
}

pub async fn secure(stream: TcpStream) -> Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(SERVER.cert.der().clone())?;
    let config = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, stream).await?)
}

/// Serves the signer's public key for the rest of the run, and gives its URL.
async fn publish_keys() -> Result<String> {
    let keys = Bytes::from(json!({"keys": [Jwk::from_encoding_key(&SIGNER, Algorithm::ES256)?]}).to_string());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/keys", listener.local_addr()?);
    tokio::spawn(async move {
        let answer = |_| std::future::ready(anyhow::Ok(http::Response::new(Full::new(keys.clone()))));
        while let Ok((stream, _)) = listener.accept().await {
            let http = hyper::server::conn::http1::Builder::new();
            drop(http.serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer)).await);
        }
    });
    Ok(url)
}

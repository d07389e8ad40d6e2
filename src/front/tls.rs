//! TLS on the listener, with certificates that are read again when their files change.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::{StreamExt, stream};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::stalled::Socket;
use crate::access::ClientCertificate;
use crate::config;
use crate::poll::poll;

/// Comparing contents also sees a swapped link, which is how Kubernetes renews a secret.
const POLL: Duration = Duration::from_secs(1);

pub struct Tls {
    settings: config::Tls,
    current: ArcSwap<ServerConfig>,
    first: Files,
}

#[derive(Clone, PartialEq)]
struct Files {
    chain: String,
    key: String,
    client_roots: Option<String>,
}

impl Tls {
    pub fn load(settings: &config::Tls) -> Result<Self, String> {
        let first = Files::read(settings)?;
        Ok(Self { settings: settings.clone(), current: ArcSwap::from_pointee(first.build()?), first })
    }

    pub async fn accept(
        &self,
        tcp: Socket,
    ) -> io::Result<(TlsStream<Socket>, Option<Arc<ClientCertificate>>)> {
        let stream = TlsAcceptor::from(self.current.load_full()).accept(tcp).await?;
        let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let certificate = leaf.map(|der| ClientCertificate::parse(der).map(Arc::new)).transpose();
        Ok((stream, certificate.map_err(|error| io::Error::other(error.to_string()))?))
    }

    /// Never returns. Files that cannot be used, as in the middle of a renewal, leave the old ones in force.
    pub async fn follow(self: Arc<Self>) {
        let (settings, mut seen) = (self.settings.clone(), Ok(self.first.clone()));
        let mut changes = poll(POLL, stream::pending::<()>(), move |_| {
            let before = std::mem::replace(&mut seen, Files::read(&settings));
            (seen != before).then(|| seen.clone())
        });
        while let Some(now) = changes.next().await {
            match now.and_then(|files| files.build()) {
                Ok(renewed) => {
                    self.current.store(Arc::new(renewed));
                    tracing::info!("reloaded the TLS files");
                }
                Err(error) => tracing::warn!(error, "keeping the old TLS files"),
            }
        }
    }
}

impl Files {
    fn read(settings: &config::Tls) -> Result<Self, String> {
        let read = |key: &str, path: &Path| {
            config::read_text(path)
                .map_err(|error| fault(key, format!("cannot read {}: {error}", path.display())))
        };
        Ok(Self {
            chain: read("cert_file", &settings.cert_file)?,
            key: read("key_file", &settings.key_file)?,
            client_roots: settings
                .client_ca_file
                .as_ref()
                .map(|path| read("client_ca_file", path))
                .transpose()?,
        })
    }

    fn build(&self) -> Result<ServerConfig, String> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let clients = match &self.client_roots {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates("client_ca_file", pem)?);
                // A client with no certificate may still have a key or a token.
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                    .allow_unauthenticated()
                    .build()
                    .map_err(|error| fault("client_ca_file", error))?
            }
        };
        let chain = certificates("cert_file", &self.chain)?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| fault("key_file", "expected a PEM private key with no password"))?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_client_cert_verifier(clients).with_single_cert(chain, key))
            .map_err(|error| fault("key_file", format!("cannot be used with cert_file: {error}")))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

fn certificates(key: &str, pem: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| fault(key, "expected PEM certificates"))
}

fn fault(key: &str, why: impl std::fmt::Display) -> String {
    format!("server.tls.{key}: {why}")
}

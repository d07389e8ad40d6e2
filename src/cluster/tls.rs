//! TLS 1.3 between replicas, with no certificates: each side proves that it has a key made from a cluster secret.

use std::sync::Arc;

use aws_lc_rs::signature::Ed25519KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs as crypto, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error};
use rustls::{ServerConfig, SignatureScheme};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::store::Sealer;

pub(super) struct Tls {
    pub acceptor: TlsAcceptor,
    pub connector: TlsConnector,
    pub known: Arc<Known>,
}

/// The public key of each secret.
#[derive(Debug)]
pub(super) struct Known {
    pub keys: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Tls {
    pub fn new(sealer: &Sealer) -> Result<Self, Error> {
        let keys: Option<Vec<_>> = sealer.derive("replicas").iter().map(|seed| key(seed.as_ref())).collect();
        let keys = keys.unwrap_or_default();
        let own = keys.first().ok_or_else(|| Error::General("the secret gives no key".into()))?;
        let provider = Arc::new(crypto::default_provider());
        let known = Arc::new(Known {
            keys: keys.iter().flat_map(|key| key.cert.clone()).collect(),
            algorithms: provider.signature_verification_algorithms,
        });
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(known.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own.clone())));
        server.send_tls13_tickets = 0;
        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(known.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(own.clone())));
        client.resumption = Resumption::disabled();
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into(), known })
    }
}

fn key(seed: &[u8]) -> Option<Arc<CertifiedKey>> {
    let private = Ed25519KeyPair::from_seed_unchecked(seed).ok()?.to_pkcs8v1().ok()?;
    let key = crypto::sign::any_eddsa_type(&private.as_ref().into()).ok()?;
    let public = key.public_key()?.to_vec();
    Some(Arc::new(CertifiedKey::new(vec![public.into()], key)))
}

impl Known {
    fn check(&self, key: &CertificateDer<'_>) -> Result<(), Error> {
        if self.keys.iter().any(|known| **known == **key) {
            Ok(())
        } else {
            Err(CertificateError::UnknownIssuer.into())
        }
    }
}

/// rustls has one trait for each side, and they share these methods.
macro_rules! by_raw_key {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(CertificateError::BadSignature.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Known {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(key).map(|()| ServerCertVerified::assertion())
    }

    by_raw_key!();
}

impl ClientCertVerifier for Known {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(key).map(|()| ClientCertVerified::assertion())
    }

    by_raw_key!();
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shake(client: &[&str], server: &[&str]) -> bool {
        let tls = |secrets: &[&str]| Tls::new(&Sealer::new(secrets.iter().map(|s| s.as_bytes()))).unwrap();
        let (near, far) = tokio::io::duplex(1 << 16);
        let name = ServerName::try_from("replica").unwrap();
        let (near, far) =
            tokio::join!(tls(client).connector.connect(name, near), tls(server).acceptor.accept(far));
        near.is_ok() && far.is_ok()
    }

    #[tokio::test]
    async fn each_side_must_show_a_secret_that_the_other_accepts() {
        assert!(shake(&["old"], &["old"]).await);
        assert!(shake(&["old", "new"], &["new", "old"]).await);
        assert!(!shake(&["stranger", "old"], &["old"]).await);
        assert!(!shake(&["old"], &["stranger", "old"]).await);
    }
}

//! The signed assertion of `private_key_jwt` (RFC 7523).

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

use super::pkce::random_text;

const LIFETIME_SECONDS: u64 = 300;

pub enum SigningKey {
    Es256(EcdsaKeyPair),
    Rs256(RsaKeyPair),
}

impl SigningKey {
    pub fn parse(pem: &SecretString) -> Result<Self, String> {
        let key = PrivateKeyDer::from_pem_slice(pem.expose_secret().as_bytes()).ok().and_then(|key| {
            let der = key.secret_der();
            let curve = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_FIXED_SIGNING, der);
            let rsa = || RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
            curve.map(Self::Es256).or_else(|_| rsa().map(Self::Rs256)).ok()
        });
        key.ok_or_else(|| "oauth.private_key is not an unencrypted P-256 or RSA key in PEM".to_owned())
    }

    pub fn assert(
        &self,
        key_id: Option<&str>,
        client_id: &str,
        audience: &str,
    ) -> Result<String, Unspecified> {
        let algorithm = if matches!(self, Self::Es256(_)) { "ES256" } else { "RS256" };
        let mut header = json!({ "alg": algorithm, "typ": "JWT" });
        if let Some(id) = key_id {
            header["kid"] = id.into();
        }
        let now = crate::store::unix_time().as_secs();
        let claims = json!({
            "iss": client_id, "sub": client_id, "aud": audience,
            "iat": now, "exp": now + LIFETIME_SECONDS, "jti": random_text()?,
        });
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = match self {
            Self::Es256(key) => key.sign(&SystemRandom::new(), signed.as_bytes())?.as_ref().to_vec(),
            Self::Rs256(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
                signature
            }
        };
        Ok(format!("{signed}.{}", BASE64.encode(signature)))
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};

    use super::*;

    #[test]
    fn an_rsa_key_with_crlf_signs_an_assertion_that_verifies() {
        let pem = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem();
        let key = SigningKey::parse(&pem.replace('\n', "\r\n").into()).unwrap();
        let assertion = key.assert(Some("one"), "client", "https://id.example.com").unwrap();
        let (signed, signature) = assertion.rsplit_once('.').unwrap();
        let SigningKey::Rs256(pair) = key else { panic!("not taken for RSA") };
        let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, pair.public_key());
        public.verify(signed.as_bytes(), &BASE64.decode(signature).unwrap()).unwrap();
        assert!(SigningKey::parse(&"not a key".into()).is_err());
    }
}

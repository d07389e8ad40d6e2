//! The random values of a sign-in, and the proof that ties a code to its verifier (RFC 7636).

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rand;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};

/// 256 bits, in a form that fits a URL.
pub fn random_text() -> Result<String, Unspecified> {
    let mut bytes = [0; 32];
    rand::fill(&mut bytes)?;
    Ok(BASE64.encode(bytes))
}

/// By the method `S256`.
pub fn code_challenge(verifier: &str) -> String {
    BASE64.encode(digest(&SHA256, verifier.as_bytes()))
}

//! Client certificates as an identity. The listener has already verified the chain.

use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use quick_cache::sync::Cache;
use wildmatch::WildMatch;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::identity::Proof;
use super::{AuthFailure, Caller, Roles};
use crate::config;

const CACHED_CERTIFICATES: usize = 10_000;

#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub struct ClientCertificate {
    fingerprint: Vec<u8>,
    names: Vec<String>,
    expires: SystemTime,
}

pub(super) struct Certificates {
    rules: Vec<(WildMatch, Vec<String>)>,
    callers: Cache<Vec<u8>, Arc<Caller>>,
}

impl ClientCertificate {
    pub fn parse(der: &[u8]) -> Result<Self, x509_cert::der::Error> {
        let certificate = x509_cert::Certificate::from_der(der)?;
        let signed = certificate.tbs_certificate();
        let names = signed.get_extension::<SubjectAltName>()?.into_iter().flat_map(|(_, names)| names.0);
        let names = names.filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.as_str().to_ascii_lowercase()),
            GeneralName::UniformResourceIdentifier(name) | GeneralName::Rfc822Name(name) => {
                Some(name.as_str().to_owned())
            }
            _ => None,
        });
        Ok(Self {
            fingerprint: digest(&SHA256, der).as_ref().to_vec(),
            names: names.collect(),
            expires: SystemTime::UNIX_EPOCH + signed.validity().not_after.to_unix_duration(),
        })
    }
}

impl Certificates {
    pub fn new(auth: &config::Auth) -> Self {
        let rules = auth.certificates.values().map(|rule| (WildMatch::new(&rule.san), rule.roles.clone()));
        Self { rules: rules.collect(), callers: Cache::new(CACHED_CERTIFICATES) }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    /// The caller is the first of its names that a rule matches, with the roles of every rule that matches any.
    pub fn caller(
        &self,
        certificate: &Arc<ClientCertificate>,
        roles: &Roles,
    ) -> Result<Arc<Caller>, AuthFailure> {
        self.callers.get_or_insert_with(&certificate.fingerprint, || {
            let rules_for = |name| self.rules.iter().filter(move |(pattern, _)| pattern.matches(name));
            let mut names = certificate.names.iter().map(String::as_str);
            let held = names.clone().flat_map(rules_for).flat_map(|(_, roles)| roles).map(String::as_str);
            let name = names.find(|name| rules_for(name).next().is_some());
            let name = name
                .ok_or(AuthFailure::Invalid("No name of the client certificate is in auth.certificates."))?;
            Ok(Arc::new(Caller {
                expires: Some(certificate.expires),
                proof: Proof::Certificate(certificate.clone()),
                ..Caller::new(format!("cert:{name}"), roles.grant(held))
            }))
        })
    }
}

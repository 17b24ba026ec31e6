//! Makes and checks a mesh's certificate authorities. Nothing here does I/O.

use chrono::{DateTime, TimeDelta, Utc};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use time::OffsetDateTime;
use x509_parser::pem::parse_x509_pem;

use crate::provider::{Failure, Result};

const ROOT_LIFETIME: TimeDelta = TimeDelta::days(3650);
const INTERMEDIATE_LIFETIME: TimeDelta = TimeDelta::days(1825);
/// A certificate is valid from a little before it is made, for nodes whose clocks are behind.
const CLOCK_SKEW: TimeDelta = TimeDelta::hours(1);

/// A certificate and its P-256 key, both in PEM.
#[derive(Deserialize)]
pub struct Authority {
    pub certificate: String,
    pub key: SecretString,
}

impl Authority {
    pub fn root(organization: &str, name: &str, now: DateTime<Utc>) -> Result<Self> {
        let params = params(organization, name, now, now + ROOT_LIFETIME)?;
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Self { certificate: params.self_signed(&key).map_err(failed)?.pem(), key: key.serialize_pem().into() })
    }

    /// An authority under this one that can sign only workloads' certificates, and does not outlive it.
    pub fn intermediate(&self, name: &str, dns_name: &str, now: DateTime<Utc>) -> Result<Self> {
        let mut params = params("Istio", name, now, self.expires_at()?.min(now + INTERMEDIATE_LIFETIME))?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.use_authority_key_identifier_extension = true;
        params.subject_alt_names = vec![rcgen::SanType::DnsName(dns_name.try_into().map_err(failed)?)];
        let own_key = KeyPair::from_pem(self.key.expose_secret()).map_err(failed)?;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, own_key).map_err(failed)?;
        let key = KeyPair::generate().map_err(failed)?;
        let certificate = params.signed_by(&key, &issuer).map_err(failed)?.pem();
        Ok(Self { certificate, key: key.serialize_pem().into() })
    }

    pub fn expires_at(&self) -> Result<DateTime<Utc>> {
        expiry(&self.certificate).ok_or_else(|| Failure::internal("a certificate of the mesh cannot be read"))
    }

    /// Whether the certificate is a CA's, was signed by `root` and matches the key.
    pub fn descends_from(&self, root: &str) -> bool {
        let check = || {
            let (_, own) = parse_x509_pem(self.certificate.as_bytes()).ok()?;
            let (_, root) = parse_x509_pem(root.as_bytes()).ok()?;
            let (own, root) = (own.parse_x509().ok()?, root.parse_x509().ok()?);
            own.verify_signature(Some(root.public_key())).ok()?;
            let key = KeyPair::from_pem(self.key.expose_secret()).ok()?;
            Some(own.is_ca() && own.public_key().raw == key.subject_public_key_info())
        };
        check() == Some(true)
    }

    pub fn to_secret(&self) -> SecretString {
        json!({ "certificate": self.certificate, "key": self.key.expose_secret() }).to_string().into()
    }

    pub fn from_secret(secret: &SecretString) -> Result<Self> {
        serde_json::from_str(secret.expose_secret()).map_err(|_| Failure::internal("the stored root CA cannot be read"))
    }
}

pub fn expiry(certificate: &str) -> Option<DateTime<Utc>> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes()).ok()?;
    DateTime::from_timestamp(pem.parse_x509().ok()?.validity().not_after.timestamp(), 0)
}

fn params(organization: &str, name: &str, now: DateTime<Utc>, until: DateTime<Utc>) -> Result<CertificateParams> {
    // X.509 allows 64 characters in each.
    let clipped = |text: &str| text.chars().take(64).collect::<String>();
    let moment = |at: DateTime<Utc>| OffsetDateTime::from_unix_timestamp(at.timestamp()).map_err(failed);
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, clipped(organization));
    params.distinguished_name.push(DnType::CommonName, clipped(name));
    params.not_before = moment(now - CLOCK_SKEW)?;
    params.not_after = moment(until)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(params)
}

fn failed(error: impl std::fmt::Display) -> Failure {
    Failure::internal(format!("cannot make a certificate: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root() -> Authority {
        Authority::root("cluster.local", "Root CA", Utc::now()).unwrap()
    }

    fn intermediate(root: &Authority, now: DateTime<Utc>) -> Authority {
        root.intermediate("Intermediate CA", "istiod.istio-system.svc", now).unwrap()
    }

    #[test]
    fn an_intermediate_needs_its_own_root_and_its_own_key() {
        let ours = Authority::from_secret(&root().to_secret()).unwrap();
        let mut issued = intermediate(&ours, Utc::now());
        assert!(issued.descends_from(&ours.certificate));
        assert!(!issued.descends_from(&root().certificate));
        issued.key = root().key;
        assert!(!issued.descends_from(&ours.certificate));
    }

    #[test]
    fn an_intermediate_does_not_outlive_its_root() {
        let root = root();
        let late = intermediate(&root, Utc::now() + TimeDelta::days(3000));
        assert_eq!(late.expires_at().unwrap(), root.expires_at().unwrap());
    }
}

//! Makes and checks a mesh's certificate authorities. Nothing here does I/O.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use meshwright_provider::{ProviderError, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;
use x509_parser::pem::{Pem, parse_x509_pem};

const ROOT_LIFETIME: TimeDelta = TimeDelta::days(3650);
/// A certificate is valid from a little before it is made, for nodes whose clocks are behind.
const CLOCK_SKEW: TimeDelta = TimeDelta::hours(1);

/// A certificate and its key, both in PEM. The keys that we make are ECDSA keys.
#[derive(Deserialize)]
pub struct Authority {
    /// One of the user's is followed by those above it, up to the root.
    pub certificate: String,
    pub key: SecretString,
}

impl Authority {
    pub fn root(organization: &str, name: &str, now: DateTime<Utc>) -> Result<Self> {
        let params = params(organization, name, now, now + ROOT_LIFETIME)?;
        let key = KeyPair::generate().map_err(failed)?;
        Ok(Self { certificate: params.self_signed(&key).map_err(failed)?.pem(), key: key.serialize_pem().into() })
    }

    /// The user's own authority, from a key and its chain in any order. The error completes "the secret".
    pub fn import(bundle: &SecretString, now: DateTime<Utc>) -> Result<Self, &'static str> {
        let blocks: Vec<_> = Pem::iter_from_buffer(bundle.expose_secret().as_bytes()).map_while(Result::ok).collect();
        let keys: Vec<_> = blocks.iter().filter(|block| block.label.ends_with("PRIVATE KEY")).collect();
        let [key] = keys[..] else { return Err("must hold one unencrypted private key, in PEM") };
        let pair =
            KeyPair::from_pem(&to_pem(key)).map_err(|_| "holds a key that is encrypted or of an unknown kind")?;

        let mut rest: Vec<_> = blocks.iter().filter_map(|block| Some((block, block.parse_x509().ok()?))).collect();
        let mut next = rest.iter().position(|(_, it)| it.public_key().raw == pair.subject_public_key_info());
        let mut chain = Vec::new();
        loop {
            let missing = if chain.is_empty() {
                "holds no certificate for its key"
            } else {
                "lacks the root certificate of its chain"
            };
            let (block, certificate) = rest.swap_remove(next.ok_or(missing)?);
            chain.push(to_pem(block));
            check_fit_to_sign(&certificate, chain.len(), now)?;
            if has_issued(&certificate, &certificate) {
                break;
            }
            next = rest.iter().position(|(_, issuer)| has_issued(issuer, &certificate));
        }

        let authority = Self { certificate: chain.concat(), key: to_pem(key).into() };
        // The library cannot reproduce every subject, such as one that repeats an attribute.
        let trial = authority.intermediate("Trial", "trial.invalid", now, now);
        let works = trial.is_ok_and(|trial| trial.descends_from(&authority.certificate));
        if works {
            Ok(authority)
        } else {
            Err("holds a CA whose subject repeats an attribute, or is otherwise unusual")
        }
    }

    /// The last certificate of its chain.
    pub fn root_certificate(&self) -> String {
        certificates_in(&self.certificate).last().map(to_pem).unwrap_or_default()
    }

    /// An authority under this one that can sign only workloads' certificates, and does not outlive it.
    pub fn intermediate(&self, name: &str, dns_name: &str, now: DateTime<Utc>, until: DateTime<Utc>) -> Result<Self> {
        let mut params = params("Istio", name, now, self.expires_at()?.min(until))?;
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
        expiry(&self.certificate).ok_or_else(|| ProviderError::internal("a certificate of the mesh cannot be read"))
    }

    /// Whether the certificate is a CA's, was signed by the first of `chain` and matches the key.
    pub fn descends_from(&self, chain: &str) -> bool {
        let check = || {
            let (_, own) = parse_x509_pem(self.certificate.as_bytes()).ok()?;
            let (_, issuer) = parse_x509_pem(chain.as_bytes()).ok()?;
            let (own, issuer) = (own.parse_x509().ok()?, issuer.parse_x509().ok()?);
            let key = KeyPair::from_pem(self.key.expose_secret()).ok()?;
            Some(has_issued(&issuer, &own) && own.is_ca() && own.public_key().raw == key.subject_public_key_info())
        };
        check() == Some(true)
    }

    pub fn to_secret(&self) -> SecretString {
        json!({ "certificate": self.certificate, "key": self.key.expose_secret() }).to_string().into()
    }

    pub fn from_secret(secret: &SecretString) -> Result<Self> {
        serde_json::from_str(secret.expose_secret())
            .map_err(|_| ProviderError::internal("the stored root CA cannot be read"))
    }
}

pub fn certificates_in(pem: &str) -> Vec<Pem> {
    Pem::iter_from_buffer(pem.as_bytes()).map_while(Result::ok).filter(|block| block.label == "CERTIFICATE").collect()
}

/// Whether a certificate, in DER, has the common name that one made under `name` gets.
pub fn is_named(certificate: &[u8], name: &str) -> bool {
    let Ok((_, parsed)) = x509_parser::parse_x509_certificate(certificate) else { return false };
    let name = clipped(name);
    parsed.subject().iter_common_name().any(|it| it.as_str().is_ok_and(|it| it == name))
}

/// X.509 allows 64 characters in a name.
fn clipped(text: &str) -> String {
    text.chars().take(64).collect()
}

/// When the first of these certificates expires.
pub fn expiry(chain: &str) -> Option<DateTime<Utc>> {
    let end = |block: &Pem| DateTime::from_timestamp(block.parse_x509().ok()?.validity().not_after.timestamp(), 0);
    certificates_in(chain).iter().map(end).min()?
}

/// For how long a certificate that the service made was issued.
pub fn lifetime_of(certificate: &str) -> Option<std::time::Duration> {
    let (_, block) = parse_x509_pem(certificate.as_bytes()).ok()?;
    let parsed = block.parse_x509().ok()?;
    let seconds = parsed.validity().not_after.timestamp() - parsed.validity().not_before.timestamp();
    (TimeDelta::try_seconds(seconds)? - CLOCK_SKEW).to_std().ok()
}

fn to_pem(block: &Pem) -> String {
    let lines: String = block.contents.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {0}-----\n{lines}-----END {0}-----\n", block.label)
}

fn has_issued(issuer: &X509Certificate, certificate: &X509Certificate) -> bool {
    issuer.subject().as_raw() == certificate.issuer().as_raw()
        && certificate.verify_signature(Some(issuer.public_key())).is_ok()
}

/// `beneath` counts the authorities under it, a member's intermediate included.
fn check_fit_to_sign(certificate: &X509Certificate, beneath: usize, now: DateTime<Utc>) -> Result<(), &'static str> {
    let may_sign = certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
    let limit = certificate.basic_constraints().ok().flatten().and_then(|it| it.value.path_len_constraint);
    let validity = certificate.validity();
    if !certificate.is_ca() || !may_sign {
        Err("holds a certificate that may not sign others")
    } else if limit.is_some_and(|limit| (limit as usize) < beneath) {
        Err("holds a CA whose path length leaves no room for an intermediate in each member")
    } else if !(validity.not_before.timestamp()..validity.not_after.timestamp()).contains(&now.timestamp()) {
        Err("holds a certificate that has expired or is not valid yet")
    } else {
        Ok(())
    }
}

fn params(organization: &str, name: &str, now: DateTime<Utc>, until: DateTime<Utc>) -> Result<CertificateParams> {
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

fn failed(error: impl std::fmt::Display) -> ProviderError {
    ProviderError::internal(format!("cannot make a certificate: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn root() -> Authority {
        Authority::root("cluster.local", "Root CA", Utc::now()).unwrap()
    }

    fn intermediate(root: &Authority, now: DateTime<Utc>) -> Authority {
        root.intermediate("Intermediate CA", "istiod.istio-system.svc", now, now + TimeDelta::days(1825)).unwrap()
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

    fn import(parts: &[&str], now: DateTime<Utc>) -> Result<Authority, &'static str> {
        Authority::import(&parts.concat().into(), now)
    }

    /// A CA under `root` with no limit on what is under it.
    fn issuing(root: &Authority) -> Authority {
        let params = params("Example", "Issuing CA", Utc::now(), Utc::now() + TimeDelta::days(400)).unwrap();
        let issuer = Issuer::from_ca_cert_pem(&root.certificate, KeyPair::from_pem(root.key.expose_secret()).unwrap());
        let key = KeyPair::generate().unwrap();
        Authority {
            certificate: params.signed_by(&key, &issuer.unwrap()).unwrap().pem(),
            key: key.serialize_pem().into(),
        }
    }

    #[test]
    fn a_users_chain_is_put_in_order_and_signs_with_its_lowest() {
        let root = root();
        let own = issuing(&root);
        let parts = [&root.certificate, own.key.expose_secret(), &own.certificate, &root.certificate];
        let imported = import(&parts, Utc::now()).unwrap();
        assert_eq!(imported.certificate, format!("{}{}", own.certificate, root.certificate));
        assert_eq!(imported.root_certificate(), root.certificate);
        let issued = intermediate(&imported, Utc::now());
        assert!(issued.descends_from(&own.certificate));
        assert_eq!(issued.expires_at().unwrap(), own.expires_at().unwrap());
    }

    #[test]
    fn an_authority_that_cannot_serve_is_refused_with_the_reason() {
        let (now, ours, other) = (Utc::now(), root(), root());
        let (own, last) = (issuing(&ours), intermediate(&ours, now));
        let leaf = rcgen::generate_simple_self_signed(["example.com".to_owned()]).unwrap();
        let refusal = |parts: &[&str], now| import(parts, now).err().unwrap();
        let key = ours.key.expose_secret();
        assert!(refusal(&[&ours.certificate], now).contains("private key"));
        assert!(refusal(&[key, &other.certificate], now).contains("no certificate for its key"));
        assert!(refusal(&[own.key.expose_secret(), &own.certificate, &other.certificate], now).contains("the root"));
        assert!(
            refusal(&[last.key.expose_secret(), &last.certificate, &ours.certificate], now).contains("path length")
        );
        assert!(refusal(&[&leaf.signing_key.serialize_pem(), &leaf.cert.pem()], now).contains("may not sign"));
        assert!(refusal(&[key, &ours.certificate], now + ROOT_LIFETIME * 2).contains("expired"));
    }

    #[test]
    fn an_intermediate_does_not_outlive_its_root() {
        let root = root();
        let late = intermediate(&root, Utc::now() + TimeDelta::days(3000));
        assert_eq!(late.expires_at().unwrap(), root.expires_at().unwrap());
    }
}

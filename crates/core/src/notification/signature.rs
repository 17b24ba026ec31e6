//! The symmetric signatures of Standard Webhooks.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use secrecy::{ExposeSecret, SecretString};

pub const ID_HEADER: &str = "webhook-id";
pub const TIMESTAMP_HEADER: &str = "webhook-timestamp";
pub const SIGNATURE_HEADER: &str = "webhook-signature";

const VERSION: &str = "v1,";
const TOLERANCE_SECONDS: u64 = 300;

#[derive(Debug, thiserror::Error)]
#[error("a signing key is whsec_ and 24 to 64 bytes in base64; `echo whsec_$(openssl rand -base64 32)` makes one")]
pub struct BadKey;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadSignature {
    #[error("the header {0} is missing or malformed")]
    Header(&'static str),
    #[error("the timestamp is more than 5 minutes from now")]
    Stale,
    #[error("the signature does not match")]
    Mismatch,
}

#[derive(Clone)]
pub struct SigningKey(hmac::Key);

impl SigningKey {
    pub fn parse(text: &SecretString) -> Result<Self, BadKey> {
        let bytes = text.expose_secret().trim().strip_prefix("whsec_").and_then(|key| STANDARD.decode(key).ok());
        let bytes = bytes.filter(|bytes| (24..=64).contains(&bytes.len())).ok_or(BadKey)?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &bytes)))
    }

    /// One entry of the signature header. `timestamp` is in seconds since the epoch.
    pub fn sign(&self, id: &str, timestamp: i64, body: &[u8]) -> String {
        format!("{VERSION}{}", STANDARD.encode(hmac::sign(&self.0, &content(id, timestamp, body))))
    }

    pub fn verify(&self, headers: &http::HeaderMap, body: &[u8], now: DateTime<Utc>) -> Result<(), BadSignature> {
        let header =
            |name: &'static str| headers.get(name).and_then(|it| it.to_str().ok()).ok_or(BadSignature::Header(name));
        let timestamp: i64 = header(TIMESTAMP_HEADER)?.parse().map_err(|_| BadSignature::Header(TIMESTAMP_HEADER))?;
        if timestamp.abs_diff(now.timestamp()) > TOLERANCE_SECONDS {
            return Err(BadSignature::Stale);
        }
        // Computed once, however many signatures are offered.
        let expected = self.sign(header(ID_HEADER)?, timestamp, body);
        let is_expected = |offered: &str| {
            aws_lc_rs::constant_time::verify_slices_are_equal(offered.as_bytes(), expected.as_bytes()).is_ok()
        };
        header(SIGNATURE_HEADER)?.split(' ').any(is_expected).then_some(()).ok_or(BadSignature::Mismatch)
    }
}

fn content(id: &str, timestamp: i64, body: &[u8]) -> Vec<u8> {
    [format!("{id}.{timestamp}.").as_bytes(), body].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(byte: u8, length: usize) -> Result<SigningKey, BadKey> {
        SigningKey::parse(&format!("whsec_{}", STANDARD.encode(vec![byte; length])).into())
    }

    #[test]
    fn a_signature_holds_only_for_its_key_body_and_time() {
        let (ours, other) = (key(1, 32).unwrap(), key(2, 32).unwrap());
        let at = |seconds| DateTime::from_timestamp(seconds, 0).unwrap();
        let signatures = format!("v1a,unknown {}", ours.sign("id", 1000, b"body"));
        let headers = [(ID_HEADER, "id"), (TIMESTAMP_HEADER, "1000"), (SIGNATURE_HEADER, &signatures)];
        let headers =
            headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();

        assert_eq!(ours.verify(&headers, b"body", at(1300)), Ok(()));
        assert_eq!(ours.verify(&headers, b"body", at(1301)), Err(BadSignature::Stale));
        assert_eq!(ours.verify(&headers, b"body", at(699)), Err(BadSignature::Stale));
        assert_eq!(ours.verify(&headers, b"Body", at(1000)), Err(BadSignature::Mismatch));
        assert_eq!(other.verify(&headers, b"body", at(1000)), Err(BadSignature::Mismatch));
        assert!(key(1, 23).is_err() && key(1, 65).is_err());
    }
}

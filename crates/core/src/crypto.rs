//! Digests, and the encryption of secrets with a key that is kept outside the database.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::digest::SHA256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::{ExposeSecret, SecretString};

/// SHA-256, in hex.
pub fn digest(data: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&SHA256, data.as_ref()))
}

/// The [`digest`] of `value` as JSON, without a copy of that in memory.
pub fn digest_of(value: &impl serde::Serialize) -> String {
    struct Hasher(aws_lc_rs::digest::Context);

    impl std::io::Write for Hasher {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut hasher = Hasher(aws_lc_rs::digest::Context::new(&SHA256));
    serde_json::to_writer(std::io::BufWriter::new(&mut hasher), value).expect("it is plain data with string keys");
    hex::encode(hasher.0.finish())
}

/// 32 bytes from the operating system's generator.
pub fn random_bytes() -> Result<[u8; 32], CryptoError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| CryptoError::Failed)?;
    Ok(bytes)
}

/// A bearer token. Its prefix lets secret scanners know it.
pub fn generate_token() -> Result<SecretString, CryptoError> {
    Ok(format!("mw_{}", hex::encode(random_bytes()?)).into())
}

#[derive(Debug, thiserror::Error)]
pub enum CryptoError {
    #[error("an encryption key is 32 bytes in base64; `openssl rand -base64 32` makes one")]
    MalformedKey,
    #[error(
        "a stored secret was encrypted with a key that this replica does not have; add that key to \
         MESHWRIGHT_ENCRYPTION_KEY"
    )]
    WrongKey,
    #[error("a stored secret is damaged")]
    Damaged,
    #[error("the system's cryptography failed")]
    Failed,
}

pub const KEY_ID_LEN: usize = 8;

/// AES-256-GCM. A sealed secret is the key's id, the nonce and the ciphertext.
pub struct Cipher {
    first: Key,
    /// They only open what they once sealed, or what another replica seals during a rotation.
    others: Vec<Key>,
}

struct Key {
    id: String,
    aes: RandomizedNonceKey,
}

impl Key {
    fn new(base64: &str) -> Result<Self, CryptoError> {
        let bytes = STANDARD.decode(base64).map_err(|_| CryptoError::MalformedKey)?;
        let aes = RandomizedNonceKey::new(&AES_256_GCM, &bytes).map_err(|_| CryptoError::MalformedKey)?;
        Ok(Self { aes, id: digest(&bytes)[..KEY_ID_LEN].to_owned() })
    }
}

impl Cipher {
    /// One key or several, in base64, with commas or white space between.
    pub fn new(keys: &SecretString) -> Result<Self, CryptoError> {
        let texts = keys.expose_secret().split(|c: char| c == ',' || c.is_whitespace());
        let mut keys = texts.filter(|text| !text.is_empty()).map(Key::new);
        Ok(Self { first: keys.next().ok_or(CryptoError::MalformedKey)??, others: keys.collect::<Result<_, _>>()? })
    }

    pub fn generate_key() -> Result<SecretString, CryptoError> {
        Ok(STANDARD.encode(random_bytes()?).into())
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.first).chain(&self.others)
    }

    /// That of the key that seals. Ids tell keys apart without revealing them.
    pub fn key_id(&self) -> &str {
        &self.first.id
    }

    pub fn key_ids(&self) -> Vec<&str> {
        self.keys().map(|key| key.id.as_str()).collect()
    }

    /// `place` names where the secret is stored, so that one copied to another row does not open there.
    pub fn seal(&self, place: &str, secret: &SecretString) -> Result<Vec<u8>, CryptoError> {
        let mut data = secret.expose_secret().as_bytes().to_vec();
        let nonce =
            self.first.aes.seal_in_place_append_tag(Aad::from(place), &mut data).map_err(|_| CryptoError::Failed)?;
        Ok([self.first.id.as_bytes(), nonce.as_ref(), &data].concat())
    }

    pub fn open(&self, place: &str, sealed: &[u8]) -> Result<SecretString, CryptoError> {
        let found = self.keys().find_map(|key| Some((key, sealed.strip_prefix(key.id.as_bytes())?)));
        let (key, rest) = found.ok_or(CryptoError::WrongKey)?;
        let (nonce, data) = rest.split_first_chunk::<NONCE_LEN>().ok_or(CryptoError::Damaged)?;
        let mut data = data.to_vec();
        let plain = key.aes.open_in_place(Nonce::from(nonce), Aad::from(place), &mut data);
        let text = std::str::from_utf8(plain.map_err(|_| CryptoError::Damaged)?);
        Ok(text.map_err(|_| CryptoError::Damaged)?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_opens_only_with_its_key_in_its_place() {
        let cipher = || Cipher::new(&Cipher::generate_key().unwrap()).unwrap();
        let (ours, other) = (cipher(), cipher());
        let sealed = ours.seal("here", &"hunter2".into()).unwrap();

        assert!(!sealed.windows(7).any(|window| window == b"hunter2"));
        assert_eq!(ours.open("here", &sealed).unwrap().expose_secret(), "hunter2");
        assert!(matches!(ours.open("there", &sealed), Err(CryptoError::Damaged)));
        assert!(matches!(other.open("here", &sealed), Err(CryptoError::WrongKey)));
    }
}

//! The keys that tokens may be signed with: a secret, PEM public keys, or a JWKS (RFC 7517).

use std::fmt::Display;
use std::sync::Arc;

use der::asn1::{AnyRef, BitStringRef};
use der::{Decode, SliceReader};
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{SubjectPublicKeyInfoDer, alg_id};
use serde_json::Value;

use super::TokenSettings;

/// RFC 7518, section 3.2. A shorter one could be guessed from any token that it has signed.
const MIN_SECRET_BYTES: usize = 32;

/// A key has one algorithm. If the token chose, a public key could be passed off as a secret.
pub struct Key {
    id: Option<String>,
    algorithm: Algorithm,
    pub material: DecodingKey,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot use {0}")]
pub struct KeyError(String);

impl Key {
    pub fn may_have_signed(&self, header: &Header) -> bool {
        header.alg == self.algorithm
            && self.id.as_ref().zip(header.kid.as_ref()).is_none_or(|(own, named)| own == named)
    }

    fn of_secret(secret: &[u8]) -> Option<Self> {
        let material = DecodingKey::from_secret(secret).ok()?;
        let key = Self { id: None, algorithm: Algorithm::HS256, material };
        (secret.len() >= MIN_SECRET_BYTES).then_some(key)
    }

    /// `None` for a key of another kind or use, which an issuer's set may well have too.
    fn of_jwk(json: &Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        let material = DecodingKey::from_jwk(&jwk).ok()?;
        let algorithm = match &jwk.algorithm {
            AlgorithmParameters::RSA(_) => Algorithm::RS256,
            AlgorithmParameters::EllipticCurve(key) if key.curve == EllipticCurve::P256 => {
                Algorithm::ES256
            }
            AlgorithmParameters::OctetKeyPair(key) if key.curve == EllipticCurve::Ed25519 => {
                Algorithm::EdDSA
            }
            AlgorithmParameters::OctetKey(_) => {
                Self::of_secret(material.try_get_as_bytes().ok()?)?.algorithm
            }
            _ => return None,
        };
        let is_meant = json.get("alg").is_none_or(|named| *named == format!("{algorithm:?}"))
            && jwk.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature);
        is_meant.then_some(Self { id: jwk.common.key_id, algorithm, material })
    }

    /// RFC 5280, section 4.1: the algorithm, and then the key as a string of bits.
    fn of_public_key(info: &[u8]) -> Option<Self> {
        let mut fields = SliceReader::new(AnyRef::from_der(info).ok()?.value()).ok()?;
        let kind = AnyRef::decode(&mut fields).ok()?.value();
        let key = BitStringRef::decode(&mut fields).ok()?.as_bytes()?;
        let (algorithm, material) = match kind {
            _ if kind == &*alg_id::RSA_ENCRYPTION => {
                (Algorithm::RS256, DecodingKey::from_rsa_der(key))
            }
            _ if kind == &*alg_id::ECDSA_P256 => (Algorithm::ES256, DecodingKey::from_ec_der(key)),
            _ if kind == &*alg_id::ED25519 => (Algorithm::EdDSA, DecodingKey::from_ed_der(key)),
            _ => return None,
        };
        Some(Self { id: None, algorithm, material })
    }
}

impl TokenSettings {
    pub(super) fn read_file(&self) -> Result<Option<String>, KeyError> {
        self.keys.as_ref().map(std::fs::read_to_string).transpose().map_err(|it| self.unusable(it))
    }

    pub(super) fn keys_from(&self, file: Option<&str>) -> Result<Arc<[Key]>, KeyError> {
        let mut keys = file.map(|text| self.parse(text)).transpose()?.unwrap_or_default();
        if let Some(secret) = &self.secret {
            let short =
                format!("the setting jwt_secret: it needs {MIN_SECRET_BYTES} bytes or more");
            keys.push(Key::of_secret(secret.as_bytes()).ok_or(KeyError(short))?);
        }
        Ok(keys.into())
    }

    fn parse(&self, text: &str) -> Result<Vec<Key>, KeyError> {
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let keys: Vec<_> = if text.starts_with('{') {
            let json: Value = serde_json::from_str(text).map_err(|error| self.unusable(error))?;
            let jwks = json["keys"].as_array().map_or(std::slice::from_ref(&json), |keys| keys);
            jwks.iter().filter_map(Key::of_jwk).collect()
        } else {
            let sections = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes());
            let sections: Result<Vec<_>, _> = sections.collect();
            let sections = sections.map_err(|error| self.unusable(error))?;
            sections.iter().filter_map(|info| Key::of_public_key(info)).collect()
        };
        if keys.is_empty() {
            return Err(self.unusable(
                "expected a JWKS, or PEM sections named PUBLIC KEY, with a key for RS256, ES256, \
                 EdDSA or HS256",
            ));
        }
        Ok(keys)
    }

    fn unusable(&self, cause: impl Display) -> KeyError {
        let path = self.keys.clone().unwrap_or_default();
        KeyError(format!("{} (setting jwt_keys): {cause}", path.display()))
    }
}

//! The TLS settings of a connection.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CipherSuite, ClientConfig, RootCertStore, SupportedCipherSuite};
use waybill_model::Quoted;

use super::url::Url;
use super::{Wishes, variable};
use crate::abi::*;
use crate::reason::{Reason, Result};

/// By IBM's names.
const SUITES: [(&str, CipherSuite); 7] = [
    ("TLS_AES_128_GCM_SHA256", CipherSuite::TLS13_AES_128_GCM_SHA256),
    ("TLS_AES_256_GCM_SHA384", CipherSuite::TLS13_AES_256_GCM_SHA384),
    ("TLS_CHACHA20_POLY1305_SHA256", CipherSuite::TLS13_CHACHA20_POLY1305_SHA256),
    ("ECDHE_ECDSA_AES_128_GCM_SHA256", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE_ECDSA_AES_256_GCM_SHA384", CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
    ("ECDHE_RSA_AES_128_GCM_SHA256", CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
    ("ECDHE_RSA_AES_256_GCM_SHA384", CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
];

pub fn configure(url: &Url, wishes: &Wishes) -> Result<Arc<ClientConfig>> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| allows(&wishes.cipher, suite));
    ensure!(
        !provider.cipher_suites.is_empty(),
        MQRC_UNSUPPORTED_CIPHER_SUITE,
        "not supported: {}",
        Quoted(&wishes.cipher)
    );

    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| reason!(MQRC_SSL_INITIALIZATION_ERROR, "{error}"))?
        .with_root_certificates(roots(url.authorities.clone().or_else(|| repository(wishes)))?);
    Ok(Arc::new(match url.certificate.as_ref().or(url.key.as_ref()) {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let key_path = url.key.as_ref().unwrap_or(path);
            let key =
                PrivateKeyDer::from_pem_file(key_path).map_err(|it| unreadable(key_path, it))?;
            builder
                .with_client_auth_cert(certificates(path)?, key)
                .map_err(|it| unreadable(path, it))?
        }
    }))
}

fn allows(cipher: &str, suite: &SupportedCipherSuite) -> bool {
    match cipher {
        "" | "ANY" | "ANY_TLS12_OR_HIGHER" => true,
        "ANY_TLS12" => suite.tls13().is_none(),
        "ANY_TLS13" | "ANY_TLS13_OR_HIGHER" => suite.tls13().is_some(),
        name => SUITES.contains(&(name, suite.suite())),
    }
}

/// IBM's is named without its extension, and is in a format of IBM's. Ours is PEM, beside it.
fn repository(wishes: &Wishes) -> Option<PathBuf> {
    let named = Some(wishes.key_repository.clone()).filter(|name| !name.is_empty());
    let name = named.or_else(|| variable("MQSSLKEYR"))?;
    let stem = [".kdb", ".pem"].into_iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    Some(format!("{stem}.pem").into())
}

fn roots(authorities: Option<PathBuf>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authorities {
        Some(path) => certificates(&path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    Ok(roots)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<std::result::Result<Vec<_>, _>>)
    {
        Ok(none) if none.is_empty() => Err(unreadable(path, "it has no certificate in PEM")),
        read => read.map_err(|error| unreadable(path, error)),
    }
}

fn unreadable(path: &Path, cause: impl Display) -> Reason {
    reason!(MQRC_KEY_REPOSITORY_ERROR, "cannot use {}: {cause}", path.display())
}

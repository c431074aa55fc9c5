//! From PEM files to a TLS configuration.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, crypto::CryptoProvider};

use super::crypto_provider;

pub struct TlsFiles {
    pub cert: PathBuf,
    /// Without one, the key is in `cert`.
    pub key: Option<PathBuf>,
    pub client_ca: Option<PathBuf>,
    pub require_client_cert: bool,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot use {} (setting {setting}): {cause}", path.display())]
pub struct TlsError {
    setting: &'static str,
    path: PathBuf,
    cause: String,
}

pub struct Loaded {
    pub config: Arc<ServerConfig>,
    pub identity: Arc<CertifiedKey>,
}

#[derive(PartialEq)]
pub struct Contents {
    cert: PemFile,
    key: Option<PemFile>,
    client_ca: Option<PemFile>,
}

#[derive(PartialEq)]
struct PemFile {
    setting: &'static str,
    path: PathBuf,
    text: String,
}

impl TlsFiles {
    pub(super) fn read(&self) -> Result<Contents, TlsError> {
        let optional = |setting, path: &Option<PathBuf>| {
            path.as_deref().map(|path| PemFile::read(setting, path)).transpose()
        };
        Ok(Contents {
            cert: PemFile::read("tls_cert", &self.cert)?,
            key: optional("tls_key", &self.key)?,
            client_ca: optional("tls_client_ca", &self.client_ca)?,
        })
    }

    pub(super) fn configure(&self, contents: &Contents) -> Result<Loaded, TlsError> {
        let provider = crypto_provider();
        let identity = Arc::new(contents.identity(&provider)?);
        let verifier = match &contents.client_ca {
            Some(client_ca) => self.verifier(client_ca, provider.clone())?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring has cipher suites for the default versions")
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.clone())));
        if contents.client_ca.is_some() {
            // A resumed session's certificate is not checked again, so it would never expire.
            config.session_storage = Arc::new(NoServerSessionStorage {});
            config.send_tls13_tickets = 0;
        }
        Ok(Loaded { config: Arc::new(config), identity })
    }

    fn verifier(
        &self,
        client_ca: &PemFile,
        provider: Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ClientCertVerifier>, TlsError> {
        let mut roots = RootCertStore::empty();
        for certificate in client_ca.certificates()? {
            roots.add(certificate).map_err(|cause| client_ca.error(cause))?;
        }
        let mut verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        if !self.require_client_cert {
            verifier = verifier.allow_unauthenticated();
        }
        verifier.build().map_err(|cause| client_ca.error(cause))
    }
}

impl Contents {
    fn identity(&self, provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
        let chain = self.cert.certificates()?;
        let key_file = self.key.as_ref().unwrap_or(&self.cert);
        let key = provider.key_provider.load_private_key(key_file.key()?).map_err(|_| {
            key_file.error("the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })?;
        let identity = CertifiedKey::new(chain, key);
        match identity.keys_match() {
            Ok(()) => Ok(identity),
            Err(rustls::Error::InconsistentKeys(_)) => Err(self.cert.error(format_args!(
                "its first certificate does not belong to the key in {}",
                key_file.path.display()
            ))),
            Err(cause) => Err(self.cert.error(format_args!(
                "its first certificate is not a valid one of X.509 version 3: {cause}"
            ))),
        }
    }
}

impl PemFile {
    fn read(setting: &'static str, path: &Path) -> Result<Self, TlsError> {
        let mut file = Self { setting, path: path.to_owned(), text: String::new() };
        let bytes = std::fs::read(path).map_err(|cause| file.error(cause))?;
        // Joining files leaves byte order marks in the middle, and pasting leaves indents. Either
        // would hide a BEGIN line, and with it one certificate of a chain.
        let is_padding = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
        let text = String::from_utf8_lossy(&bytes);
        file.text = text.lines().flat_map(|line| [line.trim_matches(is_padding), "\n"]).collect();
        Ok(file)
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let certificates = CertificateDer::pem_slice_iter(self.text.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| self.pem_error(&cause))?;
        if certificates.is_empty() {
            return Err(self.error("it has no BEGIN CERTIFICATE line; it must be PEM, in UTF-8"));
        }
        Ok(certificates)
    }

    fn key(&self) -> Result<PrivateKeyDer<'static>, TlsError> {
        if ["BEGIN ENCRYPTED", "Proc-Type: 4,ENCRYPTED"].iter().any(|mark| self.text.contains(mark))
        {
            return Err(self.error("the key has a passphrase; remove it with `openssl pkey`"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|cause| match cause {
            pem::Error::NoItemsFound => self.error(
                "it has no BEGIN PRIVATE KEY line; `tls_key` must name a PEM file, in UTF-8, with one",
            ),
            _ => self.pem_error(&cause),
        })
    }

    /// The library's own words quote the file, which may hold a key.
    fn pem_error(&self, cause: &pem::Error) -> TlsError {
        self.error(match cause {
            pem::Error::MissingSectionEnd { .. } => "it is cut short: a BEGIN line has no END line",
            pem::Error::IllegalSectionStart { .. } => "a BEGIN line does not end with five dashes",
            _ => "what stands between BEGIN and END is not Base64",
        })
    }

    fn error(&self, cause: impl Display) -> TlsError {
        TlsError { setting: self.setting, path: self.path.clone(), cause: cause.to_string() }
    }
}

//! TLS towards the database, with the meanings that libpq gives to `sslmode` and its files.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// How much of the server's certificate is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Scrutiny {
    #[default]
    None,
    Authority,
    Name,
}

#[derive(Clone, Default)]
pub struct TlsOptions {
    pub scrutiny: Scrutiny,
    /// Without it, those are the system's.
    pub authorities: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

#[derive(Debug)]
struct Verifier {
    scrutiny: Scrutiny,
    /// `None` if there is no scrutiny.
    chains: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl TlsOptions {
    /// Takes in what the files imply, and returns the mode that follows from them.
    pub fn settle(&mut self, mode: SslMode) -> std::result::Result<SslMode, &'static str> {
        if self.key.is_some() && self.certificate.is_none() {
            return Err("it has an sslkey without an sslcert");
        }
        if mode == SslMode::Disable && (self.authorities.is_some() || self.certificate.is_some()) {
            return Err("it names certificates, and its sslmode is disable");
        }
        let Some(authorities) = &self.authorities else {
            // Anybody can get a certificate from a public authority.
            return match self.scrutiny {
                Scrutiny::Authority => Err("its sslmode verify-ca needs an sslrootcert"),
                _ => Ok(mode),
            };
        };
        if authorities == Path::new("system") {
            (self.authorities, self.scrutiny) = (None, Scrutiny::Name);
        } else if self.scrutiny == Scrutiny::None {
            self.scrutiny = Scrutiny::Authority;
        }
        Ok(SslMode::Require)
    }

    /// The files are read each time, so that they can be renewed.
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chains = || {
            let roots = waybill_server::roots(self.authorities.as_deref()).map_err(unusable)?;
            let builder =
                WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone());
            builder.build().map_err(unusable)
        };
        let verifier = Verifier {
            scrutiny: self.scrutiny,
            chains: (self.scrutiny > Scrutiny::None).then(chains).transpose()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.certificate {
            None => builder.with_no_client_auth(),
            Some(certificate) => {
                let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
                let chain = chain.map_err(|cause| unreadable(certificate, cause))?;
                let path = self.key.as_ref().unwrap_or(certificate);
                let key = PrivateKeyDer::from_pem_file(path).map_err(|it| unreadable(path, it))?;
                builder.with_client_auth_cert(chain, key).map_err(unusable)?
            }
        };
        // A server insists on it after `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn unusable(cause: impl Display) -> Error {
    Error::Tls(cause.to_string())
}

fn unreadable(path: &Path, cause: impl Display) -> Error {
    unusable(format_args!("cannot read {}: {cause}", path.display()))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is looked at last, so all else has passed.
            Err(rustls::Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. },
            )) if self.scrutiny == Scrutiny::Authority => Ok(ServerCertVerified::assertion()),
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

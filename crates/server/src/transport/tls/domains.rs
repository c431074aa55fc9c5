//! TLS between XMPP servers. A handshake succeeds with any certificate whose key the other side has,
//! because a server that shows none for its domain may still prove that by dialback. So the caller is
//! told which domains are certified, and decides.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};
use waybill_peer::AnyCertificate;

use super::crypto_provider;
use super::{LatestCertificate, Tls};
use crate::transport::dial::roots;

pub struct DomainTls {
    /// `None` if the broker has no certificate.
    acceptor: Option<TlsAcceptor>,
    connector: TlsConnector,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl DomainTls {
    pub fn new(own: Option<&Arc<Tls>>, authorities: Option<&Path>) -> io::Result<Self> {
        let provider = crypto_provider();
        let algorithms = provider.signature_verification_algorithms;
        let (verifier, own) = (
            Arc::new(AnyCertificate(algorithms)),
            own.map(|tls| Arc::new(LatestCertificate(tls.clone()))),
        );

        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions();
        let server = server.map_err(io::Error::other)?.with_client_cert_verifier(verifier.clone());
        let client =
            ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let client = client
            .map_err(io::Error::other)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let (acceptor, client) = match own {
            Some(own) => (
                Some(Arc::new(server.with_cert_resolver(own.clone())).into()),
                client.with_client_cert_resolver(own),
            ),
            None => (None, client.with_no_client_auth()),
        };
        Ok(Self {
            acceptor,
            connector: Arc::new(client).into(),
            roots: roots(authorities)?,
            algorithms,
        })
    }

    /// `dialled` is the domain that this side has called, if it has.
    pub async fn shake_hands(
        &self,
        socket: TcpStream,
        dialled: Option<&str>,
    ) -> io::Result<TlsStream<TcpStream>> {
        let stream = match (dialled, &self.acceptor) {
            (Some(domain), _) => {
                let name = ServerName::try_from(domain.to_owned()).map_err(io::Error::other)?;
                self.connector.connect(name, socket).await.map(TlsStream::from)
            }
            (None, Some(acceptor)) => acceptor.accept(socket).await.map(TlsStream::from),
            (None, None) => Err(io::ErrorKind::Unsupported.into()),
        };
        stream.map_err(|error| {
            io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"))
        })
    }

    /// Whichever side has dialled, it is judged as a server's certificate: public authorities issue no other.
    pub fn certified_among(
        &self,
        domains: &[String],
        stream: &TlsStream<TcpStream>,
    ) -> Vec<Arc<str>> {
        let certificate =
            stream.get_ref().1.peer_certificates().and_then(<[_]>::split_first).and_then(
                |(first, chain)| {
                    let first = ParsedCertificate::try_from(first).ok()?;
                    verify_server_cert_signed_by_trust_anchor(
                        &first,
                        &self.roots,
                        chain,
                        UnixTime::now(),
                        self.algorithms.all,
                    )
                    .ok()?;
                    Some(first)
                },
            );
        let is_named = |domain: &&String| {
            let name = ServerName::try_from(domain.as_str()).ok();
            certificate
                .as_ref()
                .zip(name)
                .is_some_and(|(it, name)| verify_server_name(it, &name).is_ok())
        };
        domains.iter().filter(is_named).map(|domain| domain[..].into()).collect()
    }
}

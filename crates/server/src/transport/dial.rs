//! A connection that the broker makes itself.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::tls::crypto_provider;
use super::{Peer, Sockets, Stream};

/// The authorities in that file, or else the system's.
pub fn roots(authorities: Option<&Path>) -> io::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    match authorities {
        None => {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Some(path) => {
            let unreadable = |cause: &dyn std::fmt::Display| {
                io::Error::other(format!("cannot read {}: {cause}", path.display()))
            };
            let certificates = CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>);
            if roots.add_parsable_certificates(certificates.map_err(|it| unreadable(&it))?).0 == 0 {
                return Err(unreadable(&"it has no certificate in PEM"));
            }
        }
    }
    Ok(roots)
}

pub fn connector(authorities: Option<&Path>) -> io::Result<TlsConnector> {
    let roots = roots(authorities)?;
    let provider = crypto_provider();
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(Arc::new(
        config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth(),
    )
    .into())
}

pub async fn dial(
    host: &str,
    port: u16,
    tls: Option<&TlsConnector>,
    sockets: &Sockets,
) -> io::Result<(Stream, Peer)> {
    let slot = sockets.take_slot().await;
    let socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    let mut peer = Peer::new(socket.peer_addr()?, socket.local_addr()?, slot);
    let Some(tls) = tls else { return Ok((Stream::Tcp(socket), peer)) };

    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let stream = tls.connect(name, socket).await?;
    peer.note_tls(None);
    Ok((Stream::Tls(Box::new(stream.into())), peer))
}

//! TLS 1.2 and 1.3, with certificates that can be replaced while the broker runs.

mod domains;
mod files;
mod name;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{fmt, io};

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::TcpStream;
use tokio::signal::unix::Signal;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use waybill_peer::PeerTls;

pub use self::domains::DomainTls;
use self::files::{Contents, Loaded};
pub use self::files::{TlsError, TlsFiles};

/// The files are read and compared, because a notice or a time stamp can miss a swapped link, which
/// is how Kubernetes and certbot renew them.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Tls {
    files: TlsFiles,
    state: Mutex<State>,
}

struct State {
    loaded: Loaded,
    /// What the files held when they were last read, whether or not that could be used.
    seen: Result<Contents, TlsError>,
}

impl Tls {
    pub fn load(files: TlsFiles) -> Result<Arc<Self>, TlsError> {
        let contents = files.read()?;
        let state = State { loaded: files.configure(&contents)?, seen: Ok(contents) };
        Ok(Arc::new(Self { files, state: Mutex::new(state) }))
    }

    /// For lines between nodes. Each new one gets the certificate that was loaded last.
    pub fn for_peers(self: &Arc<Self>) -> PeerTls {
        PeerTls::new(Arc::new(LatestCertificate(self.clone())))
    }

    /// Loads the files again whenever they change, and at each `request`. Open connections go on.
    pub async fn keep_fresh(self: Arc<Self>, mut requests: Signal) {
        loop {
            let is_requested = tokio::time::timeout(CHECK_INTERVAL, requests.recv()).await.is_ok();
            let tls = self.clone();
            let _ = tokio::task::spawn_blocking(move || tls.reload(is_requested)).await;
        }
    }

    fn reload(&self, is_requested: bool) {
        let seen = self.files.read();
        if !is_requested && seen == self.state().seen {
            return;
        }
        let contents = seen.as_ref().map_err(TlsError::clone);
        match contents.and_then(|contents| self.files.configure(contents)) {
            Ok(loaded) => {
                self.state().loaded = loaded;
                tracing::info!("reloaded the TLS certificates");
            }
            Err(error) => tracing::warn!("keeping the old TLS certificates: {error}"),
        }
        self.state().seen = seen;
    }

    /// Also returns the name in the client's certificate, which the handshake has verified.
    pub(crate) async fn accept(
        &self,
        socket: TcpStream,
    ) -> io::Result<(TlsStream<TcpStream>, Option<Arc<str>>)> {
        let acceptor = TlsAcceptor::from(self.state().loaded.config.clone());
        let stream = acceptor.accept(socket).await.map_err(|error| {
            io::Error::new(error.kind(), format!("the TLS handshake failed: {error}"))
        })?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let name = certificate.and_then(name::of).map(Arc::from);
        Ok((stream, name))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }
}

struct LatestCertificate(Arc<Tls>);

impl ResolvesServerCert for LatestCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.state().loaded.identity.clone())
    }
}

impl ResolvesClientCert for LatestCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.0.state().loaded.identity.clone())
    }

    fn has_certs(&self) -> bool {
        true
    }
}

impl fmt::Debug for LatestCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LatestCertificate").field(&self.0.files.cert).finish()
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, as the manual says")]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;
    use waybill_peer::{Credentials, accept, dial};

    use super::*;

    #[tokio::test]
    async fn nodes_need_no_client_certificate_where_clients_do() {
        let folder = tempfile::tempdir().unwrap();
        let made = rcgen::generate_simple_self_signed(["broker.example".to_owned()]).unwrap();
        let cert = folder.path().join("broker.pem");
        std::fs::write(&cert, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
        let files =
            TlsFiles { client_ca: Some(cert.clone()), cert, key: None, require_client_cert: true };
        let ours = Credentials::new(b"secret", Some(Tls::load(files).unwrap().for_peers()));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let accepting = async { accept::<u8>(listener.accept().await.unwrap().0, &ours).await };
        let (dialed, accepted) = tokio::join!(dial(&address, &ours, &7_u8), accepting);
        assert_eq!((dialed.unwrap().version(), accepted.unwrap().1), (1, 7));
    }
}

//! Nodes on loopback sockets.

#![allow(dead_code, reason = "each test file uses a part")]

use std::sync::Arc;

use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::net::{TcpListener, TcpStream};
use waybill_peer::{Credentials, Error, Line, PeerTls};

pub const SECRET: &[u8] = b"correct horse battery staple";
pub const HELLO_BYTES: usize = 45;

pub struct Port {
    listener: TcpListener,
    pub address: String,
}

impl Port {
    pub async fn open() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap().to_string(), listener }
    }

    pub async fn socket(&self) -> TcpStream {
        self.listener.accept().await.unwrap().0
    }

    pub async fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).await.unwrap()
    }

    pub async fn accept(&self, credentials: &Credentials) -> Result<Line, Error> {
        let (line, greeting): (_, String) =
            waybill_peer::accept(self.socket().await, credentials).await?;
        assert_eq!(greeting, "node 2");
        Ok(line)
    }

    pub async fn dial(&self, credentials: &Credentials) -> Result<Line, Error> {
        waybill_peer::dial(&self.address, credentials, &"node 2").await
    }
}

/// What the dialer gets, and what the listener gets.
pub async fn meet(dialer: &Credentials, listener: &Credentials) -> [Result<Line, Error>; 2] {
    let port = Port::open().await;
    tokio::join!(port.dial(dialer), port.accept(listener)).into()
}

pub fn plain(secret: &[u8]) -> Credentials {
    Credentials::new(secret, None)
}

/// Each call makes a certificate of its own.
pub fn with_tls(secret: &[u8]) -> Credentials {
    let (certificate, key) = certificate();
    Credentials::new(secret, Some(PeerTls::new(resolver(certificate, &key))))
}

pub fn certificate() -> (CertificateDer<'static>, PrivateKeyDer<'static>) {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    (made.cert.der().clone(), PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()))
}

pub fn resolver(
    certificate: CertificateDer<'static>,
    key: &PrivateKeyDer<'_>,
) -> Arc<SingleCertAndKey> {
    Arc::new(CertifiedKey::new(vec![certificate], any_supported_type(key).unwrap()).into())
}

pub fn failure<T>(result: Result<T, Error>) -> Error {
    result.err().expect("it should have failed")
}

//! Who gets a line, and what the others are told.

mod support;

use std::sync::Arc;

use ring::hmac;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use support::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::join;
use tokio::net::TcpStream;
use tokio::time::Instant;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use waybill_peer::{Credentials, Error, HANDSHAKE_TIMEOUT, PeerTls};

fn hello(lowest: u8, highest: u8, uses_tls: bool) -> Vec<u8> {
    [&b"WAYBPEER"[..], &[lowest, 0, highest, 0, uses_tls.into()], &[9; 32]].concat()
}

async fn take(socket: &mut TcpStream, size_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; size_bytes];
    socket.read_exact(&mut bytes).await.unwrap();
    bytes
}

#[tokio::test]
async fn nodes_with_the_same_secret_get_a_line() {
    for credentials in [plain, with_tls] {
        let lines = meet(&credentials(SECRET), &credentials(SECRET)).await;
        assert_eq!(lines.map(|line| line.unwrap().version()), [1, 1]);
    }
}

#[tokio::test]
async fn both_nodes_learn_that_their_secrets_differ() {
    for credentials in [plain, with_tls] {
        let errors = meet(&credentials(b"a guess"), &credentials(SECRET)).await.map(failure);
        assert!(matches!(errors, [Error::WrongSecret, Error::WrongSecret]), "{errors:?}");
    }
}

#[tokio::test]
async fn both_nodes_learn_which_of_them_uses_tls() {
    let expected = [
        "this node uses TLS between nodes and the other does not; all must, or none",
        "the other node uses TLS between nodes and this one does not; all must, or none",
    ];
    let (secured, unsecured) = (with_tls(SECRET), plain(SECRET));
    assert_eq!(meet(&secured, &unsecured).await.map(|it| failure(it).to_string()), expected);
    let [dialer, listener] = meet(&unsecured, &secured).await.map(|it| failure(it).to_string());
    assert_eq!([listener, dialer], expected);
}

#[tokio::test]
async fn a_node_with_no_version_in_common_is_named_with_both_ranges() {
    let (port, ours) = (Port::open().await, plain(SECRET));
    let expected = "this node speaks versions 1 to 1 of the cluster protocol, and the other 2 to 3";

    let mut dialer = port.connect().await;
    dialer.write_all(&hello(2, 3, false)).await.unwrap();
    assert!(failure(port.accept(&ours).await).to_string().starts_with(expected));
    assert_eq!(take(&mut dialer, HELLO_BYTES).await[..13], hello(1, 1, false)[..13]);

    let (dialed, ()) = join!(port.dial(&ours), async {
        let mut listener = port.socket().await;
        take(&mut listener, HELLO_BYTES).await;
        listener.write_all(&hello(2, 3, false)).await.unwrap();
    });
    assert!(failure(dialed).to_string().starts_with(expected));
}

/// Written out by hand, so that it also pins the bytes that a later release has to send.
#[tokio::test]
async fn a_later_release_is_spoken_to_in_the_version_that_both_know() {
    let (port, ours) = (Port::open().await, plain(SECRET));
    let (accepted, ()) = join!(port.accept(&ours), async {
        let (mut socket, hello) = (port.connect().await, hello(1, 4, false));
        socket.write_all(&hello).await.unwrap();
        let hellos = [hello, take(&mut socket, HELLO_BYTES).await].concat();
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET);
        let proof = |role: u8| hmac::sign(&key, &[&[role], &hellos[..]].concat());
        socket.write_all(proof(1).as_ref()).await.unwrap();
        assert_eq!(take(&mut socket, 33).await, [&[1], proof(2).as_ref()].concat());

        let greeting = b"\x06node 2 and a new field";
        let length = (greeting.len() as u32).to_le_bytes();
        let checksums = [&length[..], greeting].map(|bytes| crc32c::crc32c(bytes).to_le_bytes());
        socket.write_all(&[&length, checksums.as_flattened(), greeting].concat()).await.unwrap();
    });
    assert_eq!(accepted.unwrap().version(), 1);
}

#[tokio::test]
async fn a_stranger_gets_no_proof_to_try_guesses_against() {
    let port = Port::open().await;
    let mut stranger = port.connect().await;
    stranger.write_all(&[hello(1, 1, false), vec![0; 32]].concat()).await.unwrap();
    assert!(matches!(port.accept(&plain(SECRET)).await, Err(Error::WrongSecret)));

    let mut answer = Vec::new();
    stranger.read_to_end(&mut answer).await.unwrap();
    assert_eq!(answer[HELLO_BYTES..], [0]);
}

#[tokio::test]
async fn a_listener_that_echoes_the_dialer_is_not_greeted() {
    let (port, ours) = (Port::open().await, plain(SECRET));
    let (dialed, rest_bytes) = join!(port.dial(&ours), async {
        let mut echo = port.socket().await;
        let hello = take(&mut echo, HELLO_BYTES).await;
        echo.write_all(&hello).await.unwrap();
        let proof = take(&mut echo, 32).await;
        echo.write_all(&[vec![1], proof].concat()).await.unwrap();
        echo.read_to_end(&mut Vec::new()).await.unwrap()
    });
    assert!(matches!((dialed, rest_bytes), (Err(Error::WrongSecret), 0)));
}

#[tokio::test]
async fn another_protocol_is_turned_away() {
    let port = Port::open().await;
    for garbage in [&b"GET / HTTP/1.1\r\n\r\n"[..], b"AMQP\0\0\x09\x01", &[0xFF; 4000]] {
        let mut stranger = port.connect().await;
        stranger.write_all(garbage).await.unwrap();
        assert!(matches!(port.accept(&plain(SECRET)).await, Err(Error::Stranger)));
    }
    drop(port.connect().await);
    assert!(matches!(port.accept(&plain(SECRET)).await, Err(Error::Closed)));
}

#[tokio::test]
async fn a_long_tls_handshake_is_not_read_to_its_end() {
    let port = Port::open().await;
    let mut stranger = port.connect().await;
    let unfinished_record = [&b"\x16\x03\x01\x3e\x80"[..], &[1; 1000]].concat();
    stranger.write_all(&[hello(1, 1, true), unfinished_record].concat()).await.unwrap();
    assert!(matches!(port.accept(&with_tls(SECRET)).await, Err(Error::Tls(_))));
}

#[tokio::test(start_paused = true)]
async fn silence_ends_at_the_deadline() {
    let (port, ours) = (Port::open().await, plain(SECRET));
    let (_silent, start) = (port.connect().await, Instant::now());
    assert!(matches!(port.accept(&ours).await, Err(Error::TimedOut)));
    assert!(matches!(port.dial(&ours).await, Err(Error::TimedOut)));
    assert_eq!(start.elapsed().as_secs(), 2 * HANDSHAKE_TIMEOUT.as_secs());
}

#[tokio::test]
async fn a_certificate_without_its_key_is_refused() {
    let tls = PeerTls::new(resolver(certificate().0, &certificate().1));
    let [dialed, _] = meet(&with_tls(SECRET), &Credentials::new(SECRET, Some(tls))).await;
    assert!(matches!(dialed, Err(Error::Tls(_))));
}

#[tokio::test]
async fn a_relay_that_terminates_tls_gets_no_line_through() {
    let ((nodes, nodes_key), (relays, relays_key)) = (certificate(), certificate());
    let ours = Credentials::new(SECRET, Some(PeerTls::new(resolver(nodes.clone(), &nodes_key))));
    let mut roots = RootCertStore::empty();
    roots.add(nodes).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange")]
    let (client, server) = (ClientConfig::builder(), ServerConfig::builder());
    let client = client.with_root_certificates(roots).with_no_client_auth();
    let server = server.with_no_client_auth().with_cert_resolver(resolver(relays, &relays_key));

    let (relay, node) = (Port::open().await, Port::open().await);
    let relaying = async {
        let (mut near, mut far) = (relay.socket().await, node.connect().await);
        far.write_all(&take(&mut near, HELLO_BYTES).await).await.unwrap();
        near.write_all(&take(&mut far, HELLO_BYTES).await).await.unwrap();
        let mut near = TlsAcceptor::from(Arc::new(server)).accept(near).await.unwrap();
        let far =
            TlsConnector::from(Arc::new(client)).connect("localhost".try_into().unwrap(), far);
        let mut far = far.await.unwrap();
        let _ = copy_bidirectional(&mut near, &mut far).await;
    };
    let (dialed, accepted, ()) = join!(relay.dial(&ours), node.accept(&ours), relaying);
    assert!(matches!(accepted, Err(Error::WrongSecret)));
    assert!(matches!(dialed, Err(Error::WrongSecret | Error::Closed)));
}

#[tokio::test]
async fn a_greeting_of_another_type_is_an_error() {
    let (port, ours) = (Port::open().await, plain(SECRET));
    let (_, accepted) = join!(waybill_peer::dial(&port.address, &ours, &()), port.accept(&ours));
    assert!(matches!(accepted, Err(Error::Greeting(_))));
}

#[test]
fn the_secret_is_not_shown() {
    assert_eq!(format!("{:?}", plain(SECRET)), "Credentials { uses_tls: false, .. }");
}

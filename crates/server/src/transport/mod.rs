//! What lies between a port and a protocol's bytes, in this order: the PROXY header, TLS and
//! WebSocket. Each is optional, and a connection pays only for those that it uses.

mod dial;
mod listener;
mod peer;
mod proxy;
mod redial;
mod stream;
mod tls;
mod websocket;

pub use self::dial::{connector, dial, roots};
pub use self::listener::{Admission, Listener, Socket, Sockets, bind_socket, has_left};
pub use self::peer::Peer;
pub use self::proxy::{Proxies, ProxyHeader};
pub use self::redial::Redial;
pub use self::stream::Stream;
pub use self::tls::{DomainTls, Tls, TlsError, TlsFiles, crypto_provider};
pub use self::websocket::{Duplex, Framing, WebSocket};

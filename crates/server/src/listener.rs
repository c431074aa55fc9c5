use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::Error;

/// Enough for a fleet that reconnects all at once. The kernel may cap it.
const BACKLOG: u32 = 8192;

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// `setting` is the one that names the port, for the error.
    pub fn bind(address: SocketAddr, setting: &'static str) -> Result<Self, Error> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Accepted sockets inherit these. The probes find dead peers that have no heartbeat.
            socket.set_nodelay(true)?;
            socket.set_keepalive(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Self { address: socket.local_addr()?, socket })
        };
        listen().map_err(|cause| Error::Listen { address, setting, cause })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits out errors: running out of file handles must not end the listener.
    pub async fn accept(&self) -> (TcpStream, SocketAddr) {
        let mut reported = false;
        loop {
            match self.socket.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !std::mem::replace(&mut reported, true) {
                        tracing::warn!("cannot accept connections on {}: {error}", self.address);
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            }
        }
    }
}

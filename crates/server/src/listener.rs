use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Error;

/// Enough for a fleet that reconnects all at once. The kernel may cap it.
const BACKLOG: u32 = 8192;

/// The file handles that no connection may take: the journal must always be able to open a file.
const KEPT_HANDLES: u64 = 64;

/// How many sockets all listeners together may have open.
#[derive(Clone)]
pub struct Sockets(Arc<Semaphore>);

/// The right to one socket.
pub struct Slot(OwnedSemaphorePermit);

impl Sockets {
    pub fn within(open_file_limit: Option<u64>) -> Self {
        let count =
            open_file_limit.map_or(u64::MAX, |limit| limit.saturating_sub(KEPT_HANDLES).max(8));
        Self(Arc::new(Semaphore::new(count.min(Semaphore::MAX_PERMITS as u64) as usize)))
    }
}

impl Slot {
    pub async fn hold_during(self, connection: impl Future) {
        connection.await;
        drop(self.0);
    }
}

pub struct Listener {
    sockets: Sockets,
    socket: TcpListener,
    address: SocketAddr,
}

impl Listener {
    /// `setting` is the one that names the port, for the error.
    pub fn bind(
        address: SocketAddr,
        setting: &'static str,
        sockets: &Sockets,
    ) -> Result<Self, Error> {
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            // Accepted sockets inherit these. The probes find dead peers that have no heartbeat.
            socket.set_nodelay(true)?;
            socket.set_keepalive(true)?;
            socket.bind(address)?;
            let socket = socket.listen(BACKLOG)?;
            Ok(Self { address: socket.local_addr()?, socket, sockets: sockets.clone() })
        };
        listen().map_err(|cause| Error::Listen { address, setting, cause })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// At the limit, new clients wait in the kernel's backlog. Errors are waited out too.
    pub async fn accept(&self) -> (TcpStream, SocketAddr, Slot) {
        let (socket, peer) = self.accept_socket().await;
        if self.sockets.0.available_permits() == 0 {
            tracing::warn!(
                "the open-file limit is reached, so {peer} waits until a connection closes"
            );
        }
        let permit = self.sockets.0.clone().acquire_owned().await;
        (socket, peer, Slot(permit.expect("the semaphore is never closed")))
    }

    async fn accept_socket(&self) -> (TcpStream, SocketAddr) {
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

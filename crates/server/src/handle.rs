//! What the HTTP interface may know of the broker, and ask of it.

use std::sync::{Arc, OnceLock};

use tokio::time::Instant;

use crate::driver::Client;
use crate::transport::{Duplex, Stream, WebSocket};
use crate::{Peer, Protocol, Running, Shared, WebSocketRoute};

/// It exists before the broker does.
#[derive(Clone, Default)]
pub struct Handle(Arc<OnceLock<Arc<Shared>>>);

impl Handle {
    /// `None` if this node can serve clients.
    pub fn why_unready(&self) -> Option<String> {
        match self.0.get().filter(|_| self.is_running()) {
            Some(shared) => shared.cluster.as_ref()?.why_unready(shared),
            None => Some("the broker is starting or stopping".into()),
        }
    }

    /// Whether recovery has ended and the ports are open. A cluster may still lack its quorum.
    pub fn is_running(&self) -> bool {
        self.0.get().is_some_and(|shared| !shared.stopping.is_cancelled())
    }

    /// `None` unless it is running.
    pub fn running(&self) -> Option<Running> {
        self.0.get().filter(|_| self.is_running()).cloned().map(Running)
    }

    /// Takes over an upgraded connection, which is then like any other. Before the broker is
    /// ready, it is closed.
    pub fn serve_websocket(
        &self,
        protocol: &Protocol,
        route: &WebSocketRoute,
        io: impl Duplex,
        mut peer: Peer,
    ) {
        let Some(shared) = self.0.get().cloned() else { return };
        // A reverse proxy may have kept the connection open for other requests.
        (peer.arrived, peer.is_websocket) = (Instant::now(), true);
        let websocket = WebSocket::new(Box::new(io), route.framing, peer.address);
        (protocol.serve)(Client { stream: Stream::WebSocket(Box::new(websocket)), peer, shared });
    }

    pub(crate) fn attach(&self, shared: Arc<Shared>) {
        self.0.get_or_init(|| shared);
    }
}

//! One HTTP connection. Nothing limits how long a request or its answer may take, for as long as the
//! client keeps up its end.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::http::{Request, Uri};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use waybill_server::{Peer, Socket};

/// The most that a request's line and headers may take.
const MAX_HEAD_BYTES: usize = 16 << 10;

/// How long a client may take over a request's head, be silent within its body, or leave an answer
/// unread.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration);

pub async fn serve(socket: Socket, peer: Peer, routes: Router, patience: Patience) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(peer.clone());
        request.extensions_mut().insert(patience);
        if let Some(uri) = without_final_slash(request.uri()) {
            *request.uri_mut() = uri;
        }
        routes.call(request)
    });
    let writes = Arc::<Writes>::default();
    let socket = TokioIo::new(Watched { socket, writes: writes.clone() });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(patience.0).max_buf_size(MAX_HEAD_BYTES);
    // The watch ends with an upgrade: a WebSocket's protocol has its own deadlines.
    tokio::select! {
        _ = http.serve_connection(socket, service).with_upgrades() => {}
        () = writes.stall(patience) => {}
    }
}

/// RabbitMQ ignores it, and its clients send it.
fn without_final_slash(uri: &Uri) -> Option<Uri> {
    let path = uri.path().strip_suffix('/').filter(|path| path.starts_with("/api/"))?;
    uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse()).ok()
}

/// The library has no deadline for a write.
#[derive(Default)]
struct Writes {
    is_blocked: AtomicBool,
    has_progressed: AtomicBool,
}

impl Writes {
    async fn stall(&self, Patience(patience): Patience) {
        loop {
            let was_blocked = self.is_blocked.load(Ordering::Relaxed);
            self.has_progressed.store(false, Ordering::Relaxed);
            tokio::time::sleep(patience).await;
            if was_blocked && !self.has_progressed.load(Ordering::Relaxed) {
                return;
            }
        }
    }

    fn note<T>(&self, write: Poll<T>) -> Poll<T> {
        self.is_blocked.store(write.is_pending(), Ordering::Relaxed);
        if write.is_ready() {
            self.has_progressed.store(true, Ordering::Relaxed);
        }
        write
    }
}

struct Watched {
    socket: Socket,
    writes: Arc<Writes>,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, writes } = self.get_mut();
        writes.note(Pin::new(socket).poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, writes } = self.get_mut();
        writes.note(Pin::new(socket).poll_write_vectored(cx, pieces))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, writes } = self.get_mut();
        writes.note(Pin::new(socket).poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, writes } = self.get_mut();
        writes.note(Pin::new(socket).poll_shutdown(cx))
    }
}

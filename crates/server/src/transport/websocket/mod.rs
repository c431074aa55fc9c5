//! A protocol's bytes inside WebSocket frames (RFC 6455), once the HTTP handshake is over.
//!
//! The library reads and writes the frames' headers. Its own connection type would gather each
//! message in a buffer that the memory budget cannot see. Here, payloads pass straight through, so
//! every limit of a protocol holds as it does over TCP, and an idle connection has no buffer.

mod decoder;
mod encoder;
mod utf8;

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tungstenite::protocol::frame::coding::CloseCode;
use waybill_model::Output;

use self::decoder::{Decoder, Ending};
use self::encoder::Encoder;

/// An HTTP connection that has been upgraded.
pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Duplex for T {}

/// How a protocol uses WebSocket's messages. In the input, their boundaries never mean anything.
#[derive(Clone, Copy)]
pub enum Framing {
    /// Binary messages only, cut anywhere. Text ends the connection [MQTT-6.0.0-1].
    Binary,
    /// Both kinds are taken, and each frame of the protocol is sent as one message: text if it is
    /// UTF-8. The function gives the length of the first frame, if it has been shown enough of it.
    WholeFrames(fn(&[u8]) -> Option<usize>),
}

pub struct WebSocket {
    io: Box<dyn Duplex>,
    peer: SocketAddr,
    decoder: Decoder,
    encoder: Encoder,
    is_flushed: bool,
    is_shut_down: bool,
}

impl WebSocket {
    pub fn new(io: Box<dyn Duplex>, framing: Framing, peer: SocketAddr) -> Self {
        Self {
            io,
            peer,
            decoder: Decoder::new(matches!(framing, Framing::WholeFrames(_))),
            encoder: Encoder::new(framing),
            is_flushed: true,
            is_shut_down: false,
        }
    }

    /// A close frame, or a frame that breaks the rules, is the end of the input.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.is_shut_down {
            // It is only read to be thrown away.
            return Pin::new(&mut self.io).poll_read(context, buffer);
        }
        let start = buffer.filled().len();
        while buffer.filled().len() == start && self.decoder.ending().is_none() {
            ready!(Pin::new(&mut self.io).poll_read(context, buffer))?;
            let wire = &mut buffer.filled_mut()[start..];
            if wire.is_empty() {
                break;
            }
            let payload_bytes = self.decoder.decode(wire, |ping| {
                self.encoder.answer_ping(ping);
                // The driver looked for something to send before it came here.
                context.waker().wake_by_ref();
            });
            buffer.set_filled(start + payload_bytes);
            if let Some(Ending::Fault(fault)) = self.decoder.ending() {
                tracing::warn!("closing the WebSocket from {}: {fault}", self.peer);
            }
        }
        Poll::Ready(Ok(()))
    }

    pub fn has_unsent(&self) -> bool {
        !self.is_flushed || self.encoder.has_unsent()
    }

    pub fn poll_send(
        &mut self,
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        if output.has_remaining() || self.encoder.has_unsent() {
            self.is_flushed = false;
            return self.encoder.poll_write(&mut self.io, context, output);
        }
        ready!(Pin::new(&mut self.io).poll_flush(context))?;
        self.is_flushed = true;
        Poll::Ready(Ok(()))
    }

    /// Section 7.1.1: the close frame is the last one, and then the server closes TCP first.
    pub async fn shut_down(&mut self) -> io::Result<()> {
        self.is_shut_down = true;
        let frame = match self.decoder.ending() {
            None => self.encoder.close(CloseCode::Normal, ""),
            Some(Ending::Closed(code)) => self.encoder.close(code, ""),
            Some(Ending::Fault(fault)) => self.encoder.close(fault.code(), &fault.to_string()),
        };
        self.io.write_all(&frame).await?;
        self.io.shutdown().await
    }
}

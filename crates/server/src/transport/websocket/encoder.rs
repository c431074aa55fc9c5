//! Puts a protocol's output into frames. Small messages are copied, so that many leave in one
//! write. Of a large one only the header is made here, and the rest goes straight from the output.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use waybill_model::Output;

use super::Framing;
use super::utf8::Utf8Check;

const MAX_COPIED_BYTES: usize = 32 << 10;

/// Beyond this, only the latest pings are answered, as section 5.5.3 of RFC 6455 allows.
const MAX_PONG_BYTES: usize = 2 << 10;

/// More than any one frame of a protocol is made of.
const MAX_CHUNKS: usize = 16;

pub struct Encoder {
    framing: Framing,
    staged: Bytes,
    /// How much of the output belongs to the last header in `staged`.
    direct_bytes: usize,
    /// They wait here for the end of a frame.
    pongs: Vec<u8>,
}

impl Encoder {
    pub fn new(framing: Framing) -> Self {
        Self { framing, staged: Bytes::new(), direct_bytes: 0, pongs: Vec::new() }
    }

    pub fn has_unsent(&self) -> bool {
        !self.staged.is_empty() || !self.pongs.is_empty()
    }

    pub fn answer_ping(&mut self, payload: &[u8]) {
        if self.pongs.len() > MAX_PONG_BYTES {
            self.pongs.clear();
        }
        write_header(&mut self.pongs, OpCode::Control(Control::Pong), payload.len());
        self.pongs.extend_from_slice(payload);
    }

    /// The last bytes of a connection whose output has all been sent.
    pub fn close(&mut self, code: CloseCode, reason: &str) -> Vec<u8> {
        let mut wire = std::mem::take(&mut self.pongs);
        write_header(&mut wire, OpCode::Control(Control::Close), size_of::<u16>() + reason.len());
        wire.put_u16(code.into());
        wire.extend_from_slice(reason.as_bytes());
        wire
    }

    pub fn poll_write(
        &mut self,
        io: &mut (impl AsyncWrite + Unpin),
        context: &mut Context<'_>,
        output: &mut Output,
    ) -> Poll<io::Result<()>> {
        if self.staged.is_empty() && self.direct_bytes == 0 {
            self.stage(output);
        }
        let mut wire = (&mut self.staged).chain(output.take(self.direct_bytes));
        ready!(poll_write_buf(Pin::new(io), context, &mut wire))?;
        self.direct_bytes = wire.last_ref().limit();
        if self.staged.is_empty() {
            // An idle connection keeps no buffer.
            self.staged = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }

    fn stage(&mut self, output: &mut Output) {
        let mut staged = std::mem::take(&mut self.pongs);
        while output.has_remaining() && self.direct_bytes == 0 {
            let (kind, message_bytes) = self.next_message(output);
            write_header(&mut staged, OpCode::Data(kind), message_bytes);
            if staged.len() + message_bytes <= MAX_COPIED_BYTES {
                staged.put(output.take(message_bytes));
            } else {
                self.direct_bytes = message_bytes;
            }
        }
        self.staged = staged.into();
    }

    fn next_message(&self, output: &Output) -> (Data, usize) {
        let Framing::WholeFrames(frame_bytes) = self.framing else {
            return (Data::Binary, output.remaining());
        };
        let mut chunks = [IoSlice::new(&[]); MAX_CHUNKS];
        let count = output.chunks_vectored(&mut chunks);
        let message_bytes = measure(&chunks[..count], frame_bytes).unwrap_or(output.remaining());
        let is_text = is_utf8(&chunks[..count], message_bytes);
        (if is_text { Data::Text } else { Data::Binary }, message_bytes)
    }
}

/// The first chunk nearly always says how long the frame is. If not, more are joined to it.
fn measure(chunks: &[IoSlice<'_>], frame_bytes: fn(&[u8]) -> Option<usize>) -> Option<usize> {
    let (first, others) = chunks.split_first()?;
    frame_bytes(first).or_else(|| {
        let mut joined = first.to_vec();
        others.iter().find_map(|chunk| {
            joined.extend_from_slice(chunk);
            frame_bytes(&joined)
        })
    })
}

fn is_utf8(chunks: &[IoSlice<'_>], mut remaining_bytes: usize) -> bool {
    let mut check = Utf8Check::default();
    let is_valid = chunks.iter().all(|chunk| {
        let piece = &chunk[..chunk.len().min(remaining_bytes)];
        remaining_bytes -= piece.len();
        check.accepts(piece)
    });
    is_valid && remaining_bytes == 0 && check.is_between_characters()
}

fn write_header(wire: &mut Vec<u8>, opcode: OpCode, payload_bytes: usize) {
    let header = FrameHeader { opcode, ..FrameHeader::default() };
    header.format(payload_bytes as u64, wire).expect("writing to a vector cannot fail");
}

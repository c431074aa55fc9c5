//! A connection's unparsed input. The buffer exists only while there is some.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use tokio::io::AsyncRead;

use crate::budget::SMALL_BYTES;

const MIN_READ_BYTES: usize = 2 << 10;
const MAX_READ_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Intake {
    buffer: Vec<u8>,
    consumed: usize,
    /// Grows while reads come back full, and shrinks when they do not.
    read_bytes: usize,
    flooded: bool,
}

impl Intake {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    pub fn is_empty(&self) -> bool {
        self.bytes().is_empty()
    }

    /// Whether the last read left more in the socket.
    pub fn is_flooded(&self) -> bool {
        self.flooded
    }

    pub fn consume(&mut self, bytes: usize) {
        self.consumed += bytes;
        // What is left is a piece of a frame, which must not pin a large buffer.
        if self.bytes().len() <= self.buffer.capacity() / 8 {
            self.buffer = self.bytes().to_vec();
            self.consumed = 0;
        }
    }

    /// Returns 0 at the end of the input. `sparing` keeps the read small. Safe to cancel.
    pub async fn read(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        sparing: bool,
    ) -> io::Result<usize> {
        let wanted = self
            .read_bytes
            .clamp(MIN_READ_BYTES, if sparing { SMALL_BYTES } else { MAX_READ_BYTES });
        let read = poll_fn(|context| {
            self.buffer.drain(..std::mem::take(&mut self.consumed));
            self.buffer.reserve_exact(wanted);
            let mut limited = bytes::BufMut::limit(&mut self.buffer, wanted);
            let poll = tokio_util::io::poll_read_buf(Pin::new(&mut *reader), context, &mut limited);
            if poll.is_pending() {
                self.consume(0);
            }
            poll
        })
        .await?;
        self.flooded = read == wanted;
        self.read_bytes =
            if self.flooded { 4 * wanted } else { (2 * read).max(wanted - wanted / 4) };
        Ok(read)
    }
}

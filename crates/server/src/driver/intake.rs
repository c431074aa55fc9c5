//! A connection's unparsed input. The buffer exists only while there is some.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncRead;
use tokio_util::io::poll_read_buf;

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

    /// Gives 0 at the end of the input. `sparing` keeps the read small.
    pub fn poll_read(
        &mut self,
        context: &mut Context<'_>,
        reader: &mut (impl AsyncRead + Unpin),
        sparing: bool,
    ) -> Poll<io::Result<usize>> {
        let wanted = self
            .read_bytes
            .clamp(MIN_READ_BYTES, if sparing { SMALL_BYTES } else { MAX_READ_BYTES });
        self.make_room(wanted);
        let mut limited = bytes::BufMut::limit(&mut self.buffer, wanted);
        let Poll::Ready(read) = poll_read_buf(Pin::new(reader), context, &mut limited)? else {
            self.consume(0);
            return Poll::Pending;
        };
        self.flooded = read == wanted;
        self.read_bytes =
            if self.flooded { 4 * wanted } else { (2 * read).max(wanted - wanted / 4) };
        Poll::Ready(Ok(read))
    }

    /// Growing by a share of what is there keeps the copying of a large frame linear.
    fn make_room(&mut self, wanted: usize) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        if self.buffer.capacity() - self.buffer.len() < wanted {
            self.buffer.reserve_exact(wanted.max(self.buffer.len() / 2));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    #[test]
    fn a_large_frame_is_moved_only_a_few_times_over_and_leaves_no_buffer() {
        let frame = vec![7; 32 << 20];
        let (mut intake, mut reader, mut moved_bytes) = (Intake::default(), &frame[..], 0);
        while !reader.is_empty() {
            let (held_bytes, capacity) = (intake.bytes().len(), intake.buffer.capacity());
            let mut context = Context::from_waker(Waker::noop());
            assert!(intake.poll_read(&mut context, &mut reader, false).is_ready());
            intake.consume(0);
            moved_bytes += if intake.buffer.capacity() == capacity { 0 } else { held_bytes };
        }
        assert!(intake.bytes() == frame && moved_bytes < 4 * frame.len());

        intake.consume(frame.len());
        assert_eq!(intake.buffer.capacity(), 0);
    }
}

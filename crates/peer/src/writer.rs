//! The sending half of a line.

use std::io::{self, ErrorKind};

use tokio::io::AsyncWriteExt;

use crate::frame::{HEADER_BYTES, Header};
use crate::{Error, Sink};

/// A buffer that has grown beyond this is given back once it is sent.
const KEPT_BYTES: usize = 1 << 20;

/// Gathers frames, and sends them in one write. How much it gathers is the caller's to bound.
pub struct Writer {
    sink: Sink,
    buffer: Vec<u8>,
    sent_bytes: usize,
    pub(crate) max_frame_bytes: usize,
}

impl Writer {
    pub(crate) fn new(sink: Sink, max_frame_bytes: usize) -> Self {
        Self { sink, buffer: Vec::new(), sent_bytes: 0, max_frame_bytes }
    }

    /// Makes a frame of what `append` adds to the vector, in which it must change nothing else. A
    /// frame that is too large is dropped, and the line can go on.
    pub fn push(&mut self, append: impl FnOnce(&mut Vec<u8>)) -> Result<(), Error> {
        let start = self.buffer.len();
        self.buffer.extend_from_slice(&[0; HEADER_BYTES]);
        append(&mut self.buffer);
        let (header, payload) = self.buffer[start..].split_at_mut(HEADER_BYTES);
        let written = Header::of(payload, self.max_frame_bytes).map(|it| it.write(header));
        written.inspect_err(|_| self.buffer.truncate(start))
    }

    pub fn unsent_bytes(&self) -> usize {
        self.buffer.len() - self.sent_bytes
    }

    /// Safe to cancel: the next call goes on where this one was.
    pub async fn flush(&mut self) -> Result<(), Error> {
        while self.unsent_bytes() > 0 {
            match self.sink.write(&self.buffer[self.sent_bytes..]).await? {
                0 => return Err(io::Error::from(ErrorKind::WriteZero).into()),
                written_bytes => self.sent_bytes += written_bytes,
            }
        }
        self.sent_bytes = 0;
        self.buffer.clear();
        if self.buffer.capacity() > KEPT_BYTES {
            self.buffer = Vec::new();
        }
        Ok(self.sink.flush().await?)
    }

    /// Sends what is left, and ends this direction. Dropping both halves ends the line at once.
    pub async fn close(mut self) -> Result<(), Error> {
        self.flush().await?;
        Ok(self.sink.shutdown().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_small_buffer_is_kept() {
        let mut writer = Writer::new(Box::new(tokio::io::sink()), usize::MAX);
        for (size_bytes, is_kept) in [(100, true), (2 * KEPT_BYTES, false)] {
            writer.push(|out| out.resize(out.len() + size_bytes, 7)).unwrap();
            writer.flush().await.unwrap();
            assert_eq!(writer.buffer.capacity() > 0, is_kept);
        }
    }
}

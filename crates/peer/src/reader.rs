//! The receiving half of a line.

use std::io::ErrorKind;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::AsyncReadExt;

use crate::frame::{HEADER_BYTES, Header};
use crate::{Error, Source};

const MIN_READ_BYTES: usize = 16 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

/// A frame is a slice of the read buffer and keeps all of that alive, so decode it and let it go.
/// After an error the line is of no more use.
pub struct Reader {
    source: Source,
    buffer: BytesMut,
    pub(crate) max_frame_bytes: usize,
}

impl Reader {
    pub(crate) fn new(source: Source, max_frame_bytes: usize) -> Self {
        Self { source, buffer: BytesMut::new(), max_frame_bytes }
    }

    /// `None` if the other node has closed the line between two frames. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            if let Some(frame) = self.buffered()? {
                return Ok(Some(frame));
            }
            if self.read().await? == 0 {
                return if self.buffer.is_empty() { Ok(None) } else { Err(Error::Closed) };
            }
        }
    }

    /// The next frame, if an earlier read has brought all of it.
    pub fn buffered(&mut self) -> Result<Option<Bytes>, Error> {
        let Some(header) = Header::read(&self.buffer, self.max_frame_bytes)? else {
            return Ok(None);
        };
        let Some(payload) = self.buffer[HEADER_BYTES..].get(..header.payload_bytes) else {
            return Ok(None);
        };
        header.check(payload)?;
        self.buffer.advance(HEADER_BYTES);
        let frame = self.buffer.split_to(header.payload_bytes).freeze();
        if frame.len() > MAX_READ_BYTES {
            // The buffer has grown for this frame, and goes with it.
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some(frame))
    }

    /// What has come of the next frame.
    pub fn unfinished_bytes(&self) -> usize {
        self.buffer.len()
    }

    async fn read(&mut self) -> Result<usize, Error> {
        // By what has come and never by what a header claims. Doubling keeps the copying linear.
        if self.buffer.capacity() - self.buffer.len() < MIN_READ_BYTES {
            self.buffer.reserve(self.buffer.len().max(MAX_READ_BYTES));
        }
        match self.source.read_buf(&mut (&mut self.buffer).limit(MAX_READ_BYTES)).await {
            // An end without TLS's goodbye. Frames have lengths, so that can hide no cut.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            read => Ok(read?),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    fn reader_of(payload: &[u8], arrived_bytes: usize) -> Reader {
        let mut bytes = [&[0; HEADER_BYTES], &payload[..arrived_bytes]].concat();
        Header::of(payload, usize::MAX).unwrap().write(&mut bytes);
        Reader::new(Box::new(Cursor::new(bytes)), usize::MAX)
    }

    #[tokio::test]
    async fn a_frame_holds_memory_only_as_it_comes_and_none_after_it_has_gone() {
        let payload = vec![7; 8 << 20];
        let mut reader = reader_of(&payload, 100);
        assert!(matches!(reader.next().await, Err(Error::Closed)));
        assert!(reader.buffer.capacity() <= MAX_READ_BYTES);

        let mut reader = reader_of(&payload, payload.len());
        assert!(reader.next().await.unwrap().unwrap() == payload);
        assert_eq!(reader.next().await.unwrap(), None);
        assert!(!reader.buffer.try_reclaim(2 * MAX_READ_BYTES));
    }
}

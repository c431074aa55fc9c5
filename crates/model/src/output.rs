use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

/// Bytes on their way to a client. Small things are copied into one buffer; large bodies are
/// referred to, and all of it leaves in one vectored write.
#[derive(Default)]
pub struct Output {
    chunks: VecDeque<Bytes>,
    chunk_bytes: usize,
    tail: Vec<u8>,
}

impl Output {
    /// From this size a body is sent from where it is. Below it, a copy costs less.
    pub const SHARE_FROM_BYTES: usize = 16 << 10;

    /// The end of the output, to append to.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.tail
    }

    /// Appends `bytes` without copying them.
    pub fn share(&mut self, bytes: Bytes) {
        self.freeze_tail();
        self.push_chunk(bytes);
    }

    fn freeze_tail(&mut self) {
        let tail = std::mem::take(&mut self.tail);
        self.push_chunk(tail.into());
    }

    fn push_chunk(&mut self, bytes: Bytes) {
        if !bytes.is_empty() {
            self.chunk_bytes += bytes.len();
            self.chunks.push_back(bytes);
        }
    }
}

impl Buf for Output {
    fn remaining(&self) -> usize {
        self.chunk_bytes + self.tail.len()
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&self.tail, |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let tail = Some(&self.tail[..]).filter(|tail| !tail.is_empty());
        let chunks = self.chunks.iter().map(|chunk| &chunk[..]).chain(tail);
        slices.iter_mut().zip(chunks).map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        if count == self.remaining() {
            // An idle connection keeps no buffer.
            *self = Self::default();
            return;
        }
        if count > self.chunk_bytes {
            self.freeze_tail();
        }
        self.chunk_bytes -= count;
        while let Some(sent) = self.chunks.pop_front_if(|chunk| chunk.len() <= count) {
            count -= sent.len();
        }
        if let Some(chunk) = self.chunks.front_mut() {
            chunk.advance(count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_its_order_however_little_each_write_takes() {
        for step in 1..12 {
            let mut output = Output::default();
            output.buffer().extend_from_slice(b"abc");
            output.share(Bytes::from_static(b"defg"));
            output.buffer().extend_from_slice(b"hijk");

            let mut sent = Vec::<u8>::new();
            while output.has_remaining() {
                let mut slices = [IoSlice::new(&[]); 4];
                output.chunks_vectored(&mut slices);
                let before = sent.len();
                sent.extend(slices.iter().flat_map(|slice| slice.iter()).take(step));
                output.advance(sent.len() - before);
            }
            assert_eq!(sent, b"abcdefghijk");
        }
    }
}

//! Writing frames.

use super::{Text, Verb, Version};

#[inline]
pub fn write_header(out: &mut Vec<u8>, name: Text<'_>, value: Text<'_>, version: Version) {
    name.write(out, version, true);
    out.push(b':');
    value.write(out, version, false);
    out.push(b'\n');
}

/// Appends one frame to a buffer. The names that it is given must need no escapes.
#[must_use = "a frame has to be ended"]
pub struct FrameWriter<'a> {
    out: &'a mut Vec<u8>,
    version: Version,
}

impl<'a> FrameWriter<'a> {
    #[inline]
    pub fn begin(out: &'a mut Vec<u8>, verb: Verb, version: Version) -> Self {
        out.extend_from_slice(verb.name().as_bytes());
        out.push(b'\n');
        Self { out, version: verb.escapes_as(version) }
    }

    #[inline]
    pub fn header(self, name: &str, value: &str) -> Self {
        self.joined(name, &[value])
    }

    /// A header whose value is these pieces, one after the other.
    #[inline]
    pub fn joined(self, name: &str, pieces: &[&str]) -> Self {
        let frame = self.spelled(name.as_bytes()).spelled(b":");
        pieces.iter().for_each(|&piece| Text::from(piece).write(frame.out, frame.version, false));
        frame.spelled(b"\n")
    }

    #[inline]
    pub fn number(self, name: &str, value: u64) -> Self {
        let frame = self.spelled(name.as_bytes()).spelled(b":");
        frame.spelled(itoa::Buffer::new().format(value).as_bytes()).spelled(b"\n")
    }

    /// A header from a frame of any version.
    #[inline]
    pub fn copy(self, name: Text<'_>, value: Text<'_>) -> Self {
        write_header(self.out, name, value, self.version);
        self
    }

    /// Bytes of the head that are in this frame's spelling already.
    #[inline]
    pub fn spelled(self, bytes: &[u8]) -> Self {
        self.out.extend_from_slice(bytes);
        self
    }

    #[inline]
    pub fn end(self) {
        self.out.extend_from_slice(b"\n\0");
    }

    #[inline]
    pub fn end_with_body(self, body: &[u8]) {
        let out = self.end_head(body.len());
        out.extend_from_slice(body);
        out.push(0);
    }

    /// The caller sends the body and the NUL.
    #[inline]
    pub fn end_head(self, body_bytes: usize) -> &'a mut Vec<u8> {
        self.number("content-length", body_bytes as u64).spelled(b"\n").out
    }
}

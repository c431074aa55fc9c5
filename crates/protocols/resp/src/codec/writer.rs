//! Replies. RESP3 has more types than RESP2, which writes each of them as the nearest that it has.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use waybill_model::topic::respell;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

pub struct Writer<'a> {
    out: &'a mut Vec<u8>,
    version: Version,
}

impl<'a> Writer<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, version: Version) -> Self {
        Self { out, version }
    }

    pub fn ok(&mut self) {
        self.simple("OK");
    }

    pub fn simple(&mut self, text: &str) -> &mut Self {
        self.raw(b"+").raw(text.as_bytes()).end_line()
    }

    /// A line break in it would let a client's words pass for a reply.
    pub fn error(&mut self, error: impl Display) {
        self.raw(b"-").raw(error.to_string().replace(['\r', '\n'], " ").as_bytes()).end_line();
    }

    #[inline]
    pub fn integer(&mut self, number: u64) -> &mut Self {
        self.numbered(b':', number)
    }

    pub fn signed(&mut self, number: i64) -> &mut Self {
        self.raw(format!(":{number}").as_bytes()).end_line()
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.bulk_length(bytes.as_ref().len()).raw(bytes.as_ref()).end_line()
    }

    /// A routing key or a binding's key, as Redis spells it.
    #[inline]
    pub fn channel(&mut self, key: &[u8]) -> &mut Self {
        self.bulk_length(key.len()).out.extend(key.iter().copied().map(respell));
        self.end_line()
    }

    /// To be followed by that many bytes, and `end_line`.
    #[inline]
    pub fn bulk_length(&mut self, length: usize) -> &mut Self {
        self.numbered(b'$', length as u64)
    }

    /// For a person to read.
    pub fn text(&mut self, text: &str) -> &mut Self {
        const FORMAT: &[u8] = b"txt:";
        match self.version {
            Version::Resp2 => self.bulk(text),
            Version::Resp3 => {
                let length = FORMAT.len() + text.len();
                self.numbered(b'=', length as u64).raw(FORMAT).raw(text.as_bytes()).end_line()
            }
        }
    }

    pub fn null(&mut self) -> &mut Self {
        self.raw(if self.version == Version::Resp3 { b"_" } else { b"$-1" }).end_line()
    }

    pub fn array(&mut self, count: usize) -> &mut Self {
        self.numbered(b'*', count as u64)
    }

    pub fn set(&mut self, count: usize) -> &mut Self {
        self.aggregate(b'~', count, count)
    }

    pub fn map(&mut self, pairs: usize) -> &mut Self {
        self.aggregate(b'%', pairs, 2 * pairs)
    }

    /// Something that may come at any time.
    #[inline]
    pub fn push(&mut self, count: usize) -> &mut Self {
        self.aggregate(b'>', count, count)
    }

    #[inline]
    pub fn end_line(&mut self) -> &mut Self {
        self.raw(b"\r\n")
    }

    #[inline]
    fn aggregate(&mut self, marker: u8, count: usize, count_as_array: usize) -> &mut Self {
        match self.version {
            Version::Resp2 => self.array(count_as_array),
            Version::Resp3 => self.numbered(marker, count as u64),
        }
    }

    /// Every message has four of these, and `write!` would take most of its time.
    #[inline]
    fn numbered(&mut self, marker: u8, mut number: u64) -> &mut Self {
        let mut line = *b"_18446744073709551615\r\n";
        let mut start = line.len() - 2;
        loop {
            start -= 1;
            line[start] = b'0' + (number % 10) as u8;
            number /= 10;
            if number == 0 {
                line[start - 1] = marker;
                return self.raw(&line[start - 1..]);
            }
        }
    }

    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }
}

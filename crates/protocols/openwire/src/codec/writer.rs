use smallvec::SmallVec;

use super::Dialect;
use super::cache::Cache;
use super::reader::COUNT_IN_SHORT;

/// Writes the fields of one frame. Room is left for its flags, so that they move nothing.
pub struct Writer<'w> {
    out: &'w mut Vec<u8>,
    /// For the count of flag bytes, and for those.
    room: std::ops::Range<usize>,
    flags: SmallVec<[u8; 16]>,
    flags_written: usize,
    pub dialect: Dialect,
    pub(super) cache: &'w mut Cache,
    omitted: Option<&'w [u8]>,
    omitted_at: Option<usize>,
}

impl<'w> Writer<'w> {
    #[inline]
    pub(super) fn open(
        code: u8,
        dialect: Dialect,
        flag_bytes: usize,
        cache: &'w mut Cache,
        out: &'w mut Vec<u8>,
    ) -> Self {
        out.push(code);
        let start = out.len();
        if dialect.is_tight {
            out.push(flag_bytes as u8);
            out.resize(out.len() + flag_bytes, 0);
        }
        let (room, flags) = (start..out.len(), SmallVec::new());
        Self { out, room, flags, flags_written: 0, dialect, cache, omitted: None, omitted_at: None }
    }

    /// These very bytes are not to be copied.
    pub(super) fn omit(&mut self, bytes: Option<&'w [u8]>) {
        self.omitted = bytes;
    }

    /// Returns where the omitted bytes belong.
    #[inline]
    pub(super) fn close(self) -> Option<usize> {
        if !self.dialect.is_tight {
            return self.omitted_at;
        }
        if self.flags.len() < self.room.len() {
            self.out[self.room.start + 1..][..self.flags.len()].copy_from_slice(&self.flags);
            return self.omitted_at;
        }
        let ([high, low], before) = ((self.flags.len() as u16).to_be_bytes(), self.out.len());
        self.out.splice(self.room, [COUNT_IN_SHORT, high, low].into_iter().chain(self.flags));
        self.omitted_at.map(|position| position + self.out.len() - before)
    }

    /// Returns its value.
    #[inline]
    pub(super) fn flag(&mut self, value: bool) -> bool {
        if !self.dialect.is_tight {
            self.out.push(value.into());
            return value;
        }
        let (byte, bit) = (self.flags_written / 8, self.flags_written % 8);
        if bit == 0 {
            self.flags.push(0);
        }
        self.flags[byte] |= u8::from(value) << bit;
        self.flags_written += 1;
        value
    }

    /// A flag that the loose encoding does not have.
    #[inline]
    pub(super) fn tight_flag(&mut self, value: bool) {
        if self.dialect.is_tight {
            self.flag(value);
        }
    }

    #[inline]
    pub(super) fn unless_null<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.flag(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    #[inline]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    /// After its 32-bit length.
    #[inline]
    pub(super) fn long_slice(&mut self, bytes: &[u8]) {
        self.bytes(&(bytes.len() as u32).to_be_bytes());
        match self.omitted.take_if(|omitted| std::ptr::eq(*omitted, bytes)) {
            Some(_) => self.omitted_at = Some(self.out.len()),
            None => self.bytes(bytes),
        }
    }
}

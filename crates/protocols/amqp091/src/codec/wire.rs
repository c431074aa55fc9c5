//! The primitive field types (section 4.2.5).

use super::DecodeError;

/// A string with a 32-bit length. A plain `&[u8]` or `&str` field has an 8-bit one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Long<'a>(pub &'a [u8]);

pub(super) struct Reader<'a> {
    rest: &'a [u8],
    /// Consecutive flags share a byte. This holds the unread ones, below a sentinel bit.
    flags: u16,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flags: 0 }
    }

    #[inline]
    pub fn read<T: Field<'a>>(&mut self) -> Result<T, DecodeError> {
        T::read(self)
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], DecodeError> {
        let (taken, rest) = self.rest.split_at_checked(count).ok_or(DecodeError::Truncated)?;
        *self = Self::new(rest);
        Ok(taken)
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub fn finish(self) -> Result<(), DecodeError> {
        match self.rest.len() {
            0 => Ok(()),
            left => Err(DecodeError::TrailingBytes(left)),
        }
    }
}

pub(super) struct Writer<'b> {
    out: &'b mut Vec<u8>,
    /// The next flag's bit in the last byte written, or 0 if it needs a new byte.
    next_flag: u8,
}

impl<'b> Writer<'b> {
    #[inline]
    pub fn new(out: &'b mut Vec<u8>) -> Self {
        Self { out, next_flag: 0 }
    }

    #[inline]
    pub fn write<'a, T: Field<'a>>(&mut self, field: T) -> &mut Self {
        field.write(self);
        self
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.next_flag = 0;
        self.out.extend_from_slice(bytes);
    }
}

pub(super) trait Field<'a>: Sized {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn write(self, writer: &mut Writer<'_>);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            #[inline]
            fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
                let bytes = reader.take(size_of::<Self>())?;
                Ok(Self::from_be_bytes(bytes.try_into().expect("took exactly this many")))
            }

            #[inline]
            fn write(self, writer: &mut Writer<'_>) {
                writer.put(&self.to_be_bytes());
            }
        }
    )*};
}

numbers!(u8, i8, u16, i16, u32, i32, u64, i64, f32, f64);

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        if reader.flags <= 1 {
            reader.flags = u16::from(reader.read::<u8>()?) | 0x100;
        }
        let flag = reader.flags & 1 != 0;
        reader.flags >>= 1;
        Ok(flag)
    }

    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        if writer.next_flag == 0 {
            writer.out.push(0);
            writer.next_flag = 1;
        }
        if let (true, Some(flags)) = (self, writer.out.last_mut()) {
            *flags |= writer.next_flag;
        }
        writer.next_flag <<= 1;
    }
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length = reader.read::<u8>()?;
        reader.take(length.into())
    }

    /// Cuts at 255 bytes. Whoever writes a value that must stay whole checks its length first.
    #[inline]
    fn write(self, writer: &mut Writer<'_>) {
        let length = u8::try_from(self.len()).unwrap_or(u8::MAX);
        writer.write(length).put(&self[..length.into()]);
    }
}

impl<'a> Field<'a> for &'a str {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        str::from_utf8(reader.read()?).map_err(|_| DecodeError::NotUtf8)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(&self.as_bytes()[..self.floor_char_boundary(255)]);
    }
}

impl<'a> Field<'a> for Long<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let length = reader.read::<u32>()?;
        reader.take(length as usize).map(Long)
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(self.0.len() as u32).put(self.0);
    }
}

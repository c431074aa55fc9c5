//! Each kind of field, in both encodings.

use std::borrow::Cow;
use std::sync::Arc;

use super::{DecodeError, MAX_NAME_BYTES, MAX_TEXT_BYTES, Reader, Structure, Writer, java_text};

pub trait Field<'a>: Sized {
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError>;

    fn write(&self, to: &mut Writer<'_>);
}

pub type Text<'a> = Option<Cow<'a, str>>;
pub type Blob<'a> = Option<&'a [u8]>;
pub type Nested<T> = Option<T>;
/// Sent once, and by its number in the marshalling cache from then on.
pub type Cached<T> = Option<Arc<T>>;
pub type Array<T> = Option<Vec<Nested<T>>>;

/// Which of its codes a structure has. It takes no room of its own, and comes before any structure
/// that is nested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Code(pub u8);

/// Without its stack and its cause, since the broker never agrees to those. No class is looked up.
#[derive(Debug, PartialEq)]
pub struct Throwable<'a> {
    pub class: Text<'a>,
    pub message: Text<'a>,
}

macro_rules! fixed_size {
    ($($number:ty),*) => {$(
        impl Field<'_> for $number {
            #[inline]
            fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
                from.bytes.array().map(Self::from_be_bytes)
            }

            #[inline]
            fn write(&self, to: &mut Writer<'_>) {
                to.bytes(&self.to_be_bytes());
            }
        }
    )*};
}

fixed_size!(u8, i8, i16, i32, u64);

impl Field<'_> for bool {
    #[inline]
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        from.flag()
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        to.flag(*self);
    }
}

impl Field<'_> for i64 {
    #[inline]
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        Ok(match if from.dialect.is_tight { (from.flag()?, from.flag()?) } else { (true, true) } {
            (false, false) => 0,
            (false, true) => u16::from_be_bytes(from.bytes.array()?).into(),
            (true, false) => u32::from_be_bytes(from.bytes.array()?).into(),
            (true, true) => Self::from_be_bytes(from.bytes.array()?),
        })
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        let (flags, size_bytes) = match *self {
            _ if !to.dialect.is_tight => ([true, true], 8),
            0 => ([false, false], 0),
            1..=0xFFFF => ([false, true], 2),
            0x1_0000..=0xFFFF_FFFF => ([true, false], 4),
            _ => ([true, true], 8),
        };
        flags.into_iter().for_each(|flag| to.tight_flag(flag));
        to.bytes(&self.to_be_bytes()[8 - size_bytes..]);
    }
}

impl Field<'_> for Code {
    #[inline]
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        Ok(Self(from.code))
    }

    fn write(&self, _: &mut Writer<'_>) {}
}

impl<'a> Field<'a> for Text<'a> {
    #[inline]
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError> {
        from.unless_null(|from| {
            let _is_ascii = from.tight_flag()?;
            Ok(java_text::decode(from.bytes.short_slice()?))
        })
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        to.unless_null(self.as_deref(), |to, text| {
            let bytes = java_text::encode_at_most(text, MAX_TEXT_BYTES);
            to.tight_flag(bytes.is_ascii());
            to.bytes(&(bytes.len() as u16).to_be_bytes());
            to.bytes(&bytes);
        });
    }
}

/// A name. Null is the same as empty.
impl Field<'_> for String {
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        let name = Text::read(from)?.unwrap_or_default();
        (name.len() <= MAX_NAME_BYTES).then(|| name.into()).ok_or(DecodeError::NameTooLong)
    }

    fn write(&self, to: &mut Writer<'_>) {
        Text::Some(self.into()).write(to);
    }
}

impl<'a> Field<'a> for Blob<'a> {
    #[inline]
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError> {
        from.unless_null(|from| from.bytes.long_slice())
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        to.unless_null(*self, Writer::long_slice);
    }
}

/// A binary name. Null is the same as empty.
impl Field<'_> for Vec<u8> {
    fn read(from: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        let name = Blob::read(from)?.unwrap_or_default();
        (name.len() <= MAX_NAME_BYTES).then(|| name.into()).ok_or(DecodeError::NameTooLong)
    }

    fn write(&self, to: &mut Writer<'_>) {
        Blob::Some(self).write(to);
    }
}

/// No structure can have one of its own type within it, so the nesting is bounded.
impl<'a, T: Structure<'a>> Field<'a> for Nested<T> {
    #[inline]
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError> {
        from.unless_null(|from| {
            let code = from.bytes.byte()?;
            if is_marshall_aware(code) && from.tight_flag()? {
                return Err(DecodeError::Premarshalled);
            }
            T::read(code, from)
        })
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        write_nested(self.as_ref(), to);
    }
}

#[inline]
pub(super) fn write_nested<'a>(structure: Option<&impl Structure<'a>>, to: &mut Writer<'_>) {
    to.unless_null(structure, |to, structure| {
        to.bytes(&[structure.code()]);
        if is_marshall_aware(structure.code()) {
            to.tight_flag(false);
        }
        structure.write(to);
    });
}

/// Java lets a message come ready-made within another frame, and never sends one so.
fn is_marshall_aware(code: u8) -> bool {
    super::commands::Message::has_code(code)
}

impl<'a, T: Structure<'a>> Field<'a> for Array<T> {
    #[inline]
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError> {
        from.unless_null(|from| (0..i16::read(from)?).map(|_| Field::read(from)).collect())
    }

    #[inline]
    fn write(&self, to: &mut Writer<'_>) {
        to.unless_null(self.as_ref(), |to, elements| {
            let count = i16::try_from(elements.len()).unwrap_or(i16::MAX);
            count.write(to);
            elements[..count as usize].iter().for_each(|element| element.write(to));
        });
    }
}

impl<'a> Field<'a> for Option<Throwable<'a>> {
    #[inline]
    fn read(from: &mut Reader<'a, '_>) -> Result<Self, DecodeError> {
        from.unless_null(|from| {
            Ok(Throwable { class: Field::read(from)?, message: Field::read(from)? })
        })
    }

    fn write(&self, to: &mut Writer<'_>) {
        to.unless_null(self.as_ref(), |to, Throwable { class, message }| {
            class.write(to);
            message.write(to);
        });
    }
}

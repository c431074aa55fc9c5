//! From a list of fields to the code that reads and writes them, in every dialect.

use super::{DecodeError, Reader, Writer};

/// Something with a code: a frame, or an object within one.
pub trait Structure<'a>: Sized {
    fn has_code(code: u8) -> bool;

    fn code(&self) -> u8;

    fn read(code: u8, from: &mut Reader<'a, '_>) -> Result<Self, DecodeError>;

    fn write(&self, to: &mut Writer<'_>);
}

/// `Name = code { field: Type, later_field since version: Type, }`, with the fields in the order in
/// which they travel. One with a range of codes has a field `code`.
macro_rules! structures {
    ($(
        $(#[$attribute:meta])*
        $name:ident $(<$life:lifetime>)? = $first:literal $(..= $last:literal)? {
            $($(#[$doc:meta])* $field:ident $(since $version:literal)?: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Debug, Default, PartialEq)]
        pub struct $name $(<$life>)? {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl<'a> $crate::codec::Structure<'a> for $name $(<$life>)? {
            #[inline]
            fn has_code(code: u8) -> bool {
                matches!(code, $first $(..= $last)?)
            }

            $crate::codec::structure::structures!(@code $first $($last)?);

            #[inline]
            fn read(
                code: u8,
                from: &mut $crate::codec::Reader<'a, '_>,
            ) -> Result<Self, $crate::codec::DecodeError> {
                if !Self::has_code(code) {
                    return Err($crate::codec::DecodeError::Unexpected(code));
                }
                from.code = code;
                Ok(Self {$(
                    $field: match () {
                        $(() if from.dialect.version < $version => Default::default(),)?
                        () => $crate::codec::Field::read(from)?,
                    },
                )*})
            }

            #[inline]
            fn write(&self, to: &mut $crate::codec::Writer<'_>) {
                $(match () {
                    $(() if to.dialect.version < $version => {})?
                    () => $crate::codec::Field::write(&self.$field, to),
                })*
            }
        }
    )*};
    (@code $only:literal) => {
        fn code(&self) -> u8 {
            $only
        }
    };
    (@code $first:literal $last:literal) => {
        fn code(&self) -> u8 {
            self.code.0
        }
    };
}

/// An enum of structures, which their codes tell apart.
macro_rules! one_of {
    (
        $(#[$attribute:meta])*
        $name:ident $(<$life:lifetime>)? { $($variant:ident($type:ty),)* }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, PartialEq)]
        pub enum $name $(<$life>)? {
            $($variant($type),)*
        }

        impl<'a> $crate::codec::Structure<'a> for $name $(<$life>)? {
            fn has_code(code: u8) -> bool {
                $(<$type>::has_code(code))||*
            }

            fn code(&self) -> u8 {
                match self {
                    $(Self::$variant(inner) => inner.code(),)*
                }
            }

            #[inline]
            fn read(
                code: u8,
                from: &mut $crate::codec::Reader<'a, '_>,
            ) -> Result<Self, $crate::codec::DecodeError> {
                $(if <$type>::has_code(code) {
                    return <$type>::read(code, from).map(Self::$variant);
                })*
                Err($crate::codec::DecodeError::Unexpected(code))
            }

            fn write(&self, to: &mut $crate::codec::Writer<'_>) {
                match self {
                    $(Self::$variant(inner) => inner.write(to),)*
                }
            }
        }
    };
}

pub(crate) use {one_of, structures};

/// For a field that only brokers in a network fill in. It has to be null.
#[derive(Debug, PartialEq)]
pub enum Absent {}

impl Structure<'_> for Absent {
    fn has_code(_: u8) -> bool {
        false
    }

    fn code(&self) -> u8 {
        match *self {}
    }

    fn read(code: u8, _: &mut Reader<'_, '_>) -> Result<Self, DecodeError> {
        Err(DecodeError::Unexpected(code))
    }

    fn write(&self, _: &mut Writer<'_>) {}
}

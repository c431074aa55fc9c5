//! The basic class's properties: a word of flags, then a value for each flag that is set.

use super::wire::{Reader, Writer};
use super::{DecodeError, RawTable};

macro_rules! properties {
    ($($bit:literal => $name:ident: $type:ty,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct BasicProperties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> BasicProperties<'a> {
            #[inline(always)]
            pub fn decode(encoded: &'a [u8]) -> Result<Self, DecodeError> {
                let mut reader = Reader::new(encoded);
                let flags: u16 = reader.read()?;
                let unknown = flags $(& !(1 << $bit))*;
                if unknown != 0 {
                    return Err(DecodeError::UnknownProperties(unknown));
                }
                let properties = Self {
                    $($name: if flags & (1 << $bit) != 0 { Some(reader.read()?) } else { None },)*
                };
                reader.finish()?;
                Ok(properties)
            }

            pub fn encode(&self) -> Vec<u8> {
                let mut encoded = Vec::new();
                let mut writer = Writer::new(&mut encoded);
                writer.write($(u16::from(self.$name.is_some()) << $bit)|*);
                $(if let Some(value) = self.$name {
                    writer.write(value);
                })*
                encoded
            }
        }
    };
}

properties! {
    15 => content_type: &'a [u8],
    14 => content_encoding: &'a [u8],
    13 => headers: RawTable<'a>,
    12 => delivery_mode: u8,
    11 => priority: u8,
    10 => correlation_id: &'a [u8],
    9 => reply_to: &'a [u8],
    8 => expiration: &'a [u8],
    7 => message_id: &'a [u8],
    6 => timestamp: i64,
    5 => kind: &'a [u8],
    4 => user_id: &'a [u8],
    3 => app_id: &'a [u8],
    2 => cluster_id: &'a [u8],
}

impl BasicProperties<'_> {
    /// The delivery mode of a persistent message.
    pub const PERSISTENT: u8 = 2;
}

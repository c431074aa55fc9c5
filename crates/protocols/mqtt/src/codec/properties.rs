//! MQTT 5's properties (section 2.2.2). They stay in their encoding, and are read when asked for.

use std::ops::RangeInclusive;

use super::{Fault, Reader, Writer};

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Byte,
    U16,
    U32,
    Varint,
    Text,
    Binary,
    Pair,
}

const ANY: RangeInclusive<u32> = 0..=u32::MAX;
const FLAG: RangeInclusive<u32> = 0..=1;
const NOT_ZERO: RangeInclusive<u32> = 1..=u32::MAX;

macro_rules! properties {
    ($($code:literal => $name:ident: $shape:ident, $range:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum PropertyId {
            $($name = $code,)*
        }

        impl PropertyId {
            fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// Its type, and the numbers that it may be.
            fn shape(self) -> (Shape, RangeInclusive<u32>) {
                match self {
                    $(Self::$name => (Shape::$shape, $range),)*
                }
            }
        }
    };
}

properties! {
    0x01 => PayloadFormatIndicator: Byte, FLAG;
    0x02 => MessageExpiryInterval: U32, ANY;
    0x03 => ContentType: Text, ANY;
    0x08 => ResponseTopic: Text, ANY;
    0x09 => CorrelationData: Binary, ANY;
    0x0B => SubscriptionIdentifier: Varint, NOT_ZERO;
    0x11 => SessionExpiryInterval: U32, ANY;
    0x12 => AssignedClientIdentifier: Text, ANY;
    0x13 => ServerKeepAlive: U16, ANY;
    0x15 => AuthenticationMethod: Text, ANY;
    0x16 => AuthenticationData: Binary, ANY;
    0x17 => RequestProblemInformation: Byte, FLAG;
    0x18 => WillDelayInterval: U32, ANY;
    0x19 => RequestResponseInformation: Byte, FLAG;
    0x1A => ResponseInformation: Text, ANY;
    0x1C => ServerReference: Text, ANY;
    0x1F => ReasonString: Text, ANY;
    0x21 => ReceiveMaximum: U16, NOT_ZERO;
    0x22 => TopicAliasMaximum: U16, ANY;
    0x23 => TopicAlias: U16, ANY;
    0x24 => MaximumQos: Byte, FLAG;
    0x25 => RetainAvailable: Byte, FLAG;
    0x26 => UserProperty: Pair, ANY;
    0x27 => MaximumPacketSize: U32, NOT_ZERO;
    0x28 => WildcardSubscriptionAvailable: Byte, FLAG;
    0x29 => SubscriptionIdentifierAvailable: Byte, FLAG;
    0x2A => SharedSubscriptionAvailable: Byte, FLAG;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PropertyValue<'a> {
    Number(u32),
    Text(&'a str),
    Binary(&'a [u8]),
    Pair(&'a str, &'a str),
}

pub struct Property<'a> {
    pub id: PropertyId,
    pub value: PropertyValue<'a>,
    /// With its identifier.
    pub encoded: &'a [u8],
}

/// Without their length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Properties<'a>(pub &'a [u8]);

impl<'a> Properties<'a> {
    /// User properties are always allowed.
    #[inline]
    pub fn read(reader: &mut Reader<'a>, allowed: &[PropertyId]) -> Result<Self, Fault> {
        let length = reader.varint()?;
        let properties = Self(reader.take(length as usize)?);
        if length > 0 {
            properties.check(allowed)?;
        }
        Ok(properties)
    }

    fn check(self, allowed: &[PropertyId]) -> Result<(), Fault> {
        let (mut reader, mut seen) = (Reader(self.0), 0_u64);
        while !reader.0.is_empty() {
            let Property { id, value, .. } = read_one(&mut reader)?;
            if id == PropertyId::UserProperty {
                continue;
            }
            if !allowed.contains(&id) {
                return Err(Fault::malformed(format_args!("it may not have the property {id:?}")));
            }
            if seen & 1 << id as u8 != 0 {
                return Err(Fault::protocol_error(format_args!("{id:?} is given twice")));
            }
            seen |= 1 << id as u8;
            if let PropertyValue::Number(number) = value
                && !id.shape().1.contains(&number)
            {
                return Err(Fault::protocol_error(format_args!("{id:?} cannot be {number}")));
            }
        }
        Ok(())
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Property<'a>> {
        let mut reader = Reader(self.0);
        std::iter::from_fn(
            move || if reader.0.is_empty() { None } else { read_one(&mut reader).ok() },
        )
    }

    #[inline]
    pub fn get(self, id: PropertyId) -> Option<PropertyValue<'a>> {
        self.iter().find(|property| property.id == id).map(|property| property.value)
    }

    #[inline]
    pub fn number(self, id: PropertyId) -> Option<u32> {
        match self.get(id)? {
            PropertyValue::Number(number) => Some(number),
            _ => None,
        }
    }
}

fn read_one<'a>(reader: &mut Reader<'a>) -> Result<Property<'a>, Fault> {
    let start = reader.0;
    let code = reader.byte()?;
    let id = PropertyId::from_code(code)
        .ok_or_else(|| Fault::malformed(format_args!("there is no property {code:#04x}")))?;
    let value = match id.shape().0 {
        Shape::Byte => PropertyValue::Number(reader.byte()?.into()),
        Shape::U16 => PropertyValue::Number(reader.u16()?.into()),
        Shape::U32 => PropertyValue::Number(reader.u32()?),
        Shape::Varint => PropertyValue::Number(reader.varint()?),
        Shape::Text => PropertyValue::Text(reader.string()?),
        Shape::Binary => PropertyValue::Binary(reader.binary()?),
        Shape::Pair => PropertyValue::Pair(reader.string()?, reader.string()?),
    };
    Ok(Property { id, value, encoded: &start[..start.len() - reader.0.len()] })
}

impl Writer<'_> {
    pub fn property(&mut self, id: PropertyId, value: PropertyValue<'_>) -> &mut Self {
        self.byte(id as u8);
        match (value, id.shape().0) {
            (PropertyValue::Number(number), Shape::Byte) => self.byte(number as u8),
            (PropertyValue::Number(number), Shape::U16) => self.u16(number as u16),
            (PropertyValue::Number(number), Shape::Varint) => self.varint(number as usize),
            (PropertyValue::Number(number), _) => self.raw(&number.to_be_bytes()),
            (PropertyValue::Text(text), _) => self.string(text),
            (PropertyValue::Binary(bytes), _) => self.binary(bytes),
            (PropertyValue::Pair(name, value), _) => self.string(name).string(value),
        }
    }

    pub fn user_property(&mut self, name: &str, value: &str) -> &mut Self {
        self.property(PropertyId::UserProperty, PropertyValue::Pair(name, value))
    }

    /// With their length.
    #[inline]
    pub fn properties(&mut self, encoded: &[u8]) -> &mut Self {
        self.varint(encoded.len()).raw(encoded)
    }
}

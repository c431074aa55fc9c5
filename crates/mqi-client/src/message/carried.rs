//! The descriptor's fields that travel as properties, under the names that IBM's JMS has for them.

use waybill_model::{Table, Value};

use crate::abi::*;

pub const DESCRIPTOR_PREFIX: &str = "JMS_IBM_MQMD_";

enum Slot<'a> {
    Number(&'a mut i32),
    Text(&'a mut [u8]),
    Bytes(&'a mut [u8]),
}

fn slots(md: &mut MQMD) -> impl Iterator<Item = (&'static str, Slot<'_>)> {
    macro_rules! slots {
        ($($kind:ident: $($field:ident),*;)*) => {
            [$($((stringify!($field), Slot::$kind(&mut md.$field))),*),*].into_iter()
        };
    }
    slots! {
        Number: Report, MsgType, Feedback, Encoding, CodedCharSetId, Priority, PutApplType, MsgFlags;
        Text: Format, ReplyToQMgr, UserIdentifier, ApplIdentityData, PutApplName, PutDate, PutTime, ApplOriginData;
        Bytes: AccountingToken;
    }
}

/// A property for each field that is not as implied.
pub fn differences(mut md: MQMD, mut implied: MQMD) -> Vec<(String, Value)> {
    let pairs = slots(&mut md).zip(slots(&mut implied));
    let differing = pairs.filter(|((_, slot), (_, usual))| slot.value() != usual.value());
    differing.map(|((name, slot), _)| ([DESCRIPTOR_PREFIX, name].concat(), slot.value())).collect()
}

/// Takes them out of the properties. One of the wrong type changes nothing.
pub fn apply(properties: &mut Table, md: &mut MQMD) {
    for (name, value) in properties.0.extract_if(.., |it| it.0.starts_with(DESCRIPTOR_PREFIX)) {
        let slot = slots(md).find(|slot| slot.0 == &name[DESCRIPTOR_PREFIX.len()..]);
        match (slot.map(|slot| slot.1), value.as_bytes()) {
            (Some(Slot::Number(field)), _) => {
                *field = value.as_integer().and_then(|it| it.try_into().ok()).unwrap_or(*field);
            }
            (Some(Slot::Text(field)), Some(text)) => fill(field, text, b' '),
            (Some(Slot::Bytes(field)), Some(bytes)) => fill(field, bytes, 0),
            _ => {}
        }
    }
}

impl Slot<'_> {
    fn value(&self) -> Value {
        match self {
            Self::Number(number) => Value::I32(**number),
            Self::Text(text) => Value::from_bytes(trimmed(text)),
            Self::Bytes(bytes) => Value::Bytes(bytes.to_vec()),
        }
    }
}

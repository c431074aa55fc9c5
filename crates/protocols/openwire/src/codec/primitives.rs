//! Typed values, as in a message's properties and in the body of a map or a stream message. Each is
//! a type byte and its bytes. A map is a count, and then a name and a value for each entry.

use waybill_model::{Limit, Payload, Table, Value};

use super::reader::Cursor;
use super::{DecodeError, MAX_TEXT_BYTES, java_text};

const NULL: u8 = 0;
const BOOLEAN: u8 = 1;
const BYTE: u8 = 2;
const CHAR: u8 = 3;
const SHORT: u8 = 4;
const INT: u8 = 5;
const LONG: u8 = 6;
const DOUBLE: u8 = 7;
const FLOAT: u8 = 8;
const STRING: u8 = 9;
const BYTES: u8 = 10;
const MAP: u8 = 11;
const LIST: u8 = 12;
const BIG_STRING: u8 = 13;

/// One entry of a map, as it is encoded.
pub struct Entry<'a> {
    pub name: &'a [u8],
    value: &'a [u8],
    whole: &'a [u8],
}

impl Entry<'_> {
    pub fn value(&self) -> Value {
        Decoder::of(self.value).value(0).unwrap_or(Value::Null)
    }
}

/// Checks a map, without taking memory for it.
#[inline]
pub fn for_each_entry<'a, E: From<DecodeError>>(
    map: &'a [u8],
    max_depth: Limit,
    mut each: impl FnMut(Entry<'a>) -> Result<(), E>,
) -> Result<(), E> {
    let mut rest = Cursor(map);
    for _ in 0..count(&mut rest)? {
        let whole = rest.0;
        let name = rest.short_slice()?;
        let value = rest.0;
        skip(&mut rest, 1, max_depth)?;
        let taken = |from: &'a [u8]| &from[..from.len() - rest.0.len()];
        each(Entry { name, value: taken(value), whole: taken(whole) })?;
    }
    Ok(())
}

fn skip(rest: &mut Cursor<'_>, depth: u64, max_depth: Limit) -> Result<(), DecodeError> {
    match rest.byte()? {
        NULL => Ok(()),
        BOOLEAN | BYTE => rest.take(1).map(drop),
        CHAR | SHORT => rest.take(2).map(drop),
        INT | FLOAT => rest.take(4).map(drop),
        LONG | DOUBLE => rest.take(8).map(drop),
        STRING => rest.short_slice().map(drop),
        BYTES | BIG_STRING => rest.long_slice().map(drop),
        MAP | LIST if !max_depth.allows(depth + 1) => Err(DecodeError::TooDeep(max_depth)),
        kind @ (MAP | LIST) => (0..count(rest)?).try_for_each(|_| {
            if kind == MAP {
                rest.short_slice()?;
            }
            skip(rest, depth + 1, max_depth)
        }),
        kind => Err(DecodeError::UnknownValue(kind)),
    }
}

/// A null map has a negative one.
fn count(rest: &mut Cursor<'_>) -> Result<i32, DecodeError> {
    rest.array().map(i32::from_be_bytes)
}

pub fn decode_properties(map: &[u8]) -> Result<Table, DecodeError> {
    Decoder::of(map).map(0)
}

pub fn decode_map_body(map: &[u8]) -> Result<Table, DecodeError> {
    Decoder::of_body(map).map(0)
}

/// Values one after the other, without a count.
pub fn decode_stream_body(stream: &[u8]) -> Result<Vec<Value>, DecodeError> {
    let mut decoder = Decoder::of_body(stream);
    std::iter::from_fn(|| (!decoder.rest.0.is_empty()).then(|| decoder.value(0))).collect()
}

struct Decoder<'a> {
    rest: Cursor<'a>,
    values_left: usize,
    keeps_chars: bool,
}

impl<'a> Decoder<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        Self { rest: Cursor(bytes), values_left: usize::MAX, keeps_chars: false }
    }

    fn of_body(bytes: &'a [u8]) -> Self {
        Self { rest: Cursor(bytes), values_left: Payload::MAX_VALUES, keeps_chars: true }
    }

    fn map(&mut self, depth: u64) -> Result<Table, DecodeError> {
        let count = count(&mut self.rest)?;
        let entry =
            |_| Ok((java_text::decode(self.rest.short_slice()?).into(), self.value(depth)?));
        (0..count).map(entry).collect::<Result<_, _>>().map(Table)
    }

    fn value(&mut self, depth: u64) -> Result<Value, DecodeError> {
        self.values_left = self.values_left.checked_sub(1).ok_or(DecodeError::TooManyValues)?;
        let (rest, text) = (&mut self.rest, |bytes| Value::Text(java_text::decode(bytes).into()));
        Ok(match rest.byte()? {
            NULL => Value::Null,
            BOOLEAN => Value::Bool(rest.byte()? != 0),
            BYTE => Value::I8(i8::from_be_bytes(rest.array()?)),
            CHAR => {
                let unit = u16::from_be_bytes(rest.array()?);
                let character = char::from_u32(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
                if self.keeps_chars {
                    Value::Char(character)
                } else {
                    Value::Text(character.into())
                }
            }
            SHORT => Value::I16(i16::from_be_bytes(rest.array()?)),
            INT => Value::I32(i32::from_be_bytes(rest.array()?)),
            LONG => Value::I64(i64::from_be_bytes(rest.array()?)),
            FLOAT => Value::F32(f32::from_be_bytes(rest.array()?)),
            DOUBLE => Value::F64(f64::from_be_bytes(rest.array()?)),
            STRING => text(rest.short_slice()?),
            BIG_STRING => text(rest.long_slice()?),
            BYTES => Value::Bytes(rest.long_slice()?.into()),
            MAP | LIST if !Limit::ANY_DEPTH.allows(depth) => {
                return Err(DecodeError::TooDeep(Limit::ANY_DEPTH));
            }
            MAP => Value::Table(self.map(depth + 1)?),
            LIST => Value::List(
                (0..count(rest)?).map(|_| self.value(depth + 1)).collect::<Result<_, _>>()?,
            ),
            kind => return Err(DecodeError::UnknownValue(kind)),
        })
    }
}

/// A map that has been checked, without the entries that `is_dropped` or `added` names, and with
/// the latter.
pub fn edit(map: Option<&[u8]>, is_dropped: impl Fn(&[u8]) -> bool, added: &Table) -> Vec<u8> {
    let (mut edited, mut count) = (vec![0; 4], added.0.len() as u32);
    let keep = |Entry { name, whole, .. }| {
        if !is_dropped(name) && added.iter().all(|(other, _)| other.as_bytes() != name) {
            edited.extend_from_slice(whole);
            count += 1;
        }
        Ok::<_, DecodeError>(())
    };
    map.map(|map| for_each_entry(map, Limit::ANY_DEPTH, keep));
    added.iter().for_each(|(name, value)| encode_entry(name, value, false, &mut edited));
    edited[..4].copy_from_slice(&count.to_be_bytes());
    edited
}

pub fn encode_map(table: &Table) -> Vec<u8> {
    edit(None, |_| false, table)
}

pub fn encode_map_body(table: &Table) -> Vec<u8> {
    let mut body = (table.0.len() as u32).to_be_bytes().to_vec();
    table.iter().for_each(|(name, value)| encode_entry(name, value, true, &mut body));
    body
}

pub fn encode_stream_body(values: &[Value]) -> Vec<u8> {
    let mut body = Vec::new();
    values.iter().for_each(|value| encode_value(value, true, &mut body));
    body
}

fn encode_entry(name: &str, value: &Value, is_nested: bool, out: &mut Vec<u8>) {
    let name = java_text::encode_at_most(name, MAX_TEXT_BYTES);
    out.extend((name.len() as u16).to_be_bytes());
    out.extend_from_slice(&name);
    encode_value(value, is_nested, out);
}

/// Java has no unsigned number, so each becomes the next wider one.
fn encode_value(value: &Value, is_nested: bool, out: &mut Vec<u8>) {
    let mut put = |kind: u8, bytes: &[u8]| {
        out.push(kind);
        out.extend_from_slice(bytes);
    };
    let length = |length: usize| (length as u32).to_be_bytes();
    match value {
        Value::Null => put(NULL, &[]),
        Value::Bool(truth) => put(BOOLEAN, &[u8::from(*truth)]),
        Value::I8(number) => put(BYTE, &number.to_be_bytes()),
        Value::U8(number) => put(SHORT, &i16::from(*number).to_be_bytes()),
        Value::I16(number) => put(SHORT, &number.to_be_bytes()),
        Value::U16(number) => put(INT, &i32::from(*number).to_be_bytes()),
        Value::I32(number) => put(INT, &number.to_be_bytes()),
        Value::U32(number) => put(LONG, &i64::from(*number).to_be_bytes()),
        Value::I64(number) | Value::Timestamp(number) => put(LONG, &number.to_be_bytes()),
        Value::F32(number) => put(FLOAT, &number.to_be_bytes()),
        Value::F64(number) => put(DOUBLE, &number.to_be_bytes()),
        Value::Char(character) if character.len_utf16() == 1 => {
            put(CHAR, &(*character as u16).to_be_bytes())
        }
        Value::Decimal { .. } | Value::Char(_) => {
            encode_value(&Value::Text(value.to_string()), is_nested, out)
        }
        Value::Text(text) => {
            // `MarshallingSupport` reads a property as standard UTF-8, unless it is nested.
            let bytes = if is_nested { java_text::encode(text) } else { text.as_bytes().into() };
            match i16::try_from(bytes.len()) {
                Ok(short) => put(STRING, &short.to_be_bytes()),
                Err(_) => put(BIG_STRING, &length(bytes.len())),
            }
            out.extend_from_slice(&bytes);
        }
        Value::Bytes(bytes) => {
            put(BYTES, &length(bytes.len()));
            out.extend_from_slice(bytes);
        }
        Value::List(values) => {
            put(LIST, &length(values.len()));
            values.iter().for_each(|value| encode_value(value, true, out));
        }
        Value::Table(table) => {
            put(MAP, &length(table.0.len()));
            table.iter().for_each(|(name, value)| encode_entry(name, value, true, out));
        }
    }
}

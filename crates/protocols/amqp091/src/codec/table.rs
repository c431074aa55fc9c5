//! Field tables, with RabbitMQ's type letters, which differ from the specification's.

use std::ops::Range;

use waybill_model::{Limit, Table, Value};

use super::wire::{Field, Reader, Writer};
use super::{DecodeError, Long};

/// A table's entries as they are on the wire, without the length in front. Not yet checked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RawTable<'a>(pub &'a [u8]);

impl<'a> Field<'a> for RawTable<'a> {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.read().map(|Long(entries)| Self(entries))
    }

    fn write(self, writer: &mut Writer<'_>) {
        writer.write(Long(self.0));
    }
}

impl<'a> RawTable<'a> {
    /// Checks the whole table without allocating, and shows `notice` what it meets.
    pub fn check(
        self,
        max_depth: Limit,
        notice: impl FnMut(Notice<'a>),
    ) -> Result<(), DecodeError> {
        Checker { table: self.0, max_depth, notice }.container(b'F', self.0, 1)
    }

    pub fn decode(self, max_depth: Limit) -> Result<Table, DecodeError> {
        self.check(max_depth, |_| {})?;
        read_entries(self.0)
    }

    /// The entries, less those with certain names. They must have been checked.
    pub fn without(self, is_removed: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let mut kept = Vec::with_capacity(self.0.len());
        let keep = |notice| match notice {
            Notice::Entry { name, span, .. } if !is_removed(name) => {
                kept.extend_from_slice(&self.0[span])
            }
            _ => {}
        };
        self.check(Limit::ANY_DEPTH, keep).map_or_else(|_| self.0.to_vec(), |()| kept)
    }
}

/// A value that has been checked, with its type letter.
#[derive(Clone, Copy)]
pub struct RawValue<'a>(&'a [u8]);

impl<'a> RawValue<'a> {
    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == b"V"
    }

    #[inline]
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        match self.0 {
            [b'S' | b'x', _, _, _, _, bytes @ ..] => Some(bytes),
            _ => None,
        }
    }

    pub fn decode(self) -> Result<Value, DecodeError> {
        read_value(&mut Reader::new(self.0))
    }
}

pub enum Notice<'a> {
    /// An entry of the table itself, and where it is.
    Entry { name: &'a [u8], value: RawValue<'a>, span: Range<usize> },
    /// The type letter at `offset` is one that py-amqp writes and most clients cannot read.
    /// `usual` stands for the same bytes.
    RareLetter { offset: usize, usual: u8 },
}

struct Checker<'a, F> {
    table: &'a [u8],
    max_depth: Limit,
    notice: F,
}

impl<'a, F: FnMut(Notice<'a>)> Checker<'a, F> {
    /// `kind` is the letter of a table or of an array.
    fn container(&mut self, kind: u8, content: &'a [u8], depth: u64) -> Result<(), DecodeError> {
        if !self.max_depth.allows(depth) {
            return Err(DecodeError::TooDeep(self.max_depth));
        }
        let mut reader = Reader::new(content);
        while !reader.rest().is_empty() {
            let start = self.offset_of(&reader);
            let name = if kind == b'F' { reader.read()? } else { &[][..] };
            let value_start = self.offset_of(&reader);
            self.value(&mut reader, depth)?;
            if depth == 1 {
                let end = self.offset_of(&reader);
                let value = RawValue(&self.table[value_start..end]);
                (self.notice)(Notice::Entry { name, value, span: start..end });
            }
        }
        Ok(())
    }

    fn offset_of(&self, reader: &Reader<'a>) -> usize {
        reader.rest().as_ptr().addr() - self.table.as_ptr().addr()
    }

    fn value(&mut self, reader: &mut Reader<'a>, depth: u64) -> Result<(), DecodeError> {
        let offset = self.offset_of(reader);
        let letter = reader.read()?;
        match letter {
            b'L' => (self.notice)(Notice::RareLetter { offset, usual: b'l' }),
            b'U' => (self.notice)(Notice::RareLetter { offset, usual: b's' }),
            _ => {}
        }
        let size_bytes = match letter {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'U' | b'u' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' => reader.read::<u32>()? as usize,
            b'A' | b'F' => return self.container(letter, reader.read::<Long>()?.0, depth + 1),
            unknown => return Err(DecodeError::UnknownFieldType(unknown)),
        };
        reader.take(size_bytes).map(drop)
    }
}

/// Recurses without a bound of its own, so the entries must have been checked.
fn read_entries(entries: &[u8]) -> Result<Table, DecodeError> {
    let mut reader = Reader::new(entries);
    let mut table = Table::default();
    while !reader.rest().is_empty() {
        let name = String::from_utf8_lossy(reader.read()?).into_owned();
        table.0.push((name, read_value(&mut reader)?));
    }
    table.0.shrink_to_fit();
    Ok(table)
}

fn read_value(reader: &mut Reader<'_>) -> Result<Value, DecodeError> {
    Ok(match reader.read()? {
        b'V' => Value::Null,
        b't' => Value::Bool(reader.read::<u8>()? != 0),
        b'b' => Value::I8(reader.read()?),
        b'B' => Value::U8(reader.read()?),
        b's' | b'U' => Value::I16(reader.read()?),
        b'u' => Value::U16(reader.read()?),
        b'I' => Value::I32(reader.read()?),
        b'i' => Value::U32(reader.read()?),
        b'l' | b'L' => Value::I64(reader.read()?),
        b'f' => Value::F32(reader.read()?),
        b'd' => Value::F64(reader.read()?),
        b'D' => Value::Decimal { scale: reader.read()?, digits: reader.read()? },
        b'T' => Value::Timestamp(reader.read::<i64>()?.saturating_mul(1000)),
        b'S' => match String::from_utf8(reader.read::<Long>()?.0.to_vec()) {
            Ok(text) => Value::Text(text),
            Err(not_text) => Value::Bytes(not_text.into_bytes()),
        },
        b'x' => Value::Bytes(reader.read::<Long>()?.0.to_vec()),
        b'A' => {
            let mut inner = Reader::new(reader.read::<Long>()?.0);
            let mut values = Vec::new();
            while !inner.rest().is_empty() {
                values.push(read_value(&mut inner)?);
            }
            values.shrink_to_fit();
            Value::List(values)
        }
        b'F' => Value::Table(read_entries(reader.read::<Long>()?.0)?),
        unknown => return Err(DecodeError::UnknownFieldType(unknown)),
    })
}

/// The bytes of a [`RawTable`]. A name is cut to 255 bytes.
pub fn encode_table(table: &Table) -> Vec<u8> {
    let mut entries = Vec::new();
    table.iter().for_each(|(name, value)| encode_entry(&mut entries, name, value));
    entries
}

pub fn encode_entry(entries: &mut Vec<u8>, name: &str, value: &Value) {
    write_value(Writer::new(entries).write(&name[..name.floor_char_boundary(255)]), value);
}

fn write_value(writer: &mut Writer<'_>, value: &Value) {
    match value {
        Value::Null => writer.write(b'V'),
        Value::Bool(flag) => writer.write(b't').write(u8::from(*flag)),
        Value::I8(number) => writer.write(b'b').write(*number),
        Value::U8(number) => writer.write(b'B').write(*number),
        // Widened, because py-amqp takes the letter `s` for a string.
        Value::I16(number) => writer.write(b'I').write(i32::from(*number)),
        Value::U16(number) => writer.write(b'u').write(*number),
        Value::I32(number) => writer.write(b'I').write(*number),
        Value::U32(number) => writer.write(b'i').write(*number),
        Value::I64(number) => writer.write(b'l').write(*number),
        Value::F32(number) => writer.write(b'f').write(*number),
        Value::F64(number) => writer.write(b'd').write(*number),
        Value::Decimal { scale, digits } => writer.write(b'D').write(*scale).write(*digits),
        Value::Timestamp(millis) => writer.write(b'T').write(millis.div_euclid(1000)),
        Value::Text(text) => writer.write(b'S').write(Long(text.as_bytes())),
        Value::Char(character) => writer.write(b'S').write(Long(character.to_string().as_bytes())),
        Value::Bytes(bytes) => writer.write(b'x').write(Long(bytes)),
        Value::List(values) => {
            let mut items = Vec::new();
            values.iter().for_each(|value| write_value(&mut Writer::new(&mut items), value));
            writer.write(b'A').write(Long(&items))
        }
        Value::Table(table) => writer.write(b'F').write(Long(&encode_table(table))),
    };
}

#[cfg(test)]
mod tests {
    use waybill_model::Limits;

    use super::*;

    const DEPTH: Limit = Limits::DEFAULT.max_nesting_depth;

    fn nested(depth: usize) -> Vec<u8> {
        let wrap = |inner, _| Table::from([("t", Value::Table(inner))]);
        encode_table(&(1..depth).fold(Table::default(), wrap))
    }

    #[test]
    fn every_type_survives_a_round_trip() {
        let values = vec![
            Value::Null,
            Value::Bool(true),
            Value::I8(-1),
            Value::U8(255),
            Value::U16(65_535),
            Value::I32(-3),
            Value::U32(u32::MAX),
            Value::I64(i64::MIN),
            Value::F32(1.5),
            Value::F64(-2.5),
            Value::Decimal { scale: 2, digits: 1999 },
            Value::Timestamp(1_700_000_000_000),
            Value::from("zoë"),
            Value::Bytes(vec![0, 255]),
            Value::Table(Table::from([("inner", Value::Null)])),
        ];
        let table = Table::from([("all", Value::List(values))]);
        assert_eq!(RawTable(&encode_table(&table)).decode(DEPTH), Ok(table));
    }

    #[test]
    fn a_short_integer_is_read_but_never_written() {
        let table = RawTable(b"\x01ns\xff\xfe").decode(DEPTH).unwrap();
        assert_eq!(table.get("n"), Some(&Value::I16(-2)));
        assert_eq!(encode_table(&table), b"\x01nI\xff\xff\xff\xfe");
    }

    #[test]
    fn nesting_stops_exactly_at_the_limit() {
        assert!(RawTable(&nested(64)).decode(DEPTH).is_ok());
        assert_eq!(RawTable(&nested(65)).decode(DEPTH), Err(DecodeError::TooDeep(DEPTH)));
    }
}

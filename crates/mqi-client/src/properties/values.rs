//! Properties' values to and from the bytes of an `MQTYPE_*`.

use waybill_model::Value;

use crate::abi::*;
use crate::message::Charset;
use crate::reason::Result;

pub fn read(kind: i32, bytes: &[u8], charset: Charset) -> Result<Value> {
    fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
        bytes.try_into().map_err(|_| reason!(MQRC_BUFFER_LENGTH_ERROR, "the type has {N} bytes"))
    }
    Ok(match kind {
        MQTYPE_NULL => exactly(bytes).map(|[]| Value::Null)?,
        MQTYPE_BOOLEAN => Value::Bool(i32::from_ne_bytes(exactly(bytes)?) != 0),
        MQTYPE_BYTE_STRING => Value::Bytes(bytes.into()),
        MQTYPE_INT8 => Value::I8(i8::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_INT16 => Value::I16(i16::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_INT32 => Value::I32(i32::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_INT64 => Value::I64(i64::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_FLOAT32 => Value::F32(f32::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_FLOAT64 => Value::F64(f64::from_ne_bytes(exactly(bytes)?)),
        MQTYPE_STRING => {
            let text = charset.decode(bytes);
            Value::Text(
                text.ok_or_else(|| {
                    reason!(MQRC_BUFFER_ERROR, "the value is not in its character set")
                })?
                .into(),
            )
        }
        _ => return Err(reason!(MQRC_PROPERTY_TYPE_ERROR, "there is no type {kind}")),
    })
}

/// Returns its type too, which is the `wanted` one unless that is `MQTYPE_AS_SET`.
pub fn write(value: &Value, wanted: i32, charset: Charset) -> Result<(i32, Vec<u8>)> {
    let (own, text) = (kind_of(value), value.to_string());
    let kind = if wanted == MQTYPE_AS_SET { own } else { wanted };
    let unfit = || reason!(MQRC_PROP_NUMBER_FORMAT_ERROR, "the value does not fit the type {kind}");
    macro_rules! number {
        ($type:ty) => {
            text.trim().parse::<$type>().map_err(|_| unfit())?.to_ne_bytes().into()
        };
    }
    let bytes = match (kind, value) {
        (MQTYPE_NULL, Value::Null) => Vec::new(),
        (MQTYPE_BYTE_STRING, Value::Bytes(bytes)) => bytes.clone(),
        (MQTYPE_NULL | MQTYPE_BYTE_STRING, _) | (_, Value::Null | Value::Bytes(_)) => {
            return Err(reason!(
                MQRC_PROP_CONV_NOT_SUPPORTED,
                "the type {own} cannot become {kind}"
            ));
        }
        (MQTYPE_BOOLEAN, _) => match text.to_ascii_lowercase().as_str() {
            "true" | "1" => 1_i32.to_ne_bytes().into(),
            "false" | "0" => 0_i32.to_ne_bytes().into(),
            _ => return Err(unfit()),
        },
        (MQTYPE_INT8, _) => number!(i8),
        (MQTYPE_INT16, _) => number!(i16),
        (MQTYPE_INT32, _) => number!(i32),
        (MQTYPE_INT64, _) => number!(i64),
        (MQTYPE_FLOAT32, Value::F32(number)) => number.to_ne_bytes().into(),
        (MQTYPE_FLOAT64, Value::F64(number)) => number.to_ne_bytes().into(),
        (MQTYPE_FLOAT32, _) => number!(f32),
        (MQTYPE_FLOAT64, _) => number!(f64),
        (MQTYPE_STRING, _) => charset.encode(&text).ok_or_else(|| {
            reason!(MQRC_PROP_VALUE_NOT_CONVERTED, "the character set cannot spell the value")
        })?,
        _ => return Err(reason!(MQRC_PROPERTY_TYPE_ERROR, "there is no type {kind}")),
    };
    Ok((kind, bytes))
}

/// The MQI has no unsigned types, so those are the next wider one.
fn kind_of(value: &Value) -> i32 {
    match value {
        Value::Null => MQTYPE_NULL,
        Value::Bool(_) => MQTYPE_BOOLEAN,
        Value::Bytes(_) => MQTYPE_BYTE_STRING,
        Value::I8(_) => MQTYPE_INT8,
        Value::U8(_) | Value::I16(_) => MQTYPE_INT16,
        Value::U16(_) | Value::I32(_) => MQTYPE_INT32,
        Value::U32(_) | Value::I64(_) | Value::Timestamp(_) => MQTYPE_INT64,
        Value::F32(_) => MQTYPE_FLOAT32,
        Value::F64(_) => MQTYPE_FLOAT64,
        Value::Text(_)
        | Value::Char(_)
        | Value::Decimal { .. }
        | Value::List(_)
        | Value::Table(_) => MQTYPE_STRING,
    }
}

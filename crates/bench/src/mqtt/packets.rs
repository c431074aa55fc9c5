//! What every kind of connection does with packets.

use waybill_mqtt::codec::{
    Fault, FixedHeader, Kind, PacketId, Properties, PropertyId, PropertyValue, Reader, Version,
};

use crate::BenchError;

/// Reason codes from here on are failures (section 2.4).
pub const FIRST_FAILURE: u8 = 0x80;

/// Takes a packet from the front of `input`, if a whole one is there.
#[inline]
pub fn next_packet<'a>(
    input: &mut &'a [u8],
    version: Version,
) -> Result<Option<(FixedHeader, Reader<'a>)>, BenchError> {
    let Some(header) = FixedHeader::decode(input, version)? else { return Ok(None) };
    let packet = input.split_off(..header.packet_bytes());
    Ok(packet.map(|packet| (header, Reader(&packet[header.size_bytes..]))))
}

#[inline]
pub fn write_acknowledgement(out: &mut Vec<u8>, kind: Kind, id: PacketId) {
    let [high, low] = id.to_be_bytes();
    out.extend_from_slice(&[kind.first_byte(), 2, high, low]);
}

/// A PINGREQ or a DISCONNECT. The latter has no answer, so a connection closes with one after the
/// other: the PINGRESP shows that the broker has read all that came before.
pub fn write_empty(out: &mut Vec<u8>, kind: Kind) {
    out.extend_from_slice(&[kind.first_byte(), 0]);
}

/// None in MQTT 3. They are not checked, because the generator heeds so few.
pub fn read_properties<'a>(
    body: &mut Reader<'a>,
    version: Version,
) -> Result<Properties<'a>, Fault> {
    if version != Version::V5 || body.0.is_empty() {
        return Ok(Properties::default());
    }
    let length = body.varint()?;
    body.take(length as usize).map(Properties)
}

#[cold]
pub fn refusal(what: &'static str, code: u8, properties: Properties<'_>) -> BenchError {
    let reason = match properties.get(PropertyId::ReasonString) {
        Some(PropertyValue::Text(text)) => format!("code {code:#04x}, {text}"),
        _ => format!("code {code:#04x}"),
    };
    BenchError::Refused { what, reason }
}

/// The error for a reason code and the properties that follow it.
#[cold]
pub fn read_refusal(what: &'static str, mut body: Reader<'_>) -> BenchError {
    let code = body.byte().unwrap_or_default();
    refusal(what, code, read_properties(&mut body, Version::V5).unwrap_or_default())
}

/// The error for a packet that the caller did not wait for.
#[cold]
pub fn unexpected(kind: Kind, body: Reader<'_>) -> BenchError {
    match kind {
        Kind::Disconnect => read_refusal("to go on", body),
        _ => BenchError::Protocol(format!("unexpected {kind:?}")),
    }
}

impl From<Fault> for BenchError {
    #[cold]
    fn from(fault: Fault) -> Self {
        Self::Protocol(fault.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_a_disconnect_cannot_steer_the_terminal() {
        let error = unexpected(Kind::Disconnect, Reader(b"\x97\x09\x1f\0\x06no\x1b[2J"));
        assert_eq!(error.to_string(), r"the broker refused to go on: 'code 0x97'");
    }
}

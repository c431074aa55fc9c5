//! Frames (section 4.2.3): type, channel, size, payload, end marker.

use waybill_model::{Message, Output};

use super::wire::Reader;
use super::{DecodeError, Method};

pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\0\0\x09\x01";
pub const FRAME_OVERHEAD_BYTES: usize = 8;

const FRAME_END: u8 = 0xce;
const BASIC_CLASS: u16 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Method = 1,
    Header = 2,
    Body = 3,
    Heartbeat = 8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame<'a> {
    pub kind: FrameKind,
    pub channel: u16,
    pub payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the front of `input`, or `None` if it has not arrived whole. A bad type or
    /// size is refused as soon as it is seen, before anything is kept for the frame.
    #[inline(always)]
    pub fn decode(input: &'a [u8], max_payload_bytes: u32) -> Result<Option<Self>, DecodeError> {
        let Some((&[kind, c0, c1, s0, s1, s2, s3], rest)) = input.split_first_chunk() else {
            return Ok(None);
        };
        let kind = match kind {
            1 => FrameKind::Method,
            2 => FrameKind::Header,
            3 => FrameKind::Body,
            8 => FrameKind::Heartbeat,
            unknown => return Err(DecodeError::UnknownFrameType(unknown)),
        };
        let size = u32::from_be_bytes([s0, s1, s2, s3]);
        if size > max_payload_bytes {
            return Err(DecodeError::FrameTooLarge(size));
        }
        match rest.split_at_checked(size as usize) {
            Some((payload, [FRAME_END, ..])) => {
                Ok(Some(Self { kind, channel: u16::from_be_bytes([c0, c1]), payload }))
            }
            Some((_, [end, ..])) => Err(DecodeError::BadFrameEnd(*end)),
            _ => Ok(None),
        }
    }

    /// How much of the input the frame takes up.
    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.payload.len() + FRAME_OVERHEAD_BYTES
    }
}

/// A header frame's payload (section 4.2.6.1).
pub struct ContentHeader<'a> {
    pub body_bytes: u64,
    /// The property flags and the property list.
    pub properties: &'a [u8],
}

impl<'a> ContentHeader<'a> {
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(payload);
        let (class, _weight) = (reader.read::<u16>()?, reader.read::<u16>()?);
        if class != BASIC_CLASS {
            return Err(DecodeError::UnknownContentClass(class));
        }
        Ok(Self { body_bytes: reader.read()?, properties: reader.rest() })
    }
}

#[inline]
fn frame_start(kind: FrameKind, channel: u16, payload_bytes: usize) -> [u8; 7] {
    let ([c0, c1], [s0, s1, s2, s3]) =
        (channel.to_be_bytes(), (payload_bytes as u32).to_be_bytes());
    [kind as u8, c0, c1, s0, s1, s2, s3]
}

#[inline(always)]
pub fn write_method(out: &mut Vec<u8>, channel: u16, method: &Method<'_>) {
    let start = out.len();
    out.extend_from_slice(&[0; 7]);
    method.encode(out);
    let payload_bytes = out.len() - start - 7;
    out[start..start + 7].copy_from_slice(&frame_start(FrameKind::Method, channel, payload_bytes));
    out.push(FRAME_END);
}

pub fn write_heartbeat(out: &mut Vec<u8>) {
    out.extend_from_slice(&frame_start(FrameKind::Heartbeat, 0, 0));
    out.push(FRAME_END);
}

#[inline(always)]
pub fn write_content_header(out: &mut Vec<u8>, channel: u16, properties: &[u8], body_bytes: usize) {
    // The weight, between the class and the size, is 0.
    let mut fixed = [0; 19];
    fixed[..7].copy_from_slice(&frame_start(FrameKind::Header, channel, 12 + properties.len()));
    fixed[7..9].copy_from_slice(&BASIC_CLASS.to_be_bytes());
    fixed[11..].copy_from_slice(&(body_bytes as u64).to_be_bytes());
    out.extend_from_slice(&fixed);
    out.extend_from_slice(properties);
    out.push(FRAME_END);
}

/// Writes the header frame and the body frames that follow a method with content.
#[inline(always)]
pub fn write_content(
    out: &mut Vec<u8>,
    channel: u16,
    properties: &[u8],
    body: &[u8],
    frame_max: usize,
) {
    write_content_header(out, channel, properties, body.len());
    for piece in body.chunks(frame_max - FRAME_OVERHEAD_BYTES) {
        out.extend_from_slice(&frame_start(FrameKind::Body, channel, piece.len()));
        out.extend_from_slice(piece);
        out.push(FRAME_END);
    }
}

/// Writes body frames that refer to the message instead of copying it.
pub fn write_shared_body(output: &mut Output, channel: u16, message: &Message, frame_max: usize) {
    let mut body = message.shared_body();
    while !body.is_empty() {
        let piece = body.split_to(body.len().min(frame_max - FRAME_OVERHEAD_BYTES));
        output.buffer().extend_from_slice(&frame_start(FrameKind::Body, channel, piece.len()));
        output.share(piece);
        output.buffer().push(FRAME_END);
    }
}

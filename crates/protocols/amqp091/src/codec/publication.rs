//! The three frames of the usual publish, read in one go.

use super::wire::Reader;
use super::{ContentHeader, Frame, FrameKind, MethodId};

pub struct Publication<'a> {
    pub channel: u16,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
    pub mandatory: bool,
    /// The header frame's payload.
    pub header: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Publication<'a> {
    /// With the input that follows it. `None` for anything else, which is then read frame by frame.
    #[inline(always)]
    pub fn decode(mut input: &'a [u8], max_payload_bytes: u32) -> Option<(Self, &'a [u8])> {
        let (channel, method) = take_frame(&mut input, FrameKind::Method, max_payload_bytes)?;
        let mut reader = Reader::new(method);
        let id = MethodId { class: reader.read().ok()?, method: reader.read().ok()? };
        let _ticket: u16 = reader.read().ok().filter(|_| id == MethodId::BASIC_PUBLISH)?;
        let (exchange, routing_key) = (reader.read().ok()?, reader.read().ok()?);
        let (mandatory, immediate): (_, bool) = (reader.read().ok()?, reader.read().ok()?);
        reader.finish().ok().filter(|()| !immediate)?;

        let (of_header, header) = take_frame(&mut input, FrameKind::Header, max_payload_bytes)?;
        let (of_body, body) = take_frame(&mut input, FrameKind::Body, max_payload_bytes)?;
        let is_whole = ContentHeader::decode(header).ok()?.body_bytes == body.len() as u64;
        (is_whole && !body.is_empty() && [of_header, of_body] == [channel; 2])
            .then_some((Self { channel, exchange, routing_key, mandatory, header, body }, input))
    }
}

#[inline(always)]
fn take_frame<'a>(
    input: &mut &'a [u8],
    kind: FrameKind,
    max_bytes: u32,
) -> Option<(u16, &'a [u8])> {
    let frame = Frame::decode(input, max_bytes).ok()?.filter(|frame| frame.kind == kind)?;
    *input = &input[frame.size_bytes()..];
    Some((frame.channel, frame.payload))
}

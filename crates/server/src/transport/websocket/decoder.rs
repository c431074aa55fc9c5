//! Takes the frames off a client's bytes, in place. Sections are those of RFC 6455.

use std::io::Cursor;

use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};

use super::utf8::Utf8Check;

const MAX_HEADER_BYTES: usize = 14;
const MAX_CONTROL_BYTES: u64 = 125;

pub struct Decoder {
    accepts_text: bool,
    /// The start of a header that has not arrived whole.
    header: [u8; MAX_HEADER_BYTES],
    header_bytes: usize,
    frame: Option<Frame>,
    /// The message that the next continuation frame belongs to.
    message: Option<Message>,
    control_payload: Vec<u8>,
    ending: Option<Ending>,
}

struct Frame {
    opcode: OpCode,
    is_final: bool,
    /// Turned so that it begins at the next byte.
    mask: [u8; 4],
    remaining_bytes: u64,
}

enum Message {
    Binary,
    Text(Utf8Check),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The client sent a close frame, and this is the code to answer with.
    Closed(CloseCode),
    Fault(Fault),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("a frame has an unknown opcode or a reserved bit")]
    Reserved,
    #[error("a client's frames must be masked")]
    Unmasked,
    #[error("a control frame must be whole and at most 125 bytes")]
    LongControl,
    #[error("a message's fragments are out of order")]
    Fragments,
    #[error("a close frame has no valid code")]
    CloseCode,
    #[error("this protocol must be sent in binary frames")]
    Text,
    #[error("a text frame is not UTF-8")]
    NotUtf8,
}

impl Fault {
    /// Section 7.4.1.
    pub fn code(self) -> CloseCode {
        match self {
            Self::Text => CloseCode::Unsupported,
            Self::NotUtf8 => CloseCode::Invalid,
            _ => CloseCode::Protocol,
        }
    }
}

impl Decoder {
    pub fn new(accepts_text: bool) -> Self {
        Self {
            accepts_text,
            header: [0; MAX_HEADER_BYTES],
            header_bytes: 0,
            frame: None,
            message: None,
            control_payload: Vec::new(),
            ending: None,
        }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.ending
    }

    /// Moves the messages' bytes to the front of `wire`, unmasked, and returns how many there are.
    pub fn decode(&mut self, wire: &mut [u8], mut on_ping: impl FnMut(&[u8])) -> usize {
        let (mut read, mut kept) = (0, 0);
        while read < wire.len() && self.ending.is_none() {
            let step = match &mut self.frame {
                None => self.take_header(&wire[read..]).map(|taken| read += taken),
                Some(frame) => {
                    let is_data = matches!(frame.opcode, OpCode::Data(_));
                    let piece = read..read + frame.unmask(&mut wire[read..]);
                    read = piece.end;
                    if is_data {
                        self.check_data(&wire[piece.clone()]).map(|()| {
                            wire.copy_within(piece.clone(), kept);
                            kept += piece.len();
                        })
                    } else {
                        self.control_payload.extend_from_slice(&wire[piece]);
                        Ok(())
                    }
                }
            };
            if let Err(fault) = step.and_then(|()| self.finish_frame(&mut on_ping)) {
                self.ending = Some(Ending::Fault(fault));
            }
        }
        kept
    }

    /// Returns how many bytes it took.
    fn take_header(&mut self, wire: &[u8]) -> Result<usize, Fault> {
        let before = self.header_bytes;
        let offered = wire.len().min(MAX_HEADER_BYTES - before);
        self.header_bytes += offered;
        self.header[before..self.header_bytes].copy_from_slice(&wire[..offered]);

        let mut cursor = Cursor::new(&self.header[..self.header_bytes]);
        let parsed = FrameHeader::parse(&mut cursor).map_err(|_| Fault::Reserved)?;
        let Some((header, payload_bytes)) = parsed else { return Ok(offered) };
        let taken = cursor.position() as usize - before;
        self.header_bytes = 0;
        self.begin_frame(&header, payload_bytes)?;
        Ok(taken)
    }

    fn begin_frame(&mut self, header: &FrameHeader, payload_bytes: u64) -> Result<(), Fault> {
        let &FrameHeader { opcode, is_final, mask, rsv1, rsv2, rsv3 } = header;
        // Section 5.2: no extension was agreed, and a length has 63 bits.
        if rsv1 || rsv2 || rsv3 || payload_bytes > i64::MAX as u64 {
            return Err(Fault::Reserved);
        }
        let mask = mask.ok_or(Fault::Unmasked)?;
        // Sections 5.4 and 5.5.
        match (opcode, &self.message) {
            (OpCode::Control(_), _) if is_final && payload_bytes <= MAX_CONTROL_BYTES => {}
            (OpCode::Control(_), _) => return Err(Fault::LongControl),
            (OpCode::Data(Data::Continue), Some(_)) => {}
            (OpCode::Data(Data::Binary), None) => self.message = Some(Message::Binary),
            (OpCode::Data(Data::Text), None) if self.accepts_text => {
                self.message = Some(Message::Text(Utf8Check::default()));
            }
            (OpCode::Data(Data::Text), None) => return Err(Fault::Text),
            (OpCode::Data(_), _) => return Err(Fault::Fragments),
        }
        self.frame = Some(Frame { opcode, is_final, mask, remaining_bytes: payload_bytes });
        Ok(())
    }

    /// Section 8.1.
    fn check_data(&mut self, piece: &[u8]) -> Result<(), Fault> {
        let Some(Message::Text(check)) = &mut self.message else { return Ok(()) };
        if check.accepts(piece) { Ok(()) } else { Err(Fault::NotUtf8) }
    }

    /// Does nothing until the frame's last byte has been taken.
    fn finish_frame(&mut self, on_ping: &mut impl FnMut(&[u8])) -> Result<(), Fault> {
        let Some(frame) = self.frame.take_if(|frame| frame.remaining_bytes == 0) else {
            return Ok(());
        };
        let payload = std::mem::take(&mut self.control_payload);
        match frame.opcode {
            OpCode::Control(Control::Ping) => on_ping(&payload),
            OpCode::Control(Control::Close) => {
                self.ending = Some(Ending::Closed(close_code(&payload)?));
            }
            OpCode::Control(_) => {}
            OpCode::Data(_) => {
                if let Some(Message::Text(check)) = self.message.take_if(|_| frame.is_final)
                    && !check.is_between_characters()
                {
                    return Err(Fault::NotUtf8);
                }
            }
        }
        Ok(())
    }
}

impl Frame {
    /// Section 5.3. Unmasks as much of `wire` as belongs to the frame, and returns how much that is.
    fn unmask(&mut self, wire: &mut [u8]) -> usize {
        let piece_bytes = self.remaining_bytes.min(wire.len() as u64) as usize;
        let (words, rest) = wire[..piece_bytes].as_chunks_mut();
        let mask = u32::from_ne_bytes(self.mask);
        for word in words {
            *word = (u32::from_ne_bytes(*word) ^ mask).to_ne_bytes();
        }
        rest.iter_mut().zip(self.mask).for_each(|(byte, mask)| *byte ^= mask);
        self.mask.rotate_left(rest.len());
        self.remaining_bytes -= piece_bytes as u64;
        piece_bytes
    }
}

/// Section 5.5.1: nothing, or a code and a reason.
fn close_code(payload: &[u8]) -> Result<CloseCode, Fault> {
    if payload.is_empty() {
        return Ok(CloseCode::Normal);
    }
    let (code, reason) = payload.split_first_chunk().ok_or(Fault::CloseCode)?;
    str::from_utf8(reason).map_err(|_| Fault::NotUtf8)?;
    let code = CloseCode::from(u16::from_be_bytes(*code));
    if code.is_allowed() { Ok(code) } else { Err(Fault::CloseCode) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MASK: [u8; 4] = [1, 2, 3, 4];

    fn frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
        let length = match payload.len() {
            short @ ..126 => vec![0x80 | short as u8],
            long => [&[0x80 | 126][..], &(long as u16).to_be_bytes()].concat(),
        };
        let masked = payload.iter().zip(MASK.iter().cycle()).map(|(byte, mask)| byte ^ mask);
        [first_byte].into_iter().chain(length).chain(MASK).chain(masked).collect()
    }

    /// The messages' bytes, the pings and the ending.
    fn decode(wire: &[u8], piece_bytes: usize) -> (Vec<u8>, Vec<Vec<u8>>, Option<Ending>) {
        let (mut decoder, mut data, mut pings) = (Decoder::new(true), Vec::new(), Vec::new());
        for piece in wire.to_vec().chunks_mut(piece_bytes) {
            let kept = decoder.decode(piece, |ping| pings.push(ping.to_vec()));
            data.extend_from_slice(&piece[..kept]);
        }
        (data, pings, decoder.ending())
    }

    #[test]
    fn splitting_at_any_byte_changes_nothing() {
        let (text, long) = ("a€𝄞".as_bytes(), [0xff; 130]);
        let frames = [
            frame(0x01, &text[..2]),
            frame(0x89, b"ping"),
            frame(0x00, b""),
            frame(0x80, &text[2..]),
            frame(0x8a, b"pong"),
            frame(0x82, &long),
            frame(0x88, b"\x03\xe9bye"),
            frame(0x82, b"too late"),
        ];
        let wire = frames.concat();
        let expected =
            ([text, &long].concat(), vec![b"ping".to_vec()], Some(Ending::Closed(CloseCode::Away)));
        for piece_bytes in 1..=wire.len() {
            assert_eq!(decode(&wire, piece_bytes), expected, "in pieces of {piece_bytes}");
        }
    }

    #[test]
    fn each_broken_rule_is_named() {
        for (wire, fault) in [
            (frame(0x83, b""), Fault::Reserved),
            (frame(0xc2, b""), Fault::Reserved),
            (b"\x82\x01a".to_vec(), Fault::Unmasked),
            (frame(0x09, b""), Fault::LongControl),
            (frame(0x89, &[0; 126]), Fault::LongControl),
            (frame(0x80, b"a"), Fault::Fragments),
            ([frame(0x02, b"a"), frame(0x82, b"b")].concat(), Fault::Fragments),
            (frame(0x88, b"\x03"), Fault::CloseCode),
            (frame(0x88, b"\x03\xed"), Fault::CloseCode),
            (frame(0x81, b"\xe2\x28"), Fault::NotUtf8),
            (frame(0x81, b"\xe2\x82"), Fault::NotUtf8),
        ] {
            for piece_bytes in [1, wire.len()] {
                assert_eq!(decode(&wire, piece_bytes).2, Some(Ending::Fault(fault)), "{wire:x?}");
            }
        }
    }
}

//! What every kind of connection does with frames. A frame has one or two headers that matter
//! here, so the rest are passed over unread.

use waybill_stomp::codec::{DecodeError, FrameWriter, Scanner, Verb, Version, leading_eol_bytes};

use crate::BenchError;

const CLOSING_RECEIPT: &str = "closed";

pub struct Frame<'a> {
    pub verb: Verb,
    head: &'a [u8],
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    /// With its escapes. The search is from the end, where brokers put `content-length`.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut lines = self.head.rsplit(|&byte| byte == b'\n');
        let value =
            lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"))?;
        Some(value.strip_suffix(b"\r").unwrap_or(value))
    }

    #[inline]
    pub fn number(&self, name: &str, radix: u32) -> Option<u64> {
        self.header(name)?.iter().try_fold(0_u64, |number, &digit| {
            number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
        })
    }

    pub fn confirms_close(&self) -> bool {
        self.verb == Verb::Receipt && self.header("receipt-id") == Some(CLOSING_RECEIPT.as_bytes())
    }
}

/// Takes a frame from the front of `input`, if a whole one is there.
#[inline]
pub fn next_frame<'a>(input: &mut &'a [u8]) -> Result<Option<Frame<'a>>, BenchError> {
    *input = &input[leading_eol_bytes(input)..];
    let Some((verb, head)) = Scanner::default().scan(input, usize::MAX)? else { return Ok(None) };
    let (mut frame, mut rest) = (Frame { verb, head, body: &[] }, &input[head.len()..]);
    if verb.may_have_body() {
        let length = frame.number("content-length", 10).map(|length| length as usize);
        let length = length.or_else(|| rest.iter().position(|&byte| byte == 0));
        (frame.body, rest) = match length.and_then(|length| rest.split_at_checked(length)) {
            Some((body, [0, rest @ ..])) => (body, rest),
            Some((_, [_, ..])) => return Err(DecodeError::MissingNul.into()),
            _ => return Ok(None),
        };
    }
    *input = rest;
    Ok(Some(frame))
}

#[inline]
pub fn begin(out: &mut Vec<u8>, verb: Verb) -> FrameWriter<'_> {
    FrameWriter::begin(out, verb, Version::V1_2)
}

pub fn write_close(out: &mut Vec<u8>) {
    begin(out, Verb::Disconnect).header("receipt", CLOSING_RECEIPT).end();
}

/// The error for a frame that the caller did not wait for.
#[cold]
pub fn unexpected(frame: &Frame<'_>) -> BenchError {
    if frame.verb != Verb::Error {
        return BenchError::Protocol(format!("unexpected {}", frame.verb));
    }
    let text = [frame.header("message").unwrap_or_default(), frame.body].join(&b' ');
    let reason = String::from_utf8_lossy(&text).trim().to_owned();
    BenchError::Refused { what: "to go on", reason }
}

impl From<DecodeError> for BenchError {
    #[cold]
    fn from(error: DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_an_error_cannot_steer_the_terminal() {
        let frame = next_frame(&mut &b"ERROR\nmessage:no\n\n\x1b[2J\0"[..]).unwrap().unwrap();
        assert_eq!(unexpected(&frame).to_string(), r"the broker refused to go on: 'no \u{1b}[2J'");
    }
}

//! What every kind of connection does with frames.

use waybill_amqp091::codec::{DecodeError, Frame, Method, write_method};

use crate::BenchError;

pub const CHANNEL: u16 = 1;
pub const MAX_FRAME_BYTES: u32 = 128 * 1024;

#[inline]
pub fn next_frame(input: &[u8]) -> Result<Option<Frame<'_>>, BenchError> {
    Frame::decode(input, MAX_FRAME_BYTES).map_err(malformed)
}

pub fn write_close(out: &mut Vec<u8>) {
    write_method(out, 0, &Method::ConnectionClose { code: 200, text: b"", class: 0, method: 0 });
}

#[cold]
pub fn malformed(error: DecodeError) -> BenchError {
    BenchError::Protocol(error.to_string())
}

#[cold]
pub fn misplaced_content() -> BenchError {
    BenchError::Protocol("a content frame is missing, too long or out of place".to_owned())
}

/// The error for a method that the caller did not wait for.
#[cold]
pub fn unexpected(method: &Method<'_>) -> BenchError {
    let (what, code, text) = match *method {
        Method::ConnectionClose { code, text, .. } => ("connection", code, text),
        Method::ChannelClose { code, text, .. } => ("channel", code, text),
        Method::BasicCancel { .. } => return BenchError::Cancelled,
        _ => return BenchError::Protocol(format!("unexpected {}", method.name())),
    };
    BenchError::Closed { what, code, text: String::from_utf8_lossy(text).into_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reason_for_a_close_cannot_steer_the_terminal() {
        let close = Method::ChannelClose { code: 406, text: b"no\n\x1b[2J", class: 0, method: 0 };
        let message = unexpected(&close).to_string();
        assert_eq!(message, r"the broker closed the channel with 406 'no\n\u{1b}[2J'");
    }
}

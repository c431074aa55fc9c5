//! Reads deliveries, and acknowledges them as the subscription's mode allows.

use waybill_stomp::codec::Verb;

use super::frames::{Frame, begin, next_frame, unexpected, write_close};
use crate::broker::Subscriber;
use crate::{AckMode, BenchError};

pub struct StompSubscriber {
    /// How many messages one ACK covers. None if they need none.
    ack_every: Option<u64>,
    unacknowledged: u64,
    /// The latest message's, as the broker spelled it.
    ack_id: Vec<u8>,
    is_closed: bool,
}

impl StompSubscriber {
    pub fn new(mode: AckMode, ack_every: u64) -> Self {
        let ack_every = match mode {
            AckMode::Auto => None,
            AckMode::Client => Some(ack_every),
            AckMode::ClientIndividual => Some(1),
        };
        Self { ack_every, unacknowledged: 0, ack_id: Vec::new(), is_closed: false }
    }

    fn remember_id(&mut self, message: &Frame<'_>) -> Result<(), BenchError> {
        let missing = || BenchError::Protocol("a MESSAGE has no ack header".to_owned());
        message.header("ack").ok_or_else(missing)?.clone_into(&mut self.ack_id);
        Ok(())
    }
}

impl Subscriber for StompSubscriber {
    #[inline]
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        mut on_body: impl FnMut(&[u8], u64) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError> {
        let (mut rest, mut latest_waiting) = (input, None);
        while let Some(frame) = next_frame(&mut rest)? {
            if frame.confirms_close() {
                self.is_closed = true;
                continue;
            }
            if frame.verb != Verb::Message {
                return Err(unexpected(&frame));
            }
            on_body(frame.body, frame.body.len() as u64)?;
            let Some(ack_every) = self.ack_every else { continue };
            self.unacknowledged += 1;
            if self.unacknowledged < ack_every {
                latest_waiting = Some(frame);
            } else {
                latest_waiting = None;
                self.remember_id(&frame)?;
                self.acknowledge(out);
            }
        }
        latest_waiting.map_or(Ok(()), |message| self.remember_id(&message))?;
        Ok(input.len() - rest.len())
    }

    fn acknowledge(&mut self, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.unacknowledged) > 0 {
            begin(out, Verb::Ack).spelled(b"id:").spelled(&self.ack_id).spelled(b"\n").end();
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.acknowledge(out);
        write_close(out);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUT: &[u8] = b"MESSAGE\nack:a\\c1\ncontent-length:3\n\no\0e\0\n\n\
                           MESSAGE\r\ncontent-length:3\r\nack:b\r\n\r\ntwo\0\
                           MESSAGE\nack:c\n\nthree\0";

    /// The bodies and the acknowledgements, when the input comes in two pieces.
    fn receive(mode: AckMode, split: usize) -> (Vec<Vec<u8>>, String) {
        let mut subscriber = StompSubscriber::new(mode, 2);
        let (mut out, mut seen) = (Vec::new(), Vec::new());
        let mut feed = |input| {
            let on_body = |body: &[u8], _| {
                seen.push(body.to_vec());
                Ok(())
            };
            subscriber.handle_bytes(input, &mut out, on_body).unwrap()
        };
        let used_bytes = feed(&INPUT[..split]);
        feed(&INPUT[used_bytes..]);
        subscriber.acknowledge(&mut out);
        (seen, String::from_utf8(out).unwrap())
    }

    #[test]
    fn each_mode_acknowledges_its_own_way_wherever_the_input_is_split() {
        for (mode, ids) in [
            (AckMode::Auto, &[][..]),
            (AckMode::Client, &["b", "c"]),
            (AckMode::ClientIndividual, &["a\\c1", "b", "c"]),
        ] {
            let expected: String = ids.iter().map(|id| format!("ACK\nid:{id}\n\n\0")).collect();
            for split in 0..INPUT.len() {
                let (bodies, acknowledgements) = receive(mode, split);
                assert_eq!(bodies, [&b"o\0e"[..], b"two", b"three"]);
                assert_eq!(acknowledgements, expected);
            }
        }
    }
}

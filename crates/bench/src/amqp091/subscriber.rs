//! Reads deliveries, and acknowledges them in batches.

use waybill_amqp091::codec::{ContentHeader, FrameKind, Method, write_method};

use super::frames::{CHANNEL, malformed, misplaced_content, next_frame, unexpected, write_close};
use crate::BenchError;
use crate::broker::Subscriber;
use crate::stamp::Stamp;

pub const CONSUMER_TAG: &[u8] = b"bench";

pub struct AmqpSubscriber {
    ack_every: u64,
    awaiting: Awaiting,
    /// The start of a body that comes in several frames.
    body_start: Vec<u8>,
    /// Delivery tags count the deliveries, so these are tags too.
    delivered: u64,
    acknowledged: u64,
    is_closed: bool,
}

#[derive(Clone, Copy)]
enum Awaiting {
    Method,
    Header,
    Body { total_bytes: u64, missing_bytes: u64 },
}

impl AmqpSubscriber {
    pub fn new(ack_every: u64) -> Self {
        Self {
            ack_every,
            awaiting: Awaiting::Method,
            body_start: Vec::with_capacity(Stamp::BYTES),
            delivered: 0,
            acknowledged: 0,
            is_closed: false,
        }
    }

    #[inline]
    fn handle_method(&mut self, payload: &[u8], out: &mut Vec<u8>) -> Result<(), BenchError> {
        match Method::decode(payload).map_err(malformed)? {
            Method::BasicDeliver { delivery_tag, .. } if delivery_tag == self.delivered + 1 => {
                self.awaiting = Awaiting::Header;
            }
            Method::BasicDeliver { delivery_tag, .. } => {
                let problem = format!("delivery tag {delivery_tag} follows {}", self.delivered);
                return Err(BenchError::Protocol(problem));
            }
            Method::BasicCancelOk { .. } => write_close(out),
            Method::ConnectionCloseOk => self.is_closed = true,
            Method::ConnectionBlocked { .. } | Method::ConnectionUnblocked => {}
            method => return Err(unexpected(&method)),
        }
        Ok(())
    }

    #[inline]
    fn finish_delivery(&mut self, out: &mut Vec<u8>) {
        self.awaiting = Awaiting::Method;
        self.delivered += 1;
        if self.delivered - self.acknowledged >= self.ack_every {
            self.acknowledge(out);
        }
    }
}

impl Subscriber for AmqpSubscriber {
    #[inline]
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        mut on_body: impl FnMut(&[u8], u64) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError> {
        let mut rest = input;
        while let Some(frame) = next_frame(rest)? {
            rest = &rest[frame.size_bytes()..];
            let (piece, total_bytes, missing_bytes) = match (frame.kind, self.awaiting) {
                (FrameKind::Header, Awaiting::Header) => {
                    let header = ContentHeader::decode(frame.payload).map_err(malformed)?;
                    (&[][..], header.body_bytes, header.body_bytes)
                }
                (FrameKind::Body, Awaiting::Body { total_bytes, missing_bytes }) => {
                    let missing_bytes = missing_bytes.checked_sub(frame.payload.len() as u64);
                    (frame.payload, total_bytes, missing_bytes.ok_or_else(misplaced_content)?)
                }
                (FrameKind::Method, awaiting)
                    if matches!(awaiting, Awaiting::Method) || frame.channel == 0 =>
                {
                    self.handle_method(frame.payload, out)?;
                    continue;
                }
                (FrameKind::Heartbeat, _) => continue,
                _ => return Err(misplaced_content()),
            };
            let is_whole = piece.len() as u64 == total_bytes;
            if !is_whole && !piece.is_empty() {
                let wanted = piece.len().min(Stamp::BYTES - self.body_start.len());
                self.body_start.extend_from_slice(&piece[..wanted]);
            }
            if missing_bytes > 0 {
                self.awaiting = Awaiting::Body { total_bytes, missing_bytes };
                continue;
            }
            on_body(if is_whole { piece } else { &self.body_start }, total_bytes)?;
            self.body_start.clear();
            self.finish_delivery(out);
        }
        Ok(input.len() - rest.len())
    }

    fn acknowledge(&mut self, out: &mut Vec<u8>) {
        if self.acknowledged < self.delivered {
            self.acknowledged = self.delivered;
            let ack = Method::BasicAck { delivery_tag: self.delivered, multiple: true };
            write_method(out, CHANNEL, &ack);
        }
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        self.acknowledge(out);
        let cancel = Method::BasicCancel { consumer_tag: CONSUMER_TAG, no_wait: false };
        write_method(out, CHANNEL, &cancel);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

#[cfg(test)]
mod tests {
    use waybill_amqp091::codec::write_content;

    use super::*;

    fn deliveries(bodies: &[&[u8]], frame_max: usize) -> Vec<u8> {
        let mut input = Vec::new();
        for (body, delivery_tag) in bodies.iter().zip(1..) {
            let deliver = Method::BasicDeliver {
                consumer_tag: CONSUMER_TAG,
                delivery_tag,
                redelivered: false,
                exchange: b"",
                routing_key: b"",
            };
            write_method(&mut input, CHANNEL, &deliver);
            write_content(&mut input, CHANNEL, &[0, 0], body, frame_max);
        }
        input
    }

    fn acks(tags: &[u64]) -> Vec<u8> {
        let mut out = Vec::new();
        for &delivery_tag in tags {
            write_method(&mut out, CHANNEL, &Method::BasicAck { delivery_tag, multiple: true });
        }
        out
    }

    #[test]
    fn splitting_bodies_or_input_anywhere_changes_nothing() {
        let bodies: [&[u8]; 3] = [b"abcdefghijklmnopqrstuvwxyz", b"", b"short"];
        for frame_max in [9, 20, 4096] {
            let input = deliveries(&bodies, frame_max);
            for split in 0..input.len() {
                let (mut subscriber, mut seen) = (AmqpSubscriber::new(10), Vec::new());
                let mut feed = |input| {
                    let on_body = |start: &[u8], size| {
                        seen.push((start[..start.len().min(Stamp::BYTES)].to_vec(), size));
                        Ok(())
                    };
                    subscriber.handle_bytes(input, &mut Vec::new(), on_body).unwrap()
                };
                let used_bytes = feed(&input[..split]);
                feed(&input[used_bytes..]);
                let expected = [(&bodies[0][..20], 26), (bodies[1], 0), (bodies[2], 5)];
                assert_eq!(seen, expected.map(|(start, size)| (start.to_vec(), size)));
            }
        }
    }

    #[test]
    fn full_batches_are_acknowledged_at_once_and_the_rest_on_request() {
        let (mut subscriber, mut out) = (AmqpSubscriber::new(2), Vec::new());
        let input = deliveries(&[&b"body"[..]; 5], 4096);
        subscriber.handle_bytes(&input, &mut out, |_, _| Ok(())).unwrap();
        assert_eq!(out, acks(&[2, 4]));
        subscriber.acknowledge(&mut out);
        subscriber.acknowledge(&mut out);
        assert_eq!(out, acks(&[2, 4, 5]));
    }
}

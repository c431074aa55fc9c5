//! Publishes, and reads confirms.

use waybill_amqp091::codec::{
    BasicProperties, FRAME_OVERHEAD_BYTES, FrameKind, Method, RawTable, write_content, write_method,
};

use super::frames::{CHANNEL, malformed, misplaced_content, next_frame, unexpected, write_close};
use crate::BenchError;
use crate::broker::{Answer, Publisher};
use crate::stamp::Stamp;
use crate::workload::Workload;

/// Stands for a header's value in the template, until a number is written over it in hexadecimal.
const GROUP_BLANK: &[u8; 16] = b"\0 group number \0";
const DUPLICATE_BLANK: &[u8; 16] = b"\0 duplicate id \0";

pub struct AmqpPublisher {
    template: Vec<u8>,
    body_offset: usize,
    /// Where the group goes, and how many there are.
    group: Option<(usize, u64)>,
    duplicate_id_offset: Option<usize>,
    asks_for_confirms: bool,
    blocked_reason: Option<String>,
    is_closed: bool,
}

impl AmqpPublisher {
    pub fn new(workload: &Workload, frame_max: usize) -> Self {
        let destination = workload.destination.as_bytes();
        let (exchange, routing_key) =
            if workload.fans_out { (destination, &[][..]) } else { (&[][..], destination) };
        let (ticket, mandatory, immediate) = (0, false, false);
        let publish = Method::BasicPublish { ticket, exchange, routing_key, mandatory, immediate };
        let delivery_mode = workload.persistent.then_some(BasicProperties::PERSISTENT);
        let group = workload.groups.map(|_| text_entry("x-group-id", GROUP_BLANK));
        let duplicate_id =
            workload.has_duplicate_ids.then(|| text_entry("x-dedup-id", DUPLICATE_BLANK));
        let entries: Vec<u8> = group.into_iter().chain(duplicate_id).flatten().collect();
        let headers = (!entries.is_empty()).then_some(RawTable(&entries));
        let properties = BasicProperties { delivery_mode, headers, ..Default::default() }.encode();
        let body = vec![b'.'; workload.body_bytes];

        let mut template = Vec::new();
        write_method(&mut template, CHANNEL, &publish);
        write_content(&mut template, CHANNEL, &properties, &body, frame_max);
        // All of a frame's overhead but its end marker comes before its payload.
        let body_frames = body.len().div_ceil(frame_max - FRAME_OVERHEAD_BYTES);
        let first_body_frame = template.len() - body.len() - body_frames * FRAME_OVERHEAD_BYTES;
        let offset_of =
            |blank: &[u8]| template.windows(blank.len()).position(|found| found == blank);
        Self {
            group: offset_of(GROUP_BLANK).zip(workload.groups),
            duplicate_id_offset: offset_of(DUPLICATE_BLANK),
            template,
            body_offset: first_body_frame + FRAME_OVERHEAD_BYTES - 1,
            asks_for_confirms: workload.confirms_in_flight.is_some(),
            blocked_reason: None,
            is_closed: false,
        }
    }

    fn handle_method(&mut self, method: Method<'_>) -> Result<Option<Answer>, BenchError> {
        match method {
            // Delivery tags count from 1, and sequence numbers from 0.
            Method::BasicAck { delivery_tag: tag @ 1.., multiple } if self.asks_for_confirms => {
                let answer = if multiple { Answer::ConfirmedThrough } else { Answer::Confirmed };
                return Ok(Some(answer(tag - 1)));
            }
            Method::BasicNack { delivery_tag: tag @ 1.., multiple, .. } => {
                let answer = if multiple { Answer::NackedThrough } else { Answer::Nacked };
                return Ok(Some(answer(tag - 1)));
            }
            Method::ConnectionBlocked { reason } => self.blocked_reason = Some(reason.to_owned()),
            Method::ConnectionUnblocked => self.blocked_reason = None,
            Method::ConnectionCloseOk => self.is_closed = true,
            _ => return Err(unexpected(&method)),
        }
        Ok(None)
    }
}

impl Publisher for AmqpPublisher {
    fn template(&self) -> &[u8] {
        &self.template
    }

    #[inline]
    fn stamp(&self, message: &mut [u8], stamp: Stamp) {
        stamp.write_to(&mut message[self.body_offset..]);
        if let Some((offset, groups)) = self.group {
            write_hexadecimal(&mut message[offset..], stamp.sequence % groups);
        }
        if let Some(offset) = self.duplicate_id_offset {
            write_hexadecimal(
                &mut message[offset..],
                u64::from(stamp.producer) << 48 | stamp.sequence,
            );
        }
    }

    fn handle_bytes(
        &mut self,
        input: &[u8],
        mut on_answer: impl FnMut(Answer) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError> {
        let mut used_bytes = 0;
        while let Some(frame) = next_frame(&input[used_bytes..])? {
            used_bytes += frame.size_bytes();
            match frame.kind {
                FrameKind::Method => {
                    let method = Method::decode(frame.payload).map_err(malformed)?;
                    self.handle_method(method)?.map_or(Ok(()), &mut on_answer)?;
                }
                FrameKind::Heartbeat => {}
                FrameKind::Header | FrameKind::Body => return Err(misplaced_content()),
            }
        }
        Ok(used_bytes)
    }

    fn blocked_reason(&self) -> Option<&str> {
        self.blocked_reason.as_deref()
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        write_close(out);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

fn text_entry(name: &str, value: &[u8; 16]) -> Vec<u8> {
    [&[name.len() as u8], name.as_bytes(), b"S\0\0\0\x10", value].concat()
}

#[inline]
fn write_hexadecimal(out: &mut [u8], number: u64) {
    for (position, digit) in out[..16].iter_mut().rev().enumerate() {
        *digit = b"0123456789abcdef"[(number >> (4 * position)) as usize & 15];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stamp_opens_a_body_of_any_number_of_frames() {
        for size in [20, 4088, 4089, 10_000] {
            let workload = Workload::from_flags(&format!("--size {size} --persistent")).unwrap();
            let publisher = AmqpPublisher::new(&workload, 4096);
            let stamp = Stamp { producer: 1, sequence: 2, sent_nanos: 3 };
            let mut message = publisher.template().to_vec();
            publisher.stamp(&mut message, stamp);

            let (mut rest, mut body) = (&message[..], Vec::new());
            while let Some(frame) = next_frame(rest).unwrap() {
                rest = &rest[frame.size_bytes()..];
                if frame.kind == FrameKind::Body {
                    body.extend_from_slice(frame.payload);
                }
            }
            assert_eq!((Stamp::read_from(&body), body.len()), (Some(stamp), size));
        }
    }
}

//! Publishes, and reads confirms.

use waybill_amqp091::codec::{
    BasicProperties, FRAME_OVERHEAD_BYTES, FrameKind, Method, RawTable, write_content, write_method,
};

use super::TOPIC_EXCHANGE;
use super::frames::{CHANNEL, malformed, misplaced_content, next_frame, unexpected, write_close};
use crate::BenchError;
use crate::broker::{Answer, Publisher};
use crate::stamp::Stamp;
use crate::template::{Template, numbered_headers};
use crate::workload::{Route, Workload};

pub struct AmqpPublisher {
    template: Template,
    asks_for_confirms: bool,
    blocked_reason: Option<String>,
    is_closed: bool,
}

impl AmqpPublisher {
    pub fn new(workload: &Workload, frame_max: usize) -> Self {
        let destination = workload.destination.as_bytes();
        let (exchange, routing_key) = match workload.route {
            Route::Queue => (&[][..], destination),
            Route::FanoutExchange => (destination, &[][..]),
            Route::Topic => (TOPIC_EXCHANGE.as_bytes(), destination),
        };
        let (ticket, mandatory, immediate) = (0, false, false);
        let publish = Method::BasicPublish { ticket, exchange, routing_key, mandatory, immediate };
        let delivery_mode = workload.persistent.then_some(BasicProperties::PERSISTENT);
        let entries: Vec<u8> = numbered_headers(workload).flat_map(text_entry).collect();
        let headers = (!entries.is_empty()).then_some(RawTable(&entries));
        let properties = BasicProperties { delivery_mode, headers, ..Default::default() }.encode();
        let body = vec![b'.'; workload.body_bytes];

        let mut template = Vec::new();
        write_method(&mut template, CHANNEL, &publish);
        write_content(&mut template, CHANNEL, &properties, &body, frame_max);
        // All of a frame's overhead but its end marker comes before its payload.
        let body_frames = body.len().div_ceil(frame_max - FRAME_OVERHEAD_BYTES);
        let first_body_frame = template.len() - body.len() - body_frames * FRAME_OVERHEAD_BYTES;
        Self {
            template: Template::new(
                template,
                first_body_frame + FRAME_OVERHEAD_BYTES - 1,
                workload,
            ),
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
    fn template(&self) -> &Template {
        &self.template
    }

    #[inline]
    fn stamp(&self, message: &mut [u8], stamp: Stamp) {
        self.template.stamp(message, stamp);
    }

    fn handle_bytes(
        &mut self,
        input: &[u8],
        _out: &mut Vec<u8>,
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

fn text_entry((name, value): (&str, &str)) -> Vec<u8> {
    let value_bytes = (value.len() as u32).to_be_bytes();
    [&[name.len() as u8], name.as_bytes(), b"S", &value_bytes, value.as_bytes()].concat()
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
            let mut message = publisher.template().bytes.clone();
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

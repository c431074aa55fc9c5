//! Sends, and reads receipts.

use waybill_stomp::codec::Verb;

use super::frames::{begin, next_frame, unexpected, write_close};
use crate::BenchError;
use crate::broker::{Answer, Publisher};
use crate::stamp::Stamp;
use crate::template::{SEQUENCE_BLANK, Template, numbered_headers};
use crate::workload::{Route, Workload};

pub struct StompPublisher {
    template: Template,
    asks_for_receipts: bool,
    is_closed: bool,
}

impl StompPublisher {
    pub fn new(workload: &Workload) -> Self {
        let prefix = match (workload.route, workload.queue_type) {
            (Route::Topic, _) => "/topic/",
            // RabbitMQ would take a SEND to /queue/ as a declare, of the default type.
            (_, Some(_)) => "/amq/queue/",
            (_, None) => "/queue/",
        };
        let asks_for_receipts = workload.confirms_in_flight.is_some();
        let receipt = asks_for_receipts.then_some(("receipt", SEQUENCE_BLANK));
        // RabbitMQ reads `persistent` as the queue's durability too, unless `durable` follows it.
        let durable = (prefix == "/queue/" && !workload.persistent).then_some(("durable", "true"));

        let mut bytes = Vec::new();
        // Brokers differ in what they assume, so a transient message says so too.
        let frame = begin(&mut bytes, Verb::Send)
            .joined("destination", &[prefix, &workload.destination])
            .header("persistent", &workload.persistent.to_string());
        numbered_headers(workload)
            .chain(durable)
            .chain(receipt)
            .fold(frame, |frame, (name, value)| frame.header(name, value))
            .end_with_body(&vec![b'.'; workload.body_bytes]);
        let body_offset = bytes.len() - 1 - workload.body_bytes;
        let template = Template::new(bytes, body_offset, workload);
        Self { template, asks_for_receipts, is_closed: false }
    }
}

impl Publisher for StompPublisher {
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
        let mut rest = input;
        while let Some(frame) = next_frame(&mut rest)? {
            match (frame.verb, frame.number("receipt-id", 16)) {
                (Verb::Receipt, Some(sequence)) if self.asks_for_receipts => {
                    on_answer(Answer::Confirmed(sequence))?;
                }
                _ if frame.confirms_close() => self.is_closed = true,
                _ => return Err(unexpected(&frame)),
            }
        }
        Ok(input.len() - rest.len())
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        write_close(out);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamped_message_asks_for_a_receipt_by_its_sequence_number() {
        let workload =
            Workload::from_flags("--url stomp://broker --confirms 5 --groups 4").unwrap();
        let publisher = StompPublisher::new(&workload);
        let stamp = Stamp { producer: 1, sequence: 27, sent_nanos: 3 };
        let mut message = publisher.template().bytes.clone();
        publisher.stamp(&mut message, stamp);

        let frame = next_frame(&mut &*message).unwrap().unwrap();
        assert_eq!(["receipt", "x-group-id"].map(|name| frame.number(name, 16)), [27, 3].map(Some));
        assert_eq!((Stamp::read_from(frame.body), frame.body.len()), (Some(stamp), 100));
    }
}

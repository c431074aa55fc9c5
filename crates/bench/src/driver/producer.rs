//! One publishing connection: its batch of messages and its window of confirms.

use std::ops::Range;
use std::time::Instant;

use crate::broker::{Answer, Publisher};
use crate::link::Link;
use crate::sequence_set::SequenceSet;
use crate::stamp::Stamp;
use crate::workload::Workload;
use crate::{BenchError, Fault};

/// Large enough to make the system call cheap, and small enough to stay in the cache.
const BATCH_BYTES: usize = 128 * 1024;

pub struct Producer<P> {
    pub link: Link,
    publisher: P,
    id: u32,
    /// Copies of the publisher's template, which are stamped anew for every write.
    batch: Vec<u8>,
    batch_messages: u64,
    unsent: Range<usize>,
    /// What is not a message. It leaves between batches.
    out: Vec<u8>,
    published: u64,
    max_unconfirmed: Option<u64>,
    confirmed: SequenceSet,
}

impl<P: Publisher> Producer<P> {
    pub fn new(index: usize, link: Link, publisher: P, workload: &Workload) -> Self {
        let template = &publisher.template().bytes;
        let max_unconfirmed =
            workload.confirms_in_flight.map(|wanted| wanted.min(publisher.max_unconfirmed()));
        let fitting = BATCH_BYTES.div_ceil(template.len()) as u64;
        let batch_messages = fitting.min(max_unconfirmed.unwrap_or(u64::MAX));
        Self {
            link,
            id: index as u32,
            batch: template.repeat(batch_messages as usize),
            batch_messages,
            publisher,
            unsent: 0..0,
            out: Vec::new(),
            published: 0,
            max_unconfirmed,
            confirmed: SequenceSet::default(),
        }
    }

    /// Reads once, and returns whether there is more to read.
    pub fn receive(&mut self) -> Result<bool, BenchError> {
        if !self.link.is_readable() || self.is_closed() {
            return Ok(false);
        }
        self.link.receive(|input| {
            self.publisher.handle_bytes(input, &mut self.out, |answer| {
                record(answer, self.id, self.published, &mut self.confirmed)
                    .map_err(BenchError::Confirm)
            })
        })?;
        Ok(self.link.is_readable())
    }

    /// Sends a batch of at most `allowance` messages, and returns whether more could follow at
    /// once. Given the run's `start`, it stamps them with the time.
    pub fn send(&mut self, allowance: u64, start: Option<Instant>) -> bool {
        self.send_unsent();
        let window = self.max_unconfirmed.map_or(u64::MAX, |max| max - self.unconfirmed());
        let mut wanted = allowance.min(window);
        if wanted > 0 && self.unsent.is_empty() && self.out.is_empty() {
            let count = wanted.min(self.batch_messages);
            self.stamp_batch(count, start.map_or(0, |start| start.elapsed().as_nanos() as u64));
            wanted -= count;
            self.send_unsent();
        }
        wanted > 0 && self.link.is_writable()
    }

    fn send_unsent(&mut self) {
        self.unsent.start += self.link.send(&self.batch[self.unsent.clone()]);
        if self.unsent.is_empty() {
            self.link.flush(&mut self.out);
        }
    }

    fn stamp_batch(&mut self, count: u64, sent_nanos: u64) {
        let message_bytes = self.publisher.template().bytes.len();
        self.unsent = 0..count as usize * message_bytes;
        let messages = self.batch[self.unsent.clone()].chunks_exact_mut(message_bytes);
        for (message, sequence) in messages.zip(self.published..) {
            self.publisher.stamp(message, Stamp { producer: self.id, sequence, sent_nanos });
        }
        self.published += count;
    }

    pub fn published(&self) -> u64 {
        self.published
    }

    pub fn confirmed(&self) -> u64 {
        self.confirmed.len()
    }

    fn unconfirmed(&self) -> u64 {
        self.max_unconfirmed.map_or(0, |_| self.published - self.confirmed())
    }

    /// What the broker owes this producer.
    pub fn awaited(&self) -> Option<&'static str> {
        if !self.unsent.is_empty() {
            return Some("it to read what was published");
        }
        (self.unconfirmed() > 0).then_some("a confirm")
    }

    pub fn blocked_reason(&self) -> Option<&str> {
        self.publisher.blocked_reason()
    }

    pub fn close(&mut self) {
        self.publisher.close(&mut self.out);
    }

    pub fn is_closed(&self) -> bool {
        self.publisher.is_closed()
    }
}

fn record(
    answer: Answer,
    producer: u32,
    published: u64,
    confirmed: &mut SequenceSet,
) -> Result<(), Fault> {
    match answer {
        Answer::Confirmed(sequence) if sequence < published && confirmed.insert(sequence) => Ok(()),
        Answer::ConfirmedThrough(last) if last < published => {
            confirmed.insert_through(last);
            Ok(())
        }
        Answer::Confirmed(sequence) | Answer::ConfirmedThrough(sequence) => {
            Err(Fault::StrayConfirm { producer, sequence })
        }
        Answer::Nacked(sequence) => Err(Fault::Nacked { producer, sequence }),
        Answer::NackedThrough(_) => {
            Err(Fault::Nacked { producer, sequence: confirmed.first_missing() })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::*;
    use super::*;

    /// How many of five published messages the answers confirm.
    fn confirmed_by(answers: &[Answer]) -> Result<u64, Fault> {
        let mut confirmed = SequenceSet::default();
        answers.iter().try_for_each(|&answer| record(answer, 0, 5, &mut confirmed))?;
        Ok(confirmed.len())
    }

    #[test]
    fn confirms_may_come_in_any_order() {
        assert_eq!(confirmed_by(&[Confirmed(4), Confirmed(1), ConfirmedThrough(2)]), Ok(4));
    }

    #[test]
    fn a_repeated_or_early_confirm_is_a_fault() {
        let stray = |sequence| Err(Fault::StrayConfirm { producer: 0, sequence });
        assert_eq!(confirmed_by(&[ConfirmedThrough(2), Confirmed(1)]), stray(1));
        assert_eq!(confirmed_by(&[ConfirmedThrough(5)]), stray(5));
    }

    #[test]
    fn a_nack_names_the_first_message_that_it_covers() {
        let nacked = Fault::Nacked { producer: 0, sequence: 2 };
        assert_eq!(confirmed_by(&[ConfirmedThrough(1), NackedThrough(4)]), Err(nacked));
    }
}

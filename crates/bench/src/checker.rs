//! Accounts for every message: each queue delivers it once, and in its producer's order.

use crate::sequence_set::SequenceSet;
use crate::stamp::Stamp;
use crate::workload::Workload;

/// A broken promise of the broker's. Producers and their messages count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(
        "message {sequence} of producer {producer} is lost or stuck: \
         it is the first of {missing} that did not arrive within --timeout"
    )]
    Lost { producer: u32, sequence: u64, missing: u64 },
    #[error("message {sequence} of producer {producer} arrived twice")]
    Doubled { producer: u32, sequence: u64 },
    #[error("message {sequence} of producer {producer} arrived out of order, after {after}")]
    OutOfOrder { producer: u32, sequence: u64, after: u64 },
    #[error("a message arrived that was not published: it says {sequence} of producer {producer}")]
    NeverPublished { producer: u32, sequence: u64 },
    #[error("a body has {found_bytes} bytes instead of {expected_bytes}")]
    WrongSize { found_bytes: u64, expected_bytes: u64 },
    #[error("it holds {found} messages at the end instead of {expected}")]
    WrongDepth { found: u64, expected: u64 },
    #[error("the broker nacked message {sequence} of producer {producer}")]
    Nacked { producer: u32, sequence: u64 },
    #[error("the broker confirmed message {sequence} of producer {producer} twice or too early")]
    StrayConfirm { producer: u32, sequence: u64 },
}

pub struct Checker {
    body_bytes: u64,
    /// By producer.
    published: Vec<u64>,
    /// By queue, then by producer.
    arrived: Vec<Vec<SequenceSet>>,
}

/// What one consumer has seen. Consumers that share a queue race, so order holds only for each.
pub struct Arrivals {
    pub queue: usize,
    /// By producer: one more than the latest sequence number.
    floor: Vec<u64>,
}

impl Checker {
    pub fn new(workload: &Workload) -> Self {
        Self {
            body_bytes: workload.body_bytes as u64,
            published: vec![0; workload.producers],
            arrived: vec![vec![SequenceSet::default(); workload.producers]; workload.queues.len()],
        }
    }

    pub fn new_consumer(&self, queue: usize) -> Arrivals {
        Arrivals { queue, floor: vec![0; self.published.len()] }
    }

    pub fn set_published(&mut self, producer: usize, total: u64) {
        self.published[producer] = total;
    }

    /// Checks a delivery whose body has `body_bytes` and begins with `body_start`.
    #[inline]
    pub fn check(
        &mut self,
        consumer: &mut Arrivals,
        body_start: &[u8],
        body_bytes: u64,
    ) -> Result<Stamp, Fault> {
        let Some(stamp) = Stamp::read_from(body_start).filter(|_| body_bytes == self.body_bytes)
        else {
            let expected_bytes = self.body_bytes;
            return Err(Fault::WrongSize { found_bytes: body_bytes, expected_bytes });
        };
        let Stamp { producer, sequence, .. } = stamp;
        let index = producer as usize;
        if self.published.get(index).is_none_or(|&published| sequence >= published) {
            return Err(Fault::NeverPublished { producer, sequence });
        }
        if !self.arrived[consumer.queue][index].insert(sequence) {
            return Err(Fault::Doubled { producer, sequence });
        }
        let floor = std::mem::replace(&mut consumer.floor[index], sequence + 1);
        if sequence < floor {
            return Err(Fault::OutOfOrder { producer, sequence, after: floor - 1 });
        }
        Ok(stamp)
    }

    pub fn published(&self) -> u64 {
        self.published.iter().sum()
    }

    pub fn delivered(&self) -> u64 {
        self.arrived.iter().flatten().map(SequenceSet::len).sum()
    }

    /// How far the producer is ahead of the slowest queue. A gap holds it back, so that a loss
    /// ends the run soon.
    pub fn lead(&self, producer: usize) -> u64 {
        let slowest = self.arrived.iter().map(|queue| queue[producer].first_missing()).min();
        self.published[producer] - slowest.unwrap_or(0)
    }

    /// The first message that was published and has not arrived, and the queue that owes it.
    pub fn first_missing(&self) -> Option<(usize, Fault)> {
        self.arrived.iter().enumerate().find_map(|(queue, arrived)| {
            let (producer, set) = (0..)
                .zip(arrived)
                .find(|&(producer, set)| set.len() < self.published[producer as usize])?;
            let missing = self.published() - arrived.iter().map(SequenceSet::len).sum::<u64>();
            Some((queue, Fault::Lost { producer, sequence: set.first_missing(), missing }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two producers have published three messages each.
    fn checker(flags: &str) -> Checker {
        let workload = Workload::from_flags(&format!("--producers 2 {flags}")).unwrap();
        let mut checker = Checker::new(&workload);
        checker.set_published(0, 3);
        checker.set_published(1, 3);
        checker
    }

    /// Delivers (producer, sequence) pairs to a new consumer of `queue`.
    fn deliver(checker: &mut Checker, queue: usize, messages: &[(u32, u64)]) -> Result<(), Fault> {
        let mut consumer = checker.new_consumer(queue);
        messages.iter().try_for_each(|&(producer, sequence)| {
            let mut body = [0; 100];
            Stamp { producer, sequence, sent_nanos: 0 }.write_to(&mut body);
            checker.check(&mut consumer, &body, 100).map(drop)
        })
    }

    const ALL: [(u32, u64); 6] = [(1, 0), (0, 0), (0, 1), (1, 1), (1, 2), (0, 2)];

    #[test]
    fn producers_may_interleave() {
        let mut checker = checker("");
        assert_eq!(deliver(&mut checker, 0, &ALL), Ok(()));
        assert_eq!((checker.delivered(), checker.first_missing()), (6, None));
    }

    #[test]
    fn consumers_of_one_queue_may_overtake_each_other() {
        let mut checker = checker("");
        assert_eq!(deliver(&mut checker, 0, &[(0, 1), (0, 2)]), Ok(()));
        assert_eq!(deliver(&mut checker, 0, &[(0, 0)]), Ok(()));
        assert_eq!(checker.lead(0), 0);
    }

    #[test]
    fn a_gap_is_a_lost_message() {
        let mut checker = checker("");
        deliver(&mut checker, 0, &[(0, 0), (0, 1), (0, 2), (1, 0), (1, 2)]).unwrap();
        let lost = Fault::Lost { producer: 1, sequence: 1, missing: 1 };
        assert_eq!(checker.first_missing(), Some((0, lost)));
    }

    #[test]
    fn every_queue_of_a_fanout_owes_every_message() {
        let mut checker = checker("--fanout 2");
        deliver(&mut checker, 0, &ALL).unwrap();
        deliver(&mut checker, 1, &ALL[..5]).unwrap();
        let lost = Fault::Lost { producer: 0, sequence: 2, missing: 1 };
        assert_eq!(checker.first_missing(), Some((1, lost)));
        assert_eq!((checker.lead(0), checker.lead(1)), (1, 0));
    }

    #[test]
    fn a_message_that_two_consumers_get_is_doubled() {
        let mut checker = checker("");
        deliver(&mut checker, 0, &[(0, 1)]).unwrap();
        let doubled = Fault::Doubled { producer: 0, sequence: 1 };
        assert_eq!(deliver(&mut checker, 0, &[(0, 1)]), Err(doubled));
    }

    #[test]
    fn a_late_message_is_out_of_order() {
        let late = Fault::OutOfOrder { producer: 0, sequence: 1, after: 2 };
        assert_eq!(deliver(&mut checker(""), 0, &[(0, 0), (0, 2), (0, 1)]), Err(late));
    }

    #[test]
    fn a_message_from_elsewhere_is_a_fault() {
        for (producer, sequence) in [(0, 3), (2, 0), (u32::MAX, u64::MAX)] {
            let foreign = Fault::NeverPublished { producer, sequence };
            assert_eq!(deliver(&mut checker(""), 0, &[(producer, sequence)]), Err(foreign));
        }
    }

    #[test]
    fn a_body_of_another_size_is_a_fault() {
        let wrong_size = Fault::WrongSize { found_bytes: 100, expected_bytes: 101 };
        assert_eq!(deliver(&mut checker("--size 101"), 0, &[(0, 0)]), Err(wrong_size));
    }
}

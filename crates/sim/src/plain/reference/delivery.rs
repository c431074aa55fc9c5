//! Checking each delivery against what has happened to its message.

use std::collections::BTreeMap;

use waybill_model::{Delivery, Outcome};

use super::{Copy, Moment, Place, QueueNumber, Reference};
use crate::body::Serial;
use crate::verdict::{Verdict, ensure};

/// What one channel has received.
#[derive(Default)]
pub struct Receiver {
    /// The queues that it has asked for messages, and the highest that each has sent.
    highest: BTreeMap<QueueNumber, Option<Serial>>,
    unacknowledged: BTreeMap<u64, (QueueNumber, Serial)>,
    settled: Vec<(QueueNumber, Serial)>,
    last_tag: u64,
    closed: Option<Moment>,
}

impl Receiver {
    pub fn asks(&mut self, queue: QueueNumber) {
        self.highest.entry(queue).or_default();
    }

    pub fn unacknowledged_tags(&self) -> Vec<u64> {
        self.unacknowledged.keys().copied().collect()
    }
}

impl Reference {
    pub fn delivered(
        &mut self,
        to: &mut Receiver,
        queue: QueueNumber,
        delivery: &Delivery,
    ) -> Verdict {
        let serial = self.identify(&delivery.message)?;
        let what = format_args!("message {serial} of queue number {queue}");
        let Some(copy) = self.queues[queue].copies.get_mut(&serial) else {
            return Err(format!("{what} is delivered, and should not be in that queue"));
        };
        to.last_tag += 1;
        ensure!(delivery.tag.0 == to.last_tag, "{what} has tag {} out of turn", delivery.tag);
        let highest = to.highest.entry(queue).or_default();
        ensure!(
            Some(serial) > *highest || (copy.perhaps_requeued && delivery.redelivered),
            "{what} is reordered: it comes after {highest:?}"
        );
        *highest = Some(serial).max(*highest);

        // It was on its way when the channel closed, so it went back then, and may be anywhere.
        if let Some(closed) = to.closed.filter(|_| !Self::is_auto_ack(queue)) {
            if matches!(copy.place, Place::Purged { at, .. } if at < closed) {
                copy.place = Place::Waiting;
            }
            copy.delivered = true;
            return Ok(());
        }
        match copy.place {
            Place::Waiting => {}
            Place::Purged { index, .. } if index > self.seen_through => {}
            place => return Err(format!("{what} is doubled: it is delivered while {place:?}")),
        }
        ensure!(delivery.redelivered || !copy.delivered, "{what} comes again without the flag");
        ensure!(
            !delivery.redelivered || copy.delivered || copy.perhaps_delivered,
            "{what} is flagged redelivered, and nobody can have seen it"
        );
        copy.delivered = true;
        if Self::is_auto_ack(queue) {
            copy.place = Place::Settled;
            to.settled.push((queue, serial));
        } else {
            copy.place = Place::Unacknowledged;
            to.unacknowledged.insert(delivery.tag.0, (queue, serial));
        }
        Ok(())
    }

    /// Settles the unacknowledged deliveries from tag `first` to tag `last`.
    pub fn settle(&mut self, by: &mut Receiver, (first, last): (u64, u64), outcome: Outcome) {
        for (_, (queue, serial)) in by.unacknowledged.extract_if(first..=last, |_, _| true) {
            let copy = self.copy(queue, serial);
            if outcome == Outcome::Requeue {
                (copy.place, copy.perhaps_requeued) = (Place::Waiting, true);
            } else {
                copy.place = Place::Settled;
                by.settled.push((queue, serial));
            }
        }
    }

    pub fn close(&mut self, receiver: &mut Receiver) {
        if receiver.closed.is_some() {
            return;
        }
        receiver.closed = Some(self.next_moment());
        self.settle(receiver, (0, u64::MAX), Outcome::Requeue);
        for &queue in receiver.highest.keys().filter(|&&queue| !Self::is_auto_ack(queue)) {
            for copy in self.queues[queue].copies.values_mut() {
                (copy.perhaps_delivered, copy.perhaps_requeued) = (true, true);
            }
        }
    }

    pub fn close_answered(&mut self, receiver: &Receiver) {
        for &(queue, serial) in &receiver.settled {
            self.copy(queue, serial).place = Place::DurablySettled;
        }
    }

    fn copy(&mut self, queue: QueueNumber, serial: Serial) -> &mut Copy {
        self.queues[queue].copies.get_mut(&serial).expect("it was delivered from there")
    }
}

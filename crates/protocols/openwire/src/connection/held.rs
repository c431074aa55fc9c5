//! The messages that one consumer has been sent, and has not finished with.

use std::collections::VecDeque;
use std::ops::Range;

use waybill_model::{DeliveryTag, MessageId, TransactionId};

use crate::codec::commands::RemoveInfo;

pub struct Record {
    pub tag: DeliveryTag,
    /// The client knows it as the message's `broker_sequence`. It outlasts a failover.
    pub id: MessageId,
    /// The client has said that the application has had it.
    is_seen: bool,
    /// The undecided transaction that has acknowledged it.
    pub transaction: Option<TransactionId>,
}

/// What has become of the messages that a transaction had acknowledged.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Their consumers have them again.
    Undone,
    Committed,
    /// Another connection has committed them, or has sent them back to their queues.
    Unknown,
}

/// What an acknowledgement names: its first message, and how many.
#[derive(Clone, Copy)]
pub struct Batch {
    pub first: Option<MessageId>,
    pub count: usize,
}

/// In the order in which they were sent. The engine bounds their number.
#[derive(Default)]
pub struct Held {
    records: VecDeque<Record>,
    /// How many in all have been seen, and so have left the client's buffer.
    pub seen: u64,
    /// After the latest range that was found. The next usually begins there, or at the front.
    hint: usize,
    last_removed: Option<(MessageId, DeliveryTag)>,
    /// The latest that a transaction has acknowledged.
    pub lent: Option<(TransactionId, Batch)>,
    /// The one before that, if it is known to be committed.
    pub committed: Option<Batch>,
}

impl Held {
    #[inline]
    pub fn push(&mut self, tag: DeliveryTag, id: MessageId) {
        self.records.push_back(Record { tag, id, is_seen: false, transaction: None });
    }

    /// A client whose branch was resumed misses its commit, and names those messages again with the next.
    #[inline]
    pub fn without_committed(&self, batch: Batch) -> Batch {
        match self.committed {
            Some(Batch { first: first @ Some(_), count })
                if first == batch.first
                    && count < batch.count
                    && self.records.front().map(|it| it.id) != first =>
            {
                Batch { first: None, count: batch.count - count }
            }
            _ => batch,
        }
    }

    /// What an acknowledgement of `count` messages names. It may be another number of them.
    #[inline]
    pub fn find(
        &mut self,
        first: Option<MessageId>,
        last: MessageId,
        count: usize,
    ) -> Option<Range<usize>> {
        let start = match first {
            _ if count <= 1 => self.position_of_one(last)?,
            Some(first) => self.position(first)?,
            None => 0,
        };
        // One message can come twice, from two queues.
        let expected = start + count.max(1) - 1;
        let end = match self.records.get(expected) {
            Some(record) if record.id == last => expected,
            _ => start + self.records.range(start..).position(|record| record.id == last)?,
        };
        self.hint = end + 1;
        Some(start..end + 1)
    }

    #[inline]
    fn position(&self, id: MessageId) -> Option<usize> {
        let is_at = |position: &usize| self.records.get(*position).is_some_and(|it| it.id == id);
        [0, self.hint]
            .into_iter()
            .find(is_at)
            .or_else(|| self.records.iter().position(|it| it.id == id))
    }

    #[inline]
    fn position_of_one(&self, id: MessageId) -> Option<usize> {
        let first = self.position(id)?;
        if self.records[first].transaction.is_none() {
            return Some(first);
        }
        self.records.iter().position(|it| it.id == id && it.transaction.is_none()).or(Some(first))
    }

    #[inline]
    pub fn range(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &Record> + Clone {
        self.records.range(range)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Record> {
        self.records.iter()
    }

    #[inline]
    pub fn mark_seen(&mut self, range: Range<usize>) {
        for record in self.records.range_mut(range) {
            self.seen += u64::from(!std::mem::replace(&mut record.is_seen, true));
        }
    }

    #[inline]
    pub fn lend(&mut self, range: Range<usize>, to: TransactionId) {
        self.records.range_mut(range).for_each(|record| record.transaction = Some(to));
    }

    #[inline]
    pub fn remove(&mut self, range: Range<usize>) {
        self.hint = range.start;
        self.last_removed = self.records.drain(range).next_back().map(|it| (it.id, it.tag));
        self.trim();
    }

    pub fn conclude(&mut self, transaction: TransactionId, ending: Ending) {
        let is_undone = ending == Ending::Undone;
        let lent = self.lent.take_if(|lent| lent.0 == transaction);
        self.committed = lent.filter(|_| ending == Ending::Committed).map(|lent| lent.1);
        self.records.retain_mut(|record| {
            let is_concluded = record.transaction.take_if(|it| *it == transaction).is_some();
            if is_concluded && !is_undone {
                self.last_removed = Some((record.id, record.tag));
            }
            is_undone || !is_concluded
        });
        self.trim();
    }

    fn trim(&mut self) {
        if self.records.capacity() > 1024.max(8 * self.records.len()) {
            self.records.shrink_to(2 * self.records.len());
        }
    }

    /// Those that the application may have had, if `last_delivered` is the last that it has.
    pub fn maybe_seen(&self, last_delivered: i64) -> impl Iterator<Item = DeliveryTag> {
        let (id, mut records) = (MessageId(last_delivered as u64), self.records.iter());
        let through = match last_delivered {
            RemoveInfo::NONE_DELIVERED => None,
            ..0 => Some(DeliveryTag(u64::MAX)),
            // For a session it is the highest of its consumers', and so only a bound for the others.
            _ => (records.clone().rfind(|it| it.id == id).map(|it| it.tag))
                .or(self.last_removed.filter(|removed| removed.0 == id).map(|removed| removed.1))
                .or_else(|| records.rfind(|it| it.id < id).map(|it| it.tag)),
        };
        let unsettled = self.records.iter().filter(|record| record.transaction.is_none());
        unsettled
            .filter(move |record| record.is_seen || Some(record.tag) <= through)
            .map(|it| it.tag)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(ids: &[u64]) -> Held {
        let mut held = Held::default();
        (1..).zip(ids).for_each(|(tag, &id)| held.push(DeliveryTag(tag), MessageId(id)));
        held
    }

    #[test]
    fn a_message_that_came_twice_is_acknowledged_twice() {
        let mut held = holding(&[5, 7, 7, 8]);
        assert_eq!(held.find(Some(MessageId(5)), MessageId(7), 3), Some(0..3));
        assert_eq!(held.find(Some(MessageId(5)), MessageId(7), 2), Some(0..2));
    }

    #[test]
    fn an_older_message_that_came_later_is_not_taken_for_seen() {
        let mut held = holding(&[10, 11, 5]);
        assert!(held.maybe_seen(10).eq([DeliveryTag(1)]));
        held.remove(0..1);
        assert_eq!(held.maybe_seen(10).count(), 0);
        assert_eq!(held.maybe_seen(-2).count(), 2);
    }
}

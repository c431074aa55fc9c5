//! A channel's deliveries that have not been settled, in the order of their tags.

use std::collections::VecDeque;

use waybill_model::{DeliveryTag, Message, MessageId, Tags};

use crate::memory::{cost_of, trim};
use crate::{ConsumerKey, QueueKey};

pub struct InFlight {
    pub id: MessageId,
    pub queue: QueueKey,
    /// `None` after a get.
    pub consumer: Option<ConsumerKey>,
    pub size_bytes: u32,
    pub kept: Kept,
}

/// Where the message is, should it have to be delivered again.
pub enum Kept {
    Journal,
    Memory(Message),
    Spill,
}

#[derive(Default)]
pub struct Unacked {
    /// A delivery that is settled out of order leaves a gap, which is cheaper than moving the rest.
    slots: VecDeque<(DeliveryTag, Option<InFlight>)>,
    len: usize,
    cached_bytes: usize,
}

impl Unacked {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn cached_bytes(&self) -> usize {
        self.cached_bytes
    }

    #[inline]
    pub fn push(&mut self, tag: DeliveryTag, delivery: InFlight) {
        self.cached_bytes += delivery.cached_bytes();
        self.len += 1;
        self.slots.push_back((tag, Some(delivery)));
    }

    /// Takes out the deliveries that `tags` names, oldest first. The error is a tag that is not
    /// there, and then nothing is taken.
    #[inline]
    pub fn take(&mut self, tags: Tags, mut each: impl FnMut(InFlight)) -> Result<(), DeliveryTag> {
        let positions = match tags {
            Tags::One(tag) => self.position(tag).map(|position| position..position + 1)?,
            Tags::Through(tag) => 0..self.position(tag)? + 1,
            Tags::All => 0..self.slots.len(),
        };
        for delivery in self.slots.range_mut(positions).filter_map(|slot| slot.1.take()) {
            self.cached_bytes -= delivery.cached_bytes();
            self.len -= 1;
            each(delivery);
        }
        while self.slots.pop_front_if(|slot| slot.1.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + 16 {
            self.slots.retain(|slot| slot.1.is_some());
        }
        trim(&mut self.slots);
        Ok(())
    }

    /// Gives up the copies that are in memory, newest first. The caller must spill them.
    pub fn evict(&mut self, mut each: impl FnMut(QueueKey, MessageId, Message)) {
        let mut deliveries = self.slots.iter_mut().rev().filter_map(|slot| slot.1.as_mut());
        while self.cached_bytes > 0
            && let Some(delivery) = deliveries.next()
        {
            if let Kept::Memory(message) = &delivery.kept {
                self.cached_bytes -= cost_of(message);
                each(delivery.queue, delivery.id, message.clone());
                delivery.kept = Kept::Spill;
            }
        }
    }

    #[inline]
    fn position(&self, tag: DeliveryTag) -> Result<usize, DeliveryTag> {
        let position = match self.slots.front() {
            Some((oldest, _)) if *oldest == tag => 0,
            _ => self.slots.binary_search_by_key(&tag, |slot| slot.0).map_err(|_| tag)?,
        };
        self.slots[position].1.as_ref().map(|_| position).ok_or(tag)
    }
}

impl InFlight {
    #[inline]
    pub fn cached_bytes(&self) -> usize {
        match &self.kept {
            Kept::Memory(message) => cost_of(message),
            Kept::Journal | Kept::Spill => 0,
        }
    }
}

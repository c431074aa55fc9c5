//! A channel's deliveries that have not been settled, in the order of their tags.

use std::collections::VecDeque;

use waybill_model::{DeliveryTag, GroupId, HolderId, Message, MessageId, Tags, Time};

use crate::memory::{cost_of, trim};
use crate::{ConsumerKey, QueueKey};

pub struct InFlight {
    pub id: MessageId,
    pub queue: QueueKey,
    /// `None` after a get.
    pub consumer: Option<ConsumerKey>,
    /// Of its body.
    pub size_bytes: u32,
    pub priority: u8,
    /// Somebody may have seen it, whatever its client says in the end.
    pub redelivered: bool,
    pub kept: Kept,
    /// `None` for most deliveries, which then pay nothing for these.
    pub terms: Option<Box<Terms>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Terms {
    pub returns: u32,
    pub expires: Option<Time>,
    pub group: Option<GroupId>,
    pub settle_by: Option<Time>,
    /// The group of another queue, from which it was transferred.
    pub holds: Option<(QueueKey, GroupId)>,
    pub holder: Option<HolderId>,
}

impl Terms {
    #[inline]
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

/// Where the message is, should it have to be delivered again.
pub enum Kept {
    Journal,
    Memory(Message),
    Spill,
    /// In its queue's store, while its holder is away.
    Store,
    StoreAndJournal,
    /// In its stream, whatever becomes of the delivery.
    Stream,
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
    pub fn take(
        &mut self,
        tags: Tags,
        mut each: impl FnMut(DeliveryTag, InFlight),
    ) -> Result<(), DeliveryTag> {
        let positions = match tags {
            Tags::One(tag) => self.position(tag).map(|position| position..position + 1)?,
            Tags::Through(tag) => 0..self.position(tag)? + 1,
            Tags::All => 0..self.slots.len(),
        };
        for (tag, delivery) in
            self.slots.range_mut(positions).filter_map(|slot| Some((slot.0, slot.1.take()?)))
        {
            self.cached_bytes -= delivery.cached_bytes();
            self.len -= 1;
            each(tag, delivery);
        }
        while self.slots.pop_front_if(|slot| slot.1.is_none()).is_some() {}
        if self.slots.len() > 2 * self.len + 16 {
            self.slots.retain(|slot| slot.1.is_some());
        }
        trim(&mut self.slots);
        Ok(())
    }

    pub fn get(&self, tag: DeliveryTag) -> Option<&InFlight> {
        self.slots[self.position(tag).ok()?].1.as_ref()
    }

    /// Returns the delivery that was there. The tag must be known.
    pub fn replace(
        &mut self,
        tag: DeliveryTag,
        with: impl FnOnce(&mut InFlight) -> InFlight,
    ) -> InFlight {
        let position = self.position(tag).ok();
        let old = position.and_then(|at| self.slots[at].1.as_mut()).expect("the tag is known");
        let new = with(old);
        self.cached_bytes = self.cached_bytes - old.cached_bytes() + new.cached_bytes();
        std::mem::replace(old, new)
    }

    /// Undoes a `take`.
    pub fn put_back(&mut self, deliveries: impl Iterator<Item = (DeliveryTag, InFlight)>) {
        self.slots.retain(|slot| slot.1.is_some());
        deliveries.for_each(|(tag, delivery)| self.push(tag, delivery));
        self.slots.make_contiguous().sort_by_key(|slot| slot.0);
    }

    pub fn iter(&self) -> impl Iterator<Item = (DeliveryTag, &InFlight)> {
        self.slots.iter().filter_map(|(tag, delivery)| Some((*tag, delivery.as_ref()?)))
    }

    /// Gives up the copies that are in memory. The caller must spill them.
    pub fn evict(&mut self) -> Vec<Evicted> {
        let mut deliveries = self.slots.iter_mut().rev().filter_map(|slot| slot.1.as_mut());
        let mut evicted = Vec::new();
        while self.cached_bytes > 0
            && let Some(delivery) = deliveries.next()
        {
            self.cached_bytes -= delivery.cached_bytes();
            evicted.extend(delivery.evict());
        }
        evicted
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

pub type Evicted = (QueueKey, MessageId, Message);

impl InFlight {
    #[inline]
    pub fn is_journaled(&self) -> bool {
        matches!(self.kept, Kept::Journal | Kept::StoreAndJournal)
    }

    #[inline]
    pub fn group(&self) -> Option<GroupId> {
        self.terms.as_ref()?.group
    }

    pub fn evict(&mut self) -> Option<Evicted> {
        let Kept::Memory(message) = &self.kept else { return None };
        let evicted = (self.queue, self.id, message.clone());
        self.kept = Kept::Spill;
        Some(evicted)
    }

    #[inline]
    pub fn cached_bytes(&self) -> usize {
        match &self.kept {
            Kept::Memory(message) => cost_of(message),
            Kept::Journal | Kept::Spill | Kept::Store | Kept::StoreAndJournal | Kept::Stream => 0,
        }
    }
}

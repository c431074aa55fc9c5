//! Gathers the trail. It rides with whatever batch is written next, and waits a second for one, so
//! it adds next to no syncs. Nothing slows down for it: if the disk is full or behind, it has a gap.

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_model::trail::{Deed, Head, Party, PartyNumber, Place, Step, Stride, Trail};
use waybill_model::{Batch, Change, Client, LogIndex, Message, MessageId, Time};

const PATIENCE_MILLIS: u64 = 1000;

/// A trail is ended at this size, so that no record grows with a commit or a fanout.
const TRAIL_BYTES: usize = 128 << 10;
const MAX_UNSYNCED_BYTES: u64 = 16 << 20;

/// About what a step takes in the journal.
const STEP_BYTES: usize = 24;

pub struct Tracer {
    is_wanted: bool,
    /// It is wanted, and there is room.
    is_on: bool,
    has_missed: bool,
    open: Trail,
    /// Counts the trails from 1, so that a [`Mention`] can tell whether it is in the open one.
    number: u64,
    ended: Vec<Trail>,
    ended_bytes: usize,
    /// When to write what there is, if no batch has taken it along.
    pub due: Option<Time>,
    unsynced: VecDeque<(LogIndex, usize)>,
    unsynced_bytes: usize,
    room_bytes: u64,
}

/// A queue's or a client's note of where it is in the open trail, which saves looking it up.
pub struct Mention<T> {
    subject: Option<Arc<T>>,
    trail: u64,
    position: u32,
    /// Its latest step. This and the next count from 1, and are 0 for none.
    latest: u32,
    /// A queue's latest step other than a delivery.
    barrier: u32,
}

impl<T> Default for Mention<T> {
    fn default() -> Self {
        Self { subject: None, trail: 0, position: 0, latest: 0, barrier: 0 }
    }
}

impl<T> Mention<T> {
    #[cold]
    fn join(&mut self, trail: u64, all: &mut Vec<Arc<T>>, describe: impl FnOnce() -> T) -> &T {
        (self.trail, self.position, self.latest, self.barrier) = (trail, all.len() as u32, 0, 0);
        let subject = self.subject.get_or_insert_with(|| Arc::new(describe()));
        all.push(subject.clone());
        subject
    }
}

impl Tracer {
    pub fn new(is_wanted: bool) -> Self {
        Self {
            is_wanted,
            is_on: is_wanted,
            has_missed: false,
            open: Trail::default(),
            number: 1,
            ended: Vec::new(),
            ended_bytes: 0,
            due: None,
            unsynced: VecDeque::new(),
            unsynced_bytes: 0,
            room_bytes: u64::MAX,
        }
    }

    /// Call before each step, and before naming its place and its party. If this returns false, the
    /// step is to be left out.
    #[inline(always)]
    pub fn begin(&mut self, now: Time) -> bool {
        if !self.is_on {
            self.has_missed = true;
            return false;
        }
        if self.has_missed || self.open.size_bytes >= TRAIL_BYTES {
            self.turn_page(now);
        }
        true
    }

    #[inline(always)]
    pub fn name_place(&mut self, mention: &mut Mention<Place>, describe: impl FnOnce() -> Place) {
        if mention.trail != self.number {
            let place = mention.join(self.number, &mut self.open.places, describe);
            self.open.size_bytes += place.name.len() + 4;
        }
    }

    #[inline(always)]
    pub fn name_party(
        &mut self,
        mention: &mut Mention<Party>,
        describe: impl FnOnce() -> Party,
    ) -> PartyNumber {
        if mention.trail != self.number {
            let party = mention.join(self.number, &mut self.open.parties, describe);
            self.open.size_bytes += party.size_bytes();
        }
        mention.position
    }

    #[inline(always)]
    pub fn name_client(&mut self, mention: &mut Mention<Party>, client: &Client) -> PartyNumber {
        self.name_party(mention, || Party::new(client, None))
    }

    pub fn add_head(&mut self, id: MessageId, message: &Message) {
        if self.open.heads.last().is_none_or(|head| head.id != id) {
            let encoded = message.encoded()[..message.size_bytes() - message.body().len()].to_vec();
            self.open.size_bytes += encoded.len() + 10;
            self.open.heads.push(Head { id, encoded });
        }
    }

    #[inline(always)]
    pub fn add(&mut self, queue: &mut Mention<Place>, id: MessageId, deed: Deed, at: Time) {
        if !self.extend(queue.latest, queue, id, deed, at) {
            self.add_many(Some(queue), Stride::one(id), deed, at);
        }
    }

    /// Consumers take turns, so each goes on with a step of its own, unless something else has
    /// happened in the queue since.
    #[inline(always)]
    pub fn add_delivery(
        &mut self,
        queue: &mut Mention<Place>,
        consumer: &mut Mention<Party>,
        (id, for_good): (MessageId, bool),
        at: Time,
    ) {
        let deed = Deed::Delivered { to: consumer.position, for_good };
        if consumer.latest <= queue.barrier || !self.extend(consumer.latest, queue, id, deed, at) {
            let step = Step { at, place: Some(queue.position), ids: Stride::one(id), deed };
            queue.latest = self.push(step);
            consumer.latest = queue.latest;
        }
    }

    #[inline]
    pub fn add_many(
        &mut self,
        queue: Option<&mut Mention<Place>>,
        ids: Stride,
        deed: Deed,
        at: Time,
    ) {
        let step = self.push(Step { at, place: queue.as_ref().map(|it| it.position), ids, deed });
        if let Some(queue) = queue {
            (queue.latest, queue.barrier) = (step, step);
        }
    }

    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.ended_bytes + self.open.size_bytes
    }

    /// Gives a batch all that has been gathered.
    pub fn drain_into(&mut self, batch: &mut Batch) {
        if self.due.take().is_some() {
            self.end_trail();
            self.unsynced.push_back((batch.index, self.ended_bytes));
            self.unsynced_bytes += std::mem::take(&mut self.ended_bytes);
            self.ended.drain(..).for_each(|trail| batch.push(Change::Trail(Box::new(trail))));
        }
    }

    pub fn mark_durable(&mut self, index: LogIndex) {
        while let Some((_, size_bytes)) = self.unsynced.pop_front_if(|batch| batch.0 <= index) {
            self.unsynced_bytes -= size_bytes;
        }
        self.check_room();
    }

    pub fn set_room(&mut self, room_bytes: u64) {
        self.room_bytes = room_bytes;
        self.check_room();
    }

    #[inline(always)]
    fn extend(
        &mut self,
        step: u32,
        queue: &Mention<Place>,
        id: MessageId,
        deed: Deed,
        at: Time,
    ) -> bool {
        let Some(step) = self.open.steps.get_mut((step as usize).wrapping_sub(1)) else {
            return false;
        };
        step.deed == deed
            && (step.at, step.place) == (at, Some(queue.position))
            && step.ids.extend(id)
    }

    #[inline]
    fn push(&mut self, step: Step) -> u32 {
        self.due.get_or_insert(step.at.plus_millis(PATIENCE_MILLIS));
        self.open.size_bytes += STEP_BYTES;
        self.open.steps.push(step);
        self.open.steps.len() as u32
    }

    #[cold]
    fn turn_page(&mut self, now: Time) {
        self.end_trail();
        if std::mem::take(&mut self.has_missed) {
            self.add_many(None, Stride::ALL, Deed::Resumed, now);
        }
        self.check_room();
    }

    fn end_trail(&mut self) {
        if !self.open.steps.is_empty() {
            self.number += 1;
            self.ended_bytes += self.open.size_bytes;
            self.ended.push(std::mem::take(&mut self.open));
        }
    }

    fn check_room(&mut self) {
        let held_bytes = (self.unsynced_bytes + self.pending_bytes()) as u64;
        self.is_on = self.is_wanted && held_bytes < self.room_bytes.min(MAX_UNSYNCED_BYTES);
    }
}

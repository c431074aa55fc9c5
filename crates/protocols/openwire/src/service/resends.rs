//! A `failover:` transport sends again whatever was not answered. To store that once, the service
//! keeps each producer's latest sequence numbers, and writes them with its messages.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::service::{self, Caller, Desk};
use waybill_model::{Error, IfUnroutable, Message, Time};

use super::stored::{Begun, Key, SenderId, Sent};
use crate::calls::Producer;

/// How long a client that is gone may yet come back.
const REMEMBER_MILLIS: u64 = 24 * 3_600_000;
/// Of one connection. Some frameworks make a producer for each message.
const MAX_PRODUCERS: usize = 1024;
/// A refused message, or one in a transaction, ends a run.
const MAX_RUNS: usize = 16;
/// What a sender, and each of its producers, counts as against `max_topology_bytes`.
const ENTRY_BYTES: usize = 256;
const EXPIRED_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Resends {
    senders: BTreeMap<SenderId, Sender>,
    expiries: BTreeSet<(Time, SenderId)>,
}

#[derive(Default)]
struct Sender {
    producers: BTreeMap<Producer, Sent>,
    last_begun: Option<i32>,
    /// `None` while it is connected.
    expires: Option<Time>,
}

impl Sent {
    fn has(&self, sequence: i64) -> bool {
        self.runs.iter().any(|&(first, last)| (first..=last).contains(&sequence))
    }

    fn add(&mut self, sequence: i64) {
        match self.runs.iter_mut().find(|run| run.1.checked_add(1) == Some(sequence)) {
            Some(run) => run.1 = sequence,
            None => self.runs.push((sequence, sequence)),
        }
        if self.runs.len() > MAX_RUNS {
            self.runs.remove(0);
        }
    }
}

impl Resends {
    /// A message that is refused has reached no queue, so that sending it again doubles nothing.
    pub fn send_once(
        &mut self,
        caller: Caller,
        (id, producer, sequence): (SenderId, Producer, i64),
        message: Message,
        is_awaited: bool,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let (sender, key) = (self.sender(id, desk), Key::Sent(id, producer).encode());
        let known = sender.producers.get(&producer);
        if let Some(sent) = known.filter(|sent| sent.has(sequence)) {
            // So that the answer waits until the first is on disk.
            desk.put(key, service::encode(sent));
            return Ok(());
        }
        if known.is_none() {
            desk.check_may_reserve(ENTRY_BYTES)?;
        }
        let mut sent = Sent { at: desk.now(), ..known.cloned().unwrap_or_default() };
        sent.add(sequence);
        desk.check_room(caller, &message, IfUnroutable::CreateQueue)?;
        let entry = message.is_persistent().then(|| (key, service::encode(&sent)));
        if desk
            .publish(Some(caller), message, IfUnroutable::CreateQueue, entry, is_awaited)?
            .is_refused
        {
            return Err(Error::Refused);
        }

        if sender.producers.insert(producer, sent).is_none() {
            desk.reserve_regardless(ENTRY_BYTES);
        }
        if sender.producers.len() > MAX_PRODUCERS
            && let Some((&idlest, _)) = sender.producers.iter().min_by_key(|(_, sent)| sent.at)
        {
            sender.producers.remove(&idlest);
            delete(&Key::Sent(id, idlest), desk);
        }
        Ok(())
    }

    pub fn note_begun(&mut self, id: SenderId, command: i32, desk: &mut dyn Desk) {
        let last_begun = &mut self.sender(id, desk).last_begun;
        // Two threads may send their commands out of order.
        let command = last_begun.filter(|last| last.wrapping_sub(command) > 0).unwrap_or(command);
        *last_begun = Some(command);
        desk.put(Key::Begun(id).encode(), service::encode(&Begun { at: desk.now(), command }));
    }

    /// Returns the last command with which it has begun an XA branch.
    pub fn resume(&mut self, id: SenderId) -> Option<i32> {
        let sender = self.senders.get_mut(&id)?;
        sender.expires.take().map(|at| self.expiries.remove(&(at, id)));
        sender.last_begun
    }

    /// It was last known to be there `at`.
    pub fn suspend(&mut self, id: SenderId, at: Time) {
        let Some(sender) = self.senders.get_mut(&id) else { return };
        let expires = at.plus_millis(REMEMBER_MILLIS).max(sender.expires.unwrap_or_default());
        sender.expires.replace(expires).map(|at| self.expiries.remove(&(at, id)));
        self.expiries.insert((expires, id));
    }

    pub fn forget(&mut self, id: SenderId, desk: &mut dyn Desk) {
        self.resume(id);
        let Some(sender) = self.senders.remove(&id) else { return };
        sender.producers.keys().for_each(|&producer| delete(&Key::Sent(id, producer), desk));
        delete(&Key::Begun(id), desk);
    }

    pub fn next_expiry(&self) -> Option<Time> {
        self.expiries.first().map(|expiry| expiry.0)
    }

    pub fn expire(&mut self, desk: &mut dyn Desk) {
        for _ in 0..EXPIRED_AT_ONCE {
            match self.expiries.first() {
                Some(&(at, id)) if at <= desk.now() => self.forget(id, desk),
                _ => break,
            }
        }
    }

    pub fn restore_sent(
        &mut self,
        id: SenderId,
        producer: Producer,
        value: &[u8],
        desk: &mut dyn Desk,
    ) {
        let Some(sent @ Sent { at, .. }) = service::decode(value) else { return };
        self.sender(id, desk).producers.insert(producer, sent);
        desk.reserve_regardless(ENTRY_BYTES);
        self.suspend(id, at);
    }

    pub fn restore_begun(&mut self, id: SenderId, value: &[u8], desk: &mut dyn Desk) {
        let Some(Begun { at, command }) = service::decode(value) else { return };
        self.sender(id, desk).last_begun = Some(command);
        self.suspend(id, at);
    }

    fn sender(&mut self, id: SenderId, desk: &mut dyn Desk) -> &mut Sender {
        self.senders.entry(id).or_insert_with(|| {
            desk.reserve_regardless(ENTRY_BYTES);
            Sender::default()
        })
    }
}

fn delete(key: &Key, desk: &mut dyn Desk) {
    desk.delete(key.encode());
    desk.release(ENTRY_BYTES);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_was_skipped_is_not_taken_for_stored() {
        let mut sent = Sent::default();
        [1, 2, 4, 5].into_iter().for_each(|sequence| sent.add(sequence));
        assert!((0..7).filter(|&sequence| sent.has(sequence)).eq([1, 2, 4, 5]));
    }
}

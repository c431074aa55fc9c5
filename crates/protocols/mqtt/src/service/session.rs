//! One session's state (section 4.1). If it is lasting, each change goes into the table too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::Time;
use waybill_model::service::{Caller, Desk};

use super::SessionId;
use super::stored::{Key, Value};
use crate::calls::{Sent, Subscription, Terms};
use crate::codec::PacketId;

/// About what an entry takes here and in the journal's copy of the table.
pub const ENTRY_BYTES: usize = 200;

#[derive(Default)]
pub struct Session {
    pub id: SessionId,
    pub client: Arc<str>,
    /// Who connected last.
    pub user: String,
    /// It is stored, and so is its queue. That never changes.
    pub is_lasting: bool,
    /// `u32::MAX` is for ever.
    pub expiry_seconds: u32,
    pub caller: Option<Caller>,
    /// `None` while it is connected.
    pub left_at: Option<Time>,
    /// The caller consumes the session's own queue.
    pub is_consuming: bool,
    pub can_be_refused: bool,
    /// The subscriptions that have yet to be opened for the caller.
    pub dormant: Vec<Subscription>,
    pub reopen_at: Option<Time>,

    pub subscriptions: BTreeMap<Box<str>, (u32, Terms)>,
    /// A number is never used twice, as copies in the queue may still have it.
    pub last_subscription: u32,
    /// Later subscriptions may lack some of their retained messages, and so still count as new.
    pub last_fed: u32,
    /// The client's QoS 2 messages that it has yet to release.
    pub remembered: BTreeSet<PacketId>,
    /// The broker's messages that the client has yet to finish acknowledging, each with its place in
    /// the order in which they are to be sent again.
    pub flights: BTreeMap<PacketId, (u64, Option<Sent>)>,
    pub last_place: u64,
}

impl Session {
    pub fn weight(client: &str) -> usize {
        2 * (ENTRY_BYTES + client.len())
    }

    /// For operators to see. A client id may be far longer than is useful there.
    pub fn consumer_tag(&self) -> String {
        self.client[..self.client.floor_char_boundary(255)].to_owned()
    }

    pub fn ends_at(&self) -> Option<Time> {
        let seconds = Some(self.expiry_seconds).filter(|seconds| *seconds != u32::MAX)?;
        Some(self.left_at?.plus_millis(u64::from(seconds) * 1000))
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = Subscription> {
        let all = self.subscriptions.iter();
        all.map(|(filter, &(number, terms))| Subscription {
            number,
            filter: filter.to_string(),
            terms,
        })
    }

    pub fn store(&self, desk: &mut dyn Desk) {
        let Self { client, user, expiry_seconds, left_at, .. } = self;
        let value = || Value::Session {
            client: client.to_string(),
            user: user.clone(),
            expiry_seconds: *expiry_seconds,
            left_at: *left_at,
            last_subscription: self.last_subscription,
            last_fed: self.last_fed,
        };
        self.put(Key::Session(self.id), value, desk);
    }

    pub fn put(&self, key: Key, value: impl FnOnce() -> Value, desk: &mut dyn Desk) {
        if self.is_lasting {
            desk.put(key.encode(), value().encode());
        }
    }

    pub fn delete(&self, key: Key, desk: &mut dyn Desk) {
        if self.is_lasting {
            desk.delete(key.encode());
        }
    }

    pub fn note_fed(&mut self, desk: &mut dyn Desk) {
        if std::mem::replace(&mut self.last_fed, self.last_subscription) != self.last_subscription {
            self.store(desk);
        }
    }

    /// Its entry has been put with its message.
    pub fn remember(&mut self, packet: PacketId, desk: &mut dyn Desk) {
        if self.remembered.insert(packet) {
            desk.reserve_regardless(ENTRY_BYTES);
        }
    }

    pub fn forget(&mut self, packet: PacketId, desk: &mut dyn Desk) {
        if self.remembered.remove(&packet) {
            desk.release(ENTRY_BYTES);
            self.delete(Key::Remembered(self.id, packet), desk);
        }
    }

    /// `None` once the client has received it.
    pub fn note_flight(&mut self, packet: PacketId, sent: Option<Sent>, desk: &mut dyn Desk) {
        self.last_place += 1;
        let place = self.last_place;
        self.flights.insert(packet, (place, sent));
        self.put(Key::Flight(self.id, packet), || Value::Flight { place, sent }, desk);
    }

    pub fn end_flight(&mut self, packet: PacketId, desk: &mut dyn Desk) {
        self.flights.remove(&packet);
        self.delete(Key::Flight(self.id, packet), desk);
    }
}

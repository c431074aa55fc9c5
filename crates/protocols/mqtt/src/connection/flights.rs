//! The QoS 1 and 2 messages that the client has yet to finish acknowledging (section 4.3).

use rustc_hash::FxHashMap;
use waybill_model::{DeliveryTag, Effects, MessageId, Outcome, Time};

use super::MqttConnection;
use super::deliver::settle;
use crate::calls::{Call, SESSION, Sent};
use crate::codec::{Acknowledgement, Fault, Kind, PacketId, Qos, Reason};

/// The room that an idle connection may keep.
const KEPT_FLIGHTS: usize = 7;

#[derive(Default)]
pub struct Flights {
    by_id: FxHashMap<PacketId, Flight>,
    /// What an earlier connection has sent, until its queue delivers it again.
    resumed: FxHashMap<(u32, MessageId), (PacketId, Qos)>,
    /// How many of those are in the session's own queue.
    resumed_own: usize,
    last_id: PacketId,
    /// How many count against `window`: all but the reserved ones.
    under_way: usize,
    window: usize,
}

#[derive(Clone, Copy)]
enum Flight {
    /// For a message that is to be sent again.
    Reserved,
    Published {
        qos: Qos,
        tag: Option<DeliveryTag>,
        is_sent: bool,
    },
    /// The PUBREC has come, and is on its way to the disk.
    Received,
    Released,
}

impl Flights {
    pub fn new(window: u16) -> Self {
        Self { window: window.into(), ..Self::default() }
    }

    #[inline]
    pub fn take_resumed(
        &mut self,
        consumer: u32,
        message: MessageId,
        effects: &mut Effects,
    ) -> Option<(PacketId, Qos)> {
        if self.resumed.is_empty() {
            return None;
        }
        let resumed = self.resumed.remove(&(consumer, message))?;
        self.resumed_own -= usize::from(consumer == SESSION);
        if consumer == SESSION && self.resumed_own == 0 {
            Call::CaughtUp.send(None, effects);
        }
        Some(resumed)
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.under_way < self.window && self.by_id.len() < PacketId::MAX.into()
    }

    /// Returns the packet id: a free one, unless `id` is a reserved one and not 0.
    #[inline]
    pub fn take_off(&mut self, mut id: PacketId, qos: Qos, tag: Option<DeliveryTag>) -> PacketId {
        while id == 0 {
            self.last_id = self.last_id.wrapping_add(1);
            id = if self.by_id.contains_key(&self.last_id) { 0 } else { self.last_id };
        }
        self.by_id.insert(id, Flight::Published { qos, tag, is_sent: false });
        self.under_way += 1;
        id
    }

    #[inline]
    pub fn note_sent(&mut self, id: PacketId) {
        if let Some(Flight::Published { is_sent, .. }) = self.by_id.get_mut(&id) {
            *is_sent = true;
        }
    }

    #[inline]
    fn land(&mut self, id: PacketId) {
        self.by_id.remove(&id);
        self.under_way -= 1;
        if self.by_id.is_empty() && self.by_id.capacity() > KEPT_FLIGHTS {
            self.by_id = FxHashMap::default();
        }
    }
}

impl MqttConnection {
    /// The messages themselves come again from their queues [MQTT-4.4.0-1].
    pub(super) fn resume_flights(
        &mut self,
        flights: Vec<(PacketId, Option<Sent>)>,
        effects: &mut Effects,
    ) {
        for (id, sent) in flights {
            let flights = &mut self.outbound.flights;
            flights.last_id = id;
            if let Some(Sent { consumer, message, qos }) = sent {
                let is_new = flights.resumed.insert((consumer, message), (id, qos)).is_none();
                flights.resumed_own += usize::from(is_new && consumer == SESSION);
                flights.by_id.insert(id, Flight::Reserved);
            } else {
                flights.under_way += 1;
                self.may_release(id, effects);
            }
        }
    }

    /// For a message that was to be sent again and cannot be. The client may remember its id.
    pub(super) fn give_up_flight(&mut self, id: PacketId, qos: Qos, effects: &mut Effects) {
        if qos == Qos::ExactlyOnce {
            self.outbound.flights.under_way += 1;
            self.outbound.flights.by_id.insert(id, Flight::Received);
            Call::Received(id, None).send(None, effects);
        } else {
            self.outbound.flights.by_id.remove(&id);
            Call::Finished(id, None).send(None, effects);
        }
    }

    /// One for a packet that has not been sent is left over from an earlier connection.
    #[inline]
    pub(super) fn handle_puback(
        &mut self,
        answer: Acknowledgement,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match self.outbound.flights.by_id.get(&answer.id) {
            Some(&Flight::Published { qos: Qos::AtLeastOnce, tag, is_sent: true }) => {
                self.finish_flight(answer, tag, now, effects);
            }
            None | Some(Flight::Reserved | Flight::Published { is_sent: false, .. }) => {}
            Some(_) => return Err(Fault::protocol_error("PUBACK for a message of QoS 2")),
        }
        Ok(())
    }

    pub(super) fn handle_pubrec(
        &mut self,
        answer: Acknowledgement,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let id = answer.id;
        match self.outbound.flights.by_id.get(&id).copied() {
            Some(
                Flight::Reserved | Flight::Received | Flight::Published { is_sent: false, .. },
            ) => {}
            Some(Flight::Published { qos: Qos::ExactlyOnce, tag, .. }) if answer.is_refusal => {
                self.finish_flight(answer, tag, now, effects);
            }
            Some(Flight::Published { qos: Qos::ExactlyOnce, tag, .. }) => {
                // After the PUBREL, the client would take the message for a new one if it came again.
                if self.client.is_lasting {
                    self.outbound.flights.by_id.insert(id, Flight::Received);
                    Call::Received(id, tag).send(None, effects);
                } else {
                    tag.inspect(|&tag| settle(tag, Outcome::Acknowledge, effects));
                    self.may_release(id, effects);
                }
            }
            Some(Flight::Published { .. }) => {
                return Err(Fault::protocol_error("PUBREC for a message of QoS 1"));
            }
            _ if answer.is_refusal => {}
            Some(Flight::Released) => self.may_release(id, effects),
            None => {
                let unknown = Reason::PacketIdentifierNotFound;
                self.client.write_answer(Kind::Pubrel, id, unknown, effects.output.buffer());
            }
        }
        Ok(())
    }

    pub(super) fn may_release(&mut self, id: PacketId, effects: &mut Effects) {
        self.outbound.flights.by_id.insert(id, Flight::Released);
        self.client.write_answer(Kind::Pubrel, id, Reason::Success, effects.output.buffer());
    }

    pub(super) fn handle_pubcomp(&mut self, id: PacketId, now: Time, effects: &mut Effects) {
        if let Some(Flight::Released) = self.outbound.flights.by_id.get(&id) {
            self.finish_flight(Acknowledgement { id, is_refusal: false }, None, now, effects);
        }
    }

    #[inline]
    fn finish_flight(
        &mut self,
        answer: Acknowledgement,
        tag: Option<DeliveryTag>,
        now: Time,
        effects: &mut Effects,
    ) {
        let outcome = if answer.is_refusal { Outcome::Reject } else { Outcome::Acknowledge };
        if self.client.is_lasting {
            Call::Finished(answer.id, tag.map(|tag| (tag, outcome))).send(None, effects);
        } else if let Some(tag) = tag {
            settle(tag, outcome, effects);
        }
        self.outbound.flights.land(answer.id);
        self.send_held(now, effects);
    }
}

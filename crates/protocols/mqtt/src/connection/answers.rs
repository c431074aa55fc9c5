//! The answers to a client's PUBLISH and PUBREL packets. They leave in the order of those packets
//! [MQTT-4.6.0-2], each when the engine or the service has said that it may.

use std::collections::{BTreeSet, VecDeque};

use waybill_model::Effects;

use super::MqttConnection;
use crate::calls::Call;
use crate::codec::{Fault, Kind, PacketId, Qos, Reason};

/// Twice the packet ids that there are. A client that is further ahead is not read.
const MAX_AWAITED: usize = 1 << 17;

/// The room that an idle connection may keep.
const KEPT_AWAITED: usize = 16;

pub enum Awaited {
    /// A message at QoS 0 that may be refused: a retained one, or one for a queue.
    Nothing,
    Puback(PacketId),
    Pubrec(PacketId),
    /// The PUBREC for a message that has come before.
    Repeat(PacketId),
    Refusal {
        qos: Qos,
        id: PacketId,
        fault: Box<Fault>,
    },
    Pubcomp {
        id: PacketId,
        reason: Reason,
    },
}

#[derive(Default)]
pub struct Answers {
    awaited: VecDeque<Awaited>,
    pubacks_awaited: usize,
    /// The QoS 2 messages that have come and have not been released.
    remembered: BTreeSet<PacketId>,
    /// How many of those an earlier connection brought, whose Receive Maximum they were under.
    inherited: usize,
    /// The QoS 2 messages that were refused while a repeat of them may be waiting.
    refused: BTreeSet<PacketId>,
    /// No queue took the message that is confirmed next.
    pub is_unrouted: bool,
}

impl Answers {
    pub fn resume(&mut self, remembered: Vec<PacketId>) {
        self.inherited = remembered.len();
        self.remembered = remembered.into_iter().collect();
    }

    pub fn remembers(&self, id: PacketId) -> bool {
        self.remembered.contains(&id)
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.awaited.len() >= MAX_AWAITED
    }
}

impl MqttConnection {
    /// A message that goes on to the engine is the caller's to send.
    #[inline]
    pub(super) fn expect(&mut self, awaited: Awaited, effects: &mut Effects) -> Result<(), Fault> {
        let (answers, limit) = (&mut self.answers, self.limits.mqtt_receive_maximum);
        let open =
            answers.pubacks_awaited + answers.remembered.len().saturating_sub(answers.inherited);
        if matches!(awaited, Awaited::Puback(_) | Awaited::Pubrec(_))
            && self.client.is_v5()
            && !limit.allows(open as u64 + 1)
        {
            // Section 3.3.4
            return Err(Reason::ReceiveMaximumExceeded
                .because(format_args!("too many messages are in flight: {limit}")));
        }
        match awaited {
            Awaited::Puback(_) => answers.pubacks_awaited += 1,
            Awaited::Pubrec(id) => drop(answers.remembered.insert(id)),
            Awaited::Repeat(_) | Awaited::Refusal { .. } => Call::Barrier.send(None, effects),
            Awaited::Nothing | Awaited::Pubcomp { .. } => {}
        }
        answers.awaited.push_back(awaited);
        Ok(())
    }

    /// In a lasting session the PUBCOMP waits for the disk. If a crash brought the id back, the
    /// client's next message under it would be taken for a repeat.
    pub(super) fn handle_pubrel(&mut self, id: PacketId, effects: &mut Effects) {
        let is_known = self.answers.remembered.remove(&id);
        self.answers.inherited = self.answers.inherited.min(self.answers.remembered.len());
        let reason = if is_known { Reason::Success } else { Reason::PacketIdentifierNotFound };
        if self.client.is_lasting || !self.answers.awaited.is_empty() {
            self.answers.awaited.push_back(Awaited::Pubcomp { id, reason });
            Call::Forget(id).send(None, effects);
        } else {
            self.client.write_answer(Kind::Pubcomp, id, reason, effects.output.buffer());
        }
    }

    #[inline]
    pub(super) fn confirmed(&mut self, count: u64, effects: &mut Effects) -> Result<(), Fault> {
        (0..count).try_for_each(|_| {
            let is_unrouted = std::mem::take(&mut self.answers.is_unrouted);
            self.answer(
                Ok(if is_unrouted { Reason::NoMatchingSubscribers } else { Reason::Success }),
                effects,
            )
        })
    }

    /// For the oldest packet that has had no answer.
    #[inline]
    pub(super) fn answer(
        &mut self,
        result: Result<Reason, Fault>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let (answers, out) = (&mut self.answers, effects.output.buffer());
        let (kind, id, result) = match answers.awaited.pop_front() {
            None => return Ok(()),
            Some(Awaited::Nothing) => return result.map(drop),
            Some(Awaited::Puback(id)) => {
                answers.pubacks_awaited -= 1;
                (Kind::Puback, id, result)
            }
            Some(Awaited::Pubrec(id)) => {
                if result.is_ok() {
                    answers.refused.remove(&id);
                } else {
                    // [MQTT-4.3.3-9]
                    answers.remembered.remove(&id);
                    answers.refused.insert(id);
                }
                (Kind::Pubrec, id, result)
            }
            Some(Awaited::Repeat(id)) if answers.refused.contains(&id) => (
                Kind::Pubrec,
                id,
                Err(Reason::QuotaExceeded.because("it repeats a message that was refused")),
            ),
            Some(Awaited::Repeat(id)) => (Kind::Pubrec, id, result),
            Some(Awaited::Refusal { qos: Qos::ExactlyOnce, id, fault }) => {
                (Kind::Pubrec, id, Err(*fault))
            }
            Some(Awaited::Refusal { id, fault, .. }) => (Kind::Puback, id, Err(*fault)),
            Some(Awaited::Pubcomp { id, reason }) => (Kind::Pubcomp, id, Ok(reason)),
        };
        if answers.awaited.is_empty() {
            answers.refused.clear();
            answers.awaited.shrink_to(KEPT_AWAITED);
        }
        match result {
            Ok(reason) => self.client.write_answer(kind, id, reason, out),
            Err(fault) if self.client.is_v5() => {
                self.client.write_negative_answer(kind, id, &fault, out)
            }
            // MQTT 3 can only leave it unanswered, and then no later one may be answered either.
            Err(fault) => {
                answers.awaited.clear();
                return Err(fault);
            }
        }
        Ok(())
    }
}

//! What the broker answers to a transfer.

use waybill_model::{Action, ChannelId, Effects, Error, Time, TransactionId};

use super::Amqp10Connection;
use super::link::Link;
use crate::codec::frames::{Disposition, Role};
use crate::codec::messaging::{Rejected, State, Transactional};
use crate::codec::{Field, Item, encoded};
use crate::fault::Fault;

/// How a delivery is to be answered.
#[derive(Clone, Copy, PartialEq)]
pub struct Manner {
    pub is_settled: bool,
    pub settles_second: bool,
    pub transaction: Option<TransactionId>,
}

impl Amqp10Connection {
    /// For `count` deliveries from the one with this id.
    #[inline]
    pub(super) fn answer(
        &mut self,
        channel: ChannelId,
        (id, count): (u32, u32),
        manner: Manner,
        result: Result<(), Fault>,
        now: Time,
        effects: &mut Effects,
    ) {
        match result {
            Ok(()) => {
                self.forget_pulled(count);
                self.write_outcome(channel, (id, count), manner, State::ACCEPTED, effects);
            }
            Err(fault) if self.bridge.is_some() => self.pause_bridge(&fault, now, effects),
            Err(fault) => self.refuse(channel, id, manner, fault, effects),
        }
    }

    /// For a message that the engine has not seen.
    #[cold]
    pub(super) fn refuse_early(
        &mut self,
        channel: ChannelId,
        id: u32,
        manner: Manner,
        fault: Fault,
        effects: &mut Effects,
    ) {
        if let Some(incoming) = self.links.get_mut(&channel).and_then(Link::incoming) {
            incoming.is_stalled |= incoming.is_of_bridge && matches!(fault, Fault::ForeignUser(_));
        }
        self.refuse(channel, id, manner, fault, effects);
    }

    #[cold]
    fn refuse(
        &mut self,
        channel: ChannelId,
        id: u32,
        manner: Manner,
        fault: Fault,
        effects: &mut Effects,
    ) {
        let incoming = self.links.get_mut(&channel).and_then(Link::incoming);
        let is_heard =
            !manner.is_settled && incoming.is_some_and(|it| it.is_attentive && it.can_reject);
        if let Some(transaction) = manner.transaction.filter(|_| !is_heard) {
            self.transactions.doom(transaction, &fault);
        }
        let Some(link) = self.links.get_mut(&channel) else { return };
        let session = self.sessions.at(link.session);
        let Some(incoming) = link.incoming() else { return };
        if let Some(memory) = &mut incoming.memory {
            let entry = session.received.extract_if(id..=id, |_, it| it.0 == channel);
            memory.unsettled -= entry.count() as u32;
        }

        if matches!(fault, Fault::Unroutable) {
            self.write_outcome(channel, (id, 1), manner, State::RELEASED, effects);
        } else if incoming.can_reject && !manner.is_settled {
            // Those that come by the thousand are counted, and need no line each.
            if !matches!(fault, Fault::Engine(Error::Refused | Error::DiskFull)) {
                effects.actions.push(Action::Refused { cause: fault.to_string() });
            }
            let report = fault.report();
            self.write_outcome(
                channel,
                (id, 1),
                manner,
                State::Rejected(Rejected { error: Some(report.to_condition()) }),
                effects,
            );
        } else {
            self.fail_link(channel, fault, effects);
        }
    }

    #[inline]
    pub(super) fn write_outcome(
        &mut self,
        channel: ChannelId,
        (first, count): (u32, u32),
        manner: Manner,
        outcome: State<'_>,
        effects: &mut Effects,
    ) {
        let Some(link) = self.links.get(&channel).filter(|_| !manner.is_settled) else { return };
        let (txn_id, inner);
        let state = match manner.transaction {
            None => outcome,
            Some(transaction) => {
                (txn_id, inner) = (transaction.0.to_be_bytes(), encoded(|out| outcome.write(out)));
                State::Transactional(Transactional { txn_id: &txn_id, outcome: Item::of(&inner) })
            }
        };
        let last = (count > 1).then(|| first.wrapping_add(count - 1));
        let disposition = Disposition {
            role: Role::Receiver,
            first,
            last,
            settled: !manner.settles_second,
            state: Some(state),
        };
        self.sessions.at(link.session).write(&disposition, effects);
    }
}

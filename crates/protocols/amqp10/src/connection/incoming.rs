//! Links on which the broker receives, and their transfers on the way to the engine.

use waybill_model::{ChannelId, Command, Confirm, Effects, Error, IfUnroutable, Time};

use super::Amqp10Connection;
use super::bridge::OF_BRIDGE;
use super::credit::CREDIT;
use super::grant::Grant;
use super::link::{Awaited, Link, Side};
use super::outcomes::Manner;
use super::pull::Pulled;
use super::remembered::Memory;
use super::session::{RENEWED_EVERY, SessionNumber};
use crate::address::Address;
use crate::calls::{Call, Tag};
use crate::codec::descriptors;
use crate::codec::frames::{Attach, SETTLES_SECOND, Transfer};
use crate::codec::messaging::{State, TargetOrCoordinator};
use crate::extensions;
use crate::fault::Fault;
use crate::message::Arrival;

const MAX_TAG_BYTES: usize = 32;

pub struct Incoming {
    target: Target,
    /// Its queue is not made anew if it has been deleted.
    needs_queue: bool,
    pub is_attentive: bool,
    pub delivery_count: u32,
    pub credit: u32,
    settles_second: bool,
    pub can_reject: bool,
    unfinished: Option<Box<(Start, Vec<u8>)>>,
    /// If it can be resumed.
    pub memory: Option<Box<Memory>>,
    /// The next confirm is for a message that no queue has taken.
    pub is_returned: bool,
    /// Its messages have had their delays, and none may overtake one that is refused.
    pub is_of_bridge: bool,
    /// One has been, and the bridge has not started over.
    pub is_stalled: bool,
}

enum Target {
    Node(Address),
    /// Each message has its own address.
    Relay,
    Coordinator,
}

/// What the first transfer of a delivery says.
struct Start {
    id: u32,
    /// Only if the link can be resumed.
    tag: Option<Tag>,
    manner: Manner,
    resumes: bool,
    fault: Option<Box<Fault>>,
}

impl Incoming {
    pub fn new(attach: &Attach<'_>, grant: &Grant, is_pulling: bool) -> Self {
        let outcomes =
            attach.source.as_ref().map(|source| &source.outcomes).filter(|it| !it.0.is_empty());
        Self {
            target: match (&attach.target, &grant.address) {
                (Some(TargetOrCoordinator::Coordinator(_)), _) => Target::Coordinator,
                (_, address) => address.clone().map_or(Target::Relay, Target::Node),
            },
            needs_queue: grant.extensions.has(extensions::EXISTING),
            is_attentive: grant.extensions.has(extensions::ATTENTIVE),
            delivery_count: attach.initial_delivery_count.unwrap_or(0),
            credit: 0,
            settles_second: attach.rcv_settle_mode == Some(SETTLES_SECOND),
            can_reject: outcomes
                .is_none_or(|it| it.has(descriptors::name_of(descriptors::REJECTED))),
            unfinished: None,
            memory: grant.kept_seconds.map(|_| Box::default()),
            is_returned: false,
            is_of_bridge: is_pulling || attach.desired_capabilities.has(OF_BRIDGE),
            is_stalled: false,
        }
    }

    #[inline]
    fn start(&mut self, transfer: &Transfer<'_>) -> Result<Start, Fault> {
        let id = transfer
            .delivery_id
            .ok_or(Fault::InvalidField("a delivery's first transfer needs a delivery-id"))?;
        self.credit = self.credit.checked_sub(1).ok_or(Fault::NoCredit)?;
        self.delivery_count = self.delivery_count.wrapping_add(1);
        let tag = self.memory.as_ref().map(|_| {
            let tag = transfer.delivery_tag.filter(|tag| tag.len() <= MAX_TAG_BYTES);
            tag.map(Tag::from)
                .ok_or(Fault::InvalidField("a delivery needs a tag of at most 32 bytes"))
        });
        let settles_second = self.settles_second
            && transfer.rcv_settle_mode.is_none_or(|mode| mode == SETTLES_SECOND);
        let format = transfer.message_format.filter(|format| *format != 0);
        Ok(Start {
            id,
            tag: tag.transpose()?,
            manner: Manner { is_settled: false, settles_second, transaction: None },
            resumes: transfer.resume,
            fault: format
                .map(|format| Fault::Unsupported(format!("message-format {format:#x}")).into()),
        })
    }
}

impl Link {
    #[inline]
    pub fn incoming(&mut self) -> Option<&mut Incoming> {
        match &mut self.side {
            Side::Incoming(incoming) => Some(incoming),
            Side::Outgoing(_) => None,
        }
    }
}

impl Amqp10Connection {
    pub(super) fn max_payload_bytes(&self) -> usize {
        self.limits.max_whole_message_bytes() as usize
    }

    #[inline]
    pub(super) fn take_transfer(
        &mut self,
        number: SessionNumber,
        transfer: &Transfer<'_>,
        payload: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let session = self.sessions.at(number);
        session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
        if session.next_incoming_id.is_multiple_of(RENEWED_EVERY) {
            session.write(&session.flow(), effects);
        }
        let channel = session.link_of(transfer.handle)?;
        if let Err(fault) = self.assemble(channel, transfer, payload, now, effects) {
            self.fail_link(channel, fault, effects);
        }
        if let Some(State::Transactional(state)) = &transfer.state
            && self.links.get(&channel).is_none_or(|link| link.leaving.is_some())
        {
            self.transactions.doom_named(
                state.txn_id,
                &Fault::OutOfOrder("a link has ended under one of its messages"),
            );
        }
        Ok(())
    }

    /// Section 2.6.14. An error ends the link.
    #[inline]
    fn assemble(
        &mut self,
        channel: ChannelId,
        transfer: &Transfer<'_>,
        payload: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let max_bytes = self.max_payload_bytes();
        let Some(link) = self.links.get_mut(&channel).filter(|link| link.leaving.is_none()) else {
            return Ok(());
        };
        let incoming = link.incoming().ok_or(Fault::OutOfOrder("a receiver cannot transfer"))?;
        let (mut start, mut bytes) = match incoming.unfinished.take() {
            Some(unfinished) => *unfinished,
            None => (incoming.start(transfer)?, Vec::new()),
        };
        self.unfinished_bytes -= bytes.len();
        if transfer.delivery_id.is_some_and(|id| id != start.id) {
            return Err(Fault::InvalidField("a delivery has begun before the last has ended"));
        }
        start.manner.is_settled |= transfer.settled;
        if let Some(State::Transactional(state)) = &transfer.state {
            match self.transactions.open(state.txn_id) {
                Ok(id) => start.manner.transaction = Some(id),
                Err(fault) => start.fault = Some(fault.into()),
            }
        }

        let is_low = incoming.credit <= CREDIT / 2;
        if !transfer.aborted && (transfer.more || !bytes.is_empty()) && start.fault.is_none() {
            // Another link may be in the middle of a message too.
            let size_bytes = bytes.len() + payload.len();
            if size_bytes > max_bytes || self.unfinished_bytes + size_bytes > 2 * max_bytes {
                let fault = Fault::TooLarge("message", self.limits.max_message_bytes);
                start.manner.transaction.inspect(|&id| self.transactions.doom(id, &fault));
                // A bridge lets the rest go by, to come to the next message.
                self.bridge.as_ref().ok_or_else(|| fault.clone())?;
                (start.fault, bytes) = (Some(fault.into()), Vec::new());
            } else {
                bytes.extend_from_slice(payload);
            }
        }
        if let Some(id) = start.manner.transaction {
            self.transactions.note_progress(id, channel, !transfer.more || transfer.aborted);
        }
        if transfer.more && !transfer.aborted {
            self.unfinished_bytes += bytes.len();
            incoming.unfinished = Some(Box::new((start, bytes)));
            return Ok(());
        }

        let (id, manner) = (start.id, start.manner);
        let payload = if bytes.is_empty() { payload } else { &bytes };
        if transfer.aborted {
            self.forget_earlier(channel, start.tag, effects);
        } else if let Err(fault) = self.receive(channel, start, payload, now, effects) {
            match self.bridge {
                Some(_) => self.pass_over(&fault, effects),
                None => self.refuse_early(channel, id, manner, fault, effects),
            }
        }
        if is_low {
            self.renew_credit(channel, effects);
        }
        Ok(())
    }

    /// An error is the delivery's outcome. Otherwise that has been given, or will be.
    #[inline]
    fn receive(
        &mut self,
        channel: ChannelId,
        start: Start,
        payload: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let Start { id, tag, manner, resumes, fault } = start;
        if resumes {
            return self.take_resumed(channel, id, tag, manner, effects);
        }
        fault.map_or(Ok(()), |fault| Err(*fault))?;
        let arrival = Arrival::read(payload, &self.limits)?;
        let Some(link) = self.links.get_mut(&channel) else { return Ok(()) };
        let Side::Incoming(incoming) = &mut link.side else { return Ok(()) };
        let own_address;
        let address = match &incoming.target {
            Target::Node(address) => address,
            Target::Relay => {
                own_address = arrival.address()?;
                &own_address
            }
            Target::Coordinator => {
                return self.take_control(channel, (id, manner), &arrival.control()?, effects);
            }
        };
        if !self.peer.may_impersonate {
            arrival.check_user(&self.peer.user)?;
        }
        if incoming.is_stalled {
            return Err(Error::Refused.into());
        }
        let message = arrival.store(
            address,
            (now, incoming.is_of_bridge),
            &mut self.builder,
            &mut self.scratch,
        )?;

        let needs_queue = incoming.needs_queue && !address.is_reserved();
        let if_unroutable = if needs_queue { IfUnroutable::Fail } else { address.if_unroutable() };
        let transaction = manner.transaction;
        let is_remembered = !manner.is_settled && transaction.is_none();
        let tag =
            tag.zip(incoming.memory.as_mut()).filter(|_| is_remembered).map(|(tag, memory)| {
                memory.earlier.remove(&tag);
                let replaced =
                    self.sessions.at(link.session).received.insert(id, (channel, tag.clone()));
                memory.unsettled += u32::from(replaced.is_none_or(|it| it.0 != channel));
                tag
            });
        if self.bridge.is_some() {
            return self.take_pulled(Pulled { id, manner, tag, message }, effects);
        }
        let command = match tag {
            Some(_) => {
                let needs_route =
                    matches!(if_unroutable, IfUnroutable::Return | IfUnroutable::Fail);
                Call::Send { tag, needs_route, in_order: incoming.is_of_bridge }
                    .on(channel, Some(message))
            }
            None => Command::Publish {
                channel,
                message,
                if_unroutable: match if_unroutable {
                    IfUnroutable::Fail if needs_queue => IfUnroutable::Fail,
                    // What is returned only at the commit would be lost.
                    IfUnroutable::Return if transaction.is_some() => IfUnroutable::Fail,
                    // A requester that has gone must not undo the work that was done for it.
                    IfUnroutable::Return | IfUnroutable::Fail
                        if transaction.is_some() || manner.is_settled =>
                    {
                        IfUnroutable::Discard
                    }
                    other => other,
                },
                confirm: if manner.is_settled { Confirm::Silently } else { Confirm::Yes },
                transaction,
            },
        };
        link.submit(command, Awaited::Transfer(id, manner), effects);
        Ok(())
    }

    pub(super) fn stop_receiving(&mut self, channel: ChannelId, effects: &mut Effects) {
        let Some(link) = self.links.get_mut(&channel) else { return };
        let session = self.sessions.at(link.session);
        let Some(incoming) = link.incoming() else { return };
        if let Some(unfinished) = incoming.unfinished.take() {
            self.unfinished_bytes -= unfinished.1.len();
        }
        if incoming.memory.as_ref().is_some_and(|memory| memory.unsettled > 0) {
            session.received.retain(|_, entry| entry.0 != channel);
        }
        if matches!(incoming.target, Target::Coordinator) {
            self.roll_back_all_of(channel, effects);
        }
    }
}

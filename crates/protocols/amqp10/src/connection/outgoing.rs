//! Links on which the broker sends: the receiver's credit, and transfers within the session's window.

use bytes::Buf;
use waybill_model::{
    ChannelId, Command, Delivery, DeliveryTag, Effects, Outcome, Request, Tags, Time,
};

use super::Amqp10Connection;
use super::grant::Grant;
use super::link::{Awaited, Link, Side};
use super::resume::{OwnTag, Progress, Resumption};
use super::session::{Session, SessionNumber};
use super::settle::{Sent, Verdict};
use crate::codec::frames::{AMQP_FRAME, Attach, Flow, SENDS_SETTLED, Transfer, write_frame};
use crate::codec::messaging::{Received, State};
use crate::extensions;
use crate::fault::Fault;
use crate::message::Departure;

/// A frame's header and the largest transfer that the broker writes.
const TRANSFER_BYTES: usize = 80;
/// A peer may take frames of any size, but many buffer each one whole.
const MAX_SENT_FRAME_BYTES: usize = 1 << 20;
/// Small frames are copied, so a large message is written only as fast as it leaves.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub struct Outgoing {
    is_presettled: bool,
    tags_with_ids: bool,
    /// Its outcomes change nothing.
    pub browses: bool,
    pub default_outcome: Outcome,
    /// 0 for no limit.
    pub max_message_bytes: u64,

    /// These count a delivery as sent once the engine has made it.
    delivery_count: u32,
    credit: u32,
    received: DeliveryTag,
    /// The drains that the engine has yet to answer, and whether the latest flow was one.
    drains: u32,
    is_draining: bool,

    pub unsettled: usize,
    pub resumption: Option<Box<Resumption>>,
}

/// In a session's line.
pub enum Waiting {
    Transfer(Box<Outbound>),
    /// It must not overtake the transfers that it has counted.
    Flow {
        channel: ChannelId,
        delivery_count: u32,
        credit: u32,
        drain: bool,
    },
}

pub struct Outbound {
    channel: ChannelId,
    delivery: DeliveryTag,
    tag: OwnTag,
    /// If it is resumed.
    progress: Option<Progress>,
    payload: Departure,
    /// From its first frame on.
    id: Option<u32>,
    credit_bytes: usize,
}

impl Outgoing {
    pub fn new(attach: &Attach<'_>, grant: &Grant) -> Self {
        Self {
            is_presettled: attach.snd_settle_mode == Some(SENDS_SETTLED),
            tags_with_ids: grant.extensions.has(extensions::PICKING),
            browses: grant.browses,
            default_outcome: grant.default_outcome(),
            max_message_bytes: attach.max_message_size.unwrap_or(0),
            delivery_count: 0,
            credit: 0,
            received: DeliveryTag(0),
            drains: 0,
            is_draining: false,
            unsettled: 0,
            resumption: None,
        }
    }

    fn flow(&self, channel: ChannelId) -> Waiting {
        Waiting::Flow {
            channel,
            delivery_count: self.delivery_count,
            credit: self.credit,
            drain: self.is_draining,
        }
    }
}

impl Link {
    #[inline]
    pub fn outgoing(&mut self) -> Option<&mut Outgoing> {
        match &mut self.side {
            Side::Outgoing(outgoing) => Some(outgoing),
            Side::Incoming(_) => None,
        }
    }
}

impl Amqp10Connection {
    /// Section 2.6.7.
    pub(super) fn take_credit(
        &mut self,
        channel: ChannelId,
        flow: &Flow<'_>,
        effects: &mut Effects,
    ) {
        if flow.properties.get("txn-id").is_some() {
            return self.fail_link(
                channel,
                Fault::Unsupported("acquiring messages in a transaction".into()),
                effects,
            );
        }
        if let Some(outgoing) = self.links.get_mut(&channel).and_then(Link::outgoing) {
            if let Some(credit) = flow.link_credit {
                let in_flight =
                    outgoing.delivery_count.wrapping_sub(flow.delivery_count.unwrap_or(0));
                outgoing.credit = credit.saturating_sub((in_flight as i32).max(0) as u32);
            }
            outgoing.is_draining = flow.drain;
            outgoing.drains += u32::from(flow.drain);
        }
        self.pass_on_credit(channel, flow.drain, effects);
        if let Some(link) = self.links.get_mut(&channel).filter(|_| flow.echo && !flow.drain) {
            link.ask(Request::Barrier, Awaited::Echo, effects);
        }
    }

    pub(super) fn pass_on_credit(
        &mut self,
        channel: ChannelId,
        drains: bool,
        effects: &mut Effects,
    ) {
        let is_paused = self.is_paused();
        let Some(outgoing) = self.links.get_mut(&channel).and_then(Link::outgoing) else { return };
        let through = DeliveryTag(if is_paused {
            0
        } else {
            outgoing.received.0 + u64::from(outgoing.credit)
        });
        effects.commands.push(Command::Credit { channel, through, drains });
    }

    /// A later flow takes the place of a drain.
    pub(super) fn finish_drain(&mut self, channel: ChannelId, effects: &mut Effects) {
        let Some(outgoing) = self.links.get_mut(&channel).and_then(Link::outgoing) else { return };
        outgoing.drains -= 1;
        if outgoing.drains == 0 && outgoing.is_draining {
            outgoing.delivery_count =
                outgoing.delivery_count.wrapping_add(std::mem::take(&mut outgoing.credit));
            self.report_credit(channel, effects);
        }
    }

    pub(super) fn report_credit(&mut self, channel: ChannelId, effects: &mut Effects) {
        let Some(Link { session, side: Side::Outgoing(outgoing), leaving: None, .. }) =
            self.links.get(&channel)
        else {
            return;
        };
        let (number, flow) = (*session, outgoing.flow(channel));
        let waiting = &mut self.sessions.at(number).waiting;
        // Only the latest matters, and a peer that keeps its window shut could ask for any number.
        let mut flows = waiting.iter().rev().take_while(|it| matches!(it, Waiting::Flow { .. }));
        if let Some(back) = flows
            .position(|it| matches!(it, Waiting::Flow { channel: other, .. } if *other == channel))
        {
            waiting.remove(waiting.len() - 1 - back);
        }
        waiting.push_back(flow);
        self.send_waiting(number, effects);
    }

    #[inline]
    pub(super) fn deliver(
        &mut self,
        channel: ChannelId,
        delivery: Delivery,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        // Otherwise the engine has taken it back, or is about to.
        let Some(Link { session, side: Side::Outgoing(outgoing), leaving: None, .. }) =
            self.links.get_mut(&channel)
        else {
            return Ok(());
        };
        let (number, credit_bytes) = (*session, delivery.credit_bytes());
        let (tag, progress) = match &mut outgoing.resumption {
            Some(resumption) => resumption.tag_of(delivery.id, delivery.tag),
            None if outgoing.tags_with_ids => {
                (OwnTag::new(delivery.id.0, Some(delivery.tag.0)), None)
            }
            None => (OwnTag::new(delivery.tag.0, None), None),
        };
        outgoing.received = delivery.tag;
        let mut payload = Departure::of(delivery, self.formats, now)?;
        if let Some(Progress::Decided(_)) = progress {
            payload.clear();
        }
        if (1..payload.size_bytes() as u64).contains(&outgoing.max_message_bytes) {
            let (fault, tags) = (
                Fault::TooLargeForPeer(payload.size_bytes(), outgoing.max_message_bytes),
                Tags::One(outgoing.received),
            );
            self.bridge.as_ref().ok_or_else(|| fault.clone())?;
            effects.commands.push(Command::Denounce { channel, tags, cause: fault.to_string() });
            self.pass_on_credit(channel, false, effects);
            return Ok(());
        }
        outgoing.delivery_count = outgoing.delivery_count.wrapping_add(1);
        outgoing.credit = outgoing.credit.saturating_sub(1);

        let mut outbound = Outbound {
            channel,
            delivery: outgoing.received,
            tag,
            progress,
            payload,
            id: None,
            credit_bytes,
        };
        if !(self.sessions.at(number).waiting.is_empty() && self.transfer(&mut outbound, effects)) {
            self.sessions.at(number).waiting.push_back(Waiting::Transfer(outbound.into()));
            self.sessions.behind.insert(number);
            self.withheld_bytes += credit_bytes;
        }
        Ok(())
    }

    /// Writes as many frames as it may. Returns whether that was all.
    #[inline]
    fn transfer(&mut self, outbound: &mut Outbound, effects: &mut Effects) -> bool {
        let Outbound { channel, delivery, .. } = *outbound;
        let Some(Link { session, handle, side: Side::Outgoing(outgoing), .. }) =
            self.links.get_mut(&channel)
        else {
            return true;
        };
        let session = self.sessions.at(*session);
        let room_bytes = self.peer.max_frame_bytes.min(MAX_SENT_FRAME_BYTES) - TRANSFER_BYTES;
        loop {
            if session.remote_window == 0 || effects.output.remaining() > MAX_OUTPUT_BYTES {
                return false;
            }
            if outbound.id.is_none() && !outgoing.is_presettled {
                let earlier =
                    session.sent.insert(session.next_delivery_id, Sent::new(channel, delivery));
                outgoing.unsettled += usize::from(earlier.is_none_or(|it| it.channel != channel));
            }
            if !session.write_transfer(
                outbound,
                *handle,
                outgoing.is_presettled,
                room_bytes,
                effects,
            ) {
                break;
            }
        }

        if outgoing.is_presettled && !outgoing.browses {
            effects.commands.push(Command::Settle {
                channel,
                tags: Tags::One(delivery),
                outcome: Outcome::Sent,
                transaction: None,
            });
        } else if let (Some(id), Some(Progress::Decided(verdict))) =
            (outbound.id, outbound.progress)
        {
            let number = session.number;
            let settled = self.settle_sent(number, (id, id), Some(verdict), (false, None), effects);
            settled.expect("it is in no transaction yet");
        }
        true
    }

    #[inline]
    pub(super) fn send_all_waiting(&mut self, effects: &mut Effects) {
        for number in std::mem::take(&mut self.sessions.behind) {
            self.send_waiting(number, effects);
        }
    }

    fn send_waiting(&mut self, number: SessionNumber, effects: &mut Effects) {
        while let Some(waiting) = self.sessions.at(number).waiting.pop_front() {
            match waiting {
                Waiting::Flow { channel, delivery_count, credit, drain } => {
                    let (session, handle) =
                        (self.sessions.at(number), self.links.get(&channel).map(|it| it.handle));
                    let (delivery_count, link_credit) = (Some(delivery_count), Some(credit));
                    session.write(
                        &Flow { handle, delivery_count, link_credit, drain, ..session.flow() },
                        effects,
                    );
                }
                Waiting::Transfer(mut outbound) => {
                    if !self.transfer(&mut outbound, effects) {
                        self.sessions.at(number).waiting.push_front(Waiting::Transfer(outbound));
                        self.sessions.behind.insert(number);
                        return;
                    }
                    self.withheld_bytes -= outbound.credit_bytes;
                }
            }
        }
        self.sessions.at(number).waiting.shrink_to_fit();
    }

    /// All in one batch, so that what it gives back is in its place for the client's next receiver.
    pub(super) fn stop_sending(
        &mut self,
        channel: ChannelId,
        closes: bool,
        is_orderly: bool,
        effects: &mut Effects,
    ) {
        let Some(Link { session, side: Side::Outgoing(outgoing), is_lasting, pending, .. }) =
            self.links.get_mut(&channel)
        else {
            return;
        };
        let session = self.sessions.at(*session);
        effects.commands.push(Command::Credit { channel, through: DeliveryTag(0), drains: false });
        session.waiting.retain(|waiting| match waiting {
            Waiting::Transfer(outbound) if outbound.channel == channel => {
                self.withheld_bytes -= outbound.credit_bytes;
                false
            }
            Waiting::Transfer(_) => true,
            Waiting::Flow { channel: other, .. } => *other != channel,
        });
        let unsettled = session.sent.extract_if(.., |_, sent| sent.channel == channel);
        let unsettled: Vec<_> =
            unsettled.take(std::mem::take(&mut outgoing.unsettled)).map(|it| it.1).collect();

        let may_resume = outgoing.resumption.is_some() || (*is_lasting && pending.is_some());
        if outgoing.browses || (may_resume && !closes) {
            return;
        }
        // What a receiver that has failed had not settled, its application may have seen.
        let outcome = match outgoing.default_outcome {
            _ if is_orderly && self.peer.returns_what_was_seen => Outcome::Unseen,
            Outcome::Unseen if !is_orderly => Outcome::Release,
            outcome => outcome,
        };
        let seen =
            unsettled.iter().filter(|it| it.retirement.is_none() && outcome != Outcome::Unseen);
        let settlements =
            seen.map(|it| (Tags::One(it.delivery), outcome)).chain([(Tags::All, Outcome::Unseen)]);
        effects.commands.extend(settlements.map(|(tags, outcome)| Command::Settle {
            channel,
            tags,
            outcome,
            transaction: None,
        }));
    }
}

impl Session {
    /// Returns whether there is more.
    #[inline]
    fn write_transfer(
        &mut self,
        outbound: &mut Outbound,
        handle: u32,
        settled: bool,
        room_bytes: usize,
        effects: &mut Effects,
    ) -> bool {
        let size_bytes = outbound.payload.size_bytes().min(room_bytes);
        let more = size_bytes < outbound.payload.size_bytes();
        let is_first = outbound.id.is_none();
        let id = *outbound.id.get_or_insert(self.next_delivery_id);
        self.next_delivery_id = self.next_delivery_id.wrapping_add(is_first.into());

        let state = |progress| match progress {
            Progress::Unfinished => State::Received(Received::default()),
            Progress::Decided(verdict) => Verdict::to_state(verdict),
        };
        let transfer = Transfer {
            handle,
            delivery_id: Some(id),
            delivery_tag: Some(outbound.tag.as_bytes()),
            message_format: Some(0),
            settled,
            more,
            state: outbound.progress.filter(|_| is_first).map(state),
            resume: outbound.progress.is_some(),
            ..Transfer::default()
        };
        write_frame(AMQP_FRAME, self.number, &transfer, size_bytes, effects.output.buffer());
        outbound.payload.send(size_bytes, &mut effects.output);
        self.next_outgoing_id = self.next_outgoing_id.wrapping_add(1);
        self.remote_window -= 1;
        more
    }
}

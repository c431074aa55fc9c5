//! One connection: what it is waiting for, and what it makes of each event.

use std::collections::{BTreeMap, VecDeque};

use waybill_model::{ChannelId, Command, ConsumerId, Error, Event, Reply, Request};

use super::reference::{Moment, QueueNumber, Receiver, Reference};
use crate::body::Serial;
use crate::verdict::{Verdict, ensure};
use crate::{Reached, Tally};

#[derive(Default)]
pub struct Client {
    pub channels: BTreeMap<ChannelId, Channel>,
    /// For the next input.
    pub commands: Vec<Command>,
    pub credit_bytes: usize,
    pub unabsorbed_bytes: usize,
    /// It does not read its socket, so it gives no credit back.
    pub stalled: bool,
    pub blocked: bool,
    pub closing: bool,
    pub closed: bool,
    last_id: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Role {
    /// Publishes only, because a full disk can close its channel at any time.
    Publisher,
    #[default]
    Worker,
    Closing,
}

#[derive(Default)]
pub struct Channel {
    pub role: Role,
    pub receiver: Receiver,
    pub unconfirmed: VecDeque<Serial>,
    pub awaited: VecDeque<Awaited>,
    pub consumers: BTreeMap<ConsumerId, QueueNumber>,
    pub active_consumers: Vec<ConsumerId>,
}

#[derive(Debug)]
pub enum Awaited {
    Done,
    Topology(Moment),
    Get(QueueNumber),
    Close,
}

impl Client {
    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn open(&mut self, role: Role) -> ChannelId {
        let id = ChannelId(self.next_id());
        self.channels.insert(id, Channel { role, ..Channel::default() });
        self.request(id, Request::OpenChannel, Awaited::Done);
        id
    }

    /// The channels in that role that may send a request.
    pub fn usable(&self, role: Role) -> Vec<ChannelId> {
        let is_usable =
            |c: &Channel| c.role == role && !matches!(c.awaited.back(), Some(Awaited::Get(_)));
        self.channels.iter().filter(|(_, c)| is_usable(c)).map(|(&id, _)| id).collect()
    }

    pub fn channel(&mut self, id: ChannelId) -> &mut Channel {
        self.channels.get_mut(&id).expect("only open channels are used")
    }

    pub fn request(&mut self, channel: ChannelId, request: Request, awaited: Awaited) {
        self.channel(channel).awaited.push_back(awaited);
        self.commands.push(Command::request(channel, request));
    }

    pub fn close(&mut self, reference: &mut Reference) {
        self.closing = true;
        self.channels.values_mut().for_each(|channel| reference.close(&mut channel.receiver));
        self.commands.push(Command::Close);
    }

    pub fn expect_nothing_outstanding(&self) -> Verdict {
        ensure!(!self.closing, "a close is never answered");
        ensure!(!self.blocked, "a connection stays blocked");
        ensure!(self.unabsorbed_bytes == 0, "a connection is never read again");
        for Channel { awaited, unconfirmed, .. } in self.channels.values() {
            ensure!(awaited.is_empty(), "requests are never answered: {awaited:?}");
            ensure!(unconfirmed.is_empty(), "messages are never confirmed: {unconfirmed:?}");
        }
        Ok(())
    }

    pub fn receive(
        &mut self,
        event: Event,
        reference: &mut Reference,
        tally: &mut Tally,
    ) -> Verdict {
        ensure!(!self.closed, "{event:?} comes after the connection's last event");
        self.credit_bytes += event.credit_bytes();
        let Some(id) = event.channel() else {
            return self.receive_for_connection(&event, reference, tally);
        };
        let Some(channel) = self.channels.get_mut(&id) else {
            return Err(format!("{event:?} comes after its channel's last event"));
        };
        match event {
            Event::Deliver { consumer, delivery, .. } => {
                let queue = *channel.consumers.get(&consumer).ok_or("a delivery for nobody")?;
                tally.add(if delivery.redelivered {
                    Reached::Redelivered
                } else {
                    Reached::Delivered
                });
                reference.delivered(&mut channel.receiver, queue, &delivery)?;
            }
            Event::Confirmed { count, .. } => {
                for _ in 0..count {
                    tally.add(Reached::Confirmed);
                    reference.confirmed(channel.unconfirmed.pop_front().ok_or("a stray confirm")?);
                }
            }
            Event::Refused { .. } => {
                tally.add(Reached::Refused);
                reference.refused(channel.unconfirmed.pop_front().ok_or("a stray refusal")?)?;
            }
            Event::Cancelled { consumer, .. } => {
                channel.active_consumers.retain(|c| *c != consumer)
            }
            Event::ChannelFailed { error, .. }
                if channel.role == Role::Publisher && *error == Error::DiskFull =>
            {
                self.channels.remove(&id);
            }
            Event::Reply { reply, .. } => match (channel.awaited.pop_front(), *reply) {
                (Some(Awaited::Get(queue)), Reply::Got { delivery, .. }) => {
                    tally.add(Reached::Got);
                    reference.delivered(&mut channel.receiver, queue, &delivery)?;
                }
                (Some(Awaited::Get(_)), Reply::Empty) | (Some(Awaited::Done), Reply::Done) => {}
                (
                    Some(Awaited::Topology(request)),
                    Reply::Done | Reply::Queue { .. } | Reply::Removed { .. },
                ) => reference.topology.answered(request),
                (Some(Awaited::Close), Reply::Done) => {
                    reference.close_answered(&channel.receiver);
                    self.channels.remove(&id);
                }
                (awaited, reply) => return Err(format!("{reply:?} answers {awaited:?}")),
            },
            event => return Err(format!("nothing asked for {event:?}")),
        }
        Ok(())
    }

    fn receive_for_connection(
        &mut self,
        event: &Event,
        reference: &mut Reference,
        tally: &mut Tally,
    ) -> Verdict {
        if *event == Event::Closed {
            ensure!(self.closing, "a connection is closed unasked");
            self.closed = true;
            self.channels.values().for_each(|channel| reference.close_answered(&channel.receiver));
        } else {
            ensure!(self.blocked != (*event == Event::Blocked), "{event:?} comes out of turn");
            self.blocked = !self.blocked;
            tally.add(if self.blocked { Reached::Blocked } else { Reached::Unblocked });
        }
        Ok(())
    }
}

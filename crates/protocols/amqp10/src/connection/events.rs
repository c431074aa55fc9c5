//! The engine's events, each to the link that waits for it.

use waybill_model::{ChannelId, Effects, Error, Event, Reply, Time, service};

use super::link::{Awaited, Link};
use super::{Amqp10Connection, MAIN};
use crate::calls::{Attached, Notice};
use crate::fault::Fault;

impl Amqp10Connection {
    /// An error ends the connection.
    #[inline]
    pub(super) fn take_event(
        &mut self,
        event: Event,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match event {
            Event::Deliver { channel, delivery, .. } => {
                if let Err(fault) = self.deliver(channel, delivery, now, effects) {
                    self.fail_link(channel, fault, effects);
                }
            }
            Event::Confirmed { channel, count } => {
                self.take_confirms(channel, count as u32, now, effects)?
            }
            Event::Returned { channel, .. } => {
                self.links
                    .get_mut(&channel)
                    .and_then(Link::incoming)
                    .into_iter()
                    .for_each(|it| it.is_returned = true);
            }
            Event::Reply { channel, .. } if self.transactions.is_committing_on(channel) => {
                self.take_commit_answer(channel, Ok(()), now, effects);
            }
            Event::Reply { channel, reply } => {
                if let Reply::Outline(queue) = *reply {
                    self.note_description(channel, *queue);
                }
                self.take_answers(channel, 1, Ok(()), now, effects)?
            }
            Event::Failed { channel, error } => {
                self.take_answers(channel, 1, Err((*error).into()), now, effects)?
            }
            Event::Notice { channel, body } => self.take_notice(channel, &body, now, effects)?,
            Event::ChannelFailed { channel, error, .. } => {
                self.lose_channel(channel, *error, now, effects)?
            }
            Event::Cancelled { channel, .. } => {
                // A browser has seen everything, and a link that leaves may have deleted its own queue.
                let link = self.links.get_mut(&channel).filter(|link| link.leaving.is_none());
                if link.and_then(Link::outgoing).is_some_and(|outgoing| !outgoing.browses) {
                    self.fail_link(channel, Fault::QueueDeleted, effects);
                }
            }
            Event::Drained { channel } => self.finish_drain(channel, effects),
            Event::Closed => self.finish_close(effects),
            // A refusal comes as the failure of its transfer, and nobody else joins a transaction.
            Event::Blocked | Event::Unblocked | Event::Refused { .. } | Event::Concluded { .. } => {
            }
        }
        Ok(())
    }

    #[inline]
    fn take_confirms(
        &mut self,
        channel: ChannelId,
        mut count: u32,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if self
            .links
            .get_mut(&channel)
            .and_then(Link::incoming)
            .is_some_and(|it| std::mem::take(&mut it.is_returned))
        {
            self.take_answers(channel, 1, Err(Fault::Unroutable), now, effects)?;
            count -= 1;
        }
        self.take_answers(channel, count, Ok(()), now, effects)
    }

    #[inline]
    fn take_answers(
        &mut self,
        channel: ChannelId,
        mut count: u32,
        result: Result<(), Fault>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        while count > 0
            && let Some(link) = self.links.get_mut(&channel)
            && let Some((awaited, alike)) = link.take_awaited(count)
        {
            count -= alike;
            match (awaited, result.clone()) {
                (Awaited::Transfer(id, manner), result) => {
                    self.answer(channel, (id, alike), manner, result, now, effects)
                }
                // Anybody may send to a queue that only its owner may look at.
                (Awaited::Nothing, Ok(()) | Err(Fault::Engine(Error::Locked(_)))) => {}
                (_, Err(fault)) => self.fail_link(channel, fault, effects),
                (Awaited::Precondition, _) => {}
                (Awaited::Attachment, _) => {
                    self.finish_attach(channel, Attached::default(), effects)?
                }
                (Awaited::Settlement(first, last, verdict), _) => {
                    self.sessions.at(link.session).write_settlement(
                        (first, last),
                        verdict,
                        effects,
                    );
                }
                (Awaited::Echo, _) => self.report_credit(channel, effects),
                (Awaited::Detachment, _) => self.finish_detach(channel, effects)?,
            }
        }
        Ok(())
    }

    fn take_notice(
        &mut self,
        channel: ChannelId,
        body: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match service::decode(body)
            .ok_or_else(|| Fault::Unsupported("a notice from a later node".into()))?
        {
            Notice::Done => self.take_answers(channel, 1, Ok(()), now, effects)?,
            Notice::Unroutable => {
                self.take_answers(channel, 1, Err(Fault::Unroutable), now, effects)?
            }
            Notice::Attached(attached) => {
                self.links.get_mut(&channel).map(|link| link.take_awaited(1));
                self.finish_attach(channel, attached, effects)?;
            }
            Notice::Stolen => self.fail_link(channel, Fault::Stolen, effects),
            Notice::Opened(identity) => self.admit(identity, effects),
            Notice::ContainerInUse => {
                return Err(Fault::ContainerInUse(self.peer.container.clone()));
            }
            Notice::Replaced => return Err(Fault::Replaced),
        }
        Ok(())
    }

    #[cold]
    fn lose_channel(
        &mut self,
        channel: ChannelId,
        error: Error,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if channel == MAIN {
            return Err(error.into());
        }
        if self.transactions.is_committing_on(channel) {
            self.take_commit_answer(channel, Err(error), now, effects);
            return Ok(());
        }
        self.fail_link(channel, error.into(), effects);
        self.finish_detach(channel, effects)
    }
}

//! What the two kinds of link have in common: the answers that they wait for, and how they end (section 2.6).

use waybill_model::{Action, Awaitable, ChannelId, Command, DueAnswers, Effects, Request};

use super::attach::Pending;
use super::incoming::Incoming;
use super::outcomes::Manner;
use super::outgoing::Outgoing;
use super::session::SessionNumber;
use super::settle::Verdict;
use super::{Amqp10Connection, Phase};
use crate::calls::Call;
use crate::codec::frames::Detach;
use crate::fault::{Fault, Report};

pub struct Link {
    pub channel: ChannelId,
    pub session: SessionNumber,
    /// The broker's.
    pub handle: u32,
    pub side: Side,
    /// The peer's attach, until it has been answered.
    pub pending: Option<Box<Pending>>,
    /// The service keeps something for it until it is closed.
    pub is_lasting: bool,
    /// From when either end has decided to detach, until the engine has closed its channel.
    pub leaving: Option<Leaving>,
    pub awaited: DueAnswers<Awaited>,
}

pub enum Side {
    /// The broker receives.
    Incoming(Incoming),
    Outgoing(Outgoing),
}

pub struct Leaving {
    closes: bool,
    fault: Option<Box<Fault>>,
}

/// What is to be done with an answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Nothing,
    Attachment,
    /// Its failure refuses the link, whatever the cause.
    Precondition,
    /// Of this delivery and the next ones.
    Transfer(u32, Manner),
    /// The broker can settle the deliveries from one id to the other.
    Settlement(u32, u32, Verdict),
    Echo,
    Detachment,
}

impl Link {
    #[inline]
    pub fn submit(&mut self, command: Command, awaited: Awaited, effects: &mut Effects) {
        effects.commands.push(command);
        self.awaited.push(awaited);
    }

    pub fn ask(&mut self, request: Request, awaited: Awaited, effects: &mut Effects) {
        self.submit(Command::request(self.channel, request), awaited, effects);
    }

    /// What the next answers are for, and how many of `at_most` that holds for.
    #[inline]
    pub fn take_awaited(&mut self, at_most: u32) -> Option<(Awaited, u32)> {
        self.awaited.take(at_most.into()).map(|(awaited, count)| (awaited, count as u32))
    }

    pub fn has_failed(&self) -> bool {
        self.leaving.as_ref().is_some_and(|leaving| leaving.fault.is_some())
    }
}

impl Awaitable for Awaited {
    #[inline]
    fn is_continued_by(&self, count: u64, next: &Self) -> bool {
        let mut expected = *self;
        expected.skip(count);
        expected == *next
    }

    #[inline]
    fn skip(&mut self, count: u64) {
        if let Self::Transfer(id, _) = self {
            *id = id.wrapping_add(count as u32);
        }
    }
}

impl Amqp10Connection {
    pub(super) fn take_detach(
        &mut self,
        number: SessionNumber,
        detach: &Detach<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        self.refuse_for_bridge("has detached the link", detach.error.as_ref())?;
        let channel = self.sessions.at(number).by_handle.remove(&detach.handle);
        let channel = channel.ok_or(Fault::UnattachedHandle(detach.handle))?;
        self.sessions.handles -= 1;
        self.withdraw(channel, detach.closed, detach.error.is_none(), effects);
        Ok(())
    }

    /// What lasts is only detached, so that the peer can come back to it. A bridge has no other link.
    #[cold]
    pub(super) fn fail_link(&mut self, channel: ChannelId, fault: Fault, effects: &mut Effects) {
        if self.bridge.is_some() {
            return self.fail(fault, effects);
        }
        let Some(link) = self.links.get(&channel).filter(|link| !link.has_failed()) else { return };
        let closes = link
            .leaving
            .as_ref()
            .map_or(!link.is_lasting || link.pending.is_some(), |it| it.closes);
        self.withdraw(channel, false, false, effects);
        effects.actions.push(Action::ChannelFailed { cause: fault.to_string() });
        self.links
            .entry(channel)
            .and_modify(|link| link.leaving = Some(Leaving { closes, fault: Some(fault.into()) }));
    }

    /// The detach follows once all that the link has done is answered and durable.
    pub(super) fn withdraw(
        &mut self,
        channel: ChannelId,
        closes: bool,
        is_orderly: bool,
        effects: &mut Effects,
    ) {
        let Some(link) = self.links.get_mut(&channel).filter(|link| link.leaving.is_none()) else {
            return;
        };
        link.leaving = Some(Leaving { closes, fault: None });
        match &mut link.side {
            Side::Incoming(_) => self.stop_receiving(channel, effects),
            Side::Outgoing(_) => self.stop_sending(channel, closes, is_orderly, effects),
        }
        let Some(link) = self.links.get_mut(&channel) else { return };
        if closes && link.is_lasting {
            link.submit(Call::Close.on(channel, None), Awaited::Nothing, effects);
        }
        link.ask(Request::CloseChannel, Awaited::Detachment, effects);
    }

    pub(super) fn finish_detach(
        &mut self,
        channel: ChannelId,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let Some(link) = self.links.remove(&channel) else { return Ok(()) };
        let session = self.sessions.at(link.session);
        session.links.remove(&link.handle);

        // An end or a close stands for the detaches, which a client would take for errors.
        if !session.is_ending()
            && matches!(self.phase, Phase::Work)
            && let Some(Leaving { closes, fault }) = link.leaving
        {
            // Section 2.6.3: a link is refused by an attach without a terminus, and a detach.
            if let Some(pending) = link.pending {
                self.write_refusal(link.session, link.handle, &pending, effects)?;
            }
            let report = fault.as_deref().map(Fault::report);
            let error = report.as_ref().map(Report::to_condition);
            self.sessions
                .at(link.session)
                .write(&Detach { handle: link.handle, closed: closes, error }, effects);
        }
        self.finish_end(link.session, effects);
        Ok(())
    }
}

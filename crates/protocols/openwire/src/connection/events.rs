//! The engine's events, each to the command that waits for it.

use waybill_model::{ChannelId, Effects, Error, Event, Reply, service};

use super::answers::{Awaited, MAIN};
use super::held::Ending;
use super::{OpenWireConnection, Phase};
use crate::calls::Notice;
use crate::fault::Fault;

impl OpenWireConnection {
    #[inline]
    pub(super) fn take_event(&mut self, event: Event, effects: &mut Effects) {
        match event {
            Event::Deliver { channel, consumer, delivery } => {
                if let Err(error) = self.dispatch(channel, consumer, &delivery, effects) {
                    self.fail(error.into(), effects);
                }
                return;
            }
            Event::Confirmed { channel, count } => self.count_successes(channel, count, effects),
            Event::Reply { channel, reply } => self.take_answer(channel, Ok(*reply), effects),
            Event::Failed { channel, error } => self.take_answer(channel, Err(*error), effects),
            Event::Notice { channel, body } => self.take_notice(channel, &body, effects),
            Event::ChannelFailed { channel, error, .. } => {
                self.lose_channel(channel, *error, effects)
            }
            Event::Cancelled { channel, consumer } => self.lose_source(channel, consumer, effects),
            Event::Drained { channel } => self.finish_pull(channel, effects),
            Event::Concluded { transaction, is_undone } => {
                let ending = if is_undone { Ending::Undone } else { Ending::Unknown };
                self.transactions.name_of(transaction).inspect(|name| self.conclude(name, ending));
            }
            Event::Closed => self.finish_close(effects),
            // A refusal comes as the failure of its send.
            Event::Blocked | Event::Unblocked => {}
            Event::Refused { .. } | Event::Returned { .. } => {
                debug_assert!(false, "no command here asks for this event");
            }
        }
        if self.channels.is_main_idle() {
            self.producers.catch_up();
        }
        if let Phase::Leaving(header) = self.phase
            && self.channels.is_idle()
        {
            self.phase = Phase::Anonymous;
            self.respond(header, Ok(()), effects);
        }
    }

    #[inline]
    fn count_successes(&mut self, channel: ChannelId, mut count: u64, effects: &mut Effects) {
        while count > 0
            && let Some((awaited, alike)) = self.channels.take(channel, count)
        {
            count -= alike;
            for _ in 0..alike {
                self.act_on(channel, &awaited, Ok(Reply::Done), effects);
            }
        }
    }

    fn take_notice(&mut self, channel: ChannelId, body: &[u8], effects: &mut Effects) {
        match service::decode(body) {
            Some(Notice::Done) => self.count_successes(channel, 1, effects),
            Some(Notice::Attached { resource_manager, last_begun }) => {
                self.channels.take(channel, 1);
                self.welcome(resource_manager, last_begun, effects);
            }
            Some(Notice::ClientIdInUse) => {
                self.channels.take(channel, 1);
                self.turn_away(Fault::ClientIdInUse(self.identity.client_id.clone()), effects);
            }
            Some(Notice::TakenOver) => self.phase = Phase::Closing(None),
            Some(Notice::Advisory { about, exists }) => {
                self.advise(channel, &about, exists, effects)
            }
            None => self.fail(Fault::Unsupported("a notice from a later node".into()), effects),
        }
    }

    fn take_answer(
        &mut self,
        channel: ChannelId,
        answer: Result<Reply, Error>,
        effects: &mut Effects,
    ) {
        if let Some((awaited, _)) = self.channels.take(channel, 1) {
            self.act_on(channel, &awaited, answer, effects);
        }
    }

    #[inline]
    fn act_on(
        &mut self,
        channel: ChannelId,
        awaited: &Awaited,
        answer: Result<Reply, Error>,
        effects: &mut Effects,
    ) {
        let mut with_parts = |answer: Result<Reply, Error>| {
            let failed_part = self.channels.failed_part().take_if(|_| channel == MAIN);
            failed_part.map_or(answer.map(drop).map_err(Fault::from), |fault| Err(*fault))
        };
        match awaited {
            Awaited::Nothing => {}
            Awaited::Part => *self.channels.failed_part() = with_parts(answer).err().map(Box::new),
            Awaited::Response(header) | Awaited::Subscription(header) => {
                let result = with_parts(answer);
                self.respond(*header, result, effects);
            }
            Awaited::Window { producer, size_bytes, is_transacted } => {
                let fault = with_parts(answer).err().filter(|_| !is_transacted);
                fault.inspect(|fault| self.report(fault, effects));
                self.open_window(producer, *size_bytes, effects);
            }
            Awaited::Attachment => {
                self.turn_away(answer.err().unwrap_or(Error::Abandoned).into(), effects)
            }
            Awaited::Decision(header, name, step) => {
                self.channels.give_back(channel, effects);
                self.finish_step(*header, name, *step, answer, effects);
            }
            Awaited::Recovery(header) => self.list_branches(*header, answer, effects),
        }
    }

    #[cold]
    fn lose_channel(&mut self, channel: ChannelId, error: Error, effects: &mut Effects) {
        let mut is_explained = false;
        while let Some((awaited, _)) = self.channels.take(channel, 1) {
            if matches!(awaited, Awaited::Decision(..)) {
                // The engine has not heard of the step. Only the connection's end settles that.
                return self.fail(error.into(), effects);
            }
            // Nobody waits for the answer to a command that is replayed.
            is_explained |=
                matches!(awaited, Awaited::Subscription(_)) && !self.failover.may_be_replaying;
            self.act_on(channel, &awaited, Err(error.clone()), effects);
        }
        if channel == MAIN {
            self.fail(error.into(), effects);
        } else if let Some(consumer) = self.consumers.remove(channel).filter(|_| !is_explained) {
            self.tell_of_loss(&consumer, &error.into(), effects);
        }
    }
}

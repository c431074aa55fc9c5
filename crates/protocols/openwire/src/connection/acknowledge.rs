//! `MessageAck`. Besides settling, it says how far the application has read its prefetch. A rollback
//! or a `recover` is the client's own business: it shows the application the same messages again.

use std::ops::Range;

use waybill_model::{
    Action, ChannelId, Command, Effects, History, MessageId, Outcome, Request, Tags, TransactionId,
};

use super::OpenWireConnection;
use super::answers::Awaited;
use super::held::{Batch, Held};
use crate::codec::commands::MessageAck;
use crate::destination::Source;
use crate::fault::{Doom, Fault};

impl OpenWireConnection {
    #[inline]
    pub(super) fn acknowledge(
        &mut self,
        ack: &MessageAck<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        self.failover.may_be_replaying = false;
        let outcome = match ack.kind {
            MessageAck::DELIVERED | MessageAck::REDELIVERED => None,
            MessageAck::STANDARD | MessageAck::INDIVIDUAL => Some(Outcome::Acknowledge),
            MessageAck::POISON => Some(Outcome::Poison),
            MessageAck::EXPIRED => Some(Outcome::Expire),
            kind => return Err(Fault::Unsupported(format!("an acknowledgement of type {kind}"))),
        };
        let settled = self.settle(ack, outcome, effects);
        let is_unmatched = matches!(settled, Err(Fault::UnmatchedAck));
        match (settled, &ack.transaction) {
            (Ok(Some(channel)), _) if ack.header.wants_response => {
                self.channels.ask(channel, Request::Sync, Awaited::Response(ack.header), effects);
            }
            (Ok(_), _) => self.respond(ack.header, Ok(()), effects),
            (Err(fault), Some(name)) if self.doom(name, Doom::because(&fault), effects) => {
                self.respond(ack.header, Ok(()), effects);
            }
            (Err(Fault::UnmatchedAck), _) if !ack.header.wants_response => {}
            (Err(fault), _) => self.respond(ack.header, Err(fault), effects),
        }
        if is_unmatched {
            self.deal_with_mismatch(ack, effects);
        }
        Ok(())
    }

    /// It is to be expected after a failover, when the client clears its books by itself.
    #[cold]
    fn deal_with_mismatch(&mut self, ack: &MessageAck<'_>, effects: &mut Effects) {
        let Some((channel, consumer)) =
            ack.consumer.as_ref().and_then(|id| self.consumers.named(id))
        else {
            return;
        };
        let last = ack.last.as_ref().map(|id| MessageId(id.broker_sequence as u64));
        let leaves_stuck =
            ack.kind == MessageAck::POISON && consumer.held.iter().any(|it| Some(it.id) == last);
        let is_expected = self.failover.is_reconnect || ack.kind == MessageAck::EXPIRED;
        if leaves_stuck || (ack.transaction.is_some() && !is_expected) {
            // It would go on showing messages that are no longer its own.
            self.evict_consumer(channel, &Fault::UnmatchedAck, effects);
        } else if !is_expected {
            effects.actions.push(Action::Refused { cause: Fault::UnmatchedAck.to_string() });
        }
    }

    /// Returns the channel on which something has been settled.
    #[inline]
    fn settle(
        &mut self,
        ack: &MessageAck<'_>,
        outcome: Option<Outcome>,
        effects: &mut Effects,
    ) -> Result<Option<ChannelId>, Fault> {
        let unmatched = || outcome.map_or(Ok(None), |_| Err(Fault::UnmatchedAck));
        let Some((channel, consumer)) =
            self.consumers.named(ack.consumer.as_ref().ok_or(Fault::Missing("consumer id"))?)
        else {
            return unmatched();
        };
        if matches!(consumer.parts[0].source, Source::Advisory { .. }) {
            return Ok(None);
        }
        let [first, last] =
            [&ack.first, &ack.last].map(|id| Some(MessageId(id.as_ref()?.broker_sequence as u64)));
        let (last, held) = (last.ok_or(Fault::Missing("message id"))?, &mut consumer.held);
        let count = if ack.kind == MessageAck::INDIVIDUAL { 1 } else { ack.count.max(1) as usize };
        let batch = Batch { first, count };
        let Batch { first, count } =
            if ack.transaction.is_some() { held.without_committed(batch) } else { batch };
        let range = held.find(first, last, count);
        let seen = range.clone().or_else(|| held.find(None, last, 1).map(|one| 0..one.end));

        let result = match (seen, outcome) {
            (None, _) if consumer.browsing.is_some() => Ok(None),
            (None, _) => unmatched(),
            (Some(seen), _) if consumer.browsing.is_some() => {
                held.mark_seen(0..seen.end);
                held.remove(0..seen.end);
                Ok(None)
            }
            (Some(seen), None) => {
                held.mark_seen(seen);
                Ok(None)
            }
            (Some(seen), Some(outcome)) => {
                held.mark_seen(seen);
                let name = ack.transaction.as_ref().filter(|_| outcome == Outcome::Acknowledge);
                let transaction =
                    name.map(|name| self.transactions.involve(name, channel)).transpose();
                let settlement = transaction.map(|transaction| Settlement {
                    channel,
                    outcome,
                    transaction,
                    ack,
                });
                settlement.and_then(|it| {
                    it.apply(held, range, count, effects)?;
                    held.lent = it.transaction.map(|id| (id, batch));
                    Ok(Some(channel))
                })
            }
        };
        // A rollback follows, and then the client shows all that it takes for uncommitted.
        consumer.held.committed.take_if(|_| result.is_err());
        self.consumers.note_room(channel);
        result
    }
}

struct Settlement<'a> {
    channel: ChannelId,
    outcome: Outcome,
    transaction: Option<TransactionId>,
    ack: &'a MessageAck<'a>,
}

impl Settlement<'_> {
    /// After a failover the client's range may have other messages in it than the broker's. One too
    /// many would be lost unseen, and in a transaction one too few would be processed twice.
    #[inline]
    fn apply(
        &self,
        held: &mut Held,
        range: Option<Range<usize>>,
        count: usize,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let fits = |range: &Range<usize>| {
            range.len() == count || (range.len() < count && self.transaction.is_none())
        };
        let range = range.filter(fits).ok_or(Fault::UnmatchedAck)?;
        let records = held.range(range.clone());
        if records
            .clone()
            .any(|record| record.transaction.is_some_and(|other| Some(other) != self.transaction))
        {
            return Err(Fault::UnmatchedAck);
        }
        // A branch that is resumed acknowledges everything again at its next end.
        let mut tags =
            records.filter(|record| record.transaction.is_none()).map(|record| record.tag);
        match range.start {
            0 => effects
                .commands
                .extend(tags.next_back().map(|tag| self.command(Tags::Through(tag)))),
            _ => effects.commands.extend(tags.by_ref().map(|tag| self.command(Tags::One(tag)))),
        }
        drop(tags);
        match self.transaction {
            Some(transaction) => held.lend(range, transaction),
            None => held.remove(range),
        }
        Ok(())
    }

    #[inline]
    fn command(&self, tags: Tags) -> Command {
        let Self { channel, outcome, transaction, ack } = *self;
        match &ack.poison_cause {
            Some(thrown) if outcome == Outcome::Poison => {
                let [class, message] =
                    [&thrown.class, &thrown.message].map(|it| it.as_deref().unwrap_or_default());
                let cause = format!("{class}: {message}");
                let cause = cause[..cause.floor_char_boundary(History::MAX_CAUSE_BYTES)].to_owned();
                Command::Condemn { channel, tags, cause }
            }
            _ => Command::Settle { channel, tags, outcome, transaction },
        }
    }
}

//! Plain messages that follow one another to the same address. They enter each queue together, so
//! what they have in common is looked up and counted once.

use std::collections::VecDeque;

use waybill_model::survey::Manner;
use waybill_model::trail::{Deed, Way};
use waybill_model::{Command, Confirm, Envelope, Message, MessageId};

use crate::queue::{Backing, Queue, Warm};
use crate::{ChannelKey, Engine, MAX_COPIES_PER_INPUT};

/// A larger message costs more for its bytes than a run could save.
const MAX_MESSAGE_BYTES: usize = 16 << 10;

struct Run {
    first: MessageId,
    messages: Vec<Message>,
}

impl Engine {
    /// Takes such a run from the front of `commands`, if it goes where the channel's last message
    /// went. The outcome is that of publishing them one by one.
    #[inline]
    pub(crate) fn publish_run(&mut self, key: ChannelKey, commands: &mut VecDeque<Command>) {
        let Some(Command::Publish { channel, message, confirm, transaction: None, .. }) =
            commands.front()
        else {
            return;
        };
        if *channel == self.channels[key].address.channel && self.may_begin_run(key, message) {
            let (envelope, confirm) = (message.envelope(), *confirm);
            let run = self.record_run(key, confirm, commands);
            self.enqueue_run(key, confirm, &envelope, run);
        }
    }

    #[inline]
    fn may_begin_run(&self, channel: ChannelKey, message: &Message) -> bool {
        let route = &self.route;
        let lacks_durability =
            self.channels[channel].requires_durability && route.journaling(true).is_empty();
        // Tracing a transient message takes its head, which a run does not record.
        let is_plain = |queue: &Queue| queue.stream.is_none() && !queue.rules.traces_transient;
        !message.has_options()
            && message.size_bytes() <= MAX_MESSAGE_BYTES
            && route.holds_for(channel, message)
            && !route.may_refuse
            && !route.queues.is_empty()
            && !lacks_durability
            // A run's bytes count only once it is enqueued, too late for a full disk's limit.
            && self.cx.memory.can_spill()
            && route.queues.iter().all(|&key| is_plain(&self.queues[key]))
    }

    /// Gives the messages their ids, records and confirms. The run ends before its batch is full,
    /// so that its steps are in the same write.
    #[inline(never)]
    fn record_run(
        &mut self,
        key: ChannelKey,
        wanted: Confirm,
        commands: &mut VecDeque<Command>,
    ) -> Run {
        let own = self.channels[key].address.channel;
        let room = MAX_COPIES_PER_INPUT.saturating_sub(self.copies_this_input);
        let most = commands.len().min(room / self.route.queues.len());
        let messages = Vec::with_capacity(most.min(256));
        let mut run = Run { first: self.cx.log.next_message_id(), messages };
        while run.messages.len() < most
            && !self.cx.log.is_large()
            && let Some(Command::Publish { channel, message, confirm, transaction: None, .. }) =
                commands.front()
            && (*channel, *confirm) == (own, wanted)
            && run.messages.first().is_none_or(|first| first.is_sent_like(message))
            && message.size_bytes() <= MAX_MESSAGE_BYTES
            && self.has_room_for(message)
            && let Some(Command::Publish { message, .. }) = commands.pop_front()
        {
            let (_, after) = self.record(&message, message.is_persistent());
            self.count_publish(key, wanted);
            self.accept(key, after, wanted.is_answered());
            run.messages.push(message);
        }
        run
    }

    #[inline(never)]
    fn enqueue_run(&mut self, key: ChannelKey, confirm: Confirm, envelope: &Envelope, run: Run) {
        let Run { first, mut messages } = run;
        let (count, receipt) = (messages.len() as u64, self.sender(key, confirm).receipt);
        let is_persistent = envelope.persistent;
        let manner = Manner { receipt, is_persistent, has_duplicate_id: false, has_group: false };
        let (connection, cx) = (&mut self.connections[self.channels[key].connection], &mut self.cx);
        let awaits_sync = !self.route.journaling(is_persistent).is_empty();
        let ids = || (first.0..first.0 + count).map(MessageId);
        for (position, &key) in self.route.queues.iter().enumerate().filter(|_| count > 0) {
            let queue = &mut *self.queues[key];
            let journaled = queue.journals(is_persistent);
            if queue.begin_step(journaled, cx) {
                let by =
                    Some(cx.log.tracer.name_client(&mut connection.mention, &connection.client));
                let deed = Deed::Entered { by, way: Way::Published, since: 0, journaled };
                ids().for_each(|id| cx.log.tracer.add(&mut queue.mention, id, deed, cx.now));
            }
            queue.habits.note_messages(count, manner, Some(&connection.client), cx.now);
            // The last queue gets the originals, which saves the usual single one every clone.
            let is_last = position + 1 == self.route.queues.len();
            let copies = if is_last { std::mem::take(&mut messages) } else { messages.clone() };
            // Without options, which the compiler then leaves out.
            let Envelope { persistent, priority, arrived, .. } = *envelope;
            let envelope = Envelope { persistent, priority, arrived, ..Envelope::default() };
            let backing = Backing::new(journaled, awaits_sync);
            for (id, message) in ids().zip(copies) {
                let entry = queue.receive(id, Warm { message, backing }, &envelope, cx);
                queue.admit(&entry, cx);
            }
            self.schedule.add(key, queue);
        }
    }
}

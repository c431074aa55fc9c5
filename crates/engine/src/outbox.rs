//! Events on their way out, each with the log index that it depends on.

use waybill_model::service::Caller;
use waybill_model::{ChannelId, ConnectionId, Event, LogIndex, Reply};

#[derive(Debug, PartialEq)]
pub struct Outgoing {
    pub connection: ConnectionId,
    /// Never falls within a channel, so releasing events by index keeps a channel's order.
    pub after: LogIndex,
    pub event: Event,
}

/// Where a channel's events go.
pub(crate) struct Address {
    pub connection: ConnectionId,
    pub channel: ChannelId,
    /// What the channel's latest event waits for.
    pub after: LogIndex,
}

impl Address {
    pub fn caller(&self) -> Caller {
        Caller { connection: self.connection, channel: self.channel }
    }
}

#[derive(Default)]
pub(crate) struct Outbox(Vec<Outgoing>);

impl Outbox {
    #[inline]
    pub fn send(&mut self, to: &mut Address, after: LogIndex, event: Event) {
        to.after = to.after.max(after);
        self.send_to_connection(to.connection, to.after, event);
    }

    #[inline]
    pub fn send_to_connection(&mut self, connection: ConnectionId, after: LogIndex, event: Event) {
        self.0.push(Outgoing { connection, after, event });
    }

    pub fn reply(&mut self, to: &mut Address, after: LogIndex, reply: Reply) {
        self.send(to, after, Event::Reply { channel: to.channel, reply: Box::new(reply) });
    }

    /// Consecutive confirms that wait for the same index become one event.
    #[inline]
    pub fn confirm(&mut self, to: &mut Address, after: LogIndex) {
        if let Some(last) = self.0.last_mut()
            && let Event::Confirmed { channel, count } = &mut last.event
            && (last.connection, *channel) == (to.connection, to.channel)
            && last.after >= after
        {
            *count += 1;
        } else {
            self.send(to, after, Event::Confirmed { channel: to.channel, count: 1 });
        }
    }

    pub fn drain(&mut self) -> std::vec::Drain<'_, Outgoing> {
        self.0.drain(..)
    }
}

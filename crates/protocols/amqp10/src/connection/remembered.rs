//! What a link that can be resumed remembers of the deliveries that the broker has accepted.

use std::collections::BTreeSet;

use waybill_model::{ChannelId, Effects};

use super::Amqp10Connection;
use super::incoming::Incoming;
use super::link::Link;
use super::outcomes::Manner;
use super::resume;
use crate::calls::{Call, Tag};
use crate::codec::frames::Attach;
use crate::codec::messaging::State;
use crate::fault::Fault;

#[derive(Default)]
pub struct Memory {
    /// Accepted before this attach, and not yet resumed.
    pub earlier: BTreeSet<Tag>,
    pub unsettled: u32,
}

impl Incoming {
    /// Returns the tags to list.
    pub fn resume(
        &mut self,
        channel: ChannelId,
        accepted: Vec<Tag>,
        sender: Option<&Attach<'_>>,
        effects: &mut Effects,
    ) -> Vec<Tag> {
        let earlier = &mut self.memory.get_or_insert_default().earlier;
        earlier.extend(accepted);
        let finished =
            sender.map(|attach| resume::take_finished(earlier, attach)).unwrap_or_default();
        if !finished.is_empty() {
            effects.commands.push(Call::Forget(finished).on(channel, None));
        }
        earlier.iter().cloned().collect()
    }
}

impl Amqp10Connection {
    /// The broker has either all of a delivery or nothing, so the payload does not matter.
    pub(super) fn take_resumed(
        &mut self,
        channel: ChannelId,
        id: u32,
        tag: Option<Tag>,
        manner: Manner,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if manner.is_settled {
            self.forget_earlier(channel, tag, effects);
            return Ok(());
        }
        let Some(link) = self.links.get_mut(&channel) else { return Ok(()) };
        let session = self.sessions.at(link.session);
        let memory = link.incoming().and_then(|incoming| incoming.memory.as_mut());
        let accepted = memory.zip(tag).and_then(|(memory, tag)| {
            let tag = memory.earlier.take(&tag)?;
            memory.unsettled += 1;
            Some(session.received.insert(id, (channel, tag)))
        });
        self.write_outcome(
            channel,
            (id, 1),
            manner,
            if accepted.is_some() { State::ACCEPTED } else { State::RELEASED },
            effects,
        );
        Ok(())
    }

    pub(super) fn forget_earlier(
        &mut self,
        channel: ChannelId,
        tag: Option<Tag>,
        effects: &mut Effects,
    ) {
        let memory =
            self.links.get_mut(&channel).and_then(Link::incoming).and_then(|it| it.memory.as_mut());
        let earlier = memory.zip(tag).and_then(|(memory, tag)| memory.earlier.take(&tag));
        effects.commands.extend(earlier.map(|tag| Call::Forget(vec![tag]).on(channel, None)));
    }
}

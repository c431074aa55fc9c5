//! The credit of links on which the broker receives (section 2.6.7).

use waybill_model::{ChannelId, Effects};

use super::Amqp10Connection;
use super::link::{Link, Side};
use crate::calls::Call;
use crate::codec::frames::Flow;

pub const CREDIT: u32 = 16_384;
/// With its unsettled deliveries, so that a map of them all fits one frame.
const RESUMABLE_CREDIT: u32 = 2000;

impl Amqp10Connection {
    pub(super) fn take_senders_flow(
        &mut self,
        channel: ChannelId,
        flow: &Flow<'_>,
        effects: &mut Effects,
    ) {
        let Some(link) = self.links.get_mut(&channel).filter(|link| link.pending.is_none()) else {
            return;
        };
        let Some(incoming) = link.incoming() else { return };
        let count = flow.delivery_count.unwrap_or(incoming.delivery_count);
        incoming.credit =
            incoming.credit.saturating_sub(count.wrapping_sub(incoming.delivery_count));
        incoming.delivery_count = count;
        // A bridge's sign that it has had back all that was refused.
        if incoming.is_of_bridge && self.bridge.is_none() {
            incoming.is_stalled = false;
            effects.commands.push(Call::StartOver.on(channel, None));
        }
        if !self.renew_credit(channel, effects) && flow.echo {
            self.write_credit(channel, effects);
        }
    }

    /// Returns whether it has.
    pub(super) fn renew_credit(&mut self, channel: ChannelId, effects: &mut Effects) -> bool {
        let is_paused = self.is_paused();
        let link = self.links.get_mut(&channel).filter(|link| link.leaving.is_none() && !is_paused);
        let Some(incoming) = link.and_then(Link::incoming) else { return false };
        let full = incoming
            .memory
            .as_ref()
            .map_or(CREDIT, |it| RESUMABLE_CREDIT.saturating_sub(it.unsettled));
        let full = if self.bridge.is_some() { full.min(RESUMABLE_CREDIT) } else { full };
        let is_due = full > 0 && incoming.credit <= full / 2;
        if is_due {
            incoming.credit = full;
            self.write_credit(channel, effects);
        }
        is_due
    }

    fn write_credit(&mut self, channel: ChannelId, effects: &mut Effects) {
        let Some(Link { session, handle, side: Side::Incoming(incoming), .. }) =
            self.links.get(&channel)
        else {
            return;
        };
        let session = self.sessions.at(*session);
        let (delivery_count, link_credit) = (Some(incoming.delivery_count), Some(incoming.credit));
        session.write(
            &Flow { handle: Some(*handle), delivery_count, link_credit, ..session.flow() },
            effects,
        );
    }
}

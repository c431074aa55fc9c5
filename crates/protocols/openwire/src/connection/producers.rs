//! Producers. Most leave nothing here: a message says all that is needed to send it.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use waybill_model::{Effects, Error, MessageBuilder, jms};

use super::OpenWireConnection;
use super::answers::{Awaited, MAIN};
use crate::codec::commands::{Message, ProducerAck, ProducerInfo};
use crate::codec::identifiers::{Destination, ProducerId};
use crate::destination::Target;
use crate::fault::Fault;

/// What Java's `Message.getSize` counts for a message besides its properties and its content.
const MESSAGE_OVERHEAD_BYTES: usize = 1024;
/// The driver's window knows only of the bytes that were read, and not of a composite's copies.
const MAX_COPIED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Producers {
    /// Those that stop sending when their window is used up, by session and number.
    windowed: BTreeSet<(i64, i64)>,
    /// The latest destination, and where it leads.
    route: Option<(Arc<Destination>, Arc<[Target]>)>,
    /// Since all sends were last answered.
    pub copied_bytes: usize,
    /// Memory that serves one message after the other.
    pub builder: MessageBuilder,
    pub head: Vec<u8>,
}

impl Producers {
    pub fn remove(&mut self, keys: RangeInclusive<(i64, i64)>) {
        self.windowed.extract_if(keys, |_| true).for_each(drop);
    }

    /// Whose window a message takes up until it is answered, and how much of it.
    #[inline]
    pub fn window_of(&self, message: &Message<'_>) -> Option<(Arc<ProducerId>, i32)> {
        let producer = message.producer.as_ref().filter(|_| !message.header.wants_response)?;
        self.windowed.contains(&(producer.session, producer.value)).then(|| {
            let own_bytes: usize =
                [message.properties, message.content].into_iter().flatten().map(<[u8]>::len).sum();
            (producer.clone(), (MESSAGE_OVERHEAD_BYTES + own_bytes) as i32)
        })
    }

    #[inline]
    pub fn is_far_ahead(&self) -> bool {
        self.copied_bytes > MAX_COPIED_BYTES
    }

    #[inline]
    pub fn catch_up(&mut self) {
        self.copied_bytes = 0;
    }
}

impl OpenWireConnection {
    pub(super) fn add_producer(
        &mut self,
        info: &ProducerInfo,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let id = info.producer.as_ref().ok_or(Fault::Missing("producer id"))?;
        if info.window_bytes > 0 {
            let (windowed, limit) =
                (&mut self.producers.windowed, self.limits.max_channels_per_connection);
            if !limit.allows(windowed.len() as u64 + 1) {
                return Err(Error::TooMany { what: "producers with a window", limit }.into());
            }
            windowed.insert((id.session, id.value));
        }
        self.respond(info.header, Ok(()), effects);
        Ok(())
    }

    #[inline]
    pub(super) fn targets_of(
        &mut self,
        destination: &Arc<Destination>,
        effects: &mut Effects,
    ) -> Result<Arc<[Target]>, Fault> {
        if let Some((_, targets)) =
            self.producers.route.as_ref().filter(|route| route.0 == *destination)
        {
            return Ok(targets.clone());
        }
        let parts = destination.parts()?;
        let targets: Arc<[_]> =
            parts.iter().map(Destination::to_target).collect::<Result<_, _>>()?;
        for part in parts.iter().filter(|part| jms::virtual_topic(&part.name).is_some()) {
            // A user who may only send to it leaves that to its first consumer.
            for request in part.to_source()?.declarations() {
                self.channels.ask(MAIN, request, Awaited::Nothing, effects);
            }
        }
        self.producers.route = Some((destination.clone(), targets.clone()));
        Ok(targets)
    }

    pub(super) fn open_window(
        &mut self,
        producer: &ProducerId,
        size_bytes: i32,
        effects: &mut Effects,
    ) {
        self.write(
            &ProducerAck { producer: Some(producer.clone()), size_bytes, ..Default::default() },
            effects,
        );
    }
}

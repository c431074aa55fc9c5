//! Making and removing destinations, and the advisories that tell of temporary ones.

use std::sync::Arc;

use bytes::Buf;
use waybill_model::{ChannelId, Effects, Request};

use super::answers::{Awaited, MAIN};
use super::dispatch::OWN_CONNECTION;
use super::{OpenWireConnection, Phase};
use crate::calls::{Call, Temporary};
use crate::codec::commands::{DestinationInfo, Message, MessageDispatch};
use crate::codec::identifiers::{Destination, MessageId, ProducerId};
use crate::destination::Source;
use crate::fault::Fault;

/// Advisories wait in no queue, so that none is overtaken by a request that names its destination.
const MAX_UNREAD_ADVISORY_BYTES: usize = 32 << 20;

impl OpenWireConnection {
    pub(super) fn change_destination(
        &mut self,
        info: &DestinationInfo,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let destination = info.destination.as_deref().ok_or(Fault::Missing("destination"))?;
        let adds = match info.operation {
            DestinationInfo::ADD => true,
            DestinationInfo::REMOVE => false,
            other => return Err(Fault::Unsupported(format!("operation {other} on a destination"))),
        };
        if destination.name.contains(',') || destination.name.trim().is_empty() {
            return Err(destination.invalid("expected the name of one destination"));
        }
        let (name, awaited) = (destination.to_target()?.key, Awaited::response_to(info.header));
        match destination.code {
            // A topic is there whenever it is named.
            Destination::TOPIC => self.respond(info.header, Ok(()), effects),
            Destination::QUEUE if adds => {
                for request in destination.to_source()?.declarations() {
                    self.channels.ask(MAIN, request, Awaited::Part, effects);
                }
                self.channels.ask(MAIN, Request::Barrier, awaited, effects);
            }
            Destination::QUEUE => {
                let delete = Request::DeleteQueue { name, if_unused: true, if_empty: false };
                self.channels.ask(MAIN, delete, awaited, effects);
            }
            code => {
                let owner = destination.name.rsplit_once(':').map(|(owner, _)| owner);
                if owner != Some(&self.identity.connection_id) {
                    return Err(destination.invalid("it belongs to another connection"));
                }
                let temporary = Temporary {
                    is_topic: code == Destination::TEMP_TOPIC,
                    name: destination.name.clone(),
                };
                let call = if adds {
                    Call::AddTemporary(temporary)
                } else {
                    Call::RemoveTemporary(temporary)
                };
                self.channels.submit(MAIN, call.on(MAIN, None), awaited, effects);
            }
        }
        Ok(())
    }

    pub(super) fn advise(
        &mut self,
        channel: ChannelId,
        about: &Temporary,
        exists: bool,
        effects: &mut Effects,
    ) {
        let wanted = Source::Advisory { of_topics: about.is_topic };
        let watcher = self
            .consumers
            .on(channel)
            .filter(|it| it.parts.iter().any(|part| part.source == wanted));
        let Some(consumer) =
            watcher.filter(|_| matches!(self.phase, Phase::Open)).map(|it| it.id.clone())
        else {
            return;
        };
        self.consumers.advisories += 1;
        let about = about.to_destination();
        let destination = Some(Arc::new(about.advisory_topic()));
        let producer = Some(Arc::new(ProducerId {
            connection: OWN_CONNECTION.into(),
            session: self.nonce as i64,
            value: 0,
        }));
        let operation = if exists { DestinationInfo::ADD } else { DestinationInfo::REMOVE };
        let message = Message {
            code: Message::NO_BODY,
            producer: producer.clone(),
            destination: destination.clone(),
            id: Some(MessageId {
                producer,
                producer_sequence: self.consumers.advisories,
                ..Default::default()
            }),
            kind: Some("Advisory".into()),
            advice: Some(DestinationInfo {
                destination: Some(about.into()),
                operation,
                ..Default::default()
            }),
            ..Message::default()
        };

        let before_bytes = effects.output.remaining();
        let dispatch = MessageDispatch {
            consumer: Some(consumer),
            destination,
            message: Some(message),
            ..Default::default()
        };
        self.write(&dispatch, effects);
        let unread_bytes = self.consumers.unread_advisory_bytes.min(before_bytes)
            + effects.output.remaining()
            - before_bytes;
        self.consumers.unread_advisory_bytes = unread_bytes;
        if unread_bytes > MAX_UNREAD_ADVISORY_BYTES {
            self.fail(Fault::UnreadAdvisories(unread_bytes), effects);
        }
    }
}

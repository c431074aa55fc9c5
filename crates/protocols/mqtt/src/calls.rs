//! What a connection asks of the service, and what it hears back.

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, ServiceId};
use waybill_model::{ChannelId, Command, DeliveryTag, Effects, Label, Message, MessageId, Outcome};

use crate::codec::{Fault, PacketId, Qos, Reason, RetainHandling};

/// A connection has only this one, so all that it hears is in order.
pub const CHANNEL: ChannelId = ChannelId(1);

/// The number of the consumer of the session's own queue. Other consumers have their subscription's.
pub const SESSION: u32 = 0;

/// Travels by variant number: add variants at the end only.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// Comes with the will. Answered by `Attached` or `Refused`.
    Attach(Attach),
    /// A DISCONNECT.
    Detach {
        expiry_seconds: Option<u32>,
        drops_will: bool,
    },

    /// The user has lost rights, and the connection is about to end for that.
    Revoked,

    /// Comes with a message, and is answered by `Answer`, as are the next two.
    Publish {
        retain: bool,
        remember: Option<PacketId>,
    },
    /// A PUBREL.
    Forget(PacketId),
    Barrier,

    /// Answered by `Subscribed`, and then by a `Reply` once the retained messages are in place.
    Subscribe(Vec<(String, Terms, RetainHandling)>),
    /// The SUBACK has been written, and the retained messages are all in place.
    Fed,
    /// Answered by `Unsubscribed`.
    Unsubscribe(Vec<String>),

    // The rest are for lasting sessions only.
    /// All that an earlier connection had sent from the session's own queue has come again.
    CaughtUp,
    /// Answered by `MaySend`.
    Sending(PacketId, Sent),
    /// A PUBREC. Answered by `MayRelease`.
    Received(PacketId, Option<DeliveryTag>),
    /// The packet id is free again.
    Finished(PacketId, Option<(DeliveryTag, Outcome)>),
    /// In place of `Sending`, with a copy that is to stand for the delivery in the session's own queue.
    Adopt(PacketId, DeliveryTag),
}

/// Travels by variant number: add variants at the end only.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Attached(Box<Attached>),
    Refused(Fault),
    TakenOver,
    Answer(Result<Reason, Fault>),
    Subscribed(Vec<Result<Subscription, Fault>>),
    /// The number of each subscription that there was.
    Unsubscribed(Vec<Option<u32>>),
    MaySend,
    MayRelease(PacketId),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Attach {
    pub client: String,
    pub clean_start: bool,
    pub expiry_seconds: u32,
    /// How many deliveries may be unacknowledged.
    pub window: u16,
    /// Otherwise a refusal closes it, and nothing that it has sent since may take effect.
    pub can_be_refused: bool,
    pub will_delay_seconds: u32,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Attached {
    pub is_resumed: bool,
    pub is_lasting: bool,
    pub subscriptions: Vec<Subscription>,
    /// The client's QoS 2 messages that it has yet to release.
    pub remembered: Vec<PacketId>,
    /// Oldest first. `None` for one that only lacks its PUBCOMP.
    pub flights: Vec<(PacketId, Option<Sent>)>,
}

/// Stored, like the two types that follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    /// From 1, within its session.
    pub number: u32,
    pub filter: String,
    pub terms: Terms,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub qos: Qos,
    pub no_local: bool,
    pub retain_as_published: bool,
    pub identifier: Option<u32>,
}

/// The message behind a packet id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub consumer: u32,
    pub message: MessageId,
    pub qos: Qos,
}

/// Why a message was copied into a session's queue, with the subscription's number. It is stored as
/// the copy's label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CopyFor {
    Retained(u32),
    Adopted(u32),
}

impl From<CopyFor> for Label {
    fn from(copy: CopyFor) -> Self {
        match copy {
            CopyFor::Retained(number) => Self(number.into()),
            CopyFor::Adopted(number) => Self(1 << 32 | u64::from(number)),
        }
    }
}

impl From<Label> for CopyFor {
    fn from(Label(label): Label) -> Self {
        if label >> 32 == 0 { Self::Retained(label as u32) } else { Self::Adopted(label as u32) }
    }
}

impl Call {
    /// Calls in a row become one command, whose message belongs to the first.
    pub fn send(self, message: Option<Message>, effects: &mut Effects) {
        match effects.commands.last_mut() {
            Some(Command::Call { call, .. }) if message.is_none() => {
                service::encode_onto(&self, &mut call.body);
            }
            _ => effects
                .commands
                .push(service::Call::new(ServiceId::MQTT, &self, message).on(CHANNEL)),
        }
    }
}

/// A connection and its service may be on nodes of two releases, so these bytes never change.
#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use serde::de::DeserializeOwned;

    use super::*;

    const TERMS: Terms = Terms {
        qos: Qos::ExactlyOnce,
        no_local: true,
        retain_as_published: false,
        identifier: Some(9),
    };
    const SENT: Sent = Sent { consumer: 3, message: MessageId(4), qos: Qos::AtLeastOnce };

    fn pin<T: Debug + Serialize + DeserializeOwned>(example: T, bytes: &[u8]) {
        assert_eq!(service::encode(&example), bytes, "{example:?}");
        assert_eq!(format!("{:?}", service::decode::<T>(bytes).unwrap()), format!("{example:?}"));
    }

    #[test]
    fn calls_keep_their_bytes() {
        let attach = Attach {
            client: "c".into(),
            clean_start: true,
            expiry_seconds: 2,
            window: 3,
            can_be_refused: false,
            will_delay_seconds: 4,
        };
        let (tag, filters) = (DeliveryTag(5), vec![("f".into(), TERMS, RetainHandling::IfNew)]);
        pin(Call::Attach(attach), &[0, 1, b'c', 1, 2, 3, 0, 4]);
        pin(Call::Detach { expiry_seconds: Some(2), drops_will: false }, &[1, 1, 2, 0]);
        pin(Call::Revoked, &[2]);
        pin(Call::Publish { retain: false, remember: Some(7) }, &[3, 0, 1, 7]);
        pin(Call::Forget(7), &[4, 7]);
        pin(Call::Barrier, &[5]);
        pin(Call::Subscribe(filters), &[6, 1, 1, b'f', 2, 1, 0, 1, 9, 1]);
        pin(Call::Fed, &[7]);
        pin(Call::Unsubscribe(vec!["f".into()]), &[8, 1, 1, b'f']);
        pin(Call::CaughtUp, &[9]);
        pin(Call::Sending(7, SENT), &[10, 7, 3, 4, 1]);
        pin(Call::Received(7, Some(tag)), &[11, 7, 1, 5]);
        pin(Call::Finished(7, Some((tag, Outcome::Reject))), &[12, 7, 1, 5, 2]);
        pin(Call::Adopt(7, tag), &[13, 7, 5]);
        pin([RetainHandling::Always, RetainHandling::IfNew, RetainHandling::Never], &[0, 1, 2]);
    }

    #[test]
    fn notices_keep_their_bytes() {
        let fault = || Reason::NotAuthorized.because("n");
        let attached = Attached {
            is_resumed: true,
            is_lasting: false,
            subscriptions: vec![Subscription { number: 6, filter: "f".into(), terms: TERMS }],
            remembered: vec![8],
            flights: vec![(7, Some(SENT))],
        };
        let bytes = [0, 1, 0, 1, 6, 1, b'f', 2, 1, 0, 1, 9, 1, 8, 1, 7, 1, 3, 4, 1];
        pin(Notice::Attached(attached.into()), &bytes);
        pin(Notice::Refused(fault()), &[1, 10, 1, b'n']);
        pin(Notice::TakenOver, &[2]);
        pin(Notice::Answer(Ok(Reason::NoMatchingSubscribers)), &[3, 0, 1]);
        pin(Notice::Subscribed(vec![Err(fault())]), &[4, 1, 1, 10, 1, b'n']);
        pin(Notice::Unsubscribed(vec![Some(6), None]), &[5, 2, 1, 6, 0]);
        pin(Notice::MaySend, &[6]);
        pin(Notice::MayRelease(7), &[7, 7]);
    }

    #[test]
    fn reasons_keep_their_numbers() {
        let reasons = (0..=u8::MAX).map_while(|number| service::decode::<Reason>(&[number]));
        let codes =
            b"\0\x10\x11\x80\x81\x82\x83\x84\x85\x86\x87\x8B\x8C\x8D\x8E\x8F\x90\x92\x93\x94\
                      \x95\x97\x98\x99\x88\x9F\x9C";
        assert_eq!(Vec::from_iter(reasons.map(|reason| reason as u8)), codes);
    }
}

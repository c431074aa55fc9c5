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
            _ => {
                let call = service::Call {
                    service: ServiceId::MQTT,
                    body: service::encode(&self),
                    message,
                };
                effects.commands.push(Command::Call { channel: CHANNEL, call: Box::new(call) });
            }
        }
    }
}

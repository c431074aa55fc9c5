//! The part of a protocol whose state spans connections, such as MQTT's sessions.

mod desk;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::desk::{Desk, Lookup, Published, QueueDesk, StreamDesk, StreamView};
use crate::survey::GroupSurvey;
use crate::{ChannelId, Command, ConnectionId, Error, Message, Time};

/// Stored: a number never changes its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceId(pub u8);

impl ServiceId {
    /// No service. The engine keeps its index of retained messages in this table.
    pub const RETAINED: Self = Self(0);
    pub const MQTT: Self = Self(1);
    pub const REDIS: Self = Self(2);
    /// No service either: the policies, and the owners of queues.
    pub const POLICIES: Self = Self(3);
    pub const OPENWIRE: Self = Self(4);
    /// Nor this: the prepared branches that an operator has decided.
    pub const VERDICTS: Self = Self(5);
    pub const AMQP_1_0: Self = Self(6);
    /// Nor this: the deliveries that are reserved for a holder.
    pub const RESERVATIONS: Self = Self(7);
    pub const KAFKA: Self = Self(8);
    pub const XMPP: Self = Self(9);
}

/// A service's stored table.
pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// A deterministic state machine that runs on the engine's thread, one for each virtual host.
///
/// A connection reaches it with a [`Call`], in order with its other commands, and hears from it by
/// [`Event::Notice`](crate::Event::Notice). Both are bytes, so that they can cross a network.
pub trait Service: Send {
    fn id(&self) -> ServiceId;

    /// Comes first. Every caller of the previous run is gone.
    fn start(&mut self, entries: Entries, desk: &mut dyn Desk);

    /// An error closes the caller's channel.
    fn handle_call(&mut self, caller: Caller, call: Call, desk: &mut dyn Desk)
    -> Result<(), Error>;

    /// A channel that has called is closed. Not told while the broker is stopping.
    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk);

    /// When to call `handle_time`, which may also be called earlier.
    fn next_alarm(&self) -> Option<Time> {
        None
    }

    fn handle_time(&mut self, _desk: &mut dyn Desk) {}

    /// Those of its clients that keep their places in streams.
    fn survey_groups(&self) -> Vec<GroupSurvey> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Caller {
    pub connection: ConnectionId,
    pub channel: ChannelId,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub service: ServiceId,
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
    pub message: Option<Message>,
}

impl Call {
    #[inline]
    pub fn new(service: ServiceId, asked: &impl Serialize, message: Option<Message>) -> Self {
        Self { service, body: encode(asked), message }
    }

    #[inline]
    pub fn on(self, channel: ChannelId) -> Command {
        Command::Call { channel, call: Box::new(self) }
    }
}

/// What a call asks. In a cluster, a node of a later release may ask what this one does not know.
pub fn decode_call<'a, T: Deserialize<'a>>(body: &'a [u8], protocol: &str) -> Result<T, Error> {
    decode_borrowing(body).ok_or_else(|| unknown_call(protocol))
}

pub fn unknown_call(protocol: &str) -> Error {
    Error::Unsupported { what: "a later node's call to", name: protocol.into() }
}

/// For calls, notices and entries.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a vector grows")
}

pub fn encode_onto(value: &impl Serialize, bytes: &mut Vec<u8>) {
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).expect("a vector grows");
}

/// The values that were encoded one after the other.
pub fn decode_each<T: DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || {
        let value;
        (value, bytes) = postcard::take_from_bytes(bytes).ok()?;
        Some(value)
    })
}

pub fn decode_borrowing<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}

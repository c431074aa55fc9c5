//! What a connection and the service say to each other. These travel between nodes by variant
//! number: add variants at the end only.

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, ServiceId};
use waybill_model::{BindingSpec, ChannelId, Command, Consume, Message};

use crate::codec::identifiers::Destination;

/// Each is answered by one notice, or by an error.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Attach {
        connection_id: String,
        client_id: String,
        nonce: u64,
    },
    /// The client has closed its connection, and will send nothing again.
    Detach,
    /// With a message, which is stored unless it has been before.
    Send {
        producer: Producer,
        sequence: i64,
        is_awaited: bool,
    },
    /// An XA branch has been begun by the command with this id.
    Begun(i32),
    AddTemporary(Temporary),
    RemoveTemporary(Temporary),
    /// From now on the channel is told of temporary destinations, first of those that there are.
    Watch,
    Subscribe(Box<Durable>),
    Unsubscribe {
        queue: String,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Done,
    Attached {
        /// The same for all connections that can join each other's branches.
        resource_manager: u64,
        /// The latest `Begun` of this client before it reconnected.
        last_begun: Option<i32>,
    },
    ClientIdInUse,
    /// No answer. The same client has connected again.
    TakenOver,
    /// No answer either.
    Advisory {
        about: Temporary,
        exists: bool,
    },
}

/// Within its connection. Stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Producer {
    pub session: i64,
    pub value: i64,
    /// Of a composite destination.
    pub part: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Temporary {
    pub is_topic: bool,
    pub name: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Durable {
    pub terms: Terms,
    pub bindings: Vec<BindingSpec>,
    pub consume: Consume,
}

/// To change any of these is to begin a new subscription. Stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub topic: String,
    pub selector: Option<String>,
    pub no_local: bool,
}

impl Call {
    #[inline]
    pub fn on(&self, channel: ChannelId, message: Option<Message>) -> Command {
        service::Call::new(ServiceId::OPENWIRE, self, message).on(channel)
    }
}

impl Temporary {
    pub fn to_destination(&self) -> Destination {
        let code = if self.is_topic { Destination::TEMP_TOPIC } else { Destination::TEMP_QUEUE };
        Destination::new(code, &self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_and_notices_keep_their_bytes() {
        let temporary = || Temporary { is_topic: true, name: "t".into() };
        let terms = Terms { topic: "t".into(), selector: Some("s".into()), no_local: true };
        let durable = Durable { terms, bindings: Vec::new(), consume: Consume::default() };
        let calls = [
            Call::Attach { connection_id: "c".into(), client_id: "d".into(), nonce: 7 },
            Call::Detach,
            Call::Send {
                producer: Producer { session: 1, value: 2, part: 3 },
                sequence: 4,
                is_awaited: true,
            },
            Call::Begun(5),
            Call::AddTemporary(temporary()),
            Call::RemoveTemporary(temporary()),
            Call::Watch,
            Call::Subscribe(durable.into()),
            Call::Unsubscribe { queue: "q".into() },
        ];
        let pinned: [&[u8]; _] = [
            b"\0\x01c\x01d\x07",
            b"\x01",
            b"\x02\x02\x04\x03\x08\x01",
            b"\x03\x0a",
            b"\x04\x01\x01t",
            b"\x05\x01\x01t",
            b"\x06",
            b"\x07\x01t\x01\x01s\x01\0\0\0\0\0\0\0\0\0\0",
            b"\x08\x01q",
        ];
        assert_eq!(calls.map(|call| service::encode(&call)), pinned);

        let notices = [
            Notice::Done,
            Notice::Attached { resource_manager: 7, last_begun: Some(5) },
            Notice::ClientIdInUse,
            Notice::TakenOver,
            Notice::Advisory { about: temporary(), exists: false },
        ];
        let pinned: [&[u8]; _] = [b"\0", b"\x01\x07\x01\x0a", b"\x02", b"\x03", b"\x04\x01\x01t\0"];
        assert_eq!(notices.map(|notice| service::encode(&notice)), pinned);
    }
}

//! What connections and the service say to each other. In a cluster it crosses the network, by
//! variant number and field position: add variants at the end only.

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, ServiceId};
use waybill_model::{ChannelId, Command, ConsumerId, Effects, Message, MessageId, Request};

use crate::fault::{Fault, StreamError};
use crate::site::{Site, Standing};

/// A connection has no other.
pub const CHANNEL: ChannelId = ChannelId(0);

/// Reads a session's or a peer's queue. A session's shared queues follow these two.
pub const OWN: ConsumerId = ConsumerId(0);
pub const INBOX: ConsumerId = ConsumerId(1);

/// How many stanzas a client or a peer may have without having shown that it has them.
pub const WINDOW: u32 = 2000;

/// The same for each shared queue: few enough that consumers share a backlog.
pub const QUEUE_WINDOW: u32 = 100;

#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// Comes first.
    Hello(Domains),
    /// Answered by `Bound`.
    Bind {
        resource: String,
    },
    /// This and the next two come with a stanza. If that [may wait](crate::service::may_wait), `Done` follows.
    Route {
        recipient: Standing,
    },
    /// The stanza is addressed to its queue already.
    Enqueue,
    Refuse(Fault),
    /// The connection has dealt with a stanza by itself.
    Count,
    /// Answered by `Enabled`.
    Enable(Option<Resumption>),
    /// Answered by `Resumed` or `NotResumed`.
    Resume {
        token: String,
        received: u32,
    },
    /// Answered by `Handled`.
    Ask,
    /// The next stanzas of a session that can be resumed. They leave after `MaySend`.
    Sending(Vec<Sent>),
    /// The client has received this many.
    Confirmed(u32),
    /// The consumer's queue has been deleted.
    Cancelled(ConsumerId),
    /// The session is not to be resumed.
    End,
    /// The caller is the way to this domain.
    Carry {
        peer: String,
    },
    /// From the server: the user of this name has been deleted.
    Erase(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Bound(Result<String, Fault>),
    /// With the token, if the session can be resumed.
    Enabled(Option<(String, u32)>),
    Resumed {
        jid: String,
        token: String,
        handled: u32,
        received: u32,
    },
    NotResumed(Fault),
    /// So many stanzas have been dealt with, and all that they caused is durable.
    Handled(u32),
    MaySend,
    /// The address from which that consumer's messages come, until it has none.
    Taking(ConsumerId, Option<String>),
    Done,
    /// Only holds up what follows it.
    Barrier,
    Dismissed(StreamError),
    /// The peer that the caller leads to has answered the iq of this id, by its own connection.
    Answered(String),
    /// Whether the user may read this node. If not, its items may have collected meanwhile.
    MayRead(String, bool),
}

/// Stored field by field, as the next two are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Domains {
    pub own: String,
    pub peers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resumption {
    pub secret: u64,
    pub seconds: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sent {
    pub consumer: ConsumerId,
    pub message: MessageId,
}

impl Call {
    pub fn make(&self, effects: &mut Effects) {
        self.make_with(None, effects);
    }

    pub fn make_with(&self, message: Option<Message>, effects: &mut Effects) {
        effects.commands.push(service::Call::new(ServiceId::XMPP, self, message).on(CHANNEL));
    }
}

/// Ends a user's account, with all that it has. It need not exist.
pub fn erase_account(name: &str) -> service::Call {
    service::Call::new(ServiceId::XMPP, &Call::Erase(name.into()), None)
}

/// A connection's first commands.
pub fn greet(site: &Site, effects: &mut Effects) {
    effects.commands.push(Command::request(CHANNEL, Request::OpenChannel));
    Call::Hello(Domains { own: site.domain.clone(), peers: site.peers.clone() }).make(effects);
}

/// Whether `count` is at most `limit`, where both wrap around (XEP-0198, section 4).
pub fn is_within(count: u32, limit: u32) -> bool {
    limit.wrapping_sub(count) <= u32::MAX / 2
}

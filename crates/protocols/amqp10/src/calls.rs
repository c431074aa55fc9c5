//! What a connection and the service say to each other. These travel between nodes by variant
//! number: add variants at the end only.

use serde::{Deserialize, Serialize};
use waybill_model::service::{self, ServiceId};
use waybill_model::{ChannelId, Command, Consume, Message, MessageId};

use crate::address::Address;

pub type Tag = Vec<u8>;

/// Each but `Forget` and `StartOver` is answered by one notice, or by an error. Each but `Open` is
/// made on a link's channel.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Open {
        container: String,
        claim: Claim,
        nonce: u64,
    },
    Attach(Box<Attach>),
    /// With a message, which is stored together with any tag. After one `in_order` has been refused,
    /// so are all that follow, until `StartOver`.
    Send {
        tag: Option<Tag>,
        needs_route: bool,
        in_order: bool,
    },
    /// Their sender has settled these.
    Forget(Vec<Tag>),
    /// The link is closed, and not just detached.
    Close,
    StartOver,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Done,
    /// With a number that tells this virtual host from any other, for good.
    Opened(u64),
    ContainerInUse,
    Attached(Attached),
    Unroutable,
    /// No answer. Another connection has the container id now.
    Replaced,
    /// No answer either.
    Stolen,
}

/// To a container id.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Claim {
    Shared,
    Sole,
    /// The same, and any connection that has it is closed.
    Replacing,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Attach {
    pub name: String,
    /// How long it can be resumed after it has been detached.
    pub kept_seconds: Option<u32>,
    pub node: Node,
    /// If the broker sends on it. The service names the queue of a subscription.
    pub consume: Option<Consume>,
    /// What the receiver says that it has accepted.
    pub accepted: Vec<MessageId>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    /// The service has no part in it.
    Plain,
    Subscription(Subscription),
    /// A dynamic queue, which the link makes if it brings a lifetime.
    Dynamic(String, Option<Lifetime>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Subscription {
    pub name: String,
    /// The name is not within the container's.
    pub is_global: bool,
    pub is_durable: bool,
    /// `None` for one that must exist, on whatever terms.
    pub terms: Option<Terms>,
}

/// To change any of these is to begin a new subscription. Stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub address: Address,
    pub selector: Option<String>,
    pub no_local: bool,
    pub is_shared: bool,
}

/// Section 3.5.10 and those after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    UntilClose,
    WhileLinks,
    WhileMessages,
    WhileLinksOrMessages,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attached {
    pub terms: Option<Terms>,
    /// Of the deliveries that the broker has accepted, and their sender has not settled.
    pub remembered: Vec<Tag>,
    /// What the broker has sent, and not heard an outcome for.
    pub reserved: Vec<MessageId>,
}

impl Call {
    #[inline]
    pub fn on(&self, channel: ChannelId, message: Option<Message>) -> Command {
        service::Call::new(ServiceId::AMQP_1_0, self, message).on(channel)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_and_notices_keep_their_bytes() {
        let attach = |node| {
            Call::Attach(
                Attach {
                    name: "n".into(),
                    kept_seconds: Some(9),
                    node,
                    consume: None,
                    accepted: vec![MessageId(5)],
                }
                .into(),
            )
        };
        let subscription =
            Subscription { name: "s".into(), is_global: true, is_durable: false, terms: None };
        let calls = [
            Call::Open { container: "c".into(), claim: Claim::Replacing, nonce: 7 },
            attach(Node::Subscription(subscription)),
            attach(Node::Dynamic("q".into(), Some(Lifetime::WhileLinksOrMessages))),
            Call::Send { tag: Some(b"t".into()), needs_route: true, in_order: false },
            Call::Forget(vec![b"t".into()]),
            Call::Close,
            Call::StartOver,
        ];
        let pinned: [&[u8]; _] = [
            b"\0\x01c\x02\x07",
            b"\x01\x01n\x01\x09\x01\x01s\x01\0\0\0\x01\x05",
            b"\x01\x01n\x01\x09\x02\x01q\x01\x03\0\x01\x05",
            b"\x02\x01\x01t\x01\0",
            b"\x03\x01\x01t",
            b"\x04",
            b"\x05",
        ];
        assert_eq!(calls.each_ref().map(service::encode), pinned);

        use Notice::*;
        let attached = super::Attached {
            terms: None,
            remembered: vec![b"t".into()],
            reserved: vec![MessageId(5)],
        };
        let notices =
            [Done, Opened(7), ContainerInUse, Attached(attached), Unroutable, Replaced, Stolen];
        assert_eq!(
            notices.each_ref().map(service::encode).concat(),
            b"\0\x01\x07\x02\x03\0\x01\x01t\x01\x05\x04\x05\x06"
        );
    }
}

//! What a link may ask for beyond the standard, by its desired capabilities. The MQI needs these.

use crate::codec::frames::{Attach, Role};
use crate::codec::{Field, Item, Symbol, Symbols, encoded, write_map};

/// The queue is not made if it is missing.
pub const EXISTING: &str = "waybill:existing";
/// The queue has no other receiver, but for companions. Nor does it take a subscription from one.
pub const EXCLUSIVE: &str = "waybill:exclusive";
/// The receiver may join an exclusive one of its own connection.
pub const COMPANION: &str = "waybill:companion";
/// The receiver asks for single messages. So it keeps no groups, and a delivery's tag begins with
/// the message's `JMS_WaybillId`.
pub const PICKING: &str = "waybill:picking";
/// The answer's properties are a [`Description`].
pub const DESCRIBE: &str = "waybill:describe";
/// The queue is deleted as the link attaches.
pub const DELETE: &str = "waybill:delete";
pub const DELETE_IF_EMPTY: &str = "waybill:delete-if-empty";

const FOR_QUEUES: [&str; 4] = [EXISTING, DESCRIBE, DELETE, DELETE_IF_EMPTY];
const FOR_RECEIVERS: [&str; 3] = [EXCLUSIVE, COMPANION, PICKING];

/// Those of a link that are in force.
#[derive(Default)]
pub(crate) struct Extensions(Vec<&'static str>);

impl Extensions {
    pub fn of(attach: &Attach<'_>, is_to_queue: bool) -> Self {
        let fitting = (FOR_QUEUES.into_iter().filter(|_| is_to_queue))
            .chain(FOR_RECEIVERS.into_iter().filter(|_| attach.role == Role::Receiver));
        Self(fitting.filter(|name| attach.desired_capabilities.has(name)).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    pub fn to_symbols(&self) -> Symbols<'static> {
        Symbols(self.0.clone())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Description {
    pub ready: u64,
    pub consumers: u64,
    pub max_message_bytes: u64,
}

impl Description {
    const KEYS: [&str; 3] = ["waybill:ready", "waybill:consumers", "waybill:max-message-bytes"];

    pub fn read(properties: Item<'_>) -> Option<Self> {
        let [ready, consumers, max_bytes] = Self::KEYS.map(|key| properties.get(key)?.unsigned());
        Some(Self { ready: ready?, consumers: consumers?, max_message_bytes: max_bytes? })
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let entries =
            Self::KEYS.into_iter().zip([self.ready, self.consumers, self.max_message_bytes]);
        encoded(|out| {
            write_map(out, |out| {
                for (key, number) in entries {
                    Symbol(key).write(out);
                    number.write(out);
                }
                Self::KEYS.len()
            })
        })
    }
}

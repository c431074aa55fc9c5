//! What a link may ask for beyond the standard, by its desired capabilities. The MQI needs these.

use waybill_model::QueueOutline;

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
/// The sender reads each outcome before it commits. So a full queue refuses its message at once, and
/// a transaction goes on without one that is refused.
pub const ATTENTIVE: &str = "waybill:attentive";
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
            .chain(FOR_RECEIVERS.into_iter().filter(|_| attach.role == Role::Receiver))
            .chain((attach.role == Role::Sender).then_some(ATTENTIVE));
        Self(fitting.filter(|name| attach.desired_capabilities.has(name)).collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    pub fn to_symbols(&self) -> Symbols<'static> {
        Symbols(self.0.clone())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub queue: QueueOutline,
    pub max_message_bytes: u64,
}

impl Description {
    const NUMBERS: [&str; 6] = [
        "waybill:ready",
        "waybill:in-flight",
        "waybill:consumers",
        "waybill:max-length",
        "waybill:delivery-limit",
        "waybill:max-message-bytes",
    ];
    const DEAD_LETTER_QUEUE: &str = "waybill:dead-letter-queue";

    pub fn read(properties: Item<'_>) -> Option<Self> {
        let [ready, in_flight, consumers, max_length, delivery_limit, max_message_bytes] =
            Self::NUMBERS.map(|key| properties.get(key)?.unsigned());
        let dead_letter_queue = properties.get(Self::DEAD_LETTER_QUEUE);
        let queue = QueueOutline {
            ready: ready?,
            in_flight: in_flight?,
            consumers: consumers?,
            max_length,
            delivery_limit: delivery_limit.and_then(|it| it.try_into().ok()),
            dead_letter_queue: dead_letter_queue.and_then(|it| it.text()).map(String::from),
        };
        Some(Self { queue, max_message_bytes: max_message_bytes? })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let queue = &self.queue;
        let numbers = [
            Some(queue.ready),
            Some(queue.in_flight),
            Some(queue.consumers),
            queue.max_length,
            queue.delivery_limit.map(u64::from),
            Some(self.max_message_bytes),
        ];
        encoded(|out| {
            write_map(out, |out| {
                for (key, number) in Self::NUMBERS.into_iter().zip(numbers) {
                    Symbol(key).write(out);
                    number.write(out);
                }
                Symbol(Self::DEAD_LETTER_QUEUE).write(out);
                queue.dead_letter_queue.as_deref().write(out);
                numbers.len() + 1
            })
        })
    }
}

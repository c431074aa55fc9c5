//! What an address names. `docs/amqp-1-0.md` has the table.

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use waybill_model::arguments::SELECTOR;
use waybill_model::{
    BindingSpec, Destination, Excerpt, IfUnroutable, MAX_NAME_BYTES, Table, is_reserved, jms, topic,
};

use crate::fault::Fault;

/// These begin the names of dynamic nodes. A queue of the first kind goes with its link.
pub const TEMPORARY_QUEUE: &str = "amq.temp.";
pub const SHARED_TEMPORARY_QUEUE: &str = "amq.node.";
pub const TEMPORARY_TOPIC: &str = "temp-topic.";

/// Each message that a link sends gets a copy, however small its transfer is.
const MAX_KEY_BYTES: usize = 512;

/// Stored by variant number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Address {
    Queue(String),
    Exchange { name: String, key: String },
}

impl Address {
    /// `is_topic` decides what a bare name is.
    pub fn parse(text: &str, is_topic: bool) -> Result<Self, Fault> {
        let invalid = |reason| Fault::InvalidAddress(Excerpt::of(text), reason);
        let decode = |part| {
            percent_decode_str(part)
                .decode_utf8()
                .map(String::from)
                .map_err(|_| invalid("it is not UTF-8"))
        };
        let after =
            |prefixes: &[&str]| prefixes.iter().find_map(|prefix| text.strip_prefix(prefix));

        let address = if let Some(name) = after(&["/queues/"]) {
            Self::Queue(decode(name)?)
        } else if let Some(rest) = after(&["/exchanges/", "/exchange/"]) {
            let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
            match (decode(name)?, decode(key)?) {
                (name, key) if name.is_empty() || name == "amq.default" => Self::Queue(key),
                (name, key) => Self::Exchange { name, key },
            }
        } else if let Some(key) = after(&["topic://", "/topic/"]) {
            Self::topic(key)
        } else if text == "/management" {
            return Err(Fault::Unsupported("RabbitMQ's management over AMQP".into()));
        } else {
            match after(&["queue://", "/queue/", "/amq/queue/"]) {
                None if is_topic => Self::topic(text),
                name => Self::Queue(jms::real_queue_name(name.unwrap_or(text)).into()),
            }
        };
        match &address {
            Self::Queue(name) if name.is_empty() => Err(invalid("it names no queue")),
            Self::Queue(name) | Self::Exchange { name, .. } if name.len() > MAX_NAME_BYTES => {
                Err(invalid("a name has at most 255 bytes"))
            }
            Self::Exchange { key, .. } if key.len() > MAX_KEY_BYTES => {
                Err(invalid("a key has at most 512 bytes"))
            }
            _ => Ok(address),
        }
    }

    pub fn topic(key: &str) -> Self {
        Self::Exchange { name: topic::EXCHANGE.into(), key: key.into() }
    }

    /// The plainest text that names it.
    pub fn spelled(&self) -> String {
        let encode = |part| utf8_percent_encode(part, NON_ALPHANUMERIC);
        match self {
            Self::Queue(name) if Self::parse(name, false).is_ok_and(|it| it == *self) => {
                name.clone()
            }
            Self::Queue(name) => format!("/queues/{}", encode(name)),
            Self::Exchange { key, .. } if self.is_topic() => format!("topic://{key}"),
            Self::Exchange { name, key } => format!("/exchanges/{}/{}", encode(name), encode(key)),
        }
    }

    pub fn is_topic(&self) -> bool {
        matches!(self, Self::Exchange { name, .. } if name == topic::EXCHANGE)
    }

    /// No queue of such a name is made by using it.
    pub fn is_reserved(&self) -> bool {
        matches!(self, Self::Queue(name) if is_reserved(name))
    }

    #[inline]
    pub fn exchange_and_key(&self) -> (&str, &str) {
        match self {
            Self::Queue(name) => ("", name),
            Self::Exchange { name, key } => (name, key),
        }
    }

    /// A topic without a subscriber has not failed, but another exchange without a route has.
    #[inline]
    pub fn if_unroutable(&self) -> IfUnroutable {
        match self {
            Self::Queue(_) if self.is_reserved() => IfUnroutable::Fail,
            Self::Queue(_) => IfUnroutable::CreateQueue,
            Self::Exchange { .. } if self.is_topic() => IfUnroutable::Discard,
            Self::Exchange { .. } => IfUnroutable::Return,
        }
    }

    /// Subscribes a queue to an exchange. In a topic, ActiveMQ's `>` stands for all that follows.
    pub fn binding_to(&self, queue: &str, selector: Option<&str>) -> BindingSpec {
        let (exchange, key) = self.exchange_and_key();
        BindingSpec {
            exchange: exchange.into(),
            destination: Destination::Queue(queue.into()),
            key: if self.is_topic() { jms::binding_key(key) } else { key.into() },
            arguments: selector
                .map(|text| Table::from([(SELECTOR, text.into())]))
                .unwrap_or_default(),
        }
    }
}

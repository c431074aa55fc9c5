//! ActiveMQ's destinations, as queues and topics.

use waybill_model::topic::{self, Filter, Syntax};
use waybill_model::{
    Address, IfUnroutable, MAX_NAME_BYTES, QueueSpec, Request, fingerprint, is_reserved, jms,
};

use crate::codec::identifiers::Destination;
use crate::fault::Fault;

/// These begin the real names of temporary destinations.
pub const TEMP_QUEUE_NAME: &str = "amq.jms-reply.";
const TEMP_TOPIC_KEY: &str = "jms-temp-topic.";

/// Where a message is published.
pub struct Target {
    pub exchange: &'static str,
    pub key: String,
    pub if_unroutable: IfUnroutable,
}

/// What a consumer takes from.
#[derive(Debug, PartialEq)]
pub enum Source {
    /// Made on its first use, and bound to its virtual topic if it has one.
    Queue {
        name: String,
        virtual_topic: Option<Filter>,
    },
    TempQueue(String),
    /// By a pattern in the syntax of a binding key.
    Queues(String),
    Topics(Filter),
    /// The news of temporary destinations of this kind.
    Advisory {
        of_topics: bool,
    },
}

impl Source {
    /// What makes a queue, unless it is there.
    pub fn declarations(&self) -> Vec<Request> {
        let Self::Queue { name, virtual_topic } = self else { return Vec::new() };
        let spec = QueueSpec { name: name.clone(), durable: true, ..QueueSpec::default() };
        let binding = virtual_topic.clone().map(|filter| Request::Bind(filter.binding_to(name)));
        [Request::EnsureQueue(spec)].into_iter().chain(binding).collect()
    }
}

impl Destination {
    /// Itself, unless it is a composite: a list with commas, in which each may name its own kind.
    pub(crate) fn parts(&self) -> Result<Vec<Self>, Fault> {
        let prefixes = [
            ("queue://", Self::QUEUE),
            ("topic://", Self::TOPIC),
            ("temp-queue://", Self::TEMP_QUEUE),
            ("temp-topic://", Self::TEMP_TOPIC),
        ];
        let mut parts = Vec::new();
        for name in self.name.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            let qualified = prefixes
                .iter()
                .find_map(|&(it, code)| Some(Self::new(code, name.strip_prefix(it)?)));
            let part = qualified
                .filter(|_| self.name.contains(','))
                .unwrap_or_else(|| Self::new(self.code, name));
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if parts.is_empty() || parts.iter().any(|part| part.name.is_empty()) {
            return Err(self.invalid("it has no name"));
        }
        Ok(parts)
    }

    /// Of a destination that is not composite.
    pub(crate) fn to_target(&self) -> Result<Target, Fault> {
        if jms::has_wildcard(&self.name) {
            return Err(self.invalid("only a consumer can use a wildcard"));
        }
        if matches!(self.code, Self::TOPIC | Self::TEMP_TOPIC) {
            let (exchange, if_unroutable) = (topic::EXCHANGE, IfUnroutable::Discard);
            return Ok(Target { exchange, key: self.real_name(), if_unroutable });
        }
        // No queue of a reserved name is made by sending to it.
        let key = self.queue_name()?;
        let if_unroutable =
            if is_reserved(&key) { IfUnroutable::Fail } else { IfUnroutable::CreateQueue };
        Ok(Target { exchange: "", key, if_unroutable })
    }

    /// Of a destination that is not composite.
    pub(crate) fn to_source(&self) -> Result<Source, Fault> {
        Ok(match (self.code, self.name.strip_prefix(jms::ADVISORY_PREFIX)) {
            (Self::TOPIC, Some("TempQueue")) => Source::Advisory { of_topics: false },
            (Self::TOPIC, Some("TempTopic")) => Source::Advisory { of_topics: true },
            (Self::TOPIC, Some(_)) => {
                return Err(
                    self.invalid("only the advisories of temporary destinations are supported")
                );
            }
            (Self::TOPIC | Self::TEMP_TOPIC, _) => Source::Topics(self.filter(&self.real_name())?),
            (Self::TEMP_QUEUE, _) => Source::TempQueue(self.queue_name()?),
            _ => match jms::virtual_topic(&self.name) {
                Some(topic) => Source::Queue {
                    name: self.queue_name()?,
                    virtual_topic: Some(self.filter(topic)?),
                },
                None if jms::has_wildcard(&self.name) => {
                    Source::Queues(String::from_utf8_lossy(&self.filter(&self.name)?.key).into())
                }
                None => Source::Queue { name: self.queue_name()?, virtual_topic: None },
            },
        })
    }

    pub(crate) fn queue_name(&self) -> Result<String, Fault> {
        let name = Some(self.real_name()).filter(|name| name.len() <= MAX_NAME_BYTES);
        name.ok_or_else(|| self.invalid("a queue's name has at most 255 bytes"))
    }

    /// The advisory topic that tells of this temporary destination.
    pub(crate) fn advisory_topic(&self) -> Self {
        let kind = if self.code == Self::TEMP_TOPIC { "TempTopic" } else { "TempQueue" };
        Self::new(Self::TOPIC, [jms::ADVISORY_PREFIX, kind].concat())
    }

    pub(crate) fn invalid(&self, reason: &'static str) -> Fault {
        Fault::InvalidDestination(self.name.clone(), reason)
    }

    fn real_name(&self) -> String {
        match (self.code, &*self.name) {
            (Self::QUEUE, name) => jms::real_queue_name(name).into(),
            (Self::TEMP_QUEUE, name) => [TEMP_QUEUE_NAME, name].concat(),
            (Self::TEMP_TOPIC, name) => [TEMP_TOPIC_KEY, name].concat(),
            (_, name) => name.into(),
        }
    }

    /// `>` stands for all that follows, and `#` only for itself.
    fn filter(&self, pattern: &str) -> Result<Filter, Fault> {
        let has_hash = pattern.split('.').any(|level| level == "#");
        let syntax = match (has_hash, jms::has_wildcard(pattern)) {
            (false, _) => Syntax::Amqp,
            (true, false) => Syntax::Exact,
            (true, true) => return Err(self.invalid("a level '#' cannot be used with a wildcard")),
        };
        Ok(Filter { syntax, key: jms::binding_key(pattern) })
    }
}

pub fn to_address(destination: &Destination) -> Address {
    match destination.code {
        Destination::QUEUE | Destination::TEMP_QUEUE => Address::Queue(destination.real_name()),
        _ => Address::Topic(destination.real_name()),
    }
}

pub fn of_address(address: &Address) -> Destination {
    let (name, prefix, temporary, lasting) = match address {
        Address::Queue(name) => {
            (name, TEMP_QUEUE_NAME, Destination::TEMP_QUEUE, Destination::QUEUE)
        }
        Address::Topic(key) => (key, TEMP_TOPIC_KEY, Destination::TEMP_TOPIC, Destination::TOPIC),
    };
    match name.strip_prefix(prefix) {
        Some(own_name) => Destination::new(temporary, own_name),
        None => Destination::new(lasting, name),
    }
}

/// Readable, and with a fingerprint that keeps `a.b` and `c` apart from `a` and `b.c`. Stored queues
/// have these names, so the rule never changes.
pub fn durable_queue_name(client_id: &str, subscription: &str) -> String {
    let fingerprint =
        fingerprint(format!("{}:{client_id}{subscription}", client_id.len()).as_bytes());
    let [client_id, subscription] =
        [client_id, subscription].map(|text| &text[..text.floor_char_boundary(100)]);
    format!("amq.jms.{client_id}.{subscription}.{fingerprint:016x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_durable_subscription_is_fixed() {
        assert_eq!(durable_queue_name("till", "prices"), "amq.jms.till.prices.10280b15648681f6");
    }

    #[test]
    fn a_hash_is_no_wildcard() {
        let filter = |name| match Destination::new(Destination::TOPIC, name).to_source() {
            Ok(Source::Topics(filter)) => Some(filter),
            _ => None,
        };
        assert!(filter("a.*.>").unwrap().matches(b"a.b.c.d"));
        assert!(filter("a.#").unwrap().matches(b"a.#") && !filter("a.#").unwrap().matches(b"a.b"));
        assert_eq!(filter("#.>"), None);
    }
}

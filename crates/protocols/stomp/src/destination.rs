//! ActiveMQ's and RabbitMQ's destinations.

use std::borrow::Cow;

use waybill_model::{Address, Excerpt, MAX_KEY_BYTES, MAX_NAME_BYTES, fingerprint, jms, topic};

use crate::fault::Fault;

pub const QUEUE: &str = "/queue/";
pub const TOPIC: &str = "/topic/";
pub const EXCHANGE: &str = "/exchange/";
pub const REPLY_QUEUE: &str = "/reply-queue/";
pub const TEMP_QUEUE: &str = "/temp-queue/";

/// Begins the real name of a temporary queue.
const TEMP_QUEUE_NAME: &str = "amq.stomp-reply.";

#[derive(Debug, PartialEq)]
pub enum Destination<'a> {
    /// Made on its first use.
    Queue(Cow<'a, str>),
    /// Must exist.
    ExistingQueue(Cow<'a, str>),
    /// Somebody's temporary queue, which may have gone.
    ReplyQueue(&'a str),
    /// This connection's own, by the name that it has chosen.
    TempQueue(&'a str),
    TempTopic(&'a str),
    Topic(Cow<'a, str>),
    Exchange {
        name: Cow<'a, str>,
        key: Cow<'a, str>,
    },
}

impl<'a> Destination<'a> {
    #[inline]
    pub fn parse(text: &'a str) -> Result<Self, Fault> {
        let invalid = |reason| Fault::InvalidDestination(Excerpt::of(text), reason);
        let destination = Self::by_prefix(text).ok_or_else(|| {
            invalid(
                "expected /queue/, /topic/, /exchange/, /amq/queue/, /temp-queue/, /temp-topic/ \
                 or /reply-queue/",
            )
        })?;
        let (name, key) = match &destination {
            Self::Queue(name) | Self::ExistingQueue(name) => (&**name, ""),
            Self::ReplyQueue(name) | Self::TempQueue(name) | Self::TempTopic(name) => (*name, ""),
            Self::Topic(key) => (topic::EXCHANGE, &**key),
            Self::Exchange { name, key } => (&**name, &**key),
        };
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(invalid("a name has from 1 to 255 bytes"));
        }
        if key.len() > MAX_KEY_BYTES {
            return Err(invalid("a topic or a routing key has at most 65535 bytes"));
        }
        if text.bytes().any(|byte| matches!(byte, b',' | b'?')) && has_activemq_syntax(text) {
            return Err(invalid("lists of destinations and destination options are not supported"));
        }
        Ok(destination)
    }

    /// `routing` is the value of Artemis's header that says whether a bare name is a topic.
    #[inline]
    pub fn parse_as(text: &'a str, routing: Option<&str>) -> Result<Self, Fault> {
        match (Self::parse(text)?, routing) {
            (Self::Queue(name), Some("MULTICAST")) if name == text => Ok(Self::Topic(name)),
            (any, None)
            | (any @ Self::Topic(_), Some("MULTICAST"))
            | (any @ (Self::Queue(_) | Self::ExistingQueue(_)), Some("ANYCAST")) => Ok(any),
            _ => Err(Fault::InvalidDestination(
                Excerpt::of(text),
                "a destination-type or subscription-type is ANYCAST for a queue, MULTICAST for a topic",
            )),
        }
    }

    #[inline]
    fn by_prefix(text: &'a str) -> Option<Self> {
        let after = |prefix| text.strip_prefix(prefix);
        Some(if let Some(name) = after(QUEUE).or_else(|| after("queue://")) {
            Self::queue(name)
        } else if let Some(key) = after(TOPIC).or_else(|| after("topic://")) {
            Self::Topic(key.into())
        } else if let Some(rest) = after(EXCHANGE) {
            let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
            match with_slashes(name) {
                name if name == topic::EXCHANGE => Self::Topic(with_slashes(key)),
                name => Self::Exchange { name, key: with_slashes(key) },
            }
        } else if let Some(name) = after("/amq/queue/") {
            Self::ExistingQueue(with_slashes(name))
        } else if let Some(name) = after(REPLY_QUEUE).or_else(|| after("/remote-temp-queue/")) {
            Self::ReplyQueue(name)
        } else if let Some(name) = after(TEMP_QUEUE) {
            Self::TempQueue(name)
        } else if let Some(name) = after("/temp-topic/") {
            Self::TempTopic(name)
        } else if let Some(key) = after("/remote-temp-topic/") {
            Self::Topic(key.into())
        } else if text.starts_with('/') {
            return None;
        } else {
            Self::queue(text)
        })
    }

    #[inline]
    fn queue(name: &'a str) -> Self {
        Self::Queue(jms::real_queue_name(name).into())
    }

    /// `None` if other protocols have no way to say it.
    pub fn into_address(self) -> Option<Address> {
        match self {
            Self::Queue(name) | Self::ExistingQueue(name) => Some(Address::Queue(name.into())),
            Self::ReplyQueue(name) => Some(Address::Queue(name.into())),
            Self::Topic(key) => Some(Address::Topic(key.into())),
            Self::TempQueue(_) | Self::TempTopic(_) | Self::Exchange { .. } => None,
        }
    }
}

pub fn of_address(address: &Address) -> String {
    match address {
        Address::Queue(name) if name.starts_with(TEMP_QUEUE_NAME) => format!("{REPLY_QUEUE}{name}"),
        Address::Queue(name) => format!("{QUEUE}{name}"),
        Address::Topic(key) => format!("{TOPIC}{key}"),
    }
}

/// What everybody else calls the temporary queue `name` of the connection with this nonce.
pub fn temp_queue_name(nonce: u64, name: &str) -> String {
    format!("{TEMP_QUEUE_NAME}{nonce:016x}{:016x}", fingerprint(name.as_bytes()))
}

/// Like [`temp_queue_name`].
pub fn temp_topic_key(nonce: u64, name: &str) -> String {
    format!("temp-topic.{nonce:016x}{:016x}", fingerprint(name.as_bytes()))
}

/// RabbitMQ's own forms of destination spell a slash within a name as `%2F`.
#[inline]
fn with_slashes(name: &str) -> Cow<'_, str> {
    if name.contains('%') { name.replace("%2F", "/").into() } else { name.into() }
}

/// Taken as one name, these would quietly make a queue that nobody reads.
#[cold]
fn has_activemq_syntax(text: &str) -> bool {
    [",/queue/", ",/topic/", ",queue://", ",topic://", "?consumer."]
        .iter()
        .any(|mark| text.contains(mark))
}

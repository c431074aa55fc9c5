use waybill_model::{Error, ExchangeKind, ExchangeSpec, Table};

use super::{Arguments, Conflict, first_conflict, requested};

pub struct ExchangeRules {
    /// Never [`ExchangeKind::Delayed`].
    pub routes_as: ExchangeKind,
    pub alternate: Option<String>,
    pub hash_of: HashOf,
}

/// What a consistent-hash exchange goes by.
#[derive(Clone)]
pub enum HashOf {
    RoutingKey,
    Header(String),
    MessageId,
    CorrelationId,
    Timestamp,
}

impl ExchangeRules {
    pub fn read(spec: &ExchangeSpec) -> Result<Self, Error> {
        let mut arguments = Arguments::new(&spec.arguments);
        let routes_as = match spec.kind {
            ExchangeKind::Delayed => delayed_kind(&mut arguments)?,
            kind => kind,
        };
        let hash_of = match routes_as {
            ExchangeKind::ConsistentHash => hash_of(&mut arguments)?,
            _ => HashOf::RoutingKey,
        };
        let rules = Self { routes_as, hash_of, alternate: arguments.name("alternate-exchange")? };
        arguments.refuse_the_rest("exchange argument").map(|()| rules)
    }
}

/// As in RabbitMQ, only the alternate exchange must be repeated.
pub fn exchange_conflict(received: &Table, current: &Table) -> Option<Conflict<'static>> {
    let named = ["x-delayed-type", "hash-header", "hash-property"].into_iter();
    let named = named.filter(|name| requested(received, name).is_some());
    first_conflict(named.chain(["alternate-exchange"]), received, current)
}

fn delayed_kind(arguments: &mut Arguments<'_>) -> Result<ExchangeKind, Error> {
    let kind = arguments.text("x-delayed-type")?.and_then(ExchangeKind::from_name);
    kind.filter(|kind| *kind != ExchangeKind::Delayed).ok_or_else(|| {
        Error::invalid_argument("x-delayed-type", "it must be another existing exchange type")
    })
}

fn hash_of(arguments: &mut Arguments<'_>) -> Result<HashOf, Error> {
    let properties = [
        ("message_id", &HashOf::MessageId),
        ("correlation_id", &HashOf::CorrelationId),
        ("timestamp", &HashOf::Timestamp),
    ];
    match (arguments.name("hash-header")?, arguments.choice("hash-property", &properties)?) {
        (Some(_), Some(_)) => {
            Err(Error::invalid_argument("hash-property", "it cannot be used with hash-header"))
        }
        (Some(header), None) => Ok(HashOf::Header(header)),
        (None, property) => Ok(property.cloned().unwrap_or(HashOf::RoutingKey)),
    }
}

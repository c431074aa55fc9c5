//! The optional arguments of queues, exchanges and consumers.
//!
//! A name that begins with `x-` asks something of the broker, so it is honoured or refused, unless
//! its value is null or false. Any other name is the application's own note, and is kept as it is.

mod consumer;
mod exchange;
mod policy;
mod queue;
pub mod stream;

use std::ops::RangeInclusive;

use waybill_model::{Error, MAX_NAME_BYTES, Quoted, Table, Time, Value};

pub use self::consumer::ConsumerRules;
pub use self::exchange::{ExchangeRules, HashOf, exchange_conflict};
pub use self::policy::{alternate_of, check_definition};
pub use self::queue::{Overflow, QueueRules, paused, queue_conflict};

const MAX_MILLIS: i64 = Time::MAX_WAIT_MILLIS;

/// Advice on where a broker should keep a queue. There is one place for it here, and memory is
/// bounded whatever these say, so each is met as it stands.
const PLACEMENT_HINTS: [&str; 13] = [
    "x-queue-mode",
    "x-queue-version",
    "x-queue-master-locator",
    "x-queue-leader-locator",
    "x-quorum-initial-group-size",
    "x-max-in-memory-length",
    "x-max-in-memory-bytes",
    "x-quorum-target-group-size",
    "x-initial-cluster-size",
    "x-ha-policy",
    "x-cancel-on-ha-failover",
    "x-member-placement-tag",
    "x-consumer-disconnected-timeout",
];

/// Reads arguments by name, and remembers which have been, so that none goes unheeded.
struct Arguments<'a> {
    table: &'a Table,
    read: Vec<&'static str>,
}

impl<'a> Arguments<'a> {
    fn new(table: &'a Table) -> Self {
        Self { table, read: Vec::new() }
    }

    fn value(&mut self, name: &'static str) -> Option<&'a Value> {
        self.read.push(name);
        requested(self.table, name)
    }

    fn parse<T>(
        &mut self,
        name: &'static str,
        expected: std::fmt::Arguments<'_>,
        parse: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.value(name) else { return Ok(None) };
        parse(value).map(Some).ok_or_else(|| {
            Error::invalid_argument(name, format_args!("expected {expected}, got {}", show(value)))
        })
    }

    fn integer(
        &mut self,
        name: &'static str,
        range: RangeInclusive<i64>,
    ) -> Result<Option<i64>, Error> {
        let expected = format_args!("an integer from {} to {}", range.start(), range.end());
        self.parse(name, expected, |value| value.as_integer().filter(|n| range.contains(n)))
    }

    fn count(
        &mut self,
        name: &'static str,
        range: RangeInclusive<i64>,
    ) -> Result<Option<u64>, Error> {
        Ok(self.integer(name, range)?.map(i64::unsigned_abs))
    }

    fn flag(&mut self, name: &'static str) -> Result<bool, Error> {
        let is_true = |value: &Value| (*value == Value::Bool(true)).then_some(());
        Ok(self.parse(name, format_args!("a boolean"), is_true)?.is_some())
    }

    fn text(&mut self, name: &'static str) -> Result<Option<&'a str>, Error> {
        self.parse(name, format_args!("a string"), as_text)
    }

    /// The name of an exchange or a header, or a routing key.
    fn name(&mut self, name: &'static str) -> Result<Option<String>, Error> {
        let short =
            |value| as_text(value).filter(|text| text.len() <= MAX_NAME_BYTES).map(str::to_owned);
        self.parse(name, format_args!("a string of at most {MAX_NAME_BYTES} bytes"), short)
    }

    fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Error> {
        let names = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
        self.parse(name, format_args!("one of {names}"), |value| {
            choices.iter().find(|choice| Some(choice.0) == as_text(value)).map(|choice| choice.1)
        })
    }

    /// Refuses `name` unless `other` is there to give it a meaning.
    fn require(&self, name: &str, other: &str) -> Result<(), Error> {
        match (requested(self.table, name), requested(self.table, other)) {
            (Some(_), None) => Err(Error::invalid_argument(name, format_args!("it needs {other}"))),
            _ => Ok(()),
        }
    }

    fn refuse_the_rest(self, what: &'static str) -> Result<(), Error> {
        match requested_names(self.table).find(|name| is_request(name) && !self.read.contains(name))
        {
            Some(name) => Err(Error::Unsupported { what, name: name.into() }),
            None => Ok(()),
        }
    }
}

/// An argument in which two declarations contradict each other, and its two values.
pub struct Conflict<'a> {
    pub name: &'a str,
    pub received: String,
    pub current: String,
}

fn first_conflict<'a>(
    names: impl IntoIterator<Item = &'a str>,
    received: &Table,
    current: &Table,
) -> Option<Conflict<'a>> {
    names.into_iter().find_map(|name| {
        let (received, current) = (requested(received, name), requested(current, name));
        let is_same = match (received, current) {
            (Some(received), Some(current)) => received.means_the_same_as(current),
            _ => received == current,
        };
        let show = |value: Option<&Value>| value.map_or_else(|| "none".to_owned(), show);
        (!is_same).then(|| Conflict { name, received: show(received), current: show(current) })
    })
}

fn is_request(name: &str) -> bool {
    name.starts_with("x-") && !PLACEMENT_HINTS.contains(&name)
}

fn requested<'a>(table: &'a Table, name: &str) -> Option<&'a Value> {
    table.get(name).filter(|value| asks_for_something(value))
}

fn requested_names(table: &Table) -> impl Iterator<Item = &str> {
    table.iter().filter(|(_, value)| asks_for_something(value)).map(|(name, _)| name)
}

fn asks_for_something(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
}

fn as_text(value: &Value) -> Option<&str> {
    str::from_utf8(value.as_bytes()?).ok()
}

fn show(value: &Value) -> String {
    match (as_text(value), value.as_integer(), value.as_number()) {
        (Some(text), ..) => Quoted(&text[..text.floor_char_boundary(64)]).to_string(),
        (_, Some(number), _) => number.to_string(),
        (_, _, Some(number)) => format!("{number:?}"),
        _ if *value == Value::Bool(true) => "true".to_owned(),
        _ => "a value of another type".to_owned(),
    }
}

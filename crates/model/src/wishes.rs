//! The headers by which a publisher asks something of the broker, in any protocol that has headers.

use crate::{DuplicateId, Envelope, Error, GroupId, Table, Time, Value};

const DELAY: &[u8] = b"x-delay";
const SCHEDULED_DELAY: &[u8] = b"AMQ_SCHEDULED_DELAY";

/// A header's value, still in its protocol's encoding.
pub trait HeaderValue: Copy {
    /// If it is a string.
    fn string(&self) -> Option<&[u8]>;

    fn to_value(self) -> Option<Value>;
}

/// For the protocols whose headers are all text.
impl HeaderValue for &[u8] {
    fn string(&self) -> Option<&[u8]> {
        Some(self)
    }

    fn to_value(self) -> Option<Value> {
        Some(Value::from_bytes(self))
    }
}

impl HeaderValue for &Value {
    fn string(&self) -> Option<&[u8]> {
        self.as_bytes()
    }

    fn to_value(self) -> Option<Value> {
        Some(self.clone())
    }
}

impl Envelope {
    /// Those that [`Self::heed`] takes for a duplicate id.
    pub const DUPLICATE_ID_HEADERS: [&str; 3] =
        ["x-dedup-id", "_AMQ_DUPL_ID", "x-deduplication-header"];

    /// Takes in what a header asks for, if anything. `arrived` must have been set.
    #[inline]
    pub fn heed(&mut self, name: &[u8], value: impl HeaderValue) -> Result<(), Error> {
        let must_be = |expected: &str| {
            let reason = format_args!("this header must be {expected}");
            Error::invalid_argument(&String::from_utf8_lossy(name), reason)
        };
        match name {
            b"x-group-id" | b"JMSXGroupID" => {
                let group = key(value, GroupId::of);
                self.group = Some(group.ok_or_else(|| must_be("a string or an integer"))?);
            }
            b"x-dedup-id" | b"_AMQ_DUPL_ID" | b"x-deduplication-header" => {
                let id = key(value, DuplicateId::of).filter(|_| value.string() != Some(b""));
                let id = id.ok_or_else(|| must_be("an integer, or a string that is not empty"))?;
                self.duplicate_id = Some(id);
            }
            DELAY | SCHEDULED_DELAY => {
                let due = end_of_delay(value, self.arrived)
                    .ok_or_else(|| must_be("a whole number of milliseconds, up to 100 years"))?;
                self.due = self.due.max(due);
            }
            b"x-opt-delivery-time" | b"AMQ_SCHEDULED_TIME" => {
                let at = whole_number(value)
                    .ok_or_else(|| must_be("a timestamp, or milliseconds since 1970"))?;
                let millis = at.saturating_sub_unsigned(self.arrived.0);
                let due = (millis > 0).then(|| self.arrived.plus_millis(millis as u64));
                self.due = self.due.max(due);
            }
            b"AMQ_SCHEDULED_CRON"
            | b"AMQ_SCHEDULED_PERIOD"
            | b"AMQ_SCHEDULED_REPEAT"
            | b"AMQ_SCHEDULER_ACTION"
                if value.string() != Some(b"") && whole_number(value) != Some(0) =>
            {
                let name = String::from_utf8_lossy(name).into();
                return Err(Error::Unsupported { what: "the header", name });
            }
            _ => {}
        }
        Ok(())
    }

    /// When a message with these headers is due, if their delay begins again `now`.
    pub fn due_again(headers: &Table, now: Time) -> Option<Time> {
        let delays =
            headers.iter().filter(|(name, _)| matches!(name.as_bytes(), DELAY | SCHEDULED_DELAY));
        delays.filter_map(|(_, value)| end_of_delay(value, now)?).max()
    }

    /// Call after `heed`. As in RabbitMQ, the time to live begins when the delay ends.
    #[inline]
    pub fn expire_after(&mut self, millis: u64) {
        self.expires = Some(self.due.unwrap_or(self.arrived).plus_millis(millis));
    }
}

/// `None` if the value does not fit, and `Some(None)` if it asks for no delay.
#[inline]
fn end_of_delay(value: impl HeaderValue, start: Time) -> Option<Option<Time>> {
    let millis = whole_number(value).filter(|millis| *millis <= Time::MAX_WAIT_MILLIS)?;
    // The clock drops fractions of a millisecond, and a delay must not be short.
    Some((millis > 0).then(|| start.plus_millis(millis as u64 + 1)))
}

/// An integer is the same key as its digits.
#[inline]
fn key<T>(value: impl HeaderValue, of: fn(&[u8]) -> T) -> Option<T> {
    let of_digits = || Some(of(value.to_value()?.as_integer()?.to_string().as_bytes()));
    value.string().map(of).or_else(of_digits)
}

/// JavaScript has only floats, and some frameworks send every header as a string.
fn whole_number(value: impl HeaderValue) -> Option<i64> {
    match value.to_value()? {
        Value::Text(digits) => digits.parse().ok(),
        Value::Timestamp(millis) => Some(millis),
        value => value
            .as_integer()
            .or_else(|| Some(value.as_number().filter(|n| n.is_finite())?.ceil() as i64)),
    }
}

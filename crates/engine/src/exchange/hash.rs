//! Consistent hashing by rendezvous: every destination draws a lot for the key, and the best wins.
//! That needs no ring, and depends on nothing but the names and the weights.

use std::collections::BTreeMap;

use waybill_model::{Error, GroupId, Value};

use super::{Link, Routed};
use crate::arguments::HashOf;

const MAX_WEIGHT: u32 = 1_000_000;

pub struct Share {
    name_hash: u64,
    weight: f64,
}

impl Share {
    pub fn read(binding_key: &[u8], name: &str) -> Result<Self, Error> {
        let weight = str::from_utf8(binding_key).ok().and_then(|text| text.parse::<u32>().ok());
        let weight =
            weight.filter(|weight| (1..=MAX_WEIGHT).contains(weight)).ok_or_else(|| {
                let reason =
                    format_args!("the binding key must be a weight from 1 to {MAX_WEIGHT}");
                Error::invalid_argument("routing_key", reason)
            })?;
        Ok(Self { name_hash: hash(name.as_bytes()), weight: weight.into() })
    }

    /// Exponentially distributed, so the lowest falls to each in proportion to its weight.
    fn lot(&self, key_hash: u64) -> f64 {
        let both = u128::from(self.name_hash) << 64 | u128::from(key_hash);
        let uniform = ((hash(&both.to_le_bytes()) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
        -uniform.ln() / self.weight
    }
}

pub fn choose<'a>(
    of: &HashOf,
    message: &Routed<'_>,
    shares: &'a BTreeMap<Link, Share>,
) -> Option<&'a Link> {
    let key_hash = key_hash(of, message).unwrap_or(0);
    let lots = shares.iter().map(|(link, share)| (share.lot(key_hash), link));
    lots.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, link)| link)
}

fn key_hash(of: &HashOf, message: &Routed<'_>) -> Option<u64> {
    let text = |text: &Option<String>| text.as_ref().map(|text| hash(text.as_bytes()));
    match of {
        HashOf::RoutingKey => message.keys().next().map(hash),
        HashOf::MessageId => text(&message.view()?.properties.message_id),
        HashOf::CorrelationId => text(&message.view()?.properties.correlation_id),
        HashOf::Timestamp => Some(hash(&message.view()?.properties.timestamp?.to_le_bytes())),
        HashOf::Header(name) => message.view()?.headers.get(name).map(hash_value),
    }
}

fn hash_value(value: &Value) -> u64 {
    match (value, value.as_bytes(), value.as_integer(), value.as_number()) {
        (_, Some(bytes), ..) => hash(bytes),
        (&Value::Timestamp(number), ..) | (_, _, Some(number), _) => hash(&number.to_le_bytes()),
        (.., Some(number)) => hash(&number.to_le_bytes()),
        (Value::Bool(flag), ..) => u64::from(*flag),
        (Value::List(values), ..) => {
            values.iter().fold(0, |sum, v| sum.rotate_left(5) ^ hash_value(v))
        }
        (Value::Table(table), ..) => {
            table.iter().fold(0, |sum, (_, v)| sum.wrapping_add(hash_value(v)))
        }
        _ => 0,
    }
}

/// The hash of group names, which is fixed for good.
fn hash(bytes: &[u8]) -> u64 {
    GroupId::of(bytes).0
}

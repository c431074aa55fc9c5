//! A relayed client's rights. Their patterns are costly to compile and to keep, and a fleet has few
//! different ones, so the leader does that once for each.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use waybill_model::Rights;
use waybill_model::service::{decode, encode};

use crate::cluster::lock;

const MAX_KNOWN: usize = 256;

static KNOWN: LazyLock<Mutex<HashMap<Vec<u8>, Rights>>> = LazyLock::new(Mutex::default);

pub fn serialize<S: Serializer>(rights: &Rights, serializer: S) -> Result<S::Ok, S::Error> {
    encode(rights).serialize(serializer)
}

pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Rights, D::Error> {
    let bytes = Vec::<u8>::deserialize(deserializer)?;
    if let Some(known) = lock(&KNOWN).get(&bytes) {
        return Ok(known.clone());
    }
    let rights: Rights = decode(&bytes).ok_or_else(|| D::Error::custom("malformed rights"))?;
    let mut known = lock(&KNOWN);
    if known.len() == MAX_KNOWN {
        known.clear();
    }
    known.insert(bytes, rights.clone());
    Ok(rights)
}

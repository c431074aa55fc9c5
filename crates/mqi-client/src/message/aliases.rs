//! Stand-ins for the ids and reply addresses of other protocols that do not fit a descriptor.
//!
//! A stand-in is a digest, so every process derives the same one. Only a process that has seen the
//! original can turn it back, and it remembers the latest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ring::digest::{SHA256, digest};
use waybill_amqp10::Address;

use super::ids::{Id, Kind, hex, id_of_hex};
use crate::abi::*;
use crate::reason::Result;

const MAX_BYTES: usize = 32 << 20;
const ENTRY_BYTES: usize = 128;
const NAME_PREFIX: &str = "WAYBILL.";

static ALIASES: Mutex<Aliases> = Mutex::new(Aliases::new());

struct Aliases {
    originals: BTreeMap<Id, (String, u64)>,
    /// Each sighting, oldest first, with its serial number.
    sightings: VecDeque<(Id, u64)>,
    size_bytes: usize,
}

fn aliases() -> MutexGuard<'static, Aliases> {
    ALIASES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn digest_of(original: &str) -> Id {
    Kind::Alias.id(digest(&SHA256, original.as_bytes()).as_ref())
}

pub fn remember(alias: Id, original: &str) -> Id {
    aliases().add(alias, original, MAX_BYTES);
    alias
}

pub fn original_of(alias: &Id) -> Option<String> {
    aliases().originals.get(alias).map(|entry| entry.0.clone())
}

/// A queue's own name if that fits a field.
pub fn name_of_address(address: &Address) -> [u8; 48] {
    match address {
        Address::Queue(name) if trimmed(&padded::<48>(name)) == name.as_bytes() => padded(name),
        _ => {
            let original = address.spelled();
            let alias = remember(digest_of(&original), &original);
            padded([NAME_PREFIX, &hex(&alias[Kind::BYTES..])].concat())
        }
    }
}

pub fn address_of_name(name: &str) -> Result<Address> {
    let alias = name
        .strip_prefix(NAME_PREFIX)
        .and_then(|digits| id_of_hex(&[&hex(&Kind::Alias.tag()), digits].concat()));
    let Some(alias) = alias else { return Ok(Address::Queue(name.into())) };
    let address = original_of(&alias).and_then(|original| Address::parse(&original, false).ok());
    address.ok_or_else(|| {
        reason!(
            MQRC_UNKNOWN_OBJECT_NAME,
            "{name} stands for an address that this process does not know"
        )
    })
}

impl Aliases {
    const fn new() -> Self {
        Self { originals: BTreeMap::new(), sightings: VecDeque::new(), size_bytes: 0 }
    }

    fn add(&mut self, alias: Id, original: &str, max_bytes: usize) {
        let serial = self.sightings.back().map_or(0, |last| last.1 + 1);
        self.sightings.push_back((alias, serial));
        self.size_bytes += ENTRY_BYTES + original.len();
        self.size_bytes -=
            self.originals.insert(alias, (original.into(), serial)).map_or(0, |it| it.0.len());

        while self.size_bytes > max_bytes
            && let Some((oldest, serial)) = self.sightings.pop_front()
        {
            let unseen_since = self.originals.extract_if(oldest..=oldest, |_, it| it.1 == serial);
            self.size_bytes -= ENTRY_BYTES + unseen_since.map(|(_, it)| it.0.len()).sum::<usize>();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_one_seen_longest_ago_is_forgotten() {
        let mut aliases = Aliases::new();
        for original in ["a", "b", "a", "c", "a", "d"] {
            aliases.add(digest_of(original), original, 3 * (ENTRY_BYTES + 1));
        }

        let is_known = |original| aliases.originals.contains_key(&digest_of(original));
        assert_eq!(["a", "b", "c", "d"].map(is_known), [true, false, true, true]);
        assert_eq!(aliases.size_bytes, 3 * (ENTRY_BYTES + 1));
    }
}

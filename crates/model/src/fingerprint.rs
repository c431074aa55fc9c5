//! Group ids and duplicate ids, reduced to a fixed size. Both are stored, so the hash never changes.

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher13;

fn hash(name: &[u8]) -> u128 {
    SipHasher13::new().hash(name).as_u128()
}

/// For a name that only has to be recognised again.
pub fn fingerprint(name: &[u8]) -> u64 {
    hash(name) as u64
}

/// Two groups that collide are kept in order together, which breaks no promise of order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupId(pub u64);

impl GroupId {
    pub fn of(name: &[u8]) -> Self {
        Self(fingerprint(name))
    }
}

/// Wide enough that a collision, which would drop a message, does not happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DuplicateId(#[serde(with = "postcard::fixint::le")] pub u128);

impl DuplicateId {
    pub fn of(name: &[u8]) -> Self {
        Self(hash(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_fixed() {
        assert_eq!(DuplicateId::of(b"transfer-1").0, 0xc5e7a6cde29e1675a8b184e65d203fb);
        assert_eq!(GroupId::of(b"transfer-1").0, 0x5a8b184e65d203fb);
    }
}

//! The service's table, in postcard's encoding. Add variants at the end only, and no fields.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use waybill_model::{DuplicateId, Time, service};

use crate::calls::{Producer, Terms};

#[derive(Serialize, Deserialize)]
pub enum Key {
    /// By the name of its queue. The value is a [`Subscription`].
    Durable(String),
    /// The value is a [`Sent`].
    Sent(SenderId, Producer),
    /// The value is a [`Begun`].
    Begun(SenderId),
}

/// A client's connection, through all its failovers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SenderId(DuplicateId);

#[derive(Serialize, Deserialize)]
pub struct Subscription {
    pub user: String,
    pub terms: Terms,
}

/// Which of a producer's latest messages are stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sent {
    pub at: Time,
    /// The first and the last sequence number of each, the oldest first.
    pub runs: SmallVec<[(i64, i64); 1]>,
}

#[derive(Serialize, Deserialize)]
pub struct Begun {
    pub at: Time,
    pub command: i32,
}

impl Key {
    pub fn encode(&self) -> Vec<u8> {
        service::encode(self)
    }
}

impl SenderId {
    /// No user can speak for another's connection.
    pub fn of(user: &str, connection_id: &str) -> Self {
        Self(DuplicateId::of(format!("{}:{user}{connection_id}", user.len()).as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_keeps_its_bytes() {
        let hex =
            |bytes: Vec<u8>| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        let (sender, producer) =
            (SenderId::of("ann", "ID:1"), Producer { session: 1, value: 2, part: 3 });
        let terms = Terms { topic: "t".into(), selector: None, no_local: true };
        let entries = [
            Key::Durable("q".into()).encode(),
            service::encode(&Subscription { user: "u".into(), terms }),
            Key::Sent(sender, producer).encode(),
            service::encode(&Sent { at: Time(7), runs: [(1, 4)].into() }),
            Key::Begun(sender).encode(),
            service::encode(&Begun { at: Time(7), command: 5 }),
        ];
        assert_eq!(
            entries.map(hex),
            [
                "000171",
                "017501740001",
                "0101a741e68b3e856f4e437e38de0bef81020403",
                "07010208",
                "0201a741e68b3e856f4e437e38de0bef81",
                "070a"
            ]
        );
    }
}

//! What a connection asks of the service. Every channel and pattern in it is spelled with dots.
//!
//! A call with a message is a publish, and has no body. Unless a [`Call`] says otherwise, the
//! answer is one notice with the client's reply, already encoded. An empty notice answers nothing:
//! it announces a dismissal. If another follows, that is the cause.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use waybill_model::ConnectionId;

use crate::codec::Version;
use crate::commands::Verb;

/// A long list goes to the service in slices, so that it holds up no other client.
const MAX_SLICE_KEYS: usize = 512;
const MAX_SLICE_BYTES: usize = 64 << 10;

/// Travels by variant number: add variants at the end only.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// Comes first. No answer.
    Join {
        peer: SocketAddr,
        local: SocketAddr,
        profile: Profile,
    },
    /// No answer.
    Describe(Detail),
    /// The client has sent this command. No answer.
    Note(Verb),
    /// Answered by [`Changed`].
    Subscribe {
        kind: Kind,
        keys: Vec<Vec<u8>>,
    },
    /// Answered by [`Changed`].
    Unsubscribe {
        kind: Kind,
        keys: Vec<Vec<u8>>,
    },
    /// Answered by a `Vec<u64>`: how many would receive a message to each.
    CountReceivers(Vec<Destination>),
    Channels {
        kind: Kind,
        pattern: Option<Vec<u8>>,
    },
    CountSubscribers {
        kind: Kind,
        keys: Vec<Vec<u8>>,
    },
    CountPatterns,
    Info {
        sections: Vec<Vec<u8>>,
    },
    ListClients(Selection),
    KillClients {
        selection: Selection,
        is_old_form: bool,
    },
}

/// It comes as a fence in the subscriber's queue, so that the change takes effect between the same
/// two messages for the connection as it did for the engine. If there is no room, it is a notice.
#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    /// How many of the keys, from the first.
    pub done: usize,
    /// The error reply's text for the next one.
    pub refusal: Option<String>,
}

/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Channel,
    Pattern,
    Shard,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub key: Vec<u8>,
    pub is_sharded: bool,
}

/// The first keys, as many as one call may have.
pub fn slice<'a>(keys: impl Iterator<Item = &'a [u8]>) -> impl Iterator<Item = &'a [u8]> {
    let mut size_bytes = 0;
    keys.take(MAX_SLICE_KEYS).take_while(move |key| {
        let has_room = size_bytes < MAX_SLICE_BYTES;
        size_bytes += key.len();
        has_room
    })
}

/// Redis counts its clients from 1.
pub fn client_id(connection: ConnectionId) -> u64 {
    connection.0 + 1
}

/// What a client has said about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub version: Version,
    pub database: u8,
    pub name: String,
    pub library: String,
    pub library_version: String,
}

/// One field of a profile. It travels alone, so that a short command makes a short call.
///
/// Travels by variant number: add variants at the end only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Detail {
    Version(Version),
    Database(u8),
    Name(String),
    Library(String),
    LibraryVersion(String),
}

impl Profile {
    pub fn set(&mut self, detail: Detail) {
        match detail {
            Detail::Version(version) => self.version = version,
            Detail::Database(database) => self.database = database,
            Detail::Name(name) => self.name = name,
            Detail::Library(library) => self.library = library,
            Detail::LibraryVersion(version) => self.library_version = version,
        }
    }
}

/// The connections that meet every condition.
pub type Selection = Vec<Condition>;

/// Travels by variant number: add variants at the end only.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Condition {
    /// Sorted.
    IdAmong(Vec<u64>),
    NotCaller,
    Type(ClientType),
    User(String),
    Peer(String),
    Local(String),
    AgeAtLeast {
        seconds: u64,
    },
}

/// Travels by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ClientType {
    Normal,
    Subscriber,
    /// There never is one.
    Replication,
}

/// A connection and its service may be on nodes of two releases, so these bytes never change.
#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use serde::de::DeserializeOwned;
    use waybill_model::service;

    use super::*;
    use crate::commands::COMMANDS;

    fn pin<T: Debug + Serialize + DeserializeOwned>(example: T, bytes: &[u8]) {
        assert_eq!(service::encode(&example), bytes, "{example:?}");
        assert_eq!(format!("{:?}", service::decode::<T>(bytes).unwrap()), format!("{example:?}"));
    }

    #[test]
    fn calls_keep_their_bytes() {
        let (kind, keys) = (Kind::Shard, || vec![vec![9]]);
        let (peer, local) = (([192, 0, 2, 1], 5).into(), ([192, 0, 2, 2], 6).into());
        let (name, library, library_version) = ("n".into(), "l".into(), "v".into());
        let profile =
            Profile { version: Version::Resp3, database: 7, name, library, library_version };
        let bytes = [0, 0, 192, 0, 2, 1, 5, 0, 192, 0, 2, 2, 6, 1, 7, 1, b'n', 1, b'l', 1, b'v'];
        pin(Call::Join { peer, local, profile }, &bytes);
        pin(Call::Describe(Detail::Database(7)), &[1, 1, 7]);
        pin(Call::Note(Verb::Subscribe), &[2, 3]);
        pin(Call::Subscribe { kind, keys: keys() }, &[3, 2, 1, 1, 9]);
        pin(Call::Unsubscribe { kind, keys: keys() }, &[4, 2, 1, 1, 9]);
        pin(
            Call::CountReceivers(vec![Destination { key: vec![9], is_sharded: true }]),
            &[5, 1, 1, 9, 1],
        );
        pin(Call::Channels { kind, pattern: Some(vec![9]) }, &[6, 2, 1, 1, 9]);
        pin(Call::CountSubscribers { kind, keys: keys() }, &[7, 2, 1, 1, 9]);
        pin(Call::CountPatterns, &[8]);
        pin(Call::Info { sections: keys() }, &[9, 1, 1, 9]);
        pin(Call::ListClients(vec![Condition::IdAmong(vec![4])]), &[10, 1, 0, 1, 4]);
        pin(
            Call::KillClients { selection: vec![Condition::NotCaller], is_old_form: false },
            &[11, 1, 1, 0],
        );
        pin(Changed { done: 3, refusal: Some("r".into()) }, &[3, 1, 1, b'r']);
    }

    #[test]
    fn their_parts_keep_their_bytes() {
        pin(Kind::ALL, &[0, 1, 2]);
        pin([ClientType::Normal, ClientType::Subscriber, ClientType::Replication], &[0, 1, 2]);
        pin(Detail::Version(Version::Resp2), &[0, 0]);
        let texts = [Detail::Name, Detail::Library, Detail::LibraryVersion];
        pin(texts.map(|detail| detail(String::new())), &[2, 0, 3, 0, 4, 0]);
        pin(Condition::Type(ClientType::Subscriber), &[2, 1]);
        let texts = [Condition::User, Condition::Peer, Condition::Local];
        pin(texts.map(|condition| condition(String::new())), &[3, 0, 4, 0, 5, 0]);
        pin(Condition::AgeAtLeast { seconds: 8 }, &[6, 8]);
    }

    #[test]
    fn verbs_keep_their_numbers() {
        let names = "publish spublish ping subscribe psubscribe ssubscribe unsubscribe punsubscribe \
            sunsubscribe multi exec discard hello auth echo select quit reset info flushdb flushall \
            pubsub channels numsub numpat shardchannels shardnumsub help \
            client id info list kill setname getname setinfo help \
            command count info docs list getkeys getkeysandflags help";
        let own_names = COMMANDS.iter().map(|spec| spec.own_name());
        assert_eq!(Vec::from_iter(own_names).join(" "), names);
    }
}

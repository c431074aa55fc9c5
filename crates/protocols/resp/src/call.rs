//! What a connection asks of the service. Every channel and pattern in it is spelled with dots.
//!
//! A call with a message is a publish, and has no body. Unless an [`Ask`] says otherwise, the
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
pub enum Ask {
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

//! The structures that name things.

use std::sync::Arc;

use super::cache::{Cacheable, Entry, Named};
use super::structure::{one_of, structures};
use super::{Cached, Code, Text};

structures! {
    /// A queue, a topic, a temporary queue or a temporary topic, by its code.
    #[derive(Clone, Eq, Hash)]
    Destination = 100..=103 {
        code: Code,
        name: String,
    }

    MessageId<'a> = 110 {
        /// What the application sees instead of the next two.
        text since 10: Text<'a>,
        producer: Cached<ProducerId>,
        producer_sequence: i64,
        broker_sequence: i64,
    }

    #[derive(Eq, Hash)]
    LocalTransactionId = 111 {
        value: i64,
        connection: Cached<ConnectionId>,
    }

    #[derive(Clone, Eq, Hash)]
    Xid = 112 {
        format: i32,
        global: Vec<u8>,
        branch: Vec<u8>,
    }

    #[derive(Clone, Eq, Hash)]
    ConnectionId = 120 {
        value: String,
    }

    #[derive(Clone, Eq, Hash)]
    SessionId = 121 {
        connection: String,
        value: i64,
    }

    #[derive(Clone, Eq, Hash)]
    ConsumerId = 122 {
        connection: String,
        session: i64,
        value: i64,
    }

    #[derive(Clone, Eq, Hash)]
    ProducerId = 123 {
        connection: String,
        value: i64,
        session: i64,
    }

    #[derive(Eq, Hash)]
    BrokerId = 124 {
        value: String,
    }
}

one_of! {
    #[derive(Eq, Hash)]
    TransactionId {
        Local(LocalTransactionId),
        Xa(Xid),
    }
}

one_of! {
    #[derive(Eq, Hash)]
    ObjectId {
        Connection(ConnectionId),
        Session(SessionId),
        Consumer(ConsumerId),
        Producer(ProducerId),
    }
}

/// For those that have one name, in this field.
macro_rules! cacheable {
    ($($id:ident.$name:ident),*) => {$(
        impl Cacheable for $id {}

        impl Named for $id {
            fn name_bytes(&self) -> usize {
                self.$name.len()
            }
        }
    )*};
}

cacheable!(
    Destination.name,
    ConnectionId.value,
    SessionId.connection,
    ConsumerId.connection,
    ProducerId.connection,
    BrokerId.value
);

impl Cacheable for TransactionId {}

impl Named for TransactionId {
    fn name_bytes(&self) -> usize {
        match self {
            // It keeps the connection's id in memory, even once that has lost its own entry.
            Self::Local(id) => id.connection.as_ref().map_or(0, |it| it.name_bytes()),
            Self::Xa(xid) => xid.global.len() + xid.branch.len(),
        }
    }
}

impl Named for ObjectId {
    fn name_bytes(&self) -> usize {
        match self {
            Self::Connection(id) => id.name_bytes(),
            Self::Session(id) => id.name_bytes(),
            Self::Consumer(id) => id.name_bytes(),
            Self::Producer(id) => id.name_bytes(),
        }
    }
}

/// It shares its entries with the fields that take only one kind of id.
impl Cacheable for ObjectId {
    fn to_entry(this: &Arc<Self>) -> Entry {
        match &**this {
            Self::Connection(id) => Arc::new(id.clone()),
            Self::Session(id) => Arc::new(id.clone()),
            Self::Consumer(id) => Arc::new(id.clone()),
            Self::Producer(id) => Arc::new(id.clone()),
        }
    }

    fn of_entry(entry: &Entry) -> Option<Arc<Self>> {
        let id = (entry.downcast_ref().cloned().map(Self::Connection))
            .or_else(|| entry.downcast_ref().cloned().map(Self::Session))
            .or_else(|| entry.downcast_ref().cloned().map(Self::Consumer))
            .or_else(|| entry.downcast_ref().cloned().map(Self::Producer));
        id.map(Arc::new)
    }
}

impl Destination {
    pub const QUEUE: Code = Code(100);
    pub const TOPIC: Code = Code(101);
    pub const TEMP_QUEUE: Code = Code(102);
    pub const TEMP_TOPIC: Code = Code(103);

    pub fn new(code: Code, name: impl Into<String>) -> Self {
        Self { code, name: name.into() }
    }
}

impl Xid {
    /// What the engine and operators know its branch by. Stored, so the rule never changes.
    pub fn to_name(&self) -> Vec<u8> {
        let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        format!("{}.{}.{}", self.format, hex(&self.global), hex(&self.branch)).into()
    }

    /// `None` for a branch of another protocol.
    pub fn of_name(name: &[u8]) -> Option<Self> {
        let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        let bytes = |hex: &str| hex.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>();
        let (format, ids) = str::from_utf8(name).ok()?.split_once('.')?;
        let (global, branch) = ids.split_once('.')?;
        Some(Self { format: format.parse().ok()?, global: bytes(global)?, branch: bytes(branch)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_a_branch_is_fixed() {
        let xid = Xid { format: -7, global: vec![0, 0xAB], branch: Vec::new() };
        assert_eq!(xid.to_name(), b"-7.00ab.");
        assert_eq!(Xid::of_name(b"-7.00ab."), Some(xid));
    }
}

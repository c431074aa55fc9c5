//! How much each user, and the virtual host as a whole, has in use.

use hashbrown::HashMap;
use waybill_model::{Error, Limit, Table};

use crate::Engine;

/// What a node of a topic tree takes, with its place in its parent.
const TOPIC_LEVEL_BYTES: usize = 350;

/// A count that may not pass a limit.
#[derive(Default)]
pub struct Quota(u64);

impl Quota {
    pub fn take(&mut self, what: &'static str, limit: Limit) -> Result<(), Error> {
        if !limit.allows(self.0 + 1) {
            return Err(Error::TooMany { what, limit });
        }
        self.0 += 1;
        Ok(())
    }

    /// For what is on disk already: a lowered limit must not stop a restart.
    pub fn take_regardless(&mut self) {
        self.0 += 1;
    }

    pub fn give_back(&mut self) {
        self.0 -= 1;
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct UserKey(usize);

#[derive(Default)]
pub struct User {
    pub name: String,
    pub channels: Quota,
    pub consumers: Quota,
    pub queues: Quota,
}

#[derive(Default)]
pub struct Quotas {
    users: Vec<User>,
    users_by_name: HashMap<String, UserKey>,
    pub exchanges: Quota,
    pub bindings: Quota,
    /// The sum of the weights of all queues, exchanges and bindings.
    pub topology_bytes: u64,
    /// As of each queue's last turn.
    pub duplicate_ids: u64,
}

impl Quotas {
    pub fn user_named(&mut self, name: &str) -> UserKey {
        *self.users_by_name.entry_ref(name).or_insert_with(|| {
            self.users.push(User { name: name.to_owned(), ..User::default() });
            UserKey(self.users.len() - 1)
        })
    }

    pub fn name_of(&self, key: UserKey) -> &str {
        &self.users[key.0].name
    }

    pub fn user(&mut self, key: UserKey) -> &mut User {
        &mut self.users[key.0]
    }
}

/// The memory that a definition takes beyond what any does. The journal has a copy of its own.
pub fn weight(name_bytes: usize, arguments: &Table, topic_levels: usize) -> u64 {
    (2 * (name_bytes + arguments.size_hint_bytes()) + topic_levels * TOPIC_LEVEL_BYTES) as u64
}

impl Engine {
    pub(crate) fn check_room_for_definition(
        &self,
        weight: u64,
        durable: bool,
    ) -> Result<(), Error> {
        let limit = self.config.limits.max_topology_bytes;
        if !limit.allows(self.quotas.topology_bytes + weight) {
            return Err(Error::TooMany { what: "bytes of names and arguments", limit });
        }
        // The reserve has room for plain definitions, which consumers may need in order to start.
        let is_plain = weight < 4096;
        if durable && !is_plain && self.cx.memory.disk_room.new_bytes < weight {
            return Err(Error::DiskFull);
        }
        Ok(())
    }
}

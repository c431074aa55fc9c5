//! How much each user, and the virtual host as a whole, has in use.

use waybill_model::{Error, Limit};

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

#[derive(Clone, Copy)]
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
    pub exchanges: Quota,
    pub bindings: Quota,
}

impl Quotas {
    pub fn user_named(&mut self, name: &str) -> UserKey {
        UserKey(self.users.iter().position(|user| user.name == name).unwrap_or_else(|| {
            self.users.push(User { name: name.to_owned(), ..User::default() });
            self.users.len() - 1
        }))
    }

    pub fn user(&mut self, key: UserKey) -> &mut User {
        &mut self.users[key.0]
    }
}

//! The console's sessions. They are kept in memory only, so a restart ends them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use base64::prelude::*;
use subtle::ConstantTimeEq;

use super::Identity;
use super::password::Mark;
use crate::clock;
use crate::directory::{Directory, ROLES};

/// Past either, the oldest session makes room.
const MAX_PER_USER: usize = 64;
const MAX_SESSIONS: usize = 4096;

pub struct Sessions {
    lifetime: Duration,
    /// By the mark of the secret, so that the time of a look-up says nothing about a real one.
    open: Mutex<HashMap<Mark, Arc<Session>>>,
}

pub struct Session {
    pub identity: Identity,
    pub csrf_token: String,
    began: Instant,
    lapse: OnceLock<&'static str>,
}

impl Session {
    pub fn has_csrf_token(&self, offered: &[u8]) -> bool {
        self.csrf_token.as_bytes().ct_eq(offered).into()
    }

    /// Why it has ended, if it has. Giving the user back what it lost does not revive it.
    pub fn lapse(&self, directory: &Directory) -> Option<&'static str> {
        let has_role = ROLES.iter().any(|tag| self.identity.has_tag(directory, tag));
        let no_role = (!has_role).then_some("the user has no role any more");
        if let Some(lapse) = self.identity.lapse(directory).or(no_role) {
            self.lapse.get_or_init(|| lapse);
        }
        self.lapse.get().copied()
    }
}

impl Sessions {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { lifetime, open: Mutex::default() }
    }

    /// Returns the secret for the cookie too.
    pub fn begin(&self, identity: Identity) -> (String, Arc<Session>) {
        let mut open = self.open();
        open.retain(|_, session| session.began.elapsed() < self.lifetime);
        let is_own = |session: &Session| session.identity.name == identity.name;
        let has_too_many = open.values().filter(|session| is_own(session)).count() >= MAX_PER_USER;
        if has_too_many || open.len() >= MAX_SESSIONS {
            let candidates = open.iter().filter(|(_, session)| !has_too_many || is_own(session));
            let oldest = candidates.min_by_key(|(_, session)| session.began).map(|(key, _)| *key);
            oldest.and_then(|key| open.remove(&key));
        }
        let (secret, csrf_token) = (new_secret(), new_secret());
        let (began, lapse) = (Instant::now(), OnceLock::new());
        let session = Arc::new(Session { identity, csrf_token, began, lapse });
        open.insert(key_of(&secret), session.clone());
        (secret, session)
    }

    /// Whether its login still holds is for the caller to ask.
    pub fn find(&self, secret: &str) -> Option<Arc<Session>> {
        let session = self.open().get(&key_of(secret)).cloned();
        session.filter(|session| session.began.elapsed() < self.lifetime)
    }

    pub fn end(&self, secret: &str) {
        self.open().remove(&key_of(secret));
    }

    pub(crate) fn review(&self, directory: &Directory) {
        self.open().values().for_each(|session| _ = session.lapse(directory));
    }

    fn open(&self) -> MutexGuard<'_, HashMap<Mark, Arc<Session>>> {
        self.open.lock().expect("a panic ends the process")
    }
}

fn new_secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(clock::random_bytes::<32>())
}

fn key_of(secret: &str) -> Mark {
    Mark::of(&[secret.as_bytes()])
}

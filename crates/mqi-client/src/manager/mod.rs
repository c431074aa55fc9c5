//! The MQI's rules: one connection as a queue manager, with its open objects and its unit of work.

mod browse;
mod close;
mod get;
mod inquire;
mod matching;
mod object;
mod open;
mod put;
mod stamp;
mod subscribe;

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ring::rand::{SecureRandom, SystemRandom};

use self::object::Object;
pub use self::open::{Naming, Resolved};
pub use self::put::Put;
pub use self::subscribe::Subscribing;
use crate::abi::*;
use crate::amqp::Session;
use crate::connections::next_handle;
use crate::endpoint::Endpoint;
use crate::message::ids::{Id, Kind};
use crate::reason::{Reason, Result, Warning};

pub struct Manager {
    session: Session,
    identity: Identity,
    objects: Objects,
    temporary_models: Vec<String>,
    permanent_models: Vec<String>,
}

/// Who is connected to what, and the ids that it gives out.
struct Identity {
    queue_manager: String,
    user: String,
    program: String,
    nonce: [u8; 12],
    last_serial: u64,
}

#[derive(Default)]
struct Objects {
    by_handle: BTreeMap<i32, Object>,
    last: i32,
}

impl Manager {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let mut nonce = [0; 12];
        let filled = SystemRandom::new().fill(&mut nonce);
        filled.map_err(|_| reason!(MQRC_RESOURCE_PROBLEM, "the system gives no random numbers"))?;
        let session = Session::open(&endpoint)?;
        let Endpoint { queue_manager, program, login, temporary_models, permanent_models, .. } =
            endpoint;
        let user = login.map(|login| login.user).unwrap_or_default();
        let identity = Identity { queue_manager, user, program, nonce, last_serial: 0 };
        Ok(Self {
            session,
            identity,
            objects: Objects::default(),
            temporary_models,
            permanent_models,
        })
    }

    /// Commits, as IBM MQ does for a program that disconnects in good order.
    pub fn disconnect(mut self) -> Result<Warning> {
        let committed = match self.session.has_transaction() {
            true => self.session.commit(),
            false => self.session.check(),
        };
        let closed = self.session.close();
        match committed {
            Err(reason) if reason.code == MQRC_BACKED_OUT => Ok(Some(reason)),
            // All that was promised is on disk by now.
            committed => committed.map(|()| closed.err()),
        }
    }

    pub fn commit(&mut self) -> Result<()> {
        let result = self.session.commit();
        self.objects.end_unit(result.is_ok());
        result
    }

    pub fn back_out(&mut self) -> Result<()> {
        self.objects.end_unit(false);
        self.session.roll_back()
    }

    pub fn id(&self) -> Id {
        Kind::New.id(&self.identity.nonce)
    }

    pub fn check_connection(&self) -> Result<()> {
        self.session.check()
    }

    pub fn look_for_news(&mut self) -> Result<()> {
        self.session.pause(Duration::ZERO)
    }

    pub fn keep_alive(&mut self) -> Result<Duration> {
        self.session.keep_alive()
    }

    pub fn break_off(&mut self, cause: &str) {
        self.session.break_off(cause);
    }
}

impl Identity {
    fn new_id(&mut self) -> Id {
        self.last_serial += 1;
        Kind::New.id(&[&self.nonce[..], &self.last_serial.to_be_bytes()].concat())
    }
}

impl Objects {
    fn add(&mut self, object: Object) -> i32 {
        self.last = next_handle(self.last, &self.by_handle);
        self.by_handle.insert(self.last, object);
        self.last
    }

    fn get(&mut self, handle: i32) -> Result<&mut Object> {
        self.by_handle.get_mut(&handle).ok_or_else(|| no_object(handle))
    }

    fn take(&mut self, handle: i32) -> Result<Object> {
        self.by_handle.remove(&handle).ok_or_else(|| no_object(handle))
    }

    fn end_unit(&mut self, is_committed: bool) {
        self.by_handle.values_mut().for_each(|object| object.end_unit(is_committed));
    }
}

fn no_object(handle: i32) -> Reason {
    reason!(MQRC_HOBJ_ERROR, "this connection has no object {handle}")
}

fn now_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

//! A blocking client of Waybill's AMQP 1.0: one session, on which one request is under way at a time.
//!
//! A request sends its frames and then waits for a change of state, which only [`events`] makes.
//! Section numbers refer to the OASIS standard.

mod events;
mod handshake;
mod links;
mod refusal;
mod socket;
mod transaction;
mod transfers;
mod wire;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use self::links::Link;
pub use self::links::{LinkId, Terminus};
use self::transaction::Transaction;
pub use self::transfers::{Delivery, Verdict};
use self::wire::Wire;
use crate::reason::Result;

/// Each message is asked for, so the session's windows need hold nothing back. Nor do the broker's.
const WINDOW: u32 = i32::MAX as u32;

pub struct Session {
    wire: Wire,
    is_closing: bool,
    next_incoming_id: u32,
    next_outgoing_id: u32,
    next_delivery_id: u32,

    links: BTreeMap<LinkId, Link>,
    last_link: LinkId,
    /// Our handles that were in use and are not.
    free_handles: BTreeSet<u32>,
    /// By the broker's handles.
    attached: BTreeMap<u32, LinkId>,
    /// The broker's answer to our latest delivery: for a declare, the transaction's id.
    outcome: Option<Result<Vec<u8>>>,
    /// The deliveries that we have had, and the broker has not settled or taken back.
    unsettled: BTreeMap<u32, LinkId>,

    coordinator: Option<LinkId>,
    transaction: Option<Transaction>,
}

impl Session {
    fn new(wire: Wire, next_incoming_id: u32) -> Self {
        Self {
            wire,
            is_closing: false,
            next_incoming_id,
            next_outgoing_id: 0,
            next_delivery_id: 0,
            links: BTreeMap::new(),
            last_link: LinkId::default(),
            free_handles: BTreeSet::new(),
            attached: BTreeMap::new(),
            outcome: None,
            unsettled: BTreeMap::new(),
            coordinator: None,
            transaction: None,
        }
    }

    /// Fails if the connection is known to be broken.
    pub fn check(&self) -> Result<()> {
        self.wire.check()
    }

    pub fn break_off(&mut self, cause: &str) {
        self.wire.break_off(cause);
    }

    /// Takes in what has arrived, and what does within `duration`.
    pub fn pause(&mut self, duration: Duration) -> Result<()> {
        self.wait_until(Some(Instant::now() + duration), |_| None::<()>).map(drop)
    }

    /// Returns how soon to call it again.
    pub fn keep_alive(&mut self) -> Result<Duration> {
        self.pause(Duration::ZERO)?;
        self.wire.send_heartbeat_if_due()
    }

    fn wait<T>(&mut self, found: impl FnMut(&mut Self) -> Option<T>) -> Result<T> {
        Ok(self.wait_until(None, found)?.expect("there is no deadline"))
    }

    fn wait_until<T>(
        &mut self,
        deadline: Option<Instant>,
        mut found: impl FnMut(&mut Self) -> Option<T>,
    ) -> Result<Option<T>> {
        loop {
            if let Some(value) = found(self) {
                return Ok(Some(value));
            }
            let Some(frame) = self.wire.receive(deadline)? else { return Ok(None) };
            self.take_frame(&frame)?;
        }
    }
}

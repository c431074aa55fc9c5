//! The session's one transaction, which begins with its first use (part 4).

use std::collections::BTreeMap;
use std::time::Duration;

use waybill_amqp10::codec::messaging::{Declare, Discharge, State, Transactional};
use waybill_amqp10::codec::{Field, Item, descriptors, encoded, write_described};

use super::{Delivery, LinkId, Session, Verdict};
use crate::abi::*;
use crate::reason::Result;

pub(super) struct Transaction {
    id: Vec<u8>,
    taken: Vec<u32>,
    /// The links that those came on. One that is to be detached has whether it is closed.
    links: BTreeMap<LinkId, Option<bool>>,
}

impl Transaction {
    /// Returns whether it has. Detaching would give the link's messages back.
    pub fn postpone_detach(&mut self, link: LinkId, closed: bool) -> bool {
        self.links.get_mut(&link).map(|detach| *detach = Some(closed)).is_some()
    }
}

impl Session {
    pub fn has_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    pub fn send_in_transaction(&mut self, link: LinkId, payload: &[u8]) -> Result<()> {
        let txn_id = &self.begin()?.id.clone();
        let state = State::Transactional(Transactional { txn_id, outcome: Item::default() });
        self.transfer(link, payload, Some(state)).map(drop)
    }

    /// It stays unsettled, so that it is for us to say what a rollback makes of it.
    pub fn take_in_transaction(&mut self, delivery: &Delivery) -> Result<()> {
        let transaction = match self.begin() {
            Ok(transaction) => transaction,
            Err(reason) => return self.settle(delivery, Verdict::Untouched).and(Err(reason)),
        };
        transaction.taken.push(delivery.id);
        transaction.links.entry(delivery.link).or_default();
        let (txn_id, outcome) =
            (&transaction.id.clone(), encoded(|out| State::ACCEPTED.write(out)));
        let state = Transactional { txn_id, outcome: Item::of(&outcome) };
        self.dispose(delivery.id, None, State::Transactional(state))
    }

    /// `MQRC_CONNECTION_BROKEN` means that it was not asked for, and so has been rolled back.
    pub fn commit(&mut self) -> Result<()> {
        self.pause(Duration::ZERO)?;
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        // The broker has given such a link's messages to others.
        if let Some(end) = transaction.links.keys().find_map(|link| self.link(*link).end.clone()) {
            self.undo(transaction)?;
            return Err(reason!(MQRC_BACKED_OUT, "{}", end.cause));
        }
        match self.control(&Discharge { txn_id: &transaction.id, fail: false }) {
            // It is committed, whatever becomes of the connection now.
            Ok(_) => self.release(transaction).or(Ok(())),
            Err(reason) if reason.code == MQRC_BACKED_OUT => {
                let _ = self.give_back(transaction);
                Err(reason)
            }
            Err(reason) => {
                self.wire.break_off(&reason.cause);
                Err(reason!(
                    MQRC_CALL_INTERRUPTED,
                    "the commit may or may not have happened: {}",
                    reason.cause
                ))
            }
        }
    }

    pub fn roll_back(&mut self) -> Result<()> {
        self.transaction.take().map_or(Ok(()), |transaction| self.undo(transaction))
    }

    fn begin(&mut self) -> Result<&mut Transaction> {
        let transaction = match self.transaction.take() {
            Some(transaction) => transaction,
            None => Transaction {
                id: self.control(&Declare::default())?,
                taken: Vec::new(),
                links: BTreeMap::new(),
            },
        };
        Ok(self.transaction.insert(transaction))
    }

    fn undo(&mut self, transaction: Transaction) -> Result<()> {
        let discharge = Discharge { txn_id: &transaction.id, fail: true };
        self.control(&discharge).map_err(|reason| self.wire.break_off(reason.cause))?;
        self.give_back(transaction)
    }

    fn give_back(&mut self, transaction: Transaction) -> Result<()> {
        self.settle_all(&transaction.taken, Verdict::BackedOut)?;
        self.release(transaction)
    }

    fn release(&mut self, transaction: Transaction) -> Result<()> {
        let mut postponed =
            transaction.links.into_iter().filter_map(|(link, it)| Some((link, it?)));
        postponed.try_for_each(|(link, closed)| self.detach(link, closed))
    }

    fn control<'a>(&mut self, request: &impl Field<'a>) -> Result<Vec<u8>> {
        let link = self.coordinator.map_or_else(|| self.attach_coordinator(), Ok)?;
        self.coordinator = Some(link);
        let mut payload = encoded(|out| write_described(descriptors::AMQP_VALUE, out));
        request.write(&mut payload);
        self.transfer(link, &payload, None)
    }
}

//! "BEGIN", "COMMIT" and "ABORT".

use std::collections::BTreeMap;

use waybill_model::{Effects, Error, Excerpt, Outcome, Request, Tags, TransactionId};

use super::events::Wait;
use super::settle::settlement;
use super::unsettled::Held;
use super::{StompConnection, values};
use crate::codec::Head;
use crate::fault::Fault;

#[derive(Default)]
pub struct Transactions {
    by_name: BTreeMap<Box<str>, TransactionId>,
    /// What each has settled, which is the client's to settle again after an ABORT.
    settled: BTreeMap<TransactionId, Vec<Held>>,
    last: TransactionId,
}

impl Transactions {
    #[inline]
    pub fn named_in(&self, head: &Head<'_>) -> Result<Option<TransactionId>, Fault> {
        let Some(name) = head.headers.get("transaction") else { return Ok(None) };
        let name = name.decode();
        self.by_name.get(&*name).map(|id| Some(*id)).ok_or_else(|| unknown(&name))
    }

    pub fn remember(&mut self, id: TransactionId, held: Held) {
        self.settled.entry(id).or_default().push(held);
    }

    fn begin(&mut self) -> TransactionId {
        self.last = self.last.next_free(|id| self.settled.contains_key(&id));
        self.settled.insert(self.last, Vec::new());
        self.last
    }

    fn end(&mut self, head: &Head<'_>) -> Result<(TransactionId, Vec<Held>), Fault> {
        let name = head.require("transaction")?.decode();
        let id = self.by_name.remove(&*name).ok_or_else(|| unknown(&name))?;
        Ok((id, self.settled.remove(&id).unwrap_or_default()))
    }
}

impl StompConnection {
    pub(super) fn begin(&mut self, head: &Head<'_>, effects: &mut Effects) -> Result<(), Fault> {
        let name = values::id("transaction", head.require("transaction")?)?;
        let (open, limit) = (&self.transactions.by_name, self.limits.max_transactions_per_channel);
        if open.contains_key(&*name) {
            return Err(Fault::Duplicate("transaction", Excerpt::of(&name)));
        }
        if !limit.allows(open.len() as u64 + 1) {
            return Err(Error::TooMany { what: "open transactions", limit }.into());
        }
        let id = self.transactions.begin();
        self.transactions.by_name.insert(name.into(), id);
        self.end_frame_with(Request::Barrier, effects);
        Ok(())
    }

    pub(super) fn commit(&mut self, head: &Head<'_>, effects: &mut Effects) -> Result<(), Fault> {
        let (id, _) = self.transactions.end(head)?;
        self.ask(Request::Commit(id), effects);
        self.receipts.end_frame();
        self.wait = Some(Wait::Commit.into());
        Ok(())
    }

    pub(super) fn abort(&mut self, head: &Head<'_>, effects: &mut Effects) -> Result<(), Fault> {
        let (id, settled) = self.transactions.end(head)?;
        self.ask(Request::Rollback(id), effects);
        for held in settled {
            if self.subscriptions.get(held.consumer).is_some() {
                self.unsettled.insert(held);
            } else {
                effects.commands.push(settlement(Tags::One(held.tag), Outcome::Requeue, None));
            }
        }
        self.end_frame_with(Request::Sync, effects);
        Ok(())
    }
}

fn unknown(name: &str) -> Fault {
    Fault::Unknown("transaction", Excerpt::of(name))
}

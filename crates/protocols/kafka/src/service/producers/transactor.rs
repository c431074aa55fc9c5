//! A transactional id, and its transaction.
//!
//! Its records are in their streams from the start. One batch of the journal then decides them all,
//! with its offsets, so there is no state between open and ended, and no marker.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use waybill_model::service::Desk;
use waybill_model::{Time, WriterId};

use crate::code::{Code, Outcome};
use crate::records::Producer;
use crate::service::groups::Committed;
use crate::service::stored::Key;
use crate::service::visit::{check_room, delete, put, reweigh};
use crate::service::{Due, Kafka, Spot};

/// About what one takes in memory and in the journal's copy, beyond its id.
pub const TRANSACTOR_BYTES: usize = 500;
pub const SPOT_BYTES: usize = 50;

/// Stored field by field.
#[derive(Serialize, Deserialize)]
pub struct Transactor {
    pub producer: Producer,
    /// What its client may still take for current, as the answer may have been lost.
    pub previous: Option<Producer>,
    pub timeout_millis: u64,
    pub transaction: Option<Transaction>,
    /// How the last one ended.
    pub has_committed: Option<bool>,
    used_at: Time,
    /// When the newest connection on which it has spoken to the coordinator was opened.
    #[serde(skip)]
    pub connected_at: Time,
    #[serde(skip)]
    alarm: Option<Time>,
    #[serde(skip)]
    reserved_bytes: usize,
}

/// Stored field by field.
#[derive(Default, Serialize, Deserialize)]
pub struct Transaction {
    pub began: Time,
    pub spots: BTreeSet<Spot>,
    /// By group.
    pub offsets: BTreeMap<String, BTreeMap<Spot, Committed>>,
}

impl Transactor {
    pub fn new(producer: Producer, now: Time) -> Self {
        let (previous, transaction, has_committed, alarm) = Default::default();
        Self {
            producer,
            previous,
            timeout_millis: 0,
            transaction,
            has_committed,
            used_at: now,
            connected_at: now,
            alarm,
            reserved_bytes: 0,
        }
    }

    /// Begins it, if there is none.
    pub fn transaction(&mut self, now: Time) -> &mut Transaction {
        self.transaction.get_or_insert_with(|| Transaction { began: now, ..Transaction::default() })
    }

    fn deadline(&self) -> Option<Time> {
        Some(self.transaction.as_ref()?.began.plus_millis(self.timeout_millis))
    }

    fn size_bytes(&self) -> usize {
        let Some(Transaction { spots, offsets, .. }) = &self.transaction else {
            return TRANSACTOR_BYTES;
        };
        let group_bytes = |(name, offsets): (&String, &BTreeMap<_, _>)| {
            SPOT_BYTES + 2 * name.len() + offsets.values().map(Committed::size_bytes).sum::<usize>()
        };
        TRANSACTOR_BYTES + SPOT_BYTES * spots.len() + offsets.iter().map(group_bytes).sum::<usize>()
    }
}

impl Kafka {
    /// `fenced` is the code for a producer that has been replaced, which depends on the request.
    pub(super) fn transactor_of(
        &mut self,
        id: &str,
        producer: Producer,
        fenced: Code,
    ) -> Outcome<&mut Transactor> {
        match self.transactors.get_mut(id) {
            Some(it) if it.producer == producer => Ok(it),
            Some(it)
                if it.producer.id == producer.id
                    || it.previous.is_some_and(|it| it.id == producer.id) =>
            {
                Err(fenced.into())
            }
            _ => Err(Code::INVALID_PRODUCER_ID_MAPPING.into()),
        }
    }

    /// An error unless the partition is in the transaction, or may be added now.
    pub(super) fn enlist(
        &mut self,
        id: &str,
        spot: Spot,
        may_add: bool,
        desk: &mut dyn Desk,
    ) -> Outcome {
        let transactor = self.transactors.get_mut(id).ok_or(Code::INVALID_PRODUCER_ID_MAPPING)?;
        if !transactor
            .transaction
            .as_ref()
            .is_some_and(|transaction| transaction.spots.contains(&spot))
        {
            may_add.then_some(()).ok_or(
                Code::INVALID_TXN_STATE.because("the partition was not added to the transaction"),
            )?;
            check_room(desk, SPOT_BYTES, Code::POLICY_VIOLATION)?;
            let spots = &mut transactor.transaction(desk.now()).spots;
            spots.insert(spot);
            // Each store writes them all. The streams know of the rest, which can be added again.
            match spots.len() <= 64 || spots.len().is_power_of_two() {
                true => self.store_transactor(id, desk),
                false => self.watch_transactor(id, desk),
            }
        }
        Ok(())
    }

    /// The caller stores the transactor.
    pub(super) fn end_transaction(&mut self, id: &str, commits: bool, desk: &mut dyn Desk) {
        let Some(transactor) = self.transactors.get_mut(id) else { return };
        transactor.has_committed = Some(commits);
        let Some(transaction) = transactor.transaction.take() else { return };
        desk.conclude(WriterId(transactor.producer.id), commits);
        for (group, offsets) in transaction.offsets.into_iter().filter(|_| commits) {
            self.commit_offsets(&group, offsets.into_iter().collect(), desk);
        }
    }

    /// From now on, all that is sent with the old epoch is refused. The caller stores the transactor.
    pub(super) fn fence(&mut self, id: &str, desk: &mut dyn Desk) {
        let old = self.transactors[id].producer;
        let new = match old.epoch {
            ..32_766 => Producer { epoch: old.epoch + 1, ..old },
            _ => self.new_producer(desk),
        };
        self.transactors
            .get_mut(id)
            .into_iter()
            .for_each(|it| (it.producer, it.previous) = (new, Some(old)));
    }

    pub(super) fn store_transactor(&mut self, id: &str, desk: &mut dyn Desk) {
        if let Some(transactor) = self.transactors.get_mut(id) {
            transactor.used_at = desk.now();
            put(desk, &Key::Transactor(id), transactor);
            self.watch_transactor(id, desk);
        }
    }

    /// After any change, and at a start.
    pub(in crate::service) fn watch_transactor(&mut self, id: &str, desk: &mut dyn Desk) {
        let Some(transactor) = self.transactors.get_mut(id) else { return };
        let size_bytes = 3 * id.len() + transactor.size_bytes();
        reweigh(desk, &mut transactor.reserved_bytes, size_bytes);
        match transactor.deadline() {
            Some(at) => {
                self.open.insert(id.into());
                Self::set_alarm(
                    &mut self.alarms,
                    || Due::Transaction(id.into()),
                    &mut transactor.alarm,
                    at,
                );
            }
            None => _ = self.open.remove(id),
        }
    }

    pub(in crate::service) fn check_transaction_timeout(&mut self, id: &str, desk: &mut dyn Desk) {
        let Some(transactor) = self.transactors.get_mut(id) else { return };
        transactor.alarm = None;
        if transactor.deadline().is_some_and(|at| at <= desk.now()) {
            self.end_transaction(id, false, desk);
            self.fence(id, desk);
            self.store_transactor(id, desk);
        } else {
            self.watch_transactor(id, desk);
        }
    }

    /// The partitions in which the group's offset depends on a transaction.
    pub(in crate::service) fn offsets_in_transactions(&self, group: &str) -> BTreeSet<Spot> {
        let transactions =
            self.open.iter().filter_map(|id| self.transactors[id].transaction.as_ref());
        transactions
            .filter_map(|it| it.offsets.get(group))
            .flat_map(BTreeMap::keys)
            .copied()
            .collect()
    }

    pub(super) fn sweep_transactors(&mut self, desk: &mut dyn Desk) {
        let (idle_millis, now) = (self.idle_millis(), desk.now());
        let is_idle = |_: &String, it: &mut Transactor| {
            it.transaction.is_none() && now.millis_since(it.used_at) >= idle_millis
        };
        for (id, transactor) in self.transactors.extract_if(.., is_idle) {
            delete(desk, &Key::Transactor(&id));
            desk.release(transactor.reserved_bytes);
            transactor.alarm.map(|at| self.alarms.remove(&(at, Due::Transaction(id))));
        }
    }
}

#[cfg(test)]
mod tests {
    use waybill_model::QueueId;

    use super::*;

    #[test]
    fn a_transactor_keeps_its_bytes() {
        let transaction = Transaction {
            began: Time(6),
            spots: [(QueueId(7), 8)].into(),
            offsets: [("g".into(), BTreeMap::new())].into(),
        };
        let transactor = Transactor {
            previous: Some(Producer { id: 3, epoch: 2 }),
            timeout_millis: 5,
            transaction: Some(transaction),
            has_committed: Some(false),
            ..Transactor::new(Producer { id: 1, epoch: 1 }, Time(9))
        };
        let bytes = b"\x01\x02\x01\x03\x04\x05\x01\x06\x01\x07\x08\x01\x01g\0\x01\0\x09";
        assert_eq!(waybill_model::service::encode(&transactor), bytes);
    }
}

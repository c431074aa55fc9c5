//! What a producer asks of its coordinator.

use waybill_model::Access;

use super::transactor::{SPOT_BYTES, TRANSACTOR_BYTES, Transactor};
use crate::code::{Code, Outcome};
use crate::names;
use crate::records::Producer;
use crate::service::Kafka;
use crate::service::groups::{Claim, read_offsets};
use crate::service::visit::{Ending, Visit, check_room};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Writer};

/// From this version of EndTxn and TxnOffsetCommit on, each transaction has its own epoch, and
/// begins with its first use (KIP-890).
const OWN_EPOCHS_SINCE: i16 = 5;
const NO_PRODUCER: Producer = Producer { id: u64::MAX, epoch: -1 };

fn read_producer(request: &mut Reader<'_>) -> Parsed<Producer> {
    Ok(Producer { id: request.get::<i64>()? as u64, epoch: request.get()? })
}

fn put_producer(response: &mut Writer, outcome: Outcome<Producer>) {
    let producer = outcome.unwrap_or(NO_PRODUCER);
    response.put(producer.id).put(producer.epoch);
}

impl Visit<'_> {
    fn fenced_since(&self, version: i16) -> Code {
        if self.asked.version >= version {
            Code::PRODUCER_FENCED
        } else {
            Code::INVALID_PRODUCER_EPOCH
        }
    }
}

impl Kafka {
    pub(in crate::service) fn init_producer_id<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (id, timeout_millis): (Option<&str>, i32) = (request.get()?, request.get()?);
        let known = (request.version >= 3)
            .then(|| read_producer(request))
            .transpose()?
            .filter(|it| it.id != NO_PRODUCER.id);
        let outcome = match id {
            Some(id) => self.init_transactor(visit, id, timeout_millis, known),
            None => Ok(self.new_producer(visit.desk)),
        };
        put_producer(response.put(NOT_THROTTLED).code(&outcome), outcome);
        Ok(())
    }

    /// A client that knows its epoch is recovering. One that does not takes over from any other.
    fn init_transactor(
        &mut self,
        visit: &mut Visit<'_>,
        id: &str,
        timeout_millis: i32,
        known: Option<Producer>,
    ) -> Outcome<Producer> {
        visit.check_transactional_id(id)?;
        let (limit, timeout_millis) =
            (self.limits.kafka_max_transaction_seconds, timeout_millis.max(0) as u64);
        names::check_transactional_id(id)?;
        if timeout_millis == 0 || !limit.allows(timeout_millis.div_ceil(1000)) {
            let cause = format_args!(
                "a timeout of {timeout_millis} ms is not allowed: in seconds, {limit}"
            );
            return Err(Code::INVALID_TRANSACTION_TIMEOUT.because(cause));
        }
        match self.transactors.get(id) {
            None => {
                check_room(visit.desk, 3 * id.len() + TRANSACTOR_BYTES, Code::POLICY_VIOLATION)?;
                let transactor = Transactor::new(self.new_producer(visit.desk), visit.desk.now());
                self.transactors.insert(id.into(), transactor);
            }
            Some(it) if known.is_some() && known == it.previous => return Ok(it.producer),
            Some(it) if known.is_some_and(|known| known != it.producer) => {
                return Err(visit.fenced_since(4).into());
            }
            Some(_) => {
                self.end_transaction(id, false, visit.desk);
                self.fence(id, visit.desk);
            }
        }
        let transactor = self.transactors.get_mut(id).expect("it is there by now");
        (transactor.previous, transactor.has_committed) = (known, None);
        (transactor.timeout_millis, transactor.connected_at) =
            (timeout_millis, visit.asked.connected_at);
        self.store_transactor(id, visit.desk);
        Ok(self.transactors[id].producer)
    }

    /// Where an epoch lasts for many transactions, nothing in a request says which it is meant for.
    /// But a client gives up a connection before it repeats a request on another. So once it has
    /// spoken on a newer one, whatever still arrives on an older one is late.
    fn hear_transactor(
        &mut self,
        visit: &mut Visit<'_>,
        id: &str,
        producer: Producer,
    ) -> Outcome<&mut Transactor> {
        visit.check_transactional_id(id)?;
        let transactor = self.transactor_of(id, producer, visit.fenced_since(2))?;
        // Not so if the clock has been set back.
        if (visit.asked.connected_at.plus_millis(1)..=visit.desk.now())
            .contains(&transactor.connected_at)
        {
            visit.ending = Ending::HangUp(
                "a transaction's request has come after its producer had moved to a newer connection",
            );
            return Err(Code::OPERATION_NOT_ATTEMPTED.into());
        }
        transactor.connected_at = visit.asked.connected_at;
        Ok(transactor)
    }

    pub(in crate::service) fn add_partitions_to_txn<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (id, producer, topics) = (request.get()?, read_producer(request)?, request.numbers()?);
        let each = topics
            .iter()
            .flat_map(|(name, numbers)| numbers.iter().map(move |&number| (*name, number)));
        let spots = each
            .map(|(name, number)| visit.spot_for(Access::Write, name, number))
            .collect::<Outcome<Vec<_>>>();
        let outcome = self.hear_transactor(visit, id, producer).and_then(|transactor| {
            let spots = spots.map_err(|_| Code::OPERATION_NOT_ATTEMPTED)?;
            check_room(visit.desk, SPOT_BYTES * spots.len(), Code::POLICY_VIOLATION)?;
            transactor.transaction(visit.desk.now()).spots.extend(spots);
            Ok(())
        });
        outcome.iter().for_each(|()| self.store_transactor(id, visit.desk));
        response.put(NOT_THROTTLED).topics(topics, |response, name, partition| {
            response
                .put(partition)
                .code(&visit.spot_for(Access::Write, name, partition).and(outcome.clone()));
        });
        Ok(())
    }

    pub(in crate::service) fn add_offsets_to_txn<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (id, producer, group): (_, _, &str) =
            (request.get()?, read_producer(request)?, request.get()?);
        let outcome = visit.check_group(Access::Read, group).and_then(|()| {
            let transactor = self.hear_transactor(visit, id, producer)?;
            check_room(visit.desk, SPOT_BYTES + 2 * group.len(), Code::POLICY_VIOLATION)?;
            transactor.transaction(visit.desk.now()).offsets.entry(group.into()).or_default();
            Ok(())
        });
        outcome.iter().for_each(|()| self.store_transactor(id, visit.desk));
        response.put(NOT_THROTTLED).code(&outcome);
        Ok(())
    }

    pub(in crate::service) fn txn_offset_commit<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (id, group, producer): (_, &str, _) =
            (request.get()?, request.get()?, read_producer(request)?);
        let claim = if request.version >= 3 { Claim::read(request, 3)? } else { Claim::NONE };
        let topics = read_offsets(request, 2, visit.desk.now())?;

        let allowed = visit.check_transactional_id(id).and_then(|()| {
            let transaction = self
                .transactor_of(id, producer, Code::INVALID_PRODUCER_EPOCH)?
                .transaction
                .as_ref();
            if request.version < OWN_EPOCHS_SINCE
                && !transaction.is_some_and(|it| it.offsets.contains_key(group))
            {
                return Err(
                    Code::INVALID_TXN_STATE.because("the group was not added to the transaction")
                );
            }
            self.check_claim(visit, group, claim, true)
        });
        let offsets = visit.answer_commit(
            (group, self.groups.get(group)),
            topics,
            &allowed,
            response.put(NOT_THROTTLED),
        );
        if let Some(transactor) = self.transactors.get_mut(id).filter(|_| allowed.is_ok()) {
            transactor
                .transaction(visit.desk.now())
                .offsets
                .entry(group.into())
                .or_default()
                .extend(offsets);
            self.store_transactor(id, visit.desk);
        }
        Ok(())
    }

    pub(in crate::service) fn end_txn<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (id, producer, commits) = (request.get()?, read_producer(request)?, request.get()?);
        let outcome = self.decide(visit, id, producer, commits);
        if response.put(NOT_THROTTLED).code(&outcome).version >= OWN_EPOCHS_SINCE {
            put_producer(response, outcome);
        }
        Ok(())
    }

    fn decide(
        &mut self,
        visit: &mut Visit<'_>,
        id: &str,
        producer: Producer,
        commits: bool,
    ) -> Outcome<Producer> {
        visit.check_transactional_id(id)?;
        let has_own_epoch = visit.asked.version >= OWN_EPOCHS_SINCE;
        let is_repeat =
            |it: &Transactor| it.transaction.is_none() && it.has_committed == Some(commits);
        let transactor = match self.transactors.get(id) {
            Some(it) if has_own_epoch && it.previous == Some(producer) && is_repeat(it) => {
                return Ok(it.producer);
            }
            _ if has_own_epoch => self.transactor_of(id, producer, Code::PRODUCER_FENCED)?,
            _ => self.hear_transactor(visit, id, producer)?,
        };
        match transactor.transaction {
            Some(_) => {}
            // Its client cannot know whether anything of it has arrived, or is still to.
            None if has_own_epoch && !commits => {}
            None if !has_own_epoch && is_repeat(transactor) => return Ok(producer),
            None => return Err(Code::INVALID_TXN_STATE.because("no transaction is open")),
        }
        self.end_transaction(id, commits, visit.desk);
        if has_own_epoch {
            self.fence(id, visit.desk);
        }
        self.store_transactor(id, visit.desk);
        Ok(self.transactors[id].producer)
    }
}

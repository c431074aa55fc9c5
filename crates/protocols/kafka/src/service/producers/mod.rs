//! Appending batches, each once: a producer numbers its records, and a repeat gets its first answer.

mod describe;
mod requests;
mod transactor;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use waybill_model::service::{Caller, Desk};
use waybill_model::stream::Bundle;
use waybill_model::survey::Receipt;
use waybill_model::{Access, Message, Quoted, Time};

pub use self::transactor::Transactor;
use super::stored::Key;
use super::topic_configs::Intake;
use super::visit::{delete, put, spot_in};
use super::{Kafka, Spot};
use crate::calls::{Append, Appended};
use crate::code::{Code, Outcome};
use crate::format::stored_batch;
use crate::names;
use crate::records::{Batch, Producer};

/// As many as a producer may have in flight.
const REMEMBERED_BATCHES: usize = 5;
/// About what one producer's numbers in one partition take, with the journal's copy.
pub const SEQUENCES_BYTES: usize = 500;
/// They are kept for this part of `kafka_max_idle_seconds`: by default, a day.
const SEQUENCES_SHARE: u64 = 7;
/// They may take this part of `max_topology_bytes`, so that groups and queues keep the rest.
const MEMORY_SHARE: u64 = 4;
/// To stay within that, they are kept for only so long. A producer retries for two minutes by default.
const SHORTEST_LIFE_MILLIS: u64 = 600_000;
/// From this version on, a batch adds its own partition to its transaction (KIP-890).
const ADDS_PARTITION_SINCE: i16 = 12;

/// Stored field by field.
#[derive(Serialize, Deserialize)]
pub struct Sequences {
    epoch: i16,
    next: i32,
    recent: VecDeque<Remembered>,
    used_at: Time,
}

/// Stored field by field.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Remembered {
    first: i32,
    count: i32,
    offset: u64,
    stamped: Option<Time>,
}

impl Kafka {
    pub(super) fn append(
        &mut self,
        caller: Caller,
        append: &Append<'_>,
        mut message: Message,
        desk: &mut dyn Desk,
    ) -> Outcome<Appended> {
        let (bundle, batch) =
            message.bundle().zip(Batch::of(message.body())).ok_or(Code::CORRUPT_MESSAGE)?;
        let name = str::from_utf8(message.routing_key()).unwrap_or_default();
        names::check_topic(name)?;
        desk.check_may_publish(caller, &message)?;
        let topic = desk.stream(caller, name)?;
        let (spot, intake) = (spot_in(topic, bundle.partition as i32)?, Intake::of(topic.spec));
        let start = topic.partitions[spot.1 as usize].bounds().start;
        if let Some(max_bytes) = intake.max_batch_bytes.filter(|&max| message.body().len() > max) {
            let cause = format_args!(
                "a batch for {} is too large: its max.message.bytes is {max_bytes}",
                Quoted(name)
            );
            return Err(Code::MESSAGE_TOO_LARGE.because(cause));
        }
        if intake.needs_keys && append.has_keyless_record {
            return Err(Code::INVALID_RECORD
                .because(format_args!("{} is compacted, so a record needs a key", Quoted(name))));
        }

        let (numbered, count) = (batch.producer(), batch.count());
        let transactional_id = append.transactional_id.filter(|_| batch.is_transactional());
        if let Some((producer, first)) = numbered {
            if batch.is_transactional() {
                let id = transactional_id.filter(|id| desk.allows(caller, Access::Write, id));
                self.transactor_of(
                    id.ok_or(Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)?,
                    producer,
                    Code::INVALID_PRODUCER_EPOCH,
                )?;
            }
            if let Some(Remembered { offset, stamped, .. }) =
                self.check_sequence(producer, spot, (first, count), desk)?
            {
                // The first answer may still be waiting for the disk.
                desk.await_earlier_calls();
                return Ok(Appended { offset, start, stamped });
            }
        }
        if let Some(id) = transactional_id {
            self.enlist(id, spot, append.version >= ADDS_PARTITION_SINCE, desk)?;
        }

        let stamped = intake.stamps.then(|| desk.now());
        if let Some(now) = stamped {
            let bundle = Bundle { newest: now.0 as i64, ..bundle };
            message = stored_batch(name.as_bytes(), bundle, now, &batch.stamped(bundle.newest));
        }
        let receipt = match (transactional_id, numbered) {
            (Some(_), _) => Receipt::Commit,
            _ if !append.is_awaited => Receipt::None,
            (None, Some(_)) => Receipt::ConfirmOnce,
            (None, None) => Receipt::Confirm,
        };
        let offset = desk.append(caller, message, receipt)?;
        if let Some((producer, first)) = numbered
            && let Some(sequences) = self.sequences.get_mut(&(producer.id, spot))
        {
            sequences.remember(Remembered { first, count, offset, stamped }, desk.now());
            put(desk, &Key::Sequences(producer.id, spot), sequences);
        }
        Ok(Appended { offset, start, stamped })
    }

    /// Returns what became of the batch, if it is a repeat.
    fn check_sequence(
        &mut self,
        producer: Producer,
        spot: Spot,
        (first, count): (i32, i32),
        desk: &mut dyn Desk,
    ) -> Outcome<Option<Remembered>> {
        let fresh = |next| Sequences {
            epoch: producer.epoch,
            next,
            recent: VecDeque::new(),
            used_at: desk.now(),
        };
        let Some(sequences) = self.sequences.get_mut(&(producer.id, spot)) else {
            // It may have been forgotten, so it may begin anywhere. If this batch fails, the next cannot overtake it.
            let sequences = fresh(first);
            self.reserve_sequences(desk)?;
            self.sequences.insert((producer.id, spot), sequences);
            return Ok(None);
        };
        if producer.epoch < sequences.epoch {
            return Err(Code::INVALID_PRODUCER_EPOCH.into());
        } else if producer.epoch > sequences.epoch {
            *sequences = fresh(0);
        }
        match sequences.recent.iter().find(|batch| (batch.first, batch.count) == (first, count)) {
            None if first != sequences.next => {
                Err(Code::OUT_OF_ORDER_SEQUENCE_NUMBER.because(format_args!(
                    "producer {} has sent {first}, and {} is next",
                    producer.id, sequences.next
                )))
            }
            repeat => Ok(repeat.copied()),
        }
    }

    fn reserve_sequences(&mut self, desk: &mut dyn Desk) -> Outcome {
        let limit = self.limits.max_topology_bytes;
        let has_room = |count: usize| limit.allows(MEMORY_SHARE * (count * SEQUENCES_BYTES) as u64);
        if !has_room(self.sequences.len()) && desk.now().millis_since(self.thinned_at) >= 1000 {
            self.thinned_at = desk.now();
            self.forget_sequences(SHORTEST_LIFE_MILLIS, desk);
        }
        match has_room(self.sequences.len()) {
            true => Ok(desk.reserve(SEQUENCES_BYTES)?),
            false => Err(Code::POLICY_VIOLATION.because(format_args!(
                "too many idempotent producers, which may use a quarter of this: {limit}"
            ))),
        }
    }

    pub(super) fn sweep_producers(&mut self, desk: &mut dyn Desk) {
        self.forget_sequences(self.idle_millis() / SEQUENCES_SHARE, desk);
        self.sweep_transactors(desk);
    }

    fn forget_sequences(&mut self, idle_millis: u64, desk: &mut dyn Desk) {
        let now = desk.now();
        self.sequences.retain(|&(producer, spot), sequences| {
            let is_kept = now.millis_since(sequences.used_at) < idle_millis
                && desk.stream_with_id(spot.0).is_some();
            if !is_kept {
                delete(desk, &Key::Sequences(producer, spot));
                desk.release(SEQUENCES_BYTES);
            }
            is_kept
        });
    }

    fn new_producer(&mut self, desk: &mut dyn Desk) -> Producer {
        self.next_producer += 1;
        put(desk, &Key::NextProducer, &self.next_producer);
        Producer { id: self.next_producer - 1, epoch: 0 }
    }
}

impl Sequences {
    fn remember(&mut self, batch: Remembered, now: Time) {
        if self.recent.len() == REMEMBERED_BATCHES {
            self.recent.pop_front();
        }
        self.recent.push_back(batch);
        (self.next, self.used_at) = (batch.first.wrapping_add(batch.count) & i32::MAX, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_keep_their_bytes() {
        let recent = [Remembered { first: 3, count: 4, offset: 5, stamped: Some(Time(7)) }].into();
        let sequences = Sequences { epoch: 1, next: 2, recent, used_at: Time(9) };
        let bytes = b"\x02\x04\x01\x06\x08\x05\x01\x07\x09";
        assert_eq!(waybill_model::service::encode(&sequences), bytes);
    }
}

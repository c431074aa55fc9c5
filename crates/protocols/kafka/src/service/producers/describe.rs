//! DescribeProducers, DescribeTransactions and ListTransactions.

use std::collections::BTreeMap;

use waybill_model::{Access, WriterId};

use super::Transactor;
use crate::code::Code;
use crate::service::Kafka;
use crate::service::visit::{Visit, by_topic, distinct};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Writer};

/// Kafka's. Here a transaction is decided in one step, so it is only ever in the first four.
const STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "CompleteCommit",
    "CompleteAbort",
    "PrepareCommit",
    "PrepareAbort",
    "PrepareEpochFence",
    "Dead",
];
const NO_COORDINATOR_EPOCH: i32 = -1;

impl Transactor {
    fn state(&self) -> &'static str {
        STATES[match (&self.transaction, self.has_committed) {
            (None, None) => 0,
            (Some(_), _) => 1,
            (None, Some(true)) => 2,
            (None, Some(false)) => 3,
        }]
    }
}

impl Kafka {
    pub(in crate::service) fn describe_producers<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = request.numbers()?;
        let mut by_spot = BTreeMap::<_, Vec<_>>::new();
        for (&(producer, spot), sequences) in
            self.sequences.iter().filter(|it| !it.1.recent.is_empty())
        {
            by_spot.entry(spot).or_default().push((producer, sequences));
        }
        response.put(NOT_THROTTLED).topics(topics, |response, name, partition| {
            let spot = visit.spot_for(Access::Read, name, partition);
            response.put(partition).code(&spot).cause(0, &spot);
            let partition = spot
                .as_ref()
                .ok()
                .and_then(|it| visit.desk.stream_with_id(it.0)?.partitions.get(it.1 as usize));
            response.each(
                spot.ok().and_then(|spot| by_spot.remove(&spot)).unwrap_or_default(),
                |response, (id, sequences)| {
                    let open_from =
                        partition.and_then(|it| it.open_transactions().get(&WriterId(id))).copied();
                    response
                        .put(id)
                        .put(i32::from(sequences.epoch))
                        .put((sequences.next - 1) & i32::MAX);
                    response.put(sequences.used_at.0).put(NO_COORDINATOR_EPOCH).put(open_from);
                },
            );
        });
        Ok(())
    }

    pub(in crate::service) fn describe_transactions<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let ids: Vec<&str> = request.get()?;
        response.put(NOT_THROTTLED).each(distinct(ids, |id| *id), |response, id| {
            let found = visit.check_transactional_id(id).and_then(|()| {
                Ok(self.transactors.get(id).ok_or(Code::TRANSACTIONAL_ID_NOT_FOUND)?)
            });
            response.code(&found).put(id);
            let (transactor, transaction) =
                (found.as_ref().ok(), found.as_ref().ok().and_then(|it| it.transaction.as_ref()));
            response
                .put(transactor.map_or("", |it| it.state()))
                .put(transactor.map_or(0, |it| it.timeout_millis as u32));
            response.put(transaction.map(|it| it.began.0)).put(transactor.map(|it| it.producer.id));
            response.put(transactor.map_or(-1, |it| it.producer.epoch));
            let mut topics = by_topic(
                visit.desk,
                transaction.iter().flat_map(|it| &it.spots).map(|&spot| (spot, ())),
            );
            topics.retain(|topic| visit.topic(topic.0).is_ok());
            response.each(topics, |response, (name, partitions)| {
                response.put(name).put(&partitions.into_iter().map(|it| it.0).collect::<Vec<_>>());
            });
        });
        Ok(())
    }

    pub(in crate::service) fn list_transactions<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (states, mut producers): (Vec<&str>, Vec<i64>) = (request.get()?, request.get()?);
        let longer_than = request.since::<i64>(1)?.and_then(|millis| u64::try_from(millis).ok());
        producers.sort_unstable();
        let (known, unknown): (Vec<_>, Vec<_>) =
            distinct(states, |it| *it).into_iter().partition(|it| STATES.contains(it));
        let passes = |(id, it): &(&String, &Transactor)| {
            let age_millis = it
                .transaction
                .as_ref()
                .map(|transaction| visit.desk.now().millis_since(transaction.began));
            ((known.is_empty() && unknown.is_empty()) || known.contains(&it.state()))
                && (producers.is_empty()
                    || producers.binary_search(&(it.producer.id as i64)).is_ok())
                && longer_than.is_none_or(|millis| age_millis > Some(millis))
                && visit.desk.allows(visit.caller, Access::Write, id)
        };
        response.put(NOT_THROTTLED).put(Code::NONE).put(&unknown);
        response.each(
            self.transactors.iter().filter(passes).collect::<Vec<_>>(),
            |response, (id, transactor)| {
                response.put(&**id).put(transactor.producer.id).put(transactor.state());
            },
        );
        Ok(())
    }
}

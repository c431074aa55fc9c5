//! The requests that move partitions and their leaders about. Here every node has them all, in one
//! journal, so each is met as things stand or refused.

use std::collections::BTreeSet;

use waybill_model::Access;

use super::Kafka;
use super::metadata::Replicas;
use super::visit::{Visit, distinct, spot_in};
use crate::code::{Code, Outcome};
use crate::wire::{NO_TEXT, NOT_THROTTLED, Parsed, Reader, Topics, Uuid, Writer};

/// The name of the one log directory.
const JOURNAL: &str = "journal";
const METADATA_TOPIC: &str = "__cluster_metadata";
const UNKNOWN: Option<u64> = None;

impl Kafka {
    pub(super) fn describe_log_dirs<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = visit.these_or_all(request.numbers_or_null()?).into_iter().filter_map(
            |(name, numbers)| {
                let partitions = visit.topic(name).ok()?.partitions;
                let sizes = numbers
                    .into_iter()
                    .filter_map(|it| Some((it, partitions.get(it as usize)?.size_bytes())));
                Some((name, sizes.collect()))
            },
        );
        response.put(NOT_THROTTLED).since(3, Code::NONE).each(
            [topics.collect::<Vec<_>>()],
            |response, topics| {
                response.put(Code::NONE).put(JOURNAL).topics(
                    topics,
                    |response, _, (partition, size_bytes)| {
                        let (lag, is_future) = (0_u64, false);
                        response.put(partition).put(size_bytes).put(lag).put(is_future);
                    },
                );
                response.since(4, UNKNOWN).since(4, UNKNOWN);
            },
        );
        Ok(())
    }

    pub(super) fn alter_replica_log_dirs<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let moves = request
            .each(|it| Ok((it.get::<&str>()?, it.numbers()?)))?
            .into_iter()
            .flat_map(|(path, topics)| {
                topics.into_iter().map(move |(name, numbers)| {
                    (name, numbers.into_iter().map(|it| (it, path)).collect())
                })
            });
        response.put(NOT_THROTTLED).topics(
            moves.collect::<Vec<_>>(),
            |response, name, (partition, path)| {
                let outcome = visit.spot_for(Access::Configure, name, partition);
                response
                    .put(partition)
                    .code(&outcome.and(
                        (path == JOURNAL).then_some(()).ok_or(Code::LOG_DIR_NOT_FOUND.into()),
                    ));
            },
        );
        Ok(())
    }

    pub(super) fn elect_leaders<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (_kind, topics): (Option<i8>, _) = (request.since(1)?, request.numbers_or_null()?);
        // Without names, only the partitions that needed an election are listed.
        response.put(NOT_THROTTLED).since(1, Code::NONE).topics(
            topics.unwrap_or_default(),
            |response, name, partition| {
                let outcome: Outcome = visit
                    .topic(name)
                    .and_then(|it| spot_in(it, partition))
                    .and(Err(Code::ELECTION_NOT_NEEDED.into()));
                response.put(partition).code(&outcome).cause(0, &outcome);
            },
        );
        Ok(())
    }

    pub(super) fn alter_partition_reassignments<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (_timeout_millis, may_change_factor): (i32, _) =
            (request.get()?, request.since(1)?.unwrap_or(true));
        let topics = request.topics(|it| Ok((it.get::<i32>()?, it.get::<Option<Vec<i32>>>()?)))?;
        let all: BTreeSet<_> = visit.asked.sites.nodes.iter().map(|site| site.id as i32).collect();
        response.put(NOT_THROTTLED).since(1, may_change_factor).put(Code::NONE).put(NO_TEXT);
        response.topics(topics, |response, name, (partition, nodes)| {
            let outcome =
                visit.spot_for(Access::Configure, name, partition).and(
                    match nodes.map(BTreeSet::from_iter) {
                        None => Err(Code::NO_REASSIGNMENT_IN_PROGRESS.into()),
                        Some(nodes) if nodes == all => Ok(()),
                        Some(_) => Err(Code::INVALID_REPLICA_ASSIGNMENT
                            .because("every node has every partition")),
                    },
                );
            response.put(partition).code(&outcome).cause(0, &outcome);
        });
        Ok(())
    }

    pub(super) fn list_partition_reassignments<'a>(
        &mut self,
        _: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (_timeout_millis, _topics): (i32, _) = (request.get()?, request.numbers_or_null()?);
        response.put(NOT_THROTTLED).put(Code::NONE).put(NO_TEXT).empty();
        Ok(())
    }

    /// The quorum is the virtual host's, and its log the journal.
    pub(super) fn describe_quorum<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = request.topics(Reader::get::<i32>)?;
        let (sites, (epoch, index)) = (&visit.asked.sites, visit.desk.progress());
        let replicas = Replicas::of(sites);
        response.put(Code::NONE).since(2, NO_TEXT).topics(topics, |response, name, partition| {
            let is_known = (name, partition) == (METADATA_TOPIC, 0);
            response.put(partition).put(if is_known {
                Code::NONE
            } else {
                Code::UNKNOWN_TOPIC_OR_PARTITION
            });
            response.since(2, NO_TEXT).put(replicas.leader_id()).put(epoch).put(index.0);
            response.each(&replicas.all, |response, &id| {
                let end = (Some(id) == replicas.leader).then_some(index.0);
                response
                    .put(id)
                    .since(2, Uuid::default())
                    .put(end)
                    .since(1, UNKNOWN)
                    .since(1, UNKNOWN);
            });
            response.empty();
        });
        if response.version >= 2 {
            response.each(&sites.nodes, |response, site| {
                response
                    .put(site.id)
                    .each([site], |it, site| _ = it.put("KAFKA").put(&*site.host).put(site.port));
            });
        }
        Ok(())
    }
}

impl Visit<'_> {
    fn these_or_all<'v>(&'v self, topics: Option<Topics<'v, i32>>) -> Topics<'v, i32> {
        let all = || {
            self.topics()
                .into_iter()
                .map(|it| (&*it.spec.name, (0..it.partitions.len() as i32).collect()))
                .collect()
        };
        topics.map_or_else(all, |topics| distinct(topics, |topic| topic.0))
    }
}

//! A group's offsets: OffsetCommit, OffsetFetch and OffsetDelete.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use waybill_model::service::Desk;
use waybill_model::{Access, Time};

use super::{CONSUMER_PROTOCOL, Group, ITEM_BYTES, Phase};
use crate::code::{Code, Outcome};
use crate::service::stored::Key;
use crate::service::visit::{Visit, by_topic, delete, distinct, put, reserve};
use crate::service::{Kafka, Spot};
use crate::wire::{NO_LEADER_EPOCH, NOT_THROTTLED, Parsed, Reader, Topics, Writer};

const MAX_METADATA_BYTES: usize = 4096;
const NO_OFFSET: i64 = -1;

/// Stored field by field.
#[derive(Clone, Serialize, Deserialize)]
pub struct Committed {
    pub offset: i64,
    leader_epoch: i32,
    metadata: String,
    pub at: Time,
}

/// Who a client says that it is in its group.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub generation: i32,
    pub member: &'a str,
    pub instance: Option<&'a str>,
}

impl<'a> Claim<'a> {
    /// Of a client that has assigned itself its partitions, or of an operator.
    pub const NONE: Self = Self { generation: -1, member: "", instance: None };

    pub fn read(request: &mut Reader<'a>, instance_since: i16) -> Parsed<Self> {
        let (generation, member) = (request.get()?, request.get()?);
        Ok(Self {
            generation,
            member,
            instance: request.since::<Option<&str>>(instance_since)?.flatten(),
        })
    }

    fn is_none(self) -> bool {
        self.generation < 0 && self.member.is_empty() && self.instance.is_none()
    }
}

impl Committed {
    pub fn size_bytes(&self) -> usize {
        ITEM_BYTES / 2 + 2 * self.metadata.len()
    }
}

pub fn read_offsets<'a>(
    request: &mut Reader<'a>,
    epoch_since: i16,
    at: Time,
) -> Parsed<Topics<'a, (i32, Committed)>> {
    request.topics(|it| {
        let (partition, offset) = (it.get()?, it.get()?);
        let leader_epoch = it.since(epoch_since)?.unwrap_or(NO_LEADER_EPOCH);
        Ok((
            partition,
            Committed {
                offset,
                leader_epoch,
                metadata: it.get::<Option<&str>>()?.unwrap_or_default().into(),
                at,
            },
        ))
    })
}

impl Group {
    pub fn put_offset(&mut self, spot: Spot, committed: Committed, desk: &mut dyn Desk) {
        put(desk, &Key::Offset(&self.name, spot), &committed);
        self.offsets.insert(spot, committed);
    }

    pub(super) fn delete_offset(&mut self, spot: Spot, desk: &mut dyn Desk) {
        self.offsets.remove(&spot).inspect(|_| delete(desk, &Key::Offset(&self.name, spot)));
    }
}

impl Kafka {
    pub(in crate::service) fn offset_commit<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (name, claim) = (request.get()?, Claim::read(request, 7)?);
        let retention_millis =
            request.when::<i64>(request.version <= 4)?.map_or(0, |it| it.max(0) as u64);
        // They are kept for at least as long as that.
        let at = visit.desk.now().plus_millis(retention_millis.saturating_sub(self.idle_millis()));
        let topics = read_offsets(request, 6, at)?;

        let allowed = self.check_claim(visit, name, claim, false);
        let offsets = visit.answer_commit(
            (name, self.groups.get(name)),
            topics,
            &allowed,
            response.since(3, NOT_THROTTLED),
        );
        self.commit_offsets(name, offsets, visit.desk);
        Ok(())
    }

    pub(in crate::service) fn commit_offsets(
        &mut self,
        name: &str,
        offsets: Vec<(Spot, Committed)>,
        desk: &mut dyn Desk,
    ) {
        if !offsets.is_empty() {
            self.ensure_group(name, desk.now());
            self.with_group(name, desk, |group, desk| {
                offsets.into_iter().for_each(|(spot, it)| group.put_offset(spot, it, desk))
            });
        }
    }

    /// A member that has lost its partitions must not move their offsets any more.
    pub(in crate::service) fn check_claim(
        &mut self,
        visit: &Visit<'_>,
        name: &str,
        claim: Claim<'_>,
        is_in_transaction: bool,
    ) -> Outcome {
        visit.check_group(Access::Read, name)?;
        let group = self.groups.get_mut(name).filter(|group| !group.roll.members.is_empty());
        if claim.is_none() && (is_in_transaction || group.is_none()) {
            return Ok(());
        }
        let group = group.ok_or(Code::UNKNOWN_MEMBER_ID)?;
        group.hear(claim, visit.desk.now())?;
        match group.phase {
            Phase::Syncing { .. } if !is_in_transaction => Err(Code::REBALANCE_IN_PROGRESS.into()),
            _ => Ok(()),
        }
    }

    pub(in crate::service) fn offset_fetch<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let groups = match request.version {
            ..8 => vec![(request.get()?, request.numbers_or_null()?)],
            _ => request.each(|it| {
                let (name, _member, _epoch): (&str, Option<Option<&str>>, Option<i32>) =
                    (it.get()?, it.since(9)?, it.since(9)?);
                Ok((name, it.numbers_or_null()?))
            })?,
        };
        let needs_stable = request.since(7)? == Some(true);

        let put_group = |response: &mut Writer, (name, topics)| {
            self.put_offsets(visit, name, topics, needs_stable, response)
        };
        response.since(3, NOT_THROTTLED);
        match response.version {
            ..8 => groups.into_iter().for_each(|group| put_group(response, group)),
            _ => {
                _ = response.each(distinct(groups, |it| it.0), |response, group| {
                    put_group(response.put(group.0), group)
                })
            }
        }
        Ok(())
    }

    fn put_offsets(
        &self,
        visit: &Visit<'_>,
        name: &str,
        topics: Option<Topics<'_, i32>>,
        needs_stable: bool,
        response: &mut Writer,
    ) {
        let (allowed, group) = (visit.check_group(Access::Read, name), self.groups.get(name));
        let undecided =
            if needs_stable { self.offsets_in_transactions(name) } else { BTreeSet::new() };
        let mut topics = topics.unwrap_or_else(|| {
            let spots = group.iter().flat_map(|group| group.offsets.keys()).map(|&spot| (spot, ()));
            let known =
                by_topic(visit.desk, spots).into_iter().filter(|it| visit.topic(it.0).is_ok());
            known
                .map(|(name, partitions)| {
                    (name, partitions.into_iter().map(|it| it.0 as i32).collect())
                })
                .collect()
        });
        let mut seen = BTreeSet::new();
        topics
            .iter_mut()
            .for_each(|(name, numbers)| numbers.retain(|&it| seen.insert((*name, it))));
        // Version 1 has no error for the whole group.
        topics.retain(|_| allowed.is_ok() || response.version < 2);
        response.topics(topics, |response, topic, partition| {
            let found = match allowed.clone().and_then(|()| visit.topic(topic)) {
                Ok(topic) if undecided.contains(&(topic.id, partition as u32)) => {
                    Err(Code::UNSTABLE_OFFSET_COMMIT.into())
                }
                Ok(topic) => {
                    Ok(group.and_then(|group| group.offsets.get(&(topic.id, partition as u32))))
                }
                Err(failure) if failure.code == Code::UNKNOWN_TOPIC_OR_PARTITION => Ok(None),
                Err(failure) => Err(failure),
            };
            let committed = found.as_ref().ok().copied().flatten();
            response.put(partition).put(committed.map_or(NO_OFFSET, |it| it.offset));
            response.since(5, committed.map_or(NO_LEADER_EPOCH, |it| it.leader_epoch));
            response.put(committed.map_or("", |it| &it.metadata)).code(&found);
        });
        if response.version >= 2 {
            response.code(&allowed);
        }
    }

    pub(in crate::service) fn offset_delete<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let (name, topics) = (request.get()?, request.topics(Reader::get::<i32>)?);
        let subscribed = visit.check_group(Access::Configure, name).and_then(|()| {
            let roll = &self.groups.get(name).ok_or(Code::GROUP_ID_NOT_FOUND)?.roll;
            let topics = roll
                .members
                .values()
                .map(|it| it.topics().filter(|_| roll.protocol_type == CONSUMER_PROTOCOL));
            Ok(BTreeSet::from_iter(
                topics.collect::<Option<Vec<_>>>().ok_or(Code::NON_EMPTY_GROUP)?.concat(),
            ))
        });
        let mut deleted = Vec::new();
        let topics = if subscribed.is_ok() { topics } else { Vec::new() };
        response.code(&subscribed).put(NOT_THROTTLED).topics(
            topics,
            |response, topic, partition| {
                let spot = match subscribed.as_ref().is_ok_and(|topics| topics.contains(topic)) {
                    true => Err(Code::GROUP_SUBSCRIBED_TO_TOPIC.into()),
                    false => visit.spot_for(Access::Read, topic, partition),
                };
                response.put(partition).code(&spot);
                deleted.extend(spot);
            },
        );
        self.with_group(name, visit.desk, |group, desk| {
            deleted.into_iter().for_each(|spot| group.delete_offset(spot, desk))
        });
        Ok(())
    }
}

impl Visit<'_> {
    /// Writes each partition's outcome, and returns the offsets that are to be stored.
    pub(in crate::service) fn answer_commit(
        &mut self,
        (name, group): (&str, Option<&Group>),
        topics: Topics<'_, (i32, Committed)>,
        allowed: &Outcome,
        response: &mut Writer,
    ) -> Vec<(Spot, Committed)> {
        let (mut offsets, mut size_bytes) = (Vec::new(), 0);
        response.topics(topics, |response, topic, (partition, committed)| {
            let spot = allowed.clone().and_then(|()| {
                let spot = self.spot_for(Access::Read, topic, partition)?;
                if committed.metadata.len() > MAX_METADATA_BYTES {
                    return Err(Code::OFFSET_METADATA_TOO_LARGE.into());
                }
                let former = group.and_then(|group| group.offsets.get(&spot));
                let growth_bytes = former.map_or(name.len() + committed.size_bytes(), |it| {
                    committed.size_bytes().saturating_sub(it.size_bytes())
                });
                reserve(self.desk, growth_bytes, Code::INVALID_COMMIT_OFFSET_SIZE)?;
                size_bytes += growth_bytes;
                Ok(spot)
            });
            response.put(partition).code(&spot);
            offsets.extend(spot.map(|spot| (spot, committed)));
        });
        self.desk.release(size_bytes);
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_committed_offset_keeps_its_bytes() {
        let committed =
            Committed { offset: 3, leader_epoch: -1, metadata: "m".into(), at: Time(9) };
        assert_eq!(waybill_model::service::encode(&committed), b"\x06\x01\x01m\x09");
    }
}

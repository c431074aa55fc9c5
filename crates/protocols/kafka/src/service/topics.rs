//! Making and deleting topics, adding partitions, and deleting records.

use std::collections::BTreeMap;

use waybill_model::stream::arguments;
use waybill_model::{Access, QueueId, QueueSpec, Sites, Value};

use super::Kafka;
use super::topic_configs::Settings;
use super::visit::{Visit, distinct, spot_in};
use crate::code::{Code, Outcome};
use crate::wire::{NOT_THROTTLED, Parsed, Reader, Uuid, Writer};

/// For a number of partitions or of replicas.
const BY_DEFAULT: i32 = -1;
const UP_TO_THE_END: i64 = -1;
const MAX_NEW_TOPICS: usize = 10_000;

struct NewTopic<'a> {
    name: &'a str,
    partitions: i32,
    replicas: i16,
    /// A partition and its nodes.
    assignments: Vec<(i32, Vec<i32>)>,
    configs: Vec<(&'a str, Option<&'a str>)>,
}

impl Kafka {
    pub(super) fn create_topics<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = request.each(|it| {
            Ok(NewTopic {
                name: it.get()?,
                partitions: it.get()?,
                replicas: it.get()?,
                assignments: it.each(|it| Ok((it.get()?, it.get()?)))?,
                configs: it.each(|it| Ok((it.get()?, it.get()?)))?,
            })
        })?;
        let (_timeout_millis, only_validates): (i32, bool) = (request.get()?, request.get()?);

        self.cluster_id(visit);
        let mut mentions = BTreeMap::<_, usize>::new();
        topics.iter().for_each(|topic| *mentions.entry(topic.name).or_default() += 1);
        response.put(NOT_THROTTLED).each(
            distinct(topics, |topic| topic.name),
            |response, topic| {
                let wanted = match (mentions.len(), mentions[topic.name]) {
                    (..=MAX_NEW_TOPICS, 1) => self.spec_of(visit, &topic),
                    (_, 1) => Err(Code::POLICY_VIOLATION
                        .because(format_args!("a request makes up to {MAX_NEW_TOPICS} topics"))),
                    _ => Err(Code::INVALID_REQUEST.because("the request names it twice")),
                };
                let made = wanted.and_then(|(spec, partitions)| {
                    Ok((visit.put_topic(spec.clone(), only_validates)?, spec, partitions))
                });
                let id = made
                    .as_ref()
                    .ok()
                    .and_then(|made| made.0)
                    .map_or(Uuid::default(), |id| self.topic_id(id));
                response.put(topic.name).since(7, id).code(&made).cause(0, &made);
                if response.version >= 5 {
                    let Ok((_, spec, partitions)) = made else {
                        response.put(BY_DEFAULT).put(BY_DEFAULT as i16).length(None);
                        return;
                    };
                    response.put(partitions).put(visit.asked.sites.nodes.len() as i16);
                    response.each(
                        Settings::of(&spec, &self.limits).describe(&self.limits),
                        |response, config| {
                            response
                                .put(config.name)
                                .put(config.value.as_deref())
                                .put(false)
                                .put(config.source)
                                .put(false);
                        },
                    );
                }
            },
        );
        Ok(())
    }

    /// With its number of partitions.
    fn spec_of(&self, visit: &Visit<'_>, topic: &NewTopic<'_>) -> Outcome<(QueueSpec, u32)> {
        let NewTopic { name, partitions, replicas, ref assignments, .. } = *topic;
        match visit.topic_for(Access::Configure, name) {
            Ok(_) => {
                return Err(Code::TOPIC_ALREADY_EXISTS
                    .because(format_args!("Topic '{name}' already exists.")));
            }
            Err(failure) if failure.code != Code::UNKNOWN_TOPIC_OR_PARTITION => {
                return Err(failure);
            }
            Err(_) => {}
        }
        let (sites, replicas) = (&visit.asked.sites, i32::from(replicas));
        let partitions = match (partitions, replicas) {
            (BY_DEFAULT, BY_DEFAULT) if !assignments.is_empty() => {
                assignments.iter().try_for_each(|(_, nodes)| check_nodes(nodes, sites))?;
                assignments.len() as u32
            }
            _ if !assignments.is_empty() => {
                return Err(
                    Code::INVALID_REQUEST.because("an assignment takes the place of both numbers")
                );
            }
            (BY_DEFAULT, _) => self.limits.kafka_partitions.value as u32,
            (1.., _) => partitions as u32,
            _ => {
                return Err(
                    Code::INVALID_PARTITIONS.because("a topic needs at least one partition")
                );
            }
        };
        if replicas != BY_DEFAULT && !(1..=sites.nodes.len() as i32).contains(&replicas) {
            let cause = format_args!(
                "a replication factor of {replicas} cannot be met by {} node(s)",
                sites.nodes.len()
            );
            return Err(Code::INVALID_REPLICATION_FACTOR.because(cause));
        }
        let mut settings = Settings::default();
        for &(config, value) in &topic.configs {
            settings.set(config, value, sites, &self.limits)?;
        }
        Ok((settings.new_topic(name, partitions, &self.limits), partitions))
    }

    pub(super) fn delete_topics<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = match request.version {
            6.. => request.each(|it| Ok((it.get::<Option<&str>>()?, it.get::<Uuid>()?)))?,
            _ => request
                .get::<Vec<&str>>()?
                .into_iter()
                .map(|name| (Some(name), Uuid::default()))
                .collect(),
        };
        let mut has_deleted = false;
        response.put(NOT_THROTTLED).each(topics, |response, (name, id)| {
            let found = self
                .find_topic(visit, id, name)
                .and_then(|it| visit.topic_for(Access::Configure, &it.spec.name));
            let found = found.map(|topic| (topic.spec.name.clone(), self.topic_id(topic.id)));
            found.iter().for_each(|(name, _)| visit.desk.delete_queue(name));
            has_deleted |= found.is_ok();
            let (name, id) = found.as_ref().map_or((name, id), |(name, id)| (Some(name), *id));
            response.put(name).since(6, id).code(&found).cause(5, &found);
        });
        if has_deleted {
            self.sweep(visit.desk);
        }
        Ok(())
    }

    pub(super) fn create_partitions<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = request.each(|it| {
            Ok((it.get::<&str>()?, it.get::<i32>()?, it.each_or_null(Reader::get::<Vec<i32>>)?))
        })?;
        let (_timeout_millis, only_validates): (i32, bool) = (request.get()?, request.get()?);

        response.put(NOT_THROTTLED).each(topics, |response, (name, count, assignments)| {
            let spec = visit.topic_for(Access::Configure, name).and_then(|topic| {
                let now = topic.partitions.len();
                let Some(added @ 1..) =
                    usize::try_from(count).ok().and_then(|count| count.checked_sub(now))
                else {
                    return Err(Code::INVALID_PARTITIONS
                        .because(format_args!("the topic has {now} partition(s) already")));
                };
                if assignments.as_ref().is_some_and(|assignments| assignments.len() != added) {
                    return Err(Code::INVALID_REPLICA_ASSIGNMENT
                        .because("expected one for each new partition"));
                }
                assignments
                    .iter()
                    .flatten()
                    .try_for_each(|nodes| check_nodes(nodes, &visit.asked.sites))?;
                let mut spec = topic.spec.clone();
                spec.arguments.remove(arguments::PARTITIONS);
                spec.arguments.0.push((arguments::PARTITIONS.into(), Value::I32(count)));
                Ok(spec)
            });
            let outcome = spec.and_then(|spec| visit.put_topic(spec, only_validates));
            response.put(name).code(&outcome).cause(0, &outcome);
        });
        Ok(())
    }

    pub(super) fn delete_records<'a>(
        &mut self,
        visit: &mut Visit<'a>,
        request: &mut Reader<'a>,
        response: &mut Writer,
    ) -> Parsed {
        let topics = request.topics(|it| Ok((it.get::<i32>()?, it.get::<i64>()?)))?;
        response.put(NOT_THROTTLED).topics(topics, |response, name, (partition, offset)| {
            let wanted = visit.topic_for(Access::Configure, name).and_then(|topic| {
                let spot = spot_in(topic, partition)?;
                let bounds = topic.partitions[spot.1 as usize].bounds();
                if !Settings::of(topic.spec, &self.limits).deletes() {
                    return Err(Code::POLICY_VIOLATION
                        .because("the topic's cleanup.policy does not allow deleting"));
                }
                let start = if offset == UP_TO_THE_END { bounds.end } else { offset as u64 };
                (start <= bounds.end)
                    .then_some((spot, start.max(bounds.start)))
                    .ok_or(Code::OFFSET_OUT_OF_RANGE.into())
            });
            wanted.iter().for_each(|&((stream, partition), start)| {
                visit.desk.trim(stream, partition, start)
            });
            response.put(partition).put(wanted.as_ref().ok().map(|wanted| wanted.1)).code(&wanted);
        });
        Ok(())
    }
}

impl Visit<'_> {
    pub(super) fn put_topic(
        &mut self,
        spec: QueueSpec,
        only_validates: bool,
    ) -> Outcome<Option<QueueId>> {
        Ok(match only_validates {
            true => self.desk.check_stream(self.caller, &spec).map(|()| None)?,
            false => Some(self.desk.put_stream(self.caller, spec)?),
        })
    }
}

/// Every node gets every partition, so any list of them is met.
fn check_nodes(nodes: &[i32], sites: &Sites) -> Outcome {
    let is_known = |id: &i32| sites.nodes.iter().any(|site| site.id as i32 == *id);
    match !nodes.is_empty() && nodes.iter().all(is_known) {
        true => Ok(()),
        false => Err(Code::INVALID_REPLICA_ASSIGNMENT
            .because("it names no node, or one that is not in the cluster")),
    }
}

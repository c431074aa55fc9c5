//! Kafka's controller, group coordinator and transaction coordinator. A handler reads its whole
//! request before it changes anything, and then writes its response.

mod acls;
mod configs;
mod groups;
mod metadata;
mod placement;
mod producers;
mod stored;
mod topic_configs;
mod topics;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId, StreamView};
use waybill_model::survey::GroupSurvey;
use waybill_model::{Access, Error, Limits, QueueId, Quoted, Time};

use self::groups::Group;
use self::producers::{Sequences, Transactor};
use self::stored::Key;
use crate::api::Api;
use crate::calls::{Asked, Call, Notice};
use crate::code::{Code, Outcome};
use crate::names;
use crate::wire::{Parsed, Reader, Writer};

/// How many times what has become idle is looked for, within the shortest time that it is kept.
const SWEEPS_PER_LIFETIME: u64 = 50;

/// A stream and one of its partitions. A topic that is made again is another stream.
type Spot = (QueueId, u32);

pub fn new_service(limits: Arc<Limits>) -> Box<dyn Service> {
    let (groups, joining, transactors, open, sequences, alarms) = Default::default();
    Box::new(Kafka {
        limits,
        identity: None,
        next_producer: 0,
        groups,
        joining,
        transactors,
        open,
        sequences,
        alarms,
        sweep_at: None,
        thinned_at: Time(0),
    })
}

struct Kafka {
    limits: Arc<Limits>,
    /// Makes the cluster's id, and half of each topic's.
    identity: Option<u64>,
    next_producer: u64,
    groups: BTreeMap<String, Group>,
    /// The group that each is waiting for.
    joining: BTreeMap<Caller, String>,
    /// By transactional id.
    transactors: BTreeMap<String, Transactor>,
    /// Those of them that have a transaction.
    open: BTreeSet<String>,
    /// By producer.
    sequences: BTreeMap<(u64, Spot), Sequences>,
    /// At most one for each group and transactional id.
    alarms: BTreeSet<(Time, Due)>,
    sweep_at: Option<Time>,
    /// When `sequences` was last searched for room.
    thinned_at: Time,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Group(String),
    Transaction(String),
}

/// Who is asking, and the engine that does it for them.
struct Visit<'a> {
    caller: Caller,
    asked: &'a Asked<'a>,
    desk: &'a mut dyn Desk,
    /// The response is sent later, or not at all.
    ending: Ending,
}

enum Ending {
    Respond,
    Wait,
    HangUp(&'static str),
}

type Handler = for<'a> fn(&mut Kafka, &mut Visit<'a>, &mut Reader<'a>, &mut Writer) -> Parsed;

fn handler_of(api: Api) -> Option<Handler> {
    Some(match api {
        Api::Metadata => Kafka::metadata,
        Api::DescribeTopicPartitions => Kafka::describe_topic_partitions,
        Api::DescribeCluster => Kafka::describe_cluster,
        Api::FindCoordinator => Kafka::find_coordinator,
        Api::CreateTopics => Kafka::create_topics,
        Api::DeleteTopics => Kafka::delete_topics,
        Api::CreatePartitions => Kafka::create_partitions,
        Api::DeleteRecords => Kafka::delete_records,
        Api::DescribeConfigs => Kafka::describe_configs,
        Api::AlterConfigs => Kafka::alter_configs,
        Api::IncrementalAlterConfigs => Kafka::incremental_alter_configs,
        Api::JoinGroup => Kafka::join_group,
        Api::SyncGroup => Kafka::sync_group,
        Api::Heartbeat => Kafka::heartbeat,
        Api::LeaveGroup => Kafka::leave_group,
        Api::ListGroups => Kafka::list_groups,
        Api::DescribeGroups => Kafka::describe_groups,
        Api::DeleteGroups => Kafka::delete_groups,
        Api::OffsetCommit => Kafka::offset_commit,
        Api::OffsetFetch => Kafka::offset_fetch,
        Api::OffsetDelete => Kafka::offset_delete,
        Api::InitProducerId => Kafka::init_producer_id,
        Api::AddPartitionsToTxn => Kafka::add_partitions_to_txn,
        Api::AddOffsetsToTxn => Kafka::add_offsets_to_txn,
        Api::TxnOffsetCommit => Kafka::txn_offset_commit,
        Api::EndTxn => Kafka::end_txn,
        Api::DescribeProducers => Kafka::describe_producers,
        Api::DescribeTransactions => Kafka::describe_transactions,
        Api::ListTransactions => Kafka::list_transactions,
        Api::DescribeLogDirs => Kafka::describe_log_dirs,
        Api::AlterReplicaLogDirs => Kafka::alter_replica_log_dirs,
        Api::ElectLeaders => Kafka::elect_leaders,
        Api::AlterPartitionReassignments => Kafka::alter_partition_reassignments,
        Api::ListPartitionReassignments => Kafka::list_partition_reassignments,
        Api::DescribeQuorum => Kafka::describe_quorum,
        Api::DescribeAcls => Kafka::describe_acls,
        Api::CreateAcls => Kafka::create_acls,
        Api::DeleteAcls => Kafka::delete_acls,
        Api::Produce
        | Api::Fetch
        | Api::ListOffsets
        | Api::ApiVersions
        | Api::SaslHandshake
        | Api::SaslAuthenticate => {
            return None;
        }
    })
}

impl Kafka {
    /// `None` if the response is sent later.
    fn serve(&mut self, caller: Caller, asked: &Asked<'_>, desk: &mut dyn Desk) -> Option<Notice> {
        let api = Api::of(asked.key).filter(|api| api.versions().contains(&asked.version));
        let Some((api, handler)) = api.zip(api.and_then(handler_of)) else {
            return Some(Notice::Refused {
                cause: format!("the leader does not serve request {}", asked.key),
            });
        };
        // A response may tell of anything that has been done, and a crash must not take that back.
        if api != Api::Heartbeat {
            desk.await_earlier_calls();
        }
        let mut visit = Visit { caller, asked, desk, ending: Ending::Respond };
        let (mut request, mut response) =
            (Reader::new(api, asked.version, asked.body), Writer::new(api, asked.version));
        match (handler(self, &mut visit, &mut request, &mut response), visit.ending) {
            (Err(cause), _) => Some(Notice::Refused {
                cause: format!(
                    "a request {api:?} (version {}) is malformed: {cause}",
                    asked.version
                ),
            }),
            (Ok(()), Ending::Respond) => Some(response.into_notice()),
            (Ok(()), Ending::Wait) => None,
            (Ok(()), Ending::HangUp(cause)) => Some(Notice::Refused { cause: cause.into() }),
        }
    }

    /// `slot` is the owner's note of when it is set for. An alarm is only ever moved forward.
    fn set_alarm(
        alarms: &mut BTreeSet<(Time, Due)>,
        due: impl Fn() -> Due,
        slot: &mut Option<Time>,
        at: Time,
    ) {
        if slot.is_none_or(|set_for| at < set_for) {
            slot.replace(at).map(|set_for| alarms.remove(&(set_for, due())));
            alarms.insert((at, due()));
        }
    }

    fn idle_millis(&self) -> u64 {
        1000 * self.limits.kafka_max_idle_seconds.value
    }

    fn plan_sweep(&mut self, now: Time) {
        if self.sweep_at.is_none()
            && !(self.groups.is_empty() && self.transactors.is_empty() && self.sequences.is_empty())
        {
            self.sweep_at =
                Some(now.plus_millis((self.idle_millis() / SWEEPS_PER_LIFETIME).max(100)));
        }
    }

    /// Forgets what has been idle for too long, or is about a stream that has gone.
    fn sweep(&mut self, desk: &mut dyn Desk) {
        self.sweep_groups(desk);
        self.sweep_producers(desk);
    }
}

impl Service for Kafka {
    fn id(&self) -> ServiceId {
        ServiceId::KAFKA
    }

    fn start(&mut self, entries: Entries, desk: &mut dyn Desk) {
        self.restore(entries, desk);
        self.plan_sweep(desk.now());
    }

    fn handle_call(
        &mut self,
        caller: Caller,
        call: service::Call,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let notice = match (service::decode_borrowing(&call.body), call.message) {
            (Some(Call::Append(append)), Some(batch)) => {
                Some(Notice::Appended(self.append(caller, &append, batch, desk)))
            }
            (Some(Call::Identify(nonce)), _) => Some(Notice::Identity(self.identity(nonce, desk))),
            (Some(Call::Request(asked)), _) => self.serve(caller, &asked, desk),
            _ => return Err(service::unknown_call("Kafka")),
        };
        notice.into_iter().for_each(|notice| desk.tell(caller, &notice));
        self.plan_sweep(desk.now());
        Ok(())
    }

    fn handle_departure(&mut self, caller: Caller, desk: &mut dyn Desk) {
        if let Some(name) = self.joining.remove(&caller) {
            self.with_group(&name, desk, |group, desk| group.forget_caller(caller, desk));
        }
    }

    fn next_alarm(&self) -> Option<Time> {
        self.alarms.first().map(|alarm| alarm.0).into_iter().chain(self.sweep_at).min()
    }

    fn handle_time(&mut self, desk: &mut dyn Desk) {
        let now = desk.now();
        while self.alarms.first().is_some_and(|alarm| alarm.0 <= now) {
            match self.alarms.pop_first() {
                Some((_, Due::Group(name))) => {
                    _ = self.with_group(&name, desk, |group, _| group.alarm = None)
                }
                Some((_, Due::Transaction(id))) => self.check_transaction_timeout(&id, desk),
                None => {}
            }
        }
        if self.sweep_at.take_if(|at| *at <= now).is_some() {
            self.sweep(desk);
            self.plan_sweep(now);
        }
    }

    fn survey_groups(&self) -> Vec<GroupSurvey> {
        self.groups.iter().map(|(name, group)| group.survey(name)).collect()
    }
}

impl Visit<'_> {
    fn topic(&self, name: &str) -> Outcome<StreamView<'_>> {
        names::check_topic(name)?;
        Ok(self.desk.stream(self.caller, name)?)
    }

    /// A topic to which the caller has that access.
    fn topic_for(&self, access: Access, name: &str) -> Outcome<StreamView<'_>> {
        match self.desk.may_use(self.caller, access, name) {
            true => self.topic(name),
            false => Err(self.refusal(Code::TOPIC_AUTHORIZATION_FAILED, access, "topic", name)),
        }
    }

    fn spot_for(&self, access: Access, topic: &str, partition: i32) -> Outcome<Spot> {
        spot_in(self.topic_for(access, topic)?, partition)
    }

    /// Permissions match the names of groups as they do those of queues.
    fn check_group(&self, access: Access, name: &str) -> Outcome {
        match self.desk.allows(self.caller, access, name) {
            true => Ok(()),
            false => Err(self.refusal(Code::GROUP_AUTHORIZATION_FAILED, access, "group", name)),
        }
    }

    fn check_transactional_id(&self, id: &str) -> Outcome {
        match self.desk.allows(self.caller, Access::Write, id) {
            true => Ok(()),
            false => Err(self.refusal(
                Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                Access::Write,
                "transactional id",
                id,
            )),
        }
    }

    fn refusal(
        &self,
        code: Code,
        access: Access,
        kind: &'static str,
        name: &str,
    ) -> crate::code::Failure {
        let (resource, user) = (
            self.desk.resource(kind, &name[..name.floor_char_boundary(255)]),
            self.desk.user_of(self.caller),
        );
        code.because(format_args!(
            "{access} access to {resource} refused for user {}",
            Quoted(user)
        ))
    }
}

fn spot_in(topic: StreamView<'_>, partition: i32) -> Outcome<Spot> {
    let partition =
        u32::try_from(partition).ok().filter(|&it| (it as usize) < topic.partitions.len());
    Ok((topic.id, partition.ok_or(Code::UNKNOWN_TOPIC_OR_PARTITION)?))
}

/// Puts things about partitions, which are in order, under the names of their topics.
fn by_topic<T>(
    desk: &dyn Desk,
    items: impl IntoIterator<Item = (Spot, T)>,
) -> Vec<(&str, Vec<(u32, T)>)> {
    let mut topics: Vec<(&str, Vec<_>)> = Vec::new();
    for ((id, partition), item) in items {
        let Some(stream) = desk.stream_with_id(id) else { continue };
        match topics.last_mut().filter(|last| last.0 == stream.spec.name) {
            Some(last) => last.1.push((partition, item)),
            None => topics.push((&stream.spec.name, vec![(partition, item)])),
        }
    }
    topics
}

/// Without repeats, each of which could cost a long answer.
fn distinct<T, K: Ord>(mut items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let mut seen = BTreeSet::new();
    items.retain(|item| seen.insert(key(item)));
    items
}

/// An error unless the service may take so much more memory.
fn check_room(desk: &mut dyn Desk, size_bytes: usize, code: Code) -> Outcome {
    reserve(desk, size_bytes, code).map(|()| desk.release(size_bytes))
}

fn reserve(desk: &mut dyn Desk, size_bytes: usize, code: Code) -> Outcome {
    match (size_bytes > 0).then(|| desk.reserve(size_bytes)) {
        // It passes, so it gets a code that clients retry.
        Some(Err(error @ Error::DiskFull)) => Err(Code::COORDINATOR_NOT_AVAILABLE.because(error)),
        Some(Err(error)) => Err(code.because(error)),
        Some(Ok(())) | None => Ok(()),
    }
}

/// Corrects what has been reserved for one thing.
fn reweigh(desk: &mut dyn Desk, reserved_bytes: &mut usize, size_bytes: usize) {
    desk.release(std::mem::replace(reserved_bytes, size_bytes));
    desk.reserve_regardless(size_bytes);
}

fn put(desk: &mut dyn Desk, key: &Key<'_>, value: &impl serde::Serialize) {
    desk.put(service::encode(key), service::encode(value));
}

fn delete(desk: &mut dyn Desk, key: &Key<'_>) {
    desk.delete(service::encode(key));
}

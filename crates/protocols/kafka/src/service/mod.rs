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
mod visit;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::service::{self, Caller, Desk, Entries, Service, ServiceId};
use waybill_model::survey::GroupSurvey;
use waybill_model::{Error, Limits, QueueId, Time};

use self::groups::Group;
use self::producers::{Sequences, Transactor};
use self::visit::{Ending, Visit};
use crate::api::Api;
use crate::calls::{Asked, Call, Notice};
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

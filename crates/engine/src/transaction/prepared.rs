//! Two-phase commit. A prepared transaction's queue is durable, and its role names the branch and
//! the deliveries that it has locked. Deleting the queue is what ends the branch.

use std::sync::Arc;

use waybill_model::trail::Place;
use waybill_model::{
    Branch, BranchProblem, Change, DeliveryTag, Error, Locked, Outcome, QueueSpec, Reply, Role,
    Time, TransactionId,
};

use super::{Goal, Settled, Transaction};
use crate::arguments::QueueRules;
use crate::queue::{Purpose, Queue};
use crate::unacked::{InFlight, Kept, Terms};
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

pub struct Prepared {
    pub(super) queue: QueueKey,
    /// `None` while it is being prepared.
    pub(super) at: Option<Time>,
}

impl Engine {
    pub(crate) fn prepare(
        &mut self,
        channel: ChannelKey,
        id: TransactionId,
        name: Vec<u8>,
    ) -> Result<(), Error> {
        self.check_may_prepare(&name)?;
        let key = self.close_transaction(channel, id)?;
        self.begin_prepare(channel, key, name);
        Ok(())
    }

    pub(super) fn check_may_prepare(&self, name: &[u8]) -> Result<(), Error> {
        if self.prepared.contains_key(name) || self.overruled.contains_key(name) {
            return Err(Error::Branch { name: name.to_vec(), problem: BranchProblem::Exists });
        }
        let limit = self.config.limits.max_prepared_transactions;
        if !limit.allows((self.prepared.len() + self.overruled.len()) as u64 + 1) {
            return Err(Error::TooMany { what: "prepared transactions", limit });
        }
        Ok(())
    }

    pub(super) fn begin_prepare(&mut self, channel: ChannelKey, key: QueueKey, name: Vec<u8>) {
        let user = self.connections[self.channels[channel].connection].user;
        // Only `waybill check` and traces show the name.
        let spec =
            QueueSpec { name: Place::PREPARED.into(), durable: true, ..QueueSpec::default() };
        let queue = self.new_queue(spec, QueueRules::default(), Some(user));
        queue
            .durable_id
            .inspect(|&queue| self.cx.log.append(Change::Became { queue, role: Role::Preparing }));
        let branch = self.queues.insert(Box::new(Queue { purpose: Purpose::Transaction, ..queue }));
        self.prepared.insert(name.clone(), Prepared { queue: branch, at: None });
        self.begin_commit(channel, key, Goal::Prepare { name, branch });
    }

    pub(super) fn finish_prepare(&mut self, name: Vec<u8>, key: QueueKey, settled: Vec<Settled>) {
        let lock = |Settled { delivery, outcome, .. }: &Settled| {
            let queue = self.queues.get(delivery.queue)?.stored_as(delivery.is_journaled())?;
            let InFlight { id, size_bytes, priority, .. } = *delivery;
            let Terms { returns, expires, group, .. } =
                delivery.terms.as_deref().copied().unwrap_or_default();
            Some(Locked {
                queue,
                id,
                outcome: *outcome,
                size_bytes,
                priority,
                returns,
                expires,
                group,
            })
        };
        let (locked, prepared_at) = (settled.iter().filter_map(lock).collect(), self.cx.now);
        let role = Role::Prepared(Arc::new(Branch { name: name.clone(), prepared_at, locked }));
        let queue = self.queues[key].durable_id.expect("a branch's queue is durable");
        self.cx.log.append(Change::Became { queue, role });
        self.add_prepared(name, key, prepared_at, settled);
    }

    /// `locked` are those of the branch's locks whose queues and messages are still there.
    pub(crate) fn restore_prepared(
        &mut self,
        key: QueueKey,
        branch: &Branch,
        locked: Vec<(QueueKey, &Locked)>,
    ) {
        let settled = locked.into_iter().map(|(queue, locked)| {
            let Locked { id, outcome, size_bytes, priority, returns, expires, group, .. } = *locked;
            let terms = Terms { returns, expires, group, ..Terms::default() }.boxed();
            let delivery = InFlight {
                id,
                queue,
                consumer: None,
                size_bytes,
                priority,
                redelivered: true,
                kept: Kept::Journal,
                terms,
            };
            Settled { channel: ChannelKey::default(), tag: DeliveryTag(0), delivery, outcome }
        });
        self.add_prepared(branch.name.clone(), key, branch.prepared_at, settled.collect());
    }

    fn add_prepared(&mut self, name: Vec<u8>, queue: QueueKey, at: Time, settled: Vec<Settled>) {
        self.transactions.insert(queue, Transaction { settled, ..Transaction::default() });
        self.prepared.insert(name, Prepared { queue, at: Some(at) });
    }

    pub(crate) fn commit_prepared(
        &mut self,
        channel: ChannelKey,
        name: Vec<u8>,
    ) -> Result<(), Error> {
        let key = self.undecided(self.channels[channel].connection, &name)?;
        self.begin_commit(channel, key, Goal::CommitPrepared { name, overruled: None });
        Ok(())
    }

    pub(super) fn rollback_prepared(
        &mut self,
        who: ConnectionKey,
        name: &[u8],
    ) -> Result<(), Error> {
        let key = self.undecided(who, name)?;
        self.prepared.remove(name);
        self.queues[key].trace_rollback_of_prepared(&mut self.cx);
        let Transaction { settled, shared, .. } = self.end_transaction(key);
        // Only a client that knows of the rollback will deal with its deliveries again.
        let is_undone = self.is_member(shared, who);
        self.dissolve(shared, Some(who), is_undone);
        if is_undone {
            self.unsettle(settled);
        } else {
            for settled in settled {
                self.conclude(settled.delivery, Outcome::Requeue);
            }
        }
        Ok(())
    }

    /// With those that an operator has decided, so that their coordinator learns of it.
    pub(crate) fn list_prepared(&self, who: ConnectionKey) -> Reply {
        let prepared =
            self.prepared.iter().filter_map(|(name, it)| Some((name, self.user_of(it), it.at?)));
        let overruled = self.overruled.values().map(|it| (&it.name, &*it.user, it.prepared_at));
        let own = prepared.chain(overruled).filter(|(_, user, _)| self.may_act_for(who, user));
        Reply::Prepared(own.map(|(name, _, at)| (name.clone(), at)).collect())
    }

    pub(super) fn user_of(&self, branch: &Prepared) -> &str {
        self.queues[branch.queue].declared_by.map_or("", |user| self.quotas.name_of(user))
    }

    pub(super) fn undecided(&self, who: ConnectionKey, name: &[u8]) -> Result<QueueKey, Error> {
        let problem = match self.prepared.get(name) {
            None => self.verdict_on(who, name),
            Some(branch) if !self.may_act_for(who, self.user_of(branch)) => BranchProblem::Foreign,
            Some(&Prepared { queue, at: Some(_) })
                if !self.transactions[queue].is_being_decided() =>
            {
                return Ok(queue);
            }
            Some(_) => BranchProblem::Busy,
        };
        Err(Error::Branch { name: name.to_vec(), problem })
    }
}

//! Transactions that belong to connections and not to a channel. One with a name is an open branch,
//! which several connections can join, and any can decide.

use std::collections::BTreeMap;

use slotmap::SlotMap;
use waybill_model::{BranchProblem, BranchStep, Error, Event, LogIndex, Reply, TransactionId};

use super::Goal;
use super::lost::LostBranches;
use crate::quota::UserKey;
use crate::{ChannelKey, ConnectionKey, Engine, QueueKey};

slotmap::new_key_type! { pub struct SharedKey; }

#[derive(Default)]
pub struct Sharing {
    all: SlotMap<SharedKey, Shared>,
    open_branches: BTreeMap<Vec<u8>, SharedKey>,
    lost: LostBranches,
}

/// One connection's part.
#[derive(Default)]
pub struct Memberships(BTreeMap<TransactionId, SharedKey>);

/// It lasts until it is decided or has no member.
struct Shared {
    /// Until it is being prepared or committed.
    name: Option<Vec<u8>>,
    user: UserKey,
    members: Vec<(ConnectionKey, TransactionId)>,
    /// The error says why it takes no more.
    work: Result<QueueKey, Error>,
}

impl Engine {
    pub(crate) fn join(
        &mut self,
        channel: ChannelKey,
        id: TransactionId,
        name: Option<Vec<u8>>,
    ) -> Result<(), Error> {
        let who = self.channels[channel].connection;
        self.leave_shared(who, id);
        let joined = self.connections[who].shared_transactions.get_or_insert_default().0.len();
        let user = self.connections[who].user;
        let key = match name.as_ref().and_then(|name| self.sharing.open_branches.get(name)) {
            Some(&key) if self.sharing.all[key].user == user => key,
            Some(_) => return Err(problem(name.unwrap_or_default(), BranchProblem::Foreign)),
            None => {
                let is_lost = name
                    .as_ref()
                    .is_some_and(|name| self.sharing.lost.remove(self.quotas.name_of(user), name));
                let work = if is_lost { Err(Error::Abandoned) } else { Ok(self.new_transaction()) };
                let shared =
                    Shared { name: name.clone(), user, members: Vec::new(), work: work.clone() };
                let key = self.sharing.all.insert(shared);
                work.into_iter().for_each(|work| self.transactions[work].shared = Some(key));
                self.sharing.open_branches.extend(name.map(|name| (name, key)));
                key
            }
        };
        self.sharing.all[key].members.push((who, id));
        self.connections[who].shared_transactions.get_or_insert_default().0.insert(id, key);
        // To leave is to roll back, so that the other members cannot commit without this one.
        self.check_room_for_transaction(joined).inspect_err(|_| self.leave_shared(who, id))
    }

    /// Answers by itself.
    pub(crate) fn take_step(
        &mut self,
        channel: ChannelKey,
        name: Vec<u8>,
        step: BranchStep,
    ) -> Result<(), Error> {
        let who = self.channels[channel].connection;
        let open = self.sharing.open_branches.get(&name).copied();
        if open.is_some_and(|key| {
            !self.may_act_for(who, self.quotas.name_of(self.sharing.all[key].user))
        }) {
            return Err(problem(name, BranchProblem::Foreign));
        }
        self.sharing.lost.remove(self.quotas.name_of(self.connections[who].user), &name);
        match (step, open) {
            (BranchStep::Prepare, Some(shared)) => {
                return self.prepare_shared(channel, shared, name);
            }
            (BranchStep::CommitAtOnce, Some(shared)) => {
                let key = self.close_shared(channel, shared)?;
                self.begin_commit(channel, key, Goal::Commit);
                return Ok(());
            }
            (BranchStep::Prepare | BranchStep::CommitAtOnce, None) => {
                self.undecided(who, &name)?;
                return Err(problem(name, BranchProblem::Exists));
            }
            (BranchStep::Rollback | BranchStep::Abandon, Some(shared)) => {
                self.spoil(shared, who, &Error::Abandoned);
                self.dissolve(open, Some(who), true);
            }
            (BranchStep::Rollback, None) => self.rollback_prepared(who, &name)?,
            (BranchStep::Abandon, None) => {}
            (BranchStep::Overrule { commits }, _) => return self.overrule(channel, name, commits),
            (BranchStep::Forget, _) => return self.forget_verdict(channel, name),
        }
        self.reply_once_stored(channel, Reply::Done);
        Ok(())
    }

    fn prepare_shared(
        &mut self,
        channel: ChannelKey,
        shared: SharedKey,
        name: Vec<u8>,
    ) -> Result<(), Error> {
        let who = self.channels[channel].connection;
        if let Err(error) = self.check_may_prepare(&name) {
            self.spoil(shared, who, &error);
        }
        let key = self.close_shared(channel, shared)?;
        if self.transactions[key].entries > 0 {
            self.begin_prepare(channel, key, name);
        } else {
            self.end_transaction(key);
            self.dissolve(Some(shared), Some(who), false);
            self.outbox.reply(&mut self.channels[channel].address, LogIndex(0), Reply::Empty);
        }
        Ok(())
    }

    pub(super) fn membership(&self, who: ConnectionKey, id: TransactionId) -> Option<SharedKey> {
        self.connections[who].shared_transactions.as_ref()?.0.get(&id).copied()
    }

    pub(super) fn is_member(&self, key: Option<SharedKey>, who: ConnectionKey) -> bool {
        let shared = key.and_then(|key| self.sharing.all.get(key));
        shared.is_some_and(|shared| shared.members.iter().any(|member| member.0 == who))
    }

    /// `None` if the connection does not share its transactions.
    #[inline]
    pub(super) fn shared_work(
        &self,
        who: ConnectionKey,
        id: TransactionId,
    ) -> Option<Result<QueueKey, Error>> {
        let key = self.connections[who].shared_transactions.as_ref()?.0.get(&id);
        Some(key.map_or(Err(Error::Abandoned), |&key| self.sharing.all[key].work.clone()))
    }

    /// An error ends it for all its members.
    pub(super) fn close_shared(
        &mut self,
        channel: ChannelKey,
        key: SharedKey,
    ) -> Result<QueueKey, Error> {
        let shared = &mut self.sharing.all[key];
        shared.name.take().map(|name| self.sharing.open_branches.remove(&name));
        std::mem::replace(&mut shared.work, Err(Error::Abandoned)).inspect_err(|_| {
            self.dissolve(Some(key), Some(self.channels[channel].connection), true)
        })
    }

    /// For a command that was meant for a transaction and has failed. Returns whether that is shared.
    #[cold]
    pub(crate) fn spoil_shared(
        &mut self,
        who: ConnectionKey,
        id: Option<TransactionId>,
        error: &Error,
    ) -> bool {
        id.and_then(|id| self.membership(who, id)).inspect(|&key| self.spoil(key, who, error));
        id.is_some() && self.connections[who].shared_transactions.is_some()
    }

    /// Rolls it back, unless it is past that.
    fn spoil(&mut self, key: SharedKey, who: ConnectionKey, error: &Error) {
        let work = &mut self.sharing.all[key].work;
        if let Ok(transaction) = *work {
            *work = Err(error.clone());
            self.abandon(who, transaction);
        }
    }

    pub(super) fn leave_shared(&mut self, who: ConnectionKey, id: TransactionId) {
        let memberships = self.connections[who].shared_transactions.as_mut();
        let Some(key) = memberships.and_then(|all| all.0.remove(&id)) else { return };
        self.spoil(key, who, &Error::Abandoned);
        let Shared { name, user, members, .. } = &mut self.sharing.all[key];
        members.retain(|&member| member != (who, id));
        if members.is_empty() {
            name.iter().for_each(|name| self.sharing.lost.add(self.quotas.name_of(*user), name));
            self.dissolve(Some(key), None, true);
        }
    }

    pub(crate) fn leave_all_shared(&mut self, who: ConnectionKey) {
        let memberships = self.connections[who].shared_transactions.iter();
        for id in memberships.flat_map(|all| all.0.keys().copied()).collect::<Vec<_>>() {
            self.leave_shared(who, id);
        }
    }

    /// It has been decided. The members are told, but for the one that gets the answer.
    pub(super) fn dissolve(
        &mut self,
        key: Option<SharedKey>,
        decider: Option<ConnectionKey>,
        is_undone: bool,
    ) {
        let Some(shared) = key.and_then(|key| self.sharing.all.remove(key)) else { return };
        shared.name.map(|name| self.sharing.open_branches.remove(&name));
        for (who, transaction) in shared.members {
            let connection = &mut self.connections[who];
            connection.shared_transactions.as_mut().map(|all| all.0.remove(&transaction));
            if Some(who) != decider {
                let concluded = Event::Concluded { transaction, is_undone };
                self.outbox.send_to_connection(connection.id, LogIndex(0), concluded);
            }
        }
    }
}

fn problem(name: Vec<u8>, problem: BranchProblem) -> Error {
    Error::Branch { name, problem }
}

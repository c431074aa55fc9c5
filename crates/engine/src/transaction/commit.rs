//! A commit writes its messages first, in as many turns and batches as that takes, and marks them as
//! withheld. Then one batch decides: it lifts the marks, and has all else that the transaction does.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::survey::{BranchSurvey, Receipt};
use waybill_model::trail::{Deed, Rebuff, Way};
use waybill_model::{
    Change, Envelope, Error, IdSet, IfUnroutable, LogIndex, MessageId, Operation, Outcome, Removal,
    Reply, StagingId, TransactionId,
};

use super::Settled;
use crate::enqueue::Sender;
use crate::load::Reader;
use crate::queue::{Entry, Purpose, Warm};
use crate::schedule::Wait;
use crate::{ChannelKey, Engine, QueueKey};

pub enum Goal {
    Commit,
    /// The messages go to the queue of a new branch instead of their own.
    Prepare {
        name: Vec<u8>,
        branch: QueueKey,
    },
    /// It has been promised, so nothing may make it fail.
    CommitPrepared {
        name: Vec<u8>,
        /// If it is an operator who commits it.
        overruled: Option<Box<BranchSurvey>>,
    },
}

pub struct Commit {
    goal: Goal,
    /// `None` once the channel that asked to commit a prepared transaction has closed.
    channel: Option<ChannelKey>,
    staging: StagingId,
    staged: Vec<(QueueKey, Entry)>,
    demand: Demand,
    /// What the answer waits for.
    after: LogIndex,
}

/// How many messages and bytes are to enter each queue that refuses them when it is full.
pub type Demand = BTreeMap<QueueKey, (u64, u64)>;

pub fn add_demand(demand: &mut Demand, queue: QueueKey, size_bytes: u32) {
    let (messages, bytes) = demand.entry(queue).or_default();
    (*messages, *bytes) = (*messages + 1, *bytes + u64::from(size_bytes));
}

impl super::Transaction {
    pub(super) fn is_being_decided(&self) -> bool {
        self.commit.is_some()
    }
}

impl Engine {
    pub(crate) fn commit(&mut self, channel: ChannelKey, id: TransactionId) -> Result<(), Error> {
        let key = self.close_transaction(channel, id)?;
        self.begin_commit(channel, key, Goal::Commit);
        Ok(())
    }

    pub(super) fn begin_commit(&mut self, channel: ChannelKey, key: QueueKey, goal: Goal) {
        self.last_staging = self.last_staging.next();
        self.channels[channel].committing = Some(key);
        let enters_queues =
            !matches!(goal, Goal::Prepare { .. }) && self.queues[key].backlog.len() > 0;
        let is_behind = enters_queues && !self.commit_line.is_empty();
        self.commit_line.extend(enters_queues.then_some(key));
        let transaction = &mut self.transactions[key];
        transaction.entries = transaction.settled.len() as u64;
        transaction.commit = Some(Commit {
            goal,
            channel: Some(channel),
            staging: self.last_staging,
            staged: Vec::new(),
            demand: Demand::new(),
            after: LogIndex(0),
        });
        if !is_behind {
            self.schedule_queue(key);
            // At once, so that what the client sends next comes after it.
            self.run_queues();
        }
    }

    pub(super) fn leave_commit_line(&mut self, key: QueueKey) {
        let Some(position) = self.commit_line.iter().position(|other| *other == key) else {
            return;
        };
        self.commit_line.remove(position);
        if let Some(&next) = self.commit_line.front().filter(|_| position == 0) {
            self.schedule.put_off(next);
        }
    }

    /// The turn of a transaction's queue.
    pub(crate) fn write_commit(&mut self, key: QueueKey) {
        if self.commit_line.iter().position(|other| *other == key) > Some(0) {
            return;
        }
        let Some(mut commit) = self.transactions.get_mut(key).and_then(|t| t.commit.take()) else {
            return;
        };
        let written = self.write_messages(key, &mut commit);
        let checked =
            written.and_then(|is_done| is_done.then(|| self.check(key, &mut commit)).transpose());
        match checked {
            Ok(Some(repeats)) => self.decide(key, commit, &repeats),
            Ok(None) => self.transactions[key].commit = Some(commit),
            Err(error) => {
                let channel = commit.channel.expect("only a commit with a channel can fail");
                self.transactions[key].commit = Some(commit);
                self.abandon_commit(channel);
                self.fail_channel(channel, Operation::Request, error);
            }
        }
    }

    /// Returns whether all are written.
    fn write_messages(&mut self, key: QueueKey, commit: &mut Commit) -> Result<bool, Error> {
        while let Some(place @ (_, id)) = self.queues[key].backlog.ready.lanes().first() {
            let may_go_on = self.cx.has_work_left();
            let Some(warm) = may_go_on.then(|| self.read(key, id, Reader::Consumers)).flatten()
            else {
                return Ok(false);
            };
            if let Some(wait) = self.write_message(key, id, warm, commit)? {
                self.schedule.wait(wait, key, Reader::Consumers);
                return Ok(false);
            }
            let backlog = &mut self.queues[key].backlog;
            backlog.ready.remove(place);
            backlog.store.take(id, &mut self.cx.memory);
            self.cx.spend_work(1);
        }
        self.check_targets(key).map(|()| true)
    }

    /// If it has to wait, nothing is done.
    fn write_message(
        &mut self,
        key: QueueKey,
        id: MessageId,
        Warm { mut message, backing }: Warm,
        commit: &mut Commit,
    ) -> Result<Option<Wait>, Error> {
        let journaled = backing.is_journaled();
        match (&commit.goal, commit.channel) {
            (Goal::Commit | Goal::Prepare { .. }, Some(channel)) => {
                if self.is_ahead_of_disk(&message) {
                    return Ok(Some(Wait::ForDisk));
                }
                let if_unroutable = self.transactions[key].if_unroutable(id);
                match self.transactions[key].targets.get(&id) {
                    Some(&(target, _)) => self.lead_to_target(target)?,
                    None => self.route_as_asked(channel, &message, if_unroutable)?,
                }
                self.transactions[key].entries += self.route.queues.len().max(1) as u64;
                self.check_transaction_size(key)?;
                self.check_room_for_duplicate_id(&message.envelope())?;
                if self.route.queues.is_empty() {
                    let is_mandatory = if_unroutable == IfUnroutable::Return;
                    let after = self.count_unroutable(message, Some(channel), is_mandatory);
                    commit.after = commit.after.max(after);
                    return Ok(None);
                }
                if let Goal::Prepare { branch, .. } = commit.goal {
                    for &queue in &self.route.queues {
                        if self.queues[queue].rules.refuses_when_full() {
                            add_demand(&mut commit.demand, queue, message.body().len() as u32);
                        }
                    }
                    self.route.lead_to(branch, &self.queues);
                }
                if !self.has_room_for(&message) {
                    self.refuse_for_space(channel, false)?;
                }
            }
            _ => {
                // Nobody can be told any more that it has lost its route.
                if self.find_route(&message).is_err() || self.route.queues.is_empty() {
                    let fallback = self.fallback_queue();
                    self.route.lead_to(fallback, &self.queues);
                }
                if let Err(wait) = self.may_move(&message, journaled) {
                    // The others must not wait with it for a full disk to clear.
                    if wait == Wait::ForRoom {
                        self.leave_commit_line(key);
                    }
                    return Ok(Some(wait));
                }
            }
        }

        // A queue's TTL, and the age that it reports, count from when a message enters it.
        let envelope = message.envelope();
        if envelope.arrived < self.cx.now {
            message = message.with_envelope(Envelope { arrived: self.cx.now, ..envelope });
        }
        let (way, former) = match (&commit.goal, self.transactions[key].targets.get(&id)) {
            (Goal::CommitPrepared { .. }, _) => (Way::CommitOfPrepared, Some(id)),
            (_, Some(&(_, former))) => (Way::MovedInTransaction, Some(former)),
            (_, None) => (Way::PublishedInTransaction, None),
        };
        let Commit { staging, staged, channel, .. } = commit;
        let connection = channel.map(|channel| self.channels[channel].connection);
        let receipt =
            if way == Way::MovedInTransaction { Receipt::NotNeeded } else { Receipt::Commit };
        let sender = Sender { connection, receipt, way, former };
        let (_, after) = self.store_own(message, sender, |key, queue, entry, cx, _| {
            if let Some(queue) = queue.stored_as(entry.journaled) {
                cx.log.withhold(queue, *staging, entry.id, entry.size_bytes);
            }
            staged.push((key, entry));
        });
        commit.after = commit.after.max(after);
        Ok(None)
    }

    /// The last chance to fail. Returns which of the staged messages are repeats.
    fn check(&mut self, key: QueueKey, commit: &mut Commit) -> Result<Vec<bool>, Error> {
        let is_move = !self.transactions[key].targets.is_empty();
        commit.staged.retain(|(key, _)| self.queues.contains_key(*key));
        let (mut repeats, mut seen) = (Vec::with_capacity(commit.staged.len()), BTreeSet::new());
        for (key, entry) in &commit.staged {
            let queue = &mut self.queues[*key];
            let id = entry.duplicate_id.filter(|_| queue.purpose != Purpose::Transaction);
            let is_repeat = id.is_some_and(|id| {
                queue.duplicates.has_seen(id, entry.journaled, self.cx.now)
                    || seen.contains(&(*key, id, true))
                    || !seen.insert((*key, id, entry.journaled))
            });
            repeats.push(is_repeat);
            // An operator who moves messages does not mean to push others out.
            let may_refuse = is_move || queue.rules.refuses_when_full();
            if may_refuse && !is_repeat && matches!(commit.goal, Goal::Commit) {
                add_demand(&mut commit.demand, *key, entry.size_bytes);
            }
        }
        for (&key, &(messages, size_bytes)) in &commit.demand {
            if let Some(queue) = self.queues.get(key)
                && queue.has_no_room_for(messages, size_bytes)
            {
                return Err(Error::QueueFull(self.resource("queue", &queue.spec.name)));
            }
        }
        Ok(repeats)
    }

    /// Nothing in here seals the batch.
    fn decide(&mut self, key: QueueKey, commit: Commit, repeats: &[bool]) {
        let Commit { goal, channel, staging, staged, mut after, .. } = commit;
        self.cx.log.seal_if_large();
        let changes_before = self.cx.log.changes;
        let mut withdrawn = Vec::new();
        for ((key, entry), &is_repeat) in staged.iter().zip(repeats) {
            let queue = &mut self.queues[*key];
            let deed = if is_repeat { Deed::Withdrawn(Rebuff::Repeat) } else { Deed::Committed };
            queue.trace(entry.id, entry.journaled, deed, &mut self.cx);
            if is_repeat {
                queue.duplicates.repeats += 1;
                after = after.max(queue.duplicates.stored_by);
                withdrawn.push((*key, entry));
            } else if queue.purpose == Purpose::Transaction {
                queue.backlog.ready.insert((0, entry.id));
            } else {
                queue.admit(entry, &mut self.cx);
                self.schedule.add(*key, queue);
            }
        }
        self.withdraw(withdrawn);
        self.lift_marks(staging, &staged);

        let mut transaction = self.end_transaction(key);
        if let Goal::CommitPrepared { name, overruled } = &goal {
            self.prepared.remove(name);
            overruled.iter().for_each(|branch| self.record_verdict(branch));
        } else {
            for run in transaction.settled.chunk_by_mut(|a, b| a.channel == b.channel) {
                if self.channels.contains_key(run[0].channel) {
                    self.free_prefetch(run[0].channel, run.iter_mut().map(|it| &mut it.delivery));
                }
            }
        }
        let mut released = transaction.held_up;
        if let Goal::Prepare { name, branch } = goal {
            self.finish_prepare(name, branch, transaction.settled);
            self.transactions[branch].shared = transaction.shared;
        } else {
            let decider = channel.map(|channel| self.channels[channel].connection);
            self.dissolve(transaction.shared, decider, false);
            for Settled { delivery, outcome, .. } in transaction.settled {
                if let Some(queue) = self.queues.get_mut(delivery.queue) {
                    queue.habits.settled_in_transactions +=
                        u64::from(outcome == Outcome::Acknowledge);
                }
                released.extend(delivery.group().map(|_| delivery.queue));
                after = after.max(self.conclude(delivery, outcome));
            }
        }

        if self.cx.log.changes != changes_before {
            after = self.cx.log.open_index();
        }
        for key in released {
            self.queues
                .get_mut(key)
                .into_iter()
                .for_each(|queue| queue.released_by = queue.released_by.max(after));
        }
        // Not even its transient messages may be seen while a crash could still undo the rest.
        if let Some((_, first)) = staged.first().filter(|_| after == self.cx.log.open_index()) {
            self.cx.log.postpone_from(first.id);
        }
        if let Some(channel) = channel {
            let channel = &mut self.channels[channel];
            (channel.committing, channel.last_write) = (None, channel.last_write.max(after));
            self.outbox.reply(&mut channel.address, after, Reply::Done);
        }
    }

    /// The commit's channel is closing. Returns true if it has been undone, and false if it goes on.
    pub(super) fn stop_commit(&mut self, key: QueueKey) -> bool {
        let slot = &mut self.transactions[key].commit;
        let Some(commit) =
            slot.take_if(|commit| !matches!(commit.goal, Goal::CommitPrepared { .. }))
        else {
            slot.iter_mut().for_each(|commit| commit.channel = None);
            return false;
        };
        let Commit { goal, staging, mut staged, .. } = commit;
        staged.retain(|(key, _)| self.queues.contains_key(*key));
        let deed = Deed::Withdrawn(Rebuff::RolledBack);
        for (key, entry) in &staged {
            self.queues[*key].trace(entry.id, entry.journaled, deed, &mut self.cx);
        }
        self.withdraw(staged.iter().map(|(key, entry)| (*key, entry)).collect());
        self.lift_marks(staging, &staged);
        if let Goal::Prepare { name, branch } = goal {
            self.prepared.remove(&name);
            self.destroy_queue(branch);
        }
        true
    }

    /// Takes staged messages out of their queues again.
    fn withdraw(&mut self, entries: Vec<(QueueKey, &Entry)>) {
        let mut by_queue = BTreeMap::<QueueKey, IdSet>::new();
        for (key, entry) in entries {
            by_queue.entry(key).or_default().insert(entry.id);
            if let Some(queue) = self.queues[key].stored_as(entry.journaled) {
                self.cx.log.remove(queue, Removal::Withdrawn, entry.id, entry.size_bytes);
            }
        }
        for (key, ids) in by_queue {
            self.queues[key].backlog.store.discard(&ids, &mut self.cx.memory);
        }
    }

    fn lift_marks(&mut self, staging: StagingId, staged: &[(QueueKey, Entry)]) {
        let marked =
            staged.iter().filter_map(|(key, entry)| self.queues[*key].stored_as(entry.journaled));
        for queue in marked.collect::<BTreeSet<_>>() {
            self.cx.log.append(Change::Decided { queue, staging });
        }
    }
}

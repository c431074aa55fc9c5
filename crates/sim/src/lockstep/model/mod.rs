//! A broker without a disk, a memory budget or turns, which does one thing at a time.

mod cascade;
mod delivery;
mod queue;
mod restart;
mod routing;
mod transaction;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use waybill_model::{ConnectionId, ConsumerId, DeliveryTag, Outcome, Reason, Removal, Time};

pub use self::cascade::Moves;
pub use self::delivery::Deliveries;
use self::queue::{Copy, Place, Queue, State};
pub use self::restart::is_same;
pub use self::routing::{Binding, EXCHANGES, exchange_spec};
use self::transaction::Transaction;
use super::note::{Note, Shown};
use super::operation::{Answer, Name, Operation, Problem};
use crate::rules::Overflow;
use crate::subscription::Subscription;
use crate::{Reached, Tally};

pub const FALLBACK_QUEUE: Name = "DLQ";

#[derive(Clone, Default)]
pub struct Model {
    pub now: Time,
    pub queues: BTreeMap<Name, Queue>,
    pub exchanges: BTreeSet<Name>,
    pub bindings: BTreeSet<Binding>,
    pub channels: BTreeMap<ConnectionId, Channel>,
    /// Later ones have higher ids.
    pub consumers: BTreeMap<ConsumerId, Consumer>,
    pub branches: BTreeMap<u8, Transaction>,
    /// What the clients are to hear of the operation at hand, other than deliveries.
    pub answers: Vec<(ConnectionId, Answer)>,
    pub moves: Moves,
    pub tally: Tally,
    last_number: u64,
}

#[derive(Clone, Default)]
pub struct Channel {
    pub unacknowledged: BTreeMap<DeliveryTag, Held>,
    pub transaction: Transaction,
    prefetch: u32,
    last_tag: DeliveryTag,
}

#[derive(Clone, Copy)]
pub struct Consumer {
    pub client: ConnectionId,
    queue: Name,
    subscription: Subscription,
}

/// A delivery. Its queue may have been deleted since.
#[derive(Clone, Copy)]
pub struct Held {
    queue: Name,
    place: Place,
    consumer: Option<ConsumerId>,
}

impl Model {
    /// Does what the operation itself does. [`Model::cascade`] does what follows from that.
    pub fn apply(&mut self, client: ConnectionId, operation: &Operation) {
        match self.carry_out(client, operation) {
            Ok(answer) => self.answers.extend(answer.map(|answer| (client, answer))),
            Err(problem) => self.fail(client, problem),
        }
    }

    /// The operation needed the disk, which was full.
    pub fn refuse_for_space(&mut self, client: ConnectionId, operation: &Operation) {
        if let Operation::Publish(note) = operation {
            for name in self.route(note).unwrap_or_default() {
                self.count_if_repeat(name, note);
            }
            return self.answers.push((client, Answer::Refused));
        }
        self.reach_if(matches!(operation, Operation::Commit), Reached::CommitMetFullDisk);
        self.fail(client, Problem::DiskFull);
    }

    fn carry_out(
        &mut self,
        client: ConnectionId,
        operation: &Operation,
    ) -> Result<Option<Answer>, Problem> {
        match *operation {
            Operation::Wait => return Ok(None),
            Operation::Open { prefetch } => {
                self.channels.insert(client, Channel { prefetch, ..Channel::default() });
                self.answers.push((client, Answer::Done));
            }
            Operation::Close => {
                self.close(client, Outcome::Requeue);
                return Ok(Some(Answer::Closed));
            }
            Operation::Declare { queue, ref rules, paused } => {
                let queue = self.queues.entry(queue).or_default();
                (queue.rules, queue.last_used) = (rules.clone(), self.now);
                queue.paused = paused.unwrap_or(queue.paused);
                return Ok(Some(Answer::Count(queue.status(0).ready)));
            }
            Operation::Delete(name) => return Ok(Some(Answer::Count(self.delete(name)))),
            Operation::Purge(name) => {
                let queue = self.queue(name);
                let live = queue.places(Copy::is_live);
                live.iter().for_each(|&place| drop(queue.remove(place, Removal::Purged)));
                return Ok(Some(Answer::Count(live.len() as u64)));
            }
            Operation::DeclareExchange(name) => drop(self.exchanges.insert(name)),
            Operation::DeleteExchange(name) => {
                self.exchanges.remove(name);
                self.drop_loose_bindings();
            }
            Operation::Bind(binding) => drop(self.bindings.insert(binding)),
            Operation::Unbind(binding) => drop(self.bindings.remove(&binding)),
            Operation::Publish(ref note) => return self.publish(client, note).map(Some),
            Operation::Consume { queue, consumer, subscription } if subscription.browses => {
                self.answers.push((client, Answer::Done));
                self.browse(client, queue, subscription);
                return Ok(Some(Answer::Cancelled(consumer)));
            }
            Operation::Consume { queue, consumer, subscription } => {
                self.consumers.insert(consumer, Consumer { client, queue, subscription });
                self.queue(queue).keepers.clear();
            }
            Operation::Cancel(consumer) => self.cancel(consumer),
            Operation::Get { queue, auto_ack } => {
                return Ok(Some(self.get(client, queue, auto_ack)));
            }
            Operation::Settle { ref tags, outcome, in_transaction } => {
                for tag in tags {
                    let channel = self.channel(client);
                    let held =
                        channel.unacknowledged.remove(tag).expect("clients make no mistakes");
                    match in_transaction {
                        true => channel.transaction.settled.push((*tag, held, outcome)),
                        false => self.settle(held, outcome),
                    }
                }
                return Ok(None);
            }
            Operation::Stage(ref notes) => return self.stage(client, notes).map(|()| None),
            Operation::Commit => self.commit(client)?,
            Operation::Rollback => self.rollback(client),
            Operation::Prepare(branch) => self.prepare(client, branch)?,
            Operation::CommitPrepared(branch) => self.commit_prepared(branch)?,
            Operation::RollbackPrepared(branch) => self.rollback_prepared(branch)?,
            Operation::ListPrepared => {
                self.reach_if(!self.branches.is_empty(), Reached::BranchListed);
                return Ok(Some(Answer::Branches(self.branches.keys().copied().collect())));
            }
        }
        Ok(Some(Answer::Done))
    }

    fn publish(&mut self, client: ConnectionId, note: &Note) -> Result<Answer, Problem> {
        self.moves.is_one_publish = true;
        let mut targets = self.route(note).ok_or(Problem::NotFound)?;
        if targets.is_empty() {
            self.give_back(client, note);
        }
        targets.retain(|name| !self.count_if_repeat(name, note));
        let (full, taking): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|name| self.queues[name].refuses(1, note.size_bytes()));
        taking.into_iter().for_each(|name| self.enter(name, note.clone(), None));
        for &name in &full {
            self.tally.add(Reached::RefusedByLimit);
            let Queue { rules, ledgers: [unstored, _], .. } = self.queue(name);
            if rules.overflow == Overflow::RefuseAndDeadLetter && rules.dead_letters.is_some() {
                self.enter(name, note.clone(), Some(Reason::Overflow));
            } else {
                unstored.entered += 1;
                unstored.count_removed(Removal::Dropped, 1);
            }
        }
        Ok(if full.is_empty() { Answer::Confirmed } else { Answer::Refused })
    }

    fn give_back(&mut self, client: ConnectionId, note: &Note) {
        self.tally.add(Reached::Returned);
        self.answers.push((client, Answer::Returned(note.serial)));
    }

    fn count_if_repeat(&mut self, name: Name, note: &Note) -> bool {
        let Some(original) = self.queues[name].original_of(note) else { return false };
        self.queue(name).repeats += 1;
        self.tally.add(if original.recovered {
            Reached::RepeatAfterRestart
        } else {
            Reached::Repeat
        });
        true
    }

    fn enter(&mut self, name: Name, mut note: Note, doom: Option<Reason>) {
        self.last_number += 1;
        let (number, now) = (self.last_number, self.now);
        note.envelope.arrived = now;
        self.queue(name).enter(Rc::new(note), number, doom);
    }

    /// Returns how many messages were waiting.
    fn delete(&mut self, name: Name) -> u64 {
        for (id, consumer) in self.consumers.extract_if(.., |_, consumer| consumer.queue == name) {
            self.answers.push((consumer.client, Answer::Cancelled(id)));
        }
        let queue = self.queues.remove(name).expect("clients make no mistakes");
        self.drop_loose_bindings();
        queue.count(Copy::is_live).0
    }

    fn drop_loose_bindings(&mut self) {
        let exists = |name| self.exchanges.contains(name) || self.queues.contains_key(name);
        self.bindings.retain(|binding| exists(binding.exchange) && exists(binding.to));
    }

    fn fail(&mut self, client: ConnectionId, problem: Problem) {
        self.close(client, Outcome::Requeue);
        self.answers.push((client, Answer::Failed(problem)));
    }

    fn close(&mut self, client: ConnectionId, outcome: Outcome) {
        self.rollback(client);
        let channel = self.channels.remove(&client).expect("it is open");
        channel.unacknowledged.into_values().for_each(|held| self.settle(held, outcome));
        self.consumers_where(|consumer| consumer.client == client)
            .into_iter()
            .for_each(|id| self.cancel(id));
    }

    fn cancel(&mut self, id: ConsumerId) {
        let (consumer, now) = (self.consumers.remove(&id).expect("it is consuming"), self.now);
        let queue = self.queue(consumer.queue);
        queue.keepers.clear();
        queue.last_used = now;
    }

    pub fn consumers_where(&self, is_meant: impl Fn(&Consumer) -> bool) -> Vec<ConsumerId> {
        self.consumers
            .iter()
            .filter(|(_, consumer)| is_meant(consumer))
            .map(|(&id, _)| id)
            .collect()
    }

    pub fn consumers_of(&self, name: Name) -> Vec<ConsumerId> {
        self.consumers_where(|consumer| consumer.queue == name)
    }

    fn queue(&mut self, name: Name) -> &mut Queue {
        self.queues.get_mut(name).expect("the queue exists")
    }

    fn channel(&mut self, client: ConnectionId) -> &mut Channel {
        self.channels.get_mut(&client).expect("the channel is open")
    }

    fn reach_if(&mut self, holds: bool, reached: Reached) {
        if holds {
            self.tally.add(reached);
        }
    }
}

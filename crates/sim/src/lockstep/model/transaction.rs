//! Transactions, as `docs/transactions.md` describes them.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{ConnectionId, DeliveryTag, Outcome};

use super::{Held, Model, Name, Note, Problem};
use crate::Reached;

#[derive(Clone, Default)]
pub struct Transaction {
    pub notes: Vec<Note>,
    pub settled: Vec<(DeliveryTag, Held, Outcome)>,
}

/// A message on its way into one queue, and whether it is a repeat there.
type Entry = (Name, Note, bool);

impl Model {
    pub(super) fn stage(&mut self, client: ConnectionId, notes: &[Note]) -> Result<(), Problem> {
        for note in notes {
            self.route(note).ok_or(Problem::NotFound)?;
            self.channel(client).transaction.notes.push(note.clone());
        }
        Ok(())
    }

    pub(super) fn commit(&mut self, client: ConnectionId) -> Result<(), Problem> {
        let notes = self.take_routable(client)?;
        let entries = self.entries_of(&notes);
        self.expect_room(entries.iter().filter(|entry| !entry.2))?;
        let settled = std::mem::take(&mut self.channel(client).transaction.settled);
        self.decide(entries, settled);
        self.tally.add(Reached::Committed);
        self.reach_if(notes.len() > 1024, Reached::CommitOfManyTurns);
        let stored = notes.iter().filter(|note| note.envelope.persistent);
        self.reach_if(
            stored.map(Note::size_bytes).sum::<u64>() > 1 << 20,
            Reached::CommitOfManyBatches,
        );
        Ok(())
    }

    pub(super) fn rollback(&mut self, client: ConnectionId) {
        let channel = self.channel(client);
        let Transaction { notes, settled } = std::mem::take(&mut channel.transaction);
        channel.unacknowledged.extend(settled.iter().map(|&(tag, held, _)| (tag, held)));
        self.reach_if(!notes.is_empty() && !settled.is_empty(), Reached::RolledBack);
    }

    pub(super) fn prepare(&mut self, client: ConnectionId, branch: u8) -> Result<(), Problem> {
        if self.branches.contains_key(&branch) {
            return Err(Problem::Branch);
        }
        let notes = self.take_routable(client)?;
        // An id may be forgotten before the commit, so repeats need room too.
        let entries = self.entries_of(&notes);
        self.expect_room(entries.iter())?;
        let settled = std::mem::take(&mut self.channel(client).transaction.settled);
        self.branches.insert(branch, Transaction { notes, settled });
        self.tally.add(Reached::Prepared);
        Ok(())
    }

    pub(super) fn commit_prepared(&mut self, branch: u8) -> Result<(), Problem> {
        let Transaction { notes, settled } =
            self.branches.remove(&branch).ok_or(Problem::Branch)?;
        let entries = self.entries_of(&notes);
        self.decide(entries, settled);
        self.tally.add(Reached::BranchCommitted);
        Ok(())
    }

    pub(super) fn rollback_prepared(&mut self, branch: u8) -> Result<(), Problem> {
        for (_, held, _) in self.branches.remove(&branch).ok_or(Problem::Branch)?.settled {
            self.settle(held, Outcome::Requeue);
        }
        self.tally.add(Reached::BranchRolledBack);
        Ok(())
    }

    /// Returns the others to their publisher.
    fn take_routable(&mut self, client: ConnectionId) -> Result<Vec<Note>, Problem> {
        let mut routable = Vec::new();
        for note in std::mem::take(&mut self.channel(client).transaction.notes) {
            match self.route(&note).ok_or(Problem::NotFound)?.is_empty() {
                true => self.give_back(client, &note),
                false => routable.push(note),
            }
        }
        Ok(routable)
    }

    fn entries_of(&mut self, notes: &[Note]) -> Vec<Entry> {
        let (mut entries, mut seen) = (Vec::new(), BTreeSet::new());
        for note in notes {
            let routed = self.route(note).filter(|names| !names.is_empty());
            self.reach_if(routed.is_none(), Reached::BranchLostRoute);
            for name in routed.unwrap_or_else(|| vec![self.fallback_queue()]) {
                let queue = &self.queues[name];
                let is_repeat = note.envelope.duplicate_id.is_some_and(|id| {
                    queue.original_of(note).is_some()
                        || seen.contains(&(name, id, true))
                        || !seen.insert((name, id, queue.stores(note)))
                });
                entries.push((name, note.clone(), is_repeat));
            }
        }
        entries
    }

    fn expect_room<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) -> Result<(), Problem> {
        let mut demand = BTreeMap::<Name, (u64, u64)>::new();
        for (name, note, _) in entries {
            let (messages, bytes) = demand.entry(name).or_default();
            (*messages, *bytes) = (*messages + 1, *bytes + note.size_bytes());
        }
        if demand
            .iter()
            .any(|(name, &(messages, bytes))| self.queues[name].refuses(messages, bytes))
        {
            self.tally.add(Reached::CommitMetFullQueue);
            return Err(Problem::QueueFull);
        }
        Ok(())
    }

    fn decide(&mut self, entries: Vec<Entry>, settled: Vec<(DeliveryTag, Held, Outcome)>) {
        for (name, note, is_repeat) in entries {
            match is_repeat {
                true => self.queue(name).repeats += 1,
                false => self.enter(name, note, None),
            }
        }
        settled.into_iter().for_each(|(_, held, outcome)| self.settle(held, outcome));
    }
}

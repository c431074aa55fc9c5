//! What Raft promises, checked on all that replicas give their writers and find at a start.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use waybill_journal::LogEntry;
use waybill_journal::replica::{Ballot, Contents, Order};
use waybill_model::LogIndex;
use waybill_model::cluster::{Membership, ReplicaId};

use crate::verdict::{Verdict, ensure};
use crate::{Reached, Tally};

/// No batch is this large unless it has a part of a message that is larger still.
const PART_BYTES: usize = 1 << 20;

/// Of one lineage.
#[derive(Default)]
pub struct History {
    /// The latest that is known to be committed, and an index from which it counts.
    pub membership: Option<(LogIndex, Arc<Membership>)>,
    committed: BTreeMap<LogIndex, LogEntry>,
    /// The node that has won each term.
    leaders: BTreeMap<u64, usize>,
    promises: BTreeMap<ReplicaId, Promise>,
}

/// What a replica has been told is durable, and so may have told others.
#[derive(Clone, Copy, Debug, Default)]
struct Promise {
    term: u64,
    vote: Option<ReplicaId>,
    synced: LogIndex,
}

/// Follows one process.
pub struct Witness {
    /// `None` for a stranger, whose lineage is no longer followed.
    id: Option<ReplicaId>,
    uncommitted: VecDeque<LogEntry>,
    committed: LogIndex,
    /// Each order's ticket, ballot and last batch.
    unwritten: VecDeque<(u64, Option<Ballot>, LogIndex)>,
    last_ticket: u64,
}

impl Witness {
    pub fn last_ticket(&self) -> u64 {
        self.last_ticket
    }
}

impl History {
    pub fn latest_term(&self) -> u64 {
        self.leaders.last_key_value().map_or(0, |(&term, _)| term)
    }

    pub fn latest_leader(&self) -> Option<usize> {
        self.leaders.last_key_value().map(|(_, &number)| number)
    }

    pub fn committed(&self) -> LogIndex {
        self.committed.last_key_value().map_or(LogIndex(0), |(&index, _)| index)
    }

    pub fn knows_leader(&self, term: u64, number: usize) -> bool {
        self.leaders.get(&term) == Some(&number)
    }

    pub fn note_leader(&mut self, term: u64, number: usize, last: LogIndex) -> Verdict {
        ensure!(
            term < self.latest_term() || last > self.committed(),
            "node {number} has won term {term} without batch {}, which is committed",
            self.committed()
        );
        let other = self.leaders.insert(term, number);
        ensure!(other.is_none(), "term {term} has two leaders, nodes {other:?} and {number}");
        Ok(())
    }

    pub fn note_start(
        &mut self,
        ballot: &Ballot,
        contents: &Contents,
        is_stranger: bool,
    ) -> Verdict<Witness> {
        let (mut uncommitted, mut committed) = (VecDeque::new(), LogIndex(0));
        let id = (!is_stranger).then_some(ballot.id);
        if let (Contents::Shared(position), false) = (contents, is_stranger) {
            (uncommitted, committed) = (position.tail.clone().into(), position.committed);
            let (found, expected) =
                (position.state.terms.of(committed), self.committed.get(&committed));
            ensure!(
                expected.is_none_or(|entry| Some(entry.term) == found),
                "two histories: batch {committed} has term {found:?} at a start"
            );
            if let Some(membership) = &position.state.membership {
                self.membership.get_or_insert_with(|| (committed, membership.clone()));
            }
        }
        if let Some(id) = id {
            let synced = uncommitted.back().map_or(committed, |entry: &LogEntry| entry.index);
            let found = Promise { term: ballot.term, vote: ballot.vote, synced };
            let promised = self.promises.insert(id, found).unwrap_or_default();
            ensure!(
                found.synced >= promised.synced && found.follows(promised),
                "replica {id} has forgotten what it acknowledged: {promised:?}, and now {found:?}"
            );
        }
        Ok(Witness { id, uncommitted, committed, unwritten: VecDeque::new(), last_ticket: 0 })
    }

    /// For a replica whose disk has gone back in time.
    pub fn excuse(&mut self, id: ReplicaId) {
        self.promises.remove(&id);
    }

    /// A copy may lack what was never committed.
    pub fn note_install(&mut self, witness: &Witness) {
        if let Some(promise) = witness.id.and_then(|id| self.promises.get_mut(&id)) {
            promise.synced = promise.synced.min(witness.committed);
        }
    }

    /// Returns whether the order replaces batches.
    pub fn note_order(
        &mut self,
        witness: &mut Witness,
        order: &Order,
        tally: &mut Tally,
    ) -> Verdict<bool> {
        witness.last_ticket = order.ticket;
        let Some(id) = witness.id else { return Ok(false) };
        let (promise, mut is_cutting) = (self.promises.entry(id).or_default(), false);
        if let Some(first) = order.entries.first().map(|entry| entry.index) {
            ensure!(
                first > witness.committed,
                "replica {id} replaces batch {first}, which is committed"
            );
            while witness.uncommitted.pop_back_if(|entry| entry.index >= first).is_some() {
                is_cutting = true;
            }
            let kept = witness.unwritten.iter_mut().map(|order| &mut order.2);
            kept.chain([&mut promise.synced])
                .for_each(|last| *last = LogIndex(first.0 - 1).min(*last));
        }
        let last = order.entries.last().map_or(LogIndex(0), |entry| entry.index);
        witness.unwritten.push_back((order.ticket, order.ballot, last));
        let regroups = |entry: &&LogEntry| LogEntry::membership_in(&entry.records).is_some();
        tally.extend(order.entries.iter().filter(regroups).map(|_| Reached::RegroupAppended));
        witness.uncommitted.extend(order.entries.iter().cloned());
        witness.committed = witness.committed.max(order.committed);
        while let Some(entry) = witness.uncommitted.pop_front_if(|it| it.index <= order.committed) {
            self.note_committed(entry, tally)?;
        }
        Ok(is_cutting)
    }

    pub fn note_written(&mut self, witness: &mut Witness, ticket: u64) -> Verdict {
        let Some(id) = witness.id else { return Ok(()) };
        let promise = self.promises.entry(id).or_default();
        while let Some((_, ballot, last)) = witness.unwritten.pop_front_if(|it| it.0 <= ticket) {
            let (term, vote) = ballot.map_or((promise.term, promise.vote), |it| (it.term, it.vote));
            let next = Promise { term, vote, synced: promise.synced.max(last) };
            ensure!(next.follows(*promise), "replica {id} votes twice: {promise:?}, and {next:?}");
            *promise = next;
        }
        Ok(())
    }

    fn note_committed(&mut self, entry: LogEntry, tally: &mut Tally) -> Verdict {
        let index = entry.index;
        if let Some(known) = self.committed.get(&index) {
            ensure!(
                *known == entry,
                "two histories: batch {index} is committed with term {} and with term {}",
                known.term,
                entry.term
            );
            return Ok(());
        }
        tally.extend((entry.records.len() >= PART_BYTES).then_some(Reached::BodyInParts));
        if let Some(membership) = LogEntry::membership_in(&entry.records) {
            for voter in membership.voters() {
                let votes = membership.voters().filter(|other| other.node == voter.node).count();
                ensure!(votes == 1, "node {} has two votes in {membership:?}", voter.node);
            }
            tally.add(Reached::Regrouped);
            if self.membership.as_ref().is_none_or(|known| known.0 < index) {
                self.membership = Some((index, membership));
            }
        }
        self.committed.insert(index, entry);
        Ok(())
    }
}

impl Promise {
    fn follows(self, earlier: Self) -> bool {
        self.term > earlier.term
            || self.term == earlier.term && earlier.vote.is_none_or(|vote| self.vote == Some(vote))
    }
}

//! What a stop and a restart leave, and whether the journal has exactly that.

use std::collections::{BTreeMap, BTreeSet};

use waybill_model::{
    Doom, Ledger, Mark, Outcome, Removal, Role, StoredBinding, StoredQueue, StoredState, Time,
};

use super::queue::Owner;
use super::{Model, Moves, Note, Queue, State, exchange_spec};
use crate::Reached;
use crate::run::Recovered;
use crate::verdict::{Verdict, ensure};

impl Model {
    pub fn stop(&mut self) {
        for client in self.channels.keys().copied().collect::<Vec<_>>() {
            self.close(client, Outcome::Release);
        }
    }

    pub fn restart(&mut self, after_crash: bool, now: Time) {
        (self.channels, self.consumers, self.answers, self.moves) =
            (BTreeMap::new(), BTreeMap::new(), Vec::new(), Moves::default());
        self.now = now;
        self.exchanges.retain(|name| exchange_spec(name).durable);
        self.queues.retain(|_, queue| queue.rules.durable);
        self.drop_loose_bindings();
        let mut locked = BTreeSet::new();
        for branch in self.branches.values_mut() {
            self.tally.add(Reached::BranchRecovered);
            branch.notes.retain(|note| note.envelope.persistent);
            locked.extend(branch.settled.iter().map(|settled| settled.1.place));
        }
        for queue in self.queues.values_mut() {
            for place in queue.places(|copy| !copy.stored) {
                queue.remove(place, Removal::Lost);
            }
            for (place, copy) in &mut queue.messages {
                copy.redelivered |= after_crash;
                copy.is_fleeting = false;
                match copy.state {
                    _ if locked.contains(place) => {
                        self.tally.add(Reached::LockRecovered);
                        copy.state = State::InFlight(Owner::Branch);
                    }
                    State::InFlight(_) => copy.state = State::Ready,
                    State::Resting(until) if until > now => self.tally.add(Reached::RestRecovered),
                    State::Delayed(until) if until > now => self.tally.add(Reached::DelayRecovered),
                    _ => {}
                }
                self.tally.extend((copy.returns > 0).then_some(Reached::CountRecovered));
            }
            queue.keepers.clear();
            queue.remembered = queue.stored_ids.clone();
            (queue.last_used, queue.active_consumer, queue.repeats) = (now, None, 0);
        }
    }

    /// `started` is the recovered state once the broker has started on it.
    pub fn expect_stored(&mut self, started: &StoredState, recovered: &Recovered<'_>) -> Verdict {
        ensure!(
            started.exchanges.keys().eq(&self.exchanges),
            "the exchanges are {:?}, not {:?}",
            started.exchanges.keys(),
            self.exchanges
        );
        let end_of =
            |to: &str, b: &StoredBinding| (b.exchange.clone(), to.to_owned(), b.key.clone());
        let mut bindings: BTreeSet<_> =
            started.exchange_bindings.values().map(|(to, b)| end_of(to, b)).collect();
        let (mut names, mut branches) = (BTreeSet::new(), BTreeSet::new());
        for stored in started.queues.values() {
            let name = stored.spec.name.as_str();
            if let Role::Prepared(branch) = &stored.role {
                let serials = stored
                    .messages
                    .iter()
                    .map(|id| crate::body::serial_of(recovered.messages[&id].body()));
                let notes = self.branches.get(&branch.name[0]).map(|branch| &branch.notes);
                ensure!(
                    notes.is_some_and(|notes| serials.eq(notes.iter().map(|note| Some(note.serial)))),
                    "branch {:?} is stored, and should be {notes:?}", branch.name
                );
                branches.insert(branch.name[0]);
                continue;
            }
            let queue = self.queues.get_mut(name).filter(|_| stored.role == Role::Ordinary);
            queue
                .ok_or(format!("queue {name} is back"))?
                .expect_stored(stored, recovered)
                .map_err(|cause| format!("queue {name} {cause}"))?;
            bindings.extend(stored.bindings.values().map(|binding| end_of(name, binding)));
            names.insert(name);
        }
        ensure!(names.iter().eq(self.queues.keys()), "only the queues {names:?} are left");
        ensure!(
            branches.iter().eq(self.branches.keys()),
            "only the branches {branches:?} are left"
        );
        let expected = self.bindings.iter().map(|b| (b.exchange.into(), b.to.into(), b.key.into()));
        ensure!(
            bindings == expected.collect(),
            "the bindings are {bindings:?}, not {:?}",
            self.bindings
        );
        Ok(())
    }
}

impl Queue {
    fn expect_stored(&mut self, stored: &StoredQueue, recovered: &Recovered<'_>) -> Verdict {
        let read = |id| Ok((Note::read(&recovered.messages[&id])?, id));
        let mut notes = stored.messages.iter().map(read).collect::<Verdict<Vec<_>>>()?;
        notes.sort_by_key(|(note, _)| self.lane_of(note));
        let count = self.messages.len();
        ensure!(notes.len() == count, "has {} messages stored, not {count}", notes.len());
        for ((note, id), copy) in notes.into_iter().zip(self.messages.values()) {
            ensure!(note == *copy.note, "has {note:?} stored in place of {copy:?}");
            let has = |mark| stored.marks.get(&mark).is_some_and(|ids| ids.contains(id));
            let marks = || stored.marks.keys().copied().filter(|&mark| has(mark));
            if let State::Doomed(reason) = copy.state {
                ensure!(has(Mark::Doomed(Doom::Dead(reason))), "has lost the doom of {copy:?}");
                continue;
            }
            ensure!(!marks().any(|mark| matches!(mark, Mark::Doomed(_))), "has doomed {copy:?}");
            let returns = marks()
                .find_map(|mark| if let Mark::Returns(count) = mark { Some(count) } else { None });
            ensure!(
                returns.unwrap_or(0) == copy.returns,
                "has the delivery count {returns:?} for {copy:?}"
            );
        }
        ensure!(stored.paused == self.paused, "has the wrong state of pause");
        let [transient, journaled] = &self.ledgers;
        ensure!(is_same(&stored.ledger, journaled), "has {:?}, not {journaled:?}", stored.ledger);
        // A crash may take the latest counts of transient messages.
        let found = &stored.transient_ledger;
        ensure!(
            is_same(found, transient)
                || (recovered.state.serving && found.entered <= transient.entered),
            "has {found:?} for transient messages, not {transient:?}"
        );
        self.ledgers[0] = found.clone();
        Ok(())
    }
}

/// A ledger may or may not list the reasons that it has counted nothing for.
pub fn is_same(ours: &Ledger, theirs: &Ledger) -> bool {
    let padded = |ledger: &Ledger| {
        let mut ledger = ledger.clone();
        ledger.count_removed(Removal::Lost, 0);
        ledger
    };
    padded(ours) == padded(theirs)
}

//! The end of a run. The faults stop, and the cluster must become what its roster says, with one state.

use std::time::Duration;

use waybill_journal::check;
use waybill_journal::replica::{self, Contents};
use waybill_model::cluster::Member;
use waybill_model::{StoredState, Time, Timetable};

use super::node::number_of;
use super::{Clients, Cluster, MACHINES};
use crate::run::{Recovered, read_live};
use crate::verdict::{Verdict, ensure};
use crate::{Fault, Folder, Reached};

/// Time for an election, for a node to give up a journal that is in the way of its copy, for copies,
/// and for the changes of membership that follow.
const HEALED_WITHIN: Duration = Duration::from_secs(25);

impl<C: Clients> Cluster<C> {
    /// Ends every fault, and does what an operator would about damage and strangers.
    pub(super) fn calm_down(&mut self) -> Verdict {
        self.hazard_percent = 0;
        (self.network.cut_until, self.network.rough_until) = Default::default();
        // Beside damage, no node may give up its journal for lack of room.
        let needs_room = self.nodes.iter().any(|node| node.is_damaged);
        for number in 0..MACHINES {
            if self.nodes[number].is_stranger {
                let sees_one = |n| self.status(n).is_some_and(|it| !it.strangers.is_empty());
                self.tally.extend((0..MACHINES).any(sees_one).then_some(Reached::StrangerSeen));
                self.wipe(number);
            }
            let node = &mut self.nodes[number];
            node.machine.cancel_plan();
            node.machine.remove_filling();
            if needs_room {
                node.machine.set_capacity(1 << 30);
            }
            (node.downtime, node.paused_until) = Default::default();
            if node.starts_at != Duration::MAX {
                node.starts_at = self.now;
            }
        }
        self.run_until(HEALED_WITHIN, "the cluster is not whole", Self::is_whole)?;
        // Damage that nobody has met yet, or that did no harm.
        for number in self.seated() {
            if self.nodes[number].is_damaged && !self.damage_on(number)?.is_empty() {
                self.tally.add(Reached::NoticedByCheckAlone);
                self.attempt(number, |cluster| cluster.disown(number))?;
            }
        }
        Ok(())
    }

    /// Whether a leader serves, the roster's nodes are its voters, and each knows all to be committed.
    pub fn is_whole(&self) -> bool {
        let is_leader = |&n: &usize| self.replica(n).is_some_and(|it| it.reign().is_some());
        let leader = if self.is_bare { (0..MACHINES).find(is_leader) } else { self.serving() };
        let Some(replica) = leader.and_then(|number| self.replica(number)) else { return false };
        let Some(membership) = replica.membership() else { return false };
        let is_up_to_date = |member: &Member| {
            let node = &self.nodes[number_of(&member.node)];
            member.is_voter
                && self.roster.seat(&member.node).is_some()
                && node.process.as_ref().is_some_and(|process| process.stops_by.is_none())
                && (node.holder, node.marked) == (Some(member.id), replica.last())
        };
        replica.term() == self.history.latest_term()
            && membership.members.len() == self.roster.seats.len()
            && membership.members.iter().all(is_up_to_date)
            && membership.roster == self.roster
            && replica.leader().is_some_and(|node| self.roster.is_in_service(node))
    }

    /// Waits until the cluster is whole, cuts the power, and compares what the disks have.
    pub fn expect_agreement(&mut self) -> Verdict {
        self.run_until(HEALED_WITHIN, "the cluster is not whole", Self::is_whole)?;
        let mut agreed = None;
        for number in self.seated() {
            self.crash(number, Fault::PowerCut);
            let damage = self.damage_on(number)?;
            ensure!(damage.is_empty(), "check finds damage on node {number}: {damage:?}");

            let [disk, spill] =
                [Folder::Journal, Folder::Spill].map(|it| self.machine(number).disk(it));
            let failed = |error| format!("node {number} cannot be read: {error}");
            let opened = replica::open(disk, spill, &self.setup.options(&mut self.random))
                .map_err(failed)?;
            let (Contents::Shared(position), Some(mut workers)) = (opened.contents, opened.workers)
            else {
                return Err(format!("node {number} has no journal: {:?}", opened.damage));
            };
            let messages = read_live(&position.state, &mut workers.cold_store).map_err(failed)?;
            let recovered = Recovered { state: &position.state, messages };
            recovered.expect_balance()?;
            if agreed.is_none() {
                self.clients.audit(&recovered)?;
            }
            let found = (position.committed, essence(&position.state), recovered.messages);
            let agreed = agreed.get_or_insert_with(|| found.clone());
            ensure!(found.2 == agreed.2, "replicas differ: node {number} has other messages");
            ensure!(
                found == *agreed,
                "replicas differ: node {number} has {:?} against {:?}",
                (found.0, &found.1),
                (agreed.0, &agreed.1)
            );
        }
        Ok(())
    }

    fn damage_on(&self, number: usize) -> Verdict<Vec<waybill_journal::Damage>> {
        let checked = check(self.machine(number).disk(Folder::Journal), |_, _| {});
        checked.map(|checked| checked.damage).map_err(|error| format!("no check: {error}"))
    }
}

/// Without what depends on when checkpoints fell: what it still says of messages that have gone, and
/// how its duplicate ids are chunked.
fn essence(state: &StoredState) -> StoredState {
    let mut essence = StoredState { arrivals: Default::default(), ..state.clone() };
    for id in state.live_messages().iter() {
        state.arrivals.of(id).into_iter().for_each(|at| essence.arrivals.note(id, at));
    }
    for queue in essence.queues.values_mut() {
        for table in queue.timers.values_mut() {
            let mut live: Vec<_> =
                table.iter().filter(|(_, id)| queue.messages.contains(*id)).collect();
            live.sort_unstable();
            *table = Timetable::default();
            live.into_iter().for_each(|(time, id)| table.insert(time, id));
        }
        let chunked = std::mem::take(&mut queue.duplicate_ids);
        for &id in chunked.chunks().flat_map(|chunk| &chunk.ids) {
            queue.duplicate_ids.push(id, Time(0));
        }
        queue.timers.retain(|_, table| table.first_time().is_some());
    }
    essence
}

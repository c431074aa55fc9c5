//! What can happen to a cluster, or be done to it by its operator.

use std::time::Duration;

use waybill_cluster::Founding;
use waybill_journal::replica;
use waybill_model::cluster::Seat;

use super::history::History;
use super::node::name_of;
use super::{Clients, Cluster, MACHINES};
use crate::damage::damage_a_file;
use crate::verdict::Verdict;
use crate::{Fault, Folder, Machine, PlantedBug, Reached};

impl<C: Clients> Cluster<C> {
    /// Cuts its power, until [`Cluster::switch_on`].
    pub fn switch_off(&mut self, number: usize) {
        self.crash(number, Fault::PowerCut);
        self.nodes[number].starts_at = Duration::MAX;
    }

    pub fn switch_on(&mut self, number: usize) {
        self.nodes[number].starts_at = self.now;
    }

    /// Loses what `from` sends to `to` for a while.
    pub fn cut_link(&mut self, from: usize, to: usize, duration: Duration) {
        self.network.cut_until[from][to] = self.now + duration;
    }

    pub fn isolate(&mut self, side: &[usize], duration: Duration) {
        for other in (0..MACHINES).filter(|other| !side.contains(other)) {
            for &number in side {
                self.cut_link(number, other, duration);
                self.cut_link(other, number, duration);
            }
        }
    }

    pub fn pause(&mut self, number: usize, duration: Duration) {
        let node = &mut self.nodes[number];
        node.paused_until = self.now + duration;
        if self.bug == Some(PlantedBug::ClockStopsInPause) {
            node.booted_at += duration;
        }
    }

    pub fn slow_down_disk(&mut self, number: usize, duration: Duration) {
        self.nodes[number].slow_until = self.now + duration;
    }

    pub fn fill_disk(&mut self, number: usize, left_bytes: u64, duration: Duration) {
        self.nodes[number].machine.fill(left_bytes);
        self.nodes[number].full_until = Some(self.now + duration);
    }

    /// The node comes back with an empty disk.
    pub fn wipe(&mut self, number: usize) {
        self.crash(number, Fault::PowerCut);
        let node = &mut self.nodes[number];
        node.machine = Machine::new(self.random.u64(..), self.setup.capacity_bytes);
        (node.holder, node.is_damaged, node.is_stranger, node.was_sealed) =
            (None, false, false, false);
        if let Some(ballot) =
            node.first_ballot.take().filter(|_| self.bug == Some(PlantedBug::WipedNodeKeepsId))
        {
            node.machine.write_file(Folder::Journal, "ballot", ballot);
        }
    }

    /// Cuts its power, and lets `harm` change its files before it starts again.
    pub fn tamper(&mut self, number: usize, harm: impl FnOnce(&Machine)) {
        self.crash(number, Fault::PowerCut);
        let node = &mut self.nodes[number];
        harm(&node.machine);
        node.is_damaged = true;
        node.holder.take().into_iter().for_each(|id| self.history.excuse(id));
    }

    /// Damage to an unsealed write can pass for a torn tail, so such a node only loses its power.
    pub(super) fn damage(&mut self, number: usize) {
        self.crash(number, Fault::PowerCut);
        let node = &mut self.nodes[number];
        if node.was_sealed && node.holder.is_some() {
            let damaged = damage_a_file(&node.machine, &mut self.random, false);
            node.is_damaged = true;
            self.tally.add(damaged.kind);
            self.tally.extend(damaged.what.starts_with("ballot").then_some(Reached::BallotDamaged));
        }
    }

    /// Switches on those that are new to it.
    pub fn set_roster(&mut self, nodes: &[usize], drained: &[usize]) {
        let seat =
            |number: &usize| Seat { node: name_of(*number), is_drained: drained.contains(number) };
        self.roster.seats = nodes.iter().map(seat).collect();
        self.roster.version += 1;
        for &number in nodes {
            if self.nodes[number].starts_at == Duration::MAX {
                self.switch_on(number);
            }
        }
    }

    pub fn hand_over(&mut self, from: usize, to: Option<usize>) -> Verdict {
        let uptime = self.nodes[from].uptime(self.now);
        self.nodes[from].running().core.hand_over(to.map(name_of), uptime);
        self.attempt(from, |cluster| cluster.poll(from))
    }

    /// All other disks are lost, except that of `stranger`. The survivor's journal is made a single
    /// node's, to found the cluster again.
    pub fn start_over_from(&mut self, survivor: usize, stranger: Option<usize>) -> Verdict {
        for number in 0..MACHINES {
            self.nodes[number].founding = Founding::Never;
            if number == survivor || Some(number) == stranger {
                self.crash(number, Fault::PowerCut);
                self.nodes[number].is_stranger = number != survivor;
            } else {
                self.wipe(number);
            }
        }
        self.nodes[survivor].founding = Founding::WithMajority;
        (self.history, self.reign) = (History::default(), None);
        let machine = self.machine(survivor).clone();
        machine.remove_filling();
        loop {
            self.tempt_fate(survivor, 16);
            let detached = replica::detach(
                machine.disk(Folder::Journal),
                &self.setup.options(&mut self.random),
            );
            machine.cancel_plan();
            match (detached, machine.struck()) {
                (Ok(_), None) => break,
                (_, Some(fault)) => machine.restart_after(fault),
                (Err(error), None) => {
                    return Err(format!("node {survivor} cannot be detached: {error}"));
                }
            }
            self.tally.add(Reached::CrashInDetach);
        }
        machine.restart_after(Fault::PowerCut);
        self.nodes[survivor].holder = None;
        self.tally.add(Reached::Detached);
        Ok(())
    }
}

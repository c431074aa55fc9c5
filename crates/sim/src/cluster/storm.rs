//! One seed's story for a cluster: how it begins, and which faults come while the clients work.

use std::hash::Hash;
use std::time::Duration;

use waybill_model::Time;
use waybill_model::cluster::Member;

use super::clients::Crowd;
use super::node::number_of;
use super::{Cluster, MACHINES, millis};
use crate::run::{Concurrent, Run};
use crate::verdict::{Verdict, ensure};
use crate::{Fault, Folder, Reached};

const FAILOVER_WITHIN: Duration = Duration::from_secs(2);

struct Storm<'a, W: Concurrent> {
    cluster: Cluster<Crowd<'a, W>>,
    /// The longest wait between two clients' inputs.
    max_gap_millis: u64,
}

pub fn play<W: Concurrent>(run: &mut Run<W>) -> Verdict {
    let has_past = run.one_in(5);
    if has_past {
        run.live(|life| life.serve().and_then(|()| life.end()))?;
    }
    let (seed, size, is_calm) = (run.random.u64(..), run.pick(&[3, 3, 5]), run.one_in(10));
    let (machine, setup, bug, now) = (run.machine.clone(), run.setup.clone(), run.bug, run.now);
    let max_gap_millis = run.pick(&[30, 80, 200]);
    let mut cluster = Cluster { bug, ..Cluster::with_setup(seed, size, Crowd::new(run), setup) };
    if has_past {
        machine.remove_filling();
        cluster.nodes[0].machine = machine;
        cluster.nodes[0].set_wall_clock(now, Duration::ZERO);
    }

    let mut storm = Storm { cluster, max_gap_millis };
    if is_calm {
        storm.lose_leaders_in_calm()?
    } else {
        storm.rage()?
    }
    storm.cluster.calm_down()?;
    storm.work(Duration::from_millis(200))?;

    let mut cluster = storm.cluster;
    cluster.expect_agreement()?;
    let files: Vec<_> = cluster.nodes.iter().map(|it| it.machine.files(Folder::Journal)).collect();
    let run = cluster.clients.run;
    (files, cluster.now, cluster.network.count()).hash(&mut run.fingerprint);
    run.tally.merge(&cluster.tally);
    Ok(())
}

impl<W: Concurrent> Storm<'_, W> {
    fn work(&mut self, duration: Duration) -> Verdict {
        let (end, cluster) = (self.cluster.now + duration, &mut self.cluster);
        while cluster.now < end {
            // Bursts leave several batches in flight.
            let gap_millis = if cluster.random.bool() { 2 } else { self.max_gap_millis };
            let gap = millis(&mut cluster.random, 0..gap_millis);
            cluster.run_for(gap)?;
            cluster.visit(Crowd::act)?;
        }
        Ok(())
    }

    fn lose_leaders_in_calm(&mut self) -> Verdict {
        self.cluster.setup.capacity_bytes = 1 << 30;
        self.cluster.nodes.iter().for_each(|node| node.machine.set_capacity(1 << 30));
        for _ in 0..2 {
            self.cluster.run_until(
                5 * FAILOVER_WITHIN,
                "the cluster is not whole",
                Cluster::is_whole,
            )?;
            let term = self.cluster.history.latest_term();
            self.work(Duration::from_secs(2))?;
            let cluster = &mut self.cluster;
            let is_in_term = |n: usize| cluster.replica(n).is_some_and(|it| it.term() == term);
            ensure!(
                cluster.seated().into_iter().all(is_in_term),
                "there is an election without a fault"
            );

            let leader = cluster.serving().ok_or("the leader is gone without a fault")?;
            cluster.switch_off(leader);
            cluster
                .run_until(FAILOVER_WITHIN, "nobody has taken over", |it| it.serving().is_some())?;
            cluster.tally.add(Reached::Failover);
            cluster.switch_on(leader);
        }
        Ok(())
    }

    fn rage(&mut self) -> Verdict {
        self.cluster.hazard_percent = self.pick(&[0, 10, 35]);
        if self.cluster.random.u8(..4) > 0 {
            self.work(Duration::from_millis(1500))?;
        }
        // Each run has favourites, so that some see one kind of fault again and again.
        let favourites = [(); 4].map(|()| self.cluster.random.u8(..FAULTS));
        for _ in 0..self.cluster.random.u8(3..14) {
            let any = self.cluster.random.u8(..FAULTS);
            let fault = if self.cluster.random.bool() { any } else { self.pick(&favourites) };
            self.strike(fault)?;
            let longest = self.pick(&[30, 1500, 3000]);
            let duration = millis(&mut self.cluster.random, 0..longest);
            self.work(duration)?;
        }
        Ok(())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.cluster.random.usize(..choices.len())]
    }
}

const FAULTS: u8 = 24;

impl<W: Concurrent> Storm<'_, W> {
    fn strike(&mut self, fault: u8) -> Verdict {
        let (seated, leader) = (self.cluster.seated(), self.cluster.serving());
        let any = self.pick(&seated);
        let victim = self.pick(&[any, leader.unwrap_or(any)]);
        let cluster = &mut self.cluster;
        let duration = millis(&mut cluster.random, 0..4000);
        cluster.nodes[victim].downtime = duration;
        match fault {
            0 => cluster.crash(victim, Fault::Kill),
            1 | 2 => {
                let fault = Fault::choose(&mut cluster.random);
                cluster.nodes[victim].machine.plan(fault, cluster.random.u64(..30));
            }
            3 => return self.cut_power_everywhere(victim),
            4 => return cluster.stop(victim),
            5 => {
                cluster.pause(victim, duration);
                cluster.tally.add(Reached::Pause);
            }
            6 => {
                cluster.slow_down_disk(victim, 2 * duration);
                cluster.tally.add(Reached::SlowDisk);
            }
            7 => {
                let left_bytes = cluster.random.u64(..600 << 10) * cluster.random.u64(..2);
                cluster.fill_disk(victim, left_bytes, 2 * duration);
                cluster.tally.add(Reached::ForeignFileFilledDisk);
            }
            8 => {
                let now = cluster.nodes[victim].wall_clock(cluster.now);
                let jumped = Time(now.0 - 100_000 + cluster.random.u64(..200_000));
                cluster.nodes[victim].set_wall_clock(jumped, cluster.now);
                cluster.tally.add(if jumped < now {
                    Reached::ClockSetBack
                } else {
                    Reached::ClockJump
                });
            }
            9 | 10 => cluster.network.rough_until = cluster.now + 2 * duration,
            11..=15 => self.split(fault - 11, victim, duration),
            16 if self.may_lose_a_copy() => {
                self.cluster.wipe(victim);
                self.cluster.tally.add(Reached::Wiped);
            }
            17 | 18 if self.may_lose_a_copy() => self.cluster.damage(victim),
            19..=21 => self.change_roster(victim),
            22 => {
                let is_running =
                    |&leader: &usize| self.cluster.now >= self.cluster.nodes[leader].paused_until;
                if let Some(leader) = leader.filter(is_running) {
                    return self.cluster.hand_over(leader, Some(any));
                }
            }
            23 => return self.lose_majority(any),
            _ => {}
        }
        Ok(())
    }

    /// In the middle of one node's write, if it makes one soon.
    fn cut_power_everywhere(&mut self, first: usize) -> Verdict {
        let cluster = &mut self.cluster;
        cluster.nodes[first].machine.plan(Fault::PowerCut, cluster.random.u64(..6));
        cluster.visit(Crowd::act)?;
        let end = cluster.now + millis(&mut cluster.random, 0..20);
        while cluster.nodes[first].process.is_some() && cluster.step_before(end)? {}
        for number in 0..MACHINES {
            cluster.nodes[number].downtime = millis(&mut cluster.random, 0..500);
            cluster.crash(number, Fault::PowerCut);
        }
        cluster.tally.add(Reached::PowerCutEverywhere);
        Ok(())
    }

    fn split(&mut self, manner: u8, victim: usize, duration: Duration) {
        let cluster = &mut self.cluster;
        let reached = match manner {
            0 => {
                let mut seated = cluster.seated();
                cluster.random.shuffle(&mut seated);
                cluster.isolate(&seated[..seated.len() / 2], duration);
                Reached::SplitInHalves
            }
            1 => {
                let is_deaf = cluster.random.bool();
                for other in 0..MACHINES {
                    let (from, to) = if is_deaf { (other, victim) } else { (victim, other) };
                    cluster.cut_link(from, to, duration);
                }
                Reached::SplitOneWay
            }
            2 => {
                for _ in 0..12 {
                    let [from, to] = [(); 2].map(|()| cluster.random.usize(..MACHINES));
                    cluster.cut_link(from, to, duration);
                }
                Reached::SplitAtRandom
            }
            _ => {
                let Some(leader) = cluster.serving() else { return };
                cluster.isolate(&[leader], duration);
                Reached::LeaderAlone
            }
        };
        cluster.tally.add(reached);
    }

    /// Members without their copy, or that do not know yet that they are members, and damaged nodes.
    fn unsound_count(&self) -> Option<usize> {
        let (since, membership) = self.cluster.history.membership.as_ref()?;
        let is_unsound = |member: &&Member| {
            let node = &self.cluster.nodes[number_of(&member.node)];
            !node.is_damaged && (node.holder != Some(member.id) || node.marked < *since)
        };
        let damaged = self.cluster.nodes.iter().filter(|node| node.is_damaged).count();
        Some(membership.members.iter().filter(is_unsound).count() + damaged)
    }

    /// Raft promises nothing once a majority's copies are lost.
    fn may_lose_a_copy(&self) -> bool {
        let Some((since, membership)) = &self.cluster.history.membership else { return false };
        let is_settled_five = membership.voters().count() == 5
            && membership.members.len() == 5
            && membership.voters().all(|it| self.cluster.roster.seat(&it.node).is_some())
            && membership.roster == self.cluster.roster
            && *since < self.cluster.history.committed();
        membership.voters().count() >= 3
            && self.unsound_count() <= Some(usize::from(is_settled_five))
    }

    fn change_roster(&mut self, victim: usize) {
        if self.unsound_count().is_none_or(|count| count > 1) {
            return;
        }
        let cluster = &mut self.cluster;
        let (mut nodes, mut drained) = (cluster.seated(), Vec::new());
        let mut others: Vec<_> = (0..MACHINES).filter(|number| !nodes.contains(number)).collect();
        cluster.random.shuffle(&mut others);
        nodes.sort_by_key(|&number| number == victim);
        let reached = match (cluster.random.u8(..6), nodes.len()) {
            (0, 3 | 4) => {
                nodes.push(others[0]);
                Reached::NodeAdded
            }
            (0 | 1, 4 | 5) => {
                nodes.pop();
                Reached::NodeRemoved
            }
            (1..=3, 3) => {
                nodes.extend(&others[..2]);
                Reached::GrewToFive
            }
            (2 | 3, 5) => {
                nodes.truncate(3);
                Reached::ShrankToThree
            }
            (4, _) => {
                drained.push(victim);
                Reached::NodeDrained
            }
            _ => {
                nodes.pop();
                nodes.push(others[0]);
                Reached::NodeReplaced
            }
        };
        cluster.set_roster(&nodes, &drained);
        cluster.tally.add(reached);
    }

    /// The survivor has all that was confirmed, so that the clients' model still holds.
    fn lose_majority(&mut self, survivor: usize) -> Verdict {
        let stranger = self.pick(&self.cluster.seated());
        let cluster = &mut self.cluster;
        let Some(leader) = cluster.serving().and_then(|number| cluster.replica(number)) else {
            return Ok(());
        };
        let node = &cluster.nodes[survivor];
        let has_all = leader
            .status()
            .members
            .iter()
            .any(|it| Some(it.id) == node.holder && it.synced >= leader.applied());
        if !has_all || node.is_damaged || leader.term() < cluster.history.latest_term() {
            return Ok(());
        }
        let is_kept = stranger != survivor
            && !cluster.nodes[stranger].is_damaged
            && cluster.nodes[stranger].holder.is_some()
            && !cluster.nodes[stranger].is_stranger;
        cluster.start_over_from(survivor, is_kept.then_some(stranger))
    }
}

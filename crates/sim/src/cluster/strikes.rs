//! The faults that a storm chooses from.

use std::time::Duration;

use waybill_model::Time;

use super::clients::Crowd;
use super::storm::Storm;
use super::{MACHINES, millis};
use crate::run::Concurrent;
use crate::verdict::Verdict;
use crate::{Fault, Reached};

#[derive(Clone, Copy)]
pub enum Strike {
    Kill,
    DiskFault,
    PowerCutEverywhere,
    Stop,
    Pause,
    SlowDisk,
    FullDisk,
    ClockJump,
    RoughNetwork,
    Split(Split),
    Wipe,
    Damage,
    ChangeRoster,
    HandOver,
    LoseMajority,
}

#[derive(Clone, Copy)]
pub enum Split {
    Halves,
    OneWay,
    AtRandom,
    LeaderAlone,
}

/// Some are here more than once, as they have more ways to fall.
pub const STRIKES: [Strike; 24] = {
    use self::Split::*;
    use Strike::*;
    [
        Kill,
        DiskFault,
        DiskFault,
        PowerCutEverywhere,
        Stop,
        Pause,
        SlowDisk,
        FullDisk,
        ClockJump,
        RoughNetwork,
        RoughNetwork,
        Split(Halves),
        Split(OneWay),
        Split(AtRandom),
        Split(LeaderAlone),
        Split(LeaderAlone),
        Wipe,
        Damage,
        Damage,
        ChangeRoster,
        ChangeRoster,
        ChangeRoster,
        HandOver,
        LoseMajority,
    ]
};

impl<W: Concurrent> Storm<'_, W> {
    pub fn strike(&mut self, strike: Strike) -> Verdict {
        let (seated, leader) = (self.cluster.seated(), self.cluster.history.latest_leader());
        let any = self.pick(&seated);
        let victim = self.pick(&[any, leader.unwrap_or(any)]);
        let cluster = &mut self.cluster;
        let duration = millis(&mut cluster.random, 0..4000);
        cluster.nodes[victim].downtime = duration;
        match strike {
            Strike::Kill => cluster.crash(victim, Fault::Kill),
            Strike::DiskFault => {
                let fault = Fault::choose(&mut cluster.random);
                cluster.nodes[victim].machine.plan(fault, cluster.random.u64(..30));
            }
            Strike::PowerCutEverywhere => return self.cut_power_everywhere(victim),
            Strike::Stop => return cluster.stop(victim),
            Strike::Pause => {
                cluster.pause(victim, duration);
                cluster.tally.add(Reached::Pause);
            }
            Strike::SlowDisk => {
                cluster.slow_down_disk(victim, 2 * duration);
                cluster.tally.add(Reached::SlowDisk);
            }
            Strike::FullDisk => {
                let left_bytes = cluster.random.u64(..600 << 10) * cluster.random.u64(..2);
                cluster.fill_disk(victim, left_bytes, 2 * duration);
                cluster.tally.add(Reached::ForeignFileFilledDisk);
            }
            Strike::ClockJump => {
                let now = cluster.nodes[victim].wall_clock(cluster.now);
                let jumped = Time(now.0 - 100_000 + cluster.random.u64(..200_000));
                cluster.nodes[victim].set_wall_clock(jumped, cluster.now);
                cluster.tally.add(if jumped < now {
                    Reached::ClockSetBack
                } else {
                    Reached::ClockJump
                });
            }
            Strike::RoughNetwork => cluster.network.rough_until = cluster.now + 2 * duration,
            Strike::Split(split) => self.split(split, victim, duration),
            Strike::Wipe if self.may_lose_a_copy() => {
                self.cluster.wipe(victim);
                self.cluster.tally.add(Reached::Wiped);
            }
            Strike::Damage if self.may_lose_a_copy() => self.cluster.damage(victim),
            Strike::Wipe | Strike::Damage => {}
            Strike::ChangeRoster => self.change_roster(victim),
            Strike::HandOver => {
                let is_running = |&leader: &usize| {
                    let node = &self.cluster.nodes[leader];
                    node.process.is_some() && self.cluster.now >= node.paused_until
                };
                if let Some(leader) = leader.filter(is_running) {
                    return self.cluster.hand_over(leader, Some(any));
                }
            }
            Strike::LoseMajority => return self.lose_majority(any),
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

    fn split(&mut self, split: Split, victim: usize, duration: Duration) {
        let cluster = &mut self.cluster;
        let reached = match split {
            Split::Halves => {
                let mut seated = cluster.seated();
                cluster.random.shuffle(&mut seated);
                cluster.isolate(&seated[..seated.len() / 2], duration);
                Reached::SplitInHalves
            }
            Split::OneWay => {
                let is_deaf = cluster.random.bool();
                for other in 0..MACHINES {
                    let (from, to) = if is_deaf { (other, victim) } else { (victim, other) };
                    cluster.cut_link(from, to, duration);
                }
                Reached::SplitOneWay
            }
            Split::AtRandom => {
                for _ in 0..12 {
                    let [from, to] = [(); 2].map(|()| cluster.random.usize(..MACHINES));
                    cluster.cut_link(from, to, duration);
                }
                Reached::SplitAtRandom
            }
            Split::LeaderAlone => {
                let Some(leader) = cluster.history.latest_leader() else { return };
                cluster.isolate(&[leader], duration);
                Reached::LeaderAlone
            }
        };
        cluster.tally.add(reached);
    }
}

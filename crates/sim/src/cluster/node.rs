//! One machine in a cluster: its disk, its clocks, and what outlasts its processes.

use std::time::Duration;

use fastrand::Rng;
use waybill_cluster::{Founding, Uptime};
use waybill_model::cluster::{self, ReplicaId};
use waybill_model::{LogIndex, Time};

use super::millis;
use super::process::{Process, Task};
use crate::Machine;
use crate::run::Setup;

/// Far enough on for a clock to be set back.
const FIRST_TIME: Time = Time(1 << 40);

pub struct Node {
    pub name: cluster::Node,
    pub machine: Machine,
    pub process: Option<Process>,
    /// Counts while it is down. [`Duration::MAX`] if it is switched off.
    pub starts_at: Duration,
    /// How long it stays down after the next fault.
    pub downtime: Duration,
    pub founding: Founding,
    pub paused_until: Duration,
    /// Until then, no sync returns.
    pub slow_until: Duration,
    /// Until then, a foreign file fills its disk.
    pub full_until: Option<Duration>,
    /// The longest that a write takes otherwise.
    pub max_write_micros: u64,

    /// The replica that it last opened, if its disk still has that one's journal.
    pub holder: Option<ReplicaId>,
    /// A restart would know that the batches up to this one are committed.
    pub marked: LogIndex,
    /// When it went down, a later write vouched for its last batch.
    pub was_sealed: bool,
    /// It has a damaged file, which nobody may have met yet.
    pub is_damaged: bool,
    /// A copy has not fitted beside the journal that it has open.
    pub is_cramped: bool,
    /// It has a copy of a journal that has been given up.
    pub is_stranger: bool,
    pub first_ballot: Option<Vec<u8>>,

    pub booted_at: Duration,
    /// No two clocks run at quite the same rate.
    permille: u32,
    /// What its wall clock showed when the run began.
    wall_base: Time,
}

pub fn name_of(number: usize) -> cluster::Node {
    format!("{number}:5680").into()
}

pub fn number_of(name: &str) -> usize {
    usize::from(name.as_bytes()[0] - b'0')
}

impl Node {
    pub fn new(number: usize, is_on: bool, setup: &Setup, random: &mut Rng) -> Self {
        Self {
            name: name_of(number),
            machine: Machine::new(random.u64(..), setup.capacity_bytes),
            process: None,
            starts_at: if is_on { millis(random, 0..300) } else { Duration::MAX },
            downtime: Duration::from_millis(100),
            founding: Founding::IfAllAreFresh,
            paused_until: Duration::ZERO,
            slow_until: Duration::ZERO,
            full_until: None,
            max_write_micros: [300, 3000, 15_000][random.usize(..3)],
            holder: None,
            marked: LogIndex(0),
            was_sealed: false,
            is_damaged: false,
            is_cramped: false,
            is_stranger: false,
            first_ballot: None,
            booted_at: Duration::ZERO,
            permille: random.u32(970..1030),
            wall_base: FIRST_TIME.plus_millis(random.u64(..200)),
        }
    }

    pub fn running(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node is up")
    }

    pub fn uptime(&self, now: Duration) -> Uptime {
        now.saturating_sub(self.booted_at) * self.permille / 1000
    }

    /// When its clock will have reached `uptime`.
    pub fn moment_of(&self, uptime: Uptime) -> Duration {
        self.booted_at + uptime * 1000 / self.permille + Duration::from_micros(1)
    }

    pub fn wall_clock(&self, now: Duration) -> Time {
        self.wall_base.plus_millis(now.as_millis() as u64)
    }

    pub fn set_wall_clock(&mut self, time: Time, now: Duration) {
        self.wall_base = Time(time.0 - now.as_millis() as u64);
    }

    pub fn next_due(&self) -> Duration {
        self.process
            .as_ref()
            .map_or(self.starts_at, |process| process.next.0)
            .max(self.paused_until)
    }

    /// Puts off a task that would have to wait for a slow disk.
    pub fn is_held_up(&self, task: Task, now: Duration) -> bool {
        task.syncs() && now < self.slow_until
    }
}

//! One replica's threads, cut into tasks, and the queues between them.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use waybill_cluster::{Replicated, Uptime};
use waybill_journal::replica::{Order, Workers, Writer, Written};
use waybill_journal::{Chore, LogEntry};
use waybill_model::{ColdRequest, ColdResult, DiskRoom, LogIndex, StoredState, Time};

use super::history::Witness;
use super::{micros, millis};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Tick,
    /// Left for later, so that several inputs come before it.
    Poll,
    Write,
    HearWriter,
    Seal,
    Second,
    Keep,
    Read,
    HearRead,
    StartHost,
    Flush,
    Resume,
    Ring,
    ServeCold,
    HearCold,
}

const TASKS: [Task; 15] = {
    use Task::*;
    [
        Tick, Poll, Write, HearWriter, Seal, Second, Keep, Read, HearRead, StartHost, Flush,
        Resume, Ring, ServeCold, HearCold,
    ]
};

impl Task {
    /// Whether it is on a thread that waits for syncs.
    pub fn syncs(self) -> bool {
        matches!(self, Self::Write | Self::Seal | Self::Second | Self::Keep)
    }
}

pub enum Report {
    Written(Written),
    Room(DiskRoom),
}

pub struct Process {
    pub core: Replicated,
    pub writer: Writer,
    pub workers: Option<Workers>,
    pub witness: Witness,
    pub queues: Queues,
    /// Of the host that it has, or is about to start.
    pub host_term: Option<u64>,
    pub is_serving: bool,
    /// A bare replica's.
    pub state: Option<Box<StoredState>>,
    /// In a clean stop: when it ends even if nobody has taken over.
    pub stops_by: Option<Duration>,
    pub next: (Duration, Task),
    due: [Duration; TASKS.len()],
}

#[derive(Default)]
pub struct Queues {
    pub orders: VecDeque<Order>,
    /// The last commit index that the writer was given.
    pub committed: LogIndex,
    pub reports: VecDeque<Report>,
    pub chores: VecDeque<Chore>,
    pub is_keeper_busy: bool,
    pub reads: VecDeque<LogIndex>,
    pub entries: VecDeque<(LogIndex, Vec<LogEntry>)>,
    pub elected: Option<(u64, Box<StoredState>, LogIndex)>,
    pub cold_requests: VecDeque<ColdRequest>,
    pub cold_results: VecDeque<ColdResult>,
    pub is_poll_owed: bool,
}

/// What a process has to know of its node to plan its tasks.
pub struct Timing {
    pub now: Duration,
    pub next_tick: Duration,
    pub wall_clock: Time,
    pub max_write_micros: u64,
}

impl Process {
    pub fn new(
        core: Replicated,
        writer: Writer,
        workers: Option<Workers>,
        witness: Witness,
    ) -> Self {
        let mut due = [Duration::MAX; TASKS.len()];
        due[Task::Second as usize] = Duration::ZERO;
        Self {
            core,
            writer,
            workers,
            witness,
            queues: Queues::default(),
            host_term: None,
            is_serving: false,
            state: None,
            stops_by: None,
            next: (Duration::ZERO, Task::Second),
            due,
        }
    }

    pub fn next_tick(&self) -> Uptime {
        self.core.replica.next_tick()
    }

    pub fn workers(&mut self) -> &mut Workers {
        self.workers.as_mut().expect("only a replica with a journal has work for them")
    }

    pub fn has_writes(&self) -> bool {
        !self.queues.orders.is_empty() || self.writer.has_work()
    }

    /// [`Duration::MAX`] leaves it to [`Process::plan`].
    pub fn set_due(&mut self, task: Task, at: Duration) {
        self.due[task as usize] = at;
    }

    /// Gives each task that has something to do its time.
    pub fn plan(&mut self, timing: &Timing, random: &mut Rng) {
        self.next = (Duration::MAX, Task::Tick);
        for task in TASKS {
            if self.due[task as usize] == Duration::MAX && self.has_work(task, timing.wall_clock) {
                self.due[task as usize] = timing.moment_for(task, random);
            }
            if self.due[task as usize] < self.next.0 {
                self.next = (self.due[task as usize], task);
            }
        }
    }

    fn has_work(&mut self, task: Task, wall_clock: Time) -> bool {
        let queues = &self.queues;
        match task {
            Task::Tick | Task::Second => true,
            Task::Poll => queues.is_poll_owed,
            Task::Write => self.has_writes(),
            Task::HearWriter => !queues.reports.is_empty(),
            Task::Seal => !self.has_writes() && self.writer.is_unsealed(),
            Task::Keep => queues.is_keeper_busy || !queues.chores.is_empty(),
            Task::Read => !queues.reads.is_empty(),
            Task::HearRead => !queues.entries.is_empty(),
            Task::StartHost => queues.elected.is_some(),
            Task::Flush => self.core.host().is_some_and(|host| host.has_unhurried_records()),
            Task::Resume => self.core.host().is_some_and(|host| host.can_resume()),
            Task::Ring => self
                .core
                .host()
                .and_then(|host| host.next_alarm())
                .is_some_and(|at| at <= wall_clock),
            Task::ServeCold => !queues.cold_requests.is_empty(),
            Task::HearCold => !queues.cold_results.is_empty(),
        }
    }
}

impl Timing {
    fn moment_for(&self, task: Task, random: &mut Rng) -> Duration {
        use Task::*;
        let delay = match task {
            Tick => return self.next_tick + micros(random, 0..1000),
            Poll | Write | HearRead | Resume | Ring | HearCold => micros(random, 1..300),
            // The disk's time is spent between the write and its report.
            HearWriter | Read | ServeCold => micros(random, 50..self.max_write_micros),
            Keep => micros(random, 50..8 * self.max_write_micros),
            StartHost => millis(random, 0..100),
            Flush => Duration::from_millis(5),
            Seal => Duration::from_millis(50),
            Second => Duration::from_secs(1),
        };
        self.now + delay
    }
}

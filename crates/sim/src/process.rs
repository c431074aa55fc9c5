//! One run of the server, with what its threads do cut into steps that can be taken in any order.

use std::collections::VecDeque;

use waybill_host::{Config, Host, LostMessage, Mail};
use waybill_journal::{Archive, Chore, ColdStore, Error, Journal, Keeper, Writer};
use waybill_model::{Batch, ColdRequest, ColdResult, ConnectionId, DiskRoom, LogIndex, Time};

use crate::{Machine, PlantedBug, Reached, Tally};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Append,
    Seal,
    /// The last things that the writer and the keeper do in a clean stop.
    Finish,
    Tick,
    MeasureRoom,
    HearWriter,
    Flush,
    Resume,
    Ring,
    HandChore,
    Keep,
    ServeCold,
    HearCold,
}

impl Step {
    /// The steps that need no more time to pass.
    pub const PROMPT: [Self; 8] = [
        Self::Resume,
        Self::Ring,
        Self::Append,
        Self::HearWriter,
        Self::HandChore,
        Self::Keep,
        Self::ServeCold,
        Self::HearCold,
    ];

    /// Whether it can wait for a sync.
    pub fn syncs(self) -> bool {
        matches!(self, Self::Append | Self::Seal | Self::Keep)
    }
}

/// Why the process ended.
#[derive(Debug, thiserror::Error)]
pub enum Exit {
    #[error(transparent)]
    Journal(#[from] Error),
    #[error(transparent)]
    Lost(#[from] LostMessage),
    /// The journal takes no notice when that fails, so it has no error to report.
    #[error("it was killed while it discarded history")]
    DiscardingHistory,
}

enum Report {
    Durable(LogIndex),
    Room(DiskRoom),
}

pub struct Process {
    pub host: Host,
    pub now: Time,
    pub tally: Tally,
    /// The least room that the host has been told of.
    pub least_room_bytes: u64,
    pub(crate) bug: Option<PlantedBug>,
    machine: Machine,
    writer: Writer,
    keeper: Keeper,
    cold_store: ColdStore,
    first_batch: LogIndex,

    batches: VecDeque<Batch>,
    reports: VecDeque<Report>,
    chores: VecDeque<Chore>,
    cold_requests: VecDeque<ColdRequest>,
    cold_results: VecDeque<ColdResult>,
}

impl Process {
    pub fn start(
        machine: &Machine,
        journal: Journal,
        config: Config,
        now: Time,
    ) -> Result<Self, Exit> {
        let Journal { writer, keeper, cold_store, state, last_index, .. } = journal;
        let mut host = Host::start(config, state, last_index, now);
        let room = writer.room()?;
        host.handle_disk_room(room);
        machine.take_activity();
        Ok(Self {
            host,
            now,
            tally: Tally::default(),
            least_room_bytes: room.new_bytes,
            bug: None,
            machine: machine.clone(),
            writer,
            keeper,
            cold_store,
            first_batch: last_index.next(),
            batches: VecDeque::new(),
            reports: VecDeque::new(),
            chores: VecDeque::new(),
            cold_requests: VecDeque::new(),
            cold_results: VecDeque::new(),
        })
    }

    pub fn archive(&self) -> Archive {
        self.writer.archive()
    }

    /// Whether it takes connections.
    pub fn is_ready(&self) -> bool {
        self.host.durable_index() >= self.first_batch
    }

    /// Whether a later write vouches for every batch on the disk, and the host knows of them all.
    pub fn is_sealed(&self) -> bool {
        let is_unheard = self.reports.iter().any(|report| matches!(report, Report::Durable(_)));
        self.is_ready() && !self.writer.is_unsealed() && !is_unheard
    }

    /// Hands the host's work to the other threads, and returns what it has for the clients.
    pub fn poll(&mut self) -> Vec<(ConnectionId, Mail)> {
        let mut work = self.host.poll();
        if let Some(bug) = self.bug {
            work.batches.iter_mut().for_each(|batch| bug.tamper(batch));
        }
        self.batches.extend(work.batches);
        self.cold_requests.extend(work.cold_requests);
        work.mail
    }

    /// Returns whether the step got anything done.
    pub fn step(&mut self, step: Step) -> Result<bool, Exit> {
        let result = self.take_step(step);
        self.tally.count_activity(&self.machine, step, result.is_err());
        result
    }

    fn take_step(&mut self, step: Step) -> Result<bool, Exit> {
        match step {
            Step::Append if !self.batches.is_empty() => {
                let durable = self.writer.append(&mut self.batches)?;
                self.reports.extend(durable.map(Report::Durable));
                if durable.is_none() {
                    self.tally.add(Reached::AppendMetFullDisk);
                    self.collect_chores();
                    return Ok(false);
                }
            }
            Step::Seal if self.batches.is_empty() => self.writer.seal()?,
            Step::Finish if self.batches.is_empty() => {
                self.writer.finish()?;
                self.collect_chores();
                self.chores.drain(..).for_each(|chore| self.keeper.handle_chore(chore));
                self.keeper.finish()?;
            }
            Step::Append | Step::Seal | Step::Finish => return Ok(false),
            Step::Tick => {
                self.now = self.now.plus_millis(1000);
                self.writer.tick();
            }
            Step::MeasureRoom => {
                let room = self.writer.room()?;
                self.least_room_bytes = self.least_room_bytes.min(room.new_bytes);
                self.reports.push_back(Report::Room(room));
            }
            Step::HearWriter => match self.reports.pop_front() {
                Some(Report::Durable(index)) => self.host.handle_durable(index),
                Some(Report::Room(room)) => self.host.handle_disk_room(room),
                None => return Ok(false),
            },
            Step::Flush if self.host.has_unhurried_records() => self.host.flush(),
            Step::Resume if self.host.can_resume() => self.host.resume(self.now),
            Step::Ring if self.host.next_alarm().is_some_and(|at| at <= self.now) => {
                self.host.handle_time(self.now)
            }
            Step::Flush | Step::Resume | Step::Ring => return Ok(false),
            Step::HandChore => {
                let Some(chore) = self.chores.pop_front() else { return Ok(false) };
                self.keeper.handle_chore(chore);
            }
            Step::Keep => return Ok(self.keeper.step()?),
            Step::ServeCold => return self.serve_cold(),
            Step::HearCold => {
                let Some(result) = self.cold_results.pop_front() else { return Ok(false) };
                self.host.handle_cold_result(result, self.now)?;
            }
        }
        self.collect_chores();
        Ok(true)
    }

    fn collect_chores(&mut self) {
        self.chores.extend(std::iter::from_fn(|| self.writer.poll_chore()));
    }

    fn serve_cold(&mut self) -> Result<bool, Exit> {
        let Some(request) = self.cold_requests.pop_front() else { return Ok(false) };
        match request {
            ColdRequest::Load { .. } => self.tally.add(Reached::ColdLoad),
            ColdRequest::Spill { .. } => self.tally.add(Reached::Spill),
            ColdRequest::Unspill { .. } => self.tally.add(Reached::Unspill),
            ColdRequest::RetrySpills | ColdRequest::Discard { .. } => {}
        }
        let result = self.cold_store.handle(request)?;
        if matches!(result, Some(ColdResult::Spilled { disk_full: true, .. })) {
            self.tally.add(Reached::SpillMetFullDisk);
            self.least_room_bytes = 0;
        }
        self.cold_results.extend(result);
        Ok(true)
    }
}

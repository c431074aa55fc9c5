//! One process from its start to its end: the order of its steps, and what holds after each.

use std::hash::Hash;

use waybill_model::LogIndex;

use super::{Ending, PlantedBug, Run, Usage, Workload};
use crate::verdict::ensure;
use crate::{Exit, Fault, Process, Reached, Step};

/// A broker that is still busy after this many rounds of every step is going in circles.
const MAX_ROUNDS: usize = 100_000;

pub enum Interruption {
    Exit(Exit),
    Broken(String),
}

pub type Progress<T = ()> = Result<T, Interruption>;

impl From<waybill_journal::Error> for Interruption {
    fn from(error: waybill_journal::Error) -> Self {
        Self::Exit(error.into())
    }
}

impl From<String> for Interruption {
    fn from(cause: String) -> Self {
        Self::Broken(cause)
    }
}

pub struct Life<'a, W: Workload, S = Process> {
    pub run: &'a mut Run<W>,
    pub process: S,
    pub clients: W::Clients,
    /// The clients have heard every event that waited for this index.
    pub heard_through: LogIndex,
    pub usage: Usage,
    /// For this many more turns, no sync returns.
    slow_turns: u32,
}

impl<'a, W: Workload, S> Life<'a, W, S> {
    pub fn new(run: &'a mut Run<W>, process: S) -> Self {
        Self {
            run,
            process,
            clients: W::Clients::default(),
            heard_through: LogIndex(0),
            usage: Usage::default(),
            slow_turns: 0,
        }
    }
}

impl<W: Workload> Life<'_, W> {
    pub fn serve(&mut self) -> Progress {
        use Step::*;
        // Each life has its own speeds, so that every thread is sometimes the one that lags.
        let mut steps = Vec::new();
        for step in Step::PROMPT {
            steps.extend(std::iter::repeat_n(step, 2 << self.run.random.u8(..4)));
        }
        steps.extend([Seal, Tick, Flush, Flush, MeasureRoom, MeasureRoom]);
        let client_percent = self.run.random.u8(10..45);
        for turns_left in (0..self.run.random.u32(20..2500)).rev() {
            if turns_left == 50 && self.run.bug == Some(PlantedBug::SyncDoesNothing) {
                self.run.machine.ignore_syncs();
            }
            self.disturb_disk();
            if self.process.is_ready() && self.run.random.u8(..100) < client_percent {
                W::act(self)?;
            } else {
                let step = steps[self.run.random.usize(..steps.len())];
                if self.slow_turns == 0 || !step.syncs() {
                    self.step(step)?;
                }
            }
            if self.run.random.u8(..4) > 0 {
                self.poll()?;
            }
        }
        self.slow_turns = 0;
        Ok(())
    }

    /// Ends the process in one of the ways that there are.
    pub fn end(&mut self) -> Progress {
        match self.run.random.u8(..8) {
            0 | 1 => {
                if self.run.random.u8(..3) == 0 {
                    self.run.plan_fault(12);
                }
                return self.stop();
            }
            2 => drop((self.settle()?, self.step(Step::Seal)?)),
            3 => {}
            4 => {
                // The keeper's operations are few among the writer's, so single them out.
                for _ in 0..4 {
                    self.step(Step::Tick)?;
                    while self.step(Step::HandChore)? {}
                    self.run.plan_fault(12);
                    while self.step(Step::Keep)? {}
                }
            }
            _ => {
                self.run.plan_fault(60);
                self.serve()?;
            }
        }
        if self.run.bug == Some(PlantedBug::ConfirmBeforeWrite) {
            self.poll()?;
            let last_sealed = LogIndex(self.process.host.engine().open_index().0 - 1);
            self.process.host.handle_durable(last_sealed);
            self.poll()?;
        }
        self.crash();
        Ok(())
    }

    pub fn crash(&mut self) {
        let fault = self.run.pick(&[Fault::PowerCut, Fault::Kill]);
        self.run.restart_after(fault);
    }

    pub fn stop(&mut self) -> Progress {
        self.run.machine.remove_filling();
        self.process.host.begin_stop();
        W::close_all(self)?;
        let last = self.process.host.finish_stop();
        self.settle()?;
        // A full disk holds the last batch up until the keeper has freed some space.
        for _ in 0..10 {
            if self.process.host.durable_index() < last {
                self.step(Step::Tick)?;
                self.settle()?;
            }
        }
        let files = self.run.machine.files(crate::Folder::Journal);
        ensure!(self.process.host.durable_index() >= last, "the stop is never durable: {files:?}");
        self.step(Step::Finish)?;
        self.run.machine.cancel_plan();
        self.run.tally.add(Reached::CleanStop);
        self.run.ending = Ending::CleanStop;
        Ok(())
    }

    pub fn step(&mut self, step: Step) -> Progress<bool> {
        let worked = self.process.step(step).map_err(Interruption::Exit)?;
        if self.run.machine.struck_history() {
            return Err(Interruption::Exit(Exit::DiscardingHistory));
        }
        ensure!(self.run.machine.struck().is_none(), "{step:?} goes on after an error");
        if worked {
            W::check(self)?;
        }
        Ok(worked)
    }

    /// Takes steps until there is nothing more to do without a client or a tick.
    pub fn settle(&mut self) -> Progress {
        for _ in 0..MAX_ROUNDS {
            let mut worked = self.step(Step::Flush)?;
            self.poll()?;
            for step in Step::PROMPT {
                worked |= self.step(step)?;
            }
            if !worked {
                return Ok(());
            }
        }
        Err(format!("the broker is still busy after {MAX_ROUNDS} rounds").into())
    }

    pub fn poll(&mut self) -> Progress {
        let mail = self.process.poll();
        for (id, mail) in &mail {
            for event in &mail.events {
                (id, event.channel(), event.credit_bytes()).hash(&mut self.run.fingerprint);
                if self.slow_turns > 0 && event.credit_bytes() > 0 {
                    self.run.tally.add(Reached::DeliveredOnSlowDisk);
                }
            }
        }
        W::hear(self, mail)?;
        self.heard_through = self.process.host.durable_index();
        Ok(())
    }

    fn disturb_disk(&mut self) {
        let Run { random, machine, tally, .. } = &mut *self.run;
        self.slow_turns = self.slow_turns.saturating_sub(1);
        match random.u32(..3000) {
            0 => {
                machine.fill(if random.bool() { 0 } else { random.u64(..600 << 10) });
                tally.add(Reached::ForeignFileFilledDisk);
            }
            1..=5 => machine.remove_filling(),
            6 | 7 => {
                self.slow_turns = random.u32(50..500);
                tally.add(Reached::SlowDisk);
            }
            _ => {}
        }
    }
}

//! One process from its start to its end: the order of its steps, and what holds after each.

use std::hash::Hash;

use waybill_host::Input;
use waybill_model::{Client, Command, ConnectionId, LogIndex, Message, QueueStatus, Rights};

use super::{Ending, PlantedBug, Run, Workload};
use crate::verdict::{Verdict, ensure};
use crate::{Exit, Fault, Process, Reached, Step};

/// With this much room throughout, spilling is never held up.
const AMPLE_ROOM_BYTES: u64 = 256 << 20;

/// A broker that is still busy after this many rounds of every step is going in circles.
const MAX_ROUNDS: usize = 100_000;

pub enum Interruption {
    Exit(Exit),
    Broken(String),
}

pub type Progress<T = ()> = Result<T, Interruption>;

impl From<String> for Interruption {
    fn from(cause: String) -> Self {
        Self::Broken(cause)
    }
}

pub struct Life<'a, W: Workload> {
    pub run: &'a mut Run<W>,
    pub process: Process,
    pub clients: W::Clients,
    /// The clients have heard every event that waited for this index.
    pub heard_through: LogIndex,
    last_connection: ConnectionId,
    /// For this many more turns, no sync returns.
    slow_turns: u32,
    largest_input_bytes: usize,
    most_queues: usize,
}

impl<'a, W: Workload> Life<'a, W> {
    pub fn new(run: &'a mut Run<W>, process: Process) -> Self {
        Self {
            run,
            process,
            clients: W::Clients::default(),
            heard_through: LogIndex(0),
            last_connection: ConnectionId(0),
            slow_turns: 0,
            largest_input_bytes: 0,
            most_queues: 0,
        }
    }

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

    pub fn new_connection(&mut self) -> ConnectionId {
        self.last_connection = self.last_connection.next();
        self.process.host.handle_connect(
            self.last_connection,
            Client::in_process("guest"),
            Rights::ALL,
        );
        self.last_connection
    }

    /// Gives the host one input, and returns its size.
    pub fn input(
        &mut self,
        from: ConnectionId,
        commands: Vec<Command>,
        credit_bytes: usize,
    ) -> Progress<usize> {
        let size_of = |command: &Command| match command {
            Command::Publish { message, .. } => 100 + message.size_bytes(),
            Command::Call { call, .. } => {
                100 + call.message.as_ref().map_or(0, Message::size_bytes)
            }
            _ => 20,
        };
        let size_bytes = commands.iter().map(size_of).sum();
        self.largest_input_bytes = self.largest_input_bytes.max(size_bytes);
        let input = Input { commands, size_bytes, credit_bytes, arrived: self.process.now };
        self.process.host.handle_input(from, input);
        W::check(self)?;
        Ok(size_bytes)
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

    /// A queue's figures, which must balance.
    pub fn balanced_status(&self, name: &str) -> Verdict<Option<QueueStatus>> {
        let status = self.process.host.engine().queue_status(name);
        if let Some(s) = &status {
            // No body is empty.
            let has_size =
                |messages: u64, bytes: u64| messages <= bytes && (messages > 0 || bytes == 0);
            ensure!(
                s.ledger.entered == s.waiting + s.in_flight + s.ledger.total_removed()
                    && has_size(s.waiting, s.waiting_bytes)
                    && has_size(s.in_flight, s.in_flight_bytes),
                "{name} does not balance: {s:?}"
            );
        }
        Ok(status)
    }

    pub fn expect_memory_within_budget(&mut self, queues: usize) -> Verdict {
        // What cannot be spilled stays: the input that passed the limit, and a block, per queue.
        self.most_queues = self.most_queues.max(queues);
        let limit_bytes = self.run.setup.memory_budget_bytes as usize / 2;
        let excess_bytes = match self.process.least_room_bytes < AMPLE_ROOM_BYTES {
            true => limit_bytes / 4 + 2 * self.most_queues * self.largest_input_bytes.max(1 << 12),
            false => 0,
        };
        let (cached_bytes, bound_bytes) =
            (self.process.host.engine().cached_bytes(), limit_bytes + excess_bytes);
        ensure!(cached_bytes <= bound_bytes, "{cached_bytes} bytes are cached, over {bound_bytes}");
        Ok(())
    }
}

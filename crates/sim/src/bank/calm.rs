//! The end of a run. The faults stop, every branch is decided, and every message must come out.

use super::books::{Books, Fate};
use crate::run::{FOREIGN_FILES, Life, Progress, Workload};
use crate::subscription::Subscription;
use crate::verdict::ensure;
use crate::{Folder, Step};

/// Longer than any delay or rest, and than the clock is set back by.
const LONG_MILLIS: u64 = 1_000_000;

/// Enough for compaction to free space.
const QUIET_ROUNDS: usize = 5;

impl Life<'_, Books> {
    pub(super) fn calm_down(&mut self) -> Progress {
        self.run.machine.remove_filling();
        self.settle()?;
        Books::close_all(self)?;
        for queue in self.run.reference.queues.clone().into_keys() {
            self.with_new_teller(0, |actor| {
                actor.open(10);
                actor.declare(queue, Some(false));
                actor.consume(queue, Subscription::default());
            })?;
        }
        let manager = self.with_new_teller(0, |actor| actor.open(0))?;
        self.work_until_quiet()?;
        self.with_teller(manager, |actor| actor.list_branches())?;
        self.work_until_quiet()?;
        while !self.run.reference.with_fate(|fate| fate == Fate::Prepared).is_empty() {
            self.with_new_teller(0, |actor| {
                actor.open(0);
                actor.decide_some();
            })?;
        }
        self.work_until_quiet()?;
        self.expect_nothing_left()?;
        self.stop()
    }

    fn work_until_quiet(&mut self) -> Progress {
        let mut quiet_rounds = 0;
        while quiet_rounds < QUIET_ROUNDS {
            self.settle()?;
            let busy = self
                .clients
                .iter()
                .filter(|(_, t)| !t.is_closing && (!t.held.is_empty() || t.credit_bytes > 0));
            let busy: Vec<_> = busy.map(|(&id, _)| id).collect();
            quiet_rounds = if busy.is_empty() { quiet_rounds + 1 } else { 0 };
            if busy.is_empty() {
                self.process.now = self.process.now.plus_millis(LONG_MILLIS);
                self.step(Step::Tick)?;
                self.step(Step::MeasureRoom)?;
            }
            busy.into_iter()
                .try_for_each(|id| self.with_teller(id, |actor| actor.acknowledge_all()))?;
        }
        self.settle()
    }

    fn expect_nothing_left(&self) -> Progress {
        let room =
            self.run.machine.disk(Folder::Journal).space().map(|space| space.available_bytes);
        for teller in self.clients.values() {
            let is_done = teller.awaited.is_empty() && !teller.is_closing;
            ensure!(is_done, "no progress: a client still waits, with {room:?} bytes free");
        }
        for name in self.run.reference.queues.keys() {
            let status = self.balanced_status(name)?;
            let is_empty = status.as_ref().is_some_and(|s| s.waiting + s.in_flight == 0);
            ensure!(is_empty, "no progress: queue {name} has {status:?}, with {room:?} bytes free");
        }
        self.run.reference.expect_drained()?;
        let cached_bytes = self.process.host.engine().cached_bytes();
        ensure!(cached_bytes == 0, "{cached_bytes} bytes are cached for empty queues");
        let mut spilled = self.run.machine.files(Folder::Spill);
        spilled.retain(|(name, _)| !FOREIGN_FILES.contains(&(Folder::Spill, name)));
        ensure!(spilled.is_empty(), "spill files are left: {spilled:?}");
        Ok(())
    }
}

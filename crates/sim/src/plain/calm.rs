//! The end of a run. The faults stop, and the broker must catch up and give everything back.

use super::Reference;
use crate::run::{FOREIGN_FILES, Life, Progress, Workload};
use crate::verdict::ensure;
use crate::{Folder, Reached, Step};

/// Enough for a checkpoint, and for compaction to lose its patience.
const QUIET_TICKS: usize = 5;

/// What a pack with one small message may take.
const SMALL_PACK_BYTES: usize = 20 << 10;

impl Life<'_, Reference> {
    pub fn calm_down(&mut self) -> Progress {
        self.run.machine.remove_filling();
        self.clients.values_mut().for_each(|client| client.stalled = false);
        self.work_until_quiet()?;
        self.expect_consumers_served()?;
        self.drain_queues()?;
        self.clients.values().try_for_each(|client| client.expect_nothing_outstanding())?;
        Reference::close_all(self)?;
        self.work_until_quiet()?;
        let cached_bytes = self.process.host.engine().cached_bytes();
        ensure!(cached_bytes == 0, "{cached_bytes} bytes are cached for empty queues");

        self.forget_one_message()?;
        self.expect_space_reclaimed()?;
        self.stop()
    }

    /// The clients acknowledge all that they get, until some seconds pass in which they get nothing.
    fn work_until_quiet(&mut self) -> Progress {
        let mut quiet_ticks = 0;
        while quiet_ticks < QUIET_TICKS {
            self.settle()?;
            let mut is_quiet = true;
            for id in self.open_clients() {
                let mut actor = self.actor(id);
                actor.acknowledge_all();
                if !actor.client.commands.is_empty() || actor.client.credit_bytes > 0 {
                    is_quiet = false;
                    self.send(id)?;
                }
            }
            quiet_ticks = if is_quiet { quiet_ticks + 1 } else { 0 };
            if is_quiet {
                self.step(Step::Tick)?;
                self.step(Step::MeasureRoom)?;
            }
        }
        self.settle()
    }

    fn expect_consumers_served(&self) -> Progress {
        let channels = self.clients.values().flat_map(|client| client.channels.values());
        let consumed: Vec<_> =
            channels.flat_map(|c| c.active_consumers.iter().map(|id| c.consumers[id])).collect();
        let mut names = self.run.reference.names.iter();
        names.try_for_each(|(name, queue)| match consumed.contains(queue) {
            true => self.expect_empty(name),
            false => Ok(()),
        })
    }

    fn drain_queues(&mut self) -> Progress {
        let (id, names) = (self.connect(), self.run.reference.names.clone());
        names.keys().for_each(|name| self.actor(id).consume(name));
        self.send(id)?;
        self.work_until_quiet()?;
        names.keys().try_for_each(|name| self.expect_empty(name))
    }

    fn expect_empty(&self, name: &str) -> Progress {
        let counts = self.process.host.engine().queue_status(name);
        let is_empty = counts.as_ref().is_some_and(|c| c.waiting + c.in_flight == 0);
        let room_bytes = self.run.machine.disk(Folder::Journal).space().map(|s| s.available_bytes);
        let spilled = self.run.machine.files(Folder::Spill).len();
        ensure!(
            is_empty,
            "no progress: queue {name} has a willing consumer and {counts:?}, with {room_bytes:?} bytes free and {spilled} spill files"
        );
        Ok(self.run.reference.expect_drained(name)?)
    }

    /// Leaves one message behind, and passes enough others through to end its segment.
    fn forget_one_message(&mut self) -> Progress {
        let (id, confirmed) = (self.connect(), self.run.tally.count(Reached::Confirmed));
        let mut actor = self.actor(id);
        actor.declare("forgotten", true);
        actor.declare("passing", true);
        actor.consume("passing");
        actor.publish(("", "forgotten"), true, 4, true);
        (0..40).for_each(|_| actor.publish(("", "passing"), true, 512, true));
        self.send(id)?;
        self.work_until_quiet()?;
        let confirmed = self.run.tally.count(Reached::Confirmed) - confirmed;
        ensure!(
            confirmed == 41,
            "no progress: an empty broker confirms {confirmed} messages of 41"
        );
        self.expect_empty("passing")
    }

    fn expect_space_reclaimed(&self) -> Progress {
        let own = |folder, suffix| {
            let mut files = self.run.machine.files(folder);
            files.retain(|(n, _)| n.ends_with(suffix) && !FOREIGN_FILES.contains(&(folder, n)));
            files
        };
        let (spilled, logs) = (own(Folder::Spill, ""), own(Folder::Journal, ".log"));
        let (packs, spares) = (own(Folder::Journal, ".pack"), own(Folder::Journal, ".tmp"));
        ensure!(spilled.is_empty(), "spill files are left: {spilled:?}");
        ensure!(logs.len() == 1, "dead logs are left: {logs:?}");
        let packed_bytes: usize = packs.iter().map(|(_, size_bytes)| size_bytes).sum();
        ensure!(packed_bytes <= SMALL_PACK_BYTES, "one message takes these packs: {packs:?}");
        ensure!(spares.len() <= 2, "scratch files are left: {spares:?}");
        Ok(())
    }
}

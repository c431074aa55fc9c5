//! How a node's process begins, is reborn and ends.

use std::time::Duration;

use waybill_cluster::{Config, Founding, Rebirth, Replica, Replicated, Standing};
use waybill_journal::Error;
use waybill_journal::replica::{self, Contents, Opened};
use waybill_model::LogIndex;

use super::process::Process;
use super::{Clients, Cluster, millis};
use crate::run::{Interruption, Progress};
use crate::verdict::{Verdict, ensure};
use crate::{Exit, Fault, Folder, Reached};

/// How long a node that stops waits for another to take over.
const STOP_WITHIN: Duration = Duration::from_secs(2);

impl<C: Clients> Cluster<C> {
    /// Runs `work` on a node, and deals with whatever ends it as the server would.
    pub(super) fn attempt(
        &mut self,
        number: usize,
        work: impl FnOnce(&mut Self) -> Progress,
    ) -> Verdict {
        let result = work(self);
        self.conclude(number, result)
    }

    fn conclude(&mut self, number: usize, result: Progress) -> Verdict {
        let node = &self.nodes[number];
        match (result, node.machine.struck()) {
            (Err(Interruption::Broken(cause)), _) => return Err(cause),
            (result, Some(fault)) => {
                ensure!(
                    result.is_err() || node.machine.struck_history(),
                    "node {number} goes on after an error"
                );
                self.crash(number, fault);
            }
            (Ok(()), None) => self.plan(number),
            (Err(Interruption::Exit(Exit::Journal(Error::Damaged(_)) | Exit::Lost(_))), None)
                if node.is_damaged && node.process.is_some() =>
            {
                self.tally.add(Reached::DisownedForDamage);
                let disowned = self.disown(number);
                return self.conclude(number, disowned);
            }
            // Nothing shows that it was one copy among several, so it is for the operator to give up.
            (Err(Interruption::Exit(Exit::Journal(Error::Damaged(_)))), None)
                if node.is_damaged
                    && node.machine.read_file(Folder::Journal, "ballot").is_none() =>
            {
                self.wipe(number);
            }
            // Only a running replica waits for space.
            (Err(Interruption::Exit(Exit::Journal(error))), None)
                if error.is_disk_full() && node.process.is_none() =>
            {
                self.end_process(number);
            }
            (Err(Interruption::Exit(exit)), None) => {
                return Err(format!(
                    "node {number} ends: {exit}, with {:?}",
                    node.machine.files(Folder::Journal)
                ));
            }
        }
        Ok(())
    }

    /// Perhaps plans a fault, for a node that is about to do something rare.
    pub(super) fn tempt_fate(&mut self, number: usize, within_operations: u64) {
        if self.random.u8(..100) < self.hazard_percent {
            let fault = Fault::choose(&mut self.random);
            self.nodes[number].downtime = millis(&mut self.random, 0..300);
            self.nodes[number].machine.plan(fault, self.random.u64(..within_operations));
        }
    }

    pub(super) fn open(&mut self, number: usize) -> Progress {
        self.tempt_fate(number, 10);
        let node = &mut self.nodes[number];
        let crash = match node.first_ballot {
            Some(_) => Reached::CrashInRecovery,
            None => Reached::CrashInFirstStart,
        };
        let [disk, spill] =
            [Folder::Journal, Folder::Spill].map(|folder| node.machine.disk(folder));
        let opened = replica::open(disk, spill, &self.setup.options(&mut self.random));
        let Opened { ballot, writer, contents, workers, damage, torn_tail } =
            opened.inspect_err(|_| self.tally.add(crash))?;
        node.machine.take_activity();
        ensure!(damage.is_none() || node.is_damaged, "node {number} finds damage: {damage:?}");
        self.tally.extend(damage.map(|_| Reached::RuinedAtStart));
        if let Some(copy) =
            torn_tail.inspect(|_| self.tally.add(Reached::TornTail)).and_then(|it| it.copy_path)
        {
            // It is the operator's to remove.
            node.machine.remove_file(Folder::Journal, copy.trim_start_matches("journal/"));
        }
        if node.first_ballot.is_none() {
            node.first_ballot = node.machine.read_file(Folder::Journal, "ballot");
        }
        (node.holder, node.marked) = match &contents {
            Contents::Shared(position) => (Some(ballot.id), position.committed),
            Contents::Blank | Contents::Unshared => (None, LogIndex(0)),
        };
        if node.holder.is_some() && node.founding == Founding::WithMajority {
            node.founding = Founding::Never;
        }

        let witness = self.history.note_start(&ballot, &contents, node.is_stranger)?;
        let config = Config {
            node: node.name.clone(),
            roster: self.roster.clone(),
            founding: node.founding,
            announces_commits: self.is_bare,
            seed: self.random.u64(..),
        };
        let replica = Replica::start(config, ballot, contents, node.uptime(self.now));
        node.process = Some(Process::new(Replicated::new(replica), writer, workers, witness));
        Ok(())
    }

    pub(super) fn be_reborn(&mut self, number: usize, rebirth: Rebirth) -> Progress {
        let Rebirth::Found { id, membership } = rebirth else {
            let node = &self.nodes[number];
            ensure!(node.is_damaged || node.is_cramped, "node {number} disowns a sound journal");
            return self.disown(number);
        };
        let is_unshared = self.status(number).map(|it| it.standing) == Some(Standing::Unshared);
        let is_there =
            |id| (0..self.nodes.len()).any(|n| self.status(n).is_some_and(|it| it.id == id));
        let has_absentee = membership.members.iter().any(|member| !is_there(member.id));
        self.drop_workers(number);
        self.tempt_fate(number, 25);
        let (disk, options) =
            (self.machine(number).disk(Folder::Journal), self.setup.options(&mut self.random));
        replica::found(disk, &options, id, membership)
            .inspect_err(|_| self.tally.add(Reached::CrashInFounding))?;
        self.tally.add(if is_unshared { Reached::FoundedWithData } else { Reached::Founded });
        self.tally.extend(has_absentee.then_some(Reached::FoundedWithAbsentNode));
        self.open(number)
    }

    pub(super) fn disown(&mut self, number: usize) -> Progress {
        self.drop_workers(number);
        self.tempt_fate(number, 5);
        self.nodes[number].holder = None;
        replica::disown(self.machine(number).disk(Folder::Journal), self.random.u64(..))?;
        self.open(number)
    }

    pub(super) fn drop_workers(&mut self, number: usize) -> Option<Process> {
        self.break_off_transfers(number);
        let node = &mut self.nodes[number];
        let process = node.process.take();
        // Whatever an operation on its files leaves is not known to be sealed.
        (node.was_sealed, node.is_cramped) = (false, false);
        process
    }

    /// The node starts again by itself.
    pub fn crash(&mut self, number: usize, fault: Fault) {
        let node = &self.nodes[number];
        let is_sealed = node.machine.struck().is_none()
            && node
                .process
                .as_ref()
                .map_or(node.was_sealed, |it| !it.writer.is_unsealed() && !it.writer.has_work());
        self.end_process(number);
        let node = &mut self.nodes[number];
        node.was_sealed = is_sealed;
        node.machine.restart_after(fault);
        self.tally.add(fault.into());
        for (name, _) in node.machine.files(Folder::Journal) {
            self.tally.extend(match &*name {
                "truncating" => Some(Reached::CrashInTruncation),
                "installing" => Some(Reached::CrashInInstall),
                _ => None,
            });
        }
    }

    /// Begins a clean stop, after which the node starts again.
    pub fn stop(&mut self, number: usize) -> Verdict {
        let node = &mut self.nodes[number];
        let uptime = node.uptime(self.now);
        let Some(process) = &mut node.process else { return Ok(()) };
        process.stops_by = Some(self.now + STOP_WITHIN);
        process.core.replica.begin_stop();
        process.core.hand_over(process.core.replica.successors().into_iter().next(), uptime);
        self.attempt(number, |cluster| cluster.poll(number))
    }

    pub(super) fn finish_stop(&mut self, number: usize) -> Progress {
        let process = self.nodes[number].running();
        process.writer.finish()?;
        while let Some(chore) = process.writer.poll_chore()? {
            process.workers().keeper.handle_chore(chore);
        }
        process.workers.iter_mut().try_for_each(|workers| workers.keeper.finish())?;
        self.tally.add(Reached::CleanStop);
        self.end_process(number);
        Ok(())
    }

    fn end_process(&mut self, number: usize) {
        self.drop_workers(number);
        let node = &mut self.nodes[number];
        node.paused_until = Duration::ZERO;
        if node.starts_at != Duration::MAX {
            node.starts_at = self.now + node.downtime + Duration::from_millis(10);
        }
    }
}

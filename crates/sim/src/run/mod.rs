//! One seed's story: several lives of the broker, each ended by a fault or a stop, and a calm one.

mod calm;
mod client;
mod damage;
mod life;
mod setup;
mod start;
mod workload;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use waybill_model::Time;

use self::life::{Interruption, Life};
use self::setup::Setup;
use crate::reference::{Ending, Reference, Verdict, ensure};
use crate::{Exit, Fault, Folder, Machine, Reached, Tally};

/// Somebody else's, with names close to the journal's own.
const FOREIGN_FILES: [(Folder, &str); 6] = [
    (Folder::Journal, "notes.tmp"),
    (Folder::Journal, "1.log"),
    (Folder::Journal, "0000000001.log.bak"),
    (Folder::Journal, "backup.pack"),
    (Folder::Journal, "00000000DEADBEEF.tmp"),
    (Folder::Spill, "notes.spill"),
];

#[derive(Debug, PartialEq)]
pub struct Summary {
    pub tally: Tally,
    /// Of the events and the files, to show that a replay is exact.
    pub fingerprint: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("seed {seed} failed in start {starts}: {cause}\n  replay: --first-seed {seed} --seeds 1")]
pub struct Failure {
    pub seed: u64,
    pub starts: u32,
    pub cause: String,
}

/// A fault that no broker can survive, to show that the checker would notice.
#[derive(Clone, Copy, PartialEq)]
pub enum PlantedBug {
    /// Shortly before a life ends. The journal itself usually reports the damage.
    SyncDoesNothing,
    /// The last batches before a crash are reported durable unwritten. The journal stays sound, so
    /// only the reference model can tell.
    ConfirmBeforeWrite,
}

struct Run {
    random: Rng,
    setup: Setup,
    machine: Machine,
    reference: Reference,
    /// What has happened since the last audit.
    ending: Ending,
    starts: u32,
    now: Time,
    bug: Option<PlantedBug>,
    tally: Tally,
    fingerprint: DefaultHasher,
}

pub fn simulate(seed: u64) -> Result<Summary, Failure> {
    simulate_with(seed, None)
}

pub fn simulate_with(seed: u64, bug: Option<PlantedBug>) -> Result<Summary, Failure> {
    let mut random = Rng::with_seed(seed);
    let setup = Setup::choose(&mut random);
    let mut run = Run {
        machine: Machine::new(random.u64(..), setup.capacity_bytes),
        random,
        setup,
        reference: Reference::default(),
        ending: Ending::CleanStop,
        starts: 0,
        now: Time(0),
        bug,
        tally: Tally::default(),
        fingerprint: DefaultHasher::new(),
    };
    let verdict = catch_unwind(AssertUnwindSafe(|| run.play()));
    match verdict.unwrap_or_else(|_| Err("a panic, as printed above".into())) {
        Ok(()) => Ok(Summary { tally: run.tally, fingerprint: run.fingerprint.finish() }),
        Err(cause) => Err(Failure { seed, starts: run.starts, cause }),
    }
}

impl Run {
    fn play(&mut self) -> Verdict {
        for (folder, name) in FOREIGN_FILES {
            self.machine.write_file(folder, name, name.into());
        }
        for _ in 0..self.random.u8(2..8) {
            let is_sealed = self.live(|life| life.serve().and_then(|()| life.end()))?;
            if is_sealed && self.random.u8(..3) == 0 {
                self.damage()?;
            }
        }
        self.live(|life| life.serve().and_then(|()| life.calm_down()))?;
        self.open()?;
        self.expect_clean_check()?;

        for (folder, name) in FOREIGN_FILES {
            let found = self.machine.read_file(folder, name);
            ensure!(found == Some(name.into()), "the foreign file {name} is deleted or changed");
        }
        (self.machine.files(Folder::Journal), self.machine.operations())
            .hash(&mut self.fingerprint);
        Ok(())
    }

    /// Starts a process and runs it to its end. Returns whether it left the journal sealed, with
    /// nothing in it that the clients have yet to hear of.
    fn live(&mut self, story: fn(&mut Life<'_>) -> Result<(), Interruption>) -> Verdict<bool> {
        let process = self.start()?;
        self.ending = Ending::Crash;
        let mut life = Life::new(self, process);
        let (result, process) = (story(&mut life), life.process);
        self.tally.merge(&process.tally);
        self.now = process.now;
        match result {
            Ok(()) => {
                Ok(process.is_sealed()
                    && self.reference.seen_through == process.host.durable_index())
            }
            Err(Interruption::Exit(exit)) => self.explain(&exit).map(|()| false),
            Err(Interruption::Broken(cause)) => Err(cause),
        }
    }

    fn choose_fault(&mut self) -> Fault {
        [Fault::PowerCut, Fault::PowerCut, Fault::Kill, Fault::FailedSync][self.random.usize(..4)]
    }

    fn plan_fault(&mut self, within_operations: u64) {
        let fault = self.choose_fault();
        self.machine.plan(fault, self.random.u64(..within_operations));
    }

    /// Only a fault may end a process.
    fn explain(&mut self, exit: &Exit) -> Verdict {
        let fault = self.machine.struck().ok_or_else(|| format!("the process ended: {exit}"))?;
        self.restart_after(fault);
        Ok(())
    }

    fn restart_after(&mut self, fault: Fault) {
        self.machine.restart_after(fault);
        self.tally.add(match fault {
            Fault::PowerCut => Reached::PowerCut,
            Fault::Kill => Reached::Kill,
            Fault::FailedSync => Reached::FailedSync,
        });
    }
}

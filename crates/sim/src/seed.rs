//! From a seed to its verdict.

use std::hash::Hasher;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::run::{Run, Workload};
use crate::{PlantedBug, Tally, bank, fleet, lockstep, plain};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Concurrent clients on queues without arguments, with damage and salvage between the starts.
    Plain,
    /// One operation at a time with every feature, against a model that predicts each outcome.
    Lockstep,
    /// Concurrent transactions, groups and dead letters, against invariants.
    Bank,
    /// MQTT clients on the real connection and service, against what the protocol promises.
    Fleet,
}

impl Kind {
    pub fn of(seed: u64) -> Self {
        match seed % 6 {
            0 => Self::Plain,
            1 | 2 => Self::Lockstep,
            3 | 4 => Self::Bank,
            _ => Self::Fleet,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Summary {
    pub tally: Tally,
    /// Of the events and the files, to show that a replay is exact.
    pub fingerprint: u64,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "seed {seed} ({:?}) failed in start {starts}: {cause}\n  replay: --first-seed {seed} --seeds 1",
    Kind::of(*seed)
)]
pub struct Failure {
    pub seed: u64,
    pub starts: u32,
    pub cause: String,
}

pub fn simulate(seed: u64) -> Result<Summary, Failure> {
    simulate_with(seed, None)
}

pub fn simulate_with(seed: u64, bug: Option<PlantedBug>) -> Result<Summary, Failure> {
    match Kind::of(seed) {
        Kind::Plain => play::<plain::Reference>(seed, bug),
        Kind::Lockstep => play::<lockstep::Lockstep>(seed, bug),
        Kind::Bank => play::<bank::Books>(seed, bug),
        Kind::Fleet => play::<fleet::Fleet>(seed, bug),
    }
}

fn play<W: Workload>(seed: u64, bug: Option<PlantedBug>) -> Result<Summary, Failure> {
    let mut run = Run::<W>::new(seed, bug);
    let verdict = catch_unwind(AssertUnwindSafe(|| run.play()));
    match verdict.unwrap_or_else(|_| Err("a panic, as printed above".into())) {
        Ok(()) => Ok(Summary { tally: run.tally, fingerprint: run.fingerprint.finish() }),
        Err(cause) => Err(Failure { seed, starts: run.starts, cause }),
    }
}

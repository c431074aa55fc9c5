use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use clap::Parser;
use waybill_sim::{Kind, Tally, simulate};

/// Runs Waybill's engine, journal and replication through seeded faults.
#[derive(Parser)]
struct Arguments {
    /// How many seeds to run.
    #[arg(long, default_value_t = 100)]
    seeds: u64,
    /// The seed to begin with.
    #[arg(long, default_value_t = 0)]
    first_seed: u64,
    /// Skips the seeds of other kinds. May be repeated.
    #[arg(long = "kind")]
    kinds: Vec<Kind>,
}

static SEED: AtomicU64 = AtomicU64::new(0);

fn main() -> ExitCode {
    // A release build aborts on a panic, before the run can name its seed.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        eprintln!("seed {} panicked", SEED.load(Ordering::Relaxed));
        report(panic);
    }));

    let Arguments { seeds, first_seed, kinds } = Arguments::parse();
    let (started, mut tally, mut failed) = (Instant::now(), Tally::default(), 0);
    let is_wanted = |&seed: &u64| kinds.is_empty() || kinds.contains(&Kind::of(seed));
    for (seed, done) in (first_seed..=u64::MAX).filter(is_wanted).zip(1..=seeds) {
        SEED.store(seed, Ordering::Relaxed);
        match simulate(seed) {
            Ok(summary) => tally.merge(&summary.tally),
            Err(failure) => {
                eprintln!("{failure}");
                failed += 1;
            }
        }
        if done % 500 == 0 && done < seeds {
            eprintln!("{done} of {seeds} seeds");
        }
    }
    println!("{tally}");
    println!("{} of {seeds} seeds passed in {:.1?}", seeds - failed, started.elapsed());
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

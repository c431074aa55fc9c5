//! Ctrl-C, caught so that a run can still remove its durable queues.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::BenchError;

pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn watch() -> Result<Self, BenchError> {
        let seen = Arc::new(AtomicBool::new(false));
        // In this order, only a second Ctrl-C finds the flag set and ends the process.
        flag::register_conditional_default(SIGINT, seen.clone())
            .and_then(|_| flag::register(SIGINT, seen.clone()))
            .map_err(BenchError::system("watch for Ctrl-C"))?;
        Ok(Self(seen))
    }

    pub fn check(&self) -> Result<(), BenchError> {
        if self.0.load(Ordering::Relaxed) { Err(BenchError::Interrupted) } else { Ok(()) }
    }
}

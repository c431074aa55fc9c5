//! The pace of a fixed rate. A poll's timeout counts whole milliseconds, which would send messages
//! in bursts, so a thread sleeps until each beat and wakes the loop. That happens before the
//! message is stamped, and so adds nothing to its latency.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use mio::{Registry, Token, Waker};

use crate::BenchError;

const NANOS_PER_SECOND: u128 = 1_000_000_000;

pub struct Metronome {
    schedule: Schedule,
    /// The thread ends once this is dropped.
    _waker: Arc<Waker>,
}

impl Metronome {
    pub const TOKEN: Token = Token(usize::MAX);

    pub fn start(registry: &Registry, start: Instant, per_second: u64) -> Result<Self, BenchError> {
        let schedule = Schedule { per_second: per_second.into() };
        let waker =
            Waker::new(registry, Self::TOKEN).map_err(BenchError::system("set the pace"))?;
        let waker = Arc::new(waker);
        let listener = Arc::downgrade(&waker);
        thread::spawn(move || {
            while listener.upgrade().is_some_and(|waker| waker.wake().is_ok()) {
                thread::sleep(schedule.until_next_beat(start.elapsed()));
            }
        });
        Ok(Self { schedule, _waker: waker })
    }

    pub fn beats_by(&self, elapsed: Duration) -> u64 {
        self.schedule.beats_by(elapsed) as u64
    }
}

/// Beats are counted from the start, so a late one does not delay the rest. The first is at 0.
#[derive(Clone, Copy)]
struct Schedule {
    per_second: u128,
}

impl Schedule {
    fn beats_by(self, elapsed: Duration) -> u128 {
        elapsed.as_nanos() * self.per_second / NANOS_PER_SECOND + 1
    }

    fn until_next_beat(self, elapsed: Duration) -> Duration {
        let beat_nanos = (self.beats_by(elapsed) * NANOS_PER_SECOND).div_ceil(self.per_second);
        Duration::from_nanos(beat_nanos as u64) - elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sleep_ends_on_the_next_beat_without_drift() {
        let schedule = Schedule { per_second: 3_000 };
        let mut elapsed = Duration::ZERO;
        for beats in 1..=3_000 {
            assert_eq!(schedule.beats_by(elapsed), beats);
            elapsed += schedule.until_next_beat(elapsed);
        }
        assert_eq!(elapsed, Duration::from_secs(1));
    }
}

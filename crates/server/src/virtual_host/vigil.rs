//! Staying awake between inputs that come close together. Waking a core that has gone to sleep
//! takes a good part of the time that a sync does.

use std::time::Duration;

use tokio::time::Instant;

pub struct Vigil {
    longest: Duration,
    last_input: Instant,
    /// The last pause was short, so the next is likely to be. Sparse traffic costs no polling.
    is_worthwhile: bool,
}

impl Vigil {
    pub fn new(longest: Duration) -> Self {
        Self { longest, last_input: Instant::now(), is_worthwhile: false }
    }

    pub fn note_input(&mut self) {
        let now = Instant::now();
        self.is_worthwhile = now - self.last_input < self.longest;
        self.last_input = now;
    }

    pub fn is_kept(&self) -> bool {
        self.is_worthwhile && self.last_input.elapsed() < self.longest
    }

    /// Lets the runtime look at its sockets, and any other thread have the core.
    pub async fn poll_once() {
        tokio::task::yield_now().await;
        std::thread::yield_now();
    }
}

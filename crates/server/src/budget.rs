//! The share of the memory budget that is for input: what has been read and is not yet with the
//! disk, and messages that have not arrived whole. Both are kept by not reading more.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How far one publisher may run ahead of the disk. It covers a sync at full speed.
const WINDOW_BYTES: usize = 4 << 20;

/// What any connection may hold of an unfinished frame or message.
pub const SMALL_BYTES: usize = 16 << 10;

/// Unfinished messages up to this size have a larger pool, so that huge ones cannot hold them up.
const ORDINARY_BYTES: usize = 1 << 20;

pub struct Budget {
    budget_bytes: usize,
    unabsorbed_bytes: AtomicUsize,
    unfinished_bytes: AtomicUsize,
    /// Whoever has this may finish its message although the pool is spent. Otherwise connections
    /// with half a message each could wait for one another forever.
    overdraft: Arc<Semaphore>,
}

impl Budget {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            budget_bytes,
            unabsorbed_bytes: AtomicUsize::new(0),
            unfinished_bytes: AtomicUsize::new(0),
            overdraft: Arc::new(Semaphore::new(1)),
        }
    }

    pub fn add_unabsorbed(&self, bytes: usize) {
        self.unabsorbed_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn remove_unabsorbed(&self, bytes: usize) {
        self.unabsorbed_bytes.fetch_sub(bytes, Relaxed);
    }

    /// Whether the publishers together are too far ahead of the disk.
    pub fn is_tight(&self) -> bool {
        self.unabsorbed_bytes.load(Relaxed) > self.budget_bytes / 8
    }

    /// Whether a connection that is `unabsorbed_bytes` ahead may read more.
    pub fn has_window(&self, unabsorbed_bytes: usize) -> bool {
        unabsorbed_bytes == 0 || (unabsorbed_bytes < WINDOW_BYTES && !self.is_tight())
    }

    pub async fn overdraft(&self) -> OwnedSemaphorePermit {
        self.overdraft.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}

/// What one connection holds of unfinished input.
pub struct Unfinished {
    budget: Arc<Budget>,
    /// As counted in the pool: nothing while it is small, or while it has the overdraft.
    counted_bytes: usize,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Unfinished {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, counted_bytes: 0, overdraft: None }
    }

    /// `finished_something` passes the overdraft on, so that no one connection keeps it.
    pub fn update(&mut self, held_bytes: usize, finished_something: bool) {
        if held_bytes <= SMALL_BYTES || finished_something {
            self.overdraft = None;
        }
        let counted_bytes =
            if held_bytes > SMALL_BYTES && self.overdraft.is_none() { held_bytes } else { 0 };
        if counted_bytes != self.counted_bytes {
            let change = counted_bytes.wrapping_sub(self.counted_bytes);
            self.budget.unfinished_bytes.fetch_add(change, Relaxed);
            self.counted_bytes = counted_bytes;
        }
    }

    pub fn may_grow(&self) -> bool {
        let share = if self.counted_bytes <= ORDINARY_BYTES { 4 } else { 8 };
        self.counted_bytes == 0
            || self.budget.unfinished_bytes.load(Relaxed) < self.budget.budget_bytes / share
    }

    pub fn grant(&mut self, overdraft: OwnedSemaphorePermit) {
        self.overdraft = Some(overdraft);
    }

    pub fn has_overdraft(&self) -> bool {
        self.overdraft.is_some()
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.update(0, true);
    }
}

//! The share of the memory budget that is for input: what has been read and is not yet with the
//! disk, and messages that have not arrived whole. Both are kept by not reading more.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How far one publisher may run ahead of the disk. It covers a sync at full speed.
const WINDOW_BYTES: usize = 4 << 20;

/// What any connection may hold of an unfinished frame or message.
pub const SMALL_BYTES: usize = 16 << 10;

/// How much the holder of the overdraft must add between two checks, if others are waiting.
const MIN_PROGRESS_BYTES: usize = 1 << 20;

pub struct Budget {
    budget_bytes: usize,
    unabsorbed_bytes: AtomicUsize,
    unfinished_bytes: AtomicUsize,
    /// How many connections `unfinished_bytes` are held by.
    holders: AtomicUsize,
    /// Whoever has this may finish its message although the pool is spent. Otherwise connections
    /// with half a message each could wait for one another forever.
    overdraft: Arc<Semaphore>,
    /// Cloned by each connection that waits for the overdraft.
    waiting: Arc<()>,
}

impl Budget {
    pub fn new(budget_bytes: usize) -> Self {
        Self {
            budget_bytes,
            unabsorbed_bytes: AtomicUsize::new(0),
            unfinished_bytes: AtomicUsize::new(0),
            holders: AtomicUsize::new(0),
            overdraft: Arc::new(Semaphore::new(1)),
            waiting: Arc::default(),
        }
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
        let _waiting = self.waiting.clone();
        self.overdraft.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}

/// One virtual host's part of the unabsorbed input. What a deleted host never absorbed is given back.
pub struct Unabsorbed {
    budget: Arc<Budget>,
    bytes: AtomicUsize,
}

impl Unabsorbed {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, bytes: AtomicUsize::new(0) }
    }

    pub fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Relaxed);
        self.budget.unabsorbed_bytes.fetch_add(bytes, Relaxed);
    }

    pub fn remove(&self, bytes: usize) {
        if bytes > 0 {
            self.bytes.fetch_sub(bytes, Relaxed);
            self.budget.unabsorbed_bytes.fetch_sub(bytes, Relaxed);
        }
    }
}

impl Drop for Unabsorbed {
    fn drop(&mut self) {
        self.remove(self.bytes.load(Relaxed));
    }
}

/// What one connection holds of unfinished input.
pub struct Unfinished {
    budget: Arc<Budget>,
    held_bytes: usize,
    /// As counted in the pool: nothing while it is small, or while it has the overdraft.
    counted_bytes: usize,
    overdraft: Option<Overdraft>,
}

struct Overdraft {
    _permit: OwnedSemaphorePermit,
    granted_at_bytes: usize,
    checked_at_bytes: usize,
}

impl Unfinished {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, held_bytes: 0, counted_bytes: 0, overdraft: None }
    }

    /// The overdraft is passed on when what was drawn on it has been given back.
    pub fn update(&mut self, held_bytes: usize) {
        self.held_bytes = held_bytes;
        self.overdraft.take_if(|overdraft| held_bytes < overdraft.granted_at_bytes);
        let counts = held_bytes > SMALL_BYTES && self.overdraft.is_none();
        let counted_bytes = if counts { held_bytes } else { 0 };
        if counted_bytes != self.counted_bytes {
            let holders = usize::from(counts).wrapping_sub(usize::from(self.counted_bytes > 0));
            self.budget.holders.fetch_add(holders, Relaxed);
            let bytes = counted_bytes.wrapping_sub(self.counted_bytes);
            self.budget.unfinished_bytes.fetch_add(bytes, Relaxed);
            self.counted_bytes = counted_bytes;
        }
    }

    /// Half of the pool is first come, first served. The rest is for those with less than an even
    /// share of that, so that huge uploads do not hold up ordinary ones.
    pub fn may_grow(&self) -> bool {
        if self.counted_bytes == 0 {
            return true;
        }
        let half_bytes = self.budget.budget_bytes / 8;
        let is_modest = self.counted_bytes * self.budget.holders.load(Relaxed) < half_bytes;
        self.budget.unfinished_bytes.load(Relaxed)
            < if is_modest { 2 * half_bytes } else { half_bytes }
    }

    pub fn grant(&mut self, _permit: OwnedSemaphorePermit) {
        let (granted_at_bytes, checked_at_bytes) = (self.held_bytes, self.held_bytes);
        self.overdraft = Some(Overdraft { _permit, granted_at_bytes, checked_at_bytes });
    }

    pub fn has_overdraft(&self) -> bool {
        self.overdraft.is_some()
    }

    /// Whether it has kept others waiting for the overdraft, and hardly used it, since last asked.
    pub fn is_in_the_way(&mut self) -> bool {
        self.overdraft.as_mut().is_some_and(|overdraft| {
            let before_bytes = std::mem::replace(&mut overdraft.checked_at_bytes, self.held_bytes);
            self.held_bytes < before_bytes + MIN_PROGRESS_BYTES
                && Arc::strong_count(&self.budget.waiting) > 1
        })
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.update(0);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    const MIB: usize = 1 << 20;

    fn holding(budget: &Arc<Budget>, held_bytes: usize) -> Unfinished {
        let mut unfinished = Unfinished::new(budget.clone());
        unfinished.update(held_bytes);
        unfinished
    }

    #[test]
    fn a_huge_upload_waits_and_an_ordinary_one_goes_on() {
        let budget = Arc::new(Budget::new(128 * MIB));
        let (huge, ordinary) = (holding(&budget, 17 * MIB), holding(&budget, 2 * MIB));
        assert!(!huge.may_grow() && ordinary.may_grow());
    }

    #[tokio::test]
    async fn the_overdraft_is_kept_until_the_message_that_needed_it_is_gone() {
        let budget = Arc::new(Budget::new(128 * MIB));
        let mut upload = holding(&budget, 17 * MIB);
        upload.grant(budget.overdraft().await);
        for held_bytes in [60 * MIB, 61 * MIB, 60 * MIB] {
            upload.update(held_bytes);
            assert!(upload.has_overdraft() && upload.may_grow());
        }
        upload.update(0);
        assert!(!upload.has_overdraft());
    }

    #[tokio::test]
    async fn a_stalled_upload_is_in_the_way_only_while_another_waits() {
        let budget = Arc::new(Budget::new(128 * MIB));
        let mut upload = holding(&budget, 17 * MIB);
        upload.grant(budget.overdraft().await);
        assert!(!upload.is_in_the_way());

        let mut other = pin!(budget.overdraft());
        assert!(other.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        upload.update(19 * MIB);
        assert!(!upload.is_in_the_way());
        assert!(upload.is_in_the_way());
    }
}

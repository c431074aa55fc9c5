//! One memory budget for the messages of all virtual hosts.
//!
//! A host may have whatever the others are not using, and always an even share among those that use
//! any. So idle hosts take nothing from a busy one, and a backlog gives way when another host gets work.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Use is told in steps of this, so that most turns touch nothing that is shared. It is also the
/// least that a host is left.
const STEP_BYTES: usize = 512 << 10;

pub struct Pool {
    budget_bytes: usize,
    used_bytes: AtomicUsize,
    /// The hosts that use any.
    users: AtomicUsize,
}

pub struct Share {
    pool: Arc<Pool>,
    used_bytes: usize,
    budget_bytes: usize,
}

impl Pool {
    pub fn new(budget_bytes: usize) -> Arc<Self> {
        Arc::new(Self { budget_bytes, used_bytes: 0.into(), users: 0.into() })
    }
}

impl Share {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { used_bytes: 0, budget_bytes: pool.budget_bytes, pool }
    }

    /// Returns the host's budget, if that has changed. Even an idle host calls it every second.
    #[inline]
    pub fn update(&mut self, used_bytes: usize) -> Option<usize> {
        let (pool, used_bytes) = (&*self.pool, used_bytes / STEP_BYTES * STEP_BYTES);
        let before_bytes = std::mem::replace(&mut self.used_bytes, used_bytes);
        if used_bytes != before_bytes {
            pool.used_bytes.fetch_add(used_bytes.wrapping_sub(before_bytes), Relaxed);
            let users = usize::from(used_bytes > 0).wrapping_sub(usize::from(before_bytes > 0));
            pool.users.fetch_add(users, Relaxed);
        }
        let left_bytes =
            pool.budget_bytes.saturating_sub(pool.used_bytes.load(Relaxed) - used_bytes);
        let even_bytes =
            pool.budget_bytes / (pool.users.load(Relaxed) + usize::from(used_bytes == 0));
        let budget_bytes = left_bytes.max(even_bytes).max(STEP_BYTES);
        (std::mem::replace(&mut self.budget_bytes, budget_bytes) != budget_bytes)
            .then_some(budget_bytes)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.update(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_backlog_has_it_all_until_another_host_gets_work() {
        let pool = Pool::new(128 * MIB);
        let (mut first, mut second) = (Share::new(pool.clone()), Share::new(pool));
        assert_eq!(first.update(128 * MIB), None);

        assert_eq!(second.update(10 * MIB), Some(64 * MIB));
        assert_eq!(first.update(128 * MIB), Some(118 * MIB));
        second.update(64 * MIB);
        assert_eq!(first.update(118 * MIB), Some(64 * MIB));

        drop(second);
        assert_eq!(first.update(64 * MIB), Some(128 * MIB));
    }
}

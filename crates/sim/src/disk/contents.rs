//! One file's bytes: as the page cache has them, and as the device has them.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub struct Contents {
    pub cached: Vec<u8>,
    stored: Vec<u8>,
    dirty: BTreeSet<usize>,
}

impl Contents {
    pub fn durable(bytes: Vec<u8>) -> Self {
        Self { cached: bytes.clone(), stored: bytes, dirty: BTreeSet::new() }
    }

    pub fn grow(&mut self, size_bytes: usize) {
        self.cached.resize(self.cached.len().max(size_bytes), 0);
    }

    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        let end = offset + bytes.len();
        if !bytes.is_empty() {
            self.grow(end);
            self.cached[offset..end].copy_from_slice(bytes);
            self.dirty.extend(offset / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
        }
    }

    pub fn sync(&mut self) {
        self.write_back(|| true);
    }

    /// As on Linux, the pages that were not written count as clean, and can still be read.
    pub fn fail_sync(&mut self, random: &mut Rng) {
        let kept_percent = random.u8(..3) * 50;
        self.write_back(|| random.u8(..100) < kept_percent);
    }

    pub fn forget_cache(&mut self) {
        let mut fresh = self.stored.clone();
        fresh.resize(self.cached.len(), 0);
        for &sector in &self.dirty {
            fresh[self.range(sector)].copy_from_slice(&self.cached[self.range(sector)]);
        }
        self.cached = fresh;
    }

    /// The odds vary, or a long write would never survive whole, or all but whole.
    pub fn cut_power(&mut self, random: &mut Rng) {
        let size_bytes = if random.bool() { self.stored.len() } else { self.cached.len() };
        let kept_percent = [0, 50, 90, 99, 100][random.usize(..5)];
        self.stored.resize(self.cached.len(), 0);
        for sector in std::mem::take(&mut self.dirty) {
            let range = self.range(sector);
            if random.u8(..100) < kept_percent {
                self.stored[range.clone()].copy_from_slice(&self.cached[range]);
            } else if random.u8(..4) == 0 {
                random.fill(&mut self.stored[range]);
            }
        }
        self.stored.truncate(size_bytes);
        self.cached.clone_from(&self.stored);
    }

    fn write_back(&mut self, mut arrives: impl FnMut() -> bool) {
        self.stored.resize(self.cached.len(), 0);
        for sector in std::mem::take(&mut self.dirty).into_iter().filter(|_| arrives()) {
            let range = self.range(sector);
            self.stored[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    fn range(&self, sector: usize) -> Range<usize> {
        sector * SECTOR_BYTES..self.cached.len().min((sector + 1) * SECTOR_BYTES)
    }
}

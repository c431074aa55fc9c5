//! The settings that a seed chooses. They are small, so that every mechanism is soon reached.

use std::sync::Arc;

use fastrand::Rng;
use waybill_host::{Config, NewService};
use waybill_journal::{History, Options};
use waybill_model::{Formats, Limits};

use crate::FORMATS;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

#[derive(Clone)]
pub struct Setup {
    pub capacity_bytes: u64,
    pub memory_budget_bytes: u64,
    pub has_staged_messages: bool,
    pub persistent_percent: u8,
    pub max_stamps: usize,
    pub formats: Formats,
    pub services: &'static [NewService],
    max_segment_bytes: u64,
}

impl Setup {
    pub fn choose(random: &mut Rng) -> Self {
        let has_staged_messages = random.u8(..6) == 0;
        let small_disk_bytes = if has_staged_messages { 10 * MIB } else { 2 * MIB };
        Self {
            capacity_bytes: if random.u8(..3) == 0 { small_disk_bytes } else { 1024 * MIB },
            memory_budget_bytes: (32 * KIB) << random.u8(..6),
            has_staged_messages,
            persistent_percent: [20, 60, 90, 100][random.usize(..4)],
            max_stamps: [8, 64, 256, 512][random.usize(..4)],
            formats: FORMATS,
            services: &[],
            max_segment_bytes: (32 * KIB) << random.u8(..4),
        }
    }

    /// For stories, in which nothing is to run short by chance.
    pub fn roomy() -> Self {
        Self {
            capacity_bytes: 1024 * MIB,
            memory_budget_bytes: 64 * MIB,
            has_staged_messages: true,
            persistent_percent: 100,
            max_stamps: 8,
            formats: FORMATS,
            services: &[],
            max_segment_bytes: 32 * KIB,
        }
    }

    pub fn options(&self, random: &mut Rng) -> Options {
        Options {
            min_segment_bytes: 32 * KIB,
            max_segment_bytes: self.max_segment_bytes,
            // As by default, the reserve is several times the largest write.
            reserve_bytes: if self.has_staged_messages { 4 * MIB } else { 384 * KIB },
            history: History::within(8 * self.max_segment_bytes),
            ..Options::new(random.u64(..))
        }
    }

    pub fn config(&self, random: &mut Rng) -> Config {
        let mut limits = Limits::DEFAULT;
        limits.memory_budget_bytes.value = self.memory_budget_bytes;
        Config {
            virtual_host: "/".into(),
            limits: Arc::new(limits),
            formats: self.formats,
            services: self.services,
            seed: random.u64(..),
        }
    }
}

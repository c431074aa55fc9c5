//! What a queue needs of the rest of the engine in order to do anything.

use waybill_model::survey::Traffic;
use waybill_model::{Formats, Time};

use crate::log::Log;
use crate::memory::Memory;

/// How many messages a queue may look at, move or discard before the others have their turn.
const WORK_PER_TURN: usize = 1024;

pub struct Context {
    /// When the input being handled arrived.
    pub now: Time,
    pub formats: Formats,
    pub memory: Memory,
    pub log: Log,
    pub traffic: Traffic,
    work_left: usize,
}

impl Context {
    pub fn new(now: Time, formats: Formats, memory: Memory, log: Log) -> Self {
        Self { now, formats, memory, log, traffic: Traffic::default(), work_left: WORK_PER_TURN }
    }

    #[inline]
    pub fn begin_turn(&mut self) {
        self.work_left = WORK_PER_TURN;
    }

    #[inline]
    pub fn has_work_left(&self) -> bool {
        self.work_left > 0
    }

    #[inline]
    pub fn spend_work(&mut self, messages: usize) {
        self.work_left = self.work_left.saturating_sub(messages);
    }
}

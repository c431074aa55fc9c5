//! How the engine moves messages out of memory and back, without ever waiting for a disk.

use serde::{Deserialize, Serialize};

use crate::{Message, MessageId, SpillId};

/// Carried out in the order given. `ticket` means nothing to the store, and comes back as it was.
#[derive(Debug, PartialEq)]
pub enum ColdRequest {
    /// Reads journaled messages, in the order of their ids, until `max_bytes` have been read.
    Load {
        ticket: u64,
        ids: Vec<MessageId>,
        max_bytes: usize,
    },
    /// Writes transient messages to a block that is never synced.
    Spill {
        block: SpillId,
        messages: Vec<(MessageId, Message)>,
    },
    /// Tries again to write the blocks that met a full disk. Answered like a spill of nothing.
    RetrySpills,
    /// Reads messages, in the order of their ids, from a block that has them all.
    Unspill {
        ticket: u64,
        block: SpillId,
        ids: Vec<MessageId>,
    },
    Discard {
        block: SpillId,
    },
}

#[derive(Debug, PartialEq)]
pub enum ColdResult {
    /// `missing` are ids that the journal does not have, as happens after a purge.
    Loaded { ticket: u64, messages: Vec<(MessageId, Message)>, missing: Vec<MessageId> },
    /// `size_bytes` adds up the messages. `disk_full` means that the store has blocks that it
    /// could not write, and keeps them in memory.
    Spilled { size_bytes: u64, disk_full: bool },
}

/// How many more bytes of messages the disk can take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DiskRoom {
    /// Before it is down to its reserve.
    pub new_bytes: u64,
    /// For messages that only move, and so may use half of the reserve. Their old space comes free.
    pub moved_bytes: u64,
}

impl DiskRoom {
    #[must_use]
    #[inline]
    pub fn less(self, bytes: u64) -> Self {
        let (new_bytes, moved_bytes) =
            (self.new_bytes.saturating_sub(bytes), self.moved_bytes.saturating_sub(bytes));
        Self { new_bytes, moved_bytes }
    }
}

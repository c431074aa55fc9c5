//! Faults that no broker can survive, to show that the checkers would notice.

use waybill_model::{Batch, Change, Mark, Record};

#[derive(Clone, Copy, PartialEq)]
pub enum PlantedBug {
    /// Shortly before a life ends. The journal itself usually reports the damage.
    SyncDoesNothing,
    /// The last batches before a crash are reported durable unwritten. The journal stays sound, so
    /// only the reference model can tell.
    ConfirmBeforeWrite,
    /// Each batch of a commit counts by itself, without the one that decides.
    SplitCommit,
    /// Delivery counts never reach the journal.
    LostDeliveryCount,
    /// A replica's writer reports all its orders after each write, also those that are still to be written.
    AcknowledgeBeforeSync,
    /// A node that has lost its disk comes back with its first ballot.
    WipedNodeKeepsId,
    /// A paused node's clock is paused too, so its lease outlasts its office.
    ClockStopsInPause,
}

impl PlantedBug {
    /// What it does to a batch between the host and the journal.
    pub(crate) fn tamper(self, batch: &mut Batch) {
        let is_lost = |change: &Change| match change {
            Change::Withheld { .. } => self == Self::SplitCommit,
            Change::Marked { mark: Mark::Returns(_), .. } => self == Self::LostDeliveryCount,
            _ => false,
        };
        batch.records.retain(|record| !matches!(record, Record::Change(change) if is_lost(change)));
    }
}

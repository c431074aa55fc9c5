//! Applying the batches that come after the checkpoint.

use std::collections::VecDeque;

use waybill_model::{Change, LogIndex, StoredState};

use crate::Error;
use crate::applier::Applier;
use crate::disk::OpenFile;
use crate::format::{
    BLOCK_BYTES, BatchHeader, BodyFrame, EntryCollector, Frame, Index, Kind, LogEntry, committed_by,
};
use crate::landmarks::Landmarks;
use crate::segment::Segment;

pub struct Replay {
    pub applier: Applier,
    pub last_index: LogIndex,
    /// A replica's batches wait here until a later frame says that they are committed.
    pub unapplied: VecDeque<LogEntry>,
    pub landmarks: Landmarks,
    collector: EntryCollector,
    log: u64,
    treatment: Treatment,
}

/// What becomes of the current batch's records.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// The checkpoint has them.
    Skip,
    Apply,
    Collect,
}

impl Replay {
    pub fn new(state: StoredState, index: LogIndex, older: &[Segment]) -> Self {
        let mut applier = Applier::new(state, index);
        // Until a body says otherwise, the last message may be one whose last part is yet to come.
        applier.staged = older.iter().rev().find_map(|segment| segment.ids).map(|ids| ids.1);
        let (unapplied, landmarks, collector) = Default::default();
        let (last_index, treatment) = (LogIndex(0), Treatment::Skip);
        Self { applier, last_index, unapplied, landmarks, collector, log: 0, treatment }
    }

    pub fn begin_log(&mut self, number: u64, follows: LogIndex) {
        (self.log, self.last_index) = (number, follows);
        self.landmarks.note(follows, number, BLOCK_BYTES);
    }

    pub fn last_term(&self) -> u64 {
        self.unapplied.back().map_or(self.applier.state.terms.last(), |entry| entry.term)
    }

    #[inline]
    pub fn frame(
        &mut self,
        file: &OpenFile,
        offset: u64,
        frame: &Frame<'_>,
        index: &mut Index,
    ) -> Result<(), Error> {
        let unknown = || file.unknown_record(offset);
        let inconsistent = |cause| file.damaged(offset, cause);
        if frame.kind == Kind::Batch {
            self.begin_batch(file, offset, BatchHeader::from_frame(frame).ok_or_else(unknown)?)?;
        }
        if self.treatment == Treatment::Collect {
            self.unapplied.extend(self.collector.add(frame));
        }
        let (applier, is_applied) = (&mut self.applier, self.treatment == Treatment::Apply);
        match frame.kind {
            Kind::Write => self.landmarks.note(self.last_index, self.log, offset),
            Kind::Body => {
                let body = BodyFrame::decode(frame).ok_or_else(unknown)?;
                index.add_body(body.id, offset, frame.size_bytes());
                if self.treatment != Treatment::Collect {
                    applier.staged = body.queues().next().is_none().then_some(body.id);
                }
                for queue in body.queues().take_while(|_| is_applied) {
                    let size_bytes = body.body_bytes.into();
                    applier.state.enqueue(queue, body.id, size_bytes).map_err(inconsistent)?;
                }
            }
            Kind::Change if is_applied => {
                let change: Change = frame.deserialize().ok_or_else(unknown)?;
                applier.state.apply(&change).map_err(inconsistent)?;
            }
            Kind::Commit => {
                let committed = committed_by(frame).ok_or_else(unknown)?;
                while let Some(entry) = self.unapplied.pop_front_if(|it| it.index <= committed) {
                    applier.apply_entry(&entry).map_err(|unfit| unfit.at(file, offset))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_batch(
        &mut self,
        file: &OpenFile,
        offset: u64,
        batch: BatchHeader,
    ) -> Result<(), Error> {
        if batch.index != self.last_index.next() {
            let cause = format!("batch {} follows batch {}", batch.index, self.last_index);
            return Err(file.damaged(offset, cause));
        }
        self.last_index = batch.index;
        self.treatment = if batch.index <= self.applier.applied {
            Treatment::Skip
        } else if batch.term == 0 {
            self.applier.applied = batch.index;
            Treatment::Apply
        } else {
            Treatment::Collect
        };
        Ok(())
    }
}

//! A single node's writer. There is no timer: whatever arrives during one sync is the next write.

use std::collections::VecDeque;

use waybill_model::{Batch, DiskRoom, LogIndex};

use crate::appender::Appender;
use crate::applier::Applier;
use crate::{Archive, Chore, Error};

pub struct Writer {
    appender: Appender,
    applier: Applier,
    /// No later write vouches for the last batch.
    unsealed: bool,
    /// Durable, and not yet applied. That can wait until the confirms are away.
    written: Vec<Batch>,
    chores: VecDeque<Chore>,
}

impl Writer {
    pub(crate) fn new(appender: Appender, applier: Applier) -> Self {
        let (written, chores) = Default::default();
        let mut writer = Self { appender, applier, unsealed: false, written, chores };
        writer.take_snapshot();
        writer
    }

    /// Makes the first of `batches` durable, and as many more as suit one write. Returns the last
    /// durable index, or `None` if the disk is full: then nothing is taken, so try again later.
    pub fn append(&mut self, batches: &mut VecDeque<Batch>) -> Result<Option<LogIndex>, Error> {
        let count = self.appender.count_for_one_write(batches.iter().map(|batch| batch.size_bytes));
        if self.write(&batches.make_contiguous()[..count])? {
            self.written.extend(batches.drain(..count));
            return Ok(Some(self.appender.synced));
        }
        Ok(None)
    }

    pub fn is_unsealed(&self) -> bool {
        self.unsealed
    }

    /// Writes an empty write, so that damage to the last batch cannot pass for a torn tail. Call
    /// it when idle.
    pub fn seal(&mut self) -> Result<(), Error> {
        if self.unsealed {
            self.write(&[])?;
        }
        Ok(())
    }

    /// Seals the last batch and orders a last checkpoint, for [`crate::Keeper::finish`].
    pub fn finish(&mut self) -> Result<(), Error> {
        self.seal()?;
        self.apply_written();
        self.take_snapshot();
        Ok(())
    }

    pub fn archive(&self) -> Archive {
        Archive(self.appender.shared.clone())
    }

    pub fn room(&self) -> Result<DiskRoom, Error> {
        self.appender.room()
    }

    /// Call about once a second.
    pub fn tick(&mut self) {
        self.applier.tick();
        self.chores.push_back(Chore::Tick);
    }

    /// The next thing for the keeper to do. Drain it after every other call.
    pub fn poll_chore(&mut self) -> Option<Chore> {
        self.apply_written();
        if self.applier.is_snapshot_due(&self.appender.shared, self.appender.log.number) {
            self.take_snapshot();
        }
        self.chores.extend(self.appender.order_spare());
        self.chores.pop_front()
    }

    /// Returns false if the disk is full.
    fn write(&mut self, batches: &[Batch]) -> Result<bool, Error> {
        let mut last = self.appender.synced;
        for batch in batches {
            assert_eq!(batch.index, last.next(), "batches come in order, without gaps");
            last = batch.index;
        }
        let written = self
            .appender
            .write(last, |buffer| batches.iter().for_each(|batch| buffer.add_batch(batch)))?;
        let Some(size_bytes) = written else { return Ok(false) };
        self.applier.note_written(size_bytes);
        self.unsealed = !batches.is_empty();
        Ok(true)
    }

    fn apply_written(&mut self) {
        for batch in std::mem::take(&mut self.written) {
            self.applier.apply_batch(&batch);
        }
    }

    fn take_snapshot(&mut self) {
        let snapshot = self.applier.take_snapshot(&self.appender.shared, self.appender.log.number);
        self.chores.push_back(Chore::Checkpoint(snapshot));
    }
}

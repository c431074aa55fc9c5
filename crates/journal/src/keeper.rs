//! The journal's background work: spare segments, checkpoints, and reclaiming space.

use std::collections::BTreeSet;
use std::sync::Arc;

use waybill_model::{IdSet, LogIndex, MessageId, StoredState};

use crate::catalog::{Entry, Shared};
use crate::compaction::Planner;
use crate::segment::{BALLAST, Segment, scratch_name};
use crate::{Error, checkpoint, pack};

const MAX_SPARES: usize = 2;

/// Zeros are written and synced in pieces, so that no confirm waits behind all of them.
const ZERO_FILL_BYTES: u64 = 1 << 20;

pub enum Chore {
    Checkpoint(Box<Snapshot>),
    /// Have a file ready to be the next log, with its blocks written once already.
    PrepareSpare {
        size_bytes: u64,
    },
    /// About a second has passed.
    Tick,
}

/// The state at a durable index.
pub struct Snapshot {
    pub(crate) state: StoredState,
    pub(crate) index: LogIndex,
    /// The log that was active then.
    pub(crate) log: u64,
    /// A large message whose last part was still to come. No queue holds it yet, but its other
    /// parts must be kept.
    pub(crate) staged: Option<MessageId>,
}

pub struct Keeper {
    shared: Arc<Shared>,
    /// The newest snapshot, and the messages that are live in it.
    latest: Option<(Snapshot, IdSet)>,
    /// The first log and the last batch of the checkpoint on disk.
    published: (u64, LogIndex),
    /// Dropped from the journal, and waiting for a reader to let go.
    retired: Vec<Entry>,
    spare_wanted: Option<u64>,
    planner: Planner,
    ballast_due: bool,
    /// Nothing has happened since a step found nothing to do.
    resting: bool,
}

impl Keeper {
    pub(crate) fn new(shared: Arc<Shared>, published: (u64, LogIndex)) -> Self {
        Self {
            shared,
            latest: None,
            published,
            retired: Vec::new(),
            spare_wanted: None,
            planner: Planner::default(),
            ballast_due: true,
            resting: false,
        }
    }

    /// Only takes note, so that of several snapshots the newest alone is written.
    pub fn handle_chore(&mut self, chore: Chore) {
        self.resting = false;
        match chore {
            Chore::Checkpoint(snapshot) => {
                let mut live = snapshot.state.live_messages();
                live |= &snapshot.staged.into_iter().collect();
                self.latest = Some((*snapshot, live));
            }
            Chore::PrepareSpare { size_bytes } => self.spare_wanted = Some(size_bytes),
            Chore::Tick => {
                self.planner.tick();
                self.ballast_due = true;
            }
        }
    }

    /// Does the most urgent piece of work. Returns false if there is none until the next chore.
    pub fn step(&mut self) -> Result<bool, Error> {
        if self.resting {
            return Ok(false);
        }
        let worked = match self.try_step() {
            // What could not be done stays to be done, after the next tick.
            Err(error) if error.is_disk_full() => false,
            worked => worked?,
        };
        self.resting = !worked;
        Ok(worked)
    }

    /// Publishes the last snapshot, if there is space for it.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.checkpoint().map(drop)
    }

    fn try_step(&mut self) -> Result<bool, Error> {
        self.dispose_of_retired()?;
        self.shared.yield_history()?;
        let short_of_space = self.shared.surplus_bytes()? < 0;
        Ok((short_of_space && self.shared.remove_spares()?)
            || self.checkpoint()?
            || self.prepare_spare()?
            || self.compact(short_of_space)?
            || self.restore_ballast()?)
    }

    /// Publishes the latest snapshot unless that would change nothing.
    fn checkpoint(&mut self) -> Result<bool, Error> {
        let Some((snapshot, live)) = &self.latest else { return Ok(false) };
        let listed = self.shared.catalog().before_log(snapshot.log);
        let is_dead =
            |s: &Segment| s.ids.is_none_or(|(first, last)| live.count_within(first..=last) == 0);
        let dead: Vec<_> = listed.into_iter().filter(is_dead).collect();
        if dead.is_empty() && (snapshot.log, snapshot.index) == self.published {
            return Ok(false);
        }
        self.replace(&dead, None)
    }

    fn compact(&mut self, urgently: bool) -> Result<bool, Error> {
        let Some((snapshot, live)) = &self.latest else { return Ok(false) };
        let listed = self.shared.catalog().before_log(snapshot.log);
        let Some(sparse) = self.planner.choose(&self.shared, &listed, live, urgently)? else {
            return Ok(false);
        };
        let pack = pack::compact(&self.shared.directory, self.shared.new_salt(), sparse, live)?;
        let replaced = self.replace(sparse, Some(pack))?;
        if !replaced {
            self.shared.directory.remove(&pack.name.to_string())?;
        }
        Ok(replaced)
    }

    /// Publishes a checkpoint in which `new` stands where the first of `old` did and the rest of
    /// `old` are gone, and only then lets go of their files. Returns false if the disk is full.
    fn replace(&mut self, old: &[Segment], new: Option<Segment>) -> Result<bool, Error> {
        let (shared, Some((snapshot, _))) = (&self.shared, &self.latest) else { return Ok(false) };
        let gone: BTreeSet<_> = old.iter().map(|segment| segment.name).collect();
        let position = old.first().and_then(|first| shared.catalog().position(first.name));
        let inserted = position.zip(new);

        let mut listed = shared.catalog().before_log(snapshot.log);
        listed.retain(|segment| !gone.contains(&segment.name));
        inserted.inspect(|&(position, new)| listed.insert(position, new));
        let publish =
            || checkpoint::publish(&shared.directory, shared.new_salt(), snapshot, &listed);
        let Some(checkpoint_bytes) = shared.even_if_full(publish)? else { return Ok(false) };
        self.published = (snapshot.log, snapshot.index);

        let mut catalog = shared.catalog();
        catalog.leaving.extend(gone.iter().filter_map(|name| name.log_number()));
        self.retired.extend(catalog.entries.extract_if(.., |e| gone.contains(&e.segment.name)));
        inserted.inspect(|&(position, new)| catalog.entries.insert(position, new.into()));
        catalog.checkpoint_bytes = checkpoint_bytes;
        drop(catalog);
        self.dispose_of_retired().map(|()| true)
    }

    fn dispose_of_retired(&mut self) -> Result<(), Error> {
        let unread = self.retired.extract_if(.., |entry| Arc::strong_count(&entry.pin) == 1);
        unread.collect::<Vec<_>>().iter().try_for_each(|entry| self.dispose_of(&entry.segment))
    }

    /// A log becomes history, and the history that has to make way for it takes its place as a spare.
    fn dispose_of(&self, segment: &Segment) -> Result<(), Error> {
        let (shared, name) = (&self.shared, segment.name.to_string());
        let Some(number) = segment.name.log_number() else {
            return shared.directory.remove(&name).map(drop);
        };
        if !shared.shelve(number, segment.size_bytes)?
            && !self.recycle(&name, segment.size_bytes)?
        {
            shared.directory.remove(&name)?;
        }
        shared.catalog().leaving.remove(&number);

        while let Some(old) = shared.history.take_excess() {
            let is_own = Arc::ptr_eq(&old.shelf, &shared.shelf);
            // Nothing has looked after it, so its size is measured.
            let recycle =
                || self.recycle(&old.name, shared.directory.open(&old.name)?.size_bytes()?);
            if !(is_own && recycle().unwrap_or(false)) {
                old.remove();
            }
        }
        Ok(())
    }

    /// A full-sized log is kept as a spare, which saves filling a new one with zeros. Returns whether
    /// this one is.
    fn recycle(&self, name: &str, size_bytes: u64) -> Result<bool, Error> {
        let shared = &self.shared;
        let is_wanted = size_bytes == shared.max_segment_bytes
            && shared.catalog().spares.len() < MAX_SPARES
            && shared.surplus_bytes()? > 0;
        if !is_wanted {
            return Ok(false);
        }
        let spare = scratch_name(shared.new_salt());
        match shared.directory.rename(name, &spare) {
            Err(error) if error.is_disk_full() => return Ok(false),
            renamed => renamed?,
        }
        shared.catalog().spares.push((spare, size_bytes));
        Ok(true)
    }

    fn prepare_spare(&mut self) -> Result<bool, Error> {
        let (shared, Some(size_bytes)) = (&self.shared, self.spare_wanted.take()) else {
            return Ok(false);
        };
        if !shared.catalog().spares.is_empty() || shared.surplus_bytes()? < 2 * size_bytes as i64 {
            return Ok(false);
        }
        let spare = scratch_name(shared.new_salt());
        shared.directory.create_with(&spare, |file| {
            file.allocate(size_bytes)?;
            let zeros = vec![0; ZERO_FILL_BYTES.min(size_bytes) as usize];
            for offset in (0..size_bytes).step_by(zeros.len()) {
                file.write_at(&zeros[..zeros.len().min((size_bytes - offset) as usize)], offset)?;
                file.sync()?;
            }
            // Cached zeros are of no use, and small writes into their large pages are slow.
            file.forget_cache()
        })?;
        shared.catalog().spares.push((spare, size_bytes));
        Ok(true)
    }

    fn restore_ballast(&mut self) -> Result<bool, Error> {
        let (directory, size_bytes) = (&self.shared.directory, 8 * self.shared.min_segment_bytes);
        if !std::mem::take(&mut self.ballast_due)
            || self.shared.surplus_bytes()? < size_bytes as i64
        {
            return Ok(false);
        }
        match directory.open(BALLAST) {
            Ok(file) if file.size_bytes()? == size_bytes => Ok(false),
            Ok(_) | Err(Error::Damaged(_)) => {
                directory.create_with(BALLAST, |file| file.allocate(size_bytes)).map(|()| true)
            }
            Err(error) => Err(error),
        }
    }
}

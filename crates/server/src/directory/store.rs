//! The directory's journal. It is written seldom, so whoever writes does the journal's chores too,
//! and it needs no threads. Everything here blocks on the disk.

use std::collections::VecDeque;
use std::sync::Arc;

use waybill_journal::{Journal, Keeper, Writer};
use waybill_model::service::{Entries, ServiceId};
use waybill_model::{Batch, Change, LogIndex, StoredState};

use super::Directory;
use super::stored::Entry;
use crate::{DataDir, Error};

/// The journal's one table.
pub const TABLE: ServiceId = ServiceId(u8::MAX);

pub struct Store {
    data_dir: &'static DataDir,
    /// `None` until the first write, so that a broker without users keeps the older format.
    journal: Option<Workers>,
}

struct Workers {
    writer: Writer,
    keeper: Keeper,
    last_index: LogIndex,
}

impl Store {
    pub fn open(
        data_dir: &'static DataDir,
        from_settings: Arc<[Arc<str>]>,
    ) -> Result<(Self, Directory), Error> {
        let opened = data_dir.has_directory()?.then(|| Workers::open(data_dir)).transpose()?;
        let (journal, entries) = opened.unzip();
        let directory = Directory::from_entries(&entries.unwrap_or_default(), from_settings);
        let newer = || Error::NewerDirectory(data_dir.path().to_owned());
        Ok((Self { data_dir, journal }, directory.ok_or_else(newer)?))
    }

    /// For a member of a cluster, whose journal is its replica's to open and to write.
    pub fn unused(data_dir: &'static DataDir, from_settings: Arc<[Arc<str>]>) -> (Self, Directory) {
        let directory = Directory::from_entries(&Entries::default(), from_settings);
        (
            Self { data_dir, journal: None },
            directory.expect("it has no entry that could be unknown"),
        )
    }

    /// The folders of the hosts that a journal with this state lists.
    pub fn folders_in(state: &StoredState) -> Option<Vec<(String, String)>> {
        let entries = state.tables.get(&TABLE).cloned().unwrap_or_default();
        let directory = Directory::from_entries(&entries, Arc::default())?;
        Some(directory.hosts().map(|(name, host)| (name.into(), host.folder.clone())).collect())
    }

    pub fn unfinished_in(state: &StoredState) -> Vec<String> {
        let directory =
            state.tables.get(&TABLE).and_then(|it| Directory::from_entries(it, Arc::default()));
        directory.into_iter().flat_map(|directory| directory.unfinished).collect()
    }

    /// A failure here harms nothing, unlike one of [`Self::write`].
    pub fn create_if_missing(&mut self) -> Result<(), Error> {
        if self.journal.is_none() {
            self.journal = Some(Workers::open(self.data_dir)?.0);
        }
        Ok(())
    }

    /// All or nothing. Returns false, having written nothing, if the disk is full.
    pub(super) fn write(&mut self, entries: Vec<Entry>) -> Result<bool, Error> {
        self.create_if_missing()?;
        let journal = self.journal.as_mut().expect("it has just been made");
        let index = journal.last_index.next();
        let mut batch = Batch { index, ..Batch::default() };
        Change::entries(TABLE, entries.into_iter()).for_each(|change| batch.push(change));
        if journal.writer.append(&mut VecDeque::from([batch]))?.is_none() {
            return Ok(false);
        }
        journal.last_index = index;
        // Or damage to a revocation would pass for a torn write, and silently undo it.
        journal.writer.seal()?;
        journal.do_chores()?;
        Ok(true)
    }
}

impl Workers {
    fn open(data_dir: &DataDir) -> Result<(Self, Entries), Error> {
        let Journal { writer, keeper, mut state, last_index, .. } = data_dir.open_directory()?;
        Ok((Self { writer, keeper, last_index }, state.tables.remove(&TABLE).unwrap_or_default()))
    }

    fn do_chores(&mut self) -> Result<(), Error> {
        while let Some(chore) = self.writer.poll_chore() {
            self.keeper.handle_chore(chore);
        }
        while self.keeper.step()? {}
        Ok(())
    }
}

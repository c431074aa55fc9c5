//! One virtual host's append-only journal. Internal to Waybill; `docs/storage.md` has the format.
//!
//! [`Journal::open`] recovers it and returns three workers, each meant for a thread of its own.
//! They block on the disk but have no threads or clocks themselves, so a simulator can run them.
//! In a cluster, [`replica::open`] takes its place.
//!
//! Any error from a worker is final, and the process must end. A full disk is not an error.

mod appender;
mod applier;
mod archive;
mod catalog;
mod check;
mod checkpoint;
mod cold;
mod compaction;
mod disk;
mod error;
mod format;
mod history;
mod keeper;
mod landmarks;
mod pack;
mod reader;
mod recovery;
mod replay;
pub mod replica;
mod salvage;
mod scan;
mod segment;
mod survey;
mod verdict;
mod writer;

use std::sync::Arc;

use waybill_model::{LogIndex, StoredState};

pub use self::archive::{Archive, Cut, CutFile, Past, Seen, Volume};
pub use self::check::{Checked, check};
pub use self::cold::ColdStore;
use self::disk::Directory;
pub use self::disk::{Disk, File, OsDisk, Space};
pub use self::error::{Damage, Error};
pub use self::format::LogEntry;
pub use self::history::History;
pub use self::keeper::{Chore, Keeper, Snapshot};
use self::recovery::Recovered;
pub use self::recovery::TornTail;
pub use self::salvage::{Salvaged, salvage};
pub use self::writer::Writer;

#[derive(Clone, Debug)]
pub struct Options {
    /// Segments start at this size and double. A multiple of 4 KiB, and at least 32 KiB.
    pub min_segment_bytes: u64,
    /// Less on a small disk.
    pub max_segment_bytes: u64,
    /// The free space that messages may not use.
    pub reserve_bytes: u64,
    /// Where logs go that are no longer needed.
    pub history: History,
    /// The journal is known to exist, so an empty directory is a loss and not a first start.
    pub must_exist: bool,
    /// For the files' salts. It must differ from one start to the next.
    pub seed: u64,
}

impl Options {
    pub fn new(seed: u64) -> Self {
        Self {
            min_segment_bytes: 1 << 20,
            max_segment_bytes: 32 << 20,
            reserve_bytes: 32 << 20,
            history: History::default(),
            must_exist: false,
            seed,
        }
    }
}

pub struct Journal {
    pub writer: Writer,
    pub keeper: Keeper,
    pub cold_store: ColdStore,
    /// What the records up to `last_index` add up to.
    pub state: StoredState,
    pub last_index: LogIndex,
    pub torn_tail: Option<TornTail>,
}

impl Journal {
    /// `spill_disk` is a separate directory for transient messages, and is emptied.
    pub fn open(
        disk: Arc<dyn Disk>,
        spill_disk: Arc<dyn Disk>,
        options: &Options,
    ) -> Result<Self, Error> {
        let (directory, spill) = (Directory::new(disk), Directory::new(spill_disk));
        let shared = || Error::Shared { path: directory.path_of("") };
        if replica::is_bound(&directory)? {
            return Err(shared());
        }
        ColdStore::clear(&spill)?;
        let Recovered { appender, mut applier, keeper, torn_tail, .. } =
            recovery::recover(directory.clone(), options)?;
        if applier.state.membership.is_some() {
            return Err(shared());
        }
        // The rest of a message that a crash interrupted will never come.
        applier.staged = None;
        Ok(Self {
            keeper,
            cold_store: ColdStore::new(appender.shared.clone(), spill),
            state: applier.state.clone(),
            last_index: appender.synced,
            torn_tail,
            writer: Writer::new(appender, applier),
        })
    }
}

//! A machine with one disk, a page cache, and a power switch.

mod contents;
mod handles;
mod names;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use waybill_journal::Disk;

use self::names::Names;

const BLOCK_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Folder {
    Journal,
    Spill,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    PowerCut,
    /// The process ends, and the page cache stays.
    Kill,
    /// Waits for the next sync.
    FailedSync,
}

impl Fault {
    pub(crate) fn choose(random: &mut Rng) -> Self {
        [Self::PowerCut, Self::PowerCut, Self::Kill, Self::FailedSync][random.usize(..4)]
    }
}

/// Something that was done to the journal's folder, which shows what the journal is busy with.
pub(crate) enum Activity {
    Wrote { offset: u64, zeros: bool },
    Renamed { from: String, to: String },
    Removed(String),
}

#[derive(Clone)]
pub struct Machine(Arc<Mutex<State>>);

struct State {
    random: Rng,
    folders: [Names; 2],
    capacity_bytes: u64,
    /// A file of somebody else's, elsewhere on the same disk.
    foreign_bytes: u64,
    operations: u64,
    planned: Option<(u64, Fault)>,
    struck: Option<Fault>,
    struck_history: bool,
    ignores_syncs: bool,
    activity: Vec<Activity>,
}

impl Machine {
    pub fn new(seed: u64, capacity_bytes: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: Rng::with_seed(seed),
            folders: Default::default(),
            capacity_bytes,
            foreign_bytes: 0,
            operations: 0,
            planned: None,
            struck: None,
            struck_history: false,
            ignores_syncs: false,
            activity: Vec::new(),
        })))
    }

    pub fn disk(&self, folder: Folder) -> Arc<dyn Disk> {
        Arc::new(handles::FakeDisk { machine: self.clone(), folder })
    }

    /// Lets `operations` more that change the disk succeed, and strikes during the next.
    pub fn plan(&self, fault: Fault, operations: u64) {
        let mut state = self.state();
        state.planned = Some((state.operations + operations, fault));
    }

    pub fn cancel_plan(&self) {
        self.state().planned = None;
    }

    /// The planned fault, if it has happened since the last restart.
    pub fn struck(&self) -> Option<Fault> {
        self.state().struck
    }

    /// Whether the fault struck while a file of the history was being removed or renamed.
    pub(crate) fn struck_history(&self) -> bool {
        self.state().struck_history
    }

    /// Readies the machine for a new process, after `fault` ended the last.
    pub fn restart_after(&self, fault: Fault) {
        let state = &mut *self.state();
        (state.planned, state.struck, state.struck_history) = (None, None, false);
        if fault == Fault::PowerCut {
            state.folders.iter_mut().for_each(|names| names.cut_power(&mut state.random));
        }
    }

    /// A planted bug: from now on a file's sync reports success and does nothing.
    pub fn ignore_syncs(&self) {
        self.state().ignores_syncs = true;
    }

    /// Grows a foreign file until no more than `left_bytes` are free.
    pub fn fill(&self, left_bytes: u64) {
        let mut state = self.state();
        state.foreign_bytes += state.available_bytes().saturating_sub(left_bytes);
    }

    pub fn remove_filling(&self) {
        self.state().foreign_bytes = 0;
    }

    pub fn set_capacity(&self, capacity_bytes: u64) {
        self.state().capacity_bytes = capacity_bytes;
    }

    /// Each file's name and size.
    pub fn files(&self, folder: Folder) -> Vec<(String, usize)> {
        let state = self.state();
        let names = state.folders[folder as usize].cached.iter();
        names.map(|(name, inode)| (name.clone(), inode.lock().cached.len())).collect()
    }

    pub fn read_file(&self, folder: Folder, name: &str) -> Option<Vec<u8>> {
        Some(self.state().folders[folder as usize].cached.get(name)?.lock().cached.clone())
    }

    /// Durably, and behind the broker's back.
    pub fn write_file(&self, folder: Folder, name: &str, bytes: Vec<u8>) {
        self.state().folders[folder as usize].overrule(name, Some(bytes));
    }

    /// Durably, and behind the broker's back.
    pub fn remove_file(&self, folder: Folder, name: &str) {
        self.state().folders[folder as usize].overrule(name, None);
    }

    pub(crate) fn operations(&self) -> u64 {
        self.state().operations
    }

    pub(crate) fn take_activity(&self) -> Vec<Activity> {
        std::mem::take(&mut self.state().activity)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a panic ends the run")
    }

    /// The state, unless the process is dead and so can do nothing more.
    fn running(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state();
        match state.struck {
            Some(fault @ (Fault::PowerCut | Fault::Kill)) => Err(fault.into()),
            Some(Fault::FailedSync) | None => Ok(state),
        }
    }
}

impl State {
    /// Counts an operation that changes the disk, and fails it if a fault is due.
    fn operate(&mut self, is_sync: bool) -> io::Result<()> {
        self.operations += 1;
        let is_due = |&mut (after, fault): &mut (u64, Fault)| {
            self.operations > after && (is_sync || fault != Fault::FailedSync)
        };
        let Some((_, fault)) = self.planned.take_if(is_due) else { return Ok(()) };
        self.struck = Some(fault);
        Err(fault.into())
    }

    fn available_bytes(&self) -> u64 {
        let inodes = self.folders.iter().flat_map(|names| names.cached.values());
        let used_bytes: u64 =
            inodes.map(|i| (i.lock().cached.len() as u64).next_multiple_of(BLOCK_BYTES)).sum();
        self.capacity_bytes.saturating_sub(used_bytes + self.foreign_bytes)
    }

    fn note(&mut self, folder: Folder, activity: Activity) {
        self.activity.extend((folder == Folder::Journal).then_some(activity));
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        Self::other(format!("simulated {fault:?}"))
    }
}

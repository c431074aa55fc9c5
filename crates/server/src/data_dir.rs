//! The data directory: its lock, its format version, and where the journals are in it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use waybill_journal::{Disk, Journal, Options, OsDisk, replica};
use waybill_model::StoredState;

use crate::backup::UNFINISHED;
use crate::directory::{DEFAULT_HOST, Store};
use crate::{Error, clock};

const LOCK: &str = "lock";
/// Written once the journals of its version exist. So if it is there and they are not, that is a loss.
const FORMAT: &str = "format";
const FORMAT_PREFIX: &str = "Waybill data directory, format ";
/// One virtual host, and no stored users.
const PLAIN_VERSION: u32 = 1;
/// With `directory/`. A Waybill that would ignore the permissions in it refuses this version.
const VERSION: u32 = 2;

const HOSTS: &str = "hosts";
const SPILL: &str = "spill";
pub(crate) const DIRECTORY: &str = "directory";
const AUDIT: &str = "audit";
pub(crate) const DEFAULT_FOLDER: &str = "default";

/// Where journals other than the default host's begin. An idle one takes nine times this.
const SMALL_SEGMENT_BYTES: u64 = 256 << 10;

/// Locked for as long as this exists. The kernel lets go when the process ends, however it does.
pub struct DataDir {
    path: PathBuf,
    lock: fs::File,
}

impl DataDir {
    pub fn create_or_open(path: &Path) -> Result<Self, Error> {
        Self::create_regardless(path)?.unless_half_restored()
    }

    /// Even if a restore into it has been interrupted.
    pub(crate) fn create_regardless(path: &Path) -> Result<Self, Error> {
        OsDisk::create_directory(path).map_err(unusable(path))?;
        Self::lock(path)
    }

    /// Leaves a directory alone that is not Waybill's.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.join(FORMAT).exists() && !path.join(HOSTS).join(DEFAULT_FOLDER).exists() {
            return Err(Error::NotADataDir(path.to_owned()));
        }
        Self::lock(path)?.unless_half_restored()
    }

    fn unless_half_restored(self) -> Result<Self, Error> {
        match self.path.join(UNFINISHED).exists() {
            true => Err(Error::HalfRestored(self.path)),
            false => Ok(self),
        }
    }

    fn lock(path: &Path) -> Result<Self, Error> {
        let mut options = fs::OpenOptions::new();
        let lock = options.write(true).create(true).truncate(false).open(path.join(LOCK));
        // A read-only copy can still be locked, and checked.
        let lock = lock.or_else(|error| fs::File::open(path.join(LOCK)).map_err(|_| error));
        let mut lock = lock.map_err(unusable(path))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(fs::TryLockError::Error(cause)) => return Err(unusable(path)(cause)),
            Err(fs::TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(path.join(LOCK)).unwrap_or_default();
                return Err(Error::Locked {
                    path: path.to_owned(),
                    process: holder.trim().parse().ok(),
                });
            }
        }
        // Only for the error above, so a full disk need not stop the start.
        let _ = writeln!(lock, "{:<10}", std::process::id());
        Ok(Self { path: path.to_owned(), lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The user id under which the broker made its files.
    pub fn owner(&self) -> Result<u32, Error> {
        Ok(self.lock.metadata().map_err(unusable(&self.path))?.uid())
    }

    /// The path of a host's journal within the data directory.
    pub fn host_path(folder: &str) -> String {
        format!("{HOSTS}/{folder}")
    }

    /// The path of the journal of users and hosts, if there is one or should be.
    pub fn directory_path(&self) -> Option<&'static str> {
        let is_marked = self.check_format().is_ok_and(|version| version == Some(VERSION));
        (is_marked || Self::may_have_users(&self.path)).then_some(DIRECTORY)
    }

    /// Can be asked before the data directory is made or locked.
    pub fn may_have_users(path: &Path) -> bool {
        path.join(DIRECTORY).exists()
    }

    /// Each host's name and path, according to the state of the journal of users and hosts.
    pub fn hosts_listed_in(
        &self,
        directory: Option<&StoredState>,
    ) -> Result<Vec<(String, String)>, Error> {
        let Some(state) = directory else {
            return Ok(vec![(DEFAULT_HOST.into(), Self::host_path(DEFAULT_FOLDER))]);
        };
        let hosts = Store::folders_in(state).ok_or(Error::NewerDirectory(self.path.clone()))?;
        Ok(hosts.into_iter().map(|(name, folder)| (name, Self::host_path(&folder))).collect())
    }

    /// Makes it if it is missing.
    pub fn disk(&self, path: &str) -> Result<Arc<dyn Disk>, Error> {
        Ok(Arc::new(OsDisk::create_directory(self.path.join(path)).map_err(unusable(&self.path))?))
    }

    pub fn journal_options() -> Options {
        Options::new(clock::random())
    }

    /// `None` if the directory has not been marked with a format yet.
    pub fn check_format(&self) -> Result<Option<u32>, Error> {
        let path = self.path.join(FORMAT);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text.map_err(unusable(&self.path))?,
        };
        let version = str::from_utf8(&text).ok().and_then(|text| text.strip_prefix(FORMAT_PREFIX));
        match version.and_then(|version| version.trim_end().parse().ok()) {
            version @ Some(PLAIN_VERSION | VERSION) => Ok(version),
            Some(version) if version > VERSION => Err(Error::NewerFormat { path, version }),
            _ => Err(Error::DamagedFormat(path)),
        }
    }

    pub fn write_format(&self) -> Result<(), Error> {
        let (disk, scratch) = (OsDisk::at(&self.path), "format.tmp");
        let version = if Self::may_have_users(&self.path) { VERSION } else { PLAIN_VERSION };
        let write = || {
            let file = disk.create(scratch)?;
            file.write_at(format!("{FORMAT_PREFIX}{version}\n").as_bytes(), 0)?;
            file.sync()?;
            disk.rename(scratch, FORMAT)?;
            disk.sync()
        };
        write().map_err(unusable(&self.path))
    }

    pub(crate) fn audit_path(&self) -> PathBuf {
        self.path.join(AUDIT)
    }

    pub(crate) fn has_directory(&self) -> Result<bool, Error> {
        self.check_format().map(|_| self.directory_path().is_some())
    }

    /// Makes it unless it is known to exist.
    pub(crate) fn open_directory(&self) -> Result<Journal, Error> {
        let options = self.directory_options()?;
        // It spills nothing.
        let disk = self.disk(DIRECTORY)?;
        let journal = Journal::open(disk.clone(), disk, &options)?;
        if !options.must_exist {
            self.write_format()?;
        }
        Ok(journal)
    }

    pub(crate) fn directory_options(&self) -> Result<Options, Error> {
        Ok(Options {
            must_exist: self.check_format()? == Some(VERSION),
            // It may use the reserve, so that a full disk does not stop a host from being deleted.
            reserve_bytes: 0,
            min_segment_bytes: SMALL_SEGMENT_BYTES,
            max_segment_bytes: 4 * SMALL_SEGMENT_BYTES,
            ..Self::journal_options()
        })
    }

    pub(crate) fn host_options(folder: &str) -> Options {
        let options = Self::journal_options();
        let is_default = folder == DEFAULT_FOLDER;
        let min_segment_bytes =
            if is_default { options.min_segment_bytes } else { SMALL_SEGMENT_BYTES };
        Options { min_segment_bytes, ..options }
    }

    /// For its journal, and for what it spills.
    pub(crate) fn host_disks(&self, folder: &str) -> Result<[Arc<dyn Disk>; 2], Error> {
        Ok([self.disk(&Self::host_path(folder))?, self.disk(&format!("{SPILL}/{folder}"))?])
    }

    pub(crate) fn is_directory_unborn(&self) -> Result<bool, Error> {
        let has_checkpoint = self.path.join(DIRECTORY).join("checkpoint").exists();
        Ok(!has_checkpoint && self.check_format()? != Some(VERSION))
    }

    /// Under a name that belongs to no host, which a start leaves alone and warns of.
    pub(crate) fn set_host_aside(&self, folder: &str) -> Result<(), Error> {
        let hosts = OsDisk::at(self.path.join(HOSTS));
        match hosts.rename(folder, &format!("unlisted.{folder}")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            renamed => renamed.and_then(|()| hosts.sync()).map_err(unusable(&self.path)),
        }
    }

    pub(crate) fn has_replica(&self, folder: &str) -> bool {
        self.path.join(Self::host_path(folder)).join(replica::BALLOT).exists()
    }

    /// A new journal must not take what the others have kept back for acknowledgements.
    pub(crate) fn check_room_for_host(&self, reserve_bytes: u64) -> Result<(), Error> {
        let space = OsDisk::at(&self.path).space().map_err(unusable(&self.path))?;
        if space.available_bytes < reserve_bytes.saturating_add(16 * SMALL_SEGMENT_BYTES) {
            return Err(unusable(&self.path)(io::ErrorKind::StorageFull.into()));
        }
        Ok(())
    }

    pub(crate) fn host_folders(&self) -> Result<Vec<String>, Error> {
        OsDisk::at(self.path.join(HOSTS)).list().map_err(unusable(&self.path))
    }

    pub(crate) fn remove_host(&self, folder: &str) -> Result<(), Error> {
        for parent in [HOSTS, SPILL].map(|parent| self.path.join(parent)) {
            match fs::remove_dir_all(parent.join(folder)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => {
                    removed.and_then(|()| OsDisk::at(&parent).sync()).map_err(unusable(&parent))?
                }
            }
        }
        Ok(())
    }
}

/// As much of the host's name as is safe on any file system, and a number that is never used again.
pub(crate) fn new_folder_name(host: &str) -> String {
    let readable: String = host.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    let readable = if readable.is_empty() { "host".into() } else { readable.to_ascii_lowercase() };
    format!("{readable}-{:016x}", clock::random())
}

pub(crate) fn is_folder_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::DataDir { path: path.to_owned(), cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_opener_is_refused_until_the_first_lets_go() {
        let folder = tempfile::tempdir().unwrap();
        let first = DataDir::create_or_open(folder.path()).unwrap();
        let refusal = DataDir::create_or_open(folder.path()).err().unwrap().to_string();
        assert!(refusal.contains(&format!("(process {})", std::process::id())), "{refusal}");

        drop(first);
        assert!(DataDir::create_or_open(folder.path()).is_ok());
    }

    #[test]
    fn a_newer_format_is_refused_by_its_number() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(FORMAT), "Waybill data directory, format 7\n").unwrap();
        let refusal = DataDir::open(folder.path()).unwrap().check_format();
        assert!(matches!(refusal, Err(Error::NewerFormat { version: 7, .. })));
    }
}

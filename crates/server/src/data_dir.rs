//! The data directory: its lock, its format version, and where the journals are in it.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use waybill_journal::{Disk, Journal, Options, OsDisk};

use crate::{Error, clock};

const LOCK: &str = "lock";
/// Written once the journal exists. So if it is there and the journal is not, that is a loss.
const FORMAT: &str = "format";
const FORMAT_PREFIX: &str = "Waybill data directory, format ";
const VERSION: u32 = 1;
const DEFAULT_HOST: &str = "hosts/default";
const SPILL: &str = "spill/default";

/// Locked for as long as this exists. The kernel lets go when the process ends, however it does.
pub struct DataDir {
    path: PathBuf,
    lock: fs::File,
}

impl DataDir {
    pub fn create_or_open(path: &Path) -> Result<Self, Error> {
        OsDisk::create_directory(path).map_err(unusable(path))?;
        Self::lock(path)
    }

    /// Leaves a directory alone that is not Waybill's.
    pub fn open(path: &Path) -> Result<Self, Error> {
        if !path.join(FORMAT).exists() && !path.join(DEFAULT_HOST).exists() {
            return Err(Error::NotADataDir(path.to_owned()));
        }
        Self::lock(path)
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

    pub fn journal_disk(&self) -> Result<Arc<dyn Disk>, Error> {
        self.directory(DEFAULT_HOST)
    }

    pub fn journal_options() -> Options {
        Options::new(clock::random())
    }

    /// Returns whether the directory has been marked with a format yet.
    pub fn check_format(&self) -> Result<bool, Error> {
        let path = self.path.join(FORMAT);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            text => text.map_err(unusable(&self.path))?,
        };
        let version = str::from_utf8(&text).ok().and_then(|text| text.strip_prefix(FORMAT_PREFIX));
        match version.and_then(|version| version.trim_end().parse().ok()) {
            Some(VERSION) => Ok(true),
            Some(version) if version > VERSION => Err(Error::NewerFormat { path, version }),
            _ => Err(Error::DamagedFormat(path)),
        }
    }

    pub fn write_format(&self) -> Result<(), Error> {
        let (disk, scratch) = (OsDisk::at(&self.path), "format.tmp");
        let write = || {
            let file = disk.create(scratch)?;
            file.write_at(format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes(), 0)?;
            file.sync()?;
            disk.rename(scratch, FORMAT)?;
            disk.sync()
        };
        write().map_err(unusable(&self.path))
    }

    pub(crate) async fn open_journal(&self, reserve_bytes: u64) -> Result<Journal, Error> {
        let must_exist = self.check_format()?;
        let options = Options { must_exist, reserve_bytes, ..Self::journal_options() };
        let (disk, spill_disk) = (self.journal_disk()?, self.directory(SPILL)?);
        let recovery =
            tokio::task::spawn_blocking(move || Journal::open(disk, spill_disk, &options));
        let journal = recovery.await.expect("a panic ends the process")?;
        if !must_exist {
            self.write_format()?;
        }
        Ok(journal)
    }

    fn directory(&self, name: &str) -> Result<Arc<dyn Disk>, Error> {
        Ok(Arc::new(OsDisk::create_directory(self.path.join(name)).map_err(unusable(&self.path))?))
    }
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

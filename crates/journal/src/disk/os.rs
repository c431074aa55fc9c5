use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::io::Errno;

use super::{Disk, File, Space};

/// A real directory. Messages are private, so only the broker's user may read it.
pub struct OsDisk {
    path: PathBuf,
}

impl OsDisk {
    /// Touches nothing.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Makes the directory and its parents where they are missing, durably.
    pub fn create_directory(path: impl Into<PathBuf>) -> io::Result<Self> {
        let path = std::path::absolute(path.into())?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        path.ancestors().skip(1).take(missing).try_for_each(sync_directory)?;
        Ok(Self { path })
    }

    fn open_with(&self, name: &str, create: bool) -> io::Result<Box<dyn File>> {
        let mut options = fs::OpenOptions::new();
        options.read(true).write(true).create(create).truncate(create).mode(0o600);
        let file = match patiently(|| options.open(self.path.join(name))) {
            // Checking a read-only copy is fine, and a write to it fails by itself.
            Err(error) if !create && error.kind() == io::ErrorKind::ReadOnlyFilesystem => {
                fs::File::open(self.path.join(name))?
            }
            file => file?,
        };
        Ok(Box::new(file))
    }
}

fn sync_directory(path: &Path) -> io::Result<()> {
    patiently(|| fs::File::open(path))?.sync_all()
}

/// Waits out a shortage of file handles, which passes as connections close.
fn patiently<T>(open: impl Fn() -> io::Result<T>) -> io::Result<T> {
    for _ in 0..3000 {
        match open() {
            Err(error)
                if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) =>
            {
                std::thread::sleep(Duration::from_millis(10));
            }
            opened => return opened,
        }
    }
    open()
}

impl Disk for OsDisk {
    fn path_of(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
        fs::read_dir(&self.path)?.map(|entry| entry.map(name)).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.open_with(name, true)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.open_with(name, false)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        sync_directory(&self.path)
    }

    fn space(&self) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(&self.path)?;
        Ok(Space {
            available_bytes: stats.f_bavail.saturating_mul(stats.f_frsize),
            total_bytes: stats.f_blocks.saturating_mul(stats.f_frsize),
        })
    }
}

impl File for fs::File {
    fn size_bytes(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset).map_err(|error| match Errno::from_io_error(&error) {
            // A bad sector, or a checksum of the file system's own.
            Some(Errno::IO | Errno::BADMSG) => io::Error::new(io::ErrorKind::InvalidData, error),
            _ => error,
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, size_bytes: u64) -> io::Result<()> {
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, size_bytes) {
            Err(Errno::OPNOTSUPP) => self.set_len(size_bytes),
            result => Ok(result?),
        }
    }

    /// `fdatasync` on Linux, and `F_FULLFSYNC` on macOS.
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn forget_cache(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(())
    }
}

//! All that the journal asks of a file system.

mod directory;
mod os;

use std::io;

pub(crate) use self::directory::{Directory, OpenFile};
pub use self::os::OsDisk;

/// One flat directory. Nothing that is done to its names is durable before [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// The file's path, for messages.
    fn path_of(&self, name: &str) -> String;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any with that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    /// Atomic, and replaces `to`.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
}

/// Nothing that is written to a file is durable before [`File::sync`]. Until then, a power cut
/// may keep any of its sectors and lose the others.
pub trait File: Send {
    fn size_bytes(&self) -> io::Result<u64>;
    /// Fills all of `buffer`. Fails with `InvalidData` if the device has lost some of it.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Extends the file with zeros to this size, and sets the space aside.
    fn allocate(&self, size_bytes: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the next read come from the device. After a failed sync, the cache can hold pages
    /// that count as written and are not.
    fn forget_cache(&self) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub available_bytes: u64,
    pub total_bytes: u64,
}

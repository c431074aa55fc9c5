//! The disk's operations, with errors that say which file and what was being done to it.

use std::fmt::Display;
use std::io;
use std::sync::Arc;

use super::{Disk, File, Space};
use crate::error::unless_damaged;
use crate::format::BLOCK_BYTES;
use crate::{Damage, Error};

#[derive(Clone)]
pub struct Directory(Arc<dyn Disk>);

pub struct OpenFile {
    file: Box<dyn File>,
    path: String,
}

fn damaged(path: String, offset: u64, cause: impl Display) -> Error {
    Error::Damaged(Damage { path, offset, cause: cause.to_string() })
}

impl Directory {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self(disk)
    }

    pub fn path_of(&self, name: &str) -> String {
        self.0.path_of(name)
    }

    pub fn damaged(&self, name: &str, offset: u64, cause: impl Display) -> Error {
        damaged(self.path_of(name), offset, cause)
    }

    fn failed(&self, action: &'static str, name: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { action, path: self.path_of(name), cause }
    }

    pub fn list(&self) -> Result<Vec<String>, Error> {
        let mut names = self.0.list().map_err(self.failed("list", ""))?;
        names.sort_unstable();
        Ok(names)
    }

    pub fn create(&self, name: &str) -> Result<OpenFile, Error> {
        let file = self.0.create(name).map_err(self.failed("create", name))?;
        Ok(OpenFile { file, path: self.path_of(name) })
    }

    /// Only files that should be there are opened, so a missing one is damage.
    pub fn open(&self, name: &str) -> Result<OpenFile, Error> {
        match self.0.open(name) {
            Ok(file) => Ok(OpenFile { file, path: self.path_of(name) }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(self.damaged(name, 0, "the file is missing"))
            }
            Err(error) => Err(self.failed("open", name)(error)),
        }
    }

    /// Creates and fills a file. If the disk is full, none of it is left to take up space.
    pub fn create_with<T>(
        &self,
        name: &str,
        fill: impl FnOnce(OpenFile) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let result = self.create(name).and_then(fill);
        if result.as_ref().is_err_and(Error::is_disk_full) {
            self.remove(name)?;
        }
        result
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<(), Error> {
        self.0.rename(from, to).map_err(self.failed("rename", from))
    }

    /// Returns whether the file was there.
    pub fn remove(&self, name: &str) -> Result<bool, Error> {
        match self.0.remove(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            result => result.map(|()| true).map_err(self.failed("remove", name)),
        }
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.0.sync().map_err(|cause| Error::SyncFailed { path: self.path_of(""), cause })
    }

    pub fn space(&self) -> Result<Space, Error> {
        self.0.space().map_err(self.failed("measure the free space of", ""))
    }
}

impl OpenFile {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn damaged(&self, offset: u64, cause: impl Display) -> Error {
        damaged(self.path.clone(), offset, cause)
    }

    fn failed(&self, action: &'static str) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::Io { action, path: self.path.clone(), cause }
    }

    pub fn size_bytes(&self) -> Result<u64, Error> {
        self.file.size_bytes().map_err(self.failed("measure"))
    }

    /// Makes `buffer` the `length` bytes at `offset`.
    pub fn read_into(&self, buffer: &mut Vec<u8>, offset: u64, length: usize) -> Result<(), Error> {
        buffer.resize(length, 0);
        match self.file.read_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.damaged(offset, "the file ends too early"))
            }
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(self.damaged(offset, format_args!("the device cannot read it: {error}")))
            }
            result => result.map_err(self.failed("read")),
        }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let mut buffer = vec![0; length];
        self.read_into(&mut buffer, offset, length)?;
        Ok(buffer)
    }

    pub fn read_all(&self) -> Result<Vec<u8>, Error> {
        self.read(0, self.size_bytes()? as usize)
    }

    /// The whole file, with zeros for the blocks that the device cannot read.
    pub fn read_what_is_left(&self) -> Result<Vec<u8>, Error> {
        let size_bytes = match self.read_all() {
            Err(Error::Damaged(_)) => self.size_bytes()?,
            bytes => return bytes,
        };
        let mut bytes = Vec::new();
        for offset in (0..size_bytes).step_by(BLOCK_BYTES as usize) {
            let length = BLOCK_BYTES.min(size_bytes - offset) as usize;
            bytes.extend(
                unless_damaged(self.read(offset, length))?.unwrap_or_else(|| vec![0; length]),
            );
        }
        Ok(bytes)
    }

    /// An intact record that cannot be decoded is not damage, and a salvage would destroy it.
    pub fn unknown_record(&self, offset: u64) -> Error {
        Error::NewerRecord { path: self.path.clone(), offset }
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        self.file.write_at(bytes, offset).map_err(self.failed("write"))
    }

    pub fn allocate(&self, size_bytes: u64) -> Result<(), Error> {
        self.file.allocate(size_bytes).map_err(self.failed("allocate"))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync().map_err(|cause| Error::SyncFailed { path: self.path.clone(), cause })
    }

    pub fn forget_cache(&self) -> Result<(), Error> {
        self.file.forget_cache().map_err(self.failed("drop the cached pages of"))
    }
}

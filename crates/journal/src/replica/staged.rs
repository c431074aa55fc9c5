//! The files of a copy that is arriving, seen as a directory of their own.

use std::io;
use std::sync::Arc;

use crate::disk::Directory;
use crate::{Disk, Error, File, Space};

const PREFIX: &str = "incoming-";

pub struct Staged(Arc<dyn Disk>);

pub fn staged_name(name: &str) -> String {
    format!("{PREFIX}{name}")
}

impl Staged {
    pub fn beside(disk: Arc<dyn Disk>) -> Directory {
        Directory::new(Arc::new(Self(disk)))
    }

    pub fn clear(staged: &Directory) -> Result<(), Error> {
        staged.list()?.iter().try_for_each(|name| staged.remove(name).map(drop))
    }
}

impl Disk for Staged {
    fn path_of(&self, name: &str) -> String {
        self.0.path_of(&staged_name(name))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let names = self.0.list()?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(PREFIX)).map(str::to_owned).collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.0.create(&staged_name(name))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.0.open(&staged_name(name))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(&staged_name(from), &staged_name(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(&staged_name(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn space(&self) -> io::Result<Space> {
        self.0.space()
    }
}

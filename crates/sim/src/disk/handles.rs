//! The journal's disk traits, on a [`Machine`].

use std::io::{self, ErrorKind};

use waybill_journal::{Disk, File, Space};

use super::names::{Edit, Inode};
use super::{Activity, BLOCK_BYTES, Fault, Folder, Machine, State};

#[derive(Clone)]
pub struct FakeDisk {
    pub machine: Machine,
    pub folder: Folder,
}

struct FakeFile {
    disk: FakeDisk,
    inode: Inode,
}

impl FakeDisk {
    fn find(&self, name: &str) -> io::Result<Inode> {
        let found = self.machine.running()?.folders[self.folder as usize].cached.get(name).cloned();
        found.ok_or(ErrorKind::NotFound.into())
    }

    /// An edit that a fault interrupts may have been made all the same.
    fn edit(&self, edit: Edit) -> io::Result<()> {
        let mut state = self.machine.running()?;
        let result = state.operate(false);
        state.struck_history |=
            result.is_err() && edit.unlink.as_ref().is_some_and(|name| name.ends_with(".history"));
        if result.is_ok() || state.random.bool() {
            state.folders[self.folder as usize].edit(edit);
        }
        result
    }
}

impl Disk for FakeDisk {
    fn path_of(&self, name: &str) -> String {
        format!("{:?}/{name}", self.folder).to_lowercase()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.machine.running()?.folders[self.folder as usize].cached.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.edit(Edit { unlink: None, link: Some((name.into(), Inode::default())) })?;
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(FakeFile { disk: self.clone(), inode: self.find(name)? }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.edit(Edit { unlink: Some(from.into()), link: Some((to.into(), self.find(from)?)) })?;
        let renamed = Activity::Renamed { from: from.into(), to: to.into() };
        self.machine.state().note(self.folder, renamed);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.find(name)?;
        self.edit(Edit { unlink: Some(name.into()), link: None })?;
        self.machine.state().note(self.folder, Activity::Removed(name.into()));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.machine.running()?;
        state.operate(true)?;
        state.folders[self.folder as usize].sync();
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        let state = self.machine.running()?;
        Ok(Space { available_bytes: state.available_bytes(), total_bytes: state.capacity_bytes })
    }
}

impl FakeFile {
    /// How near to `end` the disk lets the file grow.
    fn reach(&self, state: &State, end: u64) -> u64 {
        let held_bytes = (self.inode.lock().cached.len() as u64).next_multiple_of(BLOCK_BYTES);
        if end <= held_bytes {
            return end;
        }
        end.min(held_bytes + state.available_bytes() / BLOCK_BYTES * BLOCK_BYTES)
    }
}

fn full_unless(fits: bool) -> io::Result<()> {
    if fits { Ok(()) } else { Err(ErrorKind::StorageFull.into()) }
}

impl File for FakeFile {
    fn size_bytes(&self) -> io::Result<u64> {
        self.disk.machine.running().map(|_| self.inode.lock().cached.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        drop(self.disk.machine.running()?);
        let contents = self.inode.lock();
        let found = contents.cached.get(offset as usize..offset as usize + buffer.len());
        if !buffer.is_empty() {
            buffer.copy_from_slice(found.ok_or(ErrorKind::UnexpectedEof)?);
        }
        Ok(())
    }

    /// A write that is interrupted, or that fills the disk, leaves its front part.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.disk.machine.running()?;
        let result = state.operate(false);
        let fitting = self.reach(&state, offset + bytes.len() as u64).saturating_sub(offset);
        let length = if result.is_ok() { fitting } else { state.random.u64(..=fitting) };
        self.inode.lock().write(&bytes[..length as usize], offset as usize);
        let zeros = bytes.iter().take(16).all(|&byte| byte == 0);
        state.note(self.disk.folder, Activity::Wrote { offset, zeros });
        result.and(full_unless(length == bytes.len() as u64))
    }

    fn allocate(&self, size_bytes: u64) -> io::Result<()> {
        let mut state = self.disk.machine.running()?;
        state.operate(false)?;
        let reached_bytes = self.reach(&state, size_bytes);
        self.inode.lock().grow(reached_bytes as usize);
        full_unless(reached_bytes == size_bytes)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.machine.running()?;
        let result = state.operate(true);
        match result {
            Ok(()) if !state.ignores_syncs => self.inode.lock().sync(),
            Err(_) if state.struck == Some(Fault::FailedSync) => {
                self.inode.lock().fail_sync(&mut state.random);
            }
            _ => {}
        }
        result
    }

    fn forget_cache(&self) -> io::Result<()> {
        self.disk.machine.running().map(|_| self.inode.lock().forget_cache())
    }
}

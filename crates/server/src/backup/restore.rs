//! Restoring a backup. The files go straight to their places, since the directory may be a mount
//! point, which cannot be renamed. A marker keeps any broker out until they have all been verified.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use waybill_journal::{Disk, OsDisk};
use waybill_model::{Role, StoredState};

use super::archive::{BackupContents, BackupManifest, Unpacker, unpack};
use super::{BackupError, failed};
use crate::DataDir;
use crate::cluster::detach;

/// Removing it is the one step that ends a restore.
pub const UNFINISHED: &str = "restoring";

const RESTORED_FOLDERS: [&str; 3] = ["hosts", "directory", "audit"];

/// An empty directory may have these.
const HARMLESS: [&str; 2] = ["lock", "lost+found"];

pub struct Restored {
    pub contents: BackupContents,
    pub hosts: u64,
    pub queues: u64,
    pub messages: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RestoreStage {
    Unpacking,
    Checking,
}

struct Files<'a, P> {
    root: &'a Path,
    open: Option<(PathBuf, File)>,
    folders: BTreeSet<PathBuf>,
    written_bytes: u64,
    expected_bytes: u64,
    progress: P,
}

/// `progress` is told how many bytes of how many are done. If it fails, nothing is left behind.
pub fn restore(
    source: impl Read,
    path: &Path,
    progress: impl FnMut(RestoreStage, u64, u64),
) -> Result<Restored, BackupError> {
    let existed = path.exists();
    if existed && !is_vacant(path)? {
        // That it is in use is the more useful thing to say.
        if let Err(in_use @ crate::Error::Locked { .. }) = DataDir::open(path) {
            return Err(in_use.into());
        }
        return Err(BackupError::NotEmpty(path.to_owned()));
    }
    let (data_dir, disk) = (DataDir::create_regardless(path)?, OsDisk::at(path));
    // A broker may have come and gone before the lock was taken.
    if !is_vacant(path)? {
        return Err(BackupError::NotEmpty(path.to_owned()));
    }
    disk.create(UNFINISHED).and_then(|_| disk.sync()).map_err(failed("write to", path))?;

    let restored = clear(path).and_then(|()| fill(source, &data_dir, progress));
    if restored.is_err() && clear(path).is_err() {
        return restored;
    }
    disk.remove(UNFINISHED).and_then(|()| disk.sync()).map_err(failed("write to", path))?;
    if restored.is_err() && disk.remove("lock").is_ok() && !existed {
        let _ = fs::remove_dir(path);
    }
    restored
}

/// Whether it is empty, but for what an interrupted restore has left.
fn is_vacant(path: &Path) -> Result<bool, BackupError> {
    let mut names = OsDisk::at(path).list().map_err(failed("list", path))?;
    if names.iter().any(|name| name == UNFINISHED) {
        names.retain(|name| {
            !RESTORED_FOLDERS.contains(&&**name) && name != "format" && name != UNFINISHED
        });
    }
    Ok(names.iter().all(|name| HARMLESS.contains(&&**name)))
}

fn clear(root: &Path) -> Result<(), BackupError> {
    let folders = RESTORED_FOLDERS.map(|folder| fs::remove_dir_all(root.join(folder)));
    for removed in folders.into_iter().chain([fs::remove_file(root.join("format"))]) {
        match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            removed => removed.map_err(failed("clear", root))?,
        }
    }
    OsDisk::at(root).sync().map_err(failed("sync", root))
}

fn fill(
    source: impl Read,
    data_dir: &DataDir,
    progress: impl FnMut(RestoreStage, u64, u64),
) -> Result<Restored, BackupError> {
    let (root, folders) = (data_dir.path(), BTreeSet::new());
    let mut files =
        Files { root, open: None, folders, written_bytes: 0, expected_bytes: 0, progress };
    let contents = unpack(source, &mut files)?;
    files.close()?;
    for folder in &files.folders {
        OsDisk::at(folder).sync().map_err(failed("sync", folder))?;
    }

    if data_dir.check_format()?.is_none() {
        return Err(BackupError::Damaged("it has no file `format`".into()));
    }
    let mut check = |path: &str| -> Result<StoredState, BackupError> {
        let progress = |done, total| (files.progress)(RestoreStage::Checking, done, total);
        let checked = waybill_journal::check(data_dir.disk(path)?, progress)?;
        match (checked.damage.first(), checked.state.unwrap_or_default()) {
            (Some(damage), _) => Err(BackupError::Damaged(damage.to_string())),
            // A backup from a cluster restores to a single node, which can become a cluster again.
            (None, state) if state.membership.is_some() => Ok(detach(data_dir, path)?),
            (None, state) => Ok(state),
        }
    };
    let directory = data_dir.directory_path().map(&mut check).transpose()?;
    let mut restored = Restored { contents, hosts: 0, queues: 0, messages: 0 };
    for (_, path) in data_dir.hosts_listed_in(directory.as_ref())? {
        restored.hosts += 1;
        for queue in check(&path)?.queues.values().filter(|queue| queue.role == Role::Ordinary) {
            let withheld: u64 = queue.withheld.values().map(|(ids, _)| ids.len()).sum();
            restored.queues += 1;
            restored.messages += queue.messages.len().saturating_sub(withheld);
        }
    }
    Ok(restored)
}

impl<P> Files<'_, P> {
    fn close(&mut self) -> Result<(), BackupError> {
        self.open
            .take()
            .map_or(Ok(()), |(path, file)| file.sync_data().map_err(failed("sync", path)))
    }
}

impl<P: FnMut(RestoreStage, u64, u64)> Unpacker for Files<'_, P> {
    fn begin(&mut self, manifest: &BackupManifest) {
        self.expected_bytes = manifest.expected_bytes;
    }

    fn create(&mut self, path: &str) -> Result<(), BackupError> {
        self.close()?;
        let path = self.root.join(path);
        let folder = path.parent().unwrap_or(self.root);
        if self.folders.insert(folder.to_owned()) {
            OsDisk::create_directory(folder).map_err(failed("create", folder))?;
        }
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
        self.open = Some((path.clone(), file.map_err(failed("create", path))?));
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<(), BackupError> {
        let (path, file) = self.open.as_mut().expect("a file is created before it is written");
        file.write_all(bytes).map_err(failed("write", &*path))?;
        self.written_bytes += bytes.len() as u64;
        (self.progress)(RestoreStage::Unpacking, self.written_bytes, self.expected_bytes);
        Ok(())
    }
}

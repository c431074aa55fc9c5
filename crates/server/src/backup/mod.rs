//! Backups of a running broker, and making a data directory of one. `docs/backup.md` has the format.

mod archive;
mod restore;
mod take;

use std::io;
use std::path::PathBuf;

pub use self::archive::{BackupContents, BackupManifest, verify_backup};
pub(crate) use self::restore::UNFINISHED;
pub use self::restore::{RestoreStage, Restored, restore};
use crate::{Error, HostGone};

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("another backup is being taken; try again when it has ended")]
    Busy,
    #[error(
        "this node does not have all that has been confirmed; take the backup from a node that is ready"
    )]
    Behind,
    #[error("the download of the backup was given up, or stalled")]
    Abandoned,
    #[error("this is not a Waybill backup")]
    NotABackup,
    #[error("the backup is in format version {0}, which needs a newer Waybill")]
    NewerFormat(u32),
    #[error("the backup is incomplete: it ends too early")]
    Truncated,
    #[error("the backup is damaged: {0}")]
    Damaged(String),
    #[error("{} is not empty; restore into a new directory", .0.display())]
    NotEmpty(PathBuf),
    #[error("cannot read the backup: {0}")]
    Read(io::Error),
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Server(#[from] Error),
    #[error(transparent)]
    Journal(#[from] waybill_journal::Error),
    #[error(transparent)]
    HostGone(#[from] HostGone),
}

fn failed(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> BackupError {
    move |cause| BackupError::File { action, path: path.into(), cause }
}

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: String, cause: io::Error },
    /// Never retried: the kernel may have dropped the data, and a second sync would succeed.
    #[error("syncing {path} failed, so what was written to it may be lost: {cause}")]
    SyncFailed { path: String, cause: io::Error },
    #[error("{0}. Restore a backup, or run `waybill check --salvage` to keep what can be read")]
    Damaged(Damage),
    #[error("{path} has format version {version}, which needs a newer Waybill")]
    NewerFormat { path: String, version: u32 },
    #[error("{path} has a record at offset {offset} that needs a newer Waybill")]
    NewerRecord { path: String, offset: u64 },
    #[error(
        "{path} is a cluster member's copy, and alone it may lack messages that were confirmed. \
         Start with --peers, or run `waybill cluster recover` if the other nodes are lost for good"
    )]
    Shared { path: String },
    /// Only those who read an [`crate::Archive`] get this, and nothing is wrong.
    #[error("the journal's end was replaced by a new leader meanwhile; try again")]
    TailCut,
}

impl Error {
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded))
    }
}

/// For a reader that makes do without what is damaged.
pub fn unless_damaged<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        result => result.map(Some),
    }
}

/// Something that was on disk, and is no longer as it was written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path} is damaged at offset {offset}: {cause}")]
pub struct Damage {
    pub path: String,
    pub offset: u64,
    pub cause: String,
}

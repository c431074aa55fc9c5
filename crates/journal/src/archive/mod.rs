//! Reading a journal that is in use, from any thread: for traces, backups and other replicas.
//!
//! A reader pins the segments that it has yet to read. Compaction goes on meanwhile; only the removal
//! of those files waits.

mod cut;
mod entries;
mod records;

use std::sync::Arc;

pub use self::cut::{Cut, CutFile};
pub use self::records::{Past, Seen, Volume};
use crate::catalog::Shared;

#[derive(Clone)]
pub struct Archive(pub(crate) Arc<Shared>);

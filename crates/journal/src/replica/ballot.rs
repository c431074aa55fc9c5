//! Who a replica is, and what it has promised in elections.

use serde::{Deserialize, Serialize};
use waybill_model::cluster::{Lineage, ReplicaId};

use super::note;
use crate::Error;
use crate::disk::Directory;
use crate::format::Salt;
use crate::segment::BALLAST;

pub const BALLOT: &str = "ballot";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ballot {
    pub id: ReplicaId,
    /// Set by the first journal that takes it in, and never changed.
    pub lineage: Option<Lineage>,
    pub term: u64,
    pub vote: Option<ReplicaId>,
    pub holding: Holding,
}

/// What lies beside the ballot. Stored by variant number: add variants at the end only.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holding {
    Nothing,
    Journal,
    /// Files that cannot be trusted. They stay until a sound copy replaces them, or needs their space.
    Ruins,
}

impl Ballot {
    /// Of a replica that nobody has heard of.
    pub(super) fn new(
        random: &mut fastrand::Rng,
        lineage: Option<Lineage>,
        holding: Holding,
    ) -> Self {
        Self { id: ReplicaId(random.u64(1..)), lineage, term: 0, vote: None, holding }
    }

    pub(super) fn read(directory: &Directory) -> Result<Option<Self>, Error> {
        note::read(directory, BALLOT)
    }

    /// Also between a replica's lives, when no writer is there to make space.
    pub(super) fn write(&self, directory: &Directory, salt: Salt) -> Result<(), Error> {
        let write = || note::write(directory, salt, BALLOT, self);
        match write() {
            Err(error) if error.is_disk_full() && directory.remove(BALLAST)? => write(),
            written => written,
        }
    }
}

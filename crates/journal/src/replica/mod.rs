//! A journal as one copy among several.
//!
//! It differs from a single node's in three ways. A batch is applied only once it is known to be
//! committed, and until then it can be cut off. A ballot lies beside it. And it may not exist yet,
//! as every copy but the first begins as a copy of the leader's files.
//!
//! [`found`], [`install`], [`disown`] and [`detach`] change what a replica is. They need its
//! workers gone, and are followed by a new [`open`].

mod ballot;
mod copy;
mod installation;
mod log;
mod note;
mod opening;
mod staged;
mod truncation;
mod writer;

use std::io::ErrorKind;
use std::sync::Arc;

use waybill_model::cluster::{Membership, ReplicaId};
use waybill_model::{Batch, Change, LogIndex};

pub use self::ballot::{BALLOT, Ballot, Holding};
pub use self::copy::{Incoming, Original, Piece};
pub use self::installation::install;
pub use self::opening::{Contents, Opened, Position, Workers, open};
pub use self::writer::{Keep, Order, Writer, Written};
use crate::disk::Directory;
use crate::error::unless_damaged;
use crate::format::Salt;
use crate::recovery::{Recovered, recover};
use crate::{Disk, Error, LogEntry, Options, checkpoint};

/// Makes a single node's journal, or a new one, the first copy. Its batch of term 1 needs no
/// majority to be committed, as no other member can be elected without a copy of it.
pub fn found(
    disk: Arc<dyn Disk>,
    options: &Options,
    id: ReplicaId,
    membership: Arc<Membership>,
) -> Result<(), Error> {
    let directory = Directory::new(disk);
    let Recovered { mut appender, .. } =
        recover(directory.clone(), &Options { must_exist: false, ..options.clone() })?;
    let (lineage, holding) = (Some(membership.lineage), Holding::Journal);
    let ballot = Ballot { id, lineage, term: 1, vote: None, holding };
    ballot.write(&directory, appender.shared.new_salt())?;

    let index = appender.synced.next();
    let entry = LogEntry::new(1, &Batch::of(index, [Change::Regrouped(membership)]));
    let written = appender.write(index, |buffer| {
        buffer.add_entry(&entry);
        buffer.add_commit(index);
    })?;
    // Sealed, so that damage to it cannot pass for a torn tail.
    if written.is_some() && appender.write(index, |buffer| buffer.add_commit(index))?.is_some() {
        return Ok(());
    }
    let (path, cause) = (directory.path_of(""), ErrorKind::StorageFull.into());
    Err(Error::Io { action: "write to", path, cause })
}

/// Gives up a journal that has proved damaged or out of date, and the id that went with it.
pub fn disown(disk: Arc<dyn Disk>, seed: u64) -> Result<(), Error> {
    let (directory, mut random) = (Directory::new(disk), fastrand::Rng::with_seed(seed));
    let lineage = unless_damaged(Ballot::read(&directory))?.flatten().and_then(|it| it.lineage);
    Ballot::new(&mut random, lineage, Holding::Ruins).write(&directory, Salt::draw(&mut random))
}

/// Makes a replica's journal a single node's, with every batch that it has, committed or not.
/// Returns the last index.
pub fn detach(disk: Arc<dyn Disk>, options: &Options) -> Result<LogIndex, Error> {
    let directory = Directory::new(disk);
    directory.sync()?;
    finish_interrupted(&directory, Salt::draw(&mut fastrand::Rng::with_seed(!options.seed)))?;
    let Recovered { appender, mut applier, unapplied, .. } = recover(directory.clone(), options)?;
    let (shared, log) = (&appender.shared, &appender.log);
    for entry in &unapplied {
        applier.apply_entry(entry).map_err(|unfit| unfit.at(&log.file, log.end))?;
    }
    if applier.state.membership.is_some() {
        applier.state.detach();
        let older = shared.catalog().before_log(log.number);
        let snapshot = applier.take_snapshot(shared, log.number);
        checkpoint::publish(&directory, shared.new_salt(), &snapshot, &older)?;
    }
    unbind(&directory).map(|()| appender.synced)
}

/// Whether the directory belongs to a cluster, with a journal in it or without.
pub(crate) fn is_bound(directory: &Directory) -> Result<bool, Error> {
    let is_bound = |it: Ballot| it.lineage.is_some() || it.holding == Holding::Ruins;
    Ok(unless_damaged(Ballot::read(directory))?.is_none_or(|ballot| ballot.is_some_and(is_bound)))
}

pub(crate) fn unbind(directory: &Directory) -> Result<(), Error> {
    directory.remove(BALLOT)?;
    remove_notes(directory)
}

pub(crate) fn finish_interrupted(directory: &Directory, salt: Salt) -> Result<(), Error> {
    installation::finish_interrupted(directory, salt)?;
    truncation::finish_interrupted(directory)
}

/// For a reader that must change nothing.
pub(crate) fn refuse_unfinished(directory: &Directory) -> Result<(), Error> {
    for name in [installation::NOTE, truncation::NOTE] {
        if note::exists(directory, name)? {
            let cause =
                "a crash interrupted this; starting the node finishes it, and is all it needs";
            return Err(directory.damaged(name, 0, cause));
        }
    }
    Ok(())
}

fn remove_notes(directory: &Directory) -> Result<(), Error> {
    directory.remove(installation::NOTE)?;
    note::remove(directory, truncation::NOTE)
}

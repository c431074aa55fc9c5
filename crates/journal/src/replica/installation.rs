//! Putting a copy in the journal's place. A note lists its files, so that a start can go on from
//! wherever a crash came.

use std::sync::Arc;

use waybill_model::cluster::Lineage;

use super::staged::{Staged, staged_name};
use super::{Ballot, Holding, note};
use crate::disk::Directory;
use crate::error::unless_damaged;
use crate::format::Salt;
use crate::history::parse_history_name;
use crate::segment::SegmentName;
use crate::survey::{replay, survey};
use crate::{Disk, Error};

pub const NOTE: &str = "installing";

/// Replaces the journal with the whole [`super::Incoming`] copy that the leader of `term` has sent,
/// unless that would take back something that this replica has said. Returns whether it did.
pub fn install(disk: Arc<dyn Disk>, lineage: Lineage, term: u64, seed: u64) -> Result<bool, Error> {
    let (directory, staged) = (Directory::new(disk.clone()), Staged::beside(disk));
    let mut random = fastrand::Rng::with_seed(seed);
    directory.sync()?;
    if unless_damaged(is_better(&directory, &staged, lineage, term))? != Some(true) {
        return Staged::clear(&staged).map(|()| false);
    }
    match note::write(&directory, Salt::draw(&mut random), NOTE, &staged.list()?) {
        Err(error) if error.is_disk_full() => Staged::clear(&staged).map(|()| false),
        noted => noted
            .and_then(|()| finish_interrupted(&directory, Salt::draw(&mut random)))
            .map(|()| true),
    }
}

/// A part of the leader's log that would win a vote against this one has all that this one has of
/// the leader's log, and so all that it has acknowledged and that still counts.
fn is_better(
    directory: &Directory,
    staged: &Directory,
    lineage: Lineage,
    term: u64,
) -> Result<bool, Error> {
    let Some(ballot) = Ballot::read(directory)? else { return Ok(false) };
    let copy = survey(staged, |_| Ok(()))?.replay;
    let copy_lineage = copy.applier.state.membership.as_ref().map(|it| it.lineage);
    if (ballot.lineage, copy_lineage, ballot.term) != (Some(lineage), Some(lineage), term) {
        return Ok(false);
    }
    // Its sender had been deposed, and no log may be ahead of the ballot beside it.
    if copy.last_term() > term {
        return Ok(false);
    }
    if ballot.holding != Holding::Journal {
        return Ok(true);
    }
    let own = replay(directory)?.replay;
    Ok((copy.last_term(), copy.last_index) > (own.last_term(), own.last_index)
        && copy.applier.applied >= own.applier.applied)
}

pub fn holds_messages(name: &str) -> bool {
    SegmentName::parse(name).is_some() || parse_history_name(name).is_some()
}

pub fn finish_interrupted(directory: &Directory, salt: Salt) -> Result<(), Error> {
    let Some(new) = note::read::<Vec<String>>(directory, NOTE)? else { return Ok(()) };
    let present = directory.list()?;
    for old in present.iter().filter(|name| holds_messages(name) && !new.contains(name)) {
        directory.remove(old)?;
    }
    for name in new.iter().filter(|name| present.contains(&staged_name(name))) {
        directory.rename(&staged_name(name), name)?;
    }
    directory.sync()?;
    if let Some(ballot) = Ballot::read(directory)?.filter(|it| it.holding != Holding::Journal) {
        Ballot { holding: Holding::Journal, ..ballot }.write(directory, salt)?;
    }
    note::remove(directory, NOTE)
}

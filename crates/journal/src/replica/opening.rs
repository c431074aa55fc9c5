//! Finding out what a replica has, at a start.

use std::sync::Arc;

use waybill_model::cluster::Lineage;
use waybill_model::{LogIndex, StoredState};

use super::ballot::BALLOT;
use super::log::Log;
use super::staged::Staged;
use super::{Ballot, Holding, Writer, finish_interrupted, remove_notes};
use crate::disk::Directory;
use crate::format::Salt;
use crate::recovery::{Recovered, is_unborn, recover};
use crate::segment::is_scratch;
use crate::{Archive, ColdStore, Damage, Disk, Error, Keeper, LogEntry, Options, TornTail};

pub struct Opened {
    pub ballot: Ballot,
    pub writer: Writer,
    pub contents: Contents,
    /// There if the contents are [`Contents::Shared`].
    pub workers: Option<Workers>,
    /// What this start found, and has made ruins of the journal for.
    pub damage: Option<Damage>,
    pub torn_tail: Option<TornTail>,
}

pub enum Contents {
    /// No journal, or ruins, or a single node's with nothing in it.
    Blank,
    /// A single node's journal. It can become the first copy, and is never replaced by one.
    Unshared,
    Shared(Box<Position>),
}

pub struct Position {
    /// What the batches up to `committed` add up to. It has a membership.
    pub state: StoredState,
    pub committed: LogIndex,
    /// The batches after that.
    pub tail: Vec<LogEntry>,
    /// The oldest batch that can be read back.
    pub first: LogIndex,
}

pub struct Workers {
    pub keeper: Keeper,
    pub cold_store: ColdStore,
    pub archive: Archive,
}

/// Damage is no error if there is a ballot to show that the journal was not the only copy.
pub fn open(
    disk: Arc<dyn Disk>,
    spill_disk: Arc<dyn Disk>,
    options: &Options,
) -> Result<Opened, Error> {
    let (directory, spill) = (Directory::new(disk.clone()), Directory::new(spill_disk));
    let mut random = fastrand::Rng::with_seed(!options.seed);
    ColdStore::clear(&spill)?;
    directory.sync()?;
    let finished = finish_interrupted(&directory, Salt::draw(&mut random));
    Staged::clear(&Staged::beside(disk))?;
    let stored = Ballot::read(&directory);
    let ballot = stored.as_ref().ok().copied().flatten();
    let must_exist = ballot.map_or(options.must_exist, |it| it.holding == Holding::Journal);
    let recovered = finished.and_then(|()| {
        let is_ruined = ballot.is_some_and(|it| it.holding == Holding::Ruins);
        if is_ruined || !must_exist && is_unborn(&directory)? {
            return remove_scratch(&directory).map(|()| None);
        }
        recover(directory.clone(), &Options { must_exist: true, ..options.clone() }).map(Some)
    });

    let (new_ballot, contents, damage) = match judge(stored, recovered, &directory)? {
        Finding::Member(ballot, recovered) => {
            return Ok(open_shared(directory, spill, random, ballot, *recovered));
        }
        Finding::Blank(Some(ballot)) => (ballot, Contents::Blank, None),
        Finding::Blank(None) => {
            (Ballot::new(&mut random, None, Holding::Nothing), Contents::Blank, None)
        }
        Finding::Unshared => {
            (Ballot::new(&mut random, None, Holding::Journal), Contents::Unshared, None)
        }
        Finding::Ruined(lineage, damage) => {
            (Ballot::new(&mut random, lineage, Holding::Ruins), Contents::Blank, Some(damage))
        }
    };
    if matches!(contents, Contents::Blank) && Some(new_ballot) != ballot {
        new_ballot.write(&directory, Salt::draw(&mut random))?;
    }
    if new_ballot.holding == Holding::Ruins {
        remove_notes(&directory)?;
    }
    let writer = Writer::new(directory, random, None);
    Ok(Opened { ballot: new_ballot, writer, contents, workers: None, damage, torn_tail: None })
}

enum Finding {
    Member(Ballot, Box<Recovered>),
    /// With its ballot, if that still holds.
    Blank(Option<Ballot>),
    Unshared,
    Ruined(Option<Lineage>, Damage),
}

fn judge(
    ballot: Result<Option<Ballot>, Error>,
    journal: Result<Option<Recovered>, Error>,
    directory: &Directory,
) -> Result<Finding, Error> {
    let ballot = match ballot {
        Ok(ballot) => Ok(ballot),
        Err(Error::Damaged(damage)) => Err(damage),
        Err(error) => return Err(error),
    };
    let journal = match (journal, &ballot) {
        (Err(Error::Damaged(damage)), Ok(Some(_)) | Err(_)) => {
            return Ok(Finding::Ruined(ballot.ok().flatten().and_then(|it| it.lineage), damage));
        }
        (journal, _) => journal?,
    };
    let state = journal.as_ref().map(|it| &it.applier.state);
    let lineage = state.and_then(|state| state.membership.as_ref()).map(|it| it.lineage);
    if lineage.is_none() && state.is_some_and(|state| !state.is_empty()) {
        return Ok(Finding::Unshared);
    }
    Ok(match (ballot, lineage, journal) {
        (Err(damage), ..) => Finding::Ruined(lineage, damage),
        (Ok(ballot), None, _) => Finding::Blank(ballot.filter(|it| it.holding != Holding::Journal)),
        (Ok(Some(ballot)), _, Some(journal))
            if (ballot.lineage, ballot.holding) == (lineage, Holding::Journal) =>
        {
            Finding::Member(ballot, Box::new(journal))
        }
        _ => {
            let cause = "the journal's ballot is missing, or is another's".to_owned();
            Finding::Ruined(lineage, Damage { path: directory.path_of(BALLOT), offset: 0, cause })
        }
    })
}

fn open_shared(
    directory: Directory,
    spill: Directory,
    random: fastrand::Rng,
    ballot: Ballot,
    Recovered { appender, applier, unapplied, keeper, torn_tail }: Recovered,
) -> Opened {
    let shared = appender.shared.clone();
    let (state, committed) = (applier.state.clone(), applier.applied);
    let tail = unapplied.iter().cloned().collect();
    let log = Log::new(appender, applier, unapplied);
    let position = Position { state, committed, tail, first: log.first() };
    let cold_store = ColdStore::new(shared.clone(), spill);
    Opened {
        ballot,
        writer: Writer::new(directory, random, Some(log)),
        contents: Contents::Shared(Box::new(position)),
        workers: Some(Workers { keeper, cold_store, archive: Archive(shared) }),
        damage: None,
        torn_tail,
    }
}

fn remove_scratch(directory: &Directory) -> Result<(), Error> {
    let names = directory.list()?;
    names
        .iter()
        .filter(|name| is_scratch(name))
        .try_for_each(|name| directory.remove(name).map(drop))
}

//! Opening a journal. Nothing is changed or deleted until all of it has been explained, and a
//! crash at any step leaves something that opens the same way.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use waybill_model::{LogIndex, StoredState};

use crate::appender::Appender;
use crate::applier::Applier;
use crate::catalog::Shared;
use crate::disk::{Directory, OpenFile};
use crate::format::{BLOCK_BYTES, LogEntry};
use crate::history::parse_history_name;
use crate::segment::{CHECKPOINT, SegmentName, create_log, is_scratch, log_header};
use crate::survey::{Survey, next_log, survey};
use crate::verdict::NextLog;
use crate::{Error, Keeper, Options, Snapshot, checkpoint};

/// A write that a crash interrupted. Nothing in it had been confirmed.
#[derive(Clone, Debug, PartialEq)]
pub struct TornTail {
    pub path: String,
    pub offset: u64,
    pub size_bytes: usize,
    /// Where its bytes were set aside, if there was room.
    pub copy_path: Option<String>,
}

/// A journal that is ready to be written to, by either kind of writer.
pub struct Recovered {
    pub appender: Appender,
    pub applier: Applier,
    /// The batches that are not known to be committed. A single node has none.
    pub unapplied: VecDeque<LogEntry>,
    pub keeper: Keeper,
    pub torn_tail: Option<TornTail>,
}

pub fn recover(directory: Directory, options: &Options) -> Result<Recovered, Error> {
    let shared = Arc::new(Shared::new(directory, options)?);
    let directory = &shared.directory;
    // A killed process leaves unsynced things in the cache, and all that is read is built upon.
    directory.sync()?;
    if !options.must_exist && is_unborn(directory)? {
        create(&shared)?;
    }
    let settle = |log: &OpenFile| log.sync().and_then(|()| log.forget_cache());
    let survey = survey(directory, settle)?;

    take_stock_of_history(&shared, &survey)?;
    remove_leftovers(directory, &survey)?;
    let torn_tail =
        survey.torn.as_ref().map(|bytes| cut_off(&shared, &survey, bytes)).transpose()?;

    let Survey { replay, segments, active, active_index, .. } = survey;
    let mut catalog = shared.catalog();
    catalog.entries = segments.into_iter().map(Into::into).collect();
    catalog.active_index = active_index;
    catalog.landmarks = replay.landmarks;
    catalog.checkpoint_bytes = survey.checkpoint_bytes;
    drop(catalog);
    Ok(Recovered {
        keeper: Keeper::new(shared.clone(), survey.checkpoint_position),
        appender: Appender::new(shared, active, replay.last_index),
        applier: replay.applier,
        unapplied: replay.unapplied,
        torn_tail,
    })
}

/// Whether there is nothing here but what an interrupted first start leaves.
pub fn is_unborn(directory: &Directory) -> Result<bool, Error> {
    let names = directory.list()?;
    let segments: Vec<_> = names.iter().filter_map(|name| SegmentName::parse(name)).collect();
    Ok(!names.iter().any(|name| name == CHECKPOINT)
        && segments.iter().all(|name| *name == SegmentName::Log(1))
        && next_log(directory, &segments, 1)? != NextLog::Used)
}

fn create(shared: &Shared) -> Result<(), Error> {
    let header = log_header(shared.new_salt(), shared.min_segment_bytes, LogIndex(0));
    create_log(&shared.directory, 1, &header)?;
    let empty =
        Snapshot { state: StoredState::default(), index: LogIndex(0), log: 1, staged: None };
    checkpoint::publish(&shared.directory, shared.new_salt(), &empty, &[]).map(drop)
}

/// Also shelves the logs that a checkpoint had dropped just before a crash.
fn take_stock_of_history(shared: &Shared, survey: &Survey) -> Result<(), Error> {
    let (directory, (first_log, _)) = (&shared.directory, survey.checkpoint_position);
    let is_past = |&number: &u64| {
        number < first_log && survey.segments.iter().all(|it| it.name != SegmentName::Log(number))
    };
    let size_of = |name: &str| directory.open(name).and_then(|file| file.size_bytes()).unwrap_or(0);
    for name in directory.list()? {
        if let Some(number) = parse_history_name(&name) {
            if is_past(&number) {
                shared.shelf.add(number, size_of(&name));
            } else {
                let _ = directory.remove(&name);
            }
        } else if let Some(number) = SegmentName::parse(&name).and_then(SegmentName::log_number)
            && is_past(&number)
        {
            shared.shelve(number, size_of(&name))?;
        }
    }
    while let Some(old) = shared.history.take_excess() {
        old.remove();
    }
    Ok(())
}

/// Removes scratch files, segments that the checkpoint has dropped, packs that it never came to
/// list, and a next log that was never reached. Files with other names are not the journal's.
fn remove_leftovers(directory: &Directory, survey: &Survey) -> Result<(), Error> {
    let kept: BTreeSet<_> = survey.segments.iter().map(|s| s.name).collect();
    for name in directory.list()? {
        if is_scratch(&name) || SegmentName::parse(&name).is_some_and(|name| !kept.contains(&name))
        {
            directory.remove(&name)?;
        }
    }
    // The unreached log must not come back once the active one has grown past where it follows.
    directory.sync()
}

fn cut_off(shared: &Shared, survey: &Survey, bytes: &[u8]) -> Result<TornTail, Error> {
    let (directory, log) = (&shared.directory, &survey.active);
    let copy = format!("torn-{:010}-{}", log.number, log.end);
    let copied =
        match directory.create_with(&copy, |f| f.write_at(bytes, 0).and_then(|()| f.sync())) {
            Err(error) if error.is_disk_full() => false,
            result => result.and_then(|()| directory.sync()).map(|()| true)?,
        };
    log.file.write_at(&[0; BLOCK_BYTES as usize], log.end)?;
    log.file.sync()?;
    Ok(TornTail {
        path: log.file.path().to_owned(),
        offset: log.end,
        size_bytes: bytes.len(),
        copy_path: copied.then(|| directory.path_of(&copy)),
    })
}

//! The reading half of recovery: the checkpoint, then the logs after it. Changes nothing.

use waybill_model::LogIndex;

use crate::Error;
use crate::appender::ActiveLog;
use crate::checkpoint::{self, Checkpoint};
use crate::disk::{Directory, OpenFile};
use crate::format::{BLOCK_BYTES, FileHeader, Index};
use crate::replay::Replay;
use crate::scan::Scanner;
use crate::segment::{Segment, SegmentName};
use crate::verdict::{Evidence, NextLog, Seal, Verdict, decide};

pub struct Survey {
    pub replay: Replay,
    /// The whole journal, ending with the active log.
    pub segments: Vec<Segment>,
    pub active: ActiveLog,
    pub active_index: Index,
    /// The broken write at the active log's end.
    pub torn: Option<Vec<u8>>,
    /// The checkpoint's first log and last batch.
    pub checkpoint_position: (u64, LogIndex),
    pub checkpoint_bytes: u64,
}

/// `prepare` is given each log before it is read.
pub fn survey(
    directory: &Directory,
    prepare: impl Fn(&OpenFile) -> Result<(), Error>,
) -> Result<Survey, Error> {
    let checkpoint = checkpoint::read(directory)?;
    for segment in &checkpoint.segments {
        segment.open(directory)?;
    }
    read_logs(directory, checkpoint, prepare)
}

/// A survey that does not mind what has become of the older segments.
pub fn replay(directory: &Directory) -> Result<Survey, Error> {
    read_logs(directory, checkpoint::read(directory)?, |_| Ok(()))
}

fn read_logs(
    directory: &Directory,
    Checkpoint { snapshot, mut segments, size_bytes }: Checkpoint,
    prepare: impl Fn(&OpenFile) -> Result<(), Error>,
) -> Result<Survey, Error> {
    let names: Vec<_> =
        directory.list()?.iter().filter_map(|name| SegmentName::parse(name)).collect();
    let mut replay = Replay::new(snapshot.state, snapshot.index, &segments);

    for number in snapshot.log.. {
        let name = SegmentName::Log(number);
        let file = directory.open(&name.to_string())?;
        prepare(&file)?;
        let header = FileHeader::read(&file)?;
        let expected = if number == snapshot.log {
            header.follows.min(snapshot.index)
        } else {
            replay.last_index
        };
        if header.follows != expected {
            return Err(file.damaged(0, "this log does not follow from what is before it"));
        }
        replay.begin_log(number, header.follows);

        let (mut scanner, mut index) = (Scanner::new(&file, header), Index::default());
        scanner.read_writes(|offset, frame| replay.frame(&file, offset, &frame, &mut index))?;
        index.end = scanner.offset;
        segments.push(Segment {
            name,
            salt: header.salt,
            size_bytes: header.size_bytes,
            ids: index.ids(),
        });

        let torn = scanner.broken_write()?.map(<[u8]>::to_vec);
        let evidence = Evidence {
            broken_write: torn.is_some(),
            later_write: scanner.end_of_writes_from(index.end + BLOCK_BYTES)?.is_some(),
            seal: match Index::read(&file, &header)? {
                None => Seal::Absent,
                Some(stored) if stored.end == index.end => Seal::Agrees,
                Some(_) => Seal::Disagrees,
            },
            next_log: next_log(directory, &names, number + 1)?,
            checkpoint_is_ahead: snapshot.index > replay.last_index,
        };
        match decide(evidence) {
            Verdict::Continue => {}
            Verdict::Damaged(cause) => return Err(file.damaged(scanner.fault_offset()?, cause)),
            Verdict::NextLogMissing => {
                let next = SegmentName::Log(number + 1).to_string();
                return Err(directory.damaged(&next, 0, "the file is missing"));
            }
            Verdict::End | Verdict::TornTail => {
                return Ok(Survey {
                    replay,
                    segments,
                    active: ActiveLog { number, file, header, end: index.end },
                    active_index: index,
                    torn,
                    checkpoint_position: (snapshot.log, snapshot.index),
                    checkpoint_bytes: size_bytes,
                });
            }
        }
    }
    unreachable!("there is no log after the last")
}

/// Whether log `number`, or any after it, has been written to.
pub fn next_log(
    directory: &Directory,
    names: &[SegmentName],
    number: u64,
) -> Result<NextLog, Error> {
    if names.iter().any(|name| name.is_log_from(number + 1)) {
        return Ok(NextLog::Used);
    }
    if !names.contains(&SegmentName::Log(number)) {
        return Ok(NextLog::Absent);
    }
    let file = directory.open(&SegmentName::Log(number).to_string())?;
    let mut scanner = Scanner::new(&file, FileHeader::read(&file)?);
    let used =
        scanner.broken_write()?.is_some() || scanner.end_of_writes_from(scanner.offset)?.is_some();
    Ok(if used { NextLog::Used } else { NextLog::Unused })
}

//! Verifying every byte that a journal depends on. A start reads only the newest logs.

use std::sync::Arc;

use waybill_model::{IdSet, Quoted, StoredState};

use crate::disk::Directory;
use crate::format::{Assembler, BodyFrame, Index, Kind};
use crate::replica::refuse_unfinished;
use crate::scan::Scanner;
use crate::segment::{CHECKPOINT, Segment};
use crate::survey::survey;
use crate::{Damage, Disk, Error, TornTail};

#[derive(Debug, Default)]
pub struct Checked {
    /// Empty if the journal is sound. Reading stops at damage to the checkpoint or a recent log,
    /// so there may be more than this.
    pub damage: Vec<Damage>,
    /// `None` if damage kept it from being worked out.
    pub state: Option<StoredState>,
    /// No damage: the next start sets it aside.
    pub torn_tail: Option<TornTail>,
    pub segments: usize,
}

/// Changes nothing. `progress` is told how many bytes of how many have been read.
pub fn check(disk: Arc<dyn Disk>, mut progress: impl FnMut(u64, u64)) -> Result<Checked, Error> {
    let directory = Directory::new(disk);
    let survey = match refuse_unfinished(&directory).and_then(|()| survey(&directory, |_| Ok(()))) {
        Err(Error::Damaged(damage)) => {
            return Ok(Checked { damage: vec![damage], ..Checked::default() });
        }
        survey => survey?,
    };

    let (mut damage, mut whole, mut assembler) =
        (Vec::new(), IdSet::default(), Assembler::default());
    let total_bytes = survey.segments.iter().map(|segment| segment.size_bytes).sum();
    let mut read_bytes = 0;
    for (position, segment) in survey.segments.iter().enumerate() {
        let is_sealed = position + 1 < survey.segments.len();
        let note_body = |body: BodyFrame<'_>| {
            if assembler.add(&body).is_some() {
                whole.insert(body.id);
            }
        };
        match verify(&directory, segment, is_sealed, note_body) {
            Err(Error::Damaged(found)) => damage.push(found),
            verified => verified?,
        }
        read_bytes += segment.size_bytes;
        progress(read_bytes, total_bytes);
    }

    let state = survey.replay.applier.state;
    for queue in state.queues.values().filter(|_| damage.is_empty()).collect::<Vec<_>>() {
        let mut lost = queue.messages.clone();
        lost -= &whole;
        if !lost.is_empty() {
            let name = Quoted(&queue.spec.name);
            let cause = format!("{} messages of queue {name} are in no segment", lost.len());
            damage.push(Damage { path: directory.path_of(CHECKPOINT), offset: 0, cause });
        }
    }
    let torn_tail = survey.torn.map(|bytes| TornTail {
        path: survey.active.file.path().to_owned(),
        offset: survey.active.end,
        size_bytes: bytes.len(),
        copy_path: None,
    });
    Ok(Checked { damage, state: Some(state), torn_tail, segments: survey.segments.len() })
}

fn verify(
    directory: &Directory,
    segment: &Segment,
    is_sealed: bool,
    mut visit: impl FnMut(BodyFrame<'_>),
) -> Result<(), Error> {
    let (file, header) = segment.open(directory)?;
    let mut scanner = Scanner::new(&file, header);
    scanner.read_writes(|offset, frame| {
        if frame.kind == Kind::Body {
            visit(
                BodyFrame::decode(&frame)
                    .ok_or_else(|| file.damaged(offset, "a record cannot be decoded"))?,
            );
        }
        Ok(())
    })?;
    if is_sealed {
        scanner.expect_end(Index::read_sealed(&file, &header)?.end)?;
    }
    Ok(())
}

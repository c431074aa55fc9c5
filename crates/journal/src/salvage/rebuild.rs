//! Working out the state from the records that are left.

use std::sync::Arc;

use waybill_model::{Change, LogIndex, MessageId, QueueId, QueueSpec, StoredState};

use super::remains::Remains;
use crate::disk::Directory;
use crate::format::{BatchHeader, BodyFrame, Kind, WriteHeader};
use crate::segment::{CHECKPOINT, SegmentName};
use crate::{Error, checkpoint};

pub struct Rebuilt {
    pub state: StoredState,
    pub last_index: LogIndex,
    /// The files that make up the journal, in the order of their messages.
    pub sources: Vec<SegmentName>,
    pub checkpoint_damaged: bool,
}

pub fn rebuild(directory: &Directory, present: &[SegmentName]) -> Result<Rebuilt, Error> {
    let mut names = present.to_vec();
    // Packs sort first, which puts their bodies before any record that removes one.
    names.sort_unstable();
    let (mut state, covered) = match checkpoint::read(directory) {
        Ok(found) => {
            let is_listed =
                |name: SegmentName| found.segments.iter().any(|listed| listed.name == name);
            names.retain(|&name| is_listed(name) || name.is_log_from(found.snapshot.log));
            (found.snapshot.state, Some((found.snapshot.log, found.snapshot.index)))
        }
        Err(Error::Damaged(_)) => (topology_left_in_checkpoint(directory)?, None),
        Err(error) => return Err(error),
    };

    let mut last_index = covered.map(|(_, index)| index).unwrap_or_default();
    let mut sources = Vec::new();
    for name in names {
        let (mut index, mut first_body) = (LogIndex(0), None);
        for frame in Remains::read(directory, &name.to_string())?.frames() {
            let is_new =
                covered.is_none_or(|(log, covered)| name.is_log_from(log) && index > covered);
            let Some(frame) = frame else {
                // The start of a batch may have been in the gap.
                index = index.next();
                continue;
            };
            match frame.kind {
                Kind::Write => {
                    index = WriteHeader::from_frame(&frame).map_or(index, |w| w.synced.next())
                }
                Kind::Batch => {
                    index = BatchHeader::from_frame(&frame).map_or(index, |batch| batch.index)
                }
                Kind::Body => {
                    let Some(body) = BodyFrame::decode(&frame) else { continue };
                    first_body = first_body.or(Some((body.id, body.offset)));
                    body.queues()
                        .filter(|_| is_new)
                        .for_each(|queue| enqueue(&mut state, queue, body.id));
                }
                Kind::Change if is_new => {
                    frame.deserialize().into_iter().for_each(|c| apply(&mut state, c))
                }
                _ => {}
            }
            last_index = last_index.max(index);
        }
        sources.push((first_body, name));
    }
    sources.sort_unstable();

    // Left in place, the bindings of a lost exchange would attach to the next one of its name.
    let exists = |name: &str| name.starts_with("amq.") || state.exchanges.contains_key(name);
    for queue in state.queues.values_mut() {
        queue.bindings.retain(|_, binding| exists(&binding.exchange));
    }
    // A lost record may have reserved an epoch, and any message may have been delivered.
    state.epoch += 1;
    state.serving = true;
    let sources = sources.into_iter().map(|(_, name)| name).collect();
    Ok(Rebuilt { state, last_index, sources, checkpoint_damaged: covered.is_none() })
}

/// A damaged checkpoint cannot say which messages are gone, so they are all read from the segments.
fn topology_left_in_checkpoint(directory: &Directory) -> Result<StoredState, Error> {
    let mut state = StoredState::default();
    let remains = match Remains::read(directory, CHECKPOINT) {
        Err(Error::Damaged(_)) => return Ok(state),
        remains => remains?,
    };
    let frames = remains.frames().flatten().filter(|frame| frame.kind == Kind::Change);
    for change in frames.filter_map(|frame| frame.deserialize()) {
        if !matches!(
            change,
            Change::Holds { .. } | Change::Redelivered { .. } | Change::Totals { .. }
        ) {
            apply(&mut state, change);
        }
    }
    Ok(state)
}

/// A message for a queue whose declaration is lost goes to one named after the queue's number.
fn enqueue(state: &mut StoredState, queue: QueueId, id: MessageId) {
    if !state.queues.contains_key(&queue) {
        let spec =
            QueueSpec { name: format!("salvaged-{queue}"), durable: true, ..QueueSpec::default() };
        apply(state, Change::QueueDeclared { queue, spec: Arc::new(spec), user: String::new() });
    }
    state.epoch = state.epoch.max(id.epoch());
    state.enqueue(queue, id, 0).expect("the queue exists");
}

/// Applies as much of a change as still makes sense.
fn apply(state: &mut StoredState, mut change: Change) {
    match &mut change {
        Change::QueueDeclared { queue, spec, user } => {
            // Two queues can have one name only if the older one's deletion was lost.
            let same_name =
                state.queues.iter().find(|(id, q)| *id != queue && q.spec.name == spec.name);
            match same_name.map(|(&id, _)| id) {
                Some(newer) if newer > *queue => {
                    Arc::make_mut(spec).name = format!("salvaged-{queue}")
                }
                Some(older) => drop(state.queues.entry(older).and_modify(|found| {
                    Arc::make_mut(&mut found.spec).name = format!("salvaged-{older}");
                })),
                None => {}
            }
            if let Some(known) = state.queues.get_mut(queue) {
                (known.spec, known.user) = (spec.clone(), user.clone());
                return;
            }
        }
        Change::Removed { queue, ids, .. } | Change::Redelivered { queue, ids } => {
            let Some(queue) = state.queues.get(queue) else { return };
            *ids &= &queue.messages;
        }
        _ => {}
    }
    // What names a queue that is unknown, and has no message, can be done without.
    let _ = state.apply(&change);
}

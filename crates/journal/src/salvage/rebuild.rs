//! Working out the state from the records that are left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use waybill_model::{
    Change, LogIndex, MessageId, QueueId, QueueSpec, Role, StoredState, is_reserved,
};

use super::remains::Remains;
use super::streams::set_strays_apart;
use crate::checkpoint::Checkpoint;
use crate::disk::Directory;
use crate::error::unless_damaged;
use crate::format::{BatchHeader, BodyFrame, Frame, Kind, Salt, WriteHeader};
use crate::segment::{CHECKPOINT, SegmentName};
use crate::survey::replay;
use crate::{Error, checkpoint};

pub struct Rebuilt {
    pub state: StoredState,
    pub last_index: LogIndex,
    /// The files that make up the journal, in the order of their messages.
    pub sources: Vec<SegmentName>,
    pub listed_salts: BTreeMap<SegmentName, Salt>,
    pub checkpoint_damaged: bool,
}

/// Whether the state has had a record applied to it already.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    Old,
    New,
    Unknown,
}

struct Rebuilder<'a> {
    directory: &'a Directory,
    state: StoredState,
    /// The first log and the last batch of the checkpoint, if that is intact.
    checkpoint: Option<(u64, LogIndex)>,
    last_index: LogIndex,
    /// The damage is only in bodies, so no record that decided a transaction is lost.
    has_every_change: bool,
}

pub fn rebuild(directory: &Directory, present: &[SegmentName]) -> Result<Rebuilt, Error> {
    let mut names = present.to_vec();
    // Packs sort first, which puts their bodies before any record that removes one.
    names.sort_unstable();
    let mut rebuilder = Rebuilder {
        directory,
        state: StoredState::default(),
        checkpoint: None,
        last_index: LogIndex(0),
        has_every_change: unless_damaged(replay(directory))?.is_some(),
    };
    let mut listed_salts = BTreeMap::new();
    if let Some(Checkpoint { snapshot, segments, .. }) =
        unless_damaged(checkpoint::read(directory))?
    {
        listed_salts.extend(segments.iter().map(|segment| (segment.name, segment.salt)));
        names.retain(|name| listed_salts.contains_key(name) || name.is_log_from(snapshot.log));
        rebuilder.checkpoint = Some((snapshot.log, snapshot.index));
        (rebuilder.state, rebuilder.last_index) = (snapshot.state, snapshot.index);
        for queue in rebuilder.state.queues.values_mut().filter(|_| !rebuilder.has_every_change) {
            queue.withheld.clear();
            if queue.role == Role::Preparing {
                queue.role = Role::Ordinary;
            }
        }
    } else {
        rebuilder.read_topology_left_in_checkpoint()?;
    }

    let sources = names
        .into_iter()
        .map(|name| Ok((rebuilder.read_segment(name, listed_salts.get(&name).copied())?, name)));
    let mut sources = sources.collect::<Result<Vec<_>, Error>>()?;
    sources.sort_unstable();

    let Rebuilder { mut state, checkpoint, last_index, .. } = rebuilder;
    tidy(&mut state);
    let sources = sources.into_iter().map(|(_, name)| name).collect();
    Ok(Rebuilt {
        state,
        last_index,
        sources,
        listed_salts,
        checkpoint_damaged: checkpoint.is_none(),
    })
}

impl Rebuilder<'_> {
    /// A damaged checkpoint cannot say which messages are gone, so all are read from the segments.
    fn read_topology_left_in_checkpoint(&mut self) -> Result<(), Error> {
        let Some(remains) = unless_damaged(Remains::read(self.directory, CHECKPOINT, None))? else {
            return Ok(());
        };
        for (offset, frame) in
            remains.frames().flatten().filter(|(_, frame)| frame.kind == Kind::Change)
        {
            match self.decode(CHECKPOINT, offset, &frame)? {
                Change::Holds { .. } | Change::Redelivered { .. } | Change::Totals { .. } => {}
                change => self.apply(change, Age::New),
            }
        }
        Ok(())
    }

    /// Returns the id and the offset of the segment's first body.
    fn read_segment(
        &mut self,
        name: SegmentName,
        salt: Option<Salt>,
    ) -> Result<Option<(MessageId, u32)>, Error> {
        let (file_name, mut batch, mut first_body) = (name.to_string(), None, None);
        for frame in Remains::read(self.directory, &file_name, salt)?.frames() {
            let Ok((offset, frame)) = frame else {
                // Any number of batches may have begun in the gap.
                batch = None;
                continue;
            };
            let age = self.age(name, batch);
            match frame.kind {
                Kind::Write => {
                    batch = WriteHeader::from_frame(&frame).map(|write| write.synced.next())
                }
                Kind::Batch => batch = BatchHeader::from_frame(&frame).map(|batch| batch.index),
                Kind::Body => {
                    let Some(body) = BodyFrame::decode(&frame) else { continue };
                    first_body = first_body.or(Some((body.id, body.offset)));
                    body.queues()
                        .take_while(|_| age != Age::Old)
                        .for_each(|queue| self.enqueue(queue, body.id));
                }
                Kind::Change if age != Age::Old => {
                    self.apply(self.decode(&file_name, offset, &frame)?, age)
                }
                _ => {}
            }
            self.last_index = self.last_index.max(batch.unwrap_or_default());
        }
        Ok(first_body)
    }

    fn age(&self, segment: SegmentName, batch: Option<LogIndex>) -> Age {
        match (self.checkpoint, batch) {
            (None, _) => Age::Unknown,
            (Some((log, _)), _) if !segment.is_log_from(log) => Age::Old,
            (Some((log, _)), _) if segment.is_log_from(log + 1) => Age::New,
            (Some((_, last)), Some(batch)) if batch <= last => Age::Old,
            (_, Some(_)) => Age::New,
            (_, None) => Age::Unknown,
        }
    }

    fn decode(&self, file_name: &str, offset: u64, frame: &Frame<'_>) -> Result<Change, Error> {
        frame
            .deserialize()
            .ok_or_else(|| Error::NewerRecord { path: self.directory.path_of(file_name), offset })
    }

    /// A message for a queue whose declaration is lost goes to one named after the queue's number.
    fn enqueue(&mut self, queue: QueueId, id: MessageId) {
        if !self.state.queues.contains_key(&queue) {
            let spec = Arc::new(QueueSpec {
                name: stand_in_name(queue),
                durable: true,
                ..QueueSpec::default()
            });
            self.apply(Change::QueueDeclared { queue, spec, user: String::new() }, Age::New);
        }
        self.state.epoch = self.state.epoch.max(id.epoch());
        self.state.enqueue(queue, id, 0).expect("the queue exists");
    }

    /// Applies as much of a change as still makes sense.
    fn apply(&mut self, mut change: Change, age: Age) {
        match &mut change {
            Change::QueueDeclared { queue, spec, user } => {
                if let Some(known) = self.state.queues.get_mut(queue) {
                    (known.spec, known.user) = (spec.clone(), user.clone());
                    return;
                }
            }
            Change::Removed { queue, ids, .. } | Change::Redelivered { queue, ids } => {
                let Some(queue) = self.state.queues.get(queue) else { return };
                *ids &= &queue.messages;
            }
            // The record that decided the transaction may be lost, and a start would then undo it.
            Change::Withheld { .. } | Change::Became { role: Role::Preparing, .. }
                if !self.has_every_change =>
            {
                return;
            }
            // Unlike an id, a name may have been declared again since.
            Change::ExchangeDeleted { .. } if age == Age::Unknown => return,
            _ => {}
        }
        // What names a queue that is unknown, and has no message, can be done without.
        let _ = self.state.apply(&change);
    }
}

pub fn stand_in_name(queue: QueueId) -> String {
    format!("salvaged-{queue}")
}

/// Mends what lost records can leave behind.
fn tidy(state: &mut StoredState) {
    state.detach();
    let mut names = BTreeSet::new();
    // Left in place, the bindings of a lost exchange would attach to the next one of its name.
    let exists = |name: &str| is_reserved(name) || state.exchanges.contains_key(name);
    state.exchange_bindings.retain(|_, (to, binding)| exists(to) && exists(&binding.exchange));
    for (&id, queue) in state.queues.iter_mut().rev() {
        // Two queues have one name if the older one's deletion was lost.
        if queue.role == Role::Ordinary && !names.insert(queue.spec.name.clone()) {
            Arc::make_mut(&mut queue.spec).name = stand_in_name(id);
        }
        queue.bindings.retain(|_, binding| exists(&binding.exchange));
    }
    // A lost record may have reserved an epoch, and any message may have been delivered.
    state.epoch += 1;
    state.serving = true;
    state.apply(&Change::Started).expect("a start names no queue");
    set_strays_apart(state);
}

//! Making a sound journal out of whatever can be read of a damaged one.
//!
//! In doubt it keeps: a message whose acknowledgement was lost comes back, flagged redelivered.
//! The old files stay as they are until the new checkpoint is published.

mod rebuild;
mod remains;

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_model::{Change, IdSet, MessageId, QueueId, Removal, StoredState};

use self::rebuild::{Rebuilt, rebuild};
use self::remains::Remains;
use crate::catalog::Shared;
use crate::disk::Directory;
use crate::format::{Assembler, BodyFrame, Kind};
use crate::pack::PackWriter;
use crate::segment::{CHECKPOINT, Segment, SegmentName, create_log, log_header, scratch_name};
use crate::{Disk, Error, Options, Snapshot, checkpoint};

#[derive(Debug)]
pub struct Salvaged {
    pub state: StoredState,
    /// The queues that are known to have lost messages, and how many. Damage to a recent log can
    /// also take messages of which nothing else knew.
    pub lost: Vec<(String, u64)>,
    /// The paths under which the damaged files are kept.
    pub set_aside: Vec<String>,
}

/// Copies every live message, so it needs that much free space.
pub fn salvage(disk: Arc<dyn Disk>, options: &Options) -> Result<Salvaged, Error> {
    let shared = Shared::new(Directory::new(disk), options)?;
    let directory = &shared.directory;
    let old: Vec<_> =
        directory.list()?.iter().filter_map(|name| SegmentName::parse(name)).collect();
    let Rebuilt { mut state, last_index, sources, checkpoint_damaged } = rebuild(directory, &old)?;

    let mut copier = Copier::new(&shared, &state);
    let mut damaged = Vec::new();
    for name in sources {
        let remains = Remains::read(directory, &name.to_string())?;
        copier.copy(&remains, &state)?;
        damaged.extend(remains.is_damaged().then_some(name));
    }
    let Copier { mut packs, open_pack, copied, mut sizes, .. } = copier;
    packs.extend(open_pack.map(|pack| pack.finish(directory)).transpose()?);

    let mut lost = Vec::new();
    for id in state.queues.keys().copied().collect::<Vec<_>>() {
        let mut ids = state.queues[&id].messages.clone();
        ids -= &copied;
        lost.extend((!ids.is_empty()).then(|| (state.queues[&id].spec.name.clone(), ids.len())));
        let removed = Change::Removed { queue: id, why: Removal::Damaged, ids, size_bytes: 0 };
        state.apply(&removed).expect("the queue exists");
        state
            .queues
            .entry(id)
            .and_modify(|queue| queue.size_bytes = sizes.remove(&id).unwrap_or(0));
    }

    let mut set_aside = Vec::new();
    let suffix = shared.new_salt().0 as u32;
    let aside = |name: &str| format!("damaged-{name}-{suffix:08x}");
    if checkpoint_damaged && let Ok(file) = directory.open(CHECKPOINT) {
        let copy = directory.create(&aside(CHECKPOINT))?;
        copy.write_at(&file.read_all()?, 0).and_then(|()| copy.sync())?;
        set_aside.push(copy.path().to_owned());
    }

    // A gap in the numbers, so that if this is cut short, no start can take the new log for the
    // one that the old journal is missing.
    let newest = old.iter().filter_map(|name| name.log_number()).max().unwrap_or(0);
    let log = newest + 2;
    create_log(
        directory,
        log,
        &log_header(shared.new_salt(), shared.min_segment_bytes, last_index),
    )?;
    let snapshot = Snapshot { state, index: last_index, log, staged: None };
    checkpoint::publish(directory, shared.new_salt(), &snapshot, &packs)?;

    for name in old {
        if damaged.contains(&name) {
            directory.rename(&name.to_string(), &aside(&name.to_string()))?;
            set_aside.push(directory.path_of(&aside(&name.to_string())));
        } else {
            directory.remove(&name.to_string())?;
        }
    }
    directory.sync()?;
    Ok(Salvaged { state: snapshot.state, lost, set_aside })
}

/// Copies the live messages that are whole into new packs.
struct Copier<'a> {
    shared: &'a Shared,
    live: IdSet,
    packs: Vec<Segment>,
    open_pack: Option<PackWriter>,
    assembler: Assembler,
    copied: IdSet,
    /// The last message and part that were written. Nothing may go back before it.
    position: Option<(MessageId, u32)>,
    sizes: BTreeMap<QueueId, u64>,
}

impl<'a> Copier<'a> {
    fn new(shared: &'a Shared, state: &StoredState) -> Self {
        Self {
            shared,
            live: state.live_messages(),
            packs: Vec::new(),
            open_pack: None,
            assembler: Assembler::default(),
            copied: IdSet::default(),
            position: None,
            sizes: BTreeMap::new(),
        }
    }

    /// The parts of a message that turns out not to be whole are copied too, and are garbage.
    fn copy(&mut self, remains: &Remains, state: &StoredState) -> Result<(), Error> {
        for frame in remains.frames().flatten().filter(|frame| frame.kind == Kind::Body) {
            let Some(body) = BodyFrame::decode(&frame) else { continue };
            if !self.live.contains(body.id) || Some((body.id, body.offset)) <= self.position {
                continue;
            }
            self.position = Some((body.id, body.offset));
            self.pack()?.add(&body)?;
            if self.assembler.add(&body).is_some() {
                self.copied.insert(body.id);
                let holds = |id: &QueueId| {
                    state.queues.get(id).is_some_and(|q| q.messages.contains(body.id))
                };
                for queue in body.queues().filter(holds) {
                    *self.sizes.entry(queue).or_default() += u64::from(body.total_bytes);
                }
            }
        }
        Ok(())
    }

    fn pack(&mut self) -> Result<&mut PackWriter, Error> {
        let directory = &self.shared.directory;
        if let Some(full) =
            self.open_pack.take_if(|p| p.size_bytes() >= self.shared.max_pack_bytes())
        {
            self.packs.push(full.finish(directory)?);
        }
        let pack = match self.open_pack.take() {
            Some(pack) => pack,
            None => {
                let salt = self.shared.new_salt();
                PackWriter::new(directory.create(&scratch_name(salt))?, salt)
            }
        };
        Ok(self.open_pack.insert(pack))
    }
}

//! The journal's three threads: the writer, the keeper and the cold store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use waybill_journal::{Chore, ColdStore, Keeper, Writer};
use waybill_model::{Batch, ColdRequest};

use super::{Crew, Inbox, ToHost, post};
use crate::Error;

/// How long the writer is idle before it seals the last batch.
const SEAL_AFTER: Duration = Duration::from_millis(50);

/// How often free space is measured, and a write that met a full disk is tried again.
const MEASURE_EVERY: Duration = Duration::from_millis(100);

/// It is also measured after this many bytes. Another program may have filled the disk, and what
/// is accepted before that is noticed comes out of the space that acknowledgements need.
const MEASURE_EVERY_BYTES: usize = 256 << 10;

const TICK: Duration = Duration::from_secs(1);

type Outcome = Result<(), waybill_journal::Error>;

pub struct Storage {
    batches: Sender<Vec<Batch>>,
    cold_requests: Sender<Vec<ColdRequest>>,
}

impl Storage {
    /// The threads end once this is dropped.
    pub fn start(
        mut writer: Writer,
        mut keeper: Keeper,
        mut cold_store: ColdStore,
        inbox: &Inbox,
        crew: &Arc<Crew>,
    ) -> Result<Self, Error> {
        let (batches, batch_receiver) = mpsc::channel();
        let (cold_requests, cold_receiver) = mpsc::channel();
        let (chores, chore_receiver) = mpsc::channel();
        let (writer_inbox, cold_inbox) = (inbox.clone(), inbox.clone());
        crew.spawn("journal-writer", move |crew| {
            write(&mut writer, &batch_receiver, &chores, &writer_inbox, crew)
        })?;
        crew.spawn("journal-keeper", move |_| keep(&mut keeper, &chore_receiver))?;
        crew.spawn("journal-reader", move |_| {
            serve_cold(&mut cold_store, &cold_receiver, &cold_inbox)
        })?;
        Ok(Self { batches, cold_requests })
    }

    // A thread that has gone has reported why, and the process is ending.
    pub fn append(&self, batches: Vec<Batch>) {
        if !batches.is_empty() {
            let _ = self.batches.send(batches);
        }
    }

    pub fn request(&self, requests: Vec<ColdRequest>) {
        if !requests.is_empty() {
            let _ = self.cold_requests.send(requests);
        }
    }
}

fn write(
    writer: &mut Writer,
    batches: &Receiver<Vec<Batch>>,
    chores: &Sender<Chore>,
    host: &Inbox,
    crew: &Crew,
) -> Outcome {
    let mut pending = VecDeque::<Batch>::new();
    let mut room =
        RoomReport { was_full: false, is_ample: false, measured: Instant::now(), written_bytes: 0 };
    room.send(writer, host)?;
    let mut last_tick = Instant::now();
    while !crew.is_abandoned() {
        if pending.is_empty() {
            match batches.recv_timeout(if writer.is_unsealed() {
                SEAL_AFTER
            } else if room.is_ample && !crew.has_clients() {
                TICK
            } else {
                MEASURE_EVERY
            }) {
                Ok(more) => pending.extend(more),
                Err(RecvTimeoutError::Timeout) => writer.seal()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return writer.finish().map(|()| hand_over_chores(writer, chores));
                }
            }
        }
        pending.extend(batches.try_iter().flatten());
        if !pending.is_empty() {
            room.written_bytes += pending.iter().map(|batch| batch.size_bytes).sum::<usize>();
            match writer.append(&mut pending)? {
                Some(index) => post(host, ToHost::Durable(index)),
                None => thread::sleep(MEASURE_EVERY),
            }
        }

        let now = Instant::now();
        if now >= room.measured + MEASURE_EVERY || room.written_bytes >= MEASURE_EVERY_BYTES {
            room.send(writer, host)?;
        }
        if now >= last_tick + TICK {
            last_tick = now;
            writer.tick();
        }
        hand_over_chores(writer, chores);
    }
    Ok(())
}

fn hand_over_chores(writer: &mut Writer, chores: &Sender<Chore>) {
    while let Some(chore) = writer.poll_chore() {
        let _ = chores.send(chore);
    }
}

/// Tells the host how much room the disk has, and the operator when that starts and stops being none.
struct RoomReport {
    was_full: bool,
    /// Then a host without clients need not look often.
    is_ample: bool,
    measured: Instant,
    written_bytes: usize,
}

impl RoomReport {
    const LOW_BYTES: u64 = 1 << 20;
    const AMPLE_BYTES: u64 = 1 << 30;

    fn send(&mut self, writer: &Writer, host: &Inbox) -> Outcome {
        (self.measured, self.written_bytes) = (Instant::now(), 0);
        let room = writer.room()?;
        post(host, ToHost::DiskRoom(room));
        self.is_ample = room.new_bytes >= Self::AMPLE_BYTES;
        let is_full = room.new_bytes < Self::LOW_BYTES;
        match (std::mem::replace(&mut self.was_full, is_full), is_full) {
            (false, true) => tracing::warn!(
                "the disk is down to its reserve (setting disk_reserve_bytes): messages that need \
                 it are refused until some are consumed or space is freed"
            ),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
        Ok(())
    }
}

fn keep(keeper: &mut Keeper, chores: &Receiver<Chore>) -> Outcome {
    let mut busy = false;
    loop {
        let next = if busy { chores.try_recv() } else { chores.recv().map_err(Into::into) };
        busy = match next {
            Ok(chore) => {
                keeper.handle_chore(chore);
                true
            }
            Err(TryRecvError::Empty) => keeper.step()?,
            Err(TryRecvError::Disconnected) => return keeper.finish(),
        };
    }
}

fn serve_cold(
    store: &mut ColdStore,
    requests: &Receiver<Vec<ColdRequest>>,
    host: &Inbox,
) -> Outcome {
    for request in requests.iter().flatten() {
        if let Some(result) = store.handle(request)? {
            post(host, ToHost::Cold(result));
        }
    }
    Ok(())
}

//! What the journal's writer and keeper do on their threads, alone or in a cluster.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use waybill_journal::{Chore, Keeper};
use waybill_model::DiskRoom;

use super::Crew;
use crate::Error;

/// How long the writer is idle before it seals the last batch.
const SEAL_AFTER: Duration = Duration::from_millis(50);

/// How often free space is measured, and a write that met a full disk is tried again.
const MEASURE_EVERY: Duration = Duration::from_millis(100);

/// It is also measured after this many bytes. Another program may have filled the disk, and what
/// is accepted before that is noticed comes out of the space that acknowledgements need.
const MEASURE_EVERY_BYTES: usize = 256 << 10;

const TICK: Duration = Duration::from_secs(1);

pub type Outcome<T = ()> = Result<T, waybill_journal::Error>;

/// One of the journal's two kinds of writer, with its way of reporting back.
pub trait Pen: Send + 'static {
    type Job: Send + 'static;

    /// Returns about how many bytes it adds.
    fn take(&mut self, job: Self::Job) -> usize;
    fn has_work(&self) -> bool;
    /// Makes one write and reports it. Returns false if the disk is full.
    fn write(&mut self) -> Outcome<bool>;
    fn is_unsealed(&self) -> bool;
    fn seal(&mut self) -> Outcome;
    fn finish(&mut self) -> Outcome;
    /// `None` if there is no journal to measure for.
    fn report_room(&mut self) -> Outcome<Option<DiskRoom>>;
    fn tick(&mut self);
    fn poll_chore(&mut self) -> Outcome<Option<Chore>>;
}

/// The threads finish their work and end once the sender is dropped.
pub fn start_writing<P: Pen>(
    mut pen: P,
    keeper: Option<Keeper>,
    crew: &Arc<Crew>,
) -> Result<Sender<Vec<P::Job>>, Error> {
    let ((jobs, job_receiver), (chores, chore_receiver)) = (mpsc::channel(), mpsc::channel());
    crew.spawn("journal-writer", move |crew| write(&mut pen, &job_receiver, &chores, crew))?;
    if let Some(mut keeper) = keeper {
        crew.spawn("journal-keeper", move |_| keep(&mut keeper, &chore_receiver))?;
    }
    Ok(jobs)
}

fn write<P: Pen>(
    pen: &mut P,
    jobs: &Receiver<Vec<P::Job>>,
    chores: &Sender<Chore>,
    crew: &Crew,
) -> Outcome {
    let mut room =
        RoomReport { was_full: false, is_ample: false, measured: Instant::now(), written_bytes: 0 };
    room.send(pen)?;
    let mut last_tick = Instant::now();
    while !crew.is_abandoned() {
        let mut first = Vec::new();
        if !pen.has_work() {
            match jobs.recv_timeout(if pen.is_unsealed() {
                SEAL_AFTER
            } else if room.is_ample && !crew.has_clients() {
                TICK
            } else {
                MEASURE_EVERY
            }) {
                Ok(more) => first = more,
                Err(RecvTimeoutError::Timeout) => pen.seal()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return pen.finish().and_then(|()| hand_over_chores(pen, chores));
                }
            }
        }
        for job in first.into_iter().chain(jobs.try_iter().flatten()) {
            room.written_bytes += pen.take(job);
        }
        if pen.has_work() && !pen.write()? {
            thread::sleep(MEASURE_EVERY);
        }

        let now = Instant::now();
        if now >= room.measured + MEASURE_EVERY || room.written_bytes >= MEASURE_EVERY_BYTES {
            room.send(pen)?;
        }
        if now >= last_tick + TICK {
            last_tick = now;
            pen.tick();
        }
        hand_over_chores(pen, chores)?;
    }
    Ok(())
}

fn hand_over_chores(pen: &mut impl Pen, chores: &Sender<Chore>) -> Outcome {
    while let Some(chore) = pen.poll_chore()? {
        let _ = chores.send(chore);
    }
    Ok(())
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

    fn send(&mut self, pen: &mut impl Pen) -> Outcome {
        (self.measured, self.written_bytes) = (Instant::now(), 0);
        let Some(room) = pen.report_room()? else { return Ok(()) };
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

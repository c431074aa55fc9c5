//! A single node's journal, on its three threads: the writer, the keeper and the cold store.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use tokio::sync::mpsc::UnboundedSender;
use waybill_journal::{Chore, ColdStore, Keeper, Writer};
use waybill_model::{Batch, ColdRequest, ColdResult, DiskRoom, LogIndex};

use super::{Crew, Outcome, Pen, post, start_writing};
use crate::Error;

pub enum Report {
    Durable(LogIndex),
    DiskRoom(DiskRoom),
    Cold(ColdResult),
}

pub struct Storage {
    batches: Sender<Vec<Batch>>,
    cold_requests: Sender<Vec<ColdRequest>>,
}

struct SolePen {
    writer: Writer,
    pending: VecDeque<Batch>,
    reports: UnboundedSender<Report>,
}

impl Storage {
    /// The threads end once this is dropped.
    pub fn start(
        writer: Writer,
        keeper: Keeper,
        mut cold_store: ColdStore,
        reports: UnboundedSender<Report>,
        crew: &Arc<Crew>,
    ) -> Result<Self, Error> {
        let pen = SolePen { writer, pending: VecDeque::new(), reports: reports.clone() };
        let batches = start_writing(pen, Some(keeper), crew)?;
        let (cold_requests, requests) = mpsc::channel::<Vec<_>>();
        crew.spawn("journal-reader", move |_| {
            for request in requests.iter().flatten() {
                if let Some(result) = cold_store.handle(request)? {
                    post(&reports, Report::Cold(result));
                }
            }
            Ok(())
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

impl Pen for SolePen {
    type Job = Batch;

    fn take(&mut self, batch: Batch) -> usize {
        let size_bytes = batch.size_bytes;
        self.pending.push_back(batch);
        size_bytes
    }

    fn has_work(&self) -> bool {
        !self.pending.is_empty()
    }

    fn write(&mut self) -> Outcome<bool> {
        let durable = self.writer.append(&mut self.pending)?;
        Ok(durable.inspect(|&index| post(&self.reports, Report::Durable(index))).is_some())
    }

    fn is_unsealed(&self) -> bool {
        self.writer.is_unsealed()
    }

    fn seal(&mut self) -> Outcome {
        self.writer.seal()
    }

    fn finish(&mut self) -> Outcome {
        self.writer.finish()
    }

    fn report_room(&mut self) -> Outcome<Option<DiskRoom>> {
        let room = self.writer.room()?;
        post(&self.reports, Report::DiskRoom(room));
        Ok(Some(room))
    }

    fn tick(&mut self) {
        self.writer.tick();
    }

    fn poll_chore(&mut self) -> Outcome<Option<Chore>> {
        Ok(self.writer.poll_chore())
    }
}

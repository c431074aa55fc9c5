//! A replica's journal, on its three threads: the writer, the keeper and the reader.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use tokio::sync::mpsc::UnboundedSender;
use waybill_journal::replica::{Order, Workers, Writer};
use waybill_journal::{Archive, Chore, ColdStore, LogEntry};
use waybill_model::{ColdRequest, DiskRoom, LogIndex};

use super::{Event, HostEvent};
use crate::Error;
use crate::virtual_host::{Crew, Outcome, Pen, post, start_writing};

/// How much is read back at a time for a follower that is behind.
const READ_BYTES: usize = 4 << 20;

/// The threads finish their work and end once this is dropped.
pub struct Storage {
    orders: Sender<Vec<Order>>,
    readings: Sender<Reading>,
}

pub enum Reading {
    /// What follows is for the host of this term.
    NewHost(u64),
    Cold(Vec<ColdRequest>),
    Entries(LogIndex),
}

struct ReplicaPen {
    writer: Writer,
    events: UnboundedSender<Event>,
}

impl Storage {
    pub fn start(
        writer: Writer,
        workers: Option<Workers>,
        has_keeper: bool,
        events: &UnboundedSender<Event>,
        crew: &Arc<Crew>,
    ) -> Result<Self, Error> {
        let (keeper, readers) = workers.map(|it| (it.keeper, (it.cold_store, it.archive))).unzip();
        let orders = start_writing(
            ReplicaPen { writer, events: events.clone() },
            keeper.filter(|_| has_keeper),
            crew,
        )?;
        let (readings, received) = mpsc::channel();
        if let Some((mut cold_store, archive)) = readers {
            let events = events.clone();
            crew.spawn("journal-reader", move |_| {
                read(&mut cold_store, &archive, &received, &events)
            })?;
        }
        Ok(Self { orders, readings })
    }

    // A thread that has gone has reported why.
    pub fn order(&self, orders: Vec<Order>) {
        if !orders.is_empty() {
            let _ = self.orders.send(orders);
        }
    }

    pub fn read(&self, reading: Reading) {
        let _ = self.readings.send(reading);
    }
}

fn read(
    cold_store: &mut ColdStore,
    archive: &Archive,
    readings: &Receiver<Reading>,
    events: &UnboundedSender<Event>,
) -> Outcome {
    let mut term = 0;
    for reading in readings {
        match reading {
            Reading::NewHost(new_term) => {
                term = new_term;
                cold_store.reset()?;
            }
            Reading::Cold(requests) => {
                for request in requests {
                    if let Some(result) = cold_store.handle(request)? {
                        post(events, Event::Host(HostEvent::Cold(term, result)));
                    }
                }
            }
            Reading::Entries(first) => {
                post(events, Event::Read(first, archive.entries(first, READ_BYTES)?))
            }
        }
    }
    Ok(())
}

impl Pen for ReplicaPen {
    type Job = Order;

    fn take(&mut self, order: Order) -> usize {
        let size_bytes = order.entries.iter().map(LogEntry::size_bytes).sum();
        self.writer.handle_order(order);
        size_bytes
    }

    fn has_work(&self) -> bool {
        self.writer.has_work()
    }

    fn write(&mut self) -> Outcome<bool> {
        Ok(self.writer.step()?.map(|written| post(&self.events, Event::Written(written))).is_some())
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
        Ok(self.writer.room()?.inspect(|&room| post(&self.events, Event::Room(room))))
    }

    fn tick(&mut self) {
        self.writer.tick();
    }

    fn poll_chore(&mut self) -> Outcome<Option<Chore>> {
        self.writer.poll_chore()
    }
}

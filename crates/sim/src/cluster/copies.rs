//! Whole copies of a journal, on their way from a leader, a piece at a time.

use std::time::Duration;

use waybill_cluster::CopyOrder;
use waybill_journal::Error;
use waybill_journal::replica::{self, Incoming, Original, Piece};

use super::node::number_of;
use super::{Clients, Cluster, micros};
use crate::run::Progress;
use crate::verdict::Verdict;
use crate::{Folder, Reached};

pub struct Transfer {
    pub due: Duration,
    from: usize,
    to: usize,
    order: CopyOrder,
    original: Option<Original>,
    incoming: Option<Incoming>,
    /// Each end hears that the other has gone with the next piece.
    is_sender_gone: bool,
    is_receiver_gone: bool,
}

impl<C: Clients> Cluster<C> {
    pub(super) fn begin_transfer(&mut self, from: usize, order: CopyOrder) {
        self.transfers.push(Transfer {
            due: self.now + self.network.latency(),
            from,
            to: number_of(&order.node),
            order,
            original: None,
            incoming: None,
            is_sender_gone: false,
            is_receiver_gone: false,
        });
    }

    pub(super) fn break_off_transfers(&mut self, number: usize) {
        for transfer in &mut self.transfers {
            if transfer.from == number {
                (transfer.is_sender_gone, transfer.original) = (true, None);
            } else if transfer.to == number {
                (transfer.is_receiver_gone, transfer.incoming) = (true, None);
            }
        }
    }

    pub(super) fn step_transfer(&mut self, position: usize) -> Verdict {
        let Transfer { from, to, .. } = self.transfers[position];
        let (sender, receiver) = (&self.nodes[from], &self.nodes[to]);
        let free_at = sender.paused_until.max(receiver.paused_until).max(receiver.slow_until);
        let delay = self.network.latency() + micros(&mut self.random, 0..receiver.max_write_micros);
        self.transfers[position].due = self.now.max(free_at) + delay;
        if self.now < free_at {
            return Ok(());
        }

        let (mut piece, mut is_going, mut is_whole) = (None, false, false);
        if self.is_connected(position) {
            self.attempt(from, |cluster| {
                cluster.read_piece(position).map(|read| (is_going, piece) = read)
            })?;
        }
        if let Some(piece) = piece {
            is_going = false;
            self.attempt(to, |cluster| {
                is_going = cluster.write_piece(position, &piece)?;
                is_whole = is_going && matches!(piece, Piece::End);
                Ok(())
            })?;
        }
        if is_whole || !is_going { self.end_transfer(position, is_whole) } else { Ok(()) }
    }

    fn is_connected(&self, position: usize) -> bool {
        let transfer = &self.transfers[position];
        let Transfer { from, to, .. } = *transfer;
        let is_busy = self.transfers.iter().any(|other| other.to == to && other.incoming.is_some());
        let is_wanted = |replica: &waybill_cluster::Replica| {
            transfer.incoming.is_some() || !is_busy && replica.wants_copy(&transfer.order)
        };
        !transfer.is_sender_gone
            && !transfer.is_receiver_gone
            && self.replica(to).is_some_and(is_wanted)
            && self.network.is_open(from, to, self.now)
            && self.network.is_open(to, from, self.now)
    }

    /// Returns whether the copy goes on, and its next piece if one is ready.
    fn read_piece(&mut self, position: usize) -> Progress<(bool, Option<Piece>)> {
        let transfer = &mut self.transfers[position];
        let Some(original) = &mut transfer.original else {
            transfer.original = self.nodes[transfer.from].running().workers().archive.original()?;
            return Ok((true, None));
        };
        match original.next_piece() {
            Err(Error::TailCut) => Ok((false, None)),
            piece => Ok((true, Some(piece?))),
        }
    }

    /// Returns false if the disk is full.
    fn write_piece(&mut self, position: usize, piece: &Piece) -> Progress<bool> {
        let to = self.transfers[position].to;
        if self.transfers[position].incoming.is_none() {
            self.tempt_fate(to, 40);
        }
        let (disk, incoming) =
            (self.nodes[to].machine.disk(Folder::Journal), &mut self.transfers[position].incoming);
        let added = match incoming {
            Some(incoming) => incoming.add(piece),
            None => Incoming::begin(disk).and_then(|begun| incoming.insert(begun).add(piece)),
        };
        match added {
            Err(error) if error.is_disk_full() => {
                self.tally.add(Reached::CopyMetFullDisk);
                // It may give up its journal, which beside damage elsewhere could be the second loss.
                if self.nodes.iter().all(|node| !node.is_damaged) {
                    let (order, node) = (&self.transfers[position].order, &mut self.nodes[to]);
                    node.is_cramped = true;
                    node.running().core.replica.handle_copy_without_room(order);
                }
                Ok(false)
            }
            added => {
                Ok(added.inspect_err(|_| self.tally.add(Reached::CrashInCopy)).map(|_| true)?)
            }
        }
    }

    fn end_transfer(&mut self, position: usize, is_whole: bool) -> Verdict {
        let Transfer { from, to, order, incoming, is_sender_gone, .. } =
            self.transfers.remove(position);
        if is_whole {
            self.attempt(to, |cluster| cluster.install(to, &order))?;
        } else if let Some(incoming) = incoming {
            self.tally.add(Reached::CopyBrokenOff);
            self.attempt(to, |_| Ok(incoming.discard()?))?;
        }
        if is_sender_gone {
            return Ok(());
        }
        self.drive(from, |replica| replica.handle_copy_ended(&order, is_whole))
    }

    fn install(&mut self, number: usize, order: &CopyOrder) -> Progress {
        let process = self.drop_workers(number).expect("it has just taken the last piece");
        self.history.note_install(&process.witness);
        self.tempt_fate(number, 25);
        let disk = self.machine(number).disk(Folder::Journal);
        if replica::install(disk, order.lineage, order.term, self.random.u64(..))? {
            self.nodes[number].is_damaged = false;
            self.tally.add(Reached::CopyInstalled);
        } else {
            self.tally.add(Reached::CopyDeclined);
        }
        self.open(number)
    }
}

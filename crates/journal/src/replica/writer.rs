//! A replica's writer: it carries out orders in turn, and says how far it has come.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use waybill_model::{DiskRoom, LogIndex, StoredState};

use super::Ballot;
use super::log::Log;
use crate::disk::Directory;
use crate::format::Salt;
use crate::{Chore, Error, LogEntry};

#[derive(Debug, Default)]
pub struct Order {
    /// Never falls. It comes back when this order and all before it are durable, or overtaken.
    pub ticket: u64,
    /// It is durable before any of the entries is.
    pub ballot: Option<Ballot>,
    /// They take the place of any with the same indexes, and of all after those.
    pub entries: Vec<LogEntry>,
    pub committed: LogIndex,
    pub keep: Keep,
    pub wants_state: bool,
}

/// The oldest batches that other members still need. By default, all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keep {
    /// For those that have gone quiet, too.
    pub for_absent: LogIndex,
    /// For those that answer.
    pub for_behind: LogIndex,
}

#[derive(Debug)]
pub struct Written {
    pub ticket: u64,
    /// The oldest batch that can be read back.
    pub first: LogIndex,
    /// What is committed and durable, up to this index. No restart goes back behind it.
    pub state: Option<(LogIndex, Box<StoredState>)>,
}

pub struct Writer {
    directory: Directory,
    random: fastrand::Rng,
    /// `None` until the replica has been given a journal.
    log: Option<Log>,
    ballot: Option<Ballot>,
    /// Each with the last batch that it waits for.
    tickets: VecDeque<(u64, LogIndex)>,
    done: u64,
    wants_state: bool,
}

impl Writer {
    pub(super) fn new(directory: Directory, random: fastrand::Rng, log: Option<Log>) -> Self {
        let (ballot, tickets, done, wants_state) = Default::default();
        Self { directory, random, log, ballot, tickets, done, wants_state }
    }

    /// Only takes note, so that several orders become one write.
    pub fn handle_order(&mut self, order: Order) {
        let Order { ticket, ballot, entries, committed, keep, wants_state } = order;
        self.ballot = ballot.or(self.ballot);
        let first = entries.first().map(|entry| entry.index);
        while self.tickets.pop_back_if(|it| first.is_some_and(|first| it.1 >= first)).is_some() {}
        let mut last = LogIndex(0);
        if let Some(log) = &mut self.log {
            log.push(entries);
            log.commit(committed);
            (log.keep, last) = (keep, log.last());
            self.wants_state |= wants_state;
        } else {
            assert!(entries.is_empty(), "a journal begins with a copy");
        }
        if ticket > self.done || ballot.is_some() {
            self.tickets.push_back((ticket, last));
        }
    }

    /// Whether [`Writer::step`] has something to do.
    pub fn has_work(&self) -> bool {
        !self.tickets.is_empty() || self.wants_state
    }

    /// Makes one write. `None` if the disk is full: try again later.
    pub fn step(&mut self) -> Result<Option<Written>, Error> {
        if !self.write_ballot()? {
            return Ok(None);
        }
        let (mut synced, mut first, mut state) = (LogIndex(0), LogIndex(1), None);
        if let Some(log) = &mut self.log {
            if (log.has_unwritten() || self.wants_state && !log.is_marked()) && !log.write()? {
                return Ok(None);
            }
            if std::mem::take(&mut self.wants_state) {
                log.apply()?;
                state = Some((log.applier.applied, Box::new(log.applier.state.clone())));
            }
            (synced, first) = (log.synced(), log.first());
        }
        while let Some((ticket, _)) = self.tickets.pop_front_if(|it| it.1 <= synced) {
            self.done = ticket;
        }
        Ok(Some(Written { ticket: self.done, first, state }))
    }

    pub fn is_unsealed(&self) -> bool {
        self.log.as_ref().is_some_and(|log| !log.is_sealed())
    }

    /// Like a single node's seal, and it also records what has been committed since the last write.
    /// Call it when idle.
    pub fn seal(&mut self) -> Result<(), Error> {
        let is_idle = !self.has_work();
        match &mut self.log {
            Some(log) if is_idle && !log.is_sealed() => log.write().map(drop),
            _ => Ok(()),
        }
    }

    /// Seals the last batch and orders a last checkpoint, for [`crate::Keeper::finish`].
    pub fn finish(&mut self) -> Result<(), Error> {
        self.seal()?;
        let Some(log) = &mut self.log else { return Ok(()) };
        log.apply().map(|()| log.take_snapshot())
    }

    /// `None` without a journal.
    pub fn room(&self) -> Result<Option<DiskRoom>, Error> {
        self.log.as_ref().map(|log| log.appender.room()).transpose()
    }

    /// Call about once a second.
    pub fn tick(&mut self) {
        self.log.iter_mut().for_each(Log::tick);
    }

    /// The next thing for the keeper to do. Drain it after every other call.
    pub fn poll_chore(&mut self) -> Result<Option<Chore>, Error> {
        let Some(log) = &mut self.log else { return Ok(None) };
        log.apply()?;
        log.order_chores();
        Ok(log.chores.pop_front())
    }

    /// Returns false if the disk is full.
    fn write_ballot(&mut self) -> Result<bool, Error> {
        let Some(ballot) = self.ballot else { return Ok(true) };
        let mut write = || ballot.write(&self.directory, Salt::draw(&mut self.random));
        let written = match &self.log {
            Some(log) => log.appender.shared.even_if_full(write)?.is_some(),
            None => match write() {
                Err(error) if error.is_disk_full() => false,
                written => written.map(|()| true)?,
            },
        };
        self.ballot.take_if(|_| written);
        Ok(written)
    }
}

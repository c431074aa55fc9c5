//! A replica, and the virtual host that runs on it while it leads.
//!
//! To the host, a batch is durable once it is committed. A host lives for one term: it has acted on
//! batches that the next leader may not have, so a failover is a recovery from what was committed.

use std::time::Duration;

use waybill_host::{Host, Mail};
use waybill_model::cluster::Node;
use waybill_model::{ColdRequest, ConnectionId, DiskRoom, LogIndex, StoredState};

use crate::{Replica, Uptime, Work};

/// How long a handover waits for the confirms of what has been taken in.
const SETTLE_WITHIN: Duration = Duration::from_millis(500);

/// After any calls to its replica or its host, call [`Replicated::poll`].
pub struct Replicated {
    pub replica: Replica,
    office: Office,
    turns: Vec<Turn>,
}

enum Office {
    Vacant,
    AwaitingState { term: u64 },
    AwaitingHost { term: u64 },
    Held(Box<Reign>),
}

struct Reign {
    term: u64,
    host: Host,
    stage: Stage,
    /// What the host had for clients while another leader might have been elected.
    withheld: Vec<(ConnectionId, Mail)>,
}

enum Stage {
    /// Until this batch is committed, which reserves the ids that messages are about to get.
    Starting {
        first: LogIndex,
    },
    Serving,
    /// No more input is taken, and what has been is given its answers.
    Settling {
        to: Option<Node>,
        until: Uptime,
    },
}

pub enum Turn {
    /// Start a host from this, and pass it to [`Replicated::handle_host`]. The cold store has to
    /// forget what it did for the last one.
    Elected { term: u64, state: Box<StoredState>, last: LogIndex },
    /// It takes connections from now on.
    Serving { term: u64 },
    /// Its connections are to be cut off, with no word on what they had outstanding. The host comes
    /// back only because dropping a large one takes time.
    Ended { host: Box<Host>, why: Ending },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Deposed,
    HandedOver,
}

#[derive(Default)]
pub struct HostWork {
    pub replica: Work,
    pub mail: Vec<(ConnectionId, Mail)>,
    /// They are for the host of the last [`Turn::Elected`], and so are their results.
    pub cold_requests: Vec<ColdRequest>,
    /// They come after the mail.
    pub turns: Vec<Turn>,
}

impl Replicated {
    pub fn new(replica: Replica) -> Self {
        Self { replica, office: Office::Vacant, turns: Vec::new() }
    }

    /// For time and for the cold store's results, which it needs from its start.
    pub fn host(&mut self) -> Option<&mut Host> {
        match &mut self.office {
            Office::Held(reign) => Some(&mut reign.host),
            _ => None,
        }
    }

    /// For what comes from clients.
    pub fn serving_host(&mut self) -> Option<&mut Host> {
        match &mut self.office {
            Office::Held(reign) if matches!(reign.stage, Stage::Serving) => Some(&mut reign.host),
            _ => None,
        }
    }

    /// Returns the host if its term is over already.
    pub fn handle_host(&mut self, term: u64, mut host: Host) -> Result<(), Box<Host>> {
        if !matches!(self.office, Office::AwaitingHost { term: awaited } if awaited == term) {
            return Err(Box::new(host));
        }
        self.replica.least_room().into_iter().for_each(|room| host.handle_disk_room(room));
        let stage = Stage::Starting { first: host.durable_index().next() };
        self.office = Office::Held(Box::new(Reign { term, host, stage, withheld: Vec::new() }));
        Ok(())
    }

    pub fn handle_disk_room(&mut self, room: DiskRoom) {
        self.replica.handle_disk_room(room);
        if let (Some(room), Some(host)) = (self.replica.least_room(), self.host()) {
            host.handle_disk_room(room);
        }
    }

    pub fn handle_tick(&mut self, now: Uptime) {
        self.replica.handle_tick(now);
        if self.replica.is_unfit_to_lead()
            && let Some(successor) = self.replica.successors().into_iter().next()
        {
            self.hand_over(Some(successor), now);
        }
    }

    /// Stops the host cleanly, so that the next flags as redelivered only what was delivered.
    pub fn hand_over(&mut self, to: Option<Node>, now: Uptime) {
        match &mut self.office {
            Office::Held(reign) if matches!(reign.stage, Stage::Settling { .. }) => {}
            Office::Held(reign) => reign.stage = Stage::Settling { to, until: now + SETTLE_WITHIN },
            _ => self.replica.hand_over(to.as_ref()),
        }
    }

    /// Gives up the host, for a replica that is about to be dropped.
    pub fn into_host(self) -> Option<Box<Host>> {
        match self.office {
            Office::Held(reign) => Some(Box::new(reign.host)),
            _ => None,
        }
    }

    pub fn poll(&mut self, now: Uptime) -> HostWork {
        let mut work = HostWork::default();
        self.replica.advance(now);
        self.follow_reign();
        self.run_host(now, &mut work);
        work.replica = self.replica.poll(now);
        if let (Some((last, state)), &Office::AwaitingState { term }) =
            (work.replica.state.take(), &self.office)
        {
            // An answer from an earlier term lacks this one's first batch.
            if last == self.replica.last() {
                self.office = Office::AwaitingHost { term };
                self.turns.push(Turn::Elected { term, state, last });
            }
        }
        work.turns = std::mem::take(&mut self.turns);
        work
    }

    fn follow_reign(&mut self) {
        let held = match &self.office {
            Office::Vacant => None,
            Office::AwaitingState { term } | Office::AwaitingHost { term } => Some(*term),
            Office::Held(reign) => Some(reign.term),
        };
        let term = self.replica.reign();
        if held != term {
            self.vacate(Ending::Deposed);
            if let Some(term) = term {
                self.replica.request_state();
                self.office = Office::AwaitingState { term };
            }
        }
    }

    fn run_host(&mut self, now: Uptime, work: &mut HostWork) {
        let (replica, Office::Held(reign)) = (&mut self.replica, &mut self.office) else { return };
        let Reign { term, host, stage, withheld } = &mut **reign;
        if replica.applied() > host.durable_index() {
            host.handle_durable(replica.applied());
        }
        match *stage {
            Stage::Starting { first } if host.durable_index() >= first => {
                *stage = Stage::Serving;
                self.turns.push(Turn::Serving { term: *term });
            }
            Stage::Starting { .. } => {}
            Stage::Serving => {
                replica.poll_regroup().into_iter().for_each(|change| host.append_alone(change))
            }
            Stage::Settling { .. } => host.flush(),
        }
        let waybill_host::Work { mut mail, batches, cold_requests } = host.poll();
        replica.propose(&batches);
        work.cold_requests = cold_requests;
        // Even what needs no batch, such as the confirm of a transient message, comes only from the one leader.
        if !withheld.is_empty() {
            withheld.append(&mut mail);
            mail = std::mem::take(withheld);
        }
        if replica.has_lease(now) {
            work.mail = mail
        } else {
            *withheld = mail
        }

        if let Stage::Settling { to, until } = stage
            && (now >= *until
                || replica.applied() == replica.last() && withheld.is_empty() && !host.can_resume())
        {
            host.begin_stop();
            host.finish_stop();
            replica.propose(&host.poll().batches);
            replica.hand_over(to.as_ref());
            self.vacate(Ending::HandedOver);
        }
    }

    fn vacate(&mut self, why: Ending) {
        if let Office::Held(reign) = std::mem::replace(&mut self.office, Office::Vacant) {
            self.turns.push(Turn::Ended { host: Box::new(reign.host), why });
        }
    }
}

//! Several nodes, each with the real replica, host and journal, and a network between them.
//!
//! Time is simulated: each thread's next step and each message is due at some moment, and the
//! earliest comes next. [`Cluster`] is that machinery, for stories too. [`play`] adds seeded faults.

mod agreement;
mod clients;
mod copies;
mod faults;
mod history;
mod lifecycle;
mod losses;
mod network;
mod node;
mod output;
mod process;
mod storm;
mod strikes;
mod tasks;

use std::time::Duration;

use fastrand::Rng;
use waybill_cluster::{Replica, Status};
use waybill_model::StoredState;
use waybill_model::cluster::Roster;

pub use self::clients::{Clients, Counter};
use self::copies::Transfer;
use self::history::History;
use self::network::Network;
use self::node::{Node, name_of, number_of};
pub use self::storm::play;
use crate::run::Setup;
use crate::verdict::{Verdict, ensure};
use crate::{Machine, PlantedBug, Tally};

/// How many machines there are. Those that the roster has never named are switched off.
const MACHINES: usize = 6;

pub struct Cluster<C> {
    pub clients: C,
    pub now: Duration,
    pub tally: Tally,
    /// What the operator wants. Every node knows it at once.
    roster: Roster,
    nodes: Vec<Node>,
    network: Network,
    transfers: Vec<Transfer>,
    history: History,
    /// The node and the term of the host that the clients belong to.
    reign: Option<(usize, u64)>,
    random: Rng,
    setup: Setup,
    /// The odds that a fault strikes when a node begins something rare.
    hazard_percent: u8,
    /// Replicas run without a host, as the users' directory does.
    is_bare: bool,
    bug: Option<PlantedBug>,
}

impl<C: Clients> Cluster<C> {
    /// Nodes are numbered from 0, and are about to start.
    pub fn new(seed: u64, size: usize, clients: C) -> Self {
        Self::with_setup(seed, size, clients, Setup::roomy())
    }

    pub fn without_hosts(self) -> Self {
        Self { is_bare: true, ..self }
    }

    fn with_setup(seed: u64, size: usize, clients: C, setup: Setup) -> Self {
        let mut random = Rng::with_seed(seed);
        let node = |number| Node::new(number, number < size, &setup, &mut random);
        Self {
            clients,
            now: Duration::ZERO,
            tally: Tally::default(),
            roster: Roster::of((0..size).map(name_of)),
            nodes: (0..MACHINES).map(node).collect(),
            network: Network::new(random.fork()),
            transfers: Vec::new(),
            history: History::default(),
            reign: None,
            random,
            setup,
            hazard_percent: 0,
            is_bare: false,
            bug: None,
        }
    }

    pub fn run_for(&mut self, duration: Duration) -> Verdict {
        let end = self.now + duration;
        while self.step_before(end)? {}
        Ok(())
    }

    /// Fails with `what` if it has not come about in time.
    pub fn run_until(
        &mut self,
        within: Duration,
        what: &str,
        holds: impl Fn(&Self) -> bool,
    ) -> Verdict {
        let end = self.now + within;
        while !holds(self) {
            ensure!(
                self.step_before(end)?,
                "no progress: {what}, within {within:?}{}",
                self.describe()
            );
        }
        Ok(())
    }

    /// The node that takes clients.
    pub fn serving(&self) -> Option<usize> {
        let (number, term) = self.reign?;
        let process = self.nodes[number].process.as_ref()?;
        (process.host_term == Some(term) && process.is_serving).then_some(number)
    }

    /// `None` while the node is down.
    pub fn replica(&self, number: usize) -> Option<&Replica> {
        self.nodes[number].process.as_ref().map(|process| &process.core.replica)
    }

    pub fn status(&self, number: usize) -> Option<Status> {
        self.replica(number).map(Replica::status)
    }

    pub fn machine(&self, number: usize) -> &Machine {
        &self.nodes[number].machine
    }

    /// Does something to the replica of a node that is up, and carries out what follows.
    pub fn drive(&mut self, number: usize, act: impl FnOnce(&mut Replica)) -> Verdict {
        act(&mut self.nodes[number].running().core.replica);
        self.attempt(number, |cluster| cluster.poll(number))
    }

    /// The last answer to a bare replica's [`Replica::request_state`].
    pub fn state(&self, number: usize) -> Option<&StoredState> {
        self.nodes[number].process.as_ref()?.state.as_deref()
    }

    /// For a node that has yet to start, and had a life of its own.
    pub fn set_machine(&mut self, number: usize, machine: Machine) {
        self.nodes[number].machine = machine;
    }

    fn seated(&self) -> Vec<usize> {
        self.roster.nodes().map(|node| number_of(node)).collect()
    }

    /// Takes the next step, or returns false and moves on to `end` if none is due by then.
    fn step_before(&mut self, end: Duration) -> Verdict<bool> {
        enum Next {
            Node(usize),
            Message,
            Transfer(usize),
        }
        let nodes = self.nodes.iter().enumerate().map(|(n, node)| (node.next_due(), Next::Node(n)));
        let transfers =
            self.transfers.iter().enumerate().map(|(n, it)| (it.due, Next::Transfer(n)));
        let all = nodes.chain(transfers).chain([(self.network.next_due(), Next::Message)]);
        let Some((due, next)) = all.filter(|it| it.0 <= end).min_by_key(|it| it.0) else {
            self.now = end;
            return Ok(false);
        };
        self.now = self.now.max(due);
        match next {
            Next::Node(number) => self.step_node(number),
            Next::Message => self.deliver(),
            Next::Transfer(position) => self.step_transfer(position),
        }
        .map_err(|cause| format!("{cause}, at {:?}", self.now))?;
        Ok(true)
    }

    fn describe(&self) -> String {
        let line = |number| format!("\n  node {number}: {:?}", self.status(number));
        format!("\n  {:?}{}", self.roster, (0..MACHINES).map(line).collect::<String>())
    }
}

/// Some time from `range`, in microseconds.
fn micros(random: &mut Rng, range: std::ops::Range<u64>) -> Duration {
    Duration::from_micros(random.u64(range))
}

/// Some time from `range`, in milliseconds.
fn millis(random: &mut Rng, range: std::ops::Range<u64>) -> Duration {
    micros(random, 1000 * range.start..1000 * range.end)
}

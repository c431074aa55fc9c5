//! The clients of a cluster. They belong to one host at a time, that of the latest leader.

use waybill_host::{Host, Input, Mail};
use waybill_model::{ChannelId, Client, Command, ConnectionId, Request, Rights, Time};

use super::Cluster;
use crate::Reached;
use crate::run::{Concurrent, Ending, Interruption, Life, Recovered, Run, Server, Usage};
use crate::verdict::Verdict;

/// Far above those of the clients.
const FIRST_PROBE: u64 = 1 << 40;

pub trait Clients {
    /// A new leader has this. The connections to the last one are gone.
    fn audit(&mut self, recovered: &Recovered<'_>) -> Verdict;

    /// What must hold after every step of their host.
    fn watch(&mut self, _: &mut Counter<'_>) -> Verdict {
        Ok(())
    }

    /// This is all that the host has had for them so far.
    fn hear(&mut self, counter: &mut Counter<'_>, mail: Vec<(ConnectionId, Mail)>) -> Verdict;
}

/// The leader's host, as clients meet it.
pub struct Counter<'a> {
    pub host: &'a mut Host,
    /// By its node's clock.
    pub now: Time,
    /// Not while it starts or hands over. Input is then lost.
    pub is_open: bool,
}

impl Server for &mut Counter<'_> {
    fn host(&self) -> &Host {
        self.host
    }

    fn host_mut(&mut self) -> &mut Host {
        self.host
    }

    fn now(&self) -> Time {
        self.now
    }

    fn set_clock(&mut self, now: Time) {
        self.now = now;
    }

    /// Any member's disk may have held it up.
    fn least_room_bytes(&self) -> u64 {
        0
    }

    fn input(&mut self, from: ConnectionId, input: Input) {
        if self.is_open {
            self.host.handle_input(from, input);
        }
    }
}

/// The clients of a single node's run, with their model.
pub struct Crowd<'a, W: Concurrent> {
    pub run: &'a mut Run<W>,
    clients: W::Clients,
    usage: Usage,
}

impl<'a, W: Concurrent> Crowd<'a, W> {
    pub fn new(run: &'a mut Run<W>) -> Self {
        Self { run, clients: W::Clients::default(), usage: Usage::default() }
    }

    pub fn act(&mut self, counter: &mut Counter<'_>) -> Verdict {
        match self.at(counter, |life| W::act_on(life)) {
            Ok(()) => Ok(()),
            Err(Interruption::Broken(cause)) => Err(cause),
            Err(Interruption::Exit(_)) => unreachable!("a client takes none of the broker's steps"),
        }
    }

    fn at<T>(
        &mut self,
        counter: &mut Counter<'_>,
        act: impl FnOnce(&mut Life<'_, W, &mut Counter<'_>>) -> T,
    ) -> T {
        let mut life = Life::new(self.run, counter);
        (life.clients, life.usage) = (std::mem::take(&mut self.clients), self.usage);
        let result = act(&mut life);
        (self.clients, self.usage) = (life.clients, life.usage);
        result
    }
}

impl<W: Concurrent> Clients for Crowd<'_, W> {
    fn audit(&mut self, recovered: &Recovered<'_>) -> Verdict {
        (self.clients, self.usage) = Default::default();
        // Even a handover cuts the clients off without an answer to a close.
        self.run.ending = Ending::Crash;
        self.run.starts += 1;
        W::audit(self.run, recovered)
    }

    fn watch(&mut self, counter: &mut Counter<'_>) -> Verdict {
        self.at(counter, |life| W::check(life))
    }

    fn hear(&mut self, counter: &mut Counter<'_>, mail: Vec<(ConnectionId, Mail)>) -> Verdict {
        self.at(counter, |life| W::hear_from(life, mail))
    }
}

impl<C: Clients> Cluster<C> {
    /// Lets the clients do something, if their host takes input now. Returns whether it does.
    pub fn visit(
        &mut self,
        act: impl FnOnce(&mut C, &mut Counter<'_>) -> Verdict,
    ) -> Verdict<bool> {
        let Some(number) = self.serving() else { return Ok(false) };
        let node = &mut self.nodes[number];
        let (now, is_paused) = (node.wall_clock(self.now), self.now < node.paused_until);
        let Some(host) = node.running().core.serving_host().filter(|_| !is_paused) else {
            return Ok(false);
        };
        let mut counter = Counter { host, now, is_open: true };
        act(&mut self.clients, &mut counter)?;
        let now = counter.now;
        node.set_wall_clock(now, self.now);
        self.attempt(number, |cluster| cluster.poll_soon(number)).map(|()| true)
    }

    /// Asks a leader that has been replaced for something that needs no batch.
    pub(super) fn probe_if_stale(&mut self, number: usize) {
        let arrived = self.nodes[number].wall_clock(self.now);
        let process = self.nodes[number].running();
        let is_stale = process.host_term.is_some_and(|term| term < self.history.latest_term());
        let Some(host) = process.core.serving_host().filter(|_| is_stale) else { return };
        let connection = ConnectionId(FIRST_PROBE + self.tally.count(Reached::StaleLeaderProbed));
        self.tally.add(Reached::StaleLeaderProbed);
        host.handle_connect(connection, Client::in_process("guest"), Rights::ALL);
        let commands = vec![Command::request(ChannelId(1), Request::OpenChannel)];
        host.handle_input(connection, Input { commands, arrived, ..Input::default() });
    }
}

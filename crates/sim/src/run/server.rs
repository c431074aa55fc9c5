//! How clients reach a host, on a single node or in a cluster.

use waybill_host::{Host, Input};
use waybill_model::{Client, Command, ConnectionId, Message, QueueStatus, Rights, Time};

use super::{Life, Progress, Workload};
use crate::Process;
use crate::verdict::{Verdict, ensure};

/// With this much room throughout, spilling is never held up.
const AMPLE_ROOM_BYTES: u64 = 256 << 20;

pub trait Server {
    fn host(&self) -> &Host;
    fn host_mut(&mut self) -> &mut Host;
    fn now(&self) -> Time;
    fn set_clock(&mut self, now: Time);
    /// The least room that the host has been told of.
    fn least_room_bytes(&self) -> u64;

    fn input(&mut self, from: ConnectionId, input: Input) {
        self.host_mut().handle_input(from, input);
    }
}

/// What the clients have asked of one host so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    last_connection: ConnectionId,
    largest_input_bytes: usize,
    most_queues: usize,
}

impl Server for Process {
    fn host(&self) -> &Host {
        &self.host
    }

    fn host_mut(&mut self) -> &mut Host {
        &mut self.host
    }

    fn now(&self) -> Time {
        self.now
    }

    fn set_clock(&mut self, now: Time) {
        self.now = now;
    }

    fn least_room_bytes(&self) -> u64 {
        self.least_room_bytes
    }
}

impl<W: Workload, S: Server> Life<'_, W, S> {
    pub fn new_connection(&mut self) -> ConnectionId {
        self.usage.last_connection = self.usage.last_connection.next();
        self.process.host_mut().handle_connect(
            self.usage.last_connection,
            Client::in_process("guest"),
            Rights::ALL,
        );
        self.usage.last_connection
    }

    /// Gives the host one input, and returns its size.
    pub fn input(
        &mut self,
        from: ConnectionId,
        commands: Vec<Command>,
        credit_bytes: usize,
    ) -> Progress<usize> {
        let size_of = |command: &Command| match command {
            Command::Publish { message, .. } => 100 + message.size_bytes(),
            Command::Call { call, .. } => {
                100 + call.message.as_ref().map_or(0, Message::size_bytes)
            }
            _ => 20,
        };
        let size_bytes = commands.iter().map(size_of).sum();
        self.usage.largest_input_bytes = self.usage.largest_input_bytes.max(size_bytes);
        let input = Input { commands, size_bytes, credit_bytes, arrived: self.process.now() };
        self.process.input(from, input);
        W::check(self)?;
        Ok(size_bytes)
    }

    /// A queue's figures, which must balance.
    pub fn balanced_status(&self, name: &str) -> Verdict<Option<QueueStatus>> {
        let status = self.process.host().engine().queue_status(name);
        if let Some(s) = &status {
            // No body is empty.
            let has_size =
                |messages: u64, bytes: u64| messages <= bytes && (messages > 0 || bytes == 0);
            ensure!(
                s.ledger.entered == s.waiting + s.in_flight + s.ledger.total_removed()
                    && has_size(s.waiting, s.waiting_bytes)
                    && has_size(s.in_flight, s.in_flight_bytes),
                "{name} does not balance: {s:?}"
            );
        }
        Ok(status)
    }

    pub fn expect_memory_within_budget(&mut self, queues: usize) -> Verdict {
        // What cannot be spilled stays: the input that passed the limit, and a block, per queue.
        self.usage.most_queues = self.usage.most_queues.max(queues);
        let limit_bytes = self.run.setup.memory_budget_bytes as usize / 2;
        let excess_bytes = match self.process.least_room_bytes() < AMPLE_ROOM_BYTES {
            true => {
                limit_bytes / 4
                    + 2 * self.usage.most_queues * self.usage.largest_input_bytes.max(1 << 12)
            }
            false => 0,
        };
        let (cached_bytes, bound_bytes) =
            (self.process.host().engine().cached_bytes(), limit_bytes + excess_bytes);
        ensure!(cached_bytes <= bound_bytes, "{cached_bytes} bytes are cached, over {bound_bytes}");
        Ok(())
    }
}

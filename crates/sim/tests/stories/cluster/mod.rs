//! Stories about several nodes, and what they are told with.

mod directory;
mod failover;
mod files;
mod lost_copies;
mod membership;

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use waybill_cluster::Standing;
use waybill_host::{Input, Mail};
use waybill_model::cluster::ReplicaId;
use waybill_model::{
    Client, Command, Confirm, ConnectionId, Consume, Envelope, Event, IfUnroutable, MessageBuilder,
    Request, Rights,
};
use waybill_sim::{Clients, Cluster, Counter, FORMAT, Recovered};

use crate::scenario::{CHANNEL, durable};

const MOMENT: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);

const CONNECTION: ConnectionId = ConnectionId(1);

/// A cluster with the queue `jobs`, and one client that follows its leader.
struct Story(Cluster<Clerk>);

#[derive(Default)]
struct Clerk {
    is_connected: bool,
    confirmed: u64,
    /// A redelivered body has " again" after it.
    deliveries: Vec<String>,
    /// The bodies that the latest leader began with.
    stored: Vec<String>,
}

fn text_of(body: &[u8]) -> String {
    String::from_utf8_lossy(body).trim_end().into()
}

impl Clients for Clerk {
    fn audit(&mut self, recovered: &Recovered<'_>) -> Result<(), String> {
        self.stored = recovered.messages.values().map(|message| text_of(message.body())).collect();
        self.is_connected = false;
        Ok(())
    }

    fn hear(&mut self, _: &mut Counter<'_>, mail: Vec<(ConnectionId, Mail)>) -> Result<(), String> {
        for event in mail.into_iter().flat_map(|(_, mail)| mail.events) {
            match event {
                Event::Confirmed { count, .. } => self.confirmed += count,
                Event::Deliver { delivery, .. } => {
                    let flag = if delivery.redelivered { " again" } else { "" };
                    self.deliveries.push(text_of(delivery.message.body()) + flag);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl Story {
    fn of(size: usize) -> Self {
        let mut story = Self(Cluster::new(0, size, Clerk::default()));
        story.heal();
        story.send(Command::request(CHANNEL, Request::DeclareQueue(durable("jobs"))));
        story.pass(MOMENT);
        story
    }

    fn pass(&mut self, duration: Duration) {
        self.run_for(duration).unwrap();
    }

    fn wait_for(&mut self, what: &str, holds: impl Fn(&Cluster<Clerk>) -> bool) {
        self.run_until(10 * SECOND, what, holds).unwrap_or_else(|cause| panic!("{cause}"));
    }

    fn heal(&mut self) {
        self.wait_for("the cluster is not whole", Cluster::is_whole);
    }

    fn leader(&self) -> usize {
        self.serving().expect("no node serves")
    }

    /// The leader, and then two others.
    fn cast(&self) -> [usize; 3] {
        [0, 1, 2].map(|offset| (self.leader() + offset) % 3)
    }

    fn wait_for_successor(&mut self, leader: usize) {
        self.wait_for("nobody takes over", |it| it.serving().is_some_and(|now| now != leader));
    }

    fn id(&self, node: usize) -> ReplicaId {
        self.status(node).unwrap().id
    }

    fn standing(&self, node: usize) -> Standing {
        self.status(node).unwrap().standing
    }

    fn send(&mut self, command: Command) {
        let visited = self.visit(|clerk, Counter { host, now, .. }| {
            let mut commands = vec![command];
            if !std::mem::replace(&mut clerk.is_connected, true) {
                host.handle_connect(CONNECTION, Client::in_process("guest"), Rights::ALL);
                commands.insert(0, Command::request(CHANNEL, Request::OpenChannel));
            }
            host.handle_input(CONNECTION, Input { commands, arrived: *now, ..Input::default() });
            Ok(())
        });
        assert!(visited.unwrap(), "no node serves");
    }

    fn send_message(&mut self, body: &str) {
        let message = MessageBuilder::default()
            .begin(FORMAT, b"", b"jobs")
            .head(Envelope { persistent: true, ..Envelope::default() }, b"")
            .body(body.as_bytes())
            .finish();
        let (channel, if_unroutable) = (CHANNEL, IfUnroutable::Discard);
        self.send(Command::Publish {
            channel,
            message,
            if_unroutable,
            confirm: Confirm::Yes,
            transaction: None,
        });
    }

    /// Returns whether it is confirmed within a moment.
    fn publish(&mut self, body: &str) -> bool {
        let before = self.clients.confirmed;
        self.send_message(body);
        self.pass(MOMENT);
        self.clients.confirmed > before
    }

    fn consume(&mut self) -> Vec<String> {
        let consume = Consume { queue: "jobs".into(), ..Consume::default() };
        self.send(Command::request(CHANNEL, Request::Consume(consume)));
        self.pass(MOMENT);
        std::mem::take(&mut self.clients.deliveries)
    }

    /// What every node's disk has, once the cluster is whole.
    fn agreed(mut self) -> Vec<String> {
        self.expect_agreement().unwrap_or_else(|cause| panic!("{cause}"));
        self.0.clients.stored
    }
}

impl Deref for Story {
    type Target = Cluster<Clerk>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Story {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

//! What the clients do. They make no mistakes, so only a full disk can fail a command.

use waybill_model::{
    BindingSpec, ChannelId, Command, ConnectionId, Consume, ConsumerId, DeliveryTag, Destination,
    ExchangeKind, ExchangeSpec, IfUnroutable, Outcome, Prefetch, Request, Table, Tags,
};

use super::client::{Awaited, Client, Role};
use super::reference::{EVENTS, FANOUT, Fact, QueueNumber, Reference, TOPIC};
use crate::Reached;
use crate::body::STAMP_BYTES;
use crate::run::{Life, Progress, Run, Server};

const QUEUES: [&str; 5] = ["orders", "mail", "jobs", "audit", "prices"];
const FILTERS: [&str; 5] = ["#", "eu.*", "*.paid", "eu.#.paid", "us.new"];
const TOPICS: [&str; 5] = ["eu.paid", "eu.new", "us.new", "eu.fr.paid", "us"];
const MAX_CLIENTS: usize = 4;

/// One client, with all that it needs to make commands.
pub struct Actor<'a> {
    run: &'a mut Run<Reference>,
    pub client: &'a mut Client,
}

impl<S: Server> Life<'_, Reference, S> {
    pub fn actor(&mut self, id: ConnectionId) -> Actor<'_> {
        Actor { run: self.run, client: self.clients.get_mut(&id).expect("the client is open") }
    }

    /// One client sends one input.
    pub fn act(&mut self) -> Progress {
        let chosen = self.open_clients().get(self.run.random.usize(..MAX_CLIENTS)).copied();
        let id = chosen.unwrap_or_else(|| self.connect());
        let mut purged = None;
        let mut actor = self.actor(id);
        match actor.run.random.u16(..1000) {
            0..12 => actor.leave(),
            12..20 => purged = actor.purge(),
            20..40 => actor.stall(),
            _ => (0..actor.run.random.u8(1..4)).for_each(|_| actor.work()),
        }
        self.send(id)?;
        if let Some(queue) = purged {
            self.run.reference.purge(queue, self.process.host().engine().open_index());
        }
        Ok(())
    }
}

impl Actor<'_> {
    pub fn close(&mut self) {
        self.client.close(&mut self.run.reference);
    }

    pub fn declare(&mut self, name: &str, durable: bool) {
        let request = self.run.reference.next_moment();
        let spec = self.run.reference.declare_queue(name, durable, request);
        self.ask(Request::DeclareQueue(spec), Awaited::Topology(request));
    }

    pub fn publish(&mut self, to: (&str, &str), persistent: bool, stamps: usize, confirm: bool) {
        let channel = self.channel(Role::Publisher);
        let (serial, message, queues) = self.run.reference.publish(to, persistent, stamps);
        if queues > 1 {
            self.run.tally.add(Reached::Fanout);
        }
        self.client.channel(channel).unconfirmed.extend(confirm.then_some(serial));
        self.client.commands.push(Command::Publish {
            channel,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: confirm.into(),
            transaction: None,
        });
    }

    pub fn consume(&mut self, name: &str) {
        let (id, queue) = (self.channel(Role::Worker), self.run.reference.names[name]);
        let consumer = ConsumerId(self.client.next_id());
        let channel = self.client.channel(id);
        channel.receiver.asks(queue);
        channel.consumers.insert(consumer, queue);
        channel.active_consumers.push(consumer);
        let auto_ack = Reference::is_auto_ack(queue);
        let consume = Consume { consumer, queue: name.into(), auto_ack, ..Consume::default() };
        self.client.request(id, Request::Consume(consume), Awaited::Done);
    }

    pub fn acknowledge_all(&mut self) {
        for (&channel, state) in &mut self.client.channels {
            if let Some(&last) = state.receiver.unacknowledged_tags().last() {
                let (tags, outcome) = (Tags::Through(DeliveryTag(last)), Outcome::Acknowledge);
                self.run.reference.settle(&mut state.receiver, (0, last), outcome);
                self.client.commands.push(Command::Settle {
                    channel,
                    tags,
                    outcome,
                    transaction: None,
                });
            }
        }
    }

    fn work(&mut self) {
        let Some((name, queue)) = self.some_queue() else { return self.declare_some() };
        match self.run.random.u16(..1000) {
            0..400 => self.publish_some(&name),
            400..720 => self.settle_some(),
            720..750 => self.consume(&name),
            750..775 => self.cancel_some(),
            775..840 => {
                let (channel, auto_ack) =
                    (self.channel(Role::Worker), Reference::is_auto_ack(queue));
                self.client.channel(channel).receiver.asks(queue);
                let get = Request::Get { queue: name, auto_ack };
                self.client.request(channel, get, Awaited::Get(queue));
            }
            840..870 => {
                let count = self.run.pick(&[0, 1, 3, 20]);
                let prefetch =
                    self.run.pick(&[Prefetch::EachConsumer(count), Prefetch::WholeChannel(count)]);
                self.ask(Request::SetPrefetch(prefetch), Awaited::Done);
            }
            870..890 => {
                let id = self.channel(Role::Worker);
                self.client.request(id, Request::CloseChannel, Awaited::Close);
                self.client.channel(id).role = Role::Closing;
                self.run.reference.close(&mut self.client.channel(id).receiver);
            }
            890..935 => self.declare_some(),
            935..985 => self.bind_some(name, queue),
            985..992 => {
                let request = self.run.reference.next_moment();
                self.run.reference.delete_queue(&name, request);
                self.run.tally.add(Reached::QueueDeleted);
                let delete = Request::DeleteQueue { name, if_unused: false, if_empty: false };
                self.ask(delete, Awaited::Topology(request));
            }
            _ => self.toggle_events_exchange(),
        }
    }

    /// The engine hears the same of a client that vanishes, which just leaves credit unreturned.
    fn leave(&mut self) {
        let vanishes = self.run.random.bool();
        self.run.tally.add(if vanishes { Reached::ClientVanished } else { Reached::ClientClosed });
        self.client.stalled = vanishes;
        if !vanishes {
            self.acknowledge_all();
        }
        self.close();
    }

    fn stall(&mut self) {
        self.client.stalled = !self.client.stalled && self.run.random.bool();
        if self.client.stalled {
            self.run.tally.add(Reached::CreditStalled);
        }
    }

    fn purge(&mut self) -> Option<QueueNumber> {
        let (name, queue) = self.some_queue()?;
        let request = self.run.reference.next_moment();
        self.run.tally.add(Reached::Purge);
        self.ask(Request::PurgeQueue { name }, Awaited::Topology(request));
        Some(queue)
    }

    fn declare_some(&mut self) {
        let (name, durable) = (self.run.pick(&QUEUES), self.run.random.u8(..4) > 0);
        self.declare(name, durable);
    }

    fn publish_some(&mut self, queue: &str) {
        let to = if self.run.random.bool() {
            ("", queue)
        } else {
            (self.exchange(), self.run.pick(&TOPICS))
        };
        for _ in 0..self.run.random.u8(1..5) {
            let Run { random, setup, tally, .. } = &mut *self.run;
            let persistent = random.u8(..100) < setup.persistent_percent;
            let mut stamps = random.usize(1..=setup.max_stamps);
            if setup.has_staged_messages && random.u16(..400) == 0 {
                stamps += random.usize(1..3) * (1 << 20) / STAMP_BYTES;
                tally.add(Reached::StagedMessage);
            }
            let confirm = random.u8(..10) > 0;
            self.publish(to, persistent, stamps, confirm);
        }
    }

    fn settle_some(&mut self) {
        let channel = self.channel(Role::Worker);
        let unacknowledged = self.client.channel(channel).receiver.unacknowledged_tags();
        if unacknowledged.is_empty() {
            return;
        }
        let tag = self.run.pick(&unacknowledged);
        let (tags, first) = self
            .run
            .pick(&[(Tags::One(DeliveryTag(tag)), tag), (Tags::Through(DeliveryTag(tag)), 0)]);
        let (outcome, reached) = match self.run.random.u8(..10) {
            0 => (Outcome::Reject, Reached::Rejected),
            1 | 2 => (Outcome::Requeue, Reached::Requeued),
            _ => (Outcome::Acknowledge, Reached::Acknowledged),
        };
        self.run.tally.add(reached);
        self.run.reference.settle(
            &mut self.client.channel(channel).receiver,
            (first, tag),
            outcome,
        );
        self.client.commands.push(Command::Settle { channel, tags, outcome, transaction: None });
    }

    fn cancel_some(&mut self) {
        let channel = self.channel(Role::Worker);
        if let Some(consumer) = self.client.channel(channel).active_consumers.pop() {
            self.client.request(channel, Request::Cancel(consumer), Awaited::Done);
        }
    }

    fn bind_some(&mut self, name: String, queue: QueueNumber) {
        let (exchange, key) = (self.exchange().to_owned(), self.run.pick(&FILTERS));
        let fact = Fact::Binding { queue, exchange: exchange.clone(), key: key.into() };
        let (binds, request) =
            (!self.run.reference.topology.holds(&fact), self.run.reference.next_moment());
        self.run.reference.topology.set(fact, binds, request);
        let spec = BindingSpec {
            exchange,
            destination: Destination::Queue(name),
            key: key.into(),
            arguments: Table::default(),
        };
        self.ask(
            if binds { Request::Bind(spec) } else { Request::Unbind(spec) },
            Awaited::Topology(request),
        );
    }

    fn toggle_events_exchange(&mut self) {
        let (reference, name) = (&mut self.run.reference, EVENTS.to_owned());
        let moment = reference.next_moment();
        let request = if reference.topology.holds(&Fact::EventsExchange) {
            reference.delete_events_exchange(moment);
            self.run.tally.add(Reached::ExchangeDeleted);
            Request::DeleteExchange { name, if_unused: false }
        } else {
            reference.topology.set(Fact::EventsExchange, true, moment);
            Request::DeclareExchange(ExchangeSpec {
                name,
                kind: ExchangeKind::Topic,
                durable: true,
                auto_delete: false,
                internal: false,
                arguments: Table::default(),
            })
        };
        self.ask(request, Awaited::Topology(moment));
    }

    fn exchange(&mut self) -> &'static str {
        let has_events = self.run.reference.topology.holds(&Fact::EventsExchange);
        self.run.pick(&[FANOUT, TOPIC, EVENTS][..2 + usize::from(has_events)])
    }

    fn some_queue(&mut self) -> Option<(String, QueueNumber)> {
        let names = &self.run.reference.names;
        let (name, queue) = names.iter().nth(self.run.random.usize(..names.len().max(1)))?;
        Some((name.clone(), *queue))
    }

    fn ask(&mut self, request: Request, awaited: Awaited) {
        let channel = self.channel(Role::Worker);
        self.client.request(channel, request, awaited);
    }

    fn channel(&mut self, role: Role) -> ChannelId {
        let usable = self.client.usable(role);
        if usable.is_empty() { self.client.open(role) } else { self.run.pick(&usable) }
    }
}

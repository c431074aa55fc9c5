//! A broker on a simulated machine. After each call it has done all that it can.

use std::collections::BTreeMap;
use std::sync::Arc;

use waybill_host::{Config, Input};
use waybill_journal::{Error, History, Journal, Options};
use waybill_model::{
    BindingSpec, ChannelId, Command, Confirm, ConnectionId, Consume, ConsumerId, DeliveryTag,
    Destination, Envelope, Event, IfUnroutable, Limits, MessageBuilder, Outcome, QueueSpec, Reply,
    Request, Rights, Table, Tags, Time,
};
use waybill_sim::{Exit, FORMAT, FORMATS, Fault, Folder, Machine, Process, Step};

pub const CHANNEL: ChannelId = ChannelId(1);

pub const HISTORY_BYTES: u64 = 128 << 10;

const MAX_ROUNDS: usize = 100_000;

/// A connection with one channel.
pub type Client = ConnectionId;

pub struct Scenario {
    pub machine: Machine,
    pub process: Process,
    /// Why the process has ended, if it has. It then takes no more steps.
    pub exit: Option<Exit>,
    /// Declares and publishes.
    pub producer: Client,
    /// The steps that are held up, as by a slow disk.
    pub paused: Vec<Step>,
    limits: Limits,
    starts: u64,
    inboxes: BTreeMap<Client, Vec<Event>>,
}

pub fn options(seed: u64) -> Options {
    let (min_segment_bytes, max_segment_bytes) = (32 << 10, 32 << 10);
    let (reserve_bytes, history) = (1 << 20, History::within(HISTORY_BYTES));
    Options { min_segment_bytes, max_segment_bytes, reserve_bytes, history, ..Options::new(seed) }
}

pub fn open(machine: &Machine, seed: u64) -> Result<Journal, Error> {
    Journal::open(machine.disk(Folder::Journal), machine.disk(Folder::Spill), &options(seed))
}

pub fn durable(name: &str) -> QueueSpec {
    QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() }
}

pub fn binding(exchange: &str, queue: &str) -> BindingSpec {
    let (destination, arguments) = (Destination::Queue(queue.into()), Table::default());
    BindingSpec { exchange: exchange.into(), destination, key: Vec::new(), arguments }
}

/// `text`, padded with spaces that [`Scenario::deliveries`] takes off again.
pub fn padded(text: impl ToString, size_bytes: usize) -> String {
    text.to_string() + &" ".repeat(size_bytes)
}

impl Scenario {
    pub fn with_queue(name: &str) -> Self {
        Self::with_limits(name, |_| {})
    }

    pub fn with_limits(queue: &str, adjust: impl FnOnce(&mut Limits)) -> Self {
        let mut limits = Limits::DEFAULT;
        adjust(&mut limits);
        let mut broker = Self::start(Machine::new(0, 1 << 30), limits, 0).unwrap();
        broker.declare(durable(queue));
        broker
    }

    pub fn start(machine: Machine, limits: Limits, starts: u64) -> Result<Self, Exit> {
        Self::start_at(Time(0), machine, limits, starts)
    }

    fn start_at(now: Time, machine: Machine, limits: Limits, starts: u64) -> Result<Self, Exit> {
        let config = Config {
            virtual_host: "/".into(),
            limits: Arc::new(limits.clone()),
            services: &[],
            formats: FORMATS,
            seed: 0,
        };
        let mut broker = Self {
            process: Process::start(&machine, open(&machine, starts)?, config, now)?,
            machine,
            exit: None,
            producer: ConnectionId(0),
            paused: Vec::new(),
            limits,
            starts,
            inboxes: BTreeMap::new(),
        };
        broker.run();
        broker.producer = broker.connect();
        Ok(broker)
    }

    pub fn crash(&mut self, fault: Fault) {
        self.machine.restart_after(fault);
        *self = Self::start_at(
            self.process.now,
            self.machine.clone(),
            self.limits.clone(),
            self.starts + 1,
        )
        .unwrap();
    }

    pub fn stop(&mut self) {
        self.process.host.begin_stop();
        for client in self.inboxes.keys().copied().collect::<Vec<_>>() {
            self.disconnect(client);
        }
        self.process.host.finish_stop();
        self.run();
        self.step(Step::Finish);
    }

    pub fn restart(&mut self) {
        self.stop();
        self.crash(Fault::PowerCut);
    }

    pub fn step(&mut self, step: Step) -> bool {
        if self.exit.is_some() || self.paused.contains(&step) {
            return false;
        }
        self.process.step(step).map_err(|exit| self.exit = Some(exit)).unwrap_or(false)
    }

    pub fn run(&mut self) {
        for _ in 0..MAX_ROUNDS {
            if self.exit.is_some() {
                return;
            }
            for (client, mail) in self.process.poll() {
                self.inboxes.entry(client).or_default().extend(mail.events);
            }
            if Step::PROMPT.into_iter().filter(|&step| self.step(step)).count() == 0 {
                return;
            }
        }
        panic!("the broker is going in circles");
    }

    pub fn resume(&mut self) {
        self.paused.clear();
        self.run();
    }

    pub fn pass_seconds(&mut self, seconds: u32) {
        for _ in 0..seconds {
            for step in [Step::Flush, Step::Tick, Step::MeasureRoom] {
                self.step(step);
                self.run();
            }
        }
    }

    pub fn connect(&mut self) -> Client {
        let client = ConnectionId(self.inboxes.len() as u64);
        self.inboxes.insert(client, Vec::new());
        self.process.host.handle_connect(
            client,
            waybill_model::Client::in_process("guest"),
            Rights::ALL,
        );
        self.request(client, Request::OpenChannel);
        client
    }

    pub fn disconnect(&mut self, client: Client) {
        self.send(client, Command::Close);
    }

    pub fn send(&mut self, client: Client, command: Command) {
        self.input(client, Input { commands: vec![command], ..Input::default() });
    }

    pub fn input(&mut self, client: Client, input: Input) {
        self.process.host.handle_input(client, Input { arrived: self.process.now, ..input });
        self.run();
    }

    /// Returns the reply or the error, if either has come.
    pub fn request(&mut self, client: Client, request: Request) -> Option<Result<Reply, String>> {
        self.send(client, Command::request(CHANNEL, request));
        let is_answer = |e: &mut Event| {
            matches!(e, Event::Reply { .. } | Event::ChannelFailed { .. } | Event::Failed { .. })
        };
        match self.inboxes.get_mut(&client)?.extract_if(.., is_answer).last()? {
            Event::Reply { reply, .. } => Some(Ok(*reply)),
            Event::ChannelFailed { error, .. } | Event::Failed { error, .. } => {
                Some(Err(error.to_string()))
            }
            _ => None,
        }
    }

    pub fn declare(&mut self, spec: QueueSpec) -> Option<Result<Reply, String>> {
        self.request(self.producer, Request::DeclareQueue(spec))
    }

    pub fn publish(&mut self, queue: &str, body: &str) {
        self.publish_as(queue, body, Envelope { persistent: true, ..Envelope::default() });
    }

    pub fn publish_transient(&mut self, queue: &str, body: &str) {
        self.publish_as(queue, body, Envelope::default());
    }

    pub fn publish_as(&mut self, queue: &str, body: &str, envelope: Envelope) {
        let message = MessageBuilder::default()
            .begin(FORMAT, b"", queue.as_bytes())
            .head(envelope, b"")
            .body(body.as_bytes())
            .finish();
        let publish = Command::Publish {
            channel: CHANNEL,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::Yes,
            transaction: None,
        };
        self.send(self.producer, publish);
    }

    pub fn consume(&mut self, queue: &str) -> Client {
        let client = self.connect();
        self.subscribe(client, queue);
        client
    }

    pub fn subscribe(&mut self, client: Client, queue: &str) -> Option<Result<Reply, String>> {
        let consumer = ConsumerId(queue.bytes().map(u64::from).sum());
        let consume = Consume { consumer, queue: queue.into(), ..Consume::default() };
        self.request(client, Request::Consume(consume))
    }

    pub fn settle(&mut self, client: Client, tag: u64, outcome: Outcome) {
        let tags = Tags::One(DeliveryTag(tag));
        self.send(client, Command::Settle { channel: CHANNEL, tags, outcome, transaction: None });
    }

    pub fn ack(&mut self, client: Client, tag: u64) {
        self.settle(client, tag, Outcome::Acknowledge);
    }

    /// Takes what the client has been sent, without giving credit for it.
    pub fn events(&mut self, client: Client) -> Vec<Event> {
        std::mem::take(self.inboxes.entry(client).or_default())
    }

    /// How many publishes have been confirmed since the last call.
    pub fn confirms(&mut self) -> u64 {
        let count = |event| if let Event::Confirmed { count, .. } = event { count } else { 0 };
        self.events(self.producer).into_iter().map(count).sum()
    }

    /// Reads until nothing more comes. A redelivered body has " again" after it.
    pub fn deliveries(&mut self, client: Client) -> Vec<String> {
        let mut bodies = Vec::new();
        loop {
            let events = self.events(client);
            if events.is_empty() {
                return bodies;
            }
            for event in &events {
                if let Event::Deliver { delivery, .. } = event {
                    let body = String::from_utf8_lossy(delivery.message.body());
                    let flag = if delivery.redelivered { " again" } else { "" };
                    bodies.push(format!("{}{flag}", body.trim_end()));
                }
            }
            let credit_bytes = events.iter().map(Event::credit_bytes).sum();
            self.input(client, Input { credit_bytes, ..Input::default() });
        }
    }

    /// What a new consumer gets.
    pub fn contents(&mut self, queue: &str) -> Vec<String> {
        let client = self.consume(queue);
        self.deliveries(client)
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.process.host.engine().queue_status(name).is_some()
    }

    pub fn files(&self, suffix: &str) -> Vec<String> {
        let files = [Folder::Journal, Folder::Spill].map(|folder| self.machine.files(folder));
        files.concat().into_iter().map(|file| file.0).filter(|n| n.ends_with(suffix)).collect()
    }

    pub fn edit_file(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.machine.read_file(Folder::Journal, name).unwrap();
        edit(&mut bytes);
        self.machine.write_file(Folder::Journal, name, bytes);
    }

    /// Flips a bit where the file has `text`.
    pub fn damage(&self, name: &str, text: &str) {
        self.edit_file(name, |bytes| {
            let offset = bytes.windows(text.len()).position(|found| found == text.as_bytes());
            bytes[offset.unwrap()] ^= 1;
        });
    }
}

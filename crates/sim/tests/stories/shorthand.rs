//! Short ways to say what the stories about queue features and transactions keep saying.

use waybill_model::{
    Command, Confirm, Consume, DeliveryTag, Envelope, GroupId, IfUnroutable, Message,
    MessageBuilder, Outcome, QueueSpec, QueueStatus, Reply, Request, Tags, TransactionId, Value,
};
use waybill_sim::FORMAT;

use crate::scenario::{CHANNEL, Client, Scenario, durable};

pub const TRANSACTION: TransactionId = TransactionId(1);

pub fn persistent() -> Envelope {
    Envelope { persistent: true, ..Envelope::default() }
}

pub fn in_group(name: &str) -> Envelope {
    Envelope { group: Some(GroupId::of(name.as_bytes())), ..persistent() }
}

pub fn durable_with<const N: usize>(name: &str, arguments: [(&str, Value); N]) -> QueueSpec {
    QueueSpec { arguments: arguments.into(), ..durable(name) }
}

pub fn message(queue: &str, color: &str, body: &str, envelope: Envelope) -> Message {
    let mut builder = MessageBuilder::default();
    builder.begin(FORMAT, b"", queue.as_bytes()).head(envelope, color.as_bytes());
    builder.body(body.as_bytes()).finish()
}

impl Scenario {
    /// Publishes in the client's transaction.
    pub fn stage(&mut self, client: Client, queue: &str, body: &str) {
        let (message, transaction) = (message(queue, "", body, persistent()), Some(TRANSACTION));
        self.send(
            client,
            Command::Publish {
                channel: CHANNEL,
                message,
                if_unroutable: IfUnroutable::Discard,
                confirm: Confirm::No,
                transaction,
            },
        );
    }

    pub fn stage_ack(&mut self, client: Client, tag: u64) {
        let (tags, outcome) = (Tags::One(DeliveryTag(tag)), Outcome::Acknowledge);
        self.send(
            client,
            Command::Settle { channel: CHANNEL, tags, outcome, transaction: Some(TRANSACTION) },
        );
    }

    /// On a connection of its own.
    pub fn ask(&mut self, request: Request) -> Option<Result<Reply, String>> {
        let client = self.connect();
        self.request(client, request)
    }

    pub fn consume_as(&mut self, consume: Consume) -> Client {
        let client = self.connect();
        assert_eq!(self.request(client, Request::Consume(consume)), Some(Ok(Reply::Done)));
        client
    }

    pub fn status(&self, queue: &str) -> QueueStatus {
        self.process.host.engine().queue_status(queue).unwrap()
    }
}

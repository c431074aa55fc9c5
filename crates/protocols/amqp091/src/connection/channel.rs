//! What the protocol remembers about a channel. Deliveries and prefetch are the engine's.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::{
    ChannelId, Command, ConsumerId, DeliveryTag, Effects, Limits, Message, Outcome, Request, Tags,
    TransactionId,
};

use super::Progress;
use super::publish::Publish;
use crate::codec::{Method, MethodId};
use crate::exception::{Code, Exception};

/// A client that sends requests faster than they are answered is not read until they are.
const MAX_PENDING_REQUESTS: usize = 256;

pub struct Channel {
    pub id: ChannelId,
    pub publish: Publish,
    /// In confirm mode, how many publishes have been answered.
    pub confirmed: Option<u64>,
    /// In transaction mode, the one that publishes and settlements go into.
    pub transaction: Option<TransactionId>,
    /// The requests that the engine has yet to answer, oldest first.
    pub pending: VecDeque<Pending>,
    pub consumer_tags: FxHashMap<ConsumerId, Arc<[u8]>>,
    /// Forgets a consumer as soon as it is cancelled, while deliveries may still need its tag.
    pub consumers_by_tag: HashMap<Arc<[u8]>, ConsumerId>,
    pub last_consumer: ConsumerId,
    /// Goes into made-up consumer tags. Clients that recover connections key consumers by tag
    /// alone, so a tag must not come again on another channel or connection.
    pub nonce: u64,
    /// What an empty queue name stands for.
    pub last_queue: String,
    /// Whether the latest refusal was a reject or a nack, for the error if it fails.
    pub last_refusal: MethodId,
    pub ending: Option<Ending>,
}

pub struct Pending {
    pub method: MethodId,
    pub answer: Answer,
    pub no_wait: bool,
}

/// How to tell the client of the engine's reply.
pub enum Answer {
    Fixed(Method<'static>),
    Declared { server_named: bool },
    Purged,
    Deleted,
    Consuming(ConsumerId),
    Cancelled { consumer: Option<ConsumerId>, tag: Vec<u8> },
    Get,
    Committed,
    Closed,
}

/// The state of a close handshake, a channel's or the connection's.
#[derive(Default)]
pub struct Ending {
    /// To be sent once the engine is done.
    pub fault: Option<Exception>,
    pub owes_close_ok: bool,
    pub awaits_close_ok: bool,
}

impl Ending {
    pub fn fault(exception: Exception) -> Self {
        Self { fault: Some(exception), ..Self::default() }
    }

    pub fn asked_for() -> Self {
        Self { owes_close_ok: true, ..Self::default() }
    }
}

/// A channel's number is the low 16 bits of its id.
#[inline]
pub fn number_of(id: ChannelId) -> u16 {
    id.0 as u16
}

impl Channel {
    /// `serial` tells this channel from earlier ones with its number.
    pub fn open(number: u16, serial: u64, nonce: u64, effects: &mut Effects) -> Self {
        let mut channel = Self {
            id: ChannelId(serial << 16 | u64::from(number)),
            publish: Publish::default(),
            confirmed: None,
            transaction: None,
            pending: VecDeque::new(),
            consumer_tags: FxHashMap::default(),
            consumers_by_tag: HashMap::new(),
            last_consumer: ConsumerId::default(),
            nonce: nonce.wrapping_add(serial),
            last_queue: String::new(),
            last_refusal: MethodId::default(),
            ending: None,
        };
        let answer = Answer::Fixed(Method::ChannelOpenOk { reserved: Default::default() });
        let pending = Pending { method: MethodId::CHANNEL_OPEN, answer, no_wait: false };
        channel.ask(Request::OpenChannel, pending, effects);
        channel
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    pub fn fail(&mut self, exception: Exception, effects: &mut Effects) {
        self.ending = Some(Ending::fault(exception));
        let pending =
            Pending { method: MethodId::default(), answer: Answer::Closed, no_wait: true };
        self.ask(Request::CloseChannel, pending, effects);
    }

    #[inline]
    pub fn handle_method(
        &mut self,
        method: Method<'_>,
        limits: &Limits,
        effects: &mut Effects,
    ) -> Result<Progress, Exception> {
        if self.publish.is_under_way() {
            let cause = format_args!("expected a message's content, got {}", method.name());
            return Err(Code::UnexpectedFrame.because(cause));
        }
        match method {
            Method::BasicPublish { immediate: true, .. } => {
                // Test suites compare the whole text with RabbitMQ's.
                return Err(Code::NotImplemented.because("immediate=true"));
            }
            Method::BasicPublish { exchange, routing_key, mandatory, .. } => {
                self.publish.begin(exchange, routing_key, mandatory);
            }
            Method::BasicAck { delivery_tag, multiple } => {
                self.settle(delivery_tag, multiple, Outcome::Acknowledge, effects);
            }
            Method::BasicNack { delivery_tag, multiple, requeue } => {
                self.last_refusal = method.id();
                self.settle(delivery_tag, multiple, refusal(requeue), effects);
            }
            Method::BasicReject { delivery_tag, requeue } => {
                self.last_refusal = method.id();
                self.settle(delivery_tag, false, refusal(requeue), effects);
            }
            // Some clients answer a cancel notice or a close that crossed their own.
            Method::BasicCancelOk { .. } | Method::ChannelCloseOk => {}
            _ if self.must_wait() => return Ok(Progress::Stalled),
            _ => {
                let (request, answer, no_wait) = self.translate(method, limits)?;
                self.ask(request, Pending { method: method.id(), answer, no_wait }, effects);
            }
        }
        Ok(Progress::Taken)
    }

    #[inline(always)]
    pub fn submit(&mut self, message: Message, effects: &mut Effects) {
        let (if_unroutable, confirm) = (self.publish.if_unroutable, self.confirmed.is_some());
        let (channel, transaction) = (self.id, self.transaction);
        effects.commands.push(Command::Publish {
            channel,
            message,
            if_unroutable,
            confirm: confirm.into(),
            transaction,
        });
    }

    #[inline]
    fn settle(&mut self, tag: u64, multiple: bool, outcome: Outcome, effects: &mut Effects) {
        let tags = match (tag, multiple) {
            (0, true) => Tags::All,
            (_, true) => Tags::Through(DeliveryTag(tag)),
            (_, false) => Tags::One(DeliveryTag(tag)),
        };
        let (channel, transaction) = (self.id, self.transaction);
        effects.commands.push(Command::Settle { channel, tags, outcome, transaction });
    }

    fn ask(&mut self, request: Request, pending: Pending, effects: &mut Effects) {
        self.pending.push_back(pending);
        effects.commands.push(Command::request(self.id, request));
    }

    /// A request cannot follow a get or a commit, whose answer it might overtake, nor a
    /// declaration of a queue whose name it might need.
    fn must_wait(&self) -> bool {
        let latest = self.pending.back().map(|pending| &pending.answer);
        matches!(
            latest,
            Some(Answer::Get | Answer::Committed | Answer::Declared { server_named: true })
        ) || self.pending.len() >= MAX_PENDING_REQUESTS
    }
}

fn refusal(requeue: bool) -> Outcome {
    if requeue { Outcome::Requeue } else { Outcome::Reject }
}

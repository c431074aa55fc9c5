//! Where a dead message goes: through its queue's dead-letter exchange, or else to the queue `DLQ`.

use waybill_model::trail::Way;
use waybill_model::{
    Death, Envelope, ExchangeKind, History, Message, MessageBuilder, MessageId, QueueSpec, Reason,
    Removal, Time,
};

use crate::arguments::QueueRules;
use crate::enqueue::Sender;
use crate::queue::Queue;
use crate::schedule::Wait;
use crate::{Engine, QueueKey};

pub const FALLBACK_QUEUE: &str = "DLQ";
pub const FALLBACK_EXIT: Exit<'_> = ("", Some(FALLBACK_QUEUE));

/// The exchange that a queue's dead letters go to, and their routing key unless they keep their own.
pub type Exit<'a> = (&'a str, Option<&'a str>);

impl Engine {
    /// Passes a message on, if it is to be. Returns how the caller is to count it out of `source`,
    /// which it must do at once. If it has to wait, nothing is done.
    pub(crate) fn dead_letter(
        &mut self,
        source: QueueKey,
        id: MessageId,
        message: &Message,
        journaled: bool,
        reason: Reason,
    ) -> Result<Removal, Wait> {
        let discarded = match reason {
            Reason::Rejected => Removal::Rejected,
            Reason::Expired => Removal::Expired,
            Reason::Overflow | Reason::DeliveryLimit => Removal::Dropped,
        };
        let queue = &self.queues[source];
        let is_never_dropped = reason.involves_consumer()
            || (reason == Reason::Expired && journaled && message.envelope().is_kept_if_expired);
        if queue.rules.dead_letter_exchange.is_none() && !is_never_dropped {
            return Ok(discarded);
        }
        let mut history = history_with_death(message, queue, reason, self.cx.now);
        history.cause = queue.backlog.causes.get(&id).map(|cause| cause.to_string());
        // What has been cut off could have shown a cycle.
        let may_be_circling =
            history.trim() && history.unattended().count() == history.deaths.len();
        let waits_for_room = queue.rules.dead_letters_wait;
        let letter =
            letter_of(message, &queue.rules, &history, self.due_time(message, queue), self.cx.now);

        if may_be_circling || self.find_route(&letter).is_err() {
            self.route.queues.clear();
        }
        let is_cycle = |name: &str| history.unattended().any(|death| death.queue == name);
        let (mut is_refused, size_bytes) = (false, letter.body().len() as u64);
        self.route.queues.retain(|&key| {
            let queue = &self.queues[key];
            let is_full = queue.refuses(1, size_bytes);
            is_refused |= is_full && !is_cycle(&queue.spec.name);
            !is_full && !is_cycle(&queue.spec.name)
        });
        if is_refused && waits_for_room {
            return Err(Wait::ForRoom);
        }
        if (is_refused || self.route.queues.is_empty()) && !is_cycle(FALLBACK_QUEUE) {
            let fallback = self.fallback_queue();
            if !self.route.queues.contains(&fallback) {
                self.route.queues.push(fallback);
            }
        }
        self.route.note_changed(&self.queues);

        if self.route.queues.is_empty() {
            return Ok(discarded);
        }
        self.may_move(&letter, journaled)?;
        self.enqueue_moved(letter, Sender::passing_on(id, Way::DeadLettered), journaled);
        Ok(Removal::DeadLettered)
    }

    /// A delayed-message exchange delays dead letters too, which is a common way to retry.
    fn due_time(&self, message: &Message, source: &Queue) -> Option<Time> {
        if !self.delays_letters(source) {
            return None;
        }
        Envelope::due_again(&self.cx.formats.read_head(message).ok()?.headers, self.cx.now)
    }

    pub(crate) fn delays_letters(&self, queue: &Queue) -> bool {
        let exchange = queue.rules.dead_letter_exchange.as_ref().map(|name| self.exchange(name));
        matches!(exchange, Some(Ok(key)) if self.exchanges[key].spec.kind == ExchangeKind::Delayed)
    }

    pub(crate) fn fallback_queue(&mut self) -> QueueKey {
        self.queues_by_name.get(FALLBACK_QUEUE.as_bytes()).copied().unwrap_or_else(|| {
            let spec =
                QueueSpec { name: FALLBACK_QUEUE.into(), durable: true, ..QueueSpec::default() };
            let rules = QueueRules::read(&spec).expect("it has no arguments");
            let queue = self.new_queue(spec, rules, None);
            self.add_queue(queue)
        })
    }
}

pub fn exit_of(rules: &QueueRules) -> Option<Exit<'_>> {
    Some((rules.dead_letter_exchange.as_deref()?, rules.dead_letter_key.as_deref()))
}

fn history_with_death(message: &Message, queue: &Queue, reason: Reason, now: Time) -> History {
    let envelope = message.envelope();
    let copy_keys = message.copy_keys().filter(|copy| !copy.blind).map(|copy| copy.key);
    let death = Death {
        queue: queue.spec.name.clone(),
        reason,
        count: 1,
        at: now,
        exchange: message.exchange().to_vec(),
        routing_keys: [message.routing_key()].into_iter().chain(copy_keys).map(Vec::from).collect(),
        time_to_live_millis: envelope.expires.map(|at| at.millis_since(envelope.arrived)),
    };
    let Some(mut history) = message.history() else { return History::new(death) };
    history.add(death);
    history
}

/// It must not expire a second time, nor be taken for a repeat where it has been before.
fn letter_of(
    message: &Message,
    rules: &QueueRules,
    history: &History,
    due: Option<Time>,
    now: Time,
) -> Message {
    let (exchange, new_key) = exit_of(rules).unwrap_or(FALLBACK_EXIT);
    let key = new_key.map_or(message.routing_key(), str::as_bytes);
    let mut builder = MessageBuilder::default();
    builder.begin(message.format(), exchange.as_bytes(), key).history(history);
    for copy in message.copy_keys().filter(|_| new_key.is_none()) {
        builder.copy_key(copy);
    }
    let envelope = Envelope {
        arrived: now,
        expires: None,
        due,
        duplicate_id: None,
        is_kept_if_expired: false,
        ..message.envelope()
    };
    builder.head(envelope, message.head()).body(message.body()).finish()
}

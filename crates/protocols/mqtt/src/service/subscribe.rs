//! Subscriptions, as bindings and consumers.

use std::collections::BTreeMap;

use waybill_model::service::{Caller, Desk};
use waybill_model::{Consume, ConsumerId, Error, QueueSpec, Request, Table, Value};

use super::session::{ENTRY_BYTES, Session};
use super::stored::{self, Key};
use super::{MqttService, SessionId, Timer};
use crate::address::{Source, has_own_consumer, session_queue};
use crate::calls::{CopyFor, Notice, SESSION, Sent, Subscription, Terms};
use crate::codec::{Fault, Reason, RetainHandling};

const REOPEN_MILLIS: u64 = 1000;

/// In case a message that is to be sent again is purged before it can be.
const CATCH_UP_MILLIS: u64 = 30_000;

/// With the connection's copy.
pub fn weight_of(filter: &str) -> usize {
    ENTRY_BYTES + 3 * filter.len()
}

impl MqttService {
    pub(super) fn subscribe(
        &mut self,
        caller: Caller,
        id: SessionId,
        wanted: Vec<(String, Terms, RetainHandling)>,
        desk: &mut dyn Desk,
    ) {
        desk.deliver_pending();
        let (mut results, mut retained) = (Vec::new(), BTreeMap::new());
        for (filter, terms, handling) in wanted {
            let session = &self.sessions[&id];
            let is_new =
                session.subscriptions.get(&filter[..]).is_none_or(|held| held.0 > session.last_fed);
            let result = self.add_subscription(caller, id, filter, terms, desk);
            let wants_retained =
                handling == RetainHandling::Always || (handling == RetainHandling::IfNew && is_new);
            // A shared subscription gets no retained messages (section 4.8.2).
            if let Ok(subscription) = &result
                && let Ok(Source::Topics(filter)) = Source::of(&subscription.filter)
                && wants_retained
            {
                retained.insert(
                    subscription.number,
                    (filter, CopyFor::Retained(subscription.number).into()),
                );
            }
            results.push(result);
        }
        self.sessions[&id].store(desk);
        let queue = session_queue(&self.sessions[&id].client);
        let retained = Vec::from_iter(retained.into_values());
        self.watch_figures(id, desk.now());
        self.send_current_figures(&queue, &retained, desk);
        desk.tell(caller, &Notice::Subscribed(results));
        desk.copy_retained(caller, &queue, retained);
    }

    /// One with the same filter is replaced, and loses no message by it [MQTT-3.8.4-3].
    fn add_subscription(
        &mut self,
        caller: Caller,
        id: SessionId,
        filter: String,
        terms: Terms,
        desk: &mut dyn Desk,
    ) -> Result<Subscription, Fault> {
        let source = Source::of(&filter)?;
        if terms.no_local && matches!(source, Source::Queue(_)) {
            return Err(
                Reason::TopicFilterInvalid.because("a queue cannot be taken from with No Local")
            );
        }
        let session = self.sessions.get_mut(&id).expect("a caller has its session");
        let number = match session.subscriptions.get(&filter[..]) {
            Some(&(number, _)) => number,
            None => {
                let limit = self.limits.mqtt_max_subscriptions;
                if !limit.allows(session.subscriptions.len() as u64 + 1) {
                    return Err(Error::TooMany { what: "subscriptions", limit }.into());
                }
                let number = session.last_subscription.checked_add(1).ok_or_else(|| {
                    Reason::QuotaExceeded.because("the session has subscribed 4 billion times")
                })?;
                desk.reserve(weight_of(&filter))?;
                self.count_subscription(&source, desk);
                let session = self.sessions.get_mut(&id).expect("a caller has its session");
                if let Err(error) = open(caller, session, source, number, desk) {
                    self.uncount_subscription(&filter, desk);
                    return Err(refusal(error));
                }
                session.last_subscription = number;
                number
            }
        };
        let session = self.sessions.get_mut(&id).expect("a caller has its session");
        session.subscriptions.insert(filter[..].into(), (number, terms));
        let subscription = Subscription { number, filter, terms };
        session.put(
            Key::Subscription(id, number),
            || stored::Value::Subscription(subscription.clone()),
            desk,
        );
        Ok(subscription)
    }

    pub(super) fn reopen_subscriptions(
        &mut self,
        caller: Caller,
        id: SessionId,
        desk: &mut dyn Desk,
    ) -> Result<(), Error> {
        let session = self.sessions.get_mut(&id).expect("a caller has its session");
        if session.last_subscription == 0 {
            return Ok(());
        }
        // Its queue has kept its bindings, unless somebody has deleted it.
        let needs_bindings = consume_own_queue(caller, session, desk)?;
        let is_closed = |held: &Subscription| needs_bindings || has_own_consumer(&held.filter);
        session.dormant = session.subscriptions().filter(is_closed).collect();
        // What is sent again comes first, and may have to be read from the disk [MQTT-4.6.0-1].
        let is_own = |sent: &Sent| sent.consumer == SESSION;
        if !session.dormant.is_empty()
            && session.flights.values().any(|it| it.1.as_ref().is_some_and(is_own))
        {
            let at = session.reopen_at.insert(desk.now().plus_millis(CATCH_UP_MILLIS));
            self.timers.set(*at, Timer::Reopen(id));
        } else {
            self.reopen_dormant(id, desk);
        }
        self.watch_figures(id, desk.now());
        Ok(())
    }

    /// Somebody may have a subscription's queue to themselves for a while. That must not keep the
    /// client from the rest of its session.
    pub(super) fn reopen_dormant(&mut self, id: SessionId, desk: &mut dyn Desk) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let Some(caller) = session.caller else { return };
        self.timers.cancel(session.reopen_at.take(), Timer::Reopen(id));
        let mut dormant = std::mem::take(&mut session.dormant);
        dormant.retain(|Subscription { number, filter, .. }| {
            session.subscriptions.get(&filter[..]).is_some_and(|held| held.0 == *number)
                && Source::of(filter)
                    .is_ok_and(|source| open(caller, session, source, *number, desk).is_err())
        });
        if !dormant.is_empty() {
            session.dormant = dormant;
            let at = session.reopen_at.insert(desk.now().plus_millis(REOPEN_MILLIS));
            self.timers.set(*at, Timer::Reopen(id));
        }
    }

    pub(super) fn unsubscribe(
        &mut self,
        caller: Caller,
        id: SessionId,
        filters: &[String],
        desk: &mut dyn Desk,
    ) -> Result<Notice, Error> {
        // What was published before is still wanted.
        desk.deliver_pending();
        let mut session = self.sessions.remove(&id).expect("a caller has its session");
        let mut remove = |filter: &String| {
            let Some((number, _)) = session.subscriptions.remove(&filter[..]) else {
                return Ok(None);
            };
            let request = match Source::of(filter) {
                Ok(Source::Topics(filter)) => {
                    Request::Unbind(filter.binding_to(&session_queue(&session.client)))
                }
                _ => Request::Cancel(ConsumerId(number.into())),
            };
            let undone = desk.request(caller, request);
            self.drop_subscription(&session, filter, number, desk);
            undone.map(|_| Some(number))
        };
        let numbers: Result<Vec<_>, Error> = filters.iter().map(&mut remove).collect();
        self.sessions.insert(id, session);
        self.watch_figures(id, desk.now());
        numbers.map(Notice::Unsubscribed)
    }

    pub(super) fn drop_subscription(
        &mut self,
        session: &Session,
        filter: &str,
        number: u32,
        desk: &mut dyn Desk,
    ) {
        session.delete(Key::Subscription(session.id, number), desk);
        self.uncount_subscription(filter, desk);
    }

    /// A group is in the table from before its queue is made until after that is deleted, so that a
    /// start can delete it if its members were not lasting.
    fn count_subscription(&mut self, source: &Source, desk: &mut dyn Desk) {
        self.figures.subscriptions += 1;
        if let Source::Group { queue, .. } = source {
            *self.groups.entry(queue.clone()).or_insert_with(|| {
                desk.put(Key::Group(queue.clone()).encode(), Vec::new());
                0
            }) += 1;
        }
    }

    fn uncount_subscription(&mut self, filter: &str, desk: &mut dyn Desk) {
        self.figures.subscriptions -= 1;
        desk.release(weight_of(filter));
        if let Ok(Source::Group { queue, .. }) = Source::of(filter) {
            self.groups.entry(queue.clone()).and_modify(|members| *members -= 1);
            self.end_group_if_empty(queue, desk);
        }
    }

    pub(super) fn end_group_if_empty(&mut self, queue: String, desk: &mut dyn Desk) {
        if self.groups.get(&queue).is_none_or(|members| *members == 0) {
            self.groups.remove(&queue);
            desk.delete_queue(&queue);
            desk.delete(Key::Group(queue).encode());
        }
    }
}

/// A missing permission has the same code in every version, which is the one that paho's conformance
/// suite asks for. The Reason String has the cause.
fn refusal(error: Error) -> Fault {
    match error {
        Error::AccessRefused { .. } | Error::TopicRefused { .. } => {
            Reason::UnspecifiedError.because(error)
        }
        error => error.into(),
    }
}

/// Makes the subscription's messages flow to the caller.
fn open(
    caller: Caller,
    session: &mut Session,
    source: Source,
    number: u32,
    desk: &mut dyn Desk,
) -> Result<(), Error> {
    // A lasting session needs its queue for what it adopts, too.
    if session.is_lasting || matches!(source, Source::Topics(_)) {
        consume_own_queue(caller, session, desk)?;
    }
    let durable =
        |name: &str| QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() };
    let (queue, auto_ack_transient) = match source {
        Source::Topics(filter) => {
            let binding = filter.binding_to(&session_queue(&session.client));
            return desk.request(caller, Request::Bind(binding)).map(drop);
        }
        Source::Group { queue, filter } => {
            desk.ensure_queue(caller, durable(&queue))?;
            desk.request(caller, Request::Bind(filter.binding_to(&queue)))?;
            (queue, true)
        }
        Source::Queue(queue) => {
            desk.request(caller, Request::EnsureQueue(durable(&queue)))?;
            (queue, false)
        }
    };
    let consumer = ConsumerId(number.into());
    desk.request(
        caller,
        Request::Consume(Consume {
            consumer,
            tag: session.consumer_tag(),
            queue,
            auto_ack_transient,
            ..Consume::default()
        }),
    )
    .map(drop)
}

/// A session that never subscribes never gets a queue. Returns whether that had to be made.
fn consume_own_queue(
    caller: Caller,
    session: &mut Session,
    desk: &mut dyn Desk,
) -> Result<bool, Error> {
    if session.is_consuming {
        return Ok(false);
    }
    let (queue, durable) = (session_queue(&session.client), session.is_lasting);
    let arguments = if durable {
        Table::from([("x-keep-returned", Value::Bool(true))])
    } else {
        Table::default()
    };
    let is_new = desk.ensure_queue(
        caller,
        QueueSpec {
            name: queue.clone(),
            durable,
            exclusive: !durable,
            auto_delete: false,
            arguments,
        },
    )?;
    let consumer = ConsumerId(SESSION.into());
    let consume = Consume {
        consumer,
        tag: session.consumer_tag(),
        queue,
        auto_ack_transient: true,
        exclusive: true,
        ..Consume::default()
    };
    desk.request(caller, Request::Consume(consume))?;
    session.is_consuming = true;
    Ok(is_new)
}

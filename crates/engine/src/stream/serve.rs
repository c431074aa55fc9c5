//! A stream's consumers. Each gets every record from where it began, and settling one only makes
//! room for the next.

use waybill_model::selector::Subject;
use waybill_model::stream::Place;
use waybill_model::{Delivery, Error, Event, Message};

use super::cursor::{Cursor, Record, Step};
use crate::arguments::ConsumerRules;
use crate::arguments::stream::{Filter, PARTITION, ReadingRules, Start};
use crate::consume::Consumer;
use crate::deliver::TURN;
use crate::queue::Queue;
use crate::unacked::{InFlight, Kept};
use crate::{ConsumerKey, Context, Engine, QueueKey};

const FILTER_HEADER: &str = "x-stream-filter-value";

pub struct Reading {
    /// Each with the offset at which it stops: for a browser, the end when it began.
    cursors: Vec<(Cursor, u64)>,
    /// The one whose turn it is.
    current: usize,
    /// It also reads the partitions that are added later.
    follows_all: bool,
    pub browses: bool,
    filter: Option<Filter>,
    pub is_loading: bool,
}

impl Reading {
    pub fn size_hint_bytes(&self) -> usize {
        let values = self.filter.iter().flat_map(|filter| &filter.values);
        size_of_val(&self.cursors[..])
            + values.map(|value| value.len() + size_of_val(value)).sum::<usize>()
    }

    /// Stays with a partition for as long as that has records.
    fn step(&mut self, queue: &mut Queue, cx: &mut Context) -> Step {
        let partitions = queue.stream_rules().partitions;
        if self.follows_all {
            let added = self.cursors.len() as u32..partitions;
            self.cursors.extend(added.map(|partition| (Cursor::new(partition, 0), u64::MAX)));
        }
        for _ in 0..self.cursors.len() {
            let (cursor, end) = &mut self.cursors[self.current];
            match cursor.step(queue, *end, cx) {
                Step::End => self.pass_turn(),
                step => return step,
            }
        }
        Step::End
    }

    fn pass_turn(&mut self) {
        self.current = (self.current + 1) % self.cursors.len();
    }

    fn partition(&self) -> u32 {
        self.cursors[self.current].0.partition
    }
}

impl Consumer {
    fn wants(&self, message: &Message, cx: &Context) -> bool {
        let filter = self.reading.as_ref().and_then(|reading| reading.filter.as_ref());
        if filter.is_none() && self.selector.is_none() {
            return true;
        }
        let Ok(view) = cx.formats.read_head(message) else { return false };
        let passes = |filter: &Filter| match view.headers.get(FILTER_HEADER) {
            Some(value) => filter.values.iter().any(|wanted| value.as_bytes() == Some(wanted)),
            None => filter.takes_unfiltered,
        };
        let subject = Subject {
            id: None,
            envelope: &message.envelope(),
            view: &view,
            redelivered: false,
            returns: 0,
        };
        filter.is_none_or(passes)
            && self.selector.as_ref().is_none_or(|selector| selector.matches(&subject))
    }
}

impl Engine {
    /// `None` if the queue is no stream.
    pub(crate) fn begin_reading(
        &self,
        key: QueueKey,
        rules: &mut ConsumerRules,
    ) -> Result<Option<Box<Reading>>, Error> {
        let queue = &self.queues[key];
        let Some(stream) = &queue.stream else {
            let refuse = |name| Err(Error::invalid_argument(name, "it needs a stream"));
            return rules.reading.any_name().map_or(Ok(None), refuse);
        };
        if rules.claims_queue {
            return Err(self.not_for_streams("standing by for another consumer", key));
        }
        let ReadingRules { start, partition, filter } = std::mem::take(&mut rules.reading);
        let count = stream.partitions.len() as u32;
        if partition.is_some_and(|number| number >= count) {
            return Err(Error::invalid_argument(
                PARTITION,
                format_args!("the last partition is {}", count - 1),
            ));
        }
        let start = start.unwrap_or(if rules.browses { Start::First } else { Start::Next });
        let cursor_of = |number| {
            let bounds = queue.partition(number).bounds();
            let mut cursor = Cursor::new(number, 0);
            match start {
                Start::First => {}
                Start::Last => cursor.next = bounds.stable.saturating_sub(1),
                Start::Next => cursor.next = bounds.stable,
                Start::Offset(offset) => cursor.next = offset.min(bounds.end),
                Start::Time(millis) => cursor.not_before = Some(millis),
                Start::MillisAgo(age) => {
                    cursor.not_before = Some(self.cx.now.0.saturating_sub(age) as i64)
                }
            }
            (cursor, if rules.browses { bounds.stable } else { u64::MAX })
        };
        Ok(Some(Box::new(Reading {
            cursors: partition.map_or(0..count, |only| only..only + 1).map(cursor_of).collect(),
            current: 0,
            follows_all: partition.is_none() && !rules.browses,
            browses: rules.browses,
            filter,
            is_loading: false,
        })))
    }

    /// Returns whether there may be more to deliver right now.
    pub(super) fn serve_readers(&mut self, key: QueueKey) -> bool {
        let (mut position, mut has_more) = (0, false);
        while self.cx.has_work_left()
            && let Some(consumer) = self.next_consumer(key, position)
        {
            has_more |= self.serve_reader(key, consumer);
            position += 1;
        }
        // Those that have had no turn come first in the next.
        if !self.cx.has_work_left() {
            (0..position).for_each(|_| self.queues[key].rotation.send_back(0));
        }
        has_more && self.cx.has_work_left()
    }

    fn serve_reader(&mut self, key: QueueKey, consumer: ConsumerKey) -> bool {
        for _ in 0..TURN {
            let (queue, reading) = (&mut self.queues[key], &mut self.consumers[consumer].reading);
            let reading = reading.as_deref_mut().expect("it consumes a stream");
            if queue.paused && !reading.browses {
                return false;
            }
            let step = reading.step(queue, &mut self.cx);
            reading.is_loading = matches!(step, Step::Cold(_));
            match step {
                Step::Record(record) => {
                    let place = Place { partition: reading.partition(), offset: record.offset };
                    if !self.consumers[consumer].wants(&record.message, &self.cx) {
                        self.cx.spend_work(1);
                        continue;
                    }
                    self.deliver_record(consumer, record, place);
                    if self.is_stalled(consumer) {
                        break;
                    }
                }
                Step::Cold(entry) => {
                    queue.ask_for(key, reading.partition(), entry, &mut self.loads);
                    return false;
                }
                Step::End if reading.browses => {
                    self.dismiss_consumer(consumer);
                    return false;
                }
                Step::End => return false,
                Step::Unfinished => break,
            }
        }
        self.consumers[consumer].reading.iter_mut().for_each(|reading| reading.pass_turn());
        true
    }

    fn deliver_record(&mut self, key: ConsumerKey, record: Record, place: Place) {
        let (consumer, cx) = (&mut self.consumers[key], &mut self.cx);
        let (queue, channel) =
            (&mut self.queues[consumer.queue], &mut self.channels[consumer.channel]);
        let after = cx.log.index_of(record.id).max(queue.stream().concluded_by);
        // Clients take two deliveries with one id for a repeat.
        let id = if record.is_from_bundle { cx.log.mint_message_id() } else { record.id };
        let message = record.message.with_place(place);
        if consumer.reading.as_ref().is_some_and(|reading| !reading.browses) {
            queue.accounts.delivered += 1;
            cx.traffic.delivered += 1;
        }
        channel.last_tag = channel.last_tag.next();
        if !consumer.acknowledges_at_once(&message) {
            let terms =
                consumer.watch_timeout(consumer.timeout_millis, channel, &mut self.alarms, cx.now);
            let in_flight = InFlight {
                id,
                queue: consumer.queue,
                consumer: Some(key),
                size_bytes: 0,
                priority: 0,
                redelivered: false,
                kept: Kept::Stream,
                terms: terms.boxed(),
            };
            channel.unacked.push(channel.last_tag, in_flight);
            channel.prefetched += 1;
            consumer.prefetched += 1;
        }
        let tag = channel.last_tag;
        let delivery =
            Delivery { tag, id, redelivered: false, returns: 0, returns_matter: false, message };
        self.credit.charge(&mut self.connections[channel.connection].owed, delivery.credit_bytes());
        let (to, consumer) = (&mut channel.address, consumer.id.expect("a stream has no gets"));
        self.outbox.send(to, after, Event::Deliver { channel: to.channel, consumer, delivery });
    }
}

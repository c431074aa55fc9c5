//! The `$SYS` topics. They go straight to the sessions that watch them, and are never stored.

use std::collections::BTreeSet;
use std::ops::Bound;

use waybill_model::service::Desk;
use waybill_model::topic::{self, Filter, Syntax};
use waybill_model::{Envelope, FormatId, Label, Message, MessageBuilder, Time};

use super::session::Session;
use super::{MqttService, SessionId, Timer};
use crate::address::{SYSTEM_LEVEL, session_queue};
use crate::format::Head;

const INTERVAL_MILLIS: u64 = 10_000;

#[derive(Default)]
pub struct Figures {
    pub started: Time,
    pub most_connected: usize,
    pub subscriptions: usize,
    /// The connected sessions that have a filter under `$SYS`.
    pub watchers: BTreeSet<SessionId>,
    is_timer_set: bool,
    last_sent: Vec<Message>,
}

fn system_filters(session: &Session) -> impl Iterator<Item = Filter> {
    let from =
        session.subscriptions.range::<str, _>((Bound::Included(SYSTEM_LEVEL), Bound::Unbounded));
    let filters =
        from.map(|(filter, _)| filter).take_while(|filter| filter.starts_with(SYSTEM_LEVEL));
    filters.map(|filter| Filter::with_slashes(Syntax::Mqtt, filter.as_bytes()))
}

impl MqttService {
    /// Call when a connected session's subscriptions may have changed.
    pub(super) fn watch_figures(&mut self, id: SessionId, now: Time) {
        if system_filters(&self.sessions[&id]).next().is_none() {
            self.figures.watchers.remove(&id);
            return;
        }
        self.figures.watchers.insert(id);
        if !std::mem::replace(&mut self.figures.is_timer_set, true) {
            self.timers.set(now.plus_millis(INTERVAL_MILLIS), Timer::Figures);
        }
    }

    /// As if they were retained.
    pub(super) fn send_current_figures(
        &mut self,
        queue: &str,
        wanted: &[(Filter, Label)],
        desk: &mut dyn Desk,
    ) {
        let mut wanted =
            wanted.iter().filter(|it| it.0.key.starts_with(SYSTEM_LEVEL.as_bytes())).peekable();
        if wanted.peek().is_none() {
            return;
        }
        let figures = self.current_figures(desk);
        for (filter, label) in wanted {
            for figure in figures.iter().filter(|figure| filter.matches(figure.routing_key())) {
                send(queue, figure.with_label(*label), desk);
            }
        }
        // A watcher that has had other values is still due the change.
        if self.figures.watchers.len() == 1 && self.figures.last_sent.is_empty() {
            self.figures.last_sent = figures;
        } else {
            self.figures
                .last_sent
                .retain(|last| figures.iter().any(|figure| is_same(last, figure)));
        }
    }

    pub(super) fn send_changed_figures(&mut self, desk: &mut dyn Desk) {
        let figures = self.current_figures(desk);
        let last_sent = std::mem::take(&mut self.figures.last_sent);
        for session in self.figures.watchers.iter().map(|id| &self.sessions[id]) {
            let (queue, filters) =
                (session_queue(&session.client), Vec::from_iter(system_filters(session)));
            for figure in
                figures.iter().filter(|figure| !last_sent.iter().any(|last| is_same(last, figure)))
            {
                if filters.iter().any(|filter| filter.matches(figure.routing_key())) {
                    send(&queue, figure.clone(), desk);
                }
            }
        }
        self.figures.is_timer_set = !self.figures.watchers.is_empty();
        if self.figures.is_timer_set {
            self.figures.last_sent = figures;
            self.timers.set(desk.now().plus_millis(INTERVAL_MILLIS), Timer::Figures);
        }
    }

    fn current_figures(&self, desk: &dyn Desk) -> Vec<Message> {
        let (connected, total) = (self.by_caller.len(), self.sessions.len());
        let uptime_seconds = desk.now().millis_since(self.figures.started) / 1000;
        let figures = [
            ("version", concat!("Waybill ", env!("CARGO_PKG_VERSION")).to_owned()),
            ("uptime", format!("{uptime_seconds} seconds")),
            ("clients/connected", connected.to_string()),
            ("clients/disconnected", (total - connected).to_string()),
            ("clients/total", total.to_string()),
            ("clients/maximum", self.figures.most_connected.to_string()),
            ("subscriptions/count", self.figures.subscriptions.to_string()),
            ("shared_subscriptions/count", self.groups.len().to_string()),
            ("retained messages/count", desk.retained_count().to_string()),
        ];
        let (mut builder, mut head) = (MessageBuilder::default(), Vec::new());
        Head { retain: true, ..Head::default() }.write(&mut head);
        let envelope = Envelope { arrived: desk.now(), ..Envelope::default() };
        let message = |(name, value): (&str, String)| {
            let key = topic::respelled(format!("{SYSTEM_LEVEL}/broker/{name}").as_bytes());
            builder.begin(FormatId::MQTT, topic::EXCHANGE.as_bytes(), &key);
            builder.head(envelope, &head).body(value.as_bytes()).finish()
        };
        figures.into_iter().map(message).collect()
    }
}

fn is_same(one: &Message, other: &Message) -> bool {
    (one.routing_key(), one.body()) == (other.routing_key(), other.body())
}

/// With no room for it, a figure is left out, as any QoS 0 message may be.
fn send(queue: &str, figure: Message, desk: &mut dyn Desk) {
    let _ = desk.post(None, queue, figure);
}

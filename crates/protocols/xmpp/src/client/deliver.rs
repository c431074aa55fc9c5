//! Deliveries as stanzas. What has come by another protocol, a queue or a topic gets a `<message>`.

use std::time::{Duration, UNIX_EPOCH};

use waybill_model::{
    Command, ConsumerId, ConversionError, Delivery, Effects, Message, Outcome, Tags, Time, topic,
};

use super::{SharedQueue, XmppConnection};
use crate::calls::{CHANNEL, INBOX, OWN, QUEUE_WINDOW, WINDOW};
use crate::stanza::{Kind, Stanza};
use crate::stream::write;
use crate::xml::Element;
use crate::{content, jid, names, ns};

/// A message that has taken longer says when it was sent (XEP-0203).
const PROMPT_MILLIS: u64 = 2000;

impl XmppConnection {
    pub(super) fn handle_delivery(
        &mut self,
        consumer: ConsumerId,
        delivery: &Delivery,
        now: Time,
        effects: &mut Effects,
    ) {
        if !self.stream.is_serving() {
            // Nothing can be acknowledged any more, so only what would not come again is sent.
            let answer =
                Stanza::of(&delivery.message).filter(|it| consumer == OWN && it.is_answer());
            if let Some(answer) = answer.filter(|_| self.stream.is_saying_goodbye()) {
                write(&self.stream.stanza_xml(&answer), effects);
            }
            return;
        }
        if self.is_forbidden(consumer, &delivery.message) {
            let (tags, outcome) = (Tags::One(delivery.tag), Outcome::Discard);
            return effects.commands.push(Command::Settle {
                channel: CHANNEL,
                tags,
                outcome,
                transaction: None,
            });
        }
        match self.render(consumer, delivery, now) {
            Ok(xml) => {
                self.outflow.send(&xml, consumer, delivery, effects);
                let most = 5 * WINDOW as usize + self.queues.len() * QUEUE_WINDOW as usize;
                self.outflow.check_flights(most).unwrap_or_else(|error| self.fail(&error, effects));
            }
            Err(error) => {
                let (tags, cause) = (Tags::One(delivery.tag), error.to_string());
                effects.commands.push(Command::Denounce { channel: CHANNEL, tags, cause });
            }
        }
    }

    fn is_forbidden(&self, consumer: ConsumerId, message: &Message) -> bool {
        !self.forbidden_nodes.is_empty()
            && matches!(consumer, OWN | INBOX)
            && message.exchange() == topic::EXCHANGE.as_bytes()
            && self.forbidden_nodes.contains(&names::node_of(message.routing_key()))
    }

    fn render(
        &self,
        consumer: ConsumerId,
        delivery: &Delivery,
        now: Time,
    ) -> Result<String, ConversionError> {
        let (message, domain) = (&delivery.message, &self.stream.site.domain[..]);
        let (own, arrived) = (Stanza::of(message), message.arrived());
        let is_late = now.millis_since(arrived) >= PROMPT_MILLIS;
        let stamped = |content: String, is_late: bool| match is_late {
            true => content + &delay(arrived, domain),
            false => content,
        };
        let id = &delivery.id.to_string();
        let to = if consumer == INBOX { jid::bare(&self.jid) } else { &self.jid };
        let outer = Stanza { sort: "chat", from: domain, to, id, ..Stanza::default() };

        let (outer, content) = if let Some(SharedQueue { address: from, .. }) =
            self.queues.get(&consumer)
        {
            let sent = own.filter(|stanza| stanza.kind == Kind::Message && !stanza.is_answer());
            let (sort, attributes) = sent.map_or(("chat", ""), |it| (it.sort, it.attributes));
            let content = content::carrying(message, delivery.redelivered, self.formats, domain)?;
            (Stanza { from, sort, attributes, ..outer }, stamped(content, is_late))
        } else if message.exchange() == topic::EXCHANGE.as_bytes() {
            let items =
                Element::new("items").attribute("node", &names::node_of(message.routing_key()));
            let items = items.child(content::item(message, false, self.formats, domain)?);
            let event = Element::within(ns::PUBSUB_EVENT, "event").child(items).finish();
            // A label marks a node's last item, for a new subscriber.
            let content = &stamped(event, is_late || message.label().is_some());
            let from = &[names::PUBSUB, domain].concat();
            return Ok(self.stream.stanza_xml(&Stanza { sort: "", from, content, ..outer }));
        } else if let Some(stanza) = own.filter(|stanza| stanza.kind != Kind::Item) {
            if !stanza.is_kept || !(is_late || consumer == INBOX) {
                return Ok(self.stream.stanza_xml(&stanza));
            }
            (stanza, stamped(stanza.content.into(), true))
        } else {
            (outer, stamped(content::carrying(message, false, self.formats, domain)?, is_late))
        };
        Ok(self.stream.stanza_xml(&Stanza { content: &content, ..outer }))
    }
}

fn delay(arrived: Time, domain: &str) -> String {
    let stamp = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(arrived.0));
    Element::within(ns::DELAY, "delay")
        .attribute("from", domain)
        .attribute("stamp", &stamp.to_string())
        .finish()
}

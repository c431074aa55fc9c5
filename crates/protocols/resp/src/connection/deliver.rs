//! A message's way out. It is in the queue once, and is written for each subscription that matches.
//!
//! Its credit covers one copy. So further ones are written only as the client reads, and later
//! deliveries wait behind them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Buf;
use waybill_model::{CopyKey, Delivery, Effects, FormatId, Message, Output};

use super::subscriptions::Subscriptions;
use super::{MAX_OUTPUT_BYTES_PER_TURN, Phase, RespConnection};
use crate::codec::{Version, Writer};
use crate::format;

#[derive(Default)]
pub struct Withheld {
    deliveries: VecDeque<Delivery>,
    credit_bytes: usize,
    /// What is left to write of the first delivery, if it has begun.
    matches: VecDeque<Match>,
}

/// A subscription that gets a message.
struct Match {
    kind: &'static str,
    pattern: Option<Arc<[u8]>>,
    /// Which of the message's [`keys`] is shown.
    key_index: usize,
}

/// Writes one message, as often as it is asked to.
struct Copies<'a> {
    message: &'a Message,
    payload: &'a [u8],
    version: Version,
    output: &'a mut Output,
}

impl Withheld {
    pub fn credit_bytes(&self) -> usize {
        self.credit_bytes
    }
}

impl RespConnection {
    #[inline]
    pub(super) fn handle_delivery(&mut self, delivery: Delivery, effects: &mut Effects) {
        if !self.withheld.deliveries.is_empty() || !self.deliver(&delivery.message, effects) {
            self.withheld.credit_bytes += delivery.credit_bytes();
            self.withheld.deliveries.push_back(delivery);
        }
    }

    pub(super) fn resume_deliveries(&mut self, effects: &mut Effects) {
        while has_room(&effects.output) {
            let Some(delivery) = self.withheld.deliveries.pop_front() else {
                // An idle connection keeps no buffer.
                self.withheld = Withheld::default();
                return;
            };
            if self.deliver(&delivery.message, effects) {
                self.withheld.credit_bytes -= delivery.credit_bytes();
            } else {
                self.withheld.deliveries.push_front(delivery);
            }
        }
    }

    /// Returns false if some of its copies have to wait.
    #[inline]
    fn deliver(&mut self, message: &Message, effects: &mut Effects) -> bool {
        if !matches!(self.phase, Phase::Serving) {
            return true;
        }
        if format::is_fence(message) {
            self.handle_changed(message.body(), effects);
            return true;
        }
        let view;
        let payload = if message.format() == FormatId::REDIS {
            message.body()
        } else {
            view = match self.formats.read(message) {
                Ok(view) => view,
                Err(error) => {
                    self.fail(error.to_string(), effects);
                    return true;
                }
            };
            view.payload.as_bytes()
        };
        let (version, output) = (self.profile.version, &mut effects.output);
        let (mut copies, waiting) =
            (Copies { message, payload, version, output }, &mut self.withheld.matches);
        if waiting.is_empty() {
            copies.begin(&self.subscriptions, waiting);
        } else {
            copies.resume(waiting);
        }
        waiting.is_empty()
    }
}

impl Copies<'_> {
    #[inline]
    fn begin(&mut self, subscriptions: &Subscriptions, waiting: &mut VecDeque<Match>) {
        let mut is_first = true;
        find_matches(self.message, subscriptions, |found, key| {
            if std::mem::take(&mut is_first) || has_room(self.output) {
                self.write(&found, key);
            } else {
                waiting.push_back(found);
            }
        });
    }

    fn resume(&mut self, waiting: &mut VecDeque<Match>) {
        let keys: Vec<_> = keys(self.message).collect();
        while let Some(found) = waiting.pop_front_if(|_| has_room(self.output)) {
            self.write(&found, keys[found.key_index].key);
        }
    }

    #[inline]
    fn write(&mut self, Match { kind, pattern, .. }: &Match, key: &[u8]) {
        let mut frame = Writer::new(self.output.buffer(), self.version);
        match pattern {
            None => frame.push(3).bulk(kind).channel(key),
            Some(pattern) => frame.push(4).bulk(kind).channel(pattern).channel(key),
        };
        if self.payload.len() >= Output::SHARE_FROM_BYTES
            && std::ptr::eq(self.payload, self.message.body())
        {
            frame.bulk_length(self.payload.len());
            self.output.share(self.message.shared_body());
            Writer::new(self.output.buffer(), self.version).end_line();
        } else {
            frame.bulk(self.payload);
        }
    }
}

/// A subscription gets the message once, under the first of its keys that matches.
#[inline]
fn find_matches(
    message: &Message,
    subscriptions: &Subscriptions,
    mut found: impl FnMut(Match, &[u8]),
) {
    let (is_plain, is_sharded) = match message.format() {
        FormatId::REDIS => (!format::is_sharded(message), format::is_sharded(message)),
        _ => (true, true),
    };
    // Most messages have one key, and then nothing needs remembering.
    let has_several_keys = message.copy_keys().next().is_some();
    let (mut keys_seen, mut patterns_seen) = (BTreeSet::new(), BTreeSet::new());
    for (key_index, CopyKey { key, blind }) in keys(message).enumerate() {
        if has_several_keys && !keys_seen.insert(key) {
            continue;
        }
        if is_plain && subscriptions.channels.contains(key) {
            found(Match { kind: "message", pattern: None, key_index }, key);
        }
        if let Some(patterns) = subscriptions.patterns.as_ref().filter(|_| is_plain) {
            let (key_index, shown) =
                if blind { (0, message.routing_key()) } else { (key_index, key) };
            patterns.find(key, |pattern| {
                if !has_several_keys || patterns_seen.insert(pattern.clone()) {
                    let pattern = Some(pattern.clone());
                    found(Match { kind: "pmessage", pattern, key_index }, shown);
                }
            });
        }
        if is_sharded && subscriptions.shards.contains(key) {
            found(Match { kind: "smessage", pattern: None, key_index }, key);
        }
    }
}

#[inline]
fn keys(message: &Message) -> impl Iterator<Item = CopyKey<'_>> {
    std::iter::once(CopyKey { key: message.routing_key(), blind: false }).chain(message.copy_keys())
}

#[inline]
fn has_room(output: &Output) -> bool {
    output.remaining() <= MAX_OUTPUT_BYTES_PER_TURN
}

//! A message's way out. It is in the queue once, and is written for each subscription that matches.

use std::collections::BTreeSet;

use bytes::Buf;
use waybill_model::{CopyKey, Effects, FormatId, Message, Output};

use super::subscriptions::Subscriptions;
use super::{Phase, RespConnection};
use crate::codec::{Version, Writer};
use crate::format;

/// From this size a payload is sent from where it is. Below it, a copy costs less.
const SHARE_FROM_BYTES: usize = 16 << 10;

/// What a client may have unread of repeated messages, as a share of the memory budget.
const REPEAT_SHARE: u64 = 4;

/// Writes one message, as often as it is asked to.
struct Copies<'a> {
    message: &'a Message,
    payload: &'a [u8],
    version: Version,
    output: &'a mut Output,
    is_first: bool,
    repeated_bytes: usize,
    max_repeated_bytes: usize,
}

impl RespConnection {
    #[inline]
    pub(super) fn handle_delivery(&mut self, message: &Message, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Serving) {
            return;
        }
        if format::is_fence(message) {
            return self.handle_changed(message.body(), effects);
        }
        let view;
        let payload = if message.format() == FormatId::REDIS {
            message.body()
        } else {
            view = match self.formats.read(message) {
                Ok(view) => view,
                Err(error) => return self.fail(error.to_string(), effects),
            };
            view.payload.as_bytes()
        };
        let budget = self.limits.memory_budget_bytes;
        let mut copies = Copies {
            message,
            payload,
            version: self.profile.version,
            repeated_bytes: self.repeated_bytes.min(effects.output.remaining()),
            max_repeated_bytes: (budget.value / REPEAT_SHARE) as usize,
            output: &mut effects.output,
            is_first: true,
        };
        copies.write_for(&self.subscriptions);
        self.repeated_bytes = copies.repeated_bytes;
        if copies.is_excessive() {
            let cause = format!(
                "so many patterns match the same messages that the unread copies pass \
                 1/{REPEAT_SHARE} of the memory budget: {budget}"
            );
            self.fail(cause, effects);
        }
    }
}

impl Copies<'_> {
    /// A subscription gets the message once, under the first of its keys that matches.
    #[inline]
    fn write_for(&mut self, subscriptions: &Subscriptions) {
        let message = self.message;
        let (is_plain, is_sharded) = match message.format() {
            FormatId::REDIS => (!format::is_sharded(message), format::is_sharded(message)),
            _ => (true, true),
        };
        let own_key = CopyKey { key: message.routing_key(), blind: false };
        // Most messages have one key, and then nothing needs remembering.
        let has_several_keys = message.copy_keys().next().is_some();
        let (mut keys_seen, mut patterns_seen) = (BTreeSet::new(), BTreeSet::new());
        for CopyKey { key, blind } in std::iter::once(own_key).chain(message.copy_keys()) {
            if has_several_keys && !keys_seen.insert(key) {
                continue;
            }
            if is_plain && subscriptions.channels.contains(key) {
                self.write("message", &[key]);
            }
            if let Some(patterns) = subscriptions.patterns.as_ref().filter(|_| is_plain) {
                let shown = if blind { own_key.key } else { key };
                patterns.find(key, |pattern| {
                    if !has_several_keys || patterns_seen.insert(pattern.clone()) {
                        self.write("pmessage", &[pattern, shown]);
                    }
                });
            }
            if is_sharded && subscriptions.shards.contains(key) {
                self.write("smessage", &[key]);
            }
        }
    }

    #[inline]
    fn write(&mut self, kind: &str, keys: &[&[u8]]) {
        if self.is_excessive() {
            return;
        }
        let before = self.output.remaining();
        let mut frame = Writer::new(self.output.buffer(), self.version);
        frame.push(keys.len() + 2).bulk(kind);
        keys.iter().for_each(|key| _ = frame.channel(key));

        let mut shared_bytes = 0;
        if self.payload.len() >= SHARE_FROM_BYTES && std::ptr::eq(self.payload, self.message.body())
        {
            shared_bytes = self.payload.len();
            frame.bulk_length(shared_bytes);
            self.output.share(self.message.shared_body());
            Writer::new(self.output.buffer(), self.version).end_line();
        } else {
            frame.bulk(self.payload);
        }
        if !std::mem::take(&mut self.is_first) {
            self.repeated_bytes += self.output.remaining() - before - shared_bytes;
        }
    }

    #[inline]
    fn is_excessive(&self) -> bool {
        self.repeated_bytes > self.max_repeated_bytes
    }
}

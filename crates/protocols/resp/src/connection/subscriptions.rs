//! What the client listens to. It changes when the service's answer comes, in line with messages.

use std::collections::BTreeSet;

use bytes::Buf;
use waybill_model::topic::respelled;
use waybill_model::{Effects, service};

use super::{Awaited, MAX_OUTPUT_BYTES_PER_TURN, Phase, RespConnection};
use crate::calls::{Call, Changed, Kind, slice};
use crate::codec::Arguments;
use crate::commands::Verb;
use crate::error::CommandError;
use crate::format::MAX_CHANNEL_BYTES;
use crate::patterns::Patterns;

/// All are spelled with dots.
#[derive(Default)]
pub struct Subscriptions {
    pub channels: BTreeSet<Box<[u8]>>,
    pub shards: BTreeSet<Box<[u8]>>,
    /// Never empty.
    pub patterns: Option<Box<Patterns>>,
}

/// A command that is under way.
pub struct Change {
    verb: Verb,
    kind: Kind,
    /// The command's words and the next one's index, or `None` to leave everything.
    named: Option<(Arguments, usize)>,
    /// The keys that the service has been given.
    slice: Vec<Vec<u8>>,
}

impl RespConnection {
    pub(super) fn change(
        &mut self,
        verb: Verb,
        kind: Kind,
        words: &mut Arguments,
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        if let Some(name) = words.starting_at(1).find(|name| name.len() > MAX_CHANNEL_BYTES) {
            return Err(CommandError::ChannelTooLong(name.len()));
        }
        let named = (words.len() > 1).then(|| (std::mem::take(words), 1));
        if !self.ask_for_slice(Change { verb, kind, named, slice: Vec::new() }, effects) {
            // There is nothing to leave, and the client waits for a reply all the same.
            let count = self.subscriptions.count_with(kind);
            self.reply(effects).push(3).bulk(verb.spec().name).null().integer(count);
        }
        Ok(())
    }

    /// Returns false once none is left.
    pub(super) fn leave_some_for_reset(&mut self, effects: &mut Effects) -> bool {
        Kind::ALL.into_iter().any(|kind| {
            let change = Change { verb: Verb::Reset, kind, named: None, slice: Vec::new() };
            self.ask_for_slice(change, effects)
        })
    }

    /// Returns false if the change has no more keys.
    fn ask_for_slice(&mut self, mut change: Change, effects: &mut Effects) -> bool {
        change.slice = match &mut change.named {
            Some((words, next)) => {
                let keys: Vec<_> = slice(words.starting_at(*next)).map(respelled).collect();
                *next += keys.len();
                keys
            }
            None => self.subscriptions.first_slice(change.kind),
        };
        if change.slice.is_empty() {
            return false;
        }
        let (kind, keys) = (change.kind, change.slice.clone());
        match change.verb.subscribes() {
            true => self.tell(&Call::Subscribe { kind, keys }, effects),
            false => self.tell(&Call::Unsubscribe { kind, keys }, effects),
        }
        self.awaited = Awaited::Change(change.into());
        true
    }

    pub(super) fn handle_changed(&mut self, answer: &[u8], effects: &mut Effects) {
        let awaited = std::mem::replace(&mut self.awaited, Awaited::Nothing);
        let (Awaited::Change(change), Some(Changed { done, refusal })) =
            (awaited, service::decode(answer))
        else {
            return self.fail("internal error: an unexpected answer".into(), effects);
        };
        let Change { verb, kind, .. } = *change;
        for key in change.slice.iter().take(done) {
            self.subscriptions.set(kind, key, verb.subscribes());
            if verb != Verb::Reset {
                let count = self.subscriptions.count_with(kind);
                self.reply(effects).push(3).bulk(verb.spec().name).channel(key).integer(count);
            }
        }
        match refusal {
            Some(refusal) => self.reply(effects).error(refusal),
            None if !matches!(self.phase, Phase::Serving) => {}
            None if verb == Verb::Reset => self.reset(effects),
            None if effects.output.remaining() > MAX_OUTPUT_BYTES_PER_TURN => {
                self.awaited = Awaited::Turn(change);
            }
            None => _ = self.ask_for_slice(*change, effects),
        }
    }

    pub(super) fn resume_change(&mut self, effects: &mut Effects) {
        match std::mem::replace(&mut self.awaited, Awaited::Nothing) {
            Awaited::Turn(change) => _ = self.ask_for_slice(*change, effects),
            other => self.awaited = other,
        }
    }
}

impl Change {
    pub fn held_bytes(&self) -> usize {
        self.named.as_ref().map_or(0, |(words, _)| words.size_bytes())
    }
}

impl Subscriptions {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.channels.is_empty() && self.shards.is_empty() && self.patterns.is_none()
    }

    /// Redis counts channels and patterns together, and shard channels apart.
    fn count_with(&self, kind: Kind) -> u64 {
        let patterns = self.patterns.as_ref().map_or(0, |patterns| patterns.len());
        let count =
            if kind == Kind::Shard { self.shards.len() } else { self.channels.len() + patterns };
        count as u64
    }

    fn first_slice(&self, kind: Kind) -> Vec<Vec<u8>> {
        fn copied<'a>(keys: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
            slice(keys).map(<[u8]>::to_vec).collect()
        }
        match kind {
            Kind::Channel => copied(self.channels.iter().map(Box::as_ref)),
            Kind::Shard => copied(self.shards.iter().map(Box::as_ref)),
            Kind::Pattern => copied(self.patterns.iter().flat_map(|patterns| patterns.iter())),
        }
    }

    fn set(&mut self, kind: Kind, key: &[u8], is_wanted: bool) {
        match (kind, is_wanted) {
            (Kind::Channel, true) => _ = self.channels.insert(key.into()),
            (Kind::Channel, false) => _ = self.channels.remove(key),
            (Kind::Shard, true) => _ = self.shards.insert(key.into()),
            (Kind::Shard, false) => _ = self.shards.remove(key),
            (Kind::Pattern, _) => {
                let patterns = self.patterns.get_or_insert_default();
                if !is_wanted {
                    patterns.remove(key);
                } else if patterns.count_of(key) == 0 {
                    patterns.add(key);
                }
                self.patterns.take_if(|patterns| patterns.len() == 0);
            }
        }
    }
}

//! `MULTI`, `EXEC` and `DISCARD`: publishes in one of the engine's transactions.
//!
//! Each has a channel of its own, because a failure closes the channel. The engine holds the
//! messages. Only their destinations stay here, since `EXEC` has to count each one's receivers.

use std::collections::{BTreeMap, VecDeque};

use waybill_model::{
    ChannelId, Command, Confirm, Effects, Error, IfUnroutable, Limits, Message, Request,
    TransactionId, service,
};

use super::{Awaited, Phase, RespConnection};
use crate::calls::{Call, Destination, slice};
use crate::error::CommandError;
use crate::format;

const ID: TransactionId = TransactionId(0);

/// What a destination takes in its map, besides its key.
const DESTINATION_BYTES: usize = 96;

#[derive(Default)]
pub struct Transaction {
    channel: ChannelId,
    /// Each is numbered as it first appears.
    destinations: BTreeMap<Destination, usize>,
    /// For each message, its destination's number.
    messages: Vec<usize>,
    held_bytes: usize,
    /// The requests that the engine has yet to answer.
    unanswered: u8,
    /// After `EXEC`, the destinations that the service has yet to be asked about, by number.
    uncounted: VecDeque<Destination>,
    /// By the destination's number.
    receivers: Vec<u64>,
    is_counted: bool,
    failure: Option<CommandError>,
}

impl Transaction {
    pub fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// A command was refused, so the rest must not take effect without it.
    pub fn spoil(&mut self) {
        self.failure.get_or_insert(CommandError::Spoiled);
    }

    pub fn add(
        &mut self,
        message: Message,
        limits: &Limits,
        effects: &mut Effects,
    ) -> Result<(), CommandError> {
        if self.failure.is_some() {
            return Ok(());
        }
        let limit = limits.max_transaction_bytes;
        if !limit.allows(self.held_bytes as u64) {
            return Err(Error::TooMany { what: "bytes in one transaction", limit }.into());
        }
        let (key, next) = (message.routing_key().to_vec(), self.destinations.len());
        let destination = Destination { key, is_sharded: format::is_sharded(&message) };
        let number = self.destinations.entry(destination).or_insert_with_key(|new| {
            self.held_bytes += DESTINATION_BYTES + new.key.len();
            next
        });
        self.messages.push(*number);
        self.held_bytes += size_of::<usize>();
        effects.commands.push(Command::Publish {
            channel: self.channel,
            message,
            if_unroutable: IfUnroutable::Discard,
            confirm: Confirm::No,
            transaction: Some(ID),
        });
        Ok(())
    }

    fn request(&mut self, request: Request, effects: &mut Effects) {
        self.unanswered += 1;
        effects.commands.push(Command::request(self.channel, request));
    }

    fn is_decided(&self) -> bool {
        self.is_counted && (self.unanswered == 0 || self.failure.is_some())
    }
}

impl RespConnection {
    pub(super) fn multi(&mut self, effects: &mut Effects) -> Result<(), CommandError> {
        if self.transaction.is_some() {
            return Err(CommandError::other("MULTI calls can not be nested"));
        }
        self.last_channel = self.last_channel.next();
        let transaction = Transaction { channel: self.last_channel, ..Transaction::default() };
        self.transaction.insert(transaction.into()).request(Request::OpenChannel, effects);
        self.reply(effects).ok();
        Ok(())
    }

    pub(super) fn discard(&mut self, effects: &mut Effects) -> Result<(), CommandError> {
        self.end_transaction(effects)
            .ok_or_else(|| CommandError::other("DISCARD without MULTI"))?;
        self.reply(effects).ok();
        Ok(())
    }

    pub(super) fn exec(&mut self, effects: &mut Effects) -> Result<(), CommandError> {
        let mut transaction =
            self.transaction.take().ok_or_else(|| CommandError::other("EXEC without MULTI"))?;
        if let Some(failure) = transaction.failure.take() {
            transaction.request(Request::CloseChannel, effects);
            return Err(failure);
        }
        let mut destinations = Vec::from_iter(std::mem::take(&mut transaction.destinations));
        destinations.sort_unstable_by_key(|(_, number)| *number);
        transaction.uncounted =
            destinations.into_iter().map(|(destination, _)| destination).collect();
        (self.transaction, self.awaited) = (Some(transaction), Awaited::Commit);
        self.count_slice(effects);
        Ok(())
    }

    /// The commit follows the last slice, so no receiver can have seen its message and left uncounted.
    fn count_slice(&mut self, effects: &mut Effects) {
        let Some(mut transaction) = self.transaction.take() else { return };
        let count = slice(transaction.uncounted.iter().map(|to| &to.key[..])).count();
        self.tell(&Call::CountReceivers(transaction.uncounted.drain(..count).collect()), effects);
        if transaction.uncounted.is_empty() {
            transaction.request(Request::Commit(ID), effects);
        }
        self.transaction = Some(transaction);
    }

    pub(super) fn handle_receivers(&mut self, answer: &[u8], effects: &mut Effects) {
        let receivers = service::decode::<Vec<u64>>(answer);
        let (Some(transaction), Some(receivers)) = (&mut self.transaction, receivers) else {
            return self.fail("internal error: an unexpected answer".into(), effects);
        };
        transaction.receivers.extend(receivers);
        if transaction.uncounted.is_empty() {
            transaction.is_counted = true;
            self.answer_exec(effects);
        } else if matches!(self.phase, Phase::Serving) {
            self.count_slice(effects);
        }
    }

    /// A late answer on an earlier transaction's channel means nothing.
    pub(super) fn handle_transaction_answer(
        &mut self,
        channel: ChannelId,
        answer: Result<(), Error>,
        effects: &mut Effects,
    ) {
        let Some(transaction) = self.transaction.as_mut().filter(|open| open.channel == channel)
        else {
            return;
        };
        match answer {
            Ok(()) => transaction.unanswered -= 1,
            Err(error) => transaction.failure = Some(CommandError::RolledBack(error)),
        }
        self.answer_exec(effects);
    }

    fn answer_exec(&mut self, effects: &mut Effects) {
        if !self.transaction.as_ref().is_some_and(|transaction| transaction.is_decided()) {
            return;
        }
        let Some(transaction) = self.end_transaction(effects) else { return };
        self.awaited = Awaited::Nothing;
        let mut reply = self.reply(effects);
        if let Some(failure) = transaction.failure {
            return reply.error(failure);
        }
        let receivers = transaction.receivers;
        reply.array(transaction.messages.len());
        transaction.messages.iter().for_each(|&number| _ = reply.integer(receivers[number]));
    }

    /// Closing its channel rolls back whatever has not been committed.
    pub(super) fn end_transaction(&mut self, effects: &mut Effects) -> Option<Box<Transaction>> {
        let mut transaction = self.transaction.take()?;
        if matches!(self.phase, Phase::Serving) {
            transaction.request(Request::CloseChannel, effects);
        }
        Some(transaction)
    }
}

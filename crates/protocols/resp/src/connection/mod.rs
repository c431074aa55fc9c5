//! One Redis client: commands in, replies and messages out.
//!
//! Replies keep their order without a queue of them. Publishes follow one another to the engine,
//! whose answers come in order. Any other command waits for those, and the next waits for it.

mod catalog;
mod client;
mod deliver;
mod dispatch;
mod login;
mod subscriptions;
mod transaction;

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Buf;
use waybill_model::service::{self, ServiceId};
use waybill_model::{
    Action, ChannelId, Command, Connection, Effects, Event, Formats, Interruption, Introduction,
    Limits, Message, Output, Refusal, Setup, Time,
};

use self::deliver::Withheld;
use self::login::{Identity, Purpose};
use self::subscriptions::{Change, Subscriptions};
use self::transaction::Transaction;
use crate::calls::{Call, Profile, client_id};
use crate::codec::{Bounds, Reader, Request, Writer};
use crate::error::CommandError;

/// For everything but transactions.
const MAIN: ChannelId = ChannelId(0);

/// Enough to cover a sync at full speed.
const MAX_UNANSWERED_PUBLISHES: u32 = 16_384;

/// A few bytes can ask for much output. After this much, the rest waits for a write.
const MAX_OUTPUT_BYTES_PER_TURN: usize = 256 << 10;

/// The same, for a connection that no user's limit counts yet.
const MAX_OUTPUT_BYTES_OUTSIDE: usize = 4 << 10;

/// The driver lets only the connections of a virtual host wait for memory.
const MAX_HELD_BYTES_OUTSIDE: usize = 8 << 10;

pub struct RespConnection {
    id: u64,
    peer: SocketAddr,
    local: SocketAddr,
    limits: Arc<Limits>,
    formats: Formats,
    phase: Phase,
    identity: Identity,
    profile: Profile,
    reader: Reader,
    /// It has sent a command that exists.
    speaks_redis: bool,
    awaited: Awaited,
    /// A command whose turn comes when nothing is awaited.
    held: Option<Box<Request>>,
    is_turn_spent: bool,
    subscriptions: Subscriptions,
    withheld: Withheld,
    transaction: Option<Box<Transaction>>,
    last_channel: ChannelId,
}

enum Phase {
    Serving,
    /// The engine is sending the answers that it owes. These bytes follow them.
    Closing {
        farewell: Vec<u8>,
    },
    Closed,
}

enum Awaited {
    Nothing,
    Publishes(u32),
    Reply,
    Change(Box<Change>),
    /// The change goes on when the client has read enough of its replies.
    Turn(Box<Change>),
    Commit,
    Login(Purpose),
    Open,
    /// The service is closing the connection.
    Dismissal,
}

impl RespConnection {
    pub fn new(Setup { id, peer, local, limits, formats, .. }: Setup) -> Self {
        Self {
            id: client_id(id),
            peer,
            local,
            limits,
            formats,
            phase: Phase::Serving,
            identity: Identity::default(),
            profile: Profile::default(),
            reader: Reader::default(),
            speaks_redis: false,
            awaited: Awaited::Nothing,
            held: None,
            is_turn_spent: false,
            subscriptions: Subscriptions::default(),
            withheld: Withheld::default(),
            transaction: None,
            last_channel: MAIN,
        }
    }

    /// Returns false if the input ends before the command does.
    #[inline]
    fn take_command(&mut self, input: &mut &[u8], now: Time, effects: &mut Effects) -> bool {
        let bounds = Bounds { limits: &self.limits, is_logged_in: self.identity.is_logged_in() };
        match self.reader.read(input, bounds, now) {
            Ok(Some(request)) => self.offer(request, effects),
            Ok(None) => {
                if self.identity.can_open() && self.reader.held_bytes() > MAX_HELD_BYTES_OUTSIDE {
                    self.open(effects);
                }
                return false;
            }
            Err(error) => self.fail(format!("Protocol error: {error}"), effects),
        }
        true
    }

    #[inline]
    fn can_take_command(&self) -> bool {
        match self.awaited {
            Awaited::Nothing => true,
            Awaited::Publishes(count) => count < MAX_UNANSWERED_PUBLISHES && self.held.is_none(),
            _ => false,
        }
    }

    fn run_held(&mut self, effects: &mut Effects) {
        if matches!(self.awaited, Awaited::Nothing)
            && let Some(request) = self.held.take()
        {
            self.offer(*request, effects);
        }
    }

    #[inline]
    fn handle_notice(&mut self, body: &[u8], effects: &mut Effects) {
        match self.awaited {
            _ if body.is_empty() => self.awaited = Awaited::Dismissal,
            Awaited::Dismissal => self.fail(String::from_utf8_lossy(body).into_owned(), effects),
            Awaited::Publishes(count @ 2..) => {
                effects.output.buffer().extend_from_slice(body);
                self.awaited = Awaited::Publishes(count - 1);
            }
            Awaited::Publishes(_) | Awaited::Reply => {
                effects.output.buffer().extend_from_slice(body);
                self.awaited = Awaited::Nothing;
            }
            Awaited::Change(_) => self.handle_changed(body, effects),
            Awaited::Commit => self.handle_receivers(body, effects),
            Awaited::Nothing | Awaited::Turn(_) | Awaited::Login(_) | Awaited::Open => {}
        }
    }

    #[inline]
    fn reply<'a>(&self, effects: &'a mut Effects) -> Writer<'a> {
        Writer::new(effects.output.buffer(), self.profile.version)
    }

    /// Before the connection has joined, there is nobody to tell.
    fn tell(&self, call: &Call, effects: &mut Effects) {
        if self.identity.is_open() && matches!(self.phase, Phase::Serving) {
            submit(service::encode(call), None, effects);
        }
    }

    fn ask(&mut self, call: &Call, effects: &mut Effects) {
        self.tell(call, effects);
        self.awaited = Awaited::Reply;
    }

    #[cold]
    fn fail(&mut self, cause: String, effects: &mut Effects) {
        self.fail_with(&CommandError::other(&cause), cause, effects);
    }

    fn fail_with(&mut self, error: &CommandError, cause: String, effects: &mut Effects) {
        let mut farewell = Vec::new();
        Writer::new(&mut farewell, self.profile.version).error(error);
        self.drop_client(cause, farewell, effects);
    }

    /// The oldest command without a reply gets an error. With none, the end is the cue to reconnect.
    #[cold]
    fn lose_engine(&mut self, why: &Interruption, effects: &mut Effects) {
        let awaited = std::mem::replace(&mut self.awaited, Awaited::Nothing);
        let owes_farewell = match std::mem::replace(&mut self.phase, Phase::Closed) {
            Phase::Serving => false,
            Phase::Closing { farewell } => !farewell.is_empty(),
            Phase::Closed => return,
        };
        if owes_farewell || !matches!(awaited, Awaited::Nothing) {
            let error = format!("the command may or may not have taken effect: {why}");
            self.reply(effects).error(CommandError::TryAgain(error));
        }
        (self.reader, self.held, self.transaction, self.withheld) = Default::default();
        effects.actions.push(Action::Close);
    }

    fn drop_client(&mut self, cause: String, farewell: Vec<u8>, effects: &mut Effects) {
        if matches!(self.phase, Phase::Serving) {
            effects.actions.push(Action::Failed { cause });
            self.close(farewell, effects);
        }
    }

    fn close(&mut self, farewell: Vec<u8>, effects: &mut Effects) {
        (self.phase, self.reader, self.held) =
            (Phase::Closing { farewell }, Reader::default(), None);
        if self.identity.is_open() {
            effects.commands.push(Command::Close);
        } else {
            self.finish_closing(effects);
        }
    }

    fn finish_closing(&mut self, effects: &mut Effects) {
        if let Phase::Closing { farewell } = std::mem::replace(&mut self.phase, Phase::Closed) {
            effects.output.buffer().extend(farewell);
        }
        self.held = None;
        effects.actions.push(Action::Close);
    }
}

impl Connection for RespConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        self.is_turn_spent = false;
        if self.identity.is_untried() && matches!(self.phase, Phase::Serving) {
            self.log_in_unnamed(Purpose::Greeting, effects);
        }
        self.resume_deliveries(effects);
        self.resume_change(effects);
        let turn_bytes = if self.identity.is_open() {
            MAX_OUTPUT_BYTES_PER_TURN
        } else {
            MAX_OUTPUT_BYTES_OUTSIDE
        };
        let (mut rest, output_before) = (input, effects.output.remaining());
        while !rest.is_empty() {
            if !matches!(self.phase, Phase::Serving) {
                return input.len();
            }
            self.is_turn_spent = effects.output.remaining() - output_before > turn_bytes;
            if self.is_turn_spent
                || !self.can_take_command()
                || !self.take_command(&mut rest, now, effects)
            {
                break;
            }
        }
        input.len() - rest.len()
    }

    #[inline]
    fn handle_event(&mut self, event: Event, _: Time, effects: &mut Effects) {
        match event {
            _ if matches!(self.phase, Phase::Closed) => {}
            Event::Deliver { delivery, .. } => self.handle_delivery(delivery, effects),
            Event::Notice { body, .. } => self.handle_notice(&body, effects),
            Event::ChannelFailed { channel: MAIN, error, .. } => {
                self.fail(error.to_string(), effects)
            }
            Event::ChannelFailed { channel, error, .. } => {
                self.handle_transaction_answer(channel, Err(*error), effects);
            }
            Event::Reply { channel, .. } => {
                self.handle_transaction_answer(channel, Ok(()), effects)
            }
            Event::Cancelled { .. } => {
                self.fail("this subscriber's queue has been deleted".into(), effects);
            }
            Event::Closed => self.finish_closing(effects),
            Event::Confirmed { .. }
            | Event::Refused { .. }
            | Event::Returned { .. }
            | Event::Blocked
            | Event::Unblocked
            | Event::Failed { .. }
            | Event::Drained { .. }
            | Event::Concluded { .. } => {}
        }
        self.run_held(effects);
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        match std::mem::replace(&mut self.awaited, Awaited::Nothing) {
            Awaited::Login(purpose) => self.finish_login(purpose, result, effects),
            other => self.awaited = other,
        }
    }

    fn introduce(&mut self) -> Introduction {
        let name = Some(self.profile.name.as_str()).filter(|name| !name.is_empty());
        Introduction { protocol: "Redis", name: name.map(Into::into), ..Introduction::default() }
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        self.awaited = Awaited::Nothing;
        self.finish_open(result, effects);
        self.run_held(effects);
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        match why {
            // Pools open connections long before they use them.
            Interruption::LoginTimeout(_)
                if matches!(self.phase, Phase::Serving)
                    && !matches!(self.awaited, Awaited::Login(_)) =>
            {
                self.log_in_unnamed(Purpose::Staying(why), effects);
            }
            // As with Redis, clients take the end of the connection as their cue to reconnect.
            Interruption::Shutdown => self.drop_client(why.to_string(), Vec::new(), effects),
            Interruption::Failover { .. } => self.lose_engine(&why, effects),
            _ => self.fail(why.to_string(), effects),
        }
    }

    /// RESP has none, and the driver is never asked for one.
    fn write_keepalive(&mut self, _: &mut Output) {}

    fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Serving) && (self.is_turn_spent || !self.can_take_command())
    }

    fn unfinished_bytes(&self) -> usize {
        let held_bytes = self.held.as_ref().map_or(0, |request| {
            request.arguments.size_bytes() + request.message.as_ref().map_or(0, Message::size_bytes)
        });
        let change_bytes = match &self.awaited {
            Awaited::Change(change) | Awaited::Turn(change) => change.held_bytes(),
            _ => 0,
        };
        let transaction_bytes = self.transaction.as_ref().map_or(0, |open| open.held_bytes());
        self.reader.held_bytes() + held_bytes + change_bytes + transaction_bytes
    }

    fn withheld_credit_bytes(&self) -> usize {
        self.withheld.credit_bytes()
    }
}

#[inline]
fn submit(body: Vec<u8>, message: Option<Message>, effects: &mut Effects) {
    effects.commands.push(service::Call { service: ServiceId::REDIS, body, message }.on(MAIN));
}

//! One OpenWire client: frames in, commands out; events in, frames out.
//!
//! A session means nothing here. Sends and most requests go over one channel of the engine, which
//! survives errors. Each consumer has a channel of its own, and each commit borrows one, so that no
//! thread of the client waits for another's. Transactions are shared among them all.

mod acknowledge;
mod answers;
mod close;
mod consumers;
mod dispatch;
mod events;
mod failover;
mod handshake;
mod held;
mod producers;
mod send;
mod subscribe;
mod temporary;
mod transactions;
mod xa;

pub use dispatch::read_made_up_id;

use std::sync::Arc;

use waybill_model::{
    Action, Connection, Effects, Event, Formats, Framed, Interruption, Introduction, Limit, Limits,
    Output, Refusal, Setup, Time,
};

use self::answers::Channels;
use self::consumers::Consumers;
use self::failover::Failover;
use self::handshake::Identity;
use self::producers::Producers;
use self::transactions::Transactions;
use crate::codec::commands::{FromClient, Header, KeepAliveInfo, Message};
use crate::codec::{Codec, Dialect, SIZE_BYTES, Structure};
use crate::fault::Fault;

/// A connection's frames can carry this much besides a message's body and properties.
const MAX_FIELD_BYTES: u64 = 256 << 10;

pub struct OpenWireConnection {
    nonce: u64,
    limits: Arc<Limits>,
    formats: Formats,
    phase: Phase,
    codec: Codec,
    identity: Identity,
    channels: Channels,
    producers: Producers,
    consumers: Consumers,
    transactions: Transactions,
    failover: Failover,
    /// When the driver has been asked to wake it.
    alarm: Option<Time>,
}

enum Phase {
    Greeting,
    /// Before a `ConnectionInfo`. A pool removes its connection, and sends another on the same socket.
    Anonymous,
    /// Until that is answered.
    LoggingIn(Header),
    Open,
    /// Until all that the connection did is durable, and its removal is answered.
    Leaving(Header),
    /// With what the client is to be told last.
    Closing(Option<Box<Fault>>),
    Closed,
}

impl OpenWireConnection {
    pub fn new(Setup { nonce, limits, formats, .. }: Setup) -> Self {
        Self {
            nonce,
            limits,
            formats,
            phase: Phase::Greeting,
            codec: Codec::new(Dialect::GREETING),
            identity: Identity::default(),
            channels: Channels::default(),
            producers: Producers::default(),
            consumers: Consumers::default(),
            transactions: Transactions::default(),
            failover: Failover::default(),
            alarm: None,
        }
    }

    /// Returns how many bytes it has taken. An error ends the connection.
    #[inline]
    fn take_frame(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        let Some((size, rest @ [code, ..])) = input.split_first_chunk::<SIZE_BYTES>() else {
            return Ok(0);
        };
        let size_bytes = u32::from_be_bytes(*size) as usize;
        self.check_frame_size(*code, size_bytes as u64)?;
        let Some(frame) = rest.get(..size_bytes) else { return Ok(0) };
        if matches!(self.phase, Phase::Greeting) {
            let greeting = self.codec.decode(frame)?;
            self.greet(&greeting, effects)?;
            return Ok(SIZE_BYTES + size_bytes);
        }
        // Not reading a command could leave the cache behind the client's, so nothing may follow it.
        let header = self.codec.decode_header(frame)?;
        let command = self
            .decode(*code, frame)
            .inspect_err(|fault| self.respond_with(header, fault, effects))?;
        self.transactions.note_command(header.id);
        match self.handle_command(command, now, effects) {
            Ok(()) => {}
            Err(fault) if self.channels.is_main_open => self.respond(header, Err(fault), effects),
            // Or one who has never logged in could go on to fill the cache.
            Err(fault) => {
                self.respond_with(header, &fault, effects);
                return Err(fault);
            }
        }
        Ok(SIZE_BYTES + size_bytes)
    }

    #[inline]
    fn decode<'a>(&mut self, code: u8, frame: &'a [u8]) -> Result<FromClient<'a>, Fault> {
        if !FromClient::has_code(code) {
            return Err(Fault::Unsupported(format!("the command of type {code}")));
        }
        Ok(self.codec.decode(frame)?)
    }

    #[inline]
    fn check_frame_size(&self, code: u8, size_bytes: u64) -> Result<(), Fault> {
        let Limits { max_login_frame_bytes, max_header_bytes, max_message_bytes, .. } =
            *self.limits;
        let (what, limit, allowed_bytes): (_, Limit, _) = match self.phase {
            Phase::Open if Message::has_code(code) => {
                ("message", max_message_bytes, self.max_frame_bytes())
            }
            Phase::Open => ("command", max_header_bytes, max_header_bytes.value),
            _ => ("frame before the login", max_login_frame_bytes, max_login_frame_bytes.value),
        };
        if size_bytes > allowed_bytes { Err(Fault::TooLarge(what, limit)) } else { Ok(()) }
    }

    fn max_frame_bytes(&self) -> u64 {
        self.limits.max_whole_message_bytes() + MAX_FIELD_BYTES
    }

    /// An error is the command's answer. Otherwise that has been given, or will be.
    #[inline]
    fn handle_command(
        &mut self,
        command: FromClient<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match command {
            FromClient::KeepAlive(KeepAliveInfo { header }) if header.wants_response => {
                self.write(&KeepAliveInfo::default(), effects);
            }
            // `FailoverTransport` sends its own notes about requests again, in place of those.
            FromClient::KeepAlive(_) | FromClient::Response(_) => {}
            // All that it says is in the `ConnectionInfo` too.
            FromClient::ConnectionControl(control) => self.respond(control.header, Ok(()), effects),
            FromClient::Shutdown(_) => self.close(None, effects),
            FromClient::Connection(info) => self.log_in(info, effects)?,
            _ if !matches!(self.phase, Phase::Open) => {
                return Err(Fault::OutOfOrder("expected a ConnectionInfo first"));
            }
            FromClient::Message(message) => self.send(&message, now, effects),
            FromClient::Ack(ack) => self.acknowledge(&ack, effects)?,
            FromClient::Transaction(info) => self.transact(info, now, effects)?,
            FromClient::Pull(pull) => self.pull(&pull, now, effects)?,
            FromClient::Session(info) => self.respond(info.header, Ok(()), effects),
            FromClient::Flush(flush) => self.respond(flush.header, Ok(()), effects),
            FromClient::Producer(info) => self.add_producer(&info, effects)?,
            FromClient::Consumer(info) => self.subscribe(&info, effects)?,
            FromClient::ConsumerControl(control) => self.control_consumer(&control, effects)?,
            FromClient::Destination(info) => self.change_destination(&info, effects)?,
            FromClient::Unsubscribe(info) => self.unsubscribe(&info, effects)?,
            FromClient::Remove(info) => self.remove(&info, effects)?,
        }
        Ok(())
    }

    fn write<'a>(&mut self, structure: &impl Structure<'a>, effects: &mut Effects) {
        self.codec.encode(structure, effects.output.buffer());
    }

    fn wake_at(&mut self, at: Time, effects: &mut Effects) {
        if self.alarm.is_none_or(|set_for| at < set_for) {
            self.alarm = Some(at);
            effects.actions.push(Action::WakeAt(at));
        }
    }
}

impl Framed for OpenWireConnection {
    type Fault = Fault;

    #[inline]
    fn take_next(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        match self.phase {
            Phase::Closing(_) | Phase::Closed => Ok(input.len()),
            _ => self.take_frame(input, now, effects),
        }
    }

    fn handle_fault(&mut self, fault: Fault, effects: &mut Effects) {
        self.fail(fault, effects);
    }
}

impl Connection for OpenWireConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        let taken = self.take_frames(input, now, effects);
        self.consumers.renew_credit(effects);
        taken
    }

    #[inline]
    fn handle_event(&mut self, event: Event, _: Time, effects: &mut Effects) {
        self.take_event(event, effects);
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        self.finish_login(result, effects);
    }

    fn introduce(&mut self) -> Introduction {
        self.introduction()
    }

    fn allow_impersonation(&mut self) {
        self.identity.may_impersonate = true;
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        self.finish_open(result, effects);
    }

    fn handle_time(&mut self, now: Time, effects: &mut Effects) {
        self.alarm = None;
        if matches!(self.phase, Phase::Open) {
            let deadlines = [
                self.consumers.end_pulls(now, effects),
                self.time_out_branches(now, effects),
                self.failover.ask_for_nodes(now, effects),
            ];
            deadlines.into_iter().flatten().min().inspect(|&at| self.wake_at(at, effects));
        }
    }

    fn handle_nodes(&mut self, urls: Vec<String>, now: Time, effects: &mut Effects) {
        self.tell_of_nodes(&urls, now, effects);
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        self.interrupt(why, effects);
    }

    fn write_keepalive(&mut self, output: &mut Output) {
        // A client sends none of its own for the first ten seconds, however short its period is.
        let header = Header { wants_response: true, ..Header::default() };
        self.codec.encode(&KeepAliveInfo { header }, output.buffer());
    }

    #[inline]
    fn is_waiting(&self) -> bool {
        match self.phase {
            Phase::LoggingIn(_) | Phase::Leaving(_) => true,
            Phase::Open => self.producers.is_far_ahead(),
            _ => false,
        }
    }

    fn unfinished_bytes(&self) -> usize {
        0
    }
}

//! One AMQP 1.0 peer: frames in, commands out; events in, frames out.
//!
//! Each link has a channel of the engine, whose id is also the link's key here. A session is only
//! its windows and its numbering. The protocol is symmetric, so a [`Bridge`] is this same
//! connection, which speaks first.

mod attach;
mod bridge;
mod close;
mod credit;
mod events;
mod grant;
mod handshake;
mod incoming;
mod link;
mod outcomes;
mod outgoing;
mod pull;
mod remembered;
mod resume;
mod sasl;
mod session;
mod settle;
mod terminus;
mod transactions;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::{
    ChannelId, Connection, Effects, Event, Formats, Framed, Interruption, Introduction, Limits,
    MessageBuilder, Output, Refusal, Setup, Time,
};

use self::bridge::Bridging;
pub use self::bridge::{Bridge, Direction, Progress};
use self::handshake::Peer;
pub use self::handshake::Welcome;
use self::link::Link;
use self::session::Sessions;
use self::transactions::Transactions;
use crate::codec::frames::{
    AMQP_FRAME, AMQP_HEADER, EMPTY_FRAME, FRAME_HEADER_BYTES, Frame, Performative, SASL_FRAME,
    SASL_HEADER, TLS_HEADER,
};
use crate::codec::{DecodeError, Field, Item};
use crate::fault::Fault;

/// For what belongs to no link.
const MAIN: ChannelId = ChannelId(0);
const MAX_FRAME_BYTES: usize = 128 << 10;

pub struct Amqp10Connection {
    nonce: u64,
    limits: Arc<Limits>,
    formats: Formats,
    welcome: Welcome,
    phase: Phase,
    peer: Peer,
    sessions: Sessions,
    links: FxHashMap<ChannelId, Link>,
    last_channel: ChannelId,
    transactions: Transactions,
    bridge: Option<Box<Bridging>>,

    unfinished_bytes: usize,
    withheld_bytes: usize,
    /// Memory that serves one message after the other.
    builder: MessageBuilder,
    scratch: Vec<u8>,
}

/// What it is waiting for.
enum Phase {
    FirstHeader,
    Sasl,
    Login,
    HeaderAfterSasl,
    Open,
    /// To join its virtual host, and for its container id.
    Admission,
    Work,
    /// Until all that it did is durable. With what the peer is to be told last.
    Closing(Option<Box<Fault>>),
    Closed,
}

impl Amqp10Connection {
    /// The ways in which a client can begin.
    pub const HEADERS: [&[u8; 8]; 3] = [AMQP_HEADER, SASL_HEADER, TLS_HEADER];

    pub fn new(Setup { nonce, limits, formats, .. }: Setup, welcome: Welcome) -> Self {
        Self {
            nonce,
            limits,
            formats,
            welcome,
            phase: Phase::FirstHeader,
            peer: Peer::default(),
            sessions: Sessions::default(),
            links: FxHashMap::default(),
            last_channel: MAIN,
            transactions: Transactions::default(),
            bridge: None,
            unfinished_bytes: 0,
            withheld_bytes: 0,
            builder: MessageBuilder::default(),
            scratch: Vec::new(),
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
        let Some(size_bytes) = Frame::size_bytes(input) else { return Ok(0) };
        self.check_frame_size(size_bytes)?;
        let Some(whole) = input.get(..size_bytes) else { return Ok(0) };
        let Frame { kind, channel, mut body } =
            Frame::of(whole).ok_or(Fault::Framing("its data offset is outside it"))?;

        if kind != if matches!(self.phase, Phase::Sasl) { SASL_FRAME } else { AMQP_FRAME } {
            return Err(Fault::Framing("it is of the wrong type"));
        }
        if !body.is_empty() {
            let item = Item::take(&mut body)?;
            match self.phase {
                Phase::Sasl => self.take_sasl(Field::read(item)?, effects)?,
                _ => self.take_performative(channel, item, body, now, effects)?,
            }
        }
        Ok(size_bytes)
    }

    #[inline]
    fn check_frame_size(&self, size_bytes: usize) -> Result<(), Fault> {
        let login = self.limits.max_login_frame_bytes;
        let (allowed_bytes, name) = match self.phase {
            Phase::Work => (MAX_FRAME_BYTES, "max-frame-size"),
            _ => (login.value as usize, login.setting),
        };
        match size_bytes {
            ..FRAME_HEADER_BYTES => Err(Fault::Framing("it is shorter than its header")),
            _ if size_bytes > allowed_bytes => {
                Err(Fault::FrameTooLarge(size_bytes, allowed_bytes, name))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn take_performative(
        &mut self,
        channel: u16,
        item: Item<'_>,
        payload: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let performative = Performative::read(item).map_err(|error| match error {
            DecodeError::WrongType => DecodeError::Other("the frame has no performative"),
            other => other,
        })?;
        // Parts of these two are converted, or sent back.
        if matches!(performative, Performative::Open(_) | Performative::Attach(_)) {
            item.check(self.limits.max_nesting_depth)?;
        }
        match (performative, &self.phase) {
            (Performative::Close(close), _) => self.take_close(&close, effects),
            (Performative::Open(open), Phase::Open) => self.take_open(&open, effects),
            (Performative::Open(_), _) | (_, Phase::Open) => {
                Err(Fault::OutOfOrder("a connection begins with an open, and has only one"))
            }
            (Performative::Begin(begin), _) => self.begin(channel, &begin, effects),
            (Performative::End(end), _) => self.take_end(channel, &end, effects),
            (performative, _) => {
                let Some(session) = self.sessions.live(channel)? else { return Ok(()) };
                let result = match performative {
                    Performative::Transfer(it) => {
                        self.take_transfer(session, &it, payload, now, effects)
                    }
                    Performative::Disposition(it) => {
                        self.take_disposition(session, &it, now, effects)
                    }
                    Performative::Flow(it) => self.take_flow(session, &it, effects),
                    Performative::Attach(it) => self.take_attach(session, &it, item, effects),
                    Performative::Detach(it) => self.take_detach(session, &it, effects),
                    _ => Ok(()),
                };
                result.or_else(|fault| self.fail_session(session, fault, effects))
            }
        }
    }

    fn new_channel(&mut self) -> ChannelId {
        self.last_channel = self.last_channel.next();
        self.last_channel
    }
}

impl Framed for Amqp10Connection {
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
            Phase::FirstHeader | Phase::HeaderAfterSasl => self.take_header(input, effects),
            _ => self.take_frame(input, now, effects),
        }
    }

    fn handle_fault(&mut self, fault: Fault, effects: &mut Effects) {
        self.fail(fault, effects);
    }
}

impl Connection for Amqp10Connection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        let taken = self.take_frames(input, now, effects);
        self.send_all_waiting(effects);
        taken
    }

    #[inline]
    fn handle_event(&mut self, event: Event, now: Time, effects: &mut Effects) {
        if let Err(fault) = self.take_event(event, now, effects) {
            self.fail(fault, effects);
        }
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        self.finish_login(result, effects);
    }

    fn introduce(&mut self) -> Introduction {
        self.introduction()
    }

    fn allow_impersonation(&mut self) {
        self.peer.may_impersonate = true;
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        self.claim_container(result, effects);
    }

    fn handle_time(&mut self, now: Time, effects: &mut Effects) {
        self.end_pause(now, effects);
    }

    fn handle_nodes(&mut self, urls: Vec<String>, _: Time, _: &mut Effects) {
        self.peer.nodes = urls;
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        self.interrupt(why, effects);
    }

    fn write_keepalive(&mut self, output: &mut Output) {
        if self.peer.is_opened {
            output.buffer().extend(EMPTY_FRAME);
        }
    }

    #[inline]
    fn is_waiting(&self) -> bool {
        matches!(self.phase, Phase::Login | Phase::Admission)
    }

    fn unfinished_bytes(&self) -> usize {
        self.unfinished_bytes
    }

    fn withheld_credit_bytes(&self) -> usize {
        self.withheld_bytes
    }
}

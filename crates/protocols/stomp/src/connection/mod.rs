//! One STOMP client: frames in, commands out; events in, frames out.
//!
//! A connection is one channel of the engine, so that a transaction can span its subscriptions and
//! its receipts keep the order of its frames.

mod close;
mod deliver;
mod events;
mod handshake;
mod plan;
mod queue_headers;
mod receipts;
mod send;
mod settle;
mod subscribe;
mod subscriptions;
mod transaction;
mod unsettled;
mod unsubscribe;
mod values;

use std::sync::Arc;

use waybill_model::{
    ChannelId, Command, Connection, ConnectionId, Effects, Event, Formats, Framed, Interruption,
    Introduction, Limits, Output, Refusal, Request, Setup, Time,
};

use self::close::Ending;
use self::events::Wait;
use self::handshake::Hello;
use self::receipts::Receipts;
use self::send::Intake;
use self::subscriptions::Subscriptions;
use self::transaction::Transactions;
use self::unsettled::Unsettled;
use crate::codec::{DecodeError, Head, Scanner, Verb, Version, leading_eol_bytes};
use crate::fault::Fault;

const CHANNEL: ChannelId = ChannelId(1);

pub struct StompConnection {
    id: ConnectionId,
    nonce: u64,
    limits: Arc<Limits>,
    formats: Formats,
    phase: Phase,
    version: Version,
    user: Box<str>,
    may_impersonate: bool,
    client_id: Option<Box<str>>,
    scanner: Scanner,
    intake: Intake,
    receipts: Receipts,
    /// What the next frame has to wait for. It is the answer to the latest request.
    wait: Option<Box<Wait>>,
    subscriptions: Subscriptions,
    unsettled: Unsettled,
    transactions: Transactions,
}

enum Phase {
    Greeting,
    LoggingIn(Box<Hello>),
    Open,
    Closing(Box<Ending>),
    Closed,
}

impl StompConnection {
    pub fn new(Setup { id, nonce, limits, formats, .. }: Setup) -> Self {
        Self {
            id,
            nonce,
            limits,
            formats,
            phase: Phase::Greeting,
            version: Version::V1_0,
            user: Box::default(),
            may_impersonate: false,
            client_id: None,
            scanner: Scanner::default(),
            intake: Intake::default(),
            receipts: Receipts::default(),
            wait: None,
            subscriptions: Subscriptions::default(),
            unsettled: Unsettled::default(),
            transactions: Transactions::default(),
        }
    }

    /// Takes heart-beats, a frame, or a SEND up to its body. Returns how many bytes that was.
    #[inline]
    fn take_head(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        if let eol_bytes @ 1.. = leading_eol_bytes(input) {
            return Ok(eol_bytes);
        }
        let is_open = matches!(self.phase, Phase::Open);
        let limit =
            if is_open { self.limits.max_header_bytes } else { self.limits.max_login_frame_bytes };
        let (verb, bytes) = match self.scanner.scan(input, limit.value as usize) {
            Ok(Some(head)) => head,
            Ok(None) => return Ok(0),
            Err(DecodeError::HeadTooLarge) => return Err(Fault::TooLarge("headers", limit)),
            Err(error) => return Err(error.into()),
        };
        let mut head = Head::decode(verb, bytes, self.version)
            .inspect_err(|_| self.receipts.begin_frame(receipts::salvage_id(bytes)))?;
        if is_open && self.version == Version::V1_0 {
            head.headers.strip_padding();
        }
        let receipt = head.headers.get("receipt");
        if receipt.is_some() && self.receipts.is_ambiguous() {
            self.ask(Request::Barrier, effects);
        }
        self.receipts.begin_frame(receipt.map(|id| id.spelled().as_bytes()));
        if is_open { self.handle_frame(&head, now, effects) } else { self.connect(head, effects) }?;
        Ok(bytes.len())
    }

    #[inline]
    fn handle_frame(
        &mut self,
        head: &Head<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        match head.verb {
            Verb::Send => self.send(head, now, effects),
            Verb::Ack | Verb::Nack => self.settle(head, effects),
            Verb::Subscribe => self.subscribe(head, effects),
            Verb::Unsubscribe => self.unsubscribe(head, effects),
            Verb::Begin => self.begin(head, effects),
            Verb::Commit => self.commit(head, effects),
            Verb::Abort => self.abort(head, effects),
            Verb::Disconnect => {
                self.disconnect(effects);
                Ok(())
            }
            verb => Err(Fault::Unexpected(verb)),
        }
    }

    fn ask(&mut self, request: Request, effects: &mut Effects) {
        effects.commands.push(Command::request(CHANNEL, request));
        self.receipts.expect_answer();
    }

    /// Ends a frame whose receipt, if it wants one, needs the answer to one more request.
    #[inline]
    fn end_frame_with(&mut self, request: Request, effects: &mut Effects) {
        if self.receipts.is_wanted() {
            self.ask(request, effects);
            self.receipts.end_frame();
        }
    }
}

impl Framed for StompConnection {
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
            _ if self.intake.is_under_way() => self.take_body(input, effects),
            _ => self.take_head(input, now, effects),
        }
    }

    fn handle_fault(&mut self, fault: Fault, effects: &mut Effects) {
        self.refuse_frame(fault, effects);
    }
}

impl Connection for StompConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        self.take_frames(input, now, effects)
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
        self.may_impersonate = true;
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        self.finish_open(result, effects);
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        match why {
            Interruption::Failover { .. } => self.lose_engine(why.into(), effects),
            _ => self.fail(why.into(), effects),
        }
    }

    fn write_keepalive(&mut self, output: &mut Output) {
        output.buffer().push(b'\n');
    }

    #[inline]
    fn is_waiting(&self) -> bool {
        self.wait.is_some() || matches!(self.phase, Phase::LoggingIn(_))
    }

    fn unfinished_bytes(&self) -> usize {
        self.intake.held_bytes()
    }
}

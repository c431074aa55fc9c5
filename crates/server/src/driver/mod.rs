//! Runs one connection of any protocol: its socket, its timers and its back-pressure.
//!
//! One read becomes one batch of commands, and one batch of events becomes one write.

mod client;
mod entry;
mod intake;
mod session;
mod starttls;
mod timers;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Buf;
use tokio::time::{Instant, sleep_until};
use waybill_host::Mail;
use waybill_model::{
    Action, Command, Connection, ConnectionId, Effects, Event, Handshake, Interruption,
};

pub use self::client::Client;
use self::entry::Check;
use self::intake::Intake;
use self::session::Session;
use self::timers::{Due, Timers};
use crate::budget::Unfinished;
use crate::login::{Exchange, Welcome};
use crate::mailbox::{Mailbox, Notice};
use crate::transport::Stream;
use crate::{Peer, Shared, clock};

/// A client that asks and never reads is not listened to once this many answers are waiting.
/// Deliveries do not count: they have a limit of their own, and its acknowledgements must be read.
const MAX_UNREAD_ANSWER_BYTES: usize = 1 << 20;

/// The same, until it has joined a virtual host and so counts against its user's limit.
const MAX_UNREAD_GREETING_BYTES: usize = 4 << 10;

/// The size of a mail's output is guessed from its last event, which may be unlike the others.
const MAX_RESERVED_BYTES: usize = 512 << 10;

struct Driver<P> {
    protocol: P,
    effects: Effects,
    intake: Intake,
    unfinished: Unfinished,
    timers: Timers,
    id: ConnectionId,
    peer: Peer,
    shared: Arc<Shared>,
    mailbox: Arc<Mailbox>,
    check: Check,
    /// Between the two rounds of SCRAM.
    exchange: Option<Box<Exchange>>,
    /// It begins when the output has been sent.
    handshake: Option<Box<Handshake>>,
    /// From the login until it joins a virtual host.
    welcome: Option<Box<Welcome>>,
    session: Option<Session>,
    /// The client has sent its last byte.
    input_ended: bool,
    /// A write has failed. What the client sent before it left, such as its last acknowledgements
    /// and its goodbye, is still read.
    output_lost: bool,
    /// There is nothing left to do but to send the output.
    finished: bool,
    client_closes_first: bool,
}

/// Why a connection is not being read.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Ending,
    UnreadAnswers,
    Protocol,
    Window,
    Memory,
}

/// What has passed through the socket.
enum Traffic {
    Sent,
    /// Only what the transport held, such as a pong, which is no heartbeat of the protocol.
    Flushed,
    Read(usize),
    /// Nothing has: a password has been checked.
    LoginAnswered,
}

impl<P: Connection> Driver<P> {
    fn new(protocol: P, id: ConnectionId, peer: Peer, shared: Arc<Shared>) -> Self {
        Self {
            protocol,
            effects: Effects::default(),
            intake: Intake::default(),
            unfinished: Unfinished::new(shared.budget.clone()),
            timers: Timers::new(peer.arrived, shared.login_timeout),
            id,
            peer,
            shared,
            mailbox: Arc::default(),
            check: Check::default(),
            exchange: None,
            handshake: None,
            welcome: None,
            session: None,
            input_ended: false,
            output_lost: false,
            finished: false,
            client_closes_first: false,
        }
    }

    /// Returns at the connection's end, or for a handshake.
    async fn serve(&mut self, stream: &mut Stream) -> io::Result<()> {
        let (shared, mailbox) = (self.shared.clone(), self.mailbox.clone());
        let mut stopping = pin!(shared.stopping.cancelled());
        let mut told_to_stop = false;
        let mut timer = pin!(sleep_until(Instant::now()));
        loop {
            self.advance();
            if (self.finished || self.handshake.is_some()) && !self.has_output(stream) {
                return Ok(());
            }
            let pause = self.pause();
            self.timers.note_state(pause, self.unfinished.has_overdraft());
            if let Some(deadline) = self.timers.rearm() {
                timer.as_mut().reset(deadline);
            }

            let wants_overdraft = pause == Some(Pause::Memory) && self.session.is_some();
            tokio::select! {
                (mail, notice) = mailbox.receive_any(pause == Some(Pause::Window)) => {
                    self.handle_mail(mail);
                    notice.into_iter().for_each(|notice| self.handle_notice(*notice));
                }
                traffic = poll_fn(|context| self.poll_traffic(context, stream, pause)) => match traffic? {
                    Traffic::Sent => self.timers.note_write(pause),
                    Traffic::Flushed | Traffic::LoginAnswered => {}
                    Traffic::Read(read_bytes) => {
                        self.handle_read(read_bytes);
                        if self.intake.is_flooded() {
                            // Let the host and the consumers have this batch while it is in the cache.
                            self.advance();
                            tokio::task::yield_now().await;
                        }
                    }
                },
                overdraft = shared.budget.overdraft(), if wants_overdraft => self.unfinished.grant(overdraft),
                () = &mut timer => self.handle_timer()?,
                () = &mut stopping, if !told_to_stop => {
                    told_to_stop = true;
                    self.interrupt(Interruption::Shutdown);
                }
            }
        }
    }

    fn has_output(&self, stream: &Stream) -> bool {
        self.effects.output.has_remaining() || (stream.has_unsent() && !self.output_lost)
    }

    /// Sending cannot starve reading: it ends when the output is gone or the socket is full.
    fn poll_traffic(
        &mut self,
        context: &mut Context<'_>,
        stream: &mut Stream,
        pause: Option<Pause>,
    ) -> Poll<io::Result<Traffic>> {
        if self.poll_login(context).is_ready() {
            return Poll::Ready(Ok(Traffic::LoginAnswered));
        }
        if self.has_output(stream) {
            let output = &mut self.effects.output;
            let traffic = if output.has_remaining() { Traffic::Sent } else { Traffic::Flushed };
            if self.output_lost {
                output.advance(output.remaining());
                return Poll::Ready(Ok(traffic));
            }
            let before_bytes = output.remaining();
            if let Poll::Ready(result) = stream.poll_send(context, output) {
                let sent_bytes = before_bytes - output.remaining();
                self.session.iter().for_each(|session| session.count_sent(sent_bytes));
                result.unwrap_or_else(|error| self.lose_output(&error));
                return Poll::Ready(Ok(traffic));
            }
        }
        if pause.is_some() {
            return Poll::Pending;
        }
        let sparing = self.shared.budget.is_tight() || self.session.is_none();
        self.intake.poll_read(context, stream, sparing).map_ok(Traffic::Read)
    }

    #[cold]
    fn lose_output(&mut self, error: &io::Error) {
        tracing::debug!("cannot write to {}: {error}", self.peer);
        self.output_lost = true;
        self.timers.start_closing();
    }

    /// Gives the protocol its input, and carries out what it wants.
    fn advance(&mut self) {
        let (mut taken_bytes, now) = (0, clock::now());
        loop {
            if self.protocol_has_work() && !self.has_unread_answers() {
                let taken = self.protocol.handle_bytes(self.intake.bytes(), now, &mut self.effects);
                self.intake.consume(taken);
                taken_bytes += taken;
            }
            if self.effects.actions.is_empty() {
                break;
            }
            for action in std::mem::take(&mut self.effects.actions) {
                self.act(action);
            }
        }
        self.unfinished.update(self.intake.bytes().len() + self.protocol.unfinished_bytes());
        if let Some(session) = &mut self.session {
            // Credit for lost output would drain a queue into nothing.
            if !self.output_lost {
                let withheld_bytes = self.protocol.withheld_credit_bytes();
                session.written_down_to(self.effects.output.remaining() + withheld_bytes);
            }
            session.submit(&mut self.effects.commands, taken_bytes, now);
        }
    }

    /// It may have put off some output until the client has read more, so it gets turns without input.
    fn protocol_has_work(&self) -> bool {
        let has_deliveries = self.protocol.withheld_credit_bytes() > 0 && !self.output_lost;
        !self.intake.is_empty() || self.protocol.is_waiting() || has_deliveries
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Login(login) => self.log_in(login),
            Action::Renew(token) => self.renew(&token),
            Action::Open { virtual_host } => {
                let result = self.open(virtual_host);
                self.protocol.handle_open(result, &mut self.effects);
            }
            Action::Keepalive { send_after, give_up_after } => {
                self.timers.start_keepalive(send_after, give_up_after);
            }
            Action::WakeAt(at) => self.timers.wake_at(at),
            Action::ListNodes => {
                if let Some(cluster) = &self.shared.cluster {
                    self.protocol.handle_nodes(
                        cluster.urls_for(&self.peer),
                        clock::now(),
                        &mut self.effects,
                    );
                }
            }
            Action::Locate => {
                let host = self.session.as_ref().map(|session| &*session.connected().host);
                let sites = self.shared.sites_for(&self.peer, host);
                self.protocol.handle_sites(sites, clock::now(), &mut self.effects);
            }
            Action::StartTls(handshake) => self.handshake = Some(Box::new(handshake)),
            Action::Refused { cause } => {
                tracing::info!("refused a command of {}: {cause}", self.peer)
            }
            Action::ChannelFailed { cause } => {
                tracing::info!("closing a channel of {}: {cause}", self.peer);
            }
            Action::Failed { cause } => {
                if !self.shared.stopping.is_cancelled() {
                    tracing::warn!("closing the connection from {}: {cause}", self.peer);
                }
                self.timers.start_closing();
            }
            Action::Close | Action::Release => {
                self.client_closes_first = action == Action::Release;
                self.finished = true;
                self.timers.start_closing();
            }
        }
    }

    fn pause(&self) -> Option<Pause> {
        if self.input_ended || self.finished {
            Some(Pause::Ending)
        } else if self.has_unread_answers() {
            Some(Pause::UnreadAnswers)
        } else if self.protocol.is_waiting() {
            // The answer may be waiting for byte credit, and then the wait is the client's doing.
            Some(if self.effects.output.has_remaining() {
                Pause::UnreadAnswers
            } else {
                Pause::Protocol
            })
        } else if !self
            .shared
            .budget
            .has_window(self.session.as_ref().map_or(0, Session::unabsorbed_bytes))
        {
            Some(Pause::Window)
        } else {
            (!self.unfinished.may_grow()).then_some(Pause::Memory)
        }
    }

    fn has_unread_answers(&self) -> bool {
        let allowed_bytes = self.session.as_ref().map_or(MAX_UNREAD_GREETING_BYTES, |session| {
            session.unwritten_credit_bytes() + MAX_UNREAD_ANSWER_BYTES
        });
        self.effects.output.remaining() > allowed_bytes
    }

    fn handle_mail(&mut self, mail: Mail) {
        let Some(session) = &mut self.session else { return };
        session.absorbed(mail.absorbed_bytes);
        if session.is_closed {
            return;
        }
        // Growing step by step would copy it all again. Large bodies do not go into the buffer.
        let each_bytes = mail.events.last().map_or(0, |last| last.credit_bytes().min(1024));
        let expected_bytes = (mail.events.len() * each_bytes).min(MAX_RESERVED_BYTES);
        self.effects.output.buffer().reserve(expected_bytes);
        let (mut credit_bytes, now) = (0, clock::now());
        for event in mail.events {
            credit_bytes += event.credit_bytes();
            self.finished |= self.input_ended && matches!(event, Event::Closed);
            if matches!(event, Event::Closed) {
                session.note_closed();
            }
            self.protocol.handle_event(event, now, &mut self.effects);
        }
        session.owe(credit_bytes);
    }

    fn handle_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Interrupt(why) => self.interrupt(why),
            Notice::MayImpersonate => self.protocol.allow_impersonation(),
        }
    }

    /// A login that is under way gets no answer.
    fn interrupt(&mut self, mut why: Interruption) {
        self.check = Check::default();
        if let (Interruption::Failover { elsewhere: none @ None, .. }, Some(cluster)) =
            (&mut why, &self.shared.cluster)
        {
            *none = cluster.elsewhere(&self.peer);
        }
        if matches!(why, Interruption::Failover { .. }) {
            // No warning: it happens to every client of the host at once.
            tracing::debug!("closing the connection from {}: {why}", self.peer);
            self.session.iter_mut().for_each(Session::note_closed);
            self.finished = true;
            self.timers.start_closing();
        }
        self.protocol.handle_interruption(why, &mut self.effects);
    }

    /// A client that has only closed its sending side still gets the answers that it has earned.
    fn handle_read(&mut self, read_bytes: usize) {
        self.timers.note_read();
        self.session.iter().for_each(|session| session.count_received(read_bytes));
        if read_bytes == 0 || self.output_lost {
            self.timers.start_closing();
        }
        if read_bytes == 0 {
            self.input_ended = true;
            match &self.session {
                Some(session) if !session.is_closed => self.effects.commands.push(Command::Close),
                _ => self.finished = true,
            }
        }
    }

    fn handle_timer(&mut self) -> io::Result<()> {
        match self.timers.take_due() {
            None => {}
            Some(Due::Keepalive) if self.effects.output.has_remaining() => {}
            Some(Due::Keepalive) => self.protocol.write_keepalive(&mut self.effects.output),
            Some(Due::Protocol) => self.protocol.handle_time(clock::now(), &mut self.effects),
            Some(Due::OverdraftCheck) if self.timers.is_deaf() => {}
            Some(Due::OverdraftCheck) => self.check_overdraft(),
            Some(Due::Interrupt(why)) => self.interrupt(why),
            Some(Due::HangUp) => return Err(io::ErrorKind::TimedOut.into()),
        }
        Ok(())
    }

    fn check_overdraft(&mut self) {
        if self.unfinished.is_in_the_way() {
            self.interrupt(Interruption::Stalled(timers::OVERDRAFT_CHECK));
        }
    }
}

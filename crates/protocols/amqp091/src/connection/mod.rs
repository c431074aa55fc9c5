//! One AMQP client: frames in, commands out; events in, frames out.

mod annotate;
mod channel;
mod close;
mod compose;
mod events;
mod handshake;
mod headers;
mod publish;
mod requests;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use waybill_model::{
    Action, Connection, Effects, Event, Formats, Interruption, Introduction, Limits, Output,
    Refusal, Time,
};

use self::channel::Channel;
use self::close::Closing;
pub use self::compose::Draft;
use self::handshake::{Client, Step};
use crate::codec::{
    DecodeError, Frame, FrameKind, Method, MethodId, Publication, write_heartbeat, write_method,
};
use crate::exception::{Code, Exception};

pub struct AmqpConnection {
    limits: Arc<Limits>,
    formats: Formats,
    phase: Phase,
    client: Client,
    channels: FxHashMap<u16, Channel>,
    channels_opened: u64,
    nonce: u64,
    unfinished_bytes: usize,
    /// The frame at the front of the input has to wait for an answer from the engine.
    stalled: bool,
    /// A `connection.update-secret` has not been answered yet.
    is_renewing: bool,
}

enum Phase {
    Handshake(Step),
    Open,
    Closing(Closing),
    Closed,
}

/// What became of a frame.
#[derive(PartialEq)]
enum Progress {
    Taken,
    Stalled,
}

impl AmqpConnection {
    /// `heartbeat_seconds` is the interval to propose. The client has the last word. `nonce` is
    /// a random number, for the names that the connection makes up.
    pub fn new(limits: Arc<Limits>, formats: Formats, heartbeat_seconds: u16, nonce: u64) -> Self {
        Self {
            client: Client::new(&limits, heartbeat_seconds),
            limits,
            formats,
            phase: Phase::Handshake(Step::ProtocolHeader),
            channels: FxHashMap::default(),
            channels_opened: 0,
            nonce,
            unfinished_bytes: 0,
            stalled: false,
            is_renewing: false,
        }
    }

    /// The short way, for a whole message with nothing wrong. Returns its size.
    #[inline(always)]
    fn take_publication(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Option<usize> {
        let (publication, rest) = Publication::decode(input, self.client.max_payload_bytes)?;
        let channel = self.channels.get_mut(&publication.channel).filter(|it| it.is_open())?;
        let user = self.client.only_user_id();
        let message = channel.publish.whole(&publication, user, &self.limits, now)?;
        channel.submit(message, effects);
        Some(input.len() - rest.len())
    }

    /// Takes one frame, and returns its size: 0 if there is nothing that can be taken now.
    #[inline(never)]
    fn take_frame(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        let frame = match Frame::decode(input, self.client.max_payload_bytes) {
            Ok(Some(frame)) => frame,
            Ok(None) => return 0,
            Err(error) => {
                self.lose_framing(self.framing_error(error), effects);
                return input.len();
            }
        };
        let progress = match self.phase {
            Phase::Open if frame.channel != 0 => self.handle_channel_frame(frame, now, effects),
            Phase::Closing(_) => {
                self.handle_frame_while_closing(frame, effects);
                Ok(Progress::Taken)
            }
            _ => self.handle_connection_frame(frame, effects).map(|()| Progress::Taken),
        };
        match progress {
            Ok(Progress::Taken) => {}
            Ok(Progress::Stalled) => {
                self.stalled = true;
                return 0;
            }
            Err(exception) => self.refuse_frame(frame, exception, effects),
        }
        frame.size_bytes()
    }

    #[cold]
    fn framing_error(&self, error: DecodeError) -> Exception {
        match (&error, &self.phase) {
            (DecodeError::FrameTooLarge(_), Phase::Handshake(_)) => Code::FrameError.because(
                format_args!("{error} before login: {}", self.limits.max_login_frame_bytes),
            ),
            (DecodeError::FrameTooLarge(_), _) => Code::FrameError.because(format_args!(
                "{error}: the negotiated frame_max is {}",
                self.client.frame_max
            )),
            _ => error.into(),
        }
    }

    #[cold]
    fn refuse_frame(&mut self, frame: Frame<'_>, exception: Exception, effects: &mut Effects) {
        let publishing =
            self.channels.get(&frame.channel).is_some_and(|c| c.publish.is_under_way());
        let exception = exception.during(match frame.kind {
            FrameKind::Method if !publishing => MethodId::of_payload(frame.payload),
            FrameKind::Heartbeat => MethodId::default(),
            _ => MethodId::BASIC_PUBLISH,
        });
        match self.channels.get_mut(&frame.channel) {
            Some(channel) if !exception.is_hard() => {
                self.unfinished_bytes -= channel.publish.abandon();
                channel.fail(exception, effects);
            }
            _ => self.fail(exception, effects),
        }
    }

    fn handle_connection_frame(
        &mut self,
        frame: Frame<'_>,
        effects: &mut Effects,
    ) -> Result<(), Exception> {
        let method = match (frame.channel, frame.kind) {
            (0, FrameKind::Heartbeat) => return Ok(()),
            (0, FrameKind::Method) => Method::decode(frame.payload)?,
            (0, _) => return Err(Code::UnexpectedFrame.because("content on channel 0")),
            _ => return Err(Code::ChannelError.because("the connection is not open yet")),
        };
        match (method, &self.phase) {
            (Method::ConnectionClose { .. }, _) => {
                self.close_for_client(effects);
                Ok(())
            }
            (_, &Phase::Handshake(step)) => self.handle_handshake(step, method, effects),
            (Method::ConnectionUpdateSecret { secret, .. }, _) => {
                effects.actions.push(Action::Renew(secret.0.to_vec()));
                self.is_renewing = true;
                Ok(())
            }
            _ => Err(Code::ChannelError.because(format_args!("{} on channel 0", method.name()))),
        }
    }

    #[inline]
    fn handle_channel_frame(
        &mut self,
        frame: Frame<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<Progress, Exception> {
        let Some(channel) = self.channels.get_mut(&frame.channel) else {
            return self.open_channel(frame, effects).map(|()| Progress::Taken);
        };
        if !channel.is_open() {
            return Ok(self.handle_frame_on_closing_channel(frame, effects));
        }
        let held_before = channel.publish.held_bytes();
        let finished = match frame.kind {
            FrameKind::Method => {
                return channel.handle_method(
                    Method::decode(frame.payload)?,
                    &self.limits,
                    effects,
                );
            }
            FrameKind::Header => channel.publish.header(
                frame.payload,
                self.client.only_user_id(),
                &self.limits,
                now,
            )?,
            FrameKind::Body => channel.publish.body(frame.payload)?,
            FrameKind::Heartbeat => {
                return Err(Code::FrameError.because("heartbeat on a channel other than 0"));
            }
        };
        self.unfinished_bytes = self.unfinished_bytes - held_before + channel.publish.held_bytes();
        match finished {
            Some(message) => channel.submit(message, effects),
            None => publish::check_unfinished(self.unfinished_bytes, &self.limits)?,
        }
        Ok(Progress::Taken)
    }

    fn open_channel(&mut self, frame: Frame<'_>, effects: &mut Effects) -> Result<(), Exception> {
        let number = frame.channel;
        let is_method = frame.kind == FrameKind::Method;
        match is_method.then(|| Method::decode(frame.payload)).transpose()? {
            Some(Method::ChannelOpen { .. }) => {}
            // Both sides closed the channel at once, and this is the last word of that.
            Some(Method::ChannelCloseOk) => return Ok(()),
            _ => return Err(Code::ChannelError.because("expected 'channel.open'")),
        }
        if number > self.client.channel_max {
            return Err(Code::NotAllowed.because(format_args!(
                "channel {number} is above the negotiated channel_max of {}; {}",
                self.client.channel_max, self.limits.max_channels_per_connection
            )));
        }
        self.channels_opened += 1;
        let channel = Channel::open(number, self.channels_opened, self.nonce, effects);
        self.channels.insert(number, channel);
        Ok(())
    }

    fn remove_channel(&mut self, number: u16) {
        if let Some(channel) = self.channels.remove(&number) {
            self.unfinished_bytes -= channel.publish.held_bytes();
        }
    }
}

impl Connection for AmqpConnection {
    fn handle_bytes(&mut self, input: &[u8], now: Time, effects: &mut Effects) -> usize {
        self.stalled = false;
        let mut rest = input;
        while !rest.is_empty() {
            let taken = match &self.phase {
                Phase::Handshake(Step::ProtocolHeader) => self.take_protocol_header(rest, effects),
                Phase::Handshake(Step::Authenticating | Step::Opening) => 0,
                Phase::Open if self.is_renewing => 0,
                Phase::Closing(Closing { framing_lost: true, .. }) | Phase::Closed => rest.len(),
                Phase::Open => self
                    .take_publication(rest, now, effects)
                    .unwrap_or_else(|| self.take_frame(rest, now, effects)),
                _ => self.take_frame(rest, now, effects),
            };
            if taken == 0 {
                break;
            }
            rest = &rest[taken..];
        }
        input.len() - rest.len()
    }

    #[inline]
    fn handle_event(&mut self, event: Event, _: Time, effects: &mut Effects) {
        if let Err(exception) = self.write_event(event, effects) {
            self.fail(exception, effects);
        }
    }

    fn handle_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        if !std::mem::take(&mut self.is_renewing) {
            return self.finish_login(result, effects);
        }
        match result {
            Ok(_) => write_method(effects.output.buffer(), 0, &Method::ConnectionUpdateSecretOk),
            Err(refusal @ Refusal::Unavailable { .. }) => self.fail(refusal.into(), effects),
            Err(refusal) => self.fail(Code::NotAllowed.because(refusal), effects),
        }
    }

    fn introduce(&mut self) -> Introduction {
        self.client.introduce()
    }

    fn allow_impersonation(&mut self) {
        self.client.may_impersonate = true;
    }

    fn handle_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        self.finish_open(result, effects);
    }

    fn handle_interruption(&mut self, why: Interruption, effects: &mut Effects) {
        match why {
            Interruption::Shutdown | Interruption::Dismissed(_) | Interruption::Revoked(_) => {
                self.fail(why.into(), effects)
            }
            Interruption::Failover { .. } => self.lose_engine(&why.into(), effects),
            // A client that has gone quiet will not answer a close either.
            _ => self.lose_framing(why.into(), effects),
        }
    }

    fn write_keepalive(&mut self, output: &mut Output) {
        write_heartbeat(output.buffer());
    }

    fn is_waiting(&self) -> bool {
        self.stalled || matches!(self.phase, Phase::Handshake(Step::Authenticating | Step::Opening))
    }

    fn unfinished_bytes(&self) -> usize {
        self.unfinished_bytes
    }
}

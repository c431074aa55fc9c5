//! Frames on a socket, and heartbeats both ways. After its first failure it only repeats that.

use std::fmt::Display;
use std::time::{Duration, Instant};

use waybill_amqp10::codec::Field;
use waybill_amqp10::codec::frames::{
    AMQP_FRAME, EMPTY_FRAME, Frame, MIN_MAX_FRAME_BYTES, write_frame,
};

use super::socket::Socket;
use crate::abi::*;
use crate::endpoint::Endpoint;
use crate::reason::{Reason, Result};

pub const MAX_FRAME_BYTES: usize = 128 << 10;
/// For each step of connecting.
const MAX_DIAL_WAIT: Duration = Duration::from_secs(10);
/// Against a broker that asks for more than is of use.
const MIN_HEARTBEAT: Duration = Duration::from_millis(100);

pub struct Wire {
    socket: Socket,
    input: Vec<u8>,
    taken_bytes: usize,
    pub peer_frame_bytes: usize,
    patience: Duration,
    /// From when the connection is open.
    send_every: Option<Duration>,
    last_heard: Instant,
    last_sent: Instant,
    failure: Option<Reason>,
}

impl Wire {
    pub fn dial(host: &str, port: u16, endpoint: &Endpoint) -> Result<Self> {
        let patience = 2 * endpoint.heartbeat;
        let mut socket = Socket::dial(host, port, patience.min(MAX_DIAL_WAIT), patience)
            .map_err(|error| reason!(MQRC_HOST_NOT_AVAILABLE, "{error}"))?;
        let mut input = Vec::new();
        if let Some(config) = &endpoint.tls {
            (socket.secure(config.clone(), host, &mut input, patience.min(MAX_DIAL_WAIT)))
                .map_err(|error| reason!(MQRC_SSL_INITIALIZATION_ERROR, "TLS: {error}"))?;
        }
        Ok(Self {
            socket,
            input,
            taken_bytes: 0,
            peer_frame_bytes: MIN_MAX_FRAME_BYTES,
            patience,
            send_every: None,
            last_heard: Instant::now(),
            last_sent: Instant::now(),
            failure: None,
        })
    }

    /// Section 2.4.5.
    pub fn begin_heartbeats(&mut self, peer_idle_millis: Option<u32>) {
        let wanted =
            peer_idle_millis.filter(|it| *it > 0).map(|it| Duration::from_millis(it.into()));
        self.send_every = Some((wanted.unwrap_or(self.patience) / 2).max(MIN_HEARTBEAT));
    }

    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// The broker backs out whatever is not committed.
    pub fn break_off(&mut self, cause: impl Display) -> Reason {
        self.socket.hang_up();
        self.failure.get_or_insert_with(|| reason!(MQRC_CONNECTION_BROKEN, "{cause}")).clone()
    }

    pub fn send<'a>(&mut self, performative: &impl Field<'a>, payload: &[u8]) -> Result<()> {
        let mut frame = Vec::new();
        let size_bytes = write_frame(AMQP_FRAME, 0, performative, payload.len(), &mut frame);
        ensure!(
            size_bytes <= self.peer_frame_bytes,
            MQRC_RESOURCE_PROBLEM,
            "a request of {size_bytes} bytes does not fit a frame"
        );
        frame.extend_from_slice(payload);
        self.send_bytes(&frame)
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.check()?;
        self.socket.send(bytes).map_err(|error| self.break_off(format!("cannot send: {error}")))?;
        self.last_sent = Instant::now();
        Ok(())
    }

    /// Returns how long it is until the next is due.
    pub fn send_heartbeat_if_due(&mut self) -> Result<Duration> {
        let Some(period) = self.send_every else { return Ok(self.patience) };
        if self.last_sent.elapsed() >= period {
            self.send_bytes(&EMPTY_FRAME)?;
        }
        Ok(period.saturating_sub(self.last_sent.elapsed()))
    }

    /// The body of the next frame that has one. `None` if none has come by the deadline.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Option<Vec<u8>>> {
        loop {
            self.check()?;
            self.gather(size_of::<u32>(), deadline)?;
            let Some(size_bytes) = Frame::size_bytes(self.unread()) else { return Ok(None) };
            if size_bytes > MAX_FRAME_BYTES {
                return Err(self.break_off("the broker has sent a frame that is too large"));
            }
            let Some(whole) = self.receive_bytes(size_bytes, deadline)? else { return Ok(None) };
            match Frame::of(whole).map(|frame| frame.body.to_vec()) {
                None => return Err(self.break_off("the broker has sent a malformed frame")),
                Some(body) if body.is_empty() => {}
                body => return Ok(body),
            }
        }
    }

    pub fn receive_bytes(
        &mut self,
        count: usize,
        deadline: Option<Instant>,
    ) -> Result<Option<&[u8]>> {
        if !self.gather(count, deadline)? {
            return Ok(None);
        }
        self.taken_bytes += count;
        Ok(Some(&self.input[self.taken_bytes - count..self.taken_bytes]))
    }

    fn gather(&mut self, count: usize, deadline: Option<Instant>) -> Result<bool> {
        while self.unread().len() < count && self.read_more(deadline)? {}
        Ok(self.unread().len() >= count)
    }

    fn unread(&self) -> &[u8] {
        &self.input[self.taken_bytes..]
    }

    /// Returns false at the deadline. It always looks first, since the silence may be our own.
    fn read_more(&mut self, deadline: Option<Instant>) -> Result<bool> {
        self.input.drain(..std::mem::take(&mut self.taken_bytes));
        loop {
            let left = deadline.map(|it| it.saturating_duration_since(Instant::now()));
            let wait = (self.send_heartbeat_if_due()?)
                .min(self.patience.saturating_sub(self.last_heard.elapsed()))
                .min(left.unwrap_or(Duration::MAX));
            let is_last_look = self.last_heard.elapsed() >= self.patience;
            if self.socket.receive(&mut self.input, wait).map_err(|error| self.break_off(error))? {
                self.last_heard = Instant::now();
                return Ok(true);
            }
            if is_last_look {
                let seconds = self.patience.as_secs();
                return Err(self.break_off(format!("the broker has been silent for {seconds} s")));
            }
            if left.is_some_and(|left| left.is_zero()) {
                return Ok(false);
            }
        }
    }
}

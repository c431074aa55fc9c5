//! Logging in, and requests that wait for their reply.

use std::time::Duration;

use waybill_amqp091::codec::{
    FrameKind, Long, Method, MethodId, PROTOCOL_HEADER, RawTable, encode_table, write_method,
};
use waybill_model::{Table, Value};

use super::frames::{
    CHANNEL, MAX_FRAME_BYTES, malformed, misplaced_content, next_frame, unexpected, write_close,
};
use crate::BenchError;
use crate::link::Handshake;
use crate::url::BrokerUrl;

const CONNECTION_CLASS: u16 = 10;
const MIN_FRAME_BYTES: u32 = 4096;
const NOT_FOUND: u16 = 404;

pub struct Session {
    pub handshake: Handshake,
    pub frame_max: usize,
}

impl Session {
    pub fn open(url: &BrokerUrl, timeout: Duration) -> Result<Self, BenchError> {
        let handshake = Handshake::connect(&url.host, url.port, timeout)?;
        let mut session = Self { handshake, frame_max: MIN_FRAME_BYTES as usize };
        session.handshake.send(PROTOCOL_HEADER)?;
        session.expect(|method| matches!(method, Method::ConnectionStart { .. }).then_some(()))?;
        session.send(&Method::ConnectionStartOk {
            properties: RawTable(&client_properties()),
            mechanism: "PLAIN",
            response: Long(format!("\0{}\0{}", url.user, url.password).as_bytes()),
            locale: b"en_US",
        })?;
        let frame_max = session.expect(|method| match method {
            Method::ConnectionTune { frame_max: 0, .. } => Some(MAX_FRAME_BYTES),
            Method::ConnectionTune { frame_max, .. } => {
                Some(frame_max.clamp(MIN_FRAME_BYTES, MAX_FRAME_BYTES))
            }
            _ => None,
        })?;
        session.frame_max = frame_max as usize;
        session.send(&Method::ConnectionTuneOk {
            channel_max: CHANNEL,
            frame_max,
            heartbeat: 0,
        })?;
        let virtual_host = &url.virtual_host;
        session.call(&Method::ConnectionOpen { virtual_host, reserved: b"", insist: false })?;
        session.call(&Method::ChannelOpen { reserved: b"" })?;
        Ok(session)
    }

    pub fn call(&mut self, request: &Method<'_>) -> Result<(), BenchError> {
        self.send(request)?;
        // This holds for every request that the generator makes, though not for exchange.unbind.
        let reply_id = MethodId { method: request.id().method + 1, ..request.id() };
        self.expect(|reply| (reply.id() == reply_id).then_some(()))
    }

    /// Whether a passive declare finds what it names. If not, the channel is opened again.
    pub fn finds(&mut self, declare: &Method<'_>) -> Result<bool, BenchError> {
        match self.call(declare) {
            Err(BenchError::Closed { code: NOT_FOUND, .. }) => {
                self.send(&Method::ChannelCloseOk)?;
                self.call(&Method::ChannelOpen { reserved: b"" }).map(|()| false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    pub fn send(&mut self, method: &Method<'_>) -> Result<(), BenchError> {
        let channel = if method.id().class == CONNECTION_CLASS { 0 } else { CHANNEL };
        let mut frame = Vec::new();
        write_method(&mut frame, channel, method);
        self.handshake.send(&frame)
    }

    /// Waits for the next method, which is an error unless `accept` takes it.
    pub fn expect<T>(&mut self, accept: impl Fn(Method<'_>) -> Option<T>) -> Result<T, BenchError> {
        loop {
            let (kind, payload) = self.handshake.receive(|input| {
                let frame = next_frame(input)?;
                Ok(frame.map(|frame| ((frame.kind, frame.payload.to_vec()), frame.size_bytes())))
            })?;
            match kind {
                FrameKind::Heartbeat => {}
                FrameKind::Header | FrameKind::Body => return Err(misplaced_content()),
                FrameKind::Method => match Method::decode(&payload).map_err(malformed)? {
                    Method::ConnectionBlocked { .. } | Method::ConnectionUnblocked => {}
                    method => return accept(method).ok_or_else(|| unexpected(&method)),
                },
            }
        }
    }

    pub fn close(mut self) -> Result<(), BenchError> {
        let mut frame = Vec::new();
        write_close(&mut frame);
        self.handshake.send(&frame)?;
        self.expect(|reply| (reply == Method::ConnectionCloseOk).then_some(()))
    }
}

/// Each capability makes the broker explain something that would otherwise look like a stall.
fn client_properties() -> Vec<u8> {
    let capabilities =
        ["authentication_failure_close", "connection.blocked", "consumer_cancel_notify"]
            .map(|name| (name, Value::Bool(true)));
    encode_table(&Table::from([
        ("product", "waybill bench".into()),
        ("capabilities", Value::Table(capabilities.into())),
    ]))
}

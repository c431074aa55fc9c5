//! From a socket to an open session (sections 2.2, 2.4, 2.5 and 5.3).

use waybill_amqp10::codec::frames::*;
use waybill_amqp10::codec::{Field, Item, Symbol, encoded, write_map};

use super::refusal::{self, words_of};
use super::wire::{MAX_FRAME_BYTES, Wire};
use super::{Session, WINDOW};
use crate::abi::*;
use crate::endpoint::{Endpoint, Login};
use crate::reason::{Reason, Result};

/// A durable subscription is named within its container, and to the MQI by its name alone.
const CONTAINER: &str = "mqi";

impl Session {
    /// With the first address that answers.
    pub fn open(endpoint: &Endpoint) -> Result<Self> {
        let mut failure = reason!(MQRC_HOST_NOT_AVAILABLE, "there is no address");
        for (host, port) in &endpoint.addresses {
            failure = match Wire::dial(host, *port, endpoint).and_then(|it| greet(it, endpoint)) {
                Ok(session) => return Ok(session),
                Err(reason) => reason.recoded(MQRC_CONNECTION_BROKEN, MQRC_Q_MGR_NOT_AVAILABLE),
            };
            failure.cause = format!("{host}({port}): {}", failure.cause);
            if failure.code == MQRC_NOT_AUTHORIZED {
                break;
            }
        }
        Err(failure)
    }

    /// Returns once all that the connection has done is durable.
    pub fn close(&mut self) -> Result<()> {
        self.wire.send(&Close::default(), &[])?;
        self.is_closing = true;
        self.wait(|session| (!session.is_closing).then_some(()))
    }
}

fn greet(mut wire: Wire, endpoint: &Endpoint) -> Result<Session> {
    log_in(&mut wire, endpoint.login.as_ref())?;
    exchange_headers(&mut wire, AMQP_HEADER)?;

    let properties = [
        ("product", "Waybill MQI"),
        ("version", env!("CARGO_PKG_VERSION")),
        ("connection_name", &endpoint.program),
    ];
    let properties = encoded(|out| {
        write_map(out, |out| {
            for (name, value) in properties {
                Symbol(name).write(out);
                value.write(out);
            }
            properties.len()
        })
    });
    let hostname = endpoint.virtual_host.as_ref().map(|name| format!("vhost:{name}"));
    let open = Open {
        container_id: CONTAINER,
        hostname: hostname.as_deref(),
        max_frame_size: Some(MAX_FRAME_BYTES as u32),
        idle_time_out: Some(endpoint.heartbeat.as_millis() as u32),
        properties: Item::of(&properties),
        ..Open::default()
    };
    wire.send(&open, &[])?;
    wire.send(
        &Begin { incoming_window: WINDOW, outgoing_window: WINDOW, ..Begin::default() },
        &[],
    )?;

    loop {
        match Performative::read(Item::of(&next_frame(&mut wire)?)) {
            Ok(Performative::Open(open)) => {
                let size_bytes = open.max_frame_size.unwrap_or(u32::MAX) as usize;
                wire.peer_frame_bytes = size_bytes.clamp(MIN_MAX_FRAME_BYTES, MAX_FRAME_BYTES);
                wire.begin_heartbeats(open.idle_time_out);
            }
            Ok(Performative::Begin(begin)) => {
                return Ok(Session::new(wire, begin.next_outgoing_id));
            }
            Ok(Performative::Close(Close { error: Some(error) })) => {
                let code = match error.condition.0 {
                    refusal::UNAUTHORIZED => MQRC_NOT_AUTHORIZED,
                    refusal::NOT_FOUND => MQRC_Q_MGR_NAME_ERROR,
                    refusal::RESOURCE_LIMIT => MQRC_MAX_CONNS_LIMIT_REACHED,
                    _ => MQRC_Q_MGR_NOT_AVAILABLE,
                };
                return Err(reason!(code, "{}", words_of(&error)));
            }
            _ => return Err(stranger()),
        }
    }
}

/// Without a login the broker goes by the client's certificate, or takes it for a guest.
fn log_in(wire: &mut Wire, login: Option<&Login>) -> Result<()> {
    exchange_headers(wire, SASL_HEADER)?;
    let response = login.map(|Login { user, password }| format!("\0{user}\0{password}"));
    let mechanism = Symbol(if login.is_some() { "PLAIN" } else { "ANONYMOUS" });
    let init = SaslInit { mechanism, initial_response: response.as_deref().map(str::as_bytes) };
    wire.send_bytes(&encoded(|out| _ = write_frame(SASL_FRAME, 0, &init, 0, out)))?;
    loop {
        return match Sasl::read(Item::of(&next_frame(wire)?)) {
            Ok(Sasl::Mechanisms(_)) => continue,
            Ok(Sasl::Outcome(SaslOutcome { code: SASL_OK })) => Ok(()),
            Ok(Sasl::Outcome(SaslOutcome { code: SASL_TRY_LATER })) => {
                Err(reason!(MQRC_Q_MGR_NOT_AVAILABLE, "the broker takes no login for now"))
            }
            Ok(Sasl::Outcome(_)) => Err(reason!(MQRC_NOT_AUTHORIZED, "the login is refused")),
            _ => Err(stranger()),
        };
    }
}

fn exchange_headers(wire: &mut Wire, header: &[u8]) -> Result<()> {
    wire.send_bytes(header)?;
    let answer = wire.receive_bytes(header.len(), None)?;
    if answer == Some(header) { Ok(()) } else { Err(stranger()) }
}

fn next_frame(wire: &mut Wire) -> Result<Vec<u8>> {
    wire.receive(None).map(Option::unwrap_or_default)
}

fn stranger() -> Reason {
    reason!(MQRC_Q_MGR_NOT_AVAILABLE, "it does not speak AMQP 1.0; name Waybill's AMQP port")
}

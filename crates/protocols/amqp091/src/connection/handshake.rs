//! From the protocol header to `connection.open-ok` (section 2.2.4).

use std::time::Duration;

use waybill_model::{
    Action, Credentials, Effects, Introduction, Limits, Login, Quoted, Refusal, Table, Value,
};

use super::{AmqpConnection, Phase};
use crate::codec::{Long, Method, PROTOCOL_HEADER, RawTable, encode_table, write_method};
use crate::exception::{Code, Exception};

const FRAME_MAX: u32 = 128 << 10;
const FRAME_MIN: u32 = 4096;

const MAX_NAME_BYTES: usize = 255;

/// How clients of AMQP 0-9 begin. RabbitMQ answers them in 0-9-1.
const OLD_PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x01\x01\0\x09";

/// What the connection is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    ProtocolHeader,
    StartOk,
    Authenticating,
    TuneOk,
    Open,
    Opening,
}

/// What the handshake settles.
pub struct Client {
    user: String,
    pub may_impersonate: bool,
    pub channel_max: u16,
    pub frame_max: usize,
    pub max_payload_bytes: u32,
    heartbeat_seconds: u16,
    pub wants_cancel_notices: bool,
    pub wants_blocked_notices: bool,
    wants_login_failure: bool,
    has_certificate: bool,
    refusal: Option<Box<Refusal>>,
    /// Until the connection opens.
    introduction: Option<Box<Introduction>>,
}

impl Client {
    pub fn new(limits: &Limits, heartbeat_seconds: u16) -> Self {
        Self {
            user: String::new(),
            may_impersonate: false,
            channel_max: limits.max_channels_per_connection.value.try_into().unwrap_or(u16::MAX),
            frame_max: FRAME_MAX as usize,
            max_payload_bytes: limits.max_login_frame_bytes.value.try_into().unwrap_or(u32::MAX),
            heartbeat_seconds,
            wants_cancel_notices: false,
            wants_blocked_notices: false,
            wants_login_failure: false,
            has_certificate: false,
            refusal: None,
            introduction: None,
        }
    }

    /// `None` if its messages may claim any.
    #[inline]
    pub fn only_user_id(&self) -> Option<&str> {
        (!self.may_impersonate).then_some(&self.user)
    }

    pub fn introduce(&mut self) -> Introduction {
        let introduction = *self.introduction.take().unwrap_or_default();
        Introduction { heartbeat_seconds: self.heartbeat_seconds.into(), ..introduction }
    }

    fn note_introduction(&mut self, mut properties: Table, mechanism: &str) {
        let name = properties.get("connection_name").and_then(Value::as_text);
        let name = name.map(|name| name[..name.floor_char_boundary(MAX_NAME_BYTES)].into());
        let mut room_bytes = Introduction::MAX_PROPERTIES_BYTES;
        properties.0.retain(|property| {
            let size_bytes = encode_table(&Table(vec![property.clone()])).len();
            room_bytes.checked_sub(size_bytes).inspect(|&left| room_bytes = left).is_some()
        });
        properties.0.shrink_to_fit();
        self.introduction = Some(Box::new(Introduction {
            protocol: "AMQP 0-9-1",
            name,
            mechanism: self.mechanisms().split(' ').find(|offered| *offered == mechanism),
            heartbeat_seconds: 0,
            properties,
        }));
    }

    fn mechanisms(&self) -> &'static str {
        if self.has_certificate { "PLAIN AMQPLAIN EXTERNAL" } else { "PLAIN AMQPLAIN" }
    }

    fn login(&self, mechanism: &str, response: &[u8], limits: &Limits) -> Result<Login, Exception> {
        let credentials = match mechanism {
            "PLAIN" => Credentials::of_sasl_plain(response),
            "AMQPLAIN" => amqplain(&RawTable(response).decode(limits.max_nesting_depth)?),
            // The certificate alone says who it is. Some clients fill the response with rubbish.
            "EXTERNAL" if self.has_certificate => return Ok(Login::Unnamed),
            "EXTERNAL" => {
                return Err(Code::CommandInvalid.because(
                    "EXTERNAL needs a client certificate with a name (setting tls_client_ca)",
                ));
            }
            _ => {
                return Err(Code::CommandInvalid.because(format_args!(
                    "unknown authentication mechanism {}; use PLAIN or AMQPLAIN",
                    Quoted(mechanism)
                )));
            }
        };
        let malformed =
            || Code::SyntaxError.because(format_args!("malformed {mechanism} response"));
        credentials.map(Login::Password).ok_or_else(malformed)
    }

    fn note_capabilities(&mut self, properties: &Table) {
        let Some(Value::Table(capabilities)) = properties.get("capabilities") else { return };
        let has = |name| capabilities.get(name) == Some(&Value::Bool(true));
        self.wants_cancel_notices = has("consumer_cancel_notify");
        self.wants_blocked_notices = has("connection.blocked");
        self.wants_login_failure = has("authentication_failure_close");
    }

    /// Zero means that the client has no limit of its own.
    fn tune(&mut self, channel_max: u16, frame_max: u32, limits: &Limits) -> Result<(), Exception> {
        if channel_max > self.channel_max {
            return Err(Code::NotAllowed.because(format_args!(
                "negotiated channel_max = {channel_max}, but {}",
                limits.max_channels_per_connection
            )));
        }
        if frame_max != 0 && !(FRAME_MIN..=FRAME_MAX).contains(&frame_max) {
            return Err(Code::NotAllowed.because(format_args!(
                "negotiated frame_max = {frame_max} is not between {FRAME_MIN} and {FRAME_MAX}"
            )));
        }
        if channel_max != 0 {
            self.channel_max = channel_max;
        }
        if frame_max != 0 {
            self.frame_max = frame_max as usize;
        }
        Ok(())
    }
}

impl AmqpConnection {
    /// The EXTERNAL mechanism is for a client whose certificate names a user.
    pub fn offer_external(mut self, has_certificate: bool) -> Self {
        self.client.has_certificate = has_certificate;
        self
    }

    /// The client gets this in place of `connection.start`.
    pub fn refuse_with(mut self, refusal: Option<Refusal>) -> Self {
        self.client.refusal = refusal.map(Box::new);
        self
    }

    pub(super) fn take_protocol_header(&mut self, input: &[u8], effects: &mut Effects) -> usize {
        let header = &input[..input.len().min(PROTOCOL_HEADER.len())];
        if !PROTOCOL_HEADER.starts_with(header) && !OLD_PROTOCOL_HEADER.starts_with(header) {
            // Section 4.2.2: answer with the header that would have worked, and close.
            effects.output.buffer().extend_from_slice(PROTOCOL_HEADER);
            effects.actions.push(Action::Failed { cause: "not an AMQP 0-9-1 client".into() });
            self.hang_up(effects);
            return input.len();
        }
        if header.len() < PROTOCOL_HEADER.len() {
            return 0;
        }
        if let Some(refusal) = self.client.refusal.take() {
            self.phase = Phase::Handshake(Step::StartOk);
            self.fail((*refusal).into(), effects);
            return header.len();
        }
        let properties = encode_table(&server_properties());
        let start = Method::ConnectionStart {
            major: 0,
            minor: 9,
            properties: RawTable(&properties),
            mechanisms: Long(self.client.mechanisms().as_bytes()),
            locales: Long(b"en_US"),
        };
        write_method(effects.output.buffer(), 0, &start);
        self.phase = Phase::Handshake(Step::StartOk);
        header.len()
    }

    pub(super) fn handle_handshake(
        &mut self,
        step: Step,
        method: Method<'_>,
        effects: &mut Effects,
    ) -> Result<(), Exception> {
        let next = match (step, method) {
            (Step::StartOk, Method::ConnectionStartOk { properties, mechanism, response, .. }) => {
                let properties = properties.decode(self.limits.max_nesting_depth)?;
                self.client.note_capabilities(&properties);
                self.client.note_introduction(properties, mechanism);
                let login = self.client.login(mechanism, response.0, &self.limits)?;
                effects.actions.push(Action::Login(login));
                Step::Authenticating
            }
            (Step::TuneOk, Method::ConnectionTuneOk { channel_max, frame_max, heartbeat }) => {
                self.client.tune(channel_max, frame_max, &self.limits)?;
                self.client.heartbeat_seconds = heartbeat;
                if heartbeat != 0 {
                    // Section 4.2.7: two intervals without a byte end the connection.
                    let interval = Duration::from_secs(heartbeat.into());
                    let (send_after, give_up_after) = (interval / 2, interval * 2);
                    effects.actions.push(Action::Keepalive {
                        send_after: Some(send_after),
                        give_up_after: Some(give_up_after),
                    });
                }
                Step::Open
            }
            (Step::Open, Method::ConnectionOpen { virtual_host, .. }) => {
                effects.actions.push(Action::Open { virtual_host: Some(virtual_host.to_owned()) });
                Step::Opening
            }
            _ => {
                let name = method.name();
                return Err(Code::CommandInvalid.because(format_args!("{name} is out of turn")));
            }
        };
        self.phase = Phase::Handshake(next);
        Ok(())
    }

    pub(super) fn finish_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Handshake(Step::Authenticating)) {
            return;
        }
        match result {
            Ok(user) => {
                self.client.user = user.to_owned();
                let tune = Method::ConnectionTune {
                    channel_max: self.client.channel_max,
                    frame_max: FRAME_MAX,
                    heartbeat: self.client.heartbeat_seconds,
                };
                write_method(effects.output.buffer(), 0, &tune);
                self.phase = Phase::Handshake(Step::TuneOk);
            }
            Err(refusal @ Refusal::Unavailable { .. }) => self.fail(refusal.into(), effects),
            Err(refusal) if self.client.wants_login_failure => self.fail(refusal.into(), effects),
            Err(refusal) => {
                effects.actions.push(Action::Failed { cause: refusal.to_string() });
                self.hang_up(effects);
            }
        }
    }

    pub(super) fn finish_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        if !matches!(self.phase, Phase::Handshake(Step::Opening)) {
            return;
        }
        if let Err(refusal) = result {
            return self.fail(refusal.into(), effects);
        }
        write_method(effects.output.buffer(), 0, &Method::ConnectionOpenOk { reserved: b"" });
        // Some clients count only the payload against frame_max, and RabbitMQ lets them.
        self.client.max_payload_bytes = self.client.frame_max as u32;
        self.phase = Phase::Open;
    }
}

fn server_properties() -> Table {
    let capabilities = [
        "publisher_confirms",
        "exchange_exchange_bindings",
        "basic.nack",
        "consumer_cancel_notify",
        "connection.blocked",
        "authentication_failure_close",
        "per_consumer_qos",
        "consumer_priorities",
        "direct_reply_to",
    ];
    Table::from([
        ("product", "Waybill".into()),
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("platform", "Rust".into()),
        ("capabilities", Value::Table(capabilities.map(|name| (name, Value::Bool(true))).into())),
    ])
}

fn amqplain(response: &Table) -> Option<Credentials> {
    let password = match response.get("PASSWORD")? {
        Value::Text(text) => text.as_bytes(),
        Value::Bytes(bytes) => bytes,
        _ => return None,
    };
    let user = response.get("LOGIN")?.as_text()?.to_owned();
    Some(Credentials { user, password: password.to_vec() })
}

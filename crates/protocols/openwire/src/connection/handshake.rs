//! From the greeting to the login, and the claim to a client id.

use std::sync::Arc;
use std::time::Duration;

use waybill_model::{Action, Effects, Introduction, Login, Refusal, Request, Table, Value};

use super::answers::{Awaited, MAIN};
use super::{OpenWireConnection, Phase};
use crate::calls::Call;
use crate::codec::commands::{BrokerInfo, ConnectionInfo, WireFormatInfo};
use crate::codec::identifiers::BrokerId;
use crate::codec::{Codec, DecodeError, Dialect, VERSIONS, primitives};
use crate::fault::Fault;

const CACHE_SIZE: u16 = 512;
const MAX_INACTIVITY_MILLIS: i64 = 30_000;
const MIN_KEEPALIVE_MILLIS: u64 = 30;

#[derive(Default)]
pub struct Identity {
    pub user: Box<str>,
    pub may_impersonate: bool,
    pub connection_id: String,
    pub client_id: String,
    /// Such a client renames `javax.jms` by itself only in version 12 of the wire format.
    pub is_jakarta: bool,
    inactivity_millis: u64,
    /// The client library, as it has named itself.
    library: Table,
}

impl OpenWireConnection {
    /// Each end says what it can do, and then both do what both can.
    pub(super) fn greet(
        &mut self,
        theirs: &WireFormatInfo<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        if theirs.magic != WireFormatInfo::MAGIC {
            return Err(DecodeError::NoMagic.into());
        }
        let options =
            theirs.options.map(primitives::decode_properties).transpose()?.unwrap_or_default();
        let ours = primitives::encode_map(&Table::from([
            ("TightEncodingEnabled", Value::Bool(true)),
            ("CacheEnabled", Value::Bool(true)),
            ("CacheSize", Value::I32(CACHE_SIZE.into())),
            ("SizePrefixDisabled", Value::Bool(false)),
            ("StackTraceEnabled", Value::Bool(false)),
            ("TcpNoDelayEnabled", Value::Bool(true)),
            ("MaxInactivityDuration", Value::I64(MAX_INACTIVITY_MILLIS)),
            ("MaxInactivityDurationInitalDelay", Value::I64(10_000)),
            ("MaxFrameSize", Value::I64(self.max_frame_bytes() as i64)),
            ("ProviderName", "Waybill".into()),
            ("ProviderVersion", env!("CARGO_PKG_VERSION").into()),
        ]));
        let (magic, version) = (WireFormatInfo::MAGIC, *VERSIONS.end());
        self.write(&WireFormatInfo { magic, version, options: Some(&ours) }, effects);
        if theirs.version < *VERSIONS.start() {
            return Err(Fault::OldVersion(theirs.version));
        }

        let is_on = |name| options.get(name) == Some(&Value::Bool(true));
        let number = |name| options.get(name).and_then(Value::as_integer).unwrap_or(0).max(0);
        let cache_size = match number("CacheSize") {
            _ if !is_on("CacheEnabled") => 0,
            // `OpenWireFormat` takes this for half of the numbers that there are.
            0 => i16::MAX as u16 / 2,
            size => size.min(CACHE_SIZE.into()) as u16,
        };
        let (version, is_tight) = (version.min(theirs.version), is_on("TightEncodingEnabled"));
        (self.codec, self.phase) =
            (Codec::new(Dialect { version, is_tight, cache_size }), Phase::Anonymous);
        self.write_broker_info(self.nonce, effects);

        let millis = number("MaxInactivityDuration").min(MAX_INACTIVITY_MILLIS) as u64;
        let period = |millis: u64| Duration::from_millis(millis.max(MIN_KEEPALIVE_MILLIS));
        let is_watched = millis > 0;
        effects.actions.push(Action::Keepalive {
            send_after: is_watched.then(|| period(millis / 3)),
            // ActiveMQ looks once in each period, and so takes up to two.
            give_up_after: is_watched.then(|| period(2 * millis)),
        });
        self.identity.inactivity_millis = millis;
        let text = |name| options.get(name).and_then(Value::as_text).unwrap_or_default();
        let release =
            text("ProviderVersion").split('.').next().and_then(|major| major.parse::<u32>().ok());
        self.identity.is_jakarta = text("ProviderName") == "ActiveMQ" && release >= Some(6);
        for (option, name) in [("ProviderName", "product"), ("ProviderVersion", "version")] {
            let text = Some(text(option)).filter(|text| (1..256).contains(&text.len()));
            self.identity.library.0.extend(text.map(|text| (name.into(), text.into())));
        }
        Ok(())
    }

    /// The id decides `XAResource.isSameRM`, so it is this connection's own until its virtual host
    /// and its user are known.
    fn write_broker_info(&mut self, id: u64, effects: &mut Effects) {
        let broker = Some(Arc::new(BrokerId { value: format!("ID:waybill-{id:016x}") }));
        self.write(
            &BrokerInfo { broker, name: Some("waybill".into()), ..BrokerInfo::default() },
            effects,
        );
    }

    pub(super) fn log_in(
        &mut self,
        info: ConnectionInfo<'_>,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let connection_id = &info.connection.as_ref().ok_or(Fault::Missing("connection id"))?.value;
        match self.phase {
            Phase::Open if *connection_id == self.identity.connection_id => {
                self.respond(info.header, Ok(()), effects);
                return Ok(());
            }
            Phase::Open => {
                return Err(Fault::OutOfOrder("a socket carries one connection at a time"));
            }
            _ => self.phase = Phase::LoggingIn(info.header),
        }
        self.identity.connection_id.clone_from(connection_id);
        self.identity.client_id =
            if info.client_id.is_empty() { connection_id.clone() } else { info.client_id };
        self.failover.begin(info.is_fault_tolerant, info.is_reconnect);
        let password = info.password.unwrap_or_default();
        let login = Login::of(&info.user, password.as_bytes(), Login::Qualified);
        effects.actions.push(Action::Login(login));
        Ok(())
    }

    pub(super) fn finish_login(&mut self, result: Result<&str, Refusal>, effects: &mut Effects) {
        match result {
            _ if !matches!(self.phase, Phase::LoggingIn(_)) => {}
            Ok(_) if self.channels.is_main_open => self.attach(effects),
            Ok(user) => {
                self.identity.user = user.into();
                effects.actions.push(Action::Open { virtual_host: None });
            }
            Err(refusal) => self.refuse_login(refusal, effects),
        }
    }

    pub(super) fn introduction(&mut self) -> Introduction {
        const NAMES: [&str; 7] = [
            "OpenWire 6",
            "OpenWire 7",
            "OpenWire 8",
            "OpenWire 9",
            "OpenWire 10",
            "OpenWire 11",
            "OpenWire 12",
        ];
        Introduction {
            protocol: NAMES[(self.codec.dialect().version - VERSIONS.start()) as usize],
            name: Some(self.identity.client_id.as_str().into()),
            heartbeat_seconds: self.identity.inactivity_millis.div_ceil(1000) as u32,
            properties: std::mem::take(&mut self.identity.library),
            ..Introduction::default()
        }
    }

    pub(super) fn finish_open(&mut self, result: Result<(), Refusal>, effects: &mut Effects) {
        match result {
            _ if !matches!(self.phase, Phase::LoggingIn(_)) => {}
            Ok(()) => {
                self.channels.is_main_open = true;
                for request in
                    [Request::OpenChannel, Request::SurviveErrors, Request::FailOnRefusal]
                {
                    self.channels.ask(MAIN, request, Awaited::Nothing, effects);
                }
                self.attach(effects);
            }
            Err(refusal) => self.refuse_login(refusal, effects),
        }
    }

    fn attach(&mut self, effects: &mut Effects) {
        let Identity { connection_id, client_id, .. } = &self.identity;
        let call = Call::Attach {
            connection_id: connection_id.clone(),
            client_id: client_id.clone(),
            nonce: self.nonce,
        };
        self.channels.submit(MAIN, call.on(MAIN, None), Awaited::Attachment, effects);
    }

    pub(super) fn welcome(
        &mut self,
        resource_manager: u64,
        last_begun: Option<i32>,
        effects: &mut Effects,
    ) {
        let Phase::LoggingIn(header) = self.phase else { return };
        self.phase = Phase::Open;
        self.write_broker_info(resource_manager, effects);
        self.failover.resume(last_begun, effects);
        self.respond(header, Ok(()), effects);
    }

    /// The client may try again with another client id.
    pub(super) fn turn_away(&mut self, fault: Fault, effects: &mut Effects) {
        let Phase::LoggingIn(header) = self.phase else { return };
        self.respond_with(header, &fault, effects);
        self.phase = Phase::Anonymous;
        // Nobody waits for the answer to a command that is replayed.
        if self.failover.may_be_replaying || !header.wants_response {
            self.fail(fault, effects);
        }
    }

    fn refuse_login(&mut self, refusal: Refusal, effects: &mut Effects) {
        let Phase::LoggingIn(header) = self.phase else { return };
        // An exception would reach the application, where a closed socket makes it try another node.
        let fails_over =
            self.failover.is_fault_tolerant && matches!(refusal, Refusal::Unavailable { .. });
        let fault = Fault::from(refusal);
        if !fails_over {
            self.respond_with(header, &fault, effects);
            effects.actions.push(Action::Failed { cause: fault.to_string() });
        }
        let is_unheard = !fails_over && (self.failover.may_be_replaying || !header.wants_response);
        self.close(is_unheard.then_some(fault), effects);
    }
}

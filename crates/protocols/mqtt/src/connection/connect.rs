//! From the CONNECT to the CONNACK (sections 3.1 and 3.2).

use std::time::Duration;

use waybill_model::{
    Action, Command, Effects, Introduction, Login, Message, Request, Time, fingerprint,
};

use super::deliver::Outbound;
use super::{MqttConnection, Phase, check_size};
use crate::address::escaped;
use crate::calls::{Attach, Attached, CHANNEL, Call};
use crate::codec::{
    Connect, Fault, FixedHeader, Kind, PropertyId, PropertyValue, Reader, Reason, Version, Writer,
};

/// It is part of the name by which each subscription finds its queue.
const MAX_CLIENT_ID_BYTES: usize = 8 << 10;

pub struct Greeting {
    /// Until the login has succeeded, and with the will.
    attach: Option<(Attach, Option<Message>)>,
    /// Those of the CONNACK.
    properties: Vec<u8>,
    keep_alive_seconds: u16,
}

impl MqttConnection {
    pub(super) fn take_connect(
        &mut self,
        input: &[u8],
        now: Time,
        effects: &mut Effects,
    ) -> Result<usize, Fault> {
        if input[0] != Kind::Connect.first_byte() {
            return Err(Fault::protocol_error("the first packet is not a CONNECT")); // [MQTT-3.1.0-1]
        }
        let Some(header) = FixedHeader::decode(input, self.client.version)? else { return Ok(0) };
        let body = &input[header.size_bytes..input.len().min(header.packet_bytes())];
        if body.len() < header.remaining_bytes.min(Connect::VERSION_BYTES) {
            return Ok(0);
        }
        self.client.version = Connect::version(&mut Reader(body))?;
        self.client.has_named_protocol = true;
        FixedHeader::decode(input, self.client.version)?;
        check_size("CONNECT", header.remaining_bytes, self.limits.max_login_frame_bytes)?;
        if body.len() < header.remaining_bytes {
            return Ok(0);
        }
        self.connect(&Connect::decode(body)?, now, effects)?;
        Ok(header.packet_bytes())
    }

    fn connect(
        &mut self,
        connect: &Connect<'_>,
        now: Time,
        effects: &mut Effects,
    ) -> Result<(), Fault> {
        let number = |id| connect.properties.number(id);
        let has = |id| connect.properties.get(id).is_some();
        if let Some(bytes) = number(PropertyId::MaximumPacketSize) {
            self.client.max_packet_bytes = self.client.max_packet_bytes.min(bytes as usize);
        }
        self.client.wants_problem_information =
            number(PropertyId::RequestProblemInformation) != Some(0);
        if has(PropertyId::AuthenticationMethod) {
            return Err(
                Reason::BadAuthenticationMethod.because("no authentication method is supported")
            );
        }
        if has(PropertyId::AuthenticationData) {
            return Err(Fault::protocol_error(
                "Authentication Data needs an Authentication Method",
            ));
        }
        self.client.id = self.client_id(connect)?;
        self.client.origin = fingerprint(self.client.id.as_bytes());

        let asked_seconds = match self.client.version {
            Version::V5 => number(PropertyId::SessionExpiryInterval).unwrap_or(0),
            _ if connect.clean_start => 0,
            _ => u32::MAX,
        };
        self.client.asked_to_last = asked_seconds > 0;
        let window = number(PropertyId::ReceiveMaximum)
            .unwrap_or(u32::MAX)
            .min(self.limits.mqtt_max_in_flight.value as u32);
        let aliases = number(PropertyId::TopicAliasMaximum)
            .unwrap_or(0)
            .min(self.limits.mqtt_max_topic_aliases.value as u32);
        self.outbound = Outbound::new(window as u16, aliases as u16);

        let will = connect.will.as_ref();
        let attach = Attach {
            client: self.client.id.to_string(),
            clean_start: connect.clean_start,
            expiry_seconds: self.granted_expiry(asked_seconds),
            window: window as u16,
            can_be_refused: self.client.is_v5(),
            will_delay_seconds: will
                .and_then(|will| will.publish.properties.number(PropertyId::WillDelayInterval))
                .unwrap_or(0),
        };
        let will = will.map(|will| self.build_will(will, now)).transpose()?;
        let properties = self.connack_properties(connect, asked_seconds);
        self.phase = Phase::Greeting(Box::new(Greeting {
            attach: Some((attach, will)),
            properties,
            keep_alive_seconds: connect.keep_alive_seconds,
        }));

        // [MQTT-3.1.2-22]
        let patience = Duration::from_millis(1500 * u64::from(connect.keep_alive_seconds));
        let give_up_after = Some(patience).filter(|patience| !patience.is_zero());
        effects.actions.push(Action::Keepalive { send_after: None, give_up_after });
        let (user, password) = (connect.user.unwrap_or(""), connect.password.unwrap_or(&[]));
        effects.actions.push(Action::Login(Login::of(user, password, Login::Qualified)));
        Ok(())
    }

    fn client_id(&self, connect: &Connect<'_>) -> Result<Box<str>, Fault> {
        match (connect.client, self.client.version, connect.clean_start) {
            ("", Version::V5, _) | ("", Version::V3_1_1, true) => {
                Ok(format!("waybill{:016x}", self.nonce).into())
            }
            ("", ..) => Err(Reason::ClientIdentifierNotValid
                .because("an empty client id needs a clean session, and MQTT 3.1.1 or later")),
            (id, ..) if id.len() > MAX_CLIENT_ID_BYTES => Err(Reason::ClientIdentifierNotValid
                .because(format_args!("a client id has at most {MAX_CLIENT_ID_BYTES} bytes"))),
            (id, ..) => Ok(id.into()),
        }
    }

    pub(super) fn granted_expiry(&self, asked_seconds: u32) -> u32 {
        asked_seconds.min(self.limits.mqtt_max_session_seconds.value as u32)
    }

    /// The largest packet that the client is told it may send.
    pub(super) fn max_packet_bytes(&self) -> u64 {
        self.limits.max_whole_message_bytes()
    }

    fn connack_properties(&self, connect: &Connect<'_>, asked_seconds: u32) -> Vec<u8> {
        let (mut properties, limits) = (Vec::new(), &self.limits);
        let writer = &mut Writer(&mut properties);
        let no_limit = 5 + FixedHeader::MAX_REMAINING_BYTES as u64;
        // Each with the value that goes without saying.
        for (id, value, default) in [
            (
                PropertyId::SessionExpiryInterval,
                self.granted_expiry(asked_seconds).into(),
                asked_seconds.into(),
            ),
            (PropertyId::ReceiveMaximum, limits.mqtt_receive_maximum.value, u16::MAX.into()),
            (PropertyId::MaximumPacketSize, self.max_packet_bytes().min(no_limit), no_limit),
            (PropertyId::TopicAliasMaximum, limits.mqtt_max_topic_aliases.value, 0),
        ] {
            if value != default {
                writer.property(id, PropertyValue::Number(value as u32));
            }
        }
        if connect.client.is_empty() {
            writer.property(
                PropertyId::AssignedClientIdentifier,
                PropertyValue::Text(&self.client.id),
            );
        }
        if connect.properties.number(PropertyId::RequestResponseInformation) == Some(1) {
            let topic = format!("replies/{}", escaped(self.client.id.as_bytes()));
            writer.property(PropertyId::ResponseInformation, PropertyValue::Text(&topic));
        }
        properties
    }

    pub(super) fn introduction(&self) -> Introduction {
        let Phase::Greeting(greeting) = &self.phase else { return Introduction::default() };
        Introduction {
            protocol: match self.client.version {
                Version::V3_1 => "MQTT 3.1",
                Version::V3_1_1 => "MQTT 3.1.1",
                Version::V5 => "MQTT 5.0",
            },
            name: Some(self.client.id.clone()),
            heartbeat_seconds: greeting.keep_alive_seconds.into(),
            ..Introduction::default()
        }
    }

    pub(super) fn attach(&mut self, effects: &mut Effects) {
        if let Phase::Greeting(greeting) = &mut self.phase
            && let Some((attach, will)) = greeting.attach.take()
        {
            effects.commands.push(Command::request(CHANNEL, Request::OpenChannel));
            Call::Attach(attach).send(will, effects);
        }
    }

    pub(super) fn finish_connect(&mut self, attached: Attached, effects: &mut Effects) {
        let Phase::Greeting(greeting) = &self.phase else { return };
        // MQTT 3.1 has no Session Present.
        let is_present = attached.is_resumed && self.client.version != Version::V3_1;
        let fits = self.client.write_if_it_fits(Kind::Connack, effects.output.buffer(), |writer| {
            writer.byte(is_present.into()).byte(Reason::Success as u8);
            if self.client.is_v5() {
                writer.properties(&greeting.properties);
            }
        });
        if !fits {
            let cause = "the client's Maximum Packet Size has no room for the CONNACK";
            return self.fail(Reason::PacketTooLarge.because(cause), effects);
        }
        self.phase = Phase::Open;
        self.client.is_lasting = attached.is_lasting;
        self.answers.resume(attached.remembered);
        attached.subscriptions.into_iter().for_each(|held| self.subscriptions.insert(held));
        self.resume_flights(attached.flights, effects);
    }
}

//! Connecting, and requests that wait for their reply.

use waybill_mqtt::codec::{
    Kind, PropertyId, PropertyValue, Qos, Reader, Version, Writer, write_packet,
};

use super::packets::{
    FIRST_FAILURE, next_packet, read_properties, refusal, unexpected, write_empty,
};
use crate::BenchError;
use crate::link::Handshake;
use crate::url::BrokerUrl;
use crate::workload::Workload;

const CLEAN_START: u8 = 0b0000_0010;
const USER_AND_PASSWORD: u8 = 0b1100_0000;
/// No pings are sent during a run, and some brokers refuse 0, which would say so.
const KEEP_ALIVE_SECONDS: u16 = u16::MAX;
/// Only a run that is killed leaves its sessions to expire.
const SESSION_EXPIRY_SECONDS: u32 = 3_600;

pub struct Session {
    pub handshake: Handshake,
    pub receive_maximum: u64,
    version: Version,
}

impl Session {
    pub fn open(
        url: &BrokerUrl,
        workload: &Workload,
        client_id: &str,
        is_lasting: bool,
    ) -> Result<Self, BenchError> {
        let handshake = Handshake::connect(&url.host, url.port, workload.timeout)?;
        let version = workload.mqtt_version;
        let mut session = Self { handshake, receive_maximum: u16::MAX.into(), version };
        let connack =
            session.call(&connect(url, workload, client_id, is_lasting), Kind::Connack)?;

        let body = &mut Reader(&connack);
        let (_flags, code) = (body.byte()?, body.byte()?);
        let properties = read_properties(body, version)?;
        if code != 0 {
            return Err(refusal("the login", code, properties));
        }
        if let Some(limit @ 1..) = properties.number(PropertyId::ReceiveMaximum) {
            session.receive_maximum = limit.into();
        }
        Ok(session)
    }

    /// Fails if the broker grants a lower QoS, which would make its figures look better.
    pub fn subscribe(&mut self, filter: &str, qos: Qos) -> Result<(), BenchError> {
        let mut request = Vec::new();
        write_packet(&mut request, Kind::Subscribe, |packet| {
            packet.u16(1);
            if self.version == Version::V5 {
                packet.properties(&[]);
            }
            packet.string(filter).byte(qos as u8);
        });
        let suback = self.call(&request, Kind::Suback)?;

        let body = &mut Reader(&suback);
        let (_id, properties) = (body.u16()?, read_properties(body, self.version)?);
        match body.byte()? {
            granted if granted == qos as u8 => Ok(()),
            code @ FIRST_FAILURE.. => Err(refusal("the subscription", code, properties)),
            granted => {
                let reason = format!("it grants QoS {granted}");
                Err(BenchError::Refused { what: "--qos", reason })
            }
        }
    }

    pub fn close(mut self) -> Result<(), BenchError> {
        let mut packet = Vec::new();
        write_empty(&mut packet, Kind::Disconnect);
        self.handshake.send(&packet)
    }

    /// Returns the reply without its fixed header.
    fn call(&mut self, request: &[u8], reply: Kind) -> Result<Vec<u8>, BenchError> {
        self.handshake.send(request)?;
        self.handshake.receive(|mut input| match next_packet(&mut input, self.version)? {
            Some((header, body)) if header.kind != reply => Err(unexpected(header.kind, body)),
            found => Ok(found.map(|(header, body)| (body.0.to_vec(), header.packet_bytes()))),
        })
    }
}

/// Section 3.1
fn connect(url: &BrokerUrl, workload: &Workload, client_id: &str, is_lasting: bool) -> Vec<u8> {
    let is_v5 = workload.mqtt_version == Version::V5;
    let flags = if is_lasting { 0 } else { CLEAN_START }
        | if url.has_login { USER_AND_PASSWORD } else { 0 };
    let expiry_seconds = if is_lasting { SESSION_EXPIRY_SECONDS } else { 0 };
    let mut properties = Vec::new();
    Writer(&mut properties)
        .property(PropertyId::SessionExpiryInterval, PropertyValue::Number(expiry_seconds))
        .property(PropertyId::ReceiveMaximum, PropertyValue::Number(workload.prefetch.into()));

    let mut out = Vec::new();
    write_packet(&mut out, Kind::Connect, |packet| {
        packet.string("MQTT").byte(if is_v5 { 5 } else { 4 }).byte(flags).u16(KEEP_ALIVE_SECONDS);
        if is_v5 {
            packet.properties(&properties);
        }
        packet.string(client_id);
        if url.has_login {
            packet.string(&url.user).string(&url.password);
        }
    });
    out
}

//! What a client is told when this node cannot serve it.

use std::sync::Arc;

use bytes::Buf;
use waybill_host::{Config, Host, Input};
use waybill_model::*;
use waybill_mqtt::codec::{Kind, write_packet};
use waybill_mqtt::{MqttConnection, MqttFormat};

const ID: ConnectionId = ConnectionId(1);
const NOW: Time = Time(1000);
const FORMATS: Formats = Formats(&[&MqttFormat]);

const REFERENCE: &[u8] = b"\x1c\0\x06b:1883";
const REASON: &[u8] = b"\x1f\0\x10lost; try b:1883";

struct Device {
    connection: MqttConnection,
    effects: Effects,
}

impl Device {
    /// It has sent its CONNECT.
    fn new(level: u8, max_packet_bytes: u8) -> Self {
        let (peer, limits) = (([127, 0, 0, 1], 1883).into(), Arc::new(Limits::DEFAULT));
        let setup = Setup { id: ID, peer, local: peer, nonce: 0, limits, formats: FORMATS };
        let mut device =
            Self { connection: MqttConnection::new(setup), effects: Effects::default() };
        let mut connect = Vec::new();
        write_packet(&mut connect, Kind::Connect, |writer| {
            writer.string(if level == 3 { "MQIsdp" } else { "MQTT" }).byte(level).byte(2).u16(0);
            if level == 5 {
                writer.properties(&[0x27, 0, 0, 0, max_packet_bytes]);
            }
            writer.string("meter");
        });
        device.send(&connect);
        device
    }

    /// It has had its CONNACK, from a host that is then gone.
    fn connected(level: u8, max_packet_bytes: u8) -> Self {
        let mut device = Self::new(level, max_packet_bytes);
        let Self { connection, effects } = &mut device;
        connection.handle_login(Ok("guest"), effects);
        connection.handle_open(Ok(()), effects);

        let (limits, services) = (Arc::new(Limits::DEFAULT), &[waybill_mqtt::new_service as _]);
        let config =
            Config { virtual_host: "/".into(), limits, formats: FORMATS, services, seed: 0 };
        let mut host = Host::start(config, StoredState::default(), LogIndex(0), NOW);
        host.handle_connect(ID, Client::in_process("guest"), Rights::ALL);
        let commands = std::mem::take(&mut effects.commands);
        host.handle_input(ID, Input { commands, arrived: NOW, ..Input::default() });
        let written = host.flush_trail();
        host.handle_durable(written);
        for event in host.poll().mail.into_iter().flat_map(|(_, mail)| mail.events) {
            connection.handle_event(event, NOW, effects);
        }
        let connack = device.received();
        assert_eq!((connack[0], connack[3]), (0x20, 0));
        device
    }

    fn send(&mut self, bytes: &[u8]) {
        self.connection.handle_bytes(bytes, NOW, &mut self.effects);
    }

    fn received(&mut self) -> Vec<u8> {
        self.effects.output.copy_to_bytes(self.effects.output.remaining()).into()
    }

    /// Returns all that it is sent before it is closed.
    fn fail_over(mut self, elsewhere: Option<&str>) -> Vec<u8> {
        let why =
            Interruption::Failover { why: "lost".into(), elsewhere: elsewhere.map(Arc::from) };
        (self.effects.commands, self.effects.actions) = Default::default();
        self.connection.handle_interruption(why.clone(), &mut self.effects);
        self.connection.handle_interruption(why, &mut self.effects);
        assert_eq!(self.effects.actions, [Action::Close]);
        assert!(self.effects.commands.is_empty() && !self.connection.is_waiting());
        self.received()
    }
}

fn packet(kind: Kind, front: &[u8], properties: &[&[u8]]) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_packet(&mut bytes, kind, |writer| _ = writer.raw(front).properties(&properties.concat()));
    bytes
}

fn disconnect(properties: &[&[u8]]) -> Vec<u8> {
    packet(Kind::Disconnect, &[0x9C], properties)
}

#[test]
fn a_failover_refers_the_client_at_once_and_acknowledges_nothing() {
    let (publish, subscribe) = (b"\x32\x06\0\x01a\0\x01\0", b"\x82\x07\0\x02\0\0\x01a\0");
    for last in [&b""[..], subscribe, b"\0\0"] {
        let mut device = Device::connected(5, 255);
        device.send(&[publish, last].concat());
        assert_eq!(device.fail_over(Some("b:1883")), disconnect(&[REFERENCE, REASON]));
    }
    assert_eq!(Device::connected(5, 255).fail_over(None), disconnect(&[b"\x1f\0\x04lost"]));
}

#[test]
fn a_client_that_has_said_goodbye_or_speaks_mqtt_3_is_only_closed() {
    let mut leaving = Device::connected(5, 255);
    leaving.send(b"\xe0\0");
    for device in [leaving, Device::connected(4, 0), Device::connected(3, 0)] {
        assert_eq!(device.fail_over(Some("b:1883")), b"");
    }
}

#[test]
fn a_small_packet_keeps_the_reference_longer_than_the_reason() {
    assert_eq!(Device::connected(5, 20).fail_over(Some("b:1883")), disconnect(&[REFERENCE]));
    let long = Some("a-name-that-does-not-fit:1883");
    assert_eq!(Device::connected(5, 20).fail_over(long), disconnect(&[]));
}

#[test]
fn a_failover_before_the_connack_is_told_in_it() {
    let connack = packet(Kind::Connack, &[0, 0x9C], &[REFERENCE, REASON]);
    for (level, expected) in [(5, &connack[..]), (4, b"\x20\x02\0\x03"), (3, b"\x20\x02\0\x03")] {
        let mut device = Device::new(level, 255);
        device.connection.handle_login(Ok("guest"), &mut device.effects);
        device.connection.handle_open(Ok(()), &mut device.effects);
        assert_eq!(device.fail_over(Some("b:1883")), expected);
    }
}

#[test]
fn a_node_that_is_unavailable_refers_the_client_if_it_can() {
    for (level, elsewhere, expected) in [
        (5, Some("b:1883"), packet(Kind::Connack, &[0, 0x9C], &[REFERENCE, REASON])),
        (5, None, packet(Kind::Connack, &[0, 0x88], &[b"\x1f\0\x04lost"])),
        (4, Some("b:1883"), b"\x20\x02\0\x03".into()),
        (4, None, b"\x20\x02\0\x03".into()),
    ] {
        let refusal =
            Refusal::Unavailable { why: "lost".into(), elsewhere: elsewhere.map(Arc::from) };
        let (mut at_login, mut at_open) = (Device::new(level, 255), Device::new(level, 255));
        at_login.connection.handle_login(Err(refusal.clone()), &mut at_login.effects);
        at_open.connection.handle_login(Ok("guest"), &mut at_open.effects);
        at_open.connection.handle_open(Err(refusal), &mut at_open.effects);
        for mut device in [at_login, at_open] {
            assert_eq!(device.received(), expected);
            assert_eq!(device.effects.actions.last(), Some(&Action::Close));
        }
    }
}

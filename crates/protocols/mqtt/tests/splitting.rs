//! However a client's bytes are divided among reads, it gets the same answers.

use std::sync::Arc;

use bytes::Buf;
use waybill_host::{Config, Host, Input};
use waybill_model::{
    Action, Client, Connection, ConnectionId, DiskRoom, Effects, Formats, Limits, LogIndex, Rights,
    Setup, StoredState, Time,
};
use waybill_mqtt::codec::{FixedHeader, Kind, Version, Writer, write_packet};
use waybill_mqtt::{MqttConnection, MqttFormat};

const ID: ConnectionId = ConnectionId(1);
const NOW: Time = Time(1000);

/// What the client is sent, on a disk that syncs at once. Sorted, as the order between an answer
/// and a delivery is open.
fn answers_to<'a>(reads: impl Iterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let (limits, formats) = (Arc::new(Limits::DEFAULT), Formats(&[&MqttFormat]));
    let services = &[waybill_mqtt::new_service as _];
    let config =
        Config { virtual_host: "/".into(), limits: limits.clone(), formats, services, seed: 0 };
    let mut host = Host::start(config, StoredState::default(), LogIndex(0), NOW);
    host.handle_disk_room(DiskRoom { new_bytes: u64::MAX, moved_bytes: u64::MAX });
    host.handle_connect(ID, Client::in_process("guest"), Rights::ALL);
    let peer = ([127, 0, 0, 1], 1883).into();
    let mut connection =
        MqttConnection::new(Setup { id: ID, peer, local: peer, nonce: 0, limits, formats });

    let (mut unparsed, mut effects) = (Vec::new(), Effects::default());
    for read in reads {
        unparsed.extend_from_slice(read);
        while step(&mut connection, &mut host, &mut unparsed, &mut effects) {}
    }
    let mut packets = Vec::new();
    let mut output = effects.output.copy_to_bytes(effects.output.remaining());
    while let Some(header) = FixedHeader::decode(&output, Version::V5).unwrap() {
        packets.push(output.split_to(header.packet_bytes()).to_vec());
    }
    packets.sort();
    packets
}

fn step(
    connection: &mut MqttConnection,
    host: &mut Host,
    unparsed: &mut Vec<u8>,
    effects: &mut Effects,
) -> bool {
    let taken = connection.handle_bytes(unparsed, NOW, effects);
    unparsed.drain(..taken);
    while let Some(action) = effects.actions.pop() {
        match action {
            Action::Login(_) => connection.handle_login(Ok("guest"), effects),
            Action::Open { .. } => connection.handle_open(Ok(()), effects),
            _ => {}
        }
    }
    let commands = std::mem::take(&mut effects.commands);
    host.handle_input(ID, Input { commands, arrived: NOW, ..Input::default() });
    let work = host.poll();
    let is_busy = !(work.mail.is_empty() && work.batches.is_empty());
    work.batches.last().inspect(|batch| host.handle_durable(batch.index));
    for event in work.mail.into_iter().flat_map(|(_, mail)| mail.events) {
        connection.handle_event(event, NOW, effects);
    }
    is_busy
}

fn packet(kind: Kind, flags: u8, write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_packet(&mut bytes, kind, write);
    bytes[0] |= flags;
    bytes
}

/// A lasting session that subscribes, publishes in every way and unsubscribes.
fn conversation(level: u8) -> Vec<u8> {
    let properties = |writer: &mut Writer<'_>, encoded: &[u8]| {
        if level == 5 {
            writer.properties(encoded);
        }
    };
    // The second of two alike is read the short way.
    let reading = |flags: u8, id: Option<u16>| {
        packet(Kind::Publish, flags, |writer| {
            writer.string("a/r");
            id.inspect(|&id| _ = writer.u16(id));
            properties(writer, b"");
            writer.raw(b"7");
        })
    };
    [
        packet(Kind::Connect, 0, |writer| {
            writer
                .string(if level == 3 { "MQIsdp" } else { "MQTT" })
                .byte(level)
                .byte(0xC4)
                .u16(60);
            properties(writer, b"\x11\0\0\0\x09");
            properties(writer.string("meter"), b"");
            writer.string("wills").string("gone").string("guest").string("guest");
        }),
        packet(Kind::Subscribe, 0, |writer| {
            properties(writer.u16(1), b"\x0b\x07");
            writer.string("a/#").byte(0).string("b").byte(2);
        }),
        packet(Kind::Publish, 0b001, |writer| {
            properties(writer.string("a/b.c"), b"\x23\0\x01\x26\0\x01k\0\x01v");
            writer.raw(&[b'x'; 130]);
        }),
        packet(Kind::Publish, 0b010, |writer| properties(writer.string("a").u16(2), b"")),
        packet(Kind::Publish, 0b100, |writer| {
            properties(writer.string("b").u16(3), b"\x02\0\0\0\x3c");
            writer.raw(b"21.5");
        }),
        packet(Kind::Pubrel, 0, |writer| _ = writer.u16(3)),
        reading(0b0000, None),
        reading(0b0000, None),
        reading(0b1010, Some(5)),
        reading(0b1010, Some(6)),
        reading(0b0100, Some(7)),
        reading(0b0100, Some(8)),
        packet(Kind::Pingreq, 0, |_| {}),
        packet(Kind::Unsubscribe, 0, |writer| {
            properties(writer.u16(4), b"");
            writer.string("a/#");
        }),
    ]
    .concat()
}

#[test]
fn splitting_the_input_at_any_byte_changes_nothing() {
    for level in [3, 4, 5] {
        let input = conversation(level);
        let expected = answers_to([&input[..]].into_iter());
        let kinds = Vec::from_iter(expected.iter().map(|packet| packet[0] >> 4));
        assert_eq!(
            kinds,
            [&[2][..], &[3; 9], &[4; 3], &[5; 3], &[7, 9, 11, 13]].concat(),
            "level {level}"
        );

        assert_eq!(answers_to(input.chunks(1)), expected);
        for at in 1..input.len() {
            assert_eq!(answers_to([&input[..at], &input[at..]].into_iter()), expected, "at {at}");
        }
    }
}

#[test]
fn a_damaged_byte_gets_the_same_refusal_however_it_arrives() {
    let sound = conversation(5);
    for (at, flip) in (0..sound.len()).flat_map(|at| [(at, 0x01), (at, 0x80)]) {
        let mut input = sound.clone();
        input[at] ^= flip;
        // Deliveries to a connection that has failed are not written.
        let ending = |packets: Vec<Vec<u8>>| {
            Vec::from_iter(packets.into_iter().filter(|p| matches!(p[0] >> 4, 2 | 14)))
        };
        let whole = ending(answers_to([&input[..]].into_iter()));
        assert_eq!(ending(answers_to(input.chunks(1))), whole, "bit {flip:#x} of byte {at}");
    }
}

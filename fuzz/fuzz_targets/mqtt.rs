//! Arbitrary input through the MQTT decoder, connections, the service and the real engine. Nothing
//! may panic, and whatever the broker answers must be well-formed.
//!
//! The first byte chooses between raw bytes and a script. A script's packets get their lengths here,
//! and its clients come and go under two ids, so that sessions are resumed and taken over. A
//! packet may come several times in one read, which takes it the short way and in runs.

#![no_main]

use waybill_fuzz::Broker;
use waybill_mqtt::MqttConnection;
use waybill_mqtt::codec::{FixedHeader, Kind, Publish, Reader, Version, Writer, write_packet};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((mode, mut rest)) = data.split_first() else { return };
    let mut broker = Broker::new(&[waybill_mqtt::new_service]);
    if mode % 4 == 0 {
        let client = broker.connect(MqttConnection::new);
        broker.receive(client, rest);
        return check_answers(&broker.close(client), None);
    }

    let mut clients: [Option<(usize, Version)>; 2] = [None; 2];
    let mut all = Vec::new();
    while let Some((&[action, first_byte, length], tail)) = rest.split_first_chunk()
        && let Some((body, tail)) = tail.split_at_checked(usize::from(length % 64))
    {
        rest = tail;
        let slot = usize::from(action & 1);
        match (action >> 1 & 15, clients[slot]) {
            (0, _) => broker.pass_seconds(first_byte.into()),
            (1, Some((client, version))) => check_answers(&broker.close(client), Some(version)),
            (2, _) | (_, None) => {
                let client = broker.connect(MqttConnection::new);
                let version = if first_byte & 1 == 0 { Version::V5 } else { Version::V3_1_1 };
                broker.receive(client, &connect(slot, version, first_byte, body));
                all.push(*clients[slot].insert((client, version)));
            }
            (_, Some((client, _))) => {
                let packet = [&[first_byte, body.len() as u8], body].concat();
                broker.receive(client, &packet.repeat(usize::from(action >> 6) + 1));
            }
        }
    }
    all.into_iter()
        .for_each(|(client, version)| check_answers(&broker.close(client), Some(version)));
});

/// `choices` has the flags for a clean start and a will, and the session's expiry.
fn connect(slot: usize, version: Version, choices: u8, properties: &[u8]) -> Vec<u8> {
    let (mut packet, has_will) = (Vec::new(), choices & 4 != 0);
    let write_properties = |writer: &mut Writer<'_>, properties: &[u8]| {
        if version == Version::V5 {
            writer.properties(properties);
        }
    };
    write_packet(&mut packet, Kind::Connect, |writer| {
        writer.string("MQTT").byte(if version == Version::V5 { 5 } else { 4 });
        writer.byte(choices & if has_will { 0b10_1110 } else { 0b10 }).u16(0);
        write_properties(writer, &[&[0x11, 0, 0, 0, choices >> 6], properties].concat());
        writer.string(["a", "b"][slot]);
        if has_will {
            write_properties(writer, &[0x18, 0, 0, 0, 2]);
            writer.string("a").string("gone");
        }
    });
    packet
}

fn check_answers(mut rest: &[u8], version: Option<Version>) {
    while let Some(header) = FixedHeader::decode(rest, Version::V5).expect("a sound header") {
        let body = &rest[header.size_bytes..header.packet_bytes()];
        // The decoder is for a client's packets, which have no more than one identifier.
        if let (Kind::Publish, Some(version)) = (header.kind, version)
            && let Err(fault) = Publish::decode(header.flags, &mut Reader(body), version)
        {
            assert!(fault.cause.ends_with("SubscriptionIdentifier is given twice"), "{fault}");
        }
        rest = &rest[header.packet_bytes()..];
    }
    assert_eq!(rest, [], "the last packet is whole");
}

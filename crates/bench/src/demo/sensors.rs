//! A gateway that reports the cold store's temperatures over MQTT, at QoS 1.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::Duration;

use waybill_mqtt::codec::{Kind, Version, write_packet};

use super::{connect, wave};
use crate::BenchError;
use crate::link::Handshake;
use crate::mqtt::packets::{next_packet, unexpected};

const ROOMS: [(&str, f64); 4] =
    [("freezer", -19.0), ("dairy", 4.0), ("fruit", 9.0), ("hall", 18.0)];
const BETWEEN_READINGS: Duration = Duration::from_millis(100);
const CLEAN_SESSION: u8 = 0b10;
const QOS_1: u8 = 0b10;

pub fn run(address: SocketAddr) -> Result<(), BenchError> {
    let (mut socket, mut packet) = (connect(address)?, Vec::new());
    write_packet(&mut packet, Kind::Connect, |connect| {
        connect.string("MQTT").byte(4).byte(CLEAN_SESSION).u16(0).string("cold-store");
    });
    call(&mut socket, &packet, Kind::Connack)?;
    for (step, (room, usual)) in (0..).zip(ROOMS.iter().cycle()) {
        packet.clear();
        write_packet(&mut packet, Kind::Publish, |publish| {
            publish.string(&format!("sensors/{room}/temperature")).u16(1);
            publish.0.extend(format!("{:.1}", usual + wave(step, 900)).bytes());
        });
        packet[0] |= QOS_1;
        call(&mut socket, &packet, Kind::Puback)?;
        sleep(BETWEEN_READINGS);
    }
    Ok(())
}

fn call(socket: &mut Handshake, request: &[u8], reply: Kind) -> Result<(), BenchError> {
    socket.send(request)?;
    socket.receive(|mut input| match next_packet(&mut input, Version::V3_1_1)? {
        Some((header, body)) if header.kind != reply => Err(unexpected(header.kind, body)),
        found => Ok(found.map(|(header, _)| ((), header.packet_bytes()))),
    })
}

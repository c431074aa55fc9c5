//! Publishes, and reads acknowledgements.

use waybill_mqtt::codec::{Kind, PacketId, Qos, Version, Writer, write_packet};

use super::packets::{
    FIRST_FAILURE, next_packet, read_refusal, unexpected, write_acknowledgement, write_empty,
};
use crate::BenchError;
use crate::broker::{Answer, Publisher};
use crate::stamp::Stamp;
use crate::template::{TOPIC_BLANK, Template, numbered_headers};
use crate::workload::Workload;

/// Leaves room for the rest of a packet in the 256 MiB that its length can say.
pub const MAX_BODY_BYTES: usize = 255 << 20;
/// Half of the packet ids, so that an answer that comes out of turn still names one message.
pub const MAX_IN_FLIGHT: u64 = PACKET_IDS / 2;
const PACKET_IDS: u64 = PacketId::MAX as u64;

pub struct MqttPublisher {
    template: Template,
    id_offset: usize,
    qos: Qos,
    version: Version,
    receive_maximum: u64,
    confirmed: u64,
    is_closed: bool,
}

impl MqttPublisher {
    pub fn new(workload: &Workload, receive_maximum: u64) -> Self {
        let (qos, version) = (workload.qos, workload.mqtt_version);
        let topic = match workload.topics {
            Some(_) => format!("{}/{TOPIC_BLANK}", workload.destination),
            None => workload.destination.clone(),
        };
        let mut properties = Vec::new();
        for (name, value) in numbered_headers(workload) {
            Writer(&mut properties).user_property(name, value);
        }
        let (mut bytes, mut id_from_end) = (Vec::new(), 0);
        write_packet(&mut bytes, Kind::Publish, |packet| {
            let id_start = packet.string(&topic).0.len();
            if qos != Qos::AtMostOnce {
                packet.u16(0);
            }
            if version == Version::V5 {
                packet.properties(&properties);
            }
            id_from_end = packet.raw(&vec![b'.'; workload.body_bytes]).0.len() - id_start;
        });
        bytes[0] |= (qos as u8) << 1;
        let (id_offset, body_offset) =
            (bytes.len() - id_from_end, bytes.len() - workload.body_bytes);
        let template = Template::new(bytes, body_offset, workload);
        Self { template, id_offset, qos, version, receive_maximum, confirmed: 0, is_closed: false }
    }
}

impl Publisher for MqttPublisher {
    fn template(&self) -> &Template {
        &self.template
    }

    #[inline]
    fn stamp(&self, message: &mut [u8], stamp: Stamp) {
        self.template.stamp(message, stamp);
        if self.qos != Qos::AtMostOnce {
            message[self.id_offset..][..2].copy_from_slice(&id_of(stamp.sequence).to_be_bytes());
        }
    }

    /// At QoS 2 the PUBCOMP counts as the confirm, because only that frees the packet id.
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        mut on_answer: impl FnMut(Answer) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError> {
        let mut rest = input;
        while let Some((header, mut body)) = next_packet(&mut rest, self.version)? {
            match (header.kind, self.qos) {
                (Kind::Puback, Qos::AtLeastOnce)
                | (Kind::Pubrec | Kind::Pubcomp, Qos::ExactlyOnce) => {
                    let id = body.u16()?;
                    if body.0.first() >= Some(&FIRST_FAILURE) {
                        return Err(read_refusal("a message", body));
                    }
                    if header.kind == Kind::Pubrec {
                        write_acknowledgement(out, Kind::Pubrel, id);
                    } else {
                        on_answer(Answer::Confirmed(sequence_of(id, self.confirmed)))?;
                        self.confirmed += 1;
                    }
                }
                (Kind::Pingresp, _) => {
                    write_empty(out, Kind::Disconnect);
                    self.is_closed = true;
                }
                (kind, _) => return Err(unexpected(kind, body)),
            }
        }
        Ok(input.len() - rest.len())
    }

    fn max_unconfirmed(&self) -> u64 {
        self.receive_maximum // [MQTT-3.3.4-7]
    }

    fn close(&mut self, out: &mut Vec<u8>) {
        write_empty(out, Kind::Pingreq);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

#[inline]
fn id_of(sequence: u64) -> PacketId {
    (sequence % PACKET_IDS + 1) as PacketId
}

/// Of the messages that have this id, the one closest to `near`.
#[inline]
fn sequence_of(id: PacketId, near: u64) -> u64 {
    let lowest = near.saturating_sub(MAX_IN_FLIGHT);
    lowest + (u64::from(id) + PACKET_IDS - u64::from(id_of(lowest))) % PACKET_IDS
}

#[cfg(test)]
mod tests {
    use waybill_mqtt::codec::Publish;

    use super::*;

    fn publisher(flags: &str) -> MqttPublisher {
        let workload = Workload::from_flags(&format!("--url mqtt://broker --queue t {flags}"));
        MqttPublisher::new(&workload.unwrap(), 10)
    }

    #[test]
    fn a_stamped_message_has_its_topic_its_id_and_its_stamp() {
        for (size, version) in [(20, "3.1.1"), (200, "5 --dedup"), (20_000, "5")] {
            let publisher =
                publisher(&format!("--qos 1 --topics 16 --size {size} --mqtt-version {version}"));
            let stamp = Stamp { producer: 1, sequence: 26, sent_nanos: 3 };
            let mut message = publisher.template().bytes.clone();
            publisher.stamp(&mut message, stamp);

            let (header, mut body) =
                next_packet(&mut &*message, publisher.version).unwrap().unwrap();
            let publish = Publish::decode(header.flags, &mut body, publisher.version).unwrap();
            assert_eq!((publish.topic, publish.id), ("t/000000000000000a", 27));
            assert_eq!((Stamp::read_from(body.0), body.0.len()), (Some(stamp), size));
        }
    }

    #[test]
    fn an_id_finds_its_message_after_the_ids_have_wrapped() {
        for near in [0, 65_534, 65_535, 1_000_000_u64] {
            for sequence in [near.saturating_sub(MAX_IN_FLIGHT), near, near + MAX_IN_FLIGHT] {
                assert_eq!(sequence_of(id_of(sequence), near), sequence);
            }
        }
    }

    #[test]
    fn at_qos_2_a_message_is_released_and_then_confirmed() {
        let (mut out, mut answers) = (Vec::new(), Vec::new());
        let on_answer = |answer| {
            answers.push(answer);
            Ok(())
        };
        let input = b"\x50\x02\0\x01\x50\x02\0\x02\x70\x02\0\x01";
        publisher("--qos 2").handle_bytes(input, &mut out, on_answer).unwrap();
        assert_eq!(out, b"\x62\x02\0\x01\x62\x02\0\x02");
        assert_eq!(answers, [Answer::Confirmed(0)]);
    }

    #[test]
    fn a_puback_with_a_failure_ends_the_run() {
        let mut publisher = publisher("--qos 1 --mqtt-version 5");
        let error = publisher.handle_bytes(b"\x40\x03\0\x01\x97", &mut Vec::new(), |_| Ok(()));
        assert_eq!(error.unwrap_err().to_string(), "the broker refused a message: 'code 0x97'");
    }
}

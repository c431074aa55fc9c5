//! Reads deliveries, and acknowledges each as its QoS demands (section 4.3).

use waybill_mqtt::codec::{Kind, Qos, Reader, Version};

use super::packets::{
    next_packet, read_properties, unexpected, write_acknowledgement, write_empty,
};
use crate::BenchError;
use crate::broker::Subscriber;

pub struct MqttSubscriber {
    version: Version,
    /// Messages at QoS 2 whose PUBREL has not come.
    unreleased: u64,
    has_last_answer: bool,
    is_closed: bool,
}

impl MqttSubscriber {
    pub fn new(version: Version) -> Self {
        Self { version, unreleased: 0, has_last_answer: false, is_closed: false }
    }

    /// Returns the payload. The topic is passed over unread: the stamp says which message this is.
    #[inline]
    fn handle_publish<'a>(
        &mut self,
        flags: u8,
        mut body: Reader<'a>,
        out: &mut Vec<u8>,
    ) -> Result<&'a [u8], BenchError> {
        body.binary()?;
        match Qos::from_bits(flags >> 1)? {
            Qos::AtMostOnce => {}
            Qos::AtLeastOnce => write_acknowledgement(out, Kind::Puback, body.u16()?),
            Qos::ExactlyOnce => {
                write_acknowledgement(out, Kind::Pubrec, body.u16()?);
                self.unreleased += 1;
            }
        }
        read_properties(&mut body, self.version)?;
        Ok(body.0)
    }
}

impl Subscriber for MqttSubscriber {
    #[inline]
    fn handle_bytes(
        &mut self,
        input: &[u8],
        out: &mut Vec<u8>,
        mut on_body: impl FnMut(&[u8], u64) -> Result<(), BenchError>,
    ) -> Result<usize, BenchError> {
        let mut rest = input;
        while let Some((header, mut body)) = next_packet(&mut rest, self.version)? {
            match header.kind {
                Kind::Publish => {
                    let payload = self.handle_publish(header.flags, body, out)?;
                    on_body(payload, payload.len() as u64)?;
                }
                Kind::Pubrel if self.unreleased > 0 => {
                    write_acknowledgement(out, Kind::Pubcomp, body.u16()?);
                    self.unreleased -= 1;
                }
                Kind::Pingresp => self.has_last_answer = true,
                kind => return Err(unexpected(kind, body)),
            }
        }
        if self.has_last_answer && self.unreleased == 0 {
            write_empty(out, Kind::Disconnect);
            self.is_closed = true;
        }
        Ok(input.len() - rest.len())
    }

    /// No acknowledgement ever waits.
    fn acknowledge(&mut self, _out: &mut Vec<u8>) {}

    fn close(&mut self, out: &mut Vec<u8>) {
        write_empty(out, Kind::Pingreq);
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn splitting_the_input_anywhere_changes_nothing() {
        let input = b"\x30\x08\0\x01t\0zero\x32\x0b\0\x01t\0\x07\x02\x0b\x01one\
                      \x34\x09\0\x01t\0\x08\0two\xd0\0\x62\x02\0\x08";
        for split in 0..input.len() {
            let mut subscriber = MqttSubscriber::new(Version::V5);
            let (mut out, mut seen) = (Vec::new(), Vec::new());
            let mut feed = |input| {
                let on_body = |body: &[u8], _| {
                    seen.push(body.to_vec());
                    Ok(())
                };
                subscriber.handle_bytes(input, &mut out, on_body).unwrap()
            };
            let used_bytes = feed(&input[..split]);
            feed(&input[used_bytes..]);
            assert_eq!(seen, [&b"zero"[..], b"one", b"two"]);
            assert_eq!(out, b"\x40\x02\0\x07\x50\x02\0\x08\x70\x02\0\x08\xe0\0");
        }
    }
}
